"""Labels that show every difference between the rows of a table, and notes that state what they leave out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from osrcli.protocols.splits import DEFAULT_SET
from osrcli.reporting.rows import (
    CHOSEN_IN,
    COMPARED_WITHIN,
    Benchmark,
    Column,
    Layout,
    Row,
    pairs_in,
    resolved_values,
    scope,
)
from osrcli.runtime.fingerprints import fingerprint
from osrcli.settings import as_pairs
from osrcli.store.records import Conditions

SEPARATOR = " · "
DIGITS = 6  # of a fingerprint
MODEL_FIELDS = Conditions._fields[: Conditions._fields.index("scorer")]
THRESHOLD_FIELDS = ("rule", "accept", "reject", "threshold_images")
# How a name reads. A condition that is missing here reads as field=value.
WORDING = {
    "method": "{}",
    "backbone": "{}",
    "recipe": "{}",
    "pretraining": "pretrained: {}",
    "scorer": "{}",
    "average": "{}-averaged",
    "members": "{} members",
    "precision": "{}",
}
PLAIN_NAMES = [
    field for field in Conditions._fields if field not in (*COMPARED_WITHIN, *CHOSEN_IN.values(), *THRESHOLD_FIELDS)
]
ALWAYS_SHOWN = ("method", "pretraining", "scorer", "members")


class Labels:
    def __init__(self, layout: Layout) -> None:
        self._conditions, self._with_f1 = layout.conditions, layout.with_f1
        # The names that a paper prints instead
        self.row_names: dict[Row, str] = {}
        self.column_names: dict[Column, str] = {}
        benchmarks = {column.benchmark for _, column in layout.cells}
        self._versions = Counter(benchmark.name for benchmark in benchmarks)
        self._has_several_benchmarks = len(benchmarks) > 1

        all_names = [row.names for row in self._conditions]
        # The names and the chosen settings that all rows have, which a note states
        self._shared_names = {
            field: getattr(all_names[0], field)
            for field in PLAIN_NAMES
            if field not in ALWAYS_SHOWN and len({getattr(names, field) for names in all_names}) == 1
        }
        self._shared_changes = self._find_shared_changes()
        thresholded = [names for names in all_names if _has_threshold(names) and not _set_otherwise(names)]
        self._any_set_otherwise = any(map(_set_otherwise, all_names))
        self._levels = {names.accept for names in thresholded}
        self._image_kinds = {names.threshold_images for names in thresholded} - {"unrecorded", None}

        # For each row and (condition, key), the benchmarks on which its value must be shown
        self._shown: dict[Row, dict[tuple[str, str], set[Benchmark]]] = defaultdict(lambda: defaultdict(set))
        # For each recipe and benchmark, the settings that most rows have and so leave out
        self._usual: dict[tuple[str, Benchmark], dict[str, str]] = defaultdict(dict)
        self._show_what_was_chosen()
        for field in COMPARED_WITHIN:
            self._show_differences(field)

    # What to show

    def _find_shared_changes(self) -> dict[str, str]:
        chosen = [pairs_in(text) for text in {row.names.changes for row in self._conditions}]
        everywhere = [conditions for placed in self._conditions.values() for conditions in placed.values()]
        shared = {}
        for key in sorted(set(chosen[0]).intersection(*chosen) - {"outliers"}):
            values = {_value(conditions, "settings", key) for conditions in everywhere}
            if len(values) == 1:
                shared[key] = values.pop() or ""
        return shared

    def _show_what_was_chosen(self) -> None:
        """A row always shows its outliers, what the user set, and whatever parts it from a row of the same names."""
        for row, placed in self._conditions.items():
            keys = [(field, key) for field, key, _ in row.variant]
            keys += [("settings", key) for key in pairs_in(row.names.changes) if key not in self._shared_changes]
            keys += [("scorer_options", key) for key in pairs_in(row.names.scorer_settings)]
            if any("outliers" in pairs_in(conditions.settings) for conditions in placed.values()):
                keys.append(("settings", "outliers"))
            for field_and_key in keys:
                self._shown[row][field_and_key].update(placed)

    def _show_differences(self, field: str) -> None:
        comparable: dict[tuple[object, ...], list[tuple[Row, Benchmark]]] = defaultdict(list)
        for row, placed in self._conditions.items():
            names = tuple([getattr(row.names, name) for name in COMPARED_WITHIN[field]])
            for benchmark in placed:
                comparable[scope(field, benchmark), names].append((row, benchmark))
        for members in comparable.values():
            if len({getattr(self._conditions[row][benchmark], field) for row, benchmark in members}) == 1:
                continue
            values = [resolved_values(self._conditions[row][benchmark], field) for row, benchmark in members]
            for key, counts in _varying(values).items():
                usual = _majority(counts) if field == "settings" else None
                for (row, benchmark), own_values in zip(members, values, strict=True):
                    if key not in own_values:
                        continue
                    if own_values[key] != usual:
                        self._shown[row][field, key].add(benchmark)
                    elif benchmark not in self._shown[row].get((field, key), ()):
                        self._usual[row.names.recipe, benchmark][key] = own_values[key]

    def shown_keys(self, row: Row, field: str) -> list[str]:
        """The keys of a resolved condition that the row's label shows."""
        return sorted(key for shown_field, key in self._shown.get(row, ()) if shown_field == field)

    # Rows

    def label(self, row: Row, without: str = "") -> str:
        """`without` is a setting that a figure shows on an axis instead."""
        if row in self.row_names:
            return self.row_names[row]
        if without:
            return _joined([*self._words(row, without).values(), row.apart])
        return self.full_label(row)

    def full_label(self, row: Row) -> str:
        return self._labels[row]

    def model(self, row: Row) -> str:
        """The part that describes the model, with the names that a note would state."""
        if row in self.row_names:
            return self.row_names[row]
        words = self._words(row)
        words |= {field: _name_word(field, name) for field, name in self._shared_names.items()}
        return _joined(words.get(field, "") for field in MODEL_FIELDS)

    def scoring(self, row: Row) -> str:
        """The part that describes how the model was scored."""
        return _joined(word for field, word in self._words(row).items() if field not in MODEL_FIELDS)

    def variant(self, row: Row) -> str:
        """What parts the row from others of the same names."""
        words = [_resolved_word(field, key, value) for field, key, value in row.variant]
        return " ".join([*words, row.apart]).strip()

    @cached_property
    def _labels(self) -> dict[Row, str]:
        rows_by_label: dict[str, list[Row]] = defaultdict(list)
        for row in self._conditions:
            rows_by_label[_joined([*self._words(row).values(), row.apart])].append(row)
        labels = {}
        for label, rows in rows_by_label.items():
            for row in rows:
                labels[row] = label if len(rows) == 1 else _joined([label, *_names_that_differ(row, rows)])
        return labels

    def _words(self, row: Row, without: str = "") -> dict[str, str]:
        """What the label says of each condition, in their order."""
        words = dict.fromkeys(Conditions._fields, "")
        for field in PLAIN_NAMES:
            if field not in self._shared_names:
                words[field] = _name_word(field, getattr(row.names, field))
        for (field, key), benchmarks in sorted(self._shown.get(row, {}).items()):
            if key != without:
                place = "scorer" if field == "scorer_options" else field
                words[place] = " ".join([words[place], *self._value_words(row, field, key, benchmarks)]).strip()
        if (passes := _forward_passes(row.names)) > 1:
            words["members"] = _joined([words["members"], f"{passes} passes per image"])
        if self._with_f1:
            words["rule"] = self._threshold_words(row.names)
        return words

    def _value_words(self, row: Row, field: str, key: str, benchmarks: set[Benchmark]) -> list[str]:
        """A value that does not hold on all of the row's benchmarks names those on which it does."""
        values = {benchmark: _value(conditions, field, key) for benchmark, conditions in self._conditions[row].items()}
        is_constant = len(set(values.values())) == 1
        places: dict[str, list[Benchmark]] = defaultdict(list)
        for benchmark in sorted(benchmarks):
            if (value := values[benchmark]) is not None:
                places[_resolved_word(field, key, value)].append(benchmark)
        return [word if is_constant else f"{word} ({self._listed(where)})" for word, where in places.items()]

    def _threshold_words(self, names: Conditions) -> str:
        if names.rule == "own":
            return "own rule"
        if not _has_threshold(names):
            return "no threshold" if self._levels or self._any_set_otherwise else ""
        if _set_otherwise(names):
            return f"reject={names.reject} of example unknowns" if names.reject else "given threshold"
        if names.accept is None:
            return "accept=unrecorded"
        level = f"accept={names.accept}" if len(self._levels) > 1 else ""
        images = f"{names.threshold_images} images" if len(self._image_kinds) > 1 else ""
        return _joined([level, images])

    # Columns

    def benchmark(self, benchmark: Benchmark) -> str:
        if self._versions[benchmark.name] == 1:
            return benchmark.name
        return f"{benchmark.name} (lists {benchmark.lists_fingerprint[:DIGITS]})"

    def heading(self, column: Column) -> str:
        if column in self.column_names:
            return self.column_names[column]
        return self.benchmark(column.benchmark) + unknowns_suffix(column.unknowns)

    def _listed(self, benchmarks: Iterable[Benchmark]) -> str:
        return ", ".join(map(self.benchmark, benchmarks))

    # Notes

    def notes(self, every_row: str = "Every row") -> list[str]:
        shared = []
        for field, name in self._shared_names.items():
            if field in ("backbone", "recipe"):
                shared.append(f"{field} {name}")
            elif name != "float32":
                shared.append(_name_word(field, name))
        shared = [word for word in [*shared, as_pairs(self._shared_changes)] if word]
        notes = [f"{every_row}: {', '.join(shared)}."] if shared else []
        return notes + self._usual_notes() + self._threshold_notes()

    def _usual_notes(self) -> list[str]:
        places: dict[tuple[str, str], list[Benchmark]] = defaultdict(list)
        for (recipe, benchmark), values in sorted(self._usual.items()):
            places[recipe, as_pairs(dict(sorted(values.items())))].append(benchmark)
        notes = []
        for (recipe, pairs), benchmarks in places.items():
            where = f" on {self._listed(benchmarks)}" if self._has_several_benchmarks else ""
            notes.append(f"Unless a row says otherwise, recipe {recipe}{where} has {pairs}.")
        return notes

    def _threshold_notes(self) -> list[str]:
        levels = self._levels - {None}
        if not levels:
            return []
        kind = f"{next(iter(self._image_kinds))} " if len(self._image_kinds) == 1 else ""
        share = f"{100 * (levels.pop() or 0):g}%" if len(self._levels) == 1 else "the row's share"
        subject = "Other thresholds" if self._any_set_otherwise else "Thresholds"
        return [f"{subject} accept {share} of {kind}known images."]


