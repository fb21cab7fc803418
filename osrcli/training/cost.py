"""What training a model costs: its FLOPs, and the memory of one batch."""

import copy

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from osrcli.errors import OsrError
from osrcli.methods.base import Loss, Method, summed
from osrcli.runtime.memory import ADVICE, memory_limit

SAMPLE = 4  # images that stand for a batch
LARGE_BATCH_PIXELS = 2**23  # a batch of fewer fits any machine that can hold the model


def training_flops(model: Method, seen: int, distinct: int) -> float:
    """Convolution and matrix FLOPs of the forward and backward passes, counted on a copy.

    `seen` images pass through a whole model. A frozen backbone sees each of the `distinct` ones once.
    """

    def backward(name: str, loss: Loss) -> None:
        summed(loss).backward(inputs=model.parameters_of(name))

    settings = model.settings
    with torch.random.fork_rng([]), FlopCounterMode(display=False) as counter:
        model = copy.deepcopy(model).train()
        images = torch.rand(SAMPLE, settings.channels, settings.side, settings.side, device=model.mean.device)
        if settings.frozen:
            model.eval().features(images[:1])
            return float(counter.get_total_flops() * distinct)
        for step in model.passes():
            step(images, torch.zeros(SAMPLE, dtype=torch.int64, device=images.device), backward)
    return counter.get_total_flops() / SAMPLE * seen


def check_memory(model: Method, batch_size: int) -> None:
    """Refuse a batch that cannot fit. Linux would grant the memory, and then kill the process without a word."""
    settings, limit = model.settings, memory_limit()
    is_small = batch_size * settings.side**2 < LARGE_BATCH_PIXELS
    if is_small or limit is None or settings.frozen or model.mean.device.type != "cpu":
        return
    saved: dict[int, Tensor] = {}

    def note(tensor: Tensor) -> Tensor:
        return saved.setdefault(id(tensor), tensor)

    images = torch.empty(batch_size, settings.channels, settings.side, settings.side, device="meta")  # shapes only
    try:
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            copy.deepcopy(model.backbone).to("meta").train()(images)
    except (RuntimeError, NotImplementedError):  # this network needs real values, so it is simply tried
        return
    needed = sum(tensor.numel() for tensor in saved.values()) * model.precision.itemsize
    if needed > limit:
        raise OsrError(
            f"A batch of {batch_size} images of {settings.side} px needs at least {needed / 2**30:,.0f} GB of memory, "
            f"and this machine has {limit / 2**30:,.0f} GB. {ADVICE}"
        )
