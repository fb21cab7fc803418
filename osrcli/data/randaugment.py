"""The RandAugment of Vaze et al., for whole batches. Operations have their Pillow meanings.

It differs from torchvision's in its operations and ranges: a low M makes the colour operations harsh, not mild.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as ops

from osrcli.data.augment import cutout, warp
from osrcli.settings import Settings

Operation = Callable[[Tensor, float, np.random.Generator], Tensor]


def _geometric(matrix: Callable[[float, float, float], list[list[float]]]) -> Operation:
    """An operation from `matrix(v, width, height)`, with a random sign of v for each image."""

    def apply(images: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
        height, width = images.shape[2:]
        both = np.array([matrix(strength, width, height), matrix(-strength, width, height)])
        return warp(images, both[rng.integers(0, 2, len(images))], "nearest", "zeros")

    return apply


def _rotation(degrees: float, _width: float, _height: float) -> list[list[float]]:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return [[cos, -sin, 0], [sin, cos, 0]]


def _solarize(images: Tensor, threshold: float) -> Tensor:
    return torch.where(images >= threshold, 255 - images, images)


# name: (strength at M = 0, strength at M = 30, operation)
OPERATIONS: dict[str, tuple[float, float, Operation]] = {
    "autocontrast": (0, 0, lambda x, v, rng: ops.autocontrast(x)),
    "equalize": (0, 0, lambda x, v, rng: ops.equalize(x.contiguous())),
    "invert": (0, 0, lambda x, v, rng: 255 - x),
    "posterize": (0, 4, lambda x, v, rng: ops.posterize(x, max(1, int(v)))),
    "solarize": (0, 256, lambda x, v, rng: _solarize(x, float(v))),
    "solarize-add": (0, 110, lambda x, v, rng: _solarize(x.clamp(max=255 - int(v)) + int(v), 128)),
    "color": (0.1, 1.9, lambda x, v, rng: ops.adjust_saturation(x, v)),
    "contrast": (0.1, 1.9, lambda x, v, rng: ops.adjust_contrast(x, v)),
    "brightness": (0.1, 1.9, lambda x, v, rng: ops.adjust_brightness(x, v)),
    "sharpness": (0.1, 1.9, lambda x, v, rng: ops.adjust_sharpness(x, v)),
    "shear-x": (0, 0.3, _geometric(lambda v, w, h: [[1, v, v * h / 2], [0, 1, 0]])),  # anchored at the top left
    "shear-y": (0, 0.3, _geometric(lambda v, w, h: [[1, 0, 0], [v, 1, v * w / 2]])),
    "cutout": (0, 40, lambda x, v, rng: cutout(x, round(v), rng)),
    "rotate": (0, 30, _geometric(_rotation)),
    "translate-x": (0, 100, _geometric(lambda v, w, h: [[1, 0, v], [0, 1, 0]])),
    "translate-y": (0, 100, _geometric(lambda v, w, h: [[1, 0, 0], [0, 1, v]])),
}
MOVES = ("rotate", "translate-x", "translate-y")  # left out for digits


def apply_operation(name: str, images: Tensor, magnitude: int, rng: np.random.Generator) -> Tensor:
    low, high, operation = OPERATIONS[name]
    return operation(images, low + (high - low) * magnitude / 30, rng)


def randaugment(images: Tensor, settings: Settings, rng: np.random.Generator) -> Tensor:
    """Give each image N operations, drawn with replacement. Images that drew the same one are done together."""
    names = [name for name in OPERATIONS if settings.randaugment_moves or name not in MOVES]
    images = images.clone(memory_format=torch.preserve_format)
    for drawn in rng.integers(0, len(names), (settings.randaugment_n, len(images))):
        for choice in np.unique(drawn):
            rows = torch.as_tensor(np.flatnonzero(drawn == choice), device=images.device)
            images[rows] = apply_operation(names[choice], images[rows], settings.randaugment_m, rng)
    return images
