"""Dropout with cheaper random numbers on a CPU, where PyTorch's take a fifth of a small network's step."""

import numpy as np
import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Dropout):
    """Each 64 bits from NumPy make four draws. Its seed comes from PyTorch's generator, so seeding works as usual."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or input.device.type != "cpu":
            return super().forward(input)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(input.numel() // 4 + 1)
        kept = torch.from_numpy((bits.view(np.uint16) >= round(self.p * LEVELS)).view(np.uint8))
        mask = kept.to(input.dtype).as_strided(input.shape, torch.empty_like(input, device="meta").stride())
        return (input * mask).div_(1 - self.p)
