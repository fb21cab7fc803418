"""Compare settings on development splits, which read no test image and no trial's test unknowns.

    python benchmarks/development.py cifar10 --set epochs=6 --set widths=32,64,128 --set rotated=0,0.25

In each of three folds, a third of one trial's known classes pretend to be unknown. The last 1,200 training images of
each class (100 for tiny-imagenet) are its test part. The arguments after the data set go to `osr bench`, and runs are
kept in ./development.
"""

import sys
from dataclasses import replace
from pathlib import Path

from common import DATA

from osrcli.catalog import DATASETS
from osrcli.cli import main
from osrcli.protocols.splits import Dataset, Split, Trial, Unknowns, find_split, write_split

TINY = find_split("tiny-imagenet/0").trial.known
PRETEND_UNKNOWN = {
    "cifar10": (("bird", "truck"), ("deer", "automobile"), ("horse", "frog")),  # the known classes of trial 4
    "mnist": (("4", "8"), ("9", "5"), ("2", "3")),  # of trial 0
    "tiny-imagenet": (TINY[:7], TINY[7:14], TINY[14:]),
}


def from_training_images(name):
    """Make the data set's reader serve the end of its training part as the test part, in this process."""
    from osrcli.data.images import read_images

    reader, load = DATASETS.load(name), DATASETS.load
    train = read_images(Dataset(name), DATA, "train", sum(PRETEND_UNKNOWN[name], ()))
    cut = -100 if name == "tiny-imagenet" else -1200

    def read(_data, part):
        return {
            label: group[:cut] if part == "train" else group[cut:]
            for label, group in zip(train.classes, train.groups, strict=True)
        }

    DATASETS.load = lambda wanted: replace(reader, read=read) if wanted == name else load(wanted)


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    dataset, pairs = Dataset(name), PRETEND_UNKNOWN[name]
    trials = [
        Trial(tuple(each for other in pairs if other != pair for each in other), {"unknown": Unknowns(dataset, pair)})
        for pair in pairs
    ]
    path = Path("development", f"{name}.yaml")
    write_split(Split(f"{name}-development", dataset, dict(enumerate(trials))), path, force=True)
    from_training_images(name)
    main(["bench", str(path), "--runs", "development", *arguments])
