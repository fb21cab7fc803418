"""Every command in a fresh process, cold (no cache) and warm (run again), with its peak memory.

    python benchmarks/commands.py [PART...] [CHECKOUT]

The parts are digits, files, tables, own and python; the default is all. Those of generated inputs run at a usual size
and at ten times it. With the folder of another checkout, each command also runs on that code, turn about.
"""

import json
import os
import shlex
import shutil
import sys
import tempfile
import textwrap
from functools import partial
from pathlib import Path

import numpy as np
from common import process, row, table
from PIL import Image

from osrcli.catalog import SCORERS

ROOT = Path(__file__).parent.parent
WARM_REPEATS = 2
TIMES = (1, 10)  # multiples of the usual size
# So small that the times are those of osr, and not of a network
SMALL_BACKBONE = "--backbone timm:resnet18.a1_in1k --set side=32"
CIFAR10 = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


class Bench:
    """A project folder for each checkout, and one folder of inputs that they share."""

    def __init__(self, folder, checkouts):
        self.inputs = folder / "inputs"
        self.projects = {folder / f"project{number}": checkout for number, checkout in enumerate(checkouts)}
        for path in (self.inputs, *self.projects):
            path.mkdir()
        self.scorers = self.scorers_of_arrays = "all"
        if len(checkouts) > 1:  # "all" would be more work for the one that has more
            listing = process("-m", "osrcli", "list", "scorers", "--json", cwd=checkouts[1])[2]
            names = [entry["name"] for entry in json.loads(listing) if entry["name"] in SCORERS.own]
            general = [name for name in names if not SCORERS.load(name).method]
            self.scorers = ",".join(general)
            self.scorers_of_arrays = ",".join(name for name in general if "model" not in SCORERS.load(name).needs)

    def measure(self, line, note="", *, is_python=False):
        arguments = ["-c", f"import osrcli; {line}"] if is_python else ["-m", "osrcli", *shlex.split(line)]

        def run(project):
            environment = {key: value for key, value in os.environ.items() if not key.startswith("OSR_")}
            environment["PYTHONPATH"] = str(self.projects[project])
            return process(*arguments, cwd=project, env=environment)

        cold = [run(project) for project in self.projects]
        repeats = [[run(project)[0] for project in self.projects] for _ in range(WARM_REPEATS)]
        warm = np.min(repeats, axis=0)
        cells = [f"{cold[0][0]:.2f}", f"{warm[0]:.2f}", f"{cold[0][1]:.0f}"]
        if len(self.projects) > 1:
            cells += [
                f"{cold[1][0]:.2f}",
                f"{warm[1]:.2f}",
                f"{cold[0][0] / cold[1][0]:.2f}",
                f"{warm[0] / warm[1]:.2f}",
            ]
        row(f"`{'' if is_python else 'osr '}{textwrap.shorten(line, 70)}`", note, *cells)

    def start_afresh(self):
        for folder in (self.inputs, *self.projects):
            shutil.rmtree(folder)
            folder.mkdir()


def many_runs(project, count):
    """Copies of the five digits runs' results, as other methods."""
    sources = sorted(project.glob("runs/digits-*/results.json"))
    for number in range(count):
        content = json.loads(sources[number % 5].read_text())
        content["records"] = [record | {"method": f"method{number // 5}"} for record in content["records"][:3]]
        path = project / f"runs{count}/{number}/results.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(content))


def write_photos(folder, count, side, rng):
    folder.mkdir(parents=True)
    for number in range(count):
        Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).save(folder / f"{number}.jpg")


def on_digits(bench, rng):
    for line in ("--help", "list"):
        bench.measure(line)
    for line in ("make-splits", "train", "evaluate --scorer mls,msp,energy", "report"):
        bench.measure(line, "digits, 5 trials")
    for count in (1000, 10_000):
        for project in bench.projects:
            many_runs(project, count)
        bench.measure(f"report --runs runs{count}", f"{count:,} runs, 3 scorers each")
    for line in (
        f"evaluate --scorer {bench.scorers}",
        "report --out r.html",
        "plot roc",
        "calibrate digits/1",
        "export digits/1",
    ):
        bench.measure(line, "digits")
    write_photos(bench.inputs / "photos", 1000, 64, rng)
    bench.measure("predict digits/1 ../inputs/photos", "1,000 images")
    bench.measure("bench digits/0 --method arpl", "digits")
    for line in (
        "tune digits/0 --set epochs=3,10",
        "bench digits/0 --seed 0,1,2 --average seeds",
        "report --standalone --out r.tex",
        "report digits/1 --scorer mls --per-image --out scores.csv",
    ):
        bench.measure(line, "digits")


