"""Images as batches on a device: held there whole when they are few and small, else streamed from disk."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from osrcli.data.decode import Pixels, Preprocessing
from osrcli.data.images import ImageSet
from osrcli.data.readers.base import Items
from osrcli.runtime.fingerprints import fingerprint
from osrcli.runtime.terminal import progress
from osrcli.store.cache import Cache
from osrcli.store.provenance import Provenance

RESIDENT_BYTES = 2**30
RESIDENT_SIDE = 128  # above this a network takes longer than decoding, which workers then hide


class Source(ABC):
    """Labelled uint8 images [N, C, H, W], or a frozen backbone's features [N, D]."""

    labels: NDArray[np.int64]
    holds_images: ClassVar[bool] = True

    def __len__(self) -> int:
        return len(self.labels)

    @abstractmethod
    def chunks(self, order: NDArray[np.int64], size: int) -> Iterator[Tensor]:
        """The rows `order`, `size` at a time."""

    @abstractmethod
    def subset(self, rows: NDArray[Any]) -> "Source": ...


class Resident(Source):
    def __init__(self, array: NDArray[Any] | Tensor, labels: NDArray[np.int64], device: torch.device) -> None:
        self.tensor, self.labels = torch.as_tensor(array, device=device), labels

    def chunks(self, order: NDArray[np.int64], size: int) -> Iterator[Tensor]:
        for rows in torch.as_tensor(order, device=self.tensor.device).split(size):
            chunk = self.tensor.index_select(0, rows)
            yield chunk.permute(0, 3, 1, 2) if chunk.dim() == 4 else chunk

    def subset(self, rows: NDArray[Any]) -> Source:
        return type(self)(self.tensor[torch.as_tensor(rows)], self.labels[rows], self.tensor.device)


class Features(Resident):
    """What a frozen backbone makes of the images. They cannot be augmented."""

    holds_images = False


class Streamed(Source):
    def __init__(
        self, items: list[Any], labels: NDArray[np.int64], prepare: Preprocessing, device: torch.device
    ) -> None:
        self.items, self.labels, self.prepare, self.device = items, labels, prepare, device

    def chunks(self, order: NDArray[np.int64], size: int) -> Iterator[Tensor]:
        for batch in self.prepare.batches([self.items[row] for row in order], size):
            yield torch.as_tensor(batch, device=self.device).permute(0, 3, 1, 2)

    def subset(self, rows: NDArray[Any]) -> Source:
        return Streamed(
            [self.items[row] for row in np.arange(len(self))[rows]], self.labels[rows], self.prepare, self.device
        )


def open_source(images: ImageSet, prepare: Preprocessing, device: torch.device, cache: Cache | None) -> Source:
    """Small sets of small images are decoded once, and with a `cache` not again."""
    prepare = replace(prepare, colour_profiles=not images.published)
    decoded_bytes = len(images) * prepare.side**2 * prepare.channels
    if cache is None or prepare.side > RESIDENT_SIDE or decoded_bytes > RESIDENT_BYTES:
        return Streamed([item for group in images.groups for item in group], images.labels, prepare, device)
    shape = (prepare.side, prepare.side, prepare.channels)
    if all(isinstance(group, np.ndarray) and group.shape[1:] == shape for group in images.groups):
        return Resident(np.concatenate(images.groups), images.labels, device)

    def decode(group: Items) -> Iterator[Pixels]:
        return prepare.batches(group, 1024)

    return Resident(cached_by_class(images, cache, prepare.provenance, decode, "decoding"), images.labels, device)


def cached_by_class(
    images: ImageSet, cache: Cache, how: Provenance, compute: Callable[[Items], Iterator[NDArray[Any]]], title: str
) -> NDArray[Any]:
    """The rows that `compute` makes of each class's images. An entry per class lets trials share the work."""
    with progress(title, len(images)) as advance:

        def rows_of(group: Items, contents: list[str]) -> NDArray[Any]:
            computed = []

            def all_rows() -> NDArray[Any]:
                for rows in compute(group):
                    computed.append(rows)
                    advance(len(rows))
                return np.concatenate(computed)

            rows = cache.array(how | Provenance(inputs={"images": fingerprint(contents)}), all_rows)
            if not computed:
                advance(len(group))
            return rows

        classes = zip(images.groups, images.contents, strict=True)
        return np.concatenate([rows_of(group, contents) for group, contents in classes if len(group)])


def to_input(batch: Tensor, channels: int) -> Tensor:
    """What a model takes: float32 in [0, 1], channels last in memory. Features pass unchanged."""
    if batch.dim() == 2:
        return batch
    return batch.expand(-1, channels, -1, -1).to(torch.float32, memory_format=torch.channels_last).div_(255)
