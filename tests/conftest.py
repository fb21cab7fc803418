import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from osrcli import terminal
from osrcli.cli import main

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
QUICK = ("--set", "epochs=2", "--set", "widths=16,16,32")
COLOURS = {
    "red": (200, 40, 40),
    "green": (40, 200, 40),
    "blue": (40, 40, 200),
    "yellow": (200, 200, 40),
    "grey": (120, 120, 120),
}


def pytest_collection_modifyitems(items):
    for item in items:
        if "cuda" in item.keywords and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@dataclass
class Result:
    code: int
    out: str
    err: str


class Osr:
    """Runs the command line in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, *arguments):
        self.capsys.readouterr()
        terminal._said.clear()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *self.capsys.readouterr())

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert result.code == 0, result.err
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").out)

    def error(self, *arguments):
        result = self.run(*arguments)
        assert result.code != 0
        assert "Traceback" not in result.err
        return " ".join(result.err.split())


@pytest.fixture
def osr(tmp_path, monkeypatch, capsys):
    """The command line, in an empty folder whose name has a space and an accent, on the CPU unless asked otherwise."""
    folder = tmp_path / "café work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in ("OSR_DATA", "OSR_RUNS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLUMNS", "80")
    return Osr(capsys)


@pytest.fixture(autouse=True)
def _cpu_unless_marked(request, monkeypatch):
    if "cuda" not in request.keywords:
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def command(*arguments):
    return [sys.executable, "-m", "osrcli", *map(str, arguments)]


def osr_process(*arguments, **options):
    return subprocess.run(command(*arguments), check=True, capture_output=True, text=True, **options)


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """Unpacks real data sets by name, where they are at hand."""
    if not (SHARED / "unpack").exists():
        pytest.skip("the real data is not here")
    folder = Path(os.environ.get("OSR_TEST_DATA") or tmp_path_factory.mktemp("real"))

    def unpack(*names):
        subprocess.run([sys.executable, SHARED / "unpack", folder, *names], check=True, capture_output=True)
        return folder

    return unpack


def write_image(path, colour=(0, 0, 0), seed=0, size=16):
    """A noisy image of one colour."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng([seed, *colour]).normal(colour, 20, (size, size, 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return path


def write_classes(folder, count, classes=COLOURS, first=0):
    for name, colour in classes.items():
        for number in range(first, first + count):
            write_image(Path(folder, name, f"{number}.png"), colour, number)
    return Path(folder)


SMALL = ("--recipe", "fast", "--set", "side=16", "--set", "min_steps=20", "--set", "batch_size=32", *QUICK)


def only_run(folder="runs"):
    (run,) = Path(folder).glob("[!.]*")
    return run