def unknowns_suffix(unknowns: str) -> str:
    """An unknown set's name, to follow that of a split. A split's only set needs none."""
    return "" if unknowns in (DEFAULT_SET, "none") else f" {unknowns}"


def _joined(words: Iterable[str]) -> str:
    return SEPARATOR.join(filter(None, words))


def _forward_passes(names: Conditions) -> int:
    """What an averaged result costs at inference."""
    return (names.members or 1) * (2 if "mirror" in names.average else 1)


def _has_threshold(names: Conditions) -> bool:
    return names.accept is not None or names.threshold_images is not None


def _set_otherwise(names: Conditions) -> bool:
    """Whether its threshold was not set from known images. Its label always says so."""
    return names.threshold_images in ("unknowns", "given")


def _value(conditions: Conditions, field: str, key: str) -> str | None:
    """The resolved value, or the chosen one of a setting that is not among the resolved ones."""
    value = resolved_values(conditions, field).get(key)
    if value is None and field in CHOSEN_IN:
        return pairs_in(getattr(conditions, CHOSEN_IN[field])).get(key)
    return value


def _name_word(field: str, name: object) -> str:
    if name in (None, "") or (field, name) == ("average", "none"):
        return ""
    return WORDING.get(field, f"{field}={{}}").format(name)


