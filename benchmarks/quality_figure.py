"""Draws docs/quality.png: AUROC against training FLOPs, from the first table of docs/results.md.

    python benchmarks/quality_figure.py

A published figure stands at the FLOPs of our implementation of its recipe. One whose recipe we lack is a line.
"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from osrcli.methods.models import build_model
from osrcli.protocols.splits import find_split
from osrcli.reporting.plots.style import COLOURS, render
from osrcli.training.cost import training_flops
from osrcli.training.recipes import resolve

ROOT = Path(__file__).parent.parent
TRAINING_IMAGES = {"cifar10": 30_000, "tiny-imagenet": 10_000}
# For each row of published.csv that is drawn: its label, and the method and recipe that give its FLOPs
PAPERS = {
    "mls": ("Vaze et al.", "softmax", "paper-vaze"),
    "arpl+cs (presumed)": ("ARPL+CS", "arpl-cs", "paper-arpl"),
    "sphor": ("SpHOR", None, None),
}


def our_rows():
    text = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    table = text[text.index("| Split | Recipe |") :].partition("\n\n")[0]
    headings, _, *rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    return pd.DataFrame(rows, columns=headings)


def paper_pflop(split, method, recipe):
    trial = find_split(f"{split}/0")
    settings = resolve(trial, recipe, {"method": method}).settings
    model = build_model(settings, len(trial.trial.known))
    return training_flops(model, settings.epochs * TRAINING_IMAGES[split], 0) / 1e15


def draw_point(axes, label, pflop, auroc, **style):
    axes.plot(pflop, auroc, linestyle="", **style)
    axes.annotate(label, (pflop, auroc), xytext=(6, -3), textcoords="offset points", fontsize=8)


def draw_ours(axes, rows):
    for _, row in rows.iterrows():
        pflop = float(row["PFLOP"])
        if "members" not in row["Over"]:  # an ensemble's single model costs less
            draw_point(axes, row["Recipe"], pflop, float(row["One model"].split()[0]), marker="o", color=COLOURS[0])
        if row["Averaged"]:
            label, auroc = f"{row['Recipe']}, {row['Over']}", float(row["Averaged"].split()[0])
            draw_point(axes, label, pflop, auroc, marker="D", color=COLOURS[0])


def draw_published(axes, split):
    published = pd.read_csv(ROOT / "osrcli/reporting/published.csv").query("split == @split and metric == 'auroc'")
    for name, (label, method, recipe) in PAPERS.items():
        auroc = published.loc[published.method == name, "percent"].item()
        if method:
            draw_point(axes, label, paper_pflop(split, method, recipe), auroc, marker="s", color=COLOURS[1])
        else:
            axes.axhline(auroc, color=COLOURS[1], linestyle="--", linewidth=1)
            axes.annotate(label, (0.06, auroc), xytext=(0, 3), textcoords="offset points", fontsize=8)


def draw():
    figure, rows = Figure((8.5, 3.2), layout="constrained"), our_rows()
    for axes, split in zip(figure.subplots(1, 2), TRAINING_IMAGES, strict=True):
        draw_ours(axes, rows[rows.Split == split])
        draw_published(axes, split)
        axes.set(title=split, xscale="log", xlim=(0.05, 100), xlabel="Training PFLOP per trial", ylabel="AUROC")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(y=0.12)
    figure.suptitle("Five-trial means. Blue is measured with osr, and orange is published.", fontsize=9)
    return figure


if __name__ == "__main__":
    (ROOT / "docs/quality.png").write_bytes(render(draw, "png", dpi=110))