def on_files(bench, rng, times):
    """A data set of files, whose contents must not be read again by every command."""
    for name in CIFAR10:
        write_photos(bench.inputs / "cifar10/train" / name, 30 * times, 400, rng)
        write_photos(bench.inputs / "cifar10/test" / name, 10 * times, 400, rng)
    note = f"{400 * times:,} files of 100 kB"
    bench.measure("train cifar10/0 --data ../inputs --set epochs=1 --set min_steps=0", note)
    bench.measure("evaluate --scorer mls,knn", note)


def on_tables(bench, rng, times):
    labels = rng.integers(-1, 10, 100_000 * times)
    columns = (rng.normal(labels >= 0), labels, rng.integers(0, 10, len(labels)))
    lines = (f"{a},{b},{c}\n" for a, b, c in zip(*(column.tolist() for column in columns), strict=True))
    (bench.inputs / "s.csv").write_text("score,label,prediction\n" + "".join(lines))
    bench.measure("metrics ../inputs/s.csv", f"{len(labels):,} scores")

    trained, tested = 5000 * times, 1000 * times
    features = rng.standard_normal((trained + tested, 512), np.float32).clip(0)
    weight = rng.standard_normal((100, 512), np.float32) / 20
    weight -= weight.mean(1, keepdims=True)
    logits = features @ weight.T
    test = {"test_logits": logits[trained:], "test_features": features[trained:], "test_labels": labels[:tested]}
    train = {"train_logits": logits[:trained], "train_features": features[:trained]}
    np.savez(bench.inputs / "o.npz", **test, **train, train_labels=logits[:trained].argmax(1), head_weight=weight)
    for line in ("import --outputs ../inputs/o.npz", f"evaluate --scorer {bench.scorers_of_arrays}"):
        bench.measure(line, f"{trained:,} + {tested:,} x 512, 100 classes")


def write_scenes(folder, count, colour, rng):
    """Smooth random pictures around a colour, which are no near-copies of each other."""
    folder.mkdir(parents=True)
    for number in range(count):
        coarse = rng.normal(colour, 40, (12, 12, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(coarse).resize((160, 120), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")


def on_own(bench, rng, times):
    for label in range(10):
        write_scenes(bench.inputs / f"photos/{label}", 50 * times, rng.integers(64, 192, 3), rng)
    write_scenes(bench.inputs / "junk", 100 * times, (128, 128, 128), rng)
    for line in (
        "make-splits ../inputs/photos --known all",
        f"train photos-final {SMALL_BACKBONE}",
        f"audit ../inputs/photos {SMALL_BACKBONE} --out audit.html",
        "calibrate photos-final --unknown ../inputs/junk --reject 0.9",
        "predict photos-final ../inputs/junk --explain --json",
    ):
        bench.measure(line, f"{500 * times:,} photos and {100 * times:,} others")


def on_python(bench, rng):
    for line in (
        "osrcli.make_splits('digits', known=6, trials=1)",
        "osrcli.train('digits/0')",
        "osrcli.bench('digits/0', scorer=['mls', 'knn'])",
        "osrcli.tune('digits/0', settings={'epochs': [3, 10]})",
        "osrcli.report()",
    ):
        bench.measure(line, "digits", is_python=True)


PARTS = {
    "digits": [on_digits],
    "files": [partial(on_files, times=times) for times in TIMES],
    "tables": [partial(on_tables, times=times) for times in TIMES],
    "own": [partial(on_own, times=times) for times in TIMES],
    "python": [on_python],
}

if __name__ == "__main__":
    others = [Path(name).absolute() for name in sys.argv[1:] if name not in PARTS]
    comparison = ["Its cold (s)", "Its warm (s)", "Cold ratio", "Warm ratio"] if others else []
    table("Command", "Input", "Cold (s)", "Warm (s)", "Peak (MB)", *comparison)
    with tempfile.TemporaryDirectory() as folder:
        bench, rng = Bench(Path(folder), [ROOT.absolute(), *others]), np.random.default_rng(0)
        for name in [name for name in sys.argv[1:] if name in PARTS] or PARTS:
            for part in PARTS[name]:
                bench.start_afresh()
                part(bench, rng)
