"""The path for one's own photographs, on TinyImageNet's.

python benchmarks/photos.py first-use         from a folder of 20 classes with 50 images each to verdicts
python benchmarks/photos.py beside CHECKOUT   from that folder to a model, here and with another checkout's code
python benchmarks/photos.py predict           12-megapixel JPEGs, beside a torchvision ImageFolder loop
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, osr, process, row, table, write_camera_jpeg
from PIL import Image

from osrcli.data.images import read_images
from osrcli.metrics.open_set import auroc
from osrcli.protocols.splits import find_split

SPLIT = find_split("tiny-imagenet/0")


def lay_out(folder, part, classes, rows):
    images = read_images(SPLIT.dataset, DATA, part, classes)
    for name, files in zip(images.classes, images.groups, strict=True):
        (folder / name).mkdir(parents=True)
        for file in files[rows]:
            shutil.copy(file, folder / name)


def first_use(home):
    lay_out(home / "photos", "train", SPLIT.trial.known, slice(50))
    lay_out(home / "new/known", "test", SPLIT.trial.known, slice(18))
    lay_out(home / "new/other", "test", SPLIT.trial.unknown["unknown"].classes, slice(2))
    table("Command", "Seconds", "Peak memory (MB)")
    for line in ("make-splits photos --known all", "train", "predict photos-final new --json"):
        elapsed, peak, printed = osr(*line.split(), cwd=home)
        row(f"`osr {line}`", f"{elapsed:.0f}", f"{peak:.0f}")
    known, other = (
        [each for each in json.loads(printed) if Path(each["path"]).parts[1] == kind] for kind in ("known", "other")
    )
    print(
        f"\n{len(known)} known and {len(other)} other images: "
        f"AUROC {100 * auroc(*(np.array([each['score'] for each in rows]) for rows in (known, other))):.1f}"
    )
    print(f"accuracy {np.mean([each['nearest'] in each['path'] for each in known]):.1%}", end=", accepted: ")
    print(", ".join(f"{np.mean([each['label'] is not None for each in rows]):.1%}" for rows in (known, other)))


def beside(home, checkout):
    table("Code", "Seconds", "Peak memory (MB)")
    for number, code in enumerate((Path(__file__).parent.parent, Path(checkout))):
        project, environment = home / str(number), os.environ | {"PYTHONPATH": str(code.absolute())}
        lay_out(project / "photos", "train", SPLIT.trial.known, slice(50))
        lines = ("make-splits photos --known all", "train")
        steps = [process("-m", "osrcli", *line.split(), cwd=project, env=environment) for line in lines]
        row(code, f"{sum(step[0] for step in steps):.0f}", f"{max(step[1] for step in steps):.0f}")


def plain_loop(run, folder):
    import torch
    from torchvision import datasets, transforms

    from osrcli.methods.weights import load_model
    from osrcli.store.runs import Run

    model = load_model(Run(Path(run)))
    side, bicubic = model.settings.side, transforms.InterpolationMode.BICUBIC
    steps = transforms.Compose([transforms.Resize(side, bicubic), transforms.CenterCrop(side), transforms.ToTensor()])
    with torch.no_grad():
        for images, _ in torch.utils.data.DataLoader(
            datasets.ImageFolder(folder, steps), 32, num_workers=int(sys.argv[4])
        ):
            model(images)[0].max(1)


def predict(home):
    lay_out(home / "photos", "train", SPLIT.trial.known[:2], slice(30))
    osr("make-splits", "photos", "--known", "all", cwd=home)
    osr("train", cwd=home)
    (run,) = home.glob("runs/[!.]*")
    with Image.open(next(home.glob("photos/*/*"))) as small:
        write_camera_jpeg(home / "large.jpg", small, (4000, 3000))
    table(
        f"JPEGs of 12 MP, {(home / 'large.jpg').stat().st_size / 1e6:.1f} MB",
        "ImageFolder (s)",
        "With 2 workers (s)",
        "osr predict (s)",
        "Its peak (MB)",
    )
    for count in (30, 150):
        (folder := home / f"large{count}/all").mkdir(parents=True)
        for number in range(count):
            (folder / f"{number}.jpg").hardlink_to(home / "large.jpg")
        theirs = [process(__file__, "plain_loop", run, folder.parent, workers)[0] for workers in (0, 2)]
        elapsed, peak, _ = osr("predict", run, folder, cwd=home)
        row(count, *(f"{value:.1f}" for value in (*theirs, elapsed)), f"{peak:.0f}")


if __name__ == "__main__":
    if sys.argv[1] == "plain_loop":
        plain_loop(*sys.argv[2:4])
    else:
        with tempfile.TemporaryDirectory() as folder:
            {"first-use": first_use, "beside": beside, "predict": predict}[sys.argv[1]](Path(folder), *sys.argv[2:])
