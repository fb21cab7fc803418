"""Images per second of training and inference, beside a plain float32 PyTorch loop on the same network.

    python benchmarks/training.py [vgg32] [methods [NAME...]] [pillow] [profile]

Our time includes augmentation; the plain loop gets ready-made batches. Each side runs in a process of its own, so
that neither gains from the other's allocator settings. To see a CPU without bfloat16, set
ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2.
"""

import sys
from collections import Counter
from functools import partial

import numpy as np
import torch
from common import process, row, seconds, table

from osrcli.catalog import METHODS
from osrcli.data.batches import Resident
from osrcli.data.decode import WORKERS
from osrcli.methods.models import build_model, for_inference, place
from osrcli.predictors.forward import forward_pass
from osrcli.protocols.splits import find_split
from osrcli.runtime import winograd
from osrcli.runtime.device import pick_device
from osrcli.runtime.process import keep_freed_memory
from osrcli.training.cost import training_flops
from osrcli.training.loop import Trainer
from osrcli.training.recipes import resolve

CUDA = torch.cuda.is_available()
BATCH = 128


def setup(method, recipe, steps, batch=BATCH):
    overrides = {"method": method, "batch_size": batch, "held_out": 0, "keep": "last", "min_steps": 0}
    if "outliers" in METHODS.load(method).defaults:
        overrides["outliers"] = "noise"
    settings = resolve(find_split("cifar10/0"), recipe, overrides).settings
    count = batch * steps * (50 if CUDA else 1)
    images = np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8)
    return build_model(settings, 6), images, np.arange(count) % 6


def rate(count, work):
    def finished():
        work()
        if CUDA:
            torch.cuda.synchronize()

    finished()
    return count / seconds(finished, 2)


def ours(model, images, labels):
    keep_freed_memory()  # as the command line does
    device = pick_device()
    source = Resident(images, labels, device)
    trainer = Trainer(place(model, device, "auto"), source, outliers=source if "outliers" in model.options else None)
    frozen = for_inference(model)
    winograd.use_in(model)  # as `fit` does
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
                if ratio := int(model.options.get("outlier_ratio", 0)):
                    batch = batch.repeat(1 + ratio, 1, 1, 1)
                    targets = torch.cat([targets, targets.new_full((ratio * len(targets),), -1)])
                step(batch, targets, update).item()

    @torch.no_grad()
    def infer():
        model.eval()
        return [model(batch)[0].cpu() for batch in inputs]

    return train, infer


def pillow(model, images, labels):
    """The loop of the papers' scripts: a DataLoader whose workers augment one Pillow image at a time."""
    from torchvision import transforms

    steps = [
        transforms.ToPILImage(),
        transforms.RandAugment(1, 6),
        transforms.RandomCrop(32, 4),
        transforms.RandomHorizontalFlip(),
    ]
    prepare, device = transforms.Compose([*steps, transforms.ToTensor()]), "cuda" if CUDA else "cpu"

    class Images(torch.utils.data.Dataset):
        def __len__(self):
            return len(images)

        def __getitem__(self, row):
            return prepare(images[row]), labels[row]

    loader = torch.utils.data.DataLoader(
        Images(), BATCH, True, num_workers=min(8, WORKERS), pin_memory=CUDA, persistent_workers=True
    )
    optimizer = torch.optim.SGD(model.to(device).parameters(), 1e-3, 0.9)

    def train():
        for batch, targets in loader:
            loss = torch.nn.functional.cross_entropy(model(batch.to(device))[0], targets.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()

    return (train,)


def convolution_rate(device, dtype):
    """FLOP/s of the fast network's most efficient layer alone, forward and backward."""
    layer = torch.nn.Conv2d(256, 256, 3, padding=1, bias=False).to(device, dtype, memory_format=torch.channels_last)
    maps = (
        torch.randn(4096 if CUDA else 256, 256, 7, 7)
        .to(device, dtype, memory_format=torch.channels_last)
        .requires_grad_()
    )
    gradient = torch.randn_like(maps)
    return rate(6 * maps.numel() * 256 * 9, lambda: layer(maps).backward(gradient))


def compare(method, recipe, steps, tasks=1):
    return [
        list(map(float, process(__file__, "--side", side, method, recipe, steps, tasks)[2].split()))
        for side in ("plain", "ours")
    ]


def profile():
    """Where a step of the fast recipe (on a GPU, the best one) spends its time.

    On a CPU, disregard `aten::fill_`: it is large only under the profiler, and under 1% of a step when timed alone.
    """
    model, images, labels = setup("softmax", "best", 1, 512) if CUDA else setup("softmax", "fast", 4, 256)
    flops = training_flops(model, 1, 0)
    train, _ = ours(model, images, labels)
    speed = rate(len(images), train)
    with torch.profiler.profile() as profiler:
        train()
    times = Counter()
    for event in profiler.key_averages():
        if not CUDA or event.device_type.name == "CUDA":
            times[event.key[:70]] += event.self_device_time_total if CUDA else event.self_cpu_time_total
    table("Operation", "Share of the step")
    for name, time in times.most_common(12):
        row(name, f"{time / times.total():.0%}")
    print(f"\n{speed:,.0f} images/s, {flops * speed / 1e9:,.0f} GFLOP/s")
    print(f"one convolution alone: {convolution_rate(model.mean.device, model.precision) / 1e9:,.0f} GFLOP/s")


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["vgg32", "methods"]
    if wanted[0] == "--side":
        side, method, recipe, steps, tasks = wanted[1:]
        model, images, labels = setup(method, recipe, int(steps))
        print(
            *(
                rate(len(images), work)
                for work in {"ours": ours, "plain": plain, "pillow": pillow}[side](model, images, labels)[: int(tasks)]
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
            (theirs,), (mine,) = compare(method, "paper", 1)
            row(
                method,
                setup(method, "paper", 0)[0].settings.backbone,
                f"{theirs:,.0f}",
                f"{mine:,.0f}",
                f"{mine / theirs:.2f}",
            )
    if "pillow" in wanted:
        table("VGG32 training: Pillow loader with up to 8 workers", "osr", "Ratio")
        theirs, mine = (
            float(process(__file__, "--side", side, "softmax", "paper", 4, 1)[2]) for side in ("pillow", "ours")
        )
        row(f"{theirs:,.0f}", f"{mine:,.0f}", f"{mine / theirs:.1f}")
    if "profile" in wanted:
        profile()
