from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Option

from osrcli.cli.evaluate import Average, Rule, Scorers, averages
from osrcli.cli.options import DATA, RUNS, Data, Device, Json, Runs, emit, names, pairs
from osrcli.errors import OsrError
from osrcli.runtime.terminal import printable

Several = Annotated[list[str] | None, Option(metavar="a,b", help="One or more, joined by commas.")]
Splits = Annotated[list[str], Argument(metavar="SPLIT...", help="Splits or trials.")]
Methods = Annotated[
    list[str] | None, Option(metavar="a,b|all", help="One or more, joined by commas. [default: softmax]")
]
Swept = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=a,b",
        help="Values to sweep, as epochs=2,4; a list goes in brackets, as widths=[32,64]; a scorer's as knn.k=5,50.",
    ),
]
DryRun = Annotated[bool, Option("--dry-run", help="List the runs and stop.")]
Shard = Annotated[str, Option(metavar="i/n", help="Do only the i-th of n shares of the runs, counting from 0.")]


def command(
    splits: Splits,
    method: Methods = None,
    backbone: Several = None,
    recipe: Several = None,
    seed: Several = None,
    scorer: Scorers = None,
    set_: Swept = None,
    average: Average = None,
    rule: Rule = "own",
    metric: Several = None,
    dry_run: DryRun = False,
    shard: Shard = "0/1",
    json: Json = False,
    device: Device = "auto",
    data: Data = DATA,
    runs: Runs = RUNS,
) -> None:
    """Train, evaluate and report every combination. It resumes, and goes on after a run fails."""
    from osrcli.api.reports import records_table
    from osrcli.api.training import Sweep, trials_of
    from osrcli.reporting.formats import as_json
    from osrcli.reporting.tables import metric_keys

    trials, metrics = trials_of(splits), metric_keys(names(metric))
    sweep = Sweep(
        trials,
        methods=names(method),
        backbones=names(backbone),
        recipes=names(recipe),
        seeds=names(seed),
        scorers=names(scorer),
        swept=pairs(set_),
        average=averages(average) if average else None,
        rule=rule,
        shard=shard,
    )
    if dry_run:
        emit_jobs(sweep.jobs, json)
        return
    outcome = sweep.run(data, runs, device)
    if json:
        emit(as_json([record.as_dict() for record in outcome.records]))
    elif outcome.records:
        emit(records_table(outcome.records, metrics))
    if outcome.problems:
        raise OsrError(
            f"{len(outcome.problems)} of {len(sweep.units)} runs failed. "
            f"The same command tries them again.\n{outcome.failures(len(sweep.jobs))}"
        )


def emit_jobs(jobs: Sequence[Any], json: bool) -> None:
    from osrcli.reporting.formats import as_json

    emit(as_json([job.facts for job in jobs]) if json else "".join(f"{printable(job.title)}\n" for job in jobs))
