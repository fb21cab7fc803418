"""A small network that trains in a few epochs, after Jordan's airbench (arXiv 2404.00498)."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from osrcli.errors import OsrError, unknown_name
from osrcli.networks.base import Backbone
from osrcli.settings import Settings

POOLS = {"max": nn.MaxPool2d, "mean": nn.AvgPool2d}


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    """A convolution whose first filters start as the identity, so the signal passes from the first step."""
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    nn.init.dirac_(conv.weight.data[:inputs])
    return conv


def _norm(width: int) -> nn.BatchNorm2d:
    norm = nn.BatchNorm2d(width, momentum=0.4)
    norm.weight.requires_grad_(False)
    return norm


class FastNet(Backbone):
    """A fixed whitening of 2x2 patches, then two convolutions per entry of `widths`, halving the side between them."""

    defaults: ClassVar[dict[str, Any]] = {"widths": (64, 256, 256), "pool": "max"}
    layers: nn.Sequential

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        widths = settings.options["widths"]
        if not 1 <= min(widths) <= max(widths) <= 4096 or settings.side <= 2 ** len(widths):
            raise OsrError(
                f"fastnet needs widths from 1 to 4096, and with {len(widths)} of them a side above {2 ** len(widths)}."
            )
        if settings.options["pool"] not in POOLS:
            raise unknown_name("pool", settings.options["pool"], POOLS)
        self.width = 8 * settings.channels
        layers: list[nn.Module] = [nn.Conv2d(settings.channels, self.width, 2).requires_grad_(False), nn.GELU()]
        for width in widths:
            layers += [
                _conv(self.width, width),
                nn.MaxPool2d(2),
                _norm(width),
                nn.GELU(),
                _conv(width, width),
                _norm(width),
                nn.GELU(),
            ]
            self.width = self.stages[len(layers)] = width
        self.layers = nn.Sequential(
            *layers, POOLS[settings.options["pool"]]((settings.side - 1) // 2 ** len(widths)), nn.Flatten()
        )

    def linear_head(self, classes: int) -> nn.Linear:
        head = nn.Linear(self.width, classes, bias=False)
        nn.init.normal_(head.weight, 0, 1 / self.width)
        return head

    @torch.no_grad()
    def prepare(self, images: Tensor) -> None:
        patches = functional.unfold(images.cpu(), 2, stride=2).transpose(1, 2).flatten(0, 1).double()  # [patches, 4C]
        values, vectors = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (vectors / (values + 5e-4).sqrt()).T.reshape(-1, images.shape[1], 2, 2)
        self.layers[0].load_state_dict(
            {"weight": torch.cat([filters, -filters]), "bias": torch.zeros(2 * len(filters))}
        )
