"""Our table beside OpenOOD's own evaluator, on one of its ResNet-18 checkpoints for CIFAR-10.

PYTHONPATH=OpenOOD python benchmarks/beside_openood.py FILE.ckpt [SIDE]

OSR_DATA holds OpenOOD's folders. Sets whose lists are missing are left out of both. It needs faiss-cpu, libmr
and statsmodels. OpenOOD runs on the CPU, without its search for settings, so that both use the same. A scorer that
differs is run again, untimed, without the cause that openood_causes.py names.
"""

import contextlib
import importlib.util
import inspect
import io
import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import MagicMock, patch

import numpy as np
import torch
from common import DATA, osr, row, table
from openood_causes import CAUSES

from osrcli.protocols.splits import find_split, write_split
from osrcli.runtime.process import keep_freed_memory

# Its name for each of our scorers
SHARED = {
    "msp": "msp",
    "mls": "mls",
    "energy": "ebo",
    "gen": "gen",
    "kl-matching": "klm",
    "temperature-scaling": "temp_scaling",
    "gradnorm": "gradnorm",
    "she": "she",
    "fdbd": "fdbd",
    "nci": "nci",
    "react": "react",
    "vra": "vra",
    "ash": "ash",
    "scale": "scale",
    "dice": "dice",
    "knn": "knn",
    "nnguide": "nnguide",
    "mahalanobis": "mds",
    "rmds": "rmds",
    "vim": "vim",
    "odin": "odin",
    "gram": "gram",
    "rankfeat": "rankfeat",
    "multi-mahalanobis": "mds_ensemble",
    "openmax": "openmax",
    "mc-dropout": "dropout",
    "adascale": "adascale_a",
    "gmm": "gmm",
}
TOLERANCE = 0.002
UNUSED_IMPORTS = (
    "cv2",
    "clip",
    "diffdist",
    "diffdist.functional",
    "foolbox",
    "foolbox.attacks",
    "foolbox.criteria",
    "gdown",
    "imgaug",
    "imgaug.augmenters",
)


def available_split():
    split = find_split("openood-cifar10")
    lists = DATA / "benchmark_imglist/cifar10"
    sets = {name: unknowns for name, unknowns in split.trial.unknown.items() if (lists / f"test_{name}.txt").exists()}
    print("Left out:", ", ".join(sorted(split.trial.unknown.keys() - sets.keys())) or "nothing")
    return replace(split, trials={0: replace(split.trial, unknown=sets)}, fingerprint="")


def ours(split, weights, side):
    """The seconds, and (AUROC, FPR95) by scorer and set."""
    with tempfile.TemporaryDirectory() as home:
        write_split(split, Path(home, "split.yaml"))
        importing, _, _ = osr(
            "import",
            "split.yaml",
            "--backbone",
            "resnet18-cifar",
            "--weights",
            weights,
            "--set",
            f"side={side}",
            cwd=home,
        )
        evaluating, _, printed = osr("evaluate", "--scorer", ",".join(SHARED), "--json", cwd=home)
        records = json.loads(printed)
        for name in SHARED.keys() & CAUSES.keys():
            if setting := CAUSES[name].our_setting:
                printed = osr("evaluate", "--scorer", name, "--set", setting, "--json", cwd=home)[2]
                records += [record | {"scorer": f"{name} {setting}"} for record in json.loads(printed)]
    print(f"Accuracy: {records[0]['accuracy']:.3f}")
    return importing + evaluating, {
        (record["scorer"], record["unknowns"]): (record["auroc"], record["fpr95_unknown_positive"])
        for record in records
    }


def their_evaluator(split, weights, side):
    """A function from a scorer's name to its table."""
    for name in UNUSED_IMPORTS:
        sys.modules.setdefault(name, MagicMock())
    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_, **__: self
    torch.cuda.FloatTensor, ones = torch.FloatTensor, torch.ones
    torch.ones = lambda *shape, device=None, **options: ones(*shape, **options)  # its temperature asks for CUDA
    from openood.evaluation_api import datasets, evaluator, postprocessor, preprocessor
    from openood.networks import ResNet18_32x32

    evaluator.data_setup = lambda *_: None  # which would download what is missing
    preprocessor.default_preprocessing_dict["cifar10"] |= {"pre_size": side, "img_size": side}
    datasets.DATA_INFO["cifar10"]["csid"]["datasets"] = []
    for group in ("near", "far"):
        names = [name for name, unknowns in split.trial.unknown.items() if unknowns.group == group]
        datasets.DATA_INFO["cifar10"]["ood"][group]["datasets"] = names
    configs = Path(importlib.util.find_spec("openood").origin).parents[1] / "configs"

    def evaluate(name, change=None, fitted_on="val"):
        lists = datasets.DATA_INFO["cifar10"]["id"]
        lists["val"]["imglist_path"] = f"benchmark_imglist/cifar10/{fitted_on}_cifar10.txt"
        network = ResNet18_32x32(num_classes=10).eval()
        network.load_state_dict(torch.load(weights, weights_only=True))
        scorer = postprocessor.get_postprocessor(str(configs), name, "cifar10")
        scorer.APS_mode = False
        evaluator.get_postprocessor = lambda *_: scorer
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            if change:
                change(scorer, inspect.getmodule(scorer), lambda *what: stack.enter_context(patch.object(*what)))
            made = evaluator.Evaluator(
                network, "cifar10", str(DATA), str(configs), postprocessor_name=name, num_workers=0
            )
            if name == "adascale_a":  # only its search gives it its settings
                scorer.set_hyperparam(scorer.get_hyperparam())
            stack.enter_context(torch.set_grad_enabled(name != "gmm"))  # with gradients, its evaluator fails on that
            return made.eval_ood(progress=False).loc[list(split.trial.unknown), ["AUROC", "FPR@95"]].to_numpy() / 100

    return evaluate


def main(weights, side=32):
    split, weights, side = available_split(), Path(weights).absolute(), int(side)
    our_seconds, figures = ours(split, weights, side)
    evaluate, their_seconds = their_evaluator(split, weights, side), 0

    def compare(label, elapsed, name, theirs):
        own = np.array([figures[name, unknowns] for unknowns in split.trial.unknown])
        differences = np.abs(theirs - own).max(0)
        means = (f"{each[:, 0].mean():.3f}" for each in (own, theirs))
        row(label, elapsed, *(f"{value:.4f}" for value in differences), *means)
        return differences.max()

    table("Scorer", "OpenOOD (s)", "Largest difference in AUROC", "In FPR95", "Our mean AUROC", "Its")
    for name, their_name in SHARED.items():
        start = time.perf_counter()
        theirs = evaluate(their_name)
        their_seconds += (elapsed := time.perf_counter() - start)
        if compare(name, f"{elapsed:.0f}", name, theirs) > TOLERANCE and (cause := CAUSES.get(name)):
            if cause.change or cause.fitted_on != "val":
                theirs = evaluate(their_name, cause.change, cause.fitted_on)
            compare(f"{name}: {cause.what}", "", f"{cause.our_scorer or name} {cause.our_setting}".strip(), theirs)
    print(f"\nOpenOOD took {their_seconds:.0f} s, and osr {our_seconds:.0f} s with its start-up.")


if __name__ == "__main__":
    keep_freed_memory()
    main(*sys.argv[1:])
