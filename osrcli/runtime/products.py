"""Large matrix products. On a CPU those in float32 run as 1x1 convolutions.

PyTorch gives convolutions to oneDNN and matrix products to MKL, which on AMD processors is a third as fast.
"""

import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

MIN_WORK = 2**25  # multiplications; below this, setting a convolution up costs more than it saves


def _as_convolution(rows: Tensor, columns: int) -> bool:
    if torch.compiler.is_exporting() or not torch.backends.mkldnn.is_available():
        return False
    return rows.device.type == "cpu" and rows.dtype == torch.float32 and rows.numel() * columns >= MIN_WORK


def _as_pixels(rows: Tensor) -> Tensor:
    return rows.contiguous()[None, None].permute(0, 3, 1, 2)  # [1, D, 1, N], channels last


def _convolved(rows: Tensor, others: Tensor, bias: Tensor | None = None) -> Tensor:
    """oneDNN is named, because on one thread `conv2d` would give a single 1x1 convolution back to MKL."""
    filters = others.contiguous()[:, :, None, None]
    outputs = torch.mkldnn_convolution(_as_pixels(rows), filters, bias, (0, 0), (1, 1), (1, 1), groups=1)
    return outputs[0, :, 0].T


def product(rows: Tensor, others: Tensor) -> Tensor:
    """rows @ others.T, in the type of `others`."""
    rows = rows.to(others.dtype)
    if not _as_convolution(rows, others.shape[0]):
        return rows @ others.T
    return _convolved(rows, others)


class Linear(nn.Linear):
    """For a transformer's float32 forward pass, which is mostly such products."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_autocast_enabled("cpu") or not _as_convolution(input, self.out_features):
            return super().forward(input)
        outputs = _convolved(input.reshape(-1, self.in_features), self.weight, self.bias)
        return outputs.reshape(*input.shape[:-1], self.out_features)


def use_in(network: nn.Module) -> None:
    """Give its linear layers these products."""
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear


def gram(rows: Tensor) -> Tensor:
    """rows.T @ rows, which is the weight gradient of such a convolution."""
    width = rows.shape[1]
    if not _as_convolution(rows, width):
        return rows.T @ rows
    return conv2d_weight(_as_pixels(rows), (width, width, 1, 1), _as_pixels(rows))[:, :, 0, 0]
