"""The training loop. It is given known-class training and held-out images, outliers if asked for, and nothing else."""

import io
import math
import statistics
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from osrcli.data.augment import at_side, augment, with_rotated_classes
from osrcli.data.batches import Source, to_input
from osrcli.errors import DivergedError, OsrError
from osrcli.methods.base import Method, Step, summed
from osrcli.methods.migrations import has_second_head, joined_heads
from osrcli.metrics.open_set import UNKNOWN
from osrcli.runtime import distributed, winograd
from osrcli.runtime.device import true_float32
from osrcli.runtime.files import atomic
from osrcli.runtime.terminal import progress
from osrcli.training.curves import events
from osrcli.training.graphs import Graphed
from osrcli.training.optimizers import Optimizers
from osrcli.training.parallel import synchronised_norms
from osrcli.training.schedules import rate_factor

VERSION = "v1"  # raise it when the loop, an optimiser or an augmentation gives other weights
CHUNK_PIXELS = {"cpu": 2**20, "mps": 2**22, "cuda": 2**25}  # augmented at once: a CPU's cache, or a GPU's worth
GRAPH_MAX_SIDE = 64  # larger images keep a GPU busy without graphs
CHECKPOINT_SHARE = 0.03  # of the training time, at most, goes into saving checkpoints
CURVE_SHARE = 0.1  # held-out images per training image, at most, for the curve. Each costs a third as much.


