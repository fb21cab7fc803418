"""The commands as Python functions. They take classes where the commands take names, and give pandas frames."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osrcli.api import training
from osrcli.api.tuning import Tuning
from osrcli.catalog import BACKBONES, METHODS, SCORERS, Catalog
from osrcli.errors import OsrError, unknown_name
from osrcli.settings import as_text

if TYPE_CHECKING:
    import pandas as pd

    from osrcli.api.runs import LoadedRun

Address = str | os.PathLike[str]  # `cifar10`, `cifar10/0`, a split file, or what `make_splits` returned
Part = str | Callable[..., Any]  # a name, `FILE.py:name`, or the class itself
FILTERS = ("split", "unknowns", "method", "backbone", "recipe", "scorer", "average", "precision", "rule")


def train(
    split: Address | Sequence[Address] = (),
    *,
    method: Part | None = None,
    backbone: Part | None = None,
    recipe: Address | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    data: Address | None = None,
    runs: Address | None = None,
    device: str = "auto",
) -> list["LoadedRun"]:
    """Train one run per trial, as `osr train` does. `settings` are those of `--set`."""
    overrides = dict(settings or {})
    for key, catalog, part in (("method", METHODS, method), ("backbone", BACKBONES, backbone)):
        if part is not None:
            overrides[key] = catalog.name_of(part)
    if seed is not None:
        overrides["seed"] = seed
    trials, recipe_name = training.trials_of(_paths(split)), os.fspath(recipe) if recipe else None
    trained = training.train(trials, recipe_name, overrides, folder("data", data), folder("runs", runs), device)

    from osrcli.api.runs import load_run

    return [load_run(run.path, device=device) for run in trained]


def bench(
    split: Address | Sequence[Address],
    *,
    method: Part | Sequence[Part] = (),
    backbone: Part | Sequence[Part] = (),
    recipe: Address | Sequence[Address] = (),
    seed: int | Sequence[int] = (),
    scorer: Part | Sequence[Part] = (),
    settings: Mapping[str, Any] | None = None,
    average: str | None = None,
    rule: str = "own",
    data: Address | None = None,
    runs: Address | None = None,
    device: str = "auto",
) -> "pd.DataFrame":
    """Train and evaluate every combination, as `osr bench` does. A list in `settings` is swept. A row per record.

    If a run fails, the others are still made and stored, and then `OsrError` is raised.
    """
    options = _sweep_options(method, backbone, recipe, seed, scorer, settings)
    sweep = training.Sweep(training.trials_of(_paths(split)), **options, average=average, rule=rule)
    outcome = sweep.run(folder("data", data), folder("runs", runs), device)
    if outcome.problems:
        raise OsrError(outcome.failures())
    return frame([record.as_dict() for record in outcome.records])


def tune(
    split: Address | Sequence[Address],
    *,
    method: Part | Sequence[Part] = (),
    backbone: Part | Sequence[Part] = (),
    recipe: Address | Sequence[Address] = (),
    seed: int | Sequence[int] = (),
    scorer: Part | Sequence[Part] = (),
    settings: Mapping[str, Any] | None = None,
    average: str = "none",
    rule: str = "own",
    metric: str = "auroc",
    folds: int | None = None,
    data: Address | None = None,
    runs: Address | None = None,
    device: str = "auto",
) -> "pd.DataFrame":
    """Rank the combinations of `bench` on development folds, as `osr tune` does. A row per candidate, best first.

    The column `settings` holds what to pass to `bench` or `train`.
    """
    addresses, options = _paths(split), _sweep_options(method, backbone, recipe, seed, scorer, settings)
    tuning = Tuning(training.trials_of(addresses), folds, metric, **options, average=average, rule=rule)
    given = {"--data": data, "--runs": runs}
    folders = [word for option, path in given.items() if path for word in (option, os.fspath(path))]
    command = ["osr", "bench", *addresses, *folders]
    ranking, outcome = tuning.run(folder("data", data), folder("runs", runs), device, command)
    if ranking is None or outcome.problems:
        raise OsrError(outcome.failures())
    return frame(ranking.candidates)


def report(
    names: Address | Sequence[Address] = (),
    *,
    metric: str | Sequence[str] = (),
    baseline: str | None = None,
    published: bool = False,
    paper: Address | None = None,
    runs: Address | None = None,
    **filters: str | Sequence[str],
) -> "pd.DataFrame":
    """The cells of `osr report --json`, a row for each. `filters` are those of the command, such as `scorer="mls"`."""
    from osrcli.api import reports

    if strange := [key for key in filters if key not in FILTERS]:
        raise unknown_name("filter", strange[0], FILTERS)
    patterns = {key: _several(values) for key, values in filters.items()}
    selection = reports.select(folder("runs", runs), _paths(names), patterns)
    paper_file = Path(paper) if paper else None
    cells = reports.report(
        selection, "json", _several(metric), baseline=baseline, published=published, paper_file=paper_file
    )
    return frame(json.loads(cells))


def folder(name: str, given: Address | None) -> Path:
    """The data or runs folder, with the defaults of the command line."""
    return Path(given or os.environ.get(f"OSR_{name.upper()}") or name)


def frame(objects: Sequence[Mapping[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(objects)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _paths(addresses: Address | Sequence[Address]) -> list[str]:
    return [os.fspath(address) for address in _several(addresses)]


def _names(catalog: Catalog, parts: Part | Sequence[Part]) -> list[str]:
    return [part if isinstance(part, str) else catalog.name_of(part) for part in _several(parts)]


def _sweep_options(
    method: Any, backbone: Any, recipe: Any, seed: Any, scorer: Any, settings: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The arguments of `Sweep`, as the command line would write them."""

    def written(value: Any) -> str:
        return f"[{as_text(value)}]" if isinstance(value, list | tuple) else as_text(value)

    return {
        "methods": _names(METHODS, method),
        "backbones": _names(BACKBONES, backbone),
        "recipes": _paths(recipe),
        "seeds": [str(number) for number in _several(seed)],
        "scorers": _names(SCORERS, scorer),
        "swept": {key: ",".join(map(written, _several(values))) for key, values in (settings or {}).items()},
    }
