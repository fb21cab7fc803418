"""A small network that trains in a few epochs, after Jordan's airbench (arXiv 2404.00498)."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from osrcli.errors import OsrError
from osrcli.networks.base import Backbone
from osrcli.settings import Settings


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    """A convolution whose first filters start as the identity, so the signal passes from the first step."""
    conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    nn.init.dirac_(conv.weight.data[:inputs])
    return conv


def _norm(width: int) -> nn.BatchNorm2d:
    norm = nn.BatchNorm2d(width, momentum=0.4)
    norm.weight.requires_grad_(False)
    return norm


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class FastNet(Backbone):
    """A fixed whitening of 2x2 patches, then one block per entry of `widths`, each halving the side."""

    layers: nn.Sequential
    defaults: ClassVar[dict[str, Any]] = {
        "widths": (64, 256, 256),
        "depth": 2,
        "down": "ppp",
        "pool": "max",
        "act": "gelu",
    }

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        o = settings.options
        widths, depth = o["widths"], o["depth"]
        if min(widths) < 1 or depth < 2 or settings.side <= 2 ** len(widths):
            raise OsrError(f"fastnet needs positive widths, depth of at least 2 and side above {2 ** len(widths)}.")
        act = {"gelu": nn.GELU, "relu": nn.ReLU, "silu": nn.SiLU}[o["act"]]
        inputs = 8 * settings.channels
        layers: list[nn.Module] = [nn.Conv2d(settings.channels, inputs, 2).requires_grad_(False), act()]
        for width, down in zip(widths, o["down"]):
            layers += {
                "p": [_conv(inputs, width), nn.MaxPool2d(2)],
                "s": [_conv(inputs, width, 2)],
                "b": [nn.MaxPool2d(2), _conv(inputs, width)],
            }[down]
            layers += [_norm(width), act()]
            rest = [layer for _ in range(depth - 1) for layer in (_conv(width, width), _norm(width), act())]
            layers += rest if depth == 2 else [Residual(*rest)]
            inputs = self.stages[len(layers)] = width
        self.layers = nn.Sequential(
            *layers, nn.AdaptiveMaxPool2d(1) if o["pool"] == "max" else nn.AdaptiveAvgPool2d(1), nn.Flatten()
        )
        self.width = inputs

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
