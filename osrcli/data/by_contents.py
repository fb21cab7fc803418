"""Facts about image files, cached by their contents."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from osrcli.data import decode
from osrcli.runtime.fingerprints import fingerprint
from osrcli.runtime.terminal import progress
from osrcli.store.cache import Cache
from osrcli.store.contents import file_fingerprints
from osrcli.store.provenance import Provenance

FILES_PER_ENTRY = 256  # on average
FILES_PER_TASK = 16

Array = NDArray[Any]


def contents_of(files: Sequence[str], cache: Cache | None) -> list[str]:
    """A fingerprint of each file. A change in one folder does not make the others be read again."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.rpartition(os.sep)[0]].append(file)
    contents: dict[str, str] = {}
    for members in by_folder.values():
        contents.update(zip(members, file_fingerprints(members, cache.notes if cache else None), strict=True))
    return [contents[file] for file in files]


def cached_array(contents: list[str], compute: Callable[[], Array], code: dict[str, str], cache: Cache | None) -> Array:
    """What `compute` makes of the files with these fingerprints. `code` names it, with its version."""
    if cache is None:
        return compute()
    made_from = Provenance({"images": fingerprint(contents)}, code=code | {"decoder": decode.VERSION})
    try:
        return cache.array(made_from, compute)
    except OSError:  # making a split needs no folder of runs that can be written
        return compute()


def per_file(
    file_of: Mapping[str, str], fact: Callable[[str], Array], code: dict[str, str], cache: Cache | None, title: str
) -> Array:
    """A row for each file of `file_of`, whose keys are fingerprints."""

    def of_task(contents: list[str]) -> Array:
        return np.stack([fact(file_of[content]) for content in contents])

    def of_stretch(contents: list[str]) -> Array:
        tasks = [contents[start : start + FILES_PER_TASK] for start in range(0, len(contents), FILES_PER_TASK)]
        return cached_array(contents, lambda: np.concatenate(list(decode.in_workers(of_task, tasks, 0))), code, cache)

    rows = []
    with progress(title, len(file_of)) as advance:
        for contents in _stretches(list(file_of)):
            rows.append(of_stretch(contents))
            advance(len(contents))
    return np.concatenate(rows)


def _stretches(contents: list[str]) -> Iterator[list[str]]:
    """The list in pieces that end at certain fingerprints, so that an added file changes only its own piece."""
    ends = [row + 1 for row, content in enumerate(contents) if int(content, 16) % FILES_PER_ENTRY == 0]
    for start, stop in itertools.pairwise(sorted({0, *ends, len(contents)})):
        yield contents[start:stop]
