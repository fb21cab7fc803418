from typing import Annotated

from typer import Option

from osrcli.cli.options import RUNS, Filter, Json, Out, RunNames, Runs, emit, names
from osrcli.errors import unknown_name
from osrcli.terminal import say

FORMATS = {"table": ".txt", "markdown": ".md", "csv": ".csv", "latex": ".tex", "json": ".json", "html": ".html"}


def command(
    run_names: RunNames = None,
    format: Annotated[str | None, Option(help=f"{', '.join(FORMATS)}. [default: by the suffix of --out, else table]")] = None,
    metric: Annotated[list[str] | None, Option(help="See `osr list metrics`; join several by commas. [default: auroc,oscr,accuracy]")] = None,
    ci: Annotated[bool, Option("--ci", help="Show 95% confidence intervals.")] = False,
    baseline: Annotated[str | None, Option(help="Add paired differences from the row with these words, such as softmax,msp.")] = None,
    published: Annotated[bool, Option("--published", help="Add the literature's figures.")] = False,
    split: Filter = None,
    unknowns: Filter = None,
    method: Filter = None,
    backbone: Filter = None,
    recipe: Filter = None,
    scorer: Filter = None,
    out: Out = None,
    json: Json = False,
    runs: Runs = RUNS,
) -> None:
    """Compare the stored results: mean and sd over trials."""
    from osrcli.reporting import formats
    from osrcli.reporting.selection import select
    from osrcli.reporting.summary import Summary
    from osrcli.reporting.tables import Report

    by_suffix = {suffix: name for name, suffix in FORMATS.items()}
    format = "json" if json else (format or by_suffix.get(out.suffix.lower() if out else "", "table")).lower()
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    filters = {"split": split, "unknowns": unknowns, "method": method, "backbone": backbone, "recipe": recipe, "scorer": scorer}
    selection = select(runs, run_names or [], {key: names(values) for key, values in filters.items()})
    summary = Summary(selection.records)
    metrics = [name.lower().replace("-", "_") for name in names(metric)]
    report = Report(summary, metrics, ci or format == "html", summary.find_row(baseline) if baseline else None, published, selection.left_out)
    if format in ("csv", "json"):
        emit((formats.as_csv if format == "csv" else formats.as_json)(report.objects()), out)
    else:
        writers = {"table": formats.as_terminal, "markdown": formats.as_markdown, "latex": formats.as_latex}
        emit(writers[format](report.tables(), report.notes()), out)
    if format == "table" and {column.split for column in summary.columns} == {"digits"}:
        say("Next, a real benchmark: osr bench mnist")
