"""The convolutions by tiles give the values and gradients of PyTorch's own."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

from osrcli.runtime import winograd


def random(*shape, seed):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_close(ours, exact):
    assert (ours - exact).abs().max() < 2e-4 * exact.std()


@pytest.fixture
def on_avx2(monkeypatch):
    monkeypatch.setattr(winograd, "is_faster_here", lambda: True)


@pytest.mark.parametrize("side", winograd.POINTS)
@pytest.mark.parametrize(("images", "height", "width"), [(2, 1, 1), (3, 7, 7), (5, 2, 13), (19, 16, 15), (2, 61, 60)])
def test_values_and_gradients_are_those_of_a_direct_convolution(side, images, height, width):
    maps, weight = random(images, 5, height, width, seed=0), random(6, 5, 3, 3, seed=1)
    gradient = random(images, 6, height, width, seed=2)
    inputs = [maps.requires_grad_(), weight.requires_grad_()]
    ours, exact = winograd.convolve(maps, weight, side), functional.conv2d(maps.double(), weight.double(), padding=1)
    assert_close(ours, exact)
    for pair in zip(*(torch.autograd.grad(each, inputs, gradient) for each in (ours, exact)), strict=True):
        assert_close(*pair)


def test_a_gradient_penalty_can_be_differentiated():
    maps, weight = random(40, 3, 7, 7, seed=0).requires_grad_(), random(4, 3, 3, 3, seed=1).requires_grad_()

    def of_penalty(outputs):
        (slopes,) = torch.autograd.grad(outputs.square().sum(), maps, create_graph=True)
        return torch.autograd.grad(slopes.square().sum(), weight)[0]

    assert_close(of_penalty(winograd.convolve(maps, weight, 4)), of_penalty(functional.conv2d(maps, weight, padding=1)))


def test_tiles_are_used_only_where_they_save_work():
    assert [winograd.best_side(128, 256, 256, side, side) for side in (3, 5, 8)] == [3, 5, 4]
    assert winograd.best_side(128, 3, 64, 32, 32) is None  # few channels
    assert winograd.best_side(4, 256, 256, 4, 4) is None  # few tiles


def test_a_network_gives_the_same_and_is_restored(on_avx2):
    torch.manual_seed(0)
    others = [{"stride": 2}, {"groups": 2}, {"dilation": 2}, {"padding_mode": "reflect"}]
    layers = [nn.Conv2d(128, 128, 3, padding=1, **options) for options in [{}, *others]]
    network = nn.Sequential(*layers).to(memory_format=torch.channels_last)
    maps, plain = random(16, 128, 8, 8, seed=0), copy.deepcopy(network)
    with winograd.used_in(network):
        assert [type(layer) for layer in network] == [winograd.Conv2d, *[nn.Conv2d] * 4]
        assert not torch.equal(network[0](maps), plain[0](maps))
        assert_close(network(maps), plain(maps))
    assert torch.equal(network(maps), plain(maps))


def test_a_network_that_needs_channels_first_keeps_them(on_avx2):
    layer = nn.Conv2d(128, 128, 3, padding=1)
    winograd.use_in(layer)
    assert layer(random(16, 128, 8, 8, seed=0)).is_contiguous()