def _resolved_word(field: str, key: str, value: str) -> str:
    if field in CHOSEN_IN:
        return as_pairs({key: value})
    is_one_word = " " not in value  # a fingerprint, or one of our versions
    digits = (value if is_one_word else fingerprint(value))[:DIGITS]
    return f"{field.replace('_', ' ')} {digits or 'none'}"


def _varying(rows_values: Sequence[Mapping[str, str]]) -> dict[str, Counter[str]]:
    """How many rows have each value, for the keys that have several."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for (key, value), count in Counter(pair for values in rows_values for pair in values.items()).items():
        counts[key][value] = count
    return {key: by_value for key, by_value in counts.items() if len(by_value) > 1}


def _majority(counts: Counter[str]) -> str | None:
    ((value, count),) = counts.most_common(1)
    return value if 2 * count > counts.total() else None


def _names_that_differ(row: Row, lookalikes: list[Row]) -> list[str]:
    """For rows that would read alike, as when one was given the value that the other has from its recipe."""
    words = [
        f"{field}: {getattr(row.names, field) or 'none'}"
        for field in Conditions._fields
        if len({getattr(other.names, field) for other in lookalikes}) > 1
    ]
    if sum(other.names == row.names for other in lookalikes) > 1:
        words.append(f"variant {fingerprint(row.variant)[:DIGITS]}")
    return words
