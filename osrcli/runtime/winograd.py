"""3x3 convolutions with about a quarter of the multiplications, for CPUs that have AVX2 and nothing faster.

This is Winograd's minimal filtering (Lavin and Gray, CVPR 2016). A map is cut into tiles. Each tile and each filter is
transformed so that convolving them is one multiplication per point, and the sum over channels is a matrix product.
PyTorch's own convolutions already run at such a CPU's peak, so doing less arithmetic is the only way to be faster.
"""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

# For each side of a tile, where its polynomials are evaluated. These keep the rounding errors small.
POINTS = {
    3: (0, 1, -1, 1 / 2),
    4: (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2),
    5: (1 / 2, -1 / 2, 1, -1, 2, -2),
}
CHUNK_TILES = 128  # transformed at once: enough for an efficient product, and few enough to stay in the cache
MIN_TILES = 48  # with fewer, transforming the filters costs more than is saved
MAX_THREADS = 4  # a direct convolution is shared among threads better, so with many the gain would be lost
# What moving one transformed value costs, and how much slower these small products are than a convolution's
COPY_COST, SLOWNESS = 12, 1.75


class Transforms(NamedTuple):
    """Each maps the pixels of a square, in reading order, to the (side + 2)² points."""

    filter: Tensor  # a 3x3 filter
    tile: Tensor  # a tile; its transpose maps back
    bordered: Tensor  # a tile with the pixels around it


@functools.cache
def _transforms(side: int) -> Transforms:
    def evaluation(coefficients: int) -> Tensor:
        """Of a polynomial at the points, and at infinity, where only its highest coefficient counts."""
        rows = [[point**power for power in range(coefficients)] for point in POINTS[side]]
        return torch.tensor([*rows, [0] * (coefficients - 1) + [1]], dtype=torch.float64, device="cpu")

    with torch.inference_mode(False):
        along_one_axis = (evaluation(3), evaluation(side), evaluation(side + 2).inverse().T.contiguous())
        return Transforms(*(torch.kron(matrix, matrix).float() for matrix in along_one_axis))


def _tile_count(height: int, width: int, side: int) -> int:
    return math.ceil(height / side) * math.ceil(width / side)


@functools.cache
def best_side(images: int, inputs: int, outputs: int, height: int, width: int) -> int | None:
    """The side of tile with the least work, or None if a direct convolution has less."""
    work: dict[int | None, float] = {None: height * width * 9 * inputs * outputs}
    for side in POINTS:
        tiles, points = _tile_count(height, width, side), (side + 2) ** 2
        per_point = inputs * outputs + (points + COPY_COST) * inputs + (side**2 + COPY_COST) * outputs
        if images > 1 and images * tiles >= MIN_TILES:
            work[side] = SLOWNESS * tiles * points * per_point
    return min(work, key=work.__getitem__)


def _transformed(maps: Tensor, side: int, *, with_border: bool) -> Tensor:
    """Maps [N, H, W, C] to [points, tiles, C]."""
    _, height, width, channels = maps.shape
    border, transforms = int(with_border), _transforms(side)
    margins = (0, 0, border, border + -width % side, border, border + -height % side)
    padded = functional.pad(maps, margins) if any(margins) else maps
    size = side + 2 * border
    tiles = padded.unfold(1, size, side).unfold(2, size, side).movedim(3, -1).reshape(-1, size**2, channels)
    return _times(transforms.bordered if with_border else transforms.tile, tiles).transpose(0, 1)


def _times(matrix: Tensor, tiles: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles)


def _as_maps(points: Tensor, side: int, height: int, width: int) -> Tensor:
    """[points, tiles, C] to maps [N, H, W, C]."""
    rows, columns, channels = math.ceil(height / side), math.ceil(width / side), points.shape[2]
    tiles = _times(_transforms(side).tile.T, points.transpose(0, 1)).view(-1, rows, columns, side, side, channels)
    return tiles.transpose(2, 3).reshape(-1, rows * side, columns * side, channels)[:, :height, :width]


