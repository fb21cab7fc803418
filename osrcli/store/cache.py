"""The one cache: for decoded images, frozen features, a model's outputs and fitted scorers."""

import contextlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from osrcli.runtime.files import atomic
from osrcli.store.contents import file_fingerprints
from osrcli.store.provenance import Provenance

if TYPE_CHECKING:
    from numpy.typing import NDArray

MANIFEST = "manifest.json"


class _Manifest(msgspec.Struct):
    """Written last, so it also says that the entry is whole."""

    provenance: Provenance
    files: dict[str, str]  # each file's fingerprint


@dataclass(frozen=True)
class Cache:
    """A folder of entries. Each is a folder named by its provenance, so no file that is open is ever replaced."""

    folder: Path
    notes: Path  # for `file_fingerprints`

    def entry(self, provenance: Provenance, build: Callable[[Path], None], slot: str = "") -> Path:
        """The folder that `build` fills. It is called unless the entry is there, whole and undamaged.

        After an interruption `build` finds what it had written. A new entry of a `slot` removes its earlier ones.
        """
        entry = self._path(provenance, slot)
        if (entry / MANIFEST).exists():
            if self._is_undamaged(entry):
                return entry
            with contextlib.suppress(FileNotFoundError):  # another process was quicker
                shutil.rmtree(entry)
        entry.mkdir(parents=True, exist_ok=True)
        build(entry)
        names = sorted(file.name for file in entry.glob("[!.]*") if file.name != MANIFEST)
        manifest = _Manifest(provenance, dict(zip(names, self._fingerprints(entry, names), strict=True)))
        with atomic(entry / MANIFEST, durable=False) as temporary:
            temporary.write_bytes(msgspec.json.encode(manifest))
        if slot:
            for earlier in set(self.folder.glob(f"{slot}-{'?' * len(provenance.fingerprint)}")) - {entry}:
                shutil.rmtree(earlier, ignore_errors=True)  # what stays only takes space: nothing reads it again
        return entry

    def array(self, provenance: Provenance, compute: "Callable[[], NDArray[Any]]") -> "NDArray[Any]":
        """The entry that is one array."""
        import numpy as np  # which listing runs must not import

        def build(entry: Path) -> None:
            rows = compute()
            with atomic(entry / "rows.npy", durable=False) as temporary:
                np.save(temporary, rows)

        return np.load(self.entry(provenance, build) / "rows.npy")

    def _path(self, provenance: Provenance, slot: str) -> Path:
        return self.folder / (f"{slot}-{provenance.fingerprint}" if slot else provenance.fingerprint)

    def find(self, provenance: Provenance, slot: str = "") -> Path | None:
        """An entry, if it is there, whole and undamaged."""
        entry = self._path(provenance, slot)
        return entry if self._is_undamaged(entry) else None

    def _is_undamaged(self, entry: Path) -> bool:
        try:
            files = msgspec.json.decode((entry / MANIFEST).read_bytes(), type=_Manifest).files
            return self._fingerprints(entry, list(files)) == list(files.values())
        except (OSError, msgspec.DecodeError):
            return False

    def _fingerprints(self, entry: Path, names: list[str]) -> list[str]:
        return file_fingerprints([entry / name for name in names], self.notes)
