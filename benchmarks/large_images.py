"""ResNet-50 on JPEG files at 224 and 448 px, beside timm's own validate.py and training loader, in images per second.

    python benchmarks/large_images.py path/to/validate.py [forward] [training]

The files are scikit-learn's two sample photographs at ImageNet's usual size, and at that of a photo of 3 megapixels.
Start-up is left out on both sides: timm reports its own rate, and ours is timed around the same loop.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import process, row, seconds, table, write_camera_jpeg
from PIL import Image
from sklearn.datasets import load_sample_images

from osrcli.data.batches import Streamed
from osrcli.data.decode import WORKERS, Preprocessing
from osrcli.methods.models import build_model, for_inference, place
from osrcli.predictors.forward import forward_pass
from osrcli.protocols.splits import find_split
from osrcli.runtime.device import pick_device, pick_precision, precision_name
from osrcli.runtime.process import keep_freed_memory
from osrcli.training import loop
from osrcli.training.recipes import resolve

MODEL, DEVICE = "resnet50", pick_device()
PHOTO_SIZES = {"500 x 375": (500, 375), "2,048 x 1,536": (2048, 1536)}
SCALE = 64 if DEVICE.type == "cuda" else torch.get_num_threads()
FORWARD_IMAGES = {224: 64 * SCALE, 448: 16 * SCALE}
TRAINING_IMAGES = {224: 24 * SCALE, 448: 8 * SCALE}
TRAINING_BATCH = 32 if DEVICE.type == "cuda" else 8


def write_photos(folder, size, count):
    """Two classes."""
    for label, pixels in enumerate(load_sample_images().images):
        (first := folder / f"{label}/0.jpg").parent.mkdir(parents=True)
        write_camera_jpeg(first, Image.fromarray(pixels), size)
        for number in range(1, count // 2):
            first.with_stem(str(number)).hardlink_to(first)


def our_model_and_images(folder, side):
    overrides = {"side": side, "epochs": 1, "batch_size": TRAINING_BATCH, "held_out": 0, "backbone": f"timm:{MODEL}"}
    settings = resolve(find_split("ssb-cub"), "paper", overrides).settings
    files = sorted(map(str, folder.glob("*/*.jpg")))
    images = Streamed(files, np.arange(len(files)) * 2 // len(files), Preprocessing.of(settings), DEVICE)
    keep_freed_memory()
    return place(build_model(settings, 1000), DEVICE, "auto"), images


def our_forward(folder, side):
    model, images = our_model_and_images(folder, side)
    model = for_inference(model)
    list(forward_pass(model, images.subset(np.arange(8))))
    return len(images) / seconds(lambda: list(forward_pass(model, images)), 1)


def our_training(folder, side):
    model, images = our_model_and_images(folder, side)
    loop.fit(model, images.subset(np.arange(TRAINING_BATCH)), None, None, None, "")
    return len(images) / seconds(lambda: loop.fit(model, images, None, None, None, ""), 1)


def timm_training(folder, side):
    """Its loader with RandAugment, and a plain float32 step."""
    import timm

    model = timm.create_model(MODEL).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, 0.9)
    images = timm.data.create_dataset("", str(folder))
    loader = timm.data.create_loader(
        images, (3, side, side), TRAINING_BATCH, is_training=True, auto_augment="rand-m30-n2", device=DEVICE
    )

    def step(batch, labels):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(batch), labels)
        loss.backward()
        optimizer.step()
        loss.item()

    step(*next(iter(loader)))
    return len(images) / seconds(lambda: [step(*batch) for batch in loader], 1)


def validate(script, folder, side, *flags):
    """The mean rate in its last line of progress."""
    arguments = ["--data-dir", folder, "--model", MODEL, "--img-size", side, "--device", DEVICE, "--log-freq", 1]
    command = list(map(str, [sys.executable, script, *arguments, *flags]))
    printed = subprocess.run(command, capture_output=True, text=True, check=True)
    return float(re.findall(r"([\d.]+)/s\)", printed.stdout + printed.stderr)[-1])


def best_flags():
    precision = pick_precision(DEVICE)
    mixed = [] if precision == torch.float32 else ["--amp", "--amp-dtype", precision_name(precision)]
    batch = [] if DEVICE.type == "cuda" else ["--batch-size", 8]
    return ["--channels-last", "--workers", WORKERS, *batch, *mixed]


def in_new_process(work, folder, side):
    return float(process(__file__, "--one", work.__name__, folder, side)[2])


def folders(counts):
    for name, size in PHOTO_SIZES.items():
        for side, count in counts.items():
            with tempfile.TemporaryDirectory() as folder:
                write_photos(Path(folder), size, count)
                yield name, side, count, folder


def main(script, *wanted):
    if "forward" in wanted or not wanted:
        table("Forward: photos", "Side", "validate.py", "With its best flags", "osr", "Ratio", "To its best")
        for name, side, count, folder in folders(FORWARD_IMAGES):
            # With its default of 256, fewer images are one batch as well, but the untimed warm-up takes far longer
            plain = validate(script, folder, side, "--batch-size", min(256, count))
            best, own = validate(script, folder, side, *best_flags()), in_new_process(our_forward, folder, side)
            row(name, side, *(f"{value:.2f}" for value in (plain, best, own, own / plain, own / best)))
    if "training" in wanted or not wanted:
        table("Training: photos", "Side", "timm's loader and a plain step", "osr", "Ratio")
        for name, side, _, folder in folders(TRAINING_IMAGES):
            theirs, own = (in_new_process(work, folder, side) for work in (timm_training, our_training))
            row(name, side, *(f"{value:.2f}" for value in (theirs, own, own / theirs)))


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        print(globals()[sys.argv[2]](Path(sys.argv[3]), int(sys.argv[4])))
    else:
        main(*sys.argv[1:])
