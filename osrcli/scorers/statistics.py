"""Statistics of the training outputs, each computed once for all scorers, in chunks of bounded memory."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from osrcli.errors import NotApplicableError, some
from osrcli.outputs import Outputs
from osrcli.terminal import warn

CHUNK_VALUES = 2**19  # 4 MB in float64, which stays in a CPU's cache between operations
SELECT_AT_ONCE = 2**18  # values that a percentile is picked from directly


def chunk_rows(outputs: Outputs, features: bool = True) -> int:
    width = outputs.features.shape[1] if features and outputs.features is not None else 0
    return max(1, CHUNK_VALUES // max(width, outputs.logits.shape[1]))


def view(array: NDArray[Any]) -> Tensor:
    """A tensor on an array's memory. It is only read, so a read-only mapping is fine."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array if min(array.strides, default=0) >= 0 else array.copy())


def tensor(array: NDArray[Any], device: torch.device, dtype: torch.dtype = torch.float64) -> Tensor:
    return view(array).to(device).to(dtype)


class Statistics:
    """Lazy statistics of known-class training outputs. "Correct" samples are those the model classifies correctly."""

    def __init__(self, outputs: Outputs, device: torch.device) -> None:
        assert outputs.labels is not None
        self.outputs, self.device, self.classes = outputs, device, outputs.logits.shape[1]
        self.labels = tensor(outputs.labels, device, torch.int64)
        self._shared: dict[str, Tensor] = {}

    def shared(self, name: str, compute: Callable[[], Tensor]) -> Tensor:
        """Something that several scorers derive from these statistics, computed once."""
        if name not in self._shared:
            self._shared[name] = compute()
        return self._shared[name]

    @property
    def features(self) -> NDArray[Any]:
        assert self.outputs.features is not None
        return self.outputs.features

    def chunks(
        self, array: NDArray[Any], dtype: torch.dtype = torch.float64, rows: int = 0
    ) -> Iterator[tuple[slice, Tensor]]:
        size = max(rows, CHUNK_VALUES // array.shape[1], 1)
        for first in range(0, len(array), size):
            yield slice(first, first + size), tensor(array[first : first + size], self.device, dtype)

    def each(
        self, function: Callable[[Tensor, Tensor, Tensor], Tensor], *, features: bool = True
    ) -> Iterator[tuple[slice, Tensor]]:
        """`function(logits, features, labels)` of each chunk, with its rows."""
        size = chunk_rows(self.outputs, features)
        for rows in (slice(first, first + size) for first in range(0, len(self.labels), size)):
            logits = tensor(self.outputs.logits[rows], self.device)
            yield (
                rows,
                function(
                    logits, tensor(self.features[rows], self.device) if features else logits[:, :0], self.labels[rows]
                ),
            )

    def map(self, function: Callable[[Tensor, Tensor, Tensor], Tensor], *, features: bool = True) -> Tensor:
        return torch.cat([values for _, values in self.each(function, features=features)])

    @cached_property
    def counts(self) -> Tensor:
        counts = self.labels.bincount(minlength=self.classes)
        if not counts.all():
            raise NotApplicableError(
                f"The training outputs have no sample of class {some((counts == 0).nonzero()[:, 0].tolist())}."
            )
        return counts

    @cached_property
    def top(self) -> tuple[Tensor, Tensor]:
        """The largest logit of each sample, and its class."""
        values, classes = zip(
            *(logits.max(1) for _, logits in self.chunks(self.outputs.logits, view(self.outputs.logits).dtype)),
            strict=True,
        )
        return torch.cat(values).double(), torch.cat(classes)

    @cached_property
    def correct(self) -> Tensor:
        """Which samples count as correct. A class with none uses all of its samples."""
        correct = self.top[1] == self.labels
        hopeless = (self.labels[correct].bincount(minlength=self.classes) == 0) & (self.counts > 0)
        if hopeless.any():
            warn(
                f"No training image of class {some(hopeless.nonzero()[:, 0].tolist())} is classified correctly, so "
                "all of them are used."
            )
        return correct | hopeless[self.labels]

    def class_sums(self, chunks: Iterator[tuple[slice, Tensor]], groups: Tensor) -> Tensor:
        """Row sums [2K, D] by `groups` [N]."""
        total = None
        for rows, values in chunks:
            total = values.new_zeros(2 * self.classes, values.shape[1]) if total is None else total
            total.index_add_(0, groups[rows], values)
        assert total is not None
        return total

    @cached_property
    def groups(self) -> Tensor:
        """The label of a correct sample, and the label plus K of another."""
        return self.labels + self.classes * ~self.correct

    @cached_property
    def correct_counts(self) -> Tensor:
        return self.groups.bincount(minlength=2 * self.classes)[: self.classes]

    def correct_mean(self, function: Callable[[Tensor, Tensor, Tensor], Tensor], *, features: bool = True) -> Tensor:
        """The mean [K, D] of a function over each class's correct samples."""
        return (
            self.class_sums(self.each(function, features=features), self.groups)[: self.classes]
            / self.correct_counts[:, None]
        )

    @cached_property
    def _feature_sums(self) -> Tensor:
        return self.class_sums(self.chunks(self.features), self.groups).unflatten(0, (2, self.classes))

    @cached_property
    def mean(self) -> Tensor:
        return self._feature_sums.sum((0, 1)) / len(self.labels)

    @cached_property
    def class_means(self) -> Tensor:
        return self._feature_sums.sum(0) / self.counts[:, None]

    @cached_property
    def correct_means(self) -> Tensor:
        return self._feature_sums[0] / self.correct_counts[:, None]

    @cached_property
    def unit_means(self) -> Tensor:
        """The mean [K, D] of each class's features after scaling each to length 1."""
        units = ((rows, torch.nn.functional.normalize(features)) for rows, features in self.chunks(self.features))
        return self.class_sums(units, self.labels)[: self.classes] / self.counts[:, None]

    def scatter(self, centred: Callable[[slice, Tensor], Tensor]) -> Tensor:
        """The mean outer product [D, D] of `centred(rows, features)`."""
        total = torch.zeros(self.features.shape[1:] * 2, dtype=torch.float64, device=self.device)
        for rows, features in self.chunks(self.features, rows=2048):
            deviations = centred(rows, features)
            total.addmm_(deviations.T, deviations)
        return total / len(self.labels)

    @cached_property
    def within(self) -> Tensor:
        """The covariance about the class means, pooled over classes."""
        return self.scatter(lambda rows, features: features - self.class_means[self.labels[rows]])

    @cached_property
    def covariance(self) -> Tensor:
        """The covariance of all features: that within classes plus that of their means."""
        between = self.class_means - self.mean
        return self.within + between.T @ (between * self.counts[:, None]) / len(self.labels)

    def percentile(self, percent: float) -> float:
        """Of all feature entries, exactly and interpolated linearly, without sorting or copying them.

        A random sample brackets the answer. One pass then counts the entries below the bracket and keeps those in it.
        """
        features, size = self.features, chunk_rows(self.outputs)
        if features.size <= SELECT_AT_ONCE:
            return float(np.percentile(np.asarray(features, np.float64), percent))
        position = percent / 100 * (features.size - 1)
        drawn = np.sort(np.random.default_rng(0).integers(0, features.size, SELECT_AT_ONCE // 4))
        sample = np.sort(features[np.unravel_index(drawn, features.shape)])
        margin = 3 * math.isqrt(len(sample))  # six standard deviations of a sample rank, at least
        while True:
            centre = int(percent / 100 * len(sample))
            low = sample[centre - margin] if centre >= margin else -np.inf
            high = sample[centre + margin] if centre + margin < len(sample) else np.inf
            below = up_to_low = up_to_high = 0
            inside = []
            for first in range(0, len(features), size):
                chunk = np.asarray(features[first : first + size]).ravel()
                above = chunk > low
                below += int(np.count_nonzero(chunk < low))
                up_to_low += chunk.size - int(np.count_nonzero(above))
                up_to_high += int(np.count_nonzero(chunk <= high))
                inside.append(
                    chunk.compress(above & (chunk < high))
                )  # ties with the ends, such as zeros, are only counted
            ranks = math.floor(position), math.ceil(position)
            if below <= ranks[0] and ranks[1] < up_to_high:
                break
            margin *= 4
        kept = np.concatenate([[low], *inside, [high]], dtype=np.float64)
        places = np.clip(np.array(ranks) - up_to_low + 1, 0, len(kept) - 1)
        kept.partition(places)
        lower, upper = kept[places]
        return float(lower + (upper - lower) * (position - ranks[0]))