class Trainer:
    """Trains a model that is already on its device.

    Each epoch seeds its own random numbers from (seed, epoch), so a checkpoint holds no generator state and a
    resumed run repeats the unbroken one.
    """

    def __init__(
        self, model: Method, images: Source, held_out: Source | None = None, outliers: Source | None = None
    ) -> None:
        self.model, self.images, self.held_out, self.outliers = model, images, held_out, outliers
        self.settings, self.device = model.settings, model.mean.device
        self.share = min(self.settings.batch_size, len(images)) // distributed.size()  # of a batch, for this process
        self.batch_size = self.share * distributed.size()
        if self.share < 2:
            raise OsrError(
                f"Each of {distributed.size()} processes needs 2 images of a batch. Raise batch_size, or use fewer."
            )
        self.outlier_share = math.ceil(self.share * model.options.get("outlier_ratio", 1)) if outliers else 0
        self.batches = len(images) // self.batch_size  # the short last batch is dropped; each epoch drops other images
        self.epochs = max(self.settings.epochs, math.ceil(self.settings.min_steps / self.batches))
        self.optimizers = Optimizers(model, self.device)
        self.passes = [self._bind(step) for step in model.passes()]
        self.log: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}

    def _bind(self, step: Step) -> Callable[[Tensor, Tensor], dict[str, Tensor]]:
        # `self` in `bound` would keep the images alive
        settings, known_classes, update = self.settings, self.model.known_classes, self.optimizers.update
        share = self.share

        def bound(batch: Tensor, labels: Tensor) -> dict[str, Tensor]:
            """The loss and its named terms, by their columns in the log."""
            images, known_labels = with_rotated_classes(batch[:share], labels[:share], settings.rotated, known_classes)
            if len(batch) > share:  # outliers follow
                images = torch.cat([images, batch[share:]])
            labels = torch.cat([known_labels, labels[share:]])
            loss = summed(step(to_input(images, settings.channels), labels, update))
            terms = {f"loss/{name}": term for name, term in getattr(loss, "terms", {}).items()}
            return {column: value.detach().reshape(()) for column, value in ({"loss": loss} | terms).items()}

        is_small = settings.side <= GRAPH_MAX_SIDE or not self.images.holds_images
        can_replay = self.device.type == "cuda" and self.model.capturable and self.model.precision != torch.float16
        return Graphed(bound) if is_small and can_replay and distributed.size() == 1 else bound

    def fit(self, checkpoint: Path | None = None, title: str = "training") -> list[dict[str, float]]:
        """Train to the last epoch, from `checkpoint` if it exists. Returns the log, a row per epoch."""
        if checkpoint and checkpoint.exists():
            self._resume(checkpoint)
        elif self.images.holds_images:
            count = min(len(self.images), max(2, 2**21 // self.settings.side**2))
            sample = next(self.images.chunks(np.linspace(0, len(self.images) - 1, count, dtype=int), count))
            self.model.backbone.prepare(self.model.normalise(to_input(sample, self.settings.channels)))
        per_epoch, next_save = self.batches * len(self.passes), 0.0
        is_first = distributed.rank() == 0
        with (
            progress(title, self.epochs * per_epoch, len(self.log) * per_epoch, hidden=not is_first) as advance,
            events(checkpoint.parent / "tensorboard" if checkpoint and is_first else None, self.log) as add_event,
        ):
            while len(self.log) < self.epochs:
                self.train_epoch(len(self.log), advance)
                add_event(self.log[-1])
                due = (start := time.monotonic()) >= next_save and len(self.log) < self.epochs
                if checkpoint and due and is_first:
                    self._save(checkpoint)
                    next_save = start + (time.monotonic() - start) / CHECKPOINT_SHARE
        if self.best:
            self.model.load_state_dict(self.best)
        is_finite = all(tensor.isfinite().all() for tensor in self.model.state_dict().values())
        if not all(distributed.in_all(is_finite)):
            raise self._diverged(self.epochs - 1)
        self.model.eval()
        return self.log

    def train_epoch(self, epoch: int, advance: Callable[[int], None]) -> None:
        start = time.monotonic()
        rng = np.random.default_rng([self.settings.seed, epoch])
        # Seeding all devices records a stack trace for each idle one, which takes longer than a small head's epoch
        generators = torch.default_generator if self.device.type == "cpu" else torch
        generators.manual_seed(int(rng.integers(2**63)) + distributed.rank())
        self.model.train()
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=self.device))
        done, steps = 0, self.batches * len(self.passes)
        outliers = self._outlier_batches(epoch, steps) if self.outliers else None
        for step in self.passes:
            for images, labels in self._chunks(epoch, rng):
                for batch in zip(images.split(self.share), labels.split(self.share), strict=True):
                    self.optimizers.set_rate(rate_factor(self.settings, self.epochs, epoch, done / steps))
                    if outliers:
                        batch = self._with_outliers(*batch, next(outliers))
                    for column, value in step(*batch).items():
                        totals[column] += value
                    done += 1
                    advance(1)
                if not all(distributed.in_all(bool(totals["loss"].isfinite()))):
                    raise self._diverged(epoch)
        row = {
            "epoch": epoch + 1,
            "rate": self.settings.lr * rate_factor(self.settings, self.epochs, epoch),
        }
        means = {column: total.item() / steps for column, total in totals.items()}
        everyones = distributed.gathered(means) or [means]  # the processes may have met different terms
        row |= {column: statistics.fmean(own.get(column, 0.0) for own in everyones) for column in means}
        if self.settings.keep == "best":
            row["held_out_accuracy"] = self._held_out_accuracy(len(self.held_out or ()))
            if all(row["held_out_accuracy"] > earlier["held_out_accuracy"] for earlier in self.log):
                self.best = {key: value.clone() for key, value in self.model.state_dict().items()}
        elif self.held_out and distributed.rank() == 0:
            row["held_out_accuracy"] = self._held_out_accuracy(math.ceil(CURVE_SHARE * self.batches * self.share))
        self.log.append(row | {"seconds": time.monotonic() - start})

    def _chunks(self, epoch: int, rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """One shuffled, augmented pass, in chunks of whole batches."""
        settings, count = self.settings, len(self.images)
        order = rng.permutation(count)[: self.batches * self.batch_size]
        order = order.reshape(self.batches, -1, self.share)[:, distributed.rank()].ravel()
        if settings.flip == "alternate":  # each image both ways in any two epochs: short runs learn more than by chance
            coins = np.random.default_rng(settings.seed).integers(0, 2, count) + epoch
        else:
            coins = rng.integers(0, 2, count)
        mirrored = (coins % 2 == 1) & (settings.flip != "none")
        size = self.share * max(1, CHUNK_PIXELS[self.device.type] // (settings.side**2 * self.share))
        rng = rng if distributed.size() == 1 else rng.spawn(distributed.size())[distributed.rank()]
        for first, images in zip(range(0, len(order), size), self.images.chunks(order, size), strict=True):
            rows = order[first : first + size]
            labels = torch.as_tensor(self.images.labels[rows], device=self.device)
            yield augment(images, settings, rng, mirrored[rows]) if self.images.holds_images else images, labels

    def _outlier_batches(self, epoch: int, steps: int) -> Iterator[Tensor]:
        """Augmented as the known images are. None comes again before all have come."""
        assert self.outliers is not None
        settings, count = self.settings, steps * self.outlier_share * distributed.size()
        rng = np.random.default_rng([settings.seed, epoch, 1])
        order = np.resize(rng.permutation(len(self.outliers)), count)[distributed.rank() :: distributed.size()]
        for images in self.outliers.chunks(order, self.outlier_share):
            mirrored = (rng.integers(0, 2, len(images)) == 1) & (settings.flip != "none")
            yield augment(images, settings, rng, mirrored) if self.outliers.holds_images else images

    def _with_outliers(self, images: Tensor, labels: Tensor, outliers: Tensor) -> tuple[Tensor, Tensor]:
        parts = [images, outliers]
        if self.images.holds_images:  # either may still be grey
            parts = [part.expand(-1, self.settings.channels, -1, -1) for part in parts]
        return torch.cat(parts), torch.cat([labels, labels.new_full((len(outliers),), UNKNOWN)])

    @torch.no_grad()
    def _held_out_accuracy(self, limit: int) -> float:
        """On the held-out images, or on `limit` of them that are spread evenly over the classes."""
        assert self.held_out is not None
        self.model.eval()
        rows = np.linspace(0, len(self.held_out) - 1, min(limit, len(self.held_out))).round().astype(int)
        chunks = self.held_out.chunks(rows, self.batch_size)
        if self.held_out.holds_images:
            chunks = (at_side(images, self.settings) for images in chunks)
        logits = torch.cat([self.model(to_input(images, self.settings.channels))[0] for images in chunks])
        predicted = logits[:, : self.model.known_classes].argmax(1)
        return float(np.mean(predicted.cpu().numpy() == self.held_out.labels[rows]))

    def _diverged(self, epoch: int) -> DivergedError:
        return DivergedError(
            f"Training diverged in epoch {epoch + 1}: the loss or the weights became NaN or infinite. "
            f"Lower the rate, for example with --set lr={self.settings.lr / 10:g}."
        )

    def _save(self, path: Path) -> None:
        state = {"model": self.model.state_dict(), "log": self.log, "best": self.best} | self.optimizers.state_dict()
        content = io.BytesIO()
        torch.save(state, content)  # given a file, torch.save hides why a write failed
        with atomic(path) as temporary:
            temporary.write_bytes(content.getbuffer())

    def _resume(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load does not check the archive's checksums
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(damaged)
            state: dict[str, Any] = torch.load(path, self.device, weights_only=True)
            self.model.load_state_dict(joined_heads(state["model"]))
            self.optimizers.load_state_dict(state, from_two_heads=has_second_head(state["model"]))
            self.log, self.best = state["log"], joined_heads(state["best"])
        except Exception as error:  # torch.load raises many kinds for a damaged file
            raise OsrError(f"The checkpoint {path} is damaged. Delete it to train this run from the start.") from error


def fit(
    model: Method, images: Source, held_out: Source | None, outliers: Source | None, checkpoint: Path | None, title: str
) -> Trainer:
    """One process's part of a training run."""
    trainer = Trainer(model, images, held_out, outliers)
    shares_norms = distributed.size() > 1 and trainer.device.type == "cuda"
    with (
        torch.random.fork_rng([]),  # a program that trains keeps its own random state
        true_float32(),
        winograd.used_in(model),
        synchronised_norms(model) if shares_norms else nullcontext(),
    ):
        trainer.fit(checkpoint, title)
    return trainer
