"""Timing and printing shared by the benchmarks."""

import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

DATA = Path(os.environ.get("OSR_DATA", "data")).absolute()


def seconds(work, repeats=3):
    """The median time of `work()`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def process(*arguments, cwd=None, env=None):
    """Run Python afresh. Returns seconds, the peak of its own memory in MB (mapped files apart), and its stdout."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start, peak = time.perf_counter(), 0
        child = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=cwd, env=env, stdout=out, stderr=err)
        while child.poll() is None:
            peak = max(peak, _anonymous_memory(child.pid))
            time.sleep(0.01)
        elapsed = time.perf_counter() - start
        out.seek(0), err.seek(0)
        if child.returncode:
            raise RuntimeError(err.read())
        return elapsed, peak, out.read()


def _anonymous_memory(pid):
    """Linux only: elsewhere the benchmarks report 0 MB."""
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return 0


def osr(*arguments, cwd=None):
    return process("-m", "osrcli", *arguments, cwd=cwd, env=os.environ | {"OSR_DATA": str(DATA)})


def write_camera_jpeg(path, picture, size):
    """Enlarged to (width, height), with noise like a sensor's to reach a camera's file size."""
    pixels = np.asarray(picture.convert("RGB").resize(size, Image.Resampling.BICUBIC))
    noise = np.random.default_rng(0).normal(0, 4, (*pixels.shape[:2], 1))
    Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(path, quality=92)


def table(*headings):
    """Start a Markdown table. Rows are printed as they finish."""
    print(f"\n{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    row(*headings)
    row(*["---"] * len(headings))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
