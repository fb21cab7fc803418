"""The runs of `osr bench`: every combination of trials, recipes and settings."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from osrcli.errors import OsrError, PlugInError, unknown_name
from osrcli.protocols.splits import Split
from osrcli.runtime.fingerprints import fingerprint
from osrcli.training.recipes import resolve
from osrcli.training.train import Job
from osrcli.training.trial import try_step

MAX_RUNS = 100_000
MEMBER_SEED_STEP = 1000  # so that the ensembles of the seeds 0, 1, 2 and so on share no member


def values_of(text: str) -> list[str]:
    """The values in `a,b`, or the lists in `[a,b],[c,d]`."""
    return [value.strip() for value in re.findall(r"\s*\[[^\]]*\]|[^,]+", text)] or [""]


def combinations(swept: Mapping[str, str | Sequence[str]]) -> list[dict[str, Any]]:
    axes = [values_of(values) if isinstance(values, str) else values for values in swept.values()]
    if math.prod(map(len, axes)) > MAX_RUNS:
        raise OsrError(f"The sweep has more than {MAX_RUNS:,} combinations, the limit.")
    return [dict(zip(swept, values, strict=True)) for values in itertools.product(*axes)]


def plan(
    trials: Sequence[Split], recipes: Sequence[str], axes: Mapping[str, Any], swept: Mapping[str, str]
) -> list[Job]:
    """One job for each different run. A method's or backbone's own setting applies only to the runs that have it."""
    jobs, used = {}, set()
    for recipe, named, trial in itertools.product(recipes or [""], combinations(axes), trials):
        unswept = resolve(trial, recipe, named).settings.flat()
        own = {key: text for key, text in swept.items() if key in unswept}
        if lists := [key for key, text in own.items() if isinstance(unswept[key], list) and "[" not in text]:
            own |= {key: f"[{own[key]}]" for key in lists}  # widths=32,64 is one value
        used |= set(own)
        for values in combinations(own):
            job = Job(trial, resolve(trial, recipe, values | named), values | named)
            jobs[job.title, trial.fingerprint, *job.recipe.settings.references.values()] = job
    if unused := [key for key in swept if key not in used]:
        raise unknown_name(
            "setting", unused[0], sorted({key for job in jobs.values() for key in job.recipe.settings.flat()})
        )
    return list(jobs.values())


def try_users_code(jobs: Sequence[Job]) -> None:
    """Find the mistakes in users' files and objects before the first job. Other problems stop their own job only."""
    first_jobs: dict[tuple[str, str], Job] = {}
    for job in jobs:
        if (settings := job.recipe.settings).references:
            first_jobs.setdefault((settings.reference("method"), settings.reference("backbone")), job)
    for job in first_jobs.values():
        try:
            try_step(job.check())
        except PlugInError:
            raise
        except OsrError:
            continue


def in_units(jobs: Sequence[Job], *, of_ensembles: bool) -> list[list[Job]]:
    """The jobs behind each result: one, or those that differ only in seed, or else its recipe's members."""
    if not of_ensembles:
        return [[job] for job in jobs]
    units = defaultdict(list)
    for job in jobs:
        settings = job.recipe.settings
        key = fingerprint(job.facts | {"seed": None}, job.split.fingerprint, settings.references)
        units[key].append(job)
    ensembles = [unit if len(unit) > 1 else members_of(unit[0]) for unit in units.values()]
    if any(len(unit) < 2 for unit in ensembles):
        raise OsrError("--average seeds joins runs that differ only in seed. Add several, such as --seed 0,1,2.")
    return ensembles


def members_of(job: Job) -> list[Job]:
    """The jobs of its recipe's own ensemble, itself first."""
    recipe, members = job.recipe, [job]
    for number in range(1, recipe.averaging.members):
        settings = replace(recipe.settings, seed=(recipe.settings.seed + MEMBER_SEED_STEP * number) % 2**32)
        members.append(replace(job, recipe=replace(recipe, settings=settings)))
    return members


def share(jobs: Sequence[Job], shard: str, *, of_ensembles: bool = False) -> list[Job]:
    """The i-th of n shares. Jobs that train the same model, or the members of one ensemble, fall into the same."""
    match = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not match or int(match[1]) >= int(match[2]):
        raise OsrError(f"--shard takes i/n with i from 0 to n - 1, such as 0/4, not '{shard}'.")
    ignored = {"seed": None} if of_ensembles else {}
    keys = [
        fingerprint(job.split.dataset.name, job.split.trial.known, job.recipe.settings.flat() | ignored) for job in jobs
    ]
    number = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return [job for job, key in zip(jobs, keys, strict=True) if number[key] % int(match[2]) == int(match[1])]
