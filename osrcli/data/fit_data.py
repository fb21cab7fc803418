"""What training, a scorer's fit and a threshold may see: the known classes' training and held-out images.

Nothing here hands on a test image, and no import leads from here to `trial_data`, which does. A user's test files are
looked at only to leave their near-copies out.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from osrcli.data.collection import Collection, files_of
from osrcli.data.dividing import development_parts
from osrcli.data.images import ImageSet, chosen_classes, is_own, own_path, read_images
from osrcli.data.layouts import read_layout
from osrcli.data.named import has_val
from osrcli.data.near_copies import Groups, numbered
from osrcli.data.parts import ImagePart, Part, Rows, StoredPart
from osrcli.data.readers.base import Listing
from osrcli.data.survey import Survey, survey
from osrcli.errors import ImagesGoneError, OsrError
from osrcli.protocols.served import served_trials
from osrcli.protocols.splits import Dataset
from osrcli.runtime.fingerprints import fingerprint
from osrcli.runtime.terminal import warn
from osrcli.settings import Settings
from osrcli.store.arrays import stored_arrays
from osrcli.store.cache import Cache
from osrcli.store.config import ImportedOutputs, ImportedWeights
from osrcli.store.outputs import training_outputs
from osrcli.store.runs import Run

SAMPLE = 1000  # training images for a scorer whose own pass is too dear to run on all


@dataclass(frozen=True)
class OwnImages:
    """What was found in a user's collection, over all its classes."""

    collection: Collection
    left_out: dict[str, str]
    survey: Survey


@dataclass(frozen=True)
class TrainingImages:
    """The known classes' images outside the test part, and which of them are held out of training."""

    images: ImageSet
    held: NDArray[np.bool_]
    groups: Groups  # rows that no division may part: copies, near-copies, and those of one `group` in a table
    own: OwnImages | None = None

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.images.fingerprint, self.held.nonzero()[0].tolist())


def training_images(
    dataset: Dataset, data: Path, known: Sequence[str], settings: Settings, cache: Cache | None = None, draw: int = 0
) -> TrainingImages:
    """The held-out images are the val part, or else a drawn share of the groups.

    All seeds hold out the same, so that an ensemble has images which no member saw. Format 1 took its seed as `draw`.
    """
    notes = cache.notes if cache else None
    if has_val(dataset.name):
        listings = {part: read_images(dataset, data, part, known, partial=True).by_class for part in ("train", "val")}
        images, held = _with_val(listings, dataset, data, known)
        return TrainingImages(images.with_notes(notes), held, np.arange(len(images)))
    if not is_own(dataset):
        images = read_images(dataset, data, "train", known).with_notes(notes)
        held = held_out_rows(images.labels, settings.held_out, draw)
        return TrainingImages(images, held, np.arange(len(images)))

    collection = Collection(dataset, own_path(dataset, data))
    grouping = collection.grouping(cache)
    separated = collection.separated(grouping)
    parts = development_parts(separated) if dataset.development else {"train": separated.train, "val": separated.val}
    for name in known:
        if collection.parts.get("train", {}).get(name) and not separated.train[name]:
            raise OsrError(f"No training images of {name} remain. {collection.describe_left_out(separated.left_out)}")
    images, held = _with_val(parts, dataset, data, known)
    groups = numbered([grouping.groups[file] for file in images.names])
    if not held.any():
        first_rows = np.unique(groups, return_index=True)[1]
        held = held_out_rows(images.labels[first_rows], settings.held_out, draw)[groups]
        is_untrained = ~np.isin(images.labels, images.labels[~held])  # a class whose groups all span other classes
        held &= ~np.isin(groups, groups[is_untrained])
    file_of = {grouping.contents[file]: file for file in files_of(separated.train, separated.val)}
    own = OwnImages(collection, separated.left_out, survey(file_of, cache))
    return TrainingImages(images.with_notes(notes), held, groups, own)


def _with_val(
    parts: Mapping[str, Listing], dataset: Dataset, data: Path, known: Sequence[str]
) -> tuple[ImageSet, NDArray[np.bool_]]:
    """Each class's training and val images, and which are the latter."""
    train = chosen_classes(parts.get("train", {}), dataset, data, "train", known)
    val = chosen_classes(parts.get("val", {}), dataset, data, "val", known, partial=True)
    pairs = list(zip(train.groups, val.groups, strict=True))
    held = np.concatenate([np.repeat([False, True], [len(trained), len(kept)]) for trained, kept in pairs])
    return replace(train, groups=tuple([*trained, *kept] for trained, kept in pairs)), held


