"""Texts as a zero-shot model embeds them, computed once for all runs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from osrcli.networks.base import TextBackbone
from osrcli.runtime.fingerprints import fingerprint
from osrcli.runtime.terminal import progress
from osrcli.store.cache import Cache
from osrcli.store.code import code_of
from osrcli.store.provenance import Provenance

TEXTS_PER_ENTRY = 4096  # so that an interrupted command keeps its work


def embedded_texts(backbone: TextBackbone, texts: Sequence[str], device: torch.device, cache: Cache) -> Tensor:
    """Unit vectors [N, D], on the CPU."""

    def embedded(block: Sequence[str]) -> NDArray[np.float32]:
        return backbone.embed_texts(block, device).numpy()

    blocks = []
    with progress("embedding words", len(texts)) as advance:
        for first in range(0, len(texts), TEXTS_PER_ENTRY):
            block = list(texts[first : first + TEXTS_PER_ENTRY])
            provenance = Provenance(
                inputs={"texts": fingerprint(block), "pretrained": backbone.pretraining()},
                code={"backbone": code_of(type(backbone))},
            )
            blocks.append(cache.array(provenance, partial(embedded, block)))
            advance(len(block))
    return torch.from_numpy(np.concatenate(blocks))
