"""Softmax cross entropy, scored by the maximum logit (Vaze et al., ICLR 2022, arXiv 2110.06207)."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from osrcli.errors import OsrError
from osrcli.methods.base import Method, Update
from osrcli.networks.base import Backbone
from osrcli.settings import Settings


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Vaze's smoothing: the target is 1 - s for the true class and s / (K - 1) for each other."""
    classes = logits.shape[1]
    return functional.cross_entropy(logits, labels, label_smoothing=smoothing * classes / (classes - 1))


def check_smoothing(smoothing: float, classes: int) -> None:
    if not 0 <= smoothing < (classes - 1) / classes:
        raise OsrError(
            f"smoothing must be at least 0 and below {(classes - 1) / classes:.3g} for {classes} classes, or the true "
            f"class stops being the largest target. It is {smoothing}: change it with --set smoothing=0.1."
        )


class Softmax(Method):
    """Cross entropy on a linear head.

    With `rotated` above 0, that share of each batch is turned by 90, 180 or 270 degrees and each (class, turn)
    pair is a further class. They stand in for unknowns while training; the model's logits are the K upright ones.
    """

    defaults: ClassVar[dict[str, Any]] = {"smoothing": 0.0, "rotated": 0.0}

    def __init__(self, backbone: Backbone, classes: int, settings: Settings) -> None:
        super().__init__(backbone, classes, settings)
        check_smoothing(self.options["smoothing"], classes)
        if not 0 <= self.options["rotated"] < 1 or (self.options["rotated"] and settings.frozen):
            raise OsrError("rotated must be at least 0 and below 1, and 0 with a frozen backbone.")
        if self.options["rotated"]:
            self.rotated_head = backbone.linear_head(3 * classes)

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        if self.options["rotated"]:
            logits = torch.cat([logits, self.rotated_head(features)], dim=1)  # [N, 4K]
        return cross_entropy(logits, labels, self.options["smoothing"])

    def step(self, images: Tensor, labels: Tensor, update: Update) -> Tensor:
        if each := int(len(labels) * self.options["rotated"] / 3):
            sizes = [len(labels) - 3 * each, each, each, each]  # batches are shuffled, so slices are random samples
            turned = [part.rot90(turn, (2, 3)) for turn, part in enumerate(images.split(sizes))]
            images = torch.cat(turned).contiguous(memory_format=torch.channels_last)
            labels = torch.cat([part + turn * self.classes for turn, part in enumerate(labels.split(sizes))])
        return super().step(images, labels, update)