def _chunks(maps: Tensor, side: int) -> Iterator[Tensor]:
    """Views of maps [N, C, H, W], a few images at a time, as [N, H, W, C]."""
    images, _, height, width = maps.shape
    size = math.ceil(CHUNK_TILES / _tile_count(height, width, side))
    return (maps[first : first + size].permute(0, 2, 3, 1) for first in range(0, images, size))


def _transformed_filters(transform: Tensor, weight: Tensor) -> Tensor:
    """[O, C, 3, 3] to [points, O, C]."""
    return (transform @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(-1, *weight.shape[:2])


class _Convolution(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        maps, weight, ctx.side = inputs
        ctx.save_for_backward(maps, weight)

    @staticmethod
    def forward(maps: Tensor, weight: Tensor, side: int) -> Tensor:
        images, _, height, width = maps.shape
        filters = _transformed_filters(_transforms(side).filter, weight).mT
        outputs = torch.empty(images, len(weight), height, width, dtype=maps.dtype, memory_format=torch.channels_last)
        for chunk, place in zip(_chunks(maps, side), _chunks(outputs, side), strict=True):
            place.copy_(_as_maps(_transformed(chunk, side, with_border=True) @ filters, side, height, width))
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        """The maps' gradient is a convolution with the filters turned round. The filters' uses the same tiles."""
        (maps, weight), side = ctx.saved_tensors, ctx.side
        for_maps, for_weight, _ = ctx.needs_input_grad
        turned = _transforms(side).filter.flip(1)
        filters = _transformed_filters(turned, weight)
        of_maps = torch.empty_like(maps, memory_format=torch.channels_last)
        of_filters = torch.zeros_like(filters) if for_weight else None
        for chunk, gradient, place in zip(
            *(_chunks(each, side) for each in (maps, gradients[0], of_maps)), strict=True
        ):
            points = _transformed(gradient, side, with_border=True)
            if for_maps:
                place.copy_(_as_maps(points @ filters, side, *maps.shape[2:]))
            if of_filters is not None:
                of_filters.baddbmm_(points.mT, _transformed(chunk, side, with_border=False))
        of_weight = None
        if of_filters is not None:
            of_weight = (turned.T @ of_filters.flatten(1)).view(3, 3, *weight.shape[:2]).permute(2, 3, 0, 1)
        return of_maps if for_maps else None, of_weight, None


def convolve(maps: Tensor, weight: Tensor, side: int) -> Tensor:
    """`conv2d(maps, weight, padding=1)` in float32, by tiles of this side."""
    return _Convolution.apply(maps, weight, side)


class Conv2d(nn.Conv2d):
    """Takes whichever way is faster for the maps that it is given."""

    def forward(self, input: Tensor) -> Tensor:
        is_float32 = input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        is_channels_last = input.dim() == 4 and self.weight.is_contiguous(memory_format=torch.channels_last)
        if torch.compiler.is_exporting() or not (input.is_cpu and is_float32 and is_channels_last):
            return super().forward(input)
        images, inputs, height, width = input.shape
        side = best_side(images, inputs, self.out_channels, height, width)
        if side is None:
            return super().forward(input)
        outputs = convolve(input, self.weight, side)
        return outputs if self.bias is None else outputs.add_(self.bias[:, None, None])


def is_faster_here() -> bool:
    """With AVX-512 PyTorch's convolutions are twice as fast, and its matrix products need not be."""
    return torch.backends.cpu.get_cpu_capability() == "AVX2" and torch.get_num_threads() <= MAX_THREADS


def use_in(network: nn.Module) -> list[nn.Module]:
    """Give its plain 3x3 convolutions this way, if it pays on this CPU. Returns those layers."""
    plain = ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")
    layers: list[nn.Module] = [
        layer
        for layer in (network.modules() if is_faster_here() else ())
        if type(layer) is nn.Conv2d
        and (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode) == plain
    ]
    for layer in layers:
        layer.__class__ = Conv2d
    return layers


@contextmanager
def used_in(network: nn.Module) -> Iterator[None]:
    """For training. Afterwards the network is as it was, so that its FLOPs are counted as everyone counts them."""
    layers = use_in(network)
    try:
        yield
    finally:
        for layer in layers:
            layer.__class__ = nn.Conv2d
