"""The files that come with the package: published splits and class lists."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
SHIPPED = _PACKAGE / "splits" if (_PACKAGE / "splits").is_dir() else _PACKAGE.parent / "splits"  # wheel, or checkout


def shipped_splits() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"), key=lambda path: path.stem)}


@cache
def class_list(name: str) -> tuple[str, ...]:
    """The class names of a data set, in the order of its own label numbers."""
    return tuple((SHIPPED / "classes" / f"{name}.txt").read_text(encoding="utf-8").splitlines())
