"""What a backbone provides."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from osrcli.errors import OsrError
from osrcli.settings import Settings


class Backbone(nn.Module):
    """Maps normalised images [N, C, H, W] to features [N, D].

    A subclass sets `width` (D) and either `layers` or its own `forward`.
    """

    version: ClassVar[int] = 1  # raise it when results change, so that runs are trained again
    defaults: ClassVar[dict[str, Any]] = {}  # its own `--set` keys, found in `settings.options`
    min_side: ClassVar[int] = 4
    width: int
    layers: nn.Module

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        if settings.side < self.min_side:
            raise OsrError(
                f"{settings.backbone} needs images of at least {self.min_side} px. Add --set side={self.min_side}."
            )
        self.name = settings.backbone
        self.stages: dict[int, int] = {}  # for CROSR: after how many of `layers` each stage ends, and its width

    @classmethod
    def preprocessing(cls, name: str) -> dict[str, Any]:
        """Settings that this network expects, such as `side`, `mean` and `std`. A recipe can override them."""
        return {}

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)

    def forward_stages(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """The map at the end of each stage, and the features."""
        assert isinstance(self.layers, nn.Sequential)
        maps, hidden = [], images
        for count, layer in enumerate(self.layers, start=1):
            hidden = layer(hidden)
            if count in self.stages:
                maps.append(hidden)
        return maps, hidden

    def successive_layers(self) -> Iterator[tuple[nn.Module, str, str]]:
        """Modules with the names of two of their layers, where the second alone reads the output of the first."""
        for module in self.modules():
            if isinstance(module, nn.Sequential):
                yield from ((module, *names) for names in itertools.pairwise(module._modules))

    def linear_head(self, classes: int) -> nn.Linear:
        """The classifier that belongs to this network."""
        return nn.Linear(self.width, classes)

    def prepare(self, images: Tensor) -> None:
        """Initialise from a sample of normalised training images, once, before the first step."""

    def load_pretrained(self) -> None:
        raise OsrError(f"{self.name} has no published weights. Use a timm backbone, or --set weights=FILE.")

    def pretraining(self) -> str:
        """The name of those weights, for reports."""
        return self.name

    def pretrained_head(self, known: Sequence[str]) -> nn.Linear:
        """Load the published classifier whole, and return its head for these classes."""
        raise OsrError(f"{self.name} has no published weights. Give yours with --weights FILE.")

    def rename(self, key: str) -> str | None:
        """Our name for a tensor of an outside checkpoint: `backbone.…` or `head.…`, or None to drop it."""
        return key

    def resized(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Replacements for those tensors of a checkpoint, under our names, that were made for another input size."""
        return {}


class TextBackbone(Backbone):
    """One whose published model also maps texts to its features, so that it can know a class by its name alone."""

    def embed_texts(self, texts: Sequence[str], device: torch.device) -> Tensor:
        """Unit vectors [N, D] in float32, on the CPU."""
        raise NotImplementedError

    def zero_shot_head(self, prompts: Sequence[str]) -> nn.Linear:
        """Load the published weights, and return the head for classes of these descriptions."""
        raise NotImplementedError
