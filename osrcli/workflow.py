"""Steps that join training and evaluation."""

from pathlib import Path

import torch

from osrcli.evaluation.calibration import calibrate_if_possible
from osrcli.evaluation.passes import Passes
from osrcli.runs import Run
from osrcli.training.train import Job


def train(job: Job, data: Path, runs: Path, device: torch.device) -> Run:
    """Train a run, and give it its threshold if it held images out."""
    run = job.run(data, runs, device)
    calibrate_if_possible(Passes(run, data, device))
    return run
