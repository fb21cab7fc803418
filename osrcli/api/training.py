"""Making runs: by training, by a sweep, or from weights or outputs. Splits are found before torch is imported."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osrcli.api.outcome import Outcome
from osrcli.catalog import BACKBONES, METHODS
from osrcli.errors import OsrError
from osrcli.protocols.splits import Split, find_split
from osrcli.runtime.locks import remove_abandoned
from osrcli.runtime.terminal import say
from osrcli.store.records import newest_answers
from osrcli.store.runs import IMPORT_SCRATCH, Run

if TYPE_CHECKING:
    import torch

    from osrcli.training.train import Job


def trials_of(addresses: Sequence[str]) -> list[Split]:
    """No address means the only file in ./splits, or else digits."""
    splits = [find_split(address) for address in addresses] or [find_split(None)]
    return [trial for split in splits for trial in split.single_trials()]


def train(
    trials: Sequence[Split], recipe: str | None, overrides: Mapping[str, Any], data: Path, runs: Path, device: str
) -> list[Run]:
    """One run per trial. Finished runs are found, and broken ones resumed or repaired."""
    from osrcli.runtime.device import pick_device
    from osrcli.training.recipes import resolve
    from osrcli.training.train import Job
    from osrcli.training.workflow import train_and_calibrate

    place = pick_device(device)
    jobs = [Job(trial, resolve(trial, recipe, overrides)) for trial in trials]
    remove_abandoned(runs, IMPORT_SCRATCH)
    trained = [train_and_calibrate(job, data, runs, place) for job in jobs]
    if (members := max(job.recipe.averaging.members for job in jobs)) > 1:
        say(f"That is one model for each trial. osr bench with this recipe also gives its ensemble of {members}.")
    return trained


def _all_methods(*, with_outliers: bool) -> list[str]:
    names = METHODS.loadable()
    needing = [name for name in names if "outliers" in getattr(METHODS.load(name), "defaults", ())]
    if with_outliers or not needing:
        return names
    say(f"Left out {', '.join(needing)}, which need --set outliers=NAME.")
    return [name for name in names if name not in needing]


def title_of(unit: Sequence["Job"]) -> str:
    return ",".join([unit[0].title, *(str(job.recipe.settings.seed) for job in unit[1:])])


def run_of(unit: Sequence["Job"], data: Path, runs: Path, device: "torch.device", *, validating: bool = False) -> Run:
    """The run of one job, or the ensemble of several."""
    from osrcli.training.ensembles import ensemble_of
    from osrcli.training.workflow import train_and_calibrate

    members = [train_and_calibrate(job, data, runs, device, evaluating=True, validating=validating) for job in unit]
    return ensemble_of(members, unit[0].split, data, device) if len(members) > 1 else members[0]


class Sweep:
    """Every combination of trials, recipes, settings and scorers, checked on construction.

    If no scorer and no average is asked for, a recipe that has an average of its own gives that result too.
    """

    def __init__(
        self,
        trials: Sequence[Split],
        *,
        methods: Sequence[str] = (),
        backbones: Sequence[str] = (),
        recipes: Sequence[str] = (),
        seeds: Sequence[str] = (),
        scorers: Sequence[str] = (),
        swept: Mapping[str, str] | None = None,
        average: str | None = None,
        rule: str = "own",
        shard: str = "0/1",
    ) -> None:
        from osrcli.evaluation.evaluate import Scoring
        from osrcli.scorers.selection import ScorerSelection
        from osrcli.training.sweep import combinations, in_units, members_of, plan, share, try_users_code

        of_scorers = {key: values for key, values in (swept or {}).items() if "." in key}
        of_training = {key: values for key, values in (swept or {}).items() if "." not in key}
        selections = [ScorerSelection(scorers, settings) for settings in combinations(of_scorers)]
        self.scoring = Scoring(selections, average or "none", rule)
        if list(methods) == ["all"]:
            methods = _all_methods(with_outliers="outliers" in of_training)
        methods = [METHODS.name_of(method) for method in methods]  # a file is read once for the whole sweep
        backbones = [BACKBONES.name_of(backbone) for backbone in backbones]
        axes = {"method": methods, "backbone": backbones, "seed": seeds}
        given_axes = {key: values for key, values in axes.items() if values}
        jobs = plan(trials, recipes, given_axes, of_training)
        jobs = share(jobs, shard, of_ensembles=self.scoring.of_ensembles)
        # Each result: the jobs behind it, and how their run is scored
        self.units = [(unit, self.scoring) for unit in in_units(jobs, of_ensembles=self.scoring.of_ensembles)]
        if average is None and not scorers:
            for job in jobs:
                members, own_average = members_of(job), job.recipe.averaging.average
                self.units += [([member], self.scoring) for member in members[1:]]
                if own_average != "none":
                    self.units.append((members, replace(self.scoring, average=own_average)))
        self.jobs: list[Job] = list({id(job): job for unit, _ in self.units for job in unit}.values())
        try_users_code(self.jobs)

    def run(self, data: Path, runs: Path, device: str) -> Outcome:
        """Train and evaluate each job. It resumes, and goes on after a run fails."""
        from osrcli.evaluation.evaluate import Evaluator
        from osrcli.runtime.device import pick_device

        place, outcome = pick_device(device), Outcome()
        remove_abandoned(runs, IMPORT_SCRATCH)
        for number, (unit, scoring) in enumerate(self.units, start=1):
            title = title_of(unit) + (" mirror-averaged" if "mirror" in scoring.average else "")
            say(f"[{number}/{len(self.units)}] {title}")
            with outcome.apart(title):
                run = run_of(unit, data, runs, place)
                outcome.records += Evaluator(run, data, place).evaluate(unit[0].split, scoring)
            if title in outcome.problems:
                say(f"Failed: {outcome.problems[title]}")
        outcome.records = newest_answers(outcome.records)  # two jobs can be one run
        return outcome


def import_runs(
    split: str | None,
    *,
    backbone: str | None = None,
    weights: Path | None = None,
    outputs: Path | None = None,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    data: Path = Path("data"),
    runs: Path = Path("runs"),
) -> list[Run]:
    """A run from weights or outputs that were made elsewhere. A pretrained model gives one for each trial."""
    if outputs and (weights or settings):
        raise OsrError("--outputs takes no --weights or --set: the file already holds the model's answers.")
    trial = find_split(split) if split else None
    remove_abandoned(runs, IMPORT_SCRATCH)
    if outputs:
        from osrcli.training.import_outputs import import_outputs

        return [import_outputs(outputs, trial, name or outputs.stem, backbone or "external", runs)]
    if trial and backbone:
        from osrcli.training.import_preprocessing import declared_preprocessing, grey_preprocessing, say_preprocessing
        from osrcli.training.import_weights import import_weights

        backbone = BACKBONES.name_of(backbone)
        stated = declared_preprocessing(backbone) | dict(settings or {})
        overrides = grey_preprocessing(trial, backbone, stated) | stated | {"backbone": backbone}
        if weights is None:
            name = name or ("zero-shot" if backbone.startswith("clip:") else "imported")
            made = [import_weights(one, None, overrides, name, data, runs) for one in trial.single_trials()]
            return list({run.path: run for run in made}.values())
        run = import_weights(trial, weights, overrides, name or "imported", data, runs)
        say_preprocessing(run.settings, stated)
        return [run]
    raise OsrError("Use osr import SPLIT --backbone B --weights FILE, or osr import --outputs FILE.npz.")
