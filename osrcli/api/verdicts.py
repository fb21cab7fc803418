"""The verdicts of `osr predict` as text."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from osrcli.reporting.formats import as_csv, as_json, as_terminal
from osrcli.reporting.tables import Entry, Table
from osrcli.runtime.terminal import nearby

if TYPE_CHECKING:
    from osrcli.evaluation.predict import Verdict

UNWRAPPED = 10_000  # a width that keeps each path on one line


def verdicts_text(verdicts: Sequence["Verdict"], format: str = "table") -> str:
    """As a table, CSV or JSON."""
    if format == "table":
        return _table(verdicts)
    objects = [{"path": verdict.path, "verdict": _outcome(verdict)} | asdict(verdict) for verdict in verdicts]
    return as_csv(map(_flat, objects)) if format == "csv" else as_json(objects)


def _flat(verdict: dict[str, Any]) -> dict[str, Any]:
    """With the similar photos in columns such as `similar_1_path`."""
    flat = {key: value for key, value in verdict.items() if key != "similar"}
    for number, photo in enumerate(verdict.get("similar", ()), start=1):
        flat |= {f"similar_{number}_{key}": value for key, value in photo.items()}
    return flat


def _table(verdicts: Sequence["Verdict"]) -> str:
    from osrcli.evaluation.predict import ExplainedVerdict

    headings, rows = ["Verdict", "Nearest class", "Score"], []
    digits = _telling_digits(verdicts)
    if isinstance(verdicts[0], ExplainedVerdict):
        headings += ["Runner-up", "Most similar training photos"]
    for verdict in verdicts:
        score = Entry() if verdict.score is None else Entry(f"{verdict.score:.{digits}g}", verdict.score)
        entries = [Entry(_outcome(verdict)), Entry(verdict.nearest or "-"), score]
        if isinstance(verdict, ExplainedVerdict):
            similar = ", ".join(f"{nearby(photo.path)} ({photo.similarity:.2f})" for photo in verdict.similar)
            entries += [Entry(verdict.runner_up or "-"), Entry(similar or "-")]
        rows.append((verdict.path, entries))
    note = f"Known means a score of at least the threshold, {verdicts[0].threshold:.{digits}g}."
    return as_terminal([Table("", headings, rows, "Image")], [note], UNWRAPPED)


def _telling_digits(verdicts: Sequence["Verdict"]) -> int:
    """Four, or as many as it takes for no rejected image's score to read as the threshold."""
    threshold, digits = verdicts[0].threshold, 4
    below = [verdict.score for verdict in verdicts if verdict.score is not None and verdict.score < threshold]
    while below and f"{max(below):.{digits}g}" == f"{threshold:.{digits}g}":
        digits += 1
    return digits


def _outcome(verdict: "Verdict") -> str:
    """A class may itself be called "unknown", so this has a column of its own."""
    if verdict.error:
        return "error"
    return "unknown" if verdict.label is None else "known"