def _as_in_format_1(dataset: Dataset, data: Path, run: Run) -> TrainingImages:
    """Format 1 knew only identical copies, and sent each wherever its first occurrence went."""
    path = own_path(dataset, data)
    collection = Collection(dataset, path, read_layout(path, parts_in_classes=False))
    images, held = _with_val(collection.parts, dataset, data, run.known)
    images = images.with_notes(run.notes)
    groups = numbered([content for contents in images.contents for content in contents])
    if not held.any():
        first_rows = np.unique(groups, return_index=True)[1]
        held = held_out_rows(images.labels, run.settings.held_out, run.settings.seed)[first_rows[groups]]
    return TrainingImages(images, held, groups)


def held_out_rows(labels: NDArray[np.int64], share: float, seed: int) -> NDArray[np.bool_]:
    """Which training images to hold out: `share` of them, or up to a fifth of a small set, evenly over the classes."""
    held = np.zeros(len(labels), bool)
    if share:
        count = len(labels)
        least_for_threshold = min(19, count / 3)  # a 95% threshold needs 19
        wanted = round(max(share * count, min(100, count / 5), least_for_threshold))
        by_class = np.lexsort((np.random.default_rng(seed).random(count), labels))
        evenly_spaced = ((np.arange(wanted) + 0.5) * count / max(1, wanted)).astype(int)
        held[by_class[evenly_spaced]] = True
        held &= np.isin(labels, labels[~held])  # a class keeps its only image
    return held


@dataclass(frozen=True)
class FitData:
    """The parts that may choose something. They are looked for when asked for, as many scorers need none."""

    train: Callable[[], Part]  # unaugmented, and without the held-out images
    sample: Callable[[], Part]  # a seeded few of those
    held_out: Part | None = None


def fit_data_of(run: Run, data: Path) -> FitData:
    if isinstance(run.config, ImportedOutputs):

        def stored() -> Part:
            return StoredPart("train", run.config.provenance.fingerprint, training_outputs(stored_arrays(run, "train")))

        return FitData(train=cache(stored), sample=stored)

    read = cache(lambda: find_training_images(run, data))

    def part(name: str, rows: Callable[[NDArray[np.bool_]], NDArray], *, exact: bool = False) -> Part:
        def read_rows() -> Rows:
            return read().images, rows(read().held)

        # A trained run's images are fixed by its provenance. Imported weights are fitted on whichever are there.
        contents = run.config.inputs.get("training images") or read().fingerprint
        return ImagePart(name, contents, read_rows, exact)

    held_out = None
    if run.config.held_out_images:
        is_imported = isinstance(run.config, ImportedWeights)
        held_out = _val_part(run, data) if is_imported else part("held-out", np.asarray, exact=True)
    return FitData(lambda: part("train", np.logical_not), lambda: part("sample", _sampled_rows), held_out)


def _val_part(run: Run, data: Path) -> Part | None:
    """That of imported weights. It does not need the training images, which for ImageNet few people have."""
    try:
        images = read_images(Dataset(run.config.dataset), data, "val", run.known, partial=True).with_notes(run.notes)
        if len(images) == run.config.held_out_images:
            return replace(ImagePart.of("held-out", images), exact=True)
        problem = "They have changed. Run its osr import command again."
    except OsrError as error:
        problem = str(error)
    warn(f"{run.name} goes without its validation images. {problem}")
    return None


def _sampled_rows(held: NDArray[np.bool_]) -> NDArray[np.int64]:
    trained = np.flatnonzero(~held)
    return trained[np.sort(np.random.default_rng(0).permutation(len(trained))[:SAMPLE])]


def find_training_images(run: Run, data: Path) -> TrainingImages:
    """The images that a run was trained on, through any of the splits that it serves."""
    expected = run.config.inputs.get("training images")
    problem = f"The run {run.name} serves no split. Run its osr train command again."
    for dataset in dict.fromkeys(split.dataset for split in served_trials(run)):
        ways = [partial(training_images, dataset, data, run.known, run.settings, run.shared_cache)]
        if run.settings.seed and expected:
            ways.append(partial(ways[0], draw=run.settings.seed))
        if is_own(dataset) and expected:
            ways.append(partial(_as_in_format_1, dataset, data, run))
        errors = []
        for way in ways:
            try:
                found = way()
            except OsrError as error:
                errors.append(str(error))
                continue
            if expected in (None, found.fingerprint):
                return found
        changed = f"The training images have changed since {run.name} was trained. Run osr train again."
        remembered = run.locate(run.config.data)
        if not is_own(dataset) and remembered.exists() and remembered.resolve() != data.resolve():
            changed = f"Those in {data} are not the ones that {run.name} was trained on. Give --data {remembered}."
        problem = errors[0] if errors else changed
    raise ImagesGoneError(f"The training images are needed. {problem}")
