"""LeNet++ (Wen et al., ECCV 2016), whose two features can be plotted as they are."""

import itertools

import torch
from torch import Tensor, nn

from osrcli.networks.base import Backbone
from osrcli.settings import Settings


class LeNetPlusPlus(Backbone):
    min_side = 8
    width = 2

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        layers: list[nn.Module] = []
        for inputs, width in itertools.pairwise((settings.channels, 32, 64, 128)):
            layers += [
                nn.Conv2d(inputs, width, 5, padding=2),
                nn.PReLU(),
                nn.Conv2d(width, width, 5, padding=2),
                nn.PReLU(),
                nn.MaxPool2d(2),
            ]
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.embed = nn.Sequential(nn.Linear(128 * (settings.side // 8) ** 2, self.width), nn.PReLU())

    def forward(self, images: Tensor) -> Tensor:
        hidden = self.layers(images)
        with torch.autocast(
            images.device.type, enabled=False
        ):  # two 8-bit numbers would fall on a visible grid, and tie
            return self.embed(hidden.float())
