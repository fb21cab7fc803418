"""Images per second of training and inference, beside a plain float32 PyTorch loop on the same network.

    python benchmarks/training.py [vgg32] [methods [NAME...]] [profile]

Our time includes augmentation; the plain loop gets ready-made batches. Each side runs in a process of its own, so
that neither gains from the other's allocator settings. To see a CPU without bfloat16, set
ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2.
"""

import sys
from functools import partial

import numpy as np
import torch
from common import process, row, seconds, table

from osrcli.catalog import METHODS
from osrcli.data.batches import Resident
from osrcli.device import pick_device
from osrcli.evaluation.forward import forward_pass
from osrcli.methods.models import build_model, for_inference, place
from osrcli.protocols.splits import find_split
from osrcli.training.loop import Trainer
from osrcli.training.recipes import resolve
from osrcli.training.train import training_flops

CUDA = torch.cuda.is_available()
BATCH = 128


def setup(method, recipe, steps):
    overrides = {"method": method, "batch_size": BATCH, "held_out": 0, "keep": "last", "min_steps": 0}
    settings = resolve(find_split("cifar10/0"), recipe, overrides).settings
    count = BATCH * steps * (50 if CUDA else 1)
    images = np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8)
    return build_model(settings, 6), images, np.arange(count) % 6


def rate(count, work):
    def finished():
        work()
        if CUDA:
            torch.cuda.synchronize()

    finished()
    return count / seconds(finished)


def ours(model, images, labels):
    device = pick_device()
    source = Resident(images, labels, device)
    trainer = Trainer(place(model, device, "auto"), source)
    frozen = for_inference(model)
    return partial(trainer.train_epoch, 0, lambda _: None), lambda: list(forward_pass(frozen, source))


def plain(model, images, labels):
    device = "cuda" if CUDA else "cpu"
    for layer in model.to(device).modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.__class__ = torch.nn.Dropout  # PyTorch's own, not ours
    inputs = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous().div(255).to(device).split(BATCH)
    kind = partial(torch.optim.SGD, momentum=0.9) if model.settings.optimizer == "sgd" else torch.optim.Adam
    optimizers = {"classifier": kind(model.parameters_of("classifier"), lr=1e-3)}
    optimizers |= {
        name: torch.optim.Adam(model.parameters_of(name), **each) for name, each in model.side_optimizers().items()
    }

    def update(name, loss):
        optimizers[name].zero_grad()
        loss.backward()
        optimizers[name].step()

    def train():
        model.train()
        for step in model.passes():
            for batch, targets in zip(inputs, torch.as_tensor(labels, device=device).split(BATCH), strict=True):
                step(batch, targets, update).item()

    @torch.no_grad()
    def infer():
        model.eval()
        return [model(batch)[0].cpu() for batch in inputs]

    return train, infer


def compare(method, recipe, steps, tasks=1):
    return [
        list(map(float, process(__file__, "--side", side, method, recipe, steps, tasks)[2].split()))
        for side in ("plain", "ours")
    ]


def profile():
    """Where a step of the fast recipe spends its time."""
    model, images, labels = setup("softmax", "fast", 8)
    train, _ = ours(model, images, labels)
    speed = rate(len(images), train)
    with torch.profiler.profile() as profiler:
        train()
    events = sorted(profiler.key_averages(), key=lambda event: -event.self_cpu_time_total)
    table("Operation", "Share of the step")
    for event in events[:8]:
        row(event.key, f"{event.self_cpu_time_total / sum(each.self_cpu_time_total for each in events):.0%}")
    print(f"\n{speed:,.0f} images/s, {training_flops(model, speed, 0) / 1e9:,.0f} GFLOP/s")


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["vgg32", "methods"]
    if wanted[0] == "--side":
        side, method, recipe, steps, tasks = wanted[1:]
        model, images, labels = setup(method, recipe, int(steps))
        print(
            *(
                rate(len(images), work)
                for work in {"ours": ours, "plain": plain}[side](model, images, labels)[: int(tasks)]
            )
        )
        sys.exit()
    if "vgg32" in wanted:
        table("VGG32, 32 px, batch 128", "Plain float32", "osr", "Ratio")
        for task, theirs, mine in zip(("training", "inference"), *compare("softmax", "paper", 6, 2), strict=True):
            row(task, f"{theirs:,.0f}", f"{mine:,.0f}", f"{mine / theirs:.2f}")
    if "methods" in wanted:
        table("Method", "Its paper's network", "Plain float32", "osr", "Ratio")
        for method in [name for name in wanted if name in METHODS] or METHODS.own:
            (theirs,), (mine,) = compare(method, "paper", 1 if method == "arpl-cs" else 2)
            row(
                method,
                setup(method, "paper", 0)[0].settings.backbone,
                f"{theirs:,.0f}",
                f"{mine:,.0f}",
                f"{mine / theirs:.2f}",
            )
    if "profile" in wanted:
        profile()
