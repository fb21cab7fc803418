"""The generator and discriminator of ARPL+CS, for 32 or 64 px. `width` is 128 in the paper."""

import itertools

from torch import nn

from osrcli.networks.vgg32 import init_normal

NOISE = 100


def generator(side: int, channels: int, width: int) -> nn.Sequential:
    """Noise [N, 100, 1, 1] to images in [0, 1]."""
    widths = [NOISE, 4 * width, 2 * width, width, *[width // 2] * (side == 64)]
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        stride, padding = (2, 1) if layers else (1, 0)
        layers += [
            nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        ]
    network = nn.Sequential(*layers, nn.ConvTranspose2d(widths[-1], channels, 4, 2, 1, bias=False), nn.Sigmoid())
    init_normal(network, 0.02)
    return network


def discriminator(channels: int, width: int) -> nn.Sequential:
    """Images to the log-odds [N, 1] that they are real."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise([channels, width, 2 * width, 4 * width]):
        norm = [nn.BatchNorm2d(outputs)] if layers else []
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), *norm, nn.LeakyReLU(0.2, inplace=True)]
    layers += [nn.Conv2d(4 * width, 8 * width, 4, bias=False), nn.Sigmoid(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    network = nn.Sequential(*layers, nn.Linear(8 * width, 1))
    init_normal(network, 0.02)
    return network
