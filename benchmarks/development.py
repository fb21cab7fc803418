"""Compare settings on development splits, which read no test image and no trial's test unknowns.

    python benchmarks/development.py cifar10 --set epochs=6 --set widths=32,64,128 --set rotated=0,0.25

Each of three folds divides one trial's six known classes into four known and two pretend-unknown. The last 1,200
training images of each class are its test part. The arguments after the
data set go to `osr bench`, and runs are kept in ./development.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

from osrcli.catalog import DATASETS
from osrcli.cli import main
from osrcli.protocols.splits import Dataset, Split, Trial, Unknowns, write_split

PRETEND_UNKNOWN = {
    "cifar10": (("bird", "truck"), ("deer", "automobile"), ("horse", "frog")),  # the known classes of trial 4
    "mnist": (("4", "8"), ("9", "5"), ("2", "3")),  # of trial 0
}


def from_training_images(name):
    """Make the data set's reader serve the end of its training part as the test part, in this process."""
    from osrcli.data.images import read_images

    reader, load = DATASETS.load(name), DATASETS.load
    train = read_images(Dataset(name), Path(os.environ.get("OSR_DATA", "data")), "train")

    def read(_data, part):
        return {
            label: group[:-1200] if part == "train" else group[-1200:]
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
