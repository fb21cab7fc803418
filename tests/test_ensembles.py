"""`--average seeds`."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from support.commands import QUICK, SMALL
from support.frozen import QUICKLY, use_blocks, write_photos
from support.images import COLOURS, write_classes

from osrcli.data.fit_data import find_training_images
from osrcli.protocols.splits import find_split
from osrcli.store.runs import Run
from osrcli.training.recipes import resolve

ENSEMBLE = ("--seed", "0,1,2", "--average", "seeds")


def stored_logits(run, part):
    (folder,) = Path("runs", run, "outputs").glob(f"{part}-*")
    return np.load(folder / "logits.npy")


def test_it_is_the_mean_of_its_members_with_a_row_cost_and_threshold_of_its_own(osr):
    members = osr.json("bench", "digits/0", "--seed", "0,1,2", *QUICK)
    (record,) = osr.json("evaluate", "--average", "seeds")
    for part in ("test", "held-out"):
        mean = np.mean([stored_logits(member["run"], part) for member in members], axis=0)
        assert stored_logits(record["run"], part) == approx(mean, abs=1e-5)
    held_out_scores = np.sort(stored_logits(record["run"], "held-out").max(1))
    assert record["threshold"] == approx(held_out_scores[int(0.05 * (len(held_out_scores) + 1)) - 1])
    for cost in ("parameters", "train_flops", "train_seconds"):
        assert record[cost] == approx(sum(member[cost] for member in members))
    cells = [(cell["average"], cell["members"], cell["runs"]) for cell in osr.json("report")]
    assert cells == [("none", None, 3), ("seeds", 3, 1)]
    assert "softmax · mls · seeds-averaged · 3 members" in osr("report", "--format", "markdown").out
    assert osr.json("bench", "digits/0", *ENSEMBLE, *QUICK) == [record]

    held = [find_training_images(Run(Path("runs", member["run"])), Path()).held.tolist() for member in members]
    assert held[0] == held[1] == held[2]  # so no member has trained on the images that set the threshold
    both = osr.json("evaluate", "--average", "mirror", "--average", "seeds", "--scorer", "mls,dice,knn")
    assert [(each["run"], each["average"]) for each in both] == [(record["run"], "seeds+mirror")] * 3


@pytest.mark.parametrize("method", ["softmax", "arpl"])
def test_it_predicts_and_exports_from_its_own_folder(osr, method):
    osr("make-splits", write_classes("photos", 30), "--unknown", "grey")
    (record,) = osr.json("bench", "photos", "--method", method, *ENSEMBLE, *SMALL, "--set", "precision=float32")
    rows = csv.DictReader(io.StringIO(osr("report", "--per-image").out))
    stored = {row["path"]: float(row["score"]) for row in rows}
    verdicts = osr.json("predict", "photos", *stored, "--average", "seeds")
    assert {verdict["path"]: verdict["score"] for verdict in verdicts} == approx(stored, abs=1e-4)
    assert verdicts[0]["threshold"] == record["threshold"] != osr.json("predict", "photos", *stored)[0]["threshold"]
    shutil.move(Path("runs", record["run"]), "alone")
    shutil.rmtree("runs")
    assert osr.json("predict", "alone", *stored) == verdicts
    if method == "softmax":
        assert "Wrote" in osr("export", "alone").err


def test_after_an_edit_the_new_ensemble_takes_the_old_one_s_place(osr):
    osr("make-splits", write_classes("photos", 30), "--unknown", "grey")
    osr("bench", "photos", *ENSEMBLE, *SMALL)
    write_classes("photos", 2, {"red": COLOURS["red"]}, first=50)
    osr("train", "photos", "--seed", 0, *SMALL)
    assert "were trained on different images" in osr.error("evaluate", "--average", "seeds")
    (record,) = osr.json("bench", "photos", *ENSEMBLE, *SMALL)
    assert [cell["auroc"] for cell in osr.json("report")] == [record["auroc"]]


def test_tuning_ranks_ensembles(osr):
    (candidate,) = osr.json("tune", "digits/0", "--folds", 2, "--seed", "0,1", "--average", "seeds", *QUICK)
    assert candidate["command"].endswith("--seed 0,1 --average seeds")
    cells = osr.json("report", "--runs", "runs/development")
    assert candidate["auroc"] == approx(np.mean([cell["auroc"] for cell in cells if cell["members"] == 2]))


def test_what_makes_no_ensemble_is_explained(osr, monkeypatch):
    assert "Add several" in osr.error("bench", "digits/0", "--average", "seeds")
    assert "Did you mean 'seeds'" in osr.error("bench", "digits/0", "--average", "seed")
    osr("train", "digits/0", *QUICK)
    osr("train", "digits/0", *QUICK, "--seed", 1, "--set", "lr=0.01")
    assert "differ only in seed" in osr.error("evaluate", "--average", "seeds")
    assert "has no others to join" in osr.error("export", "digits/0", "--average", "seeds")
    use_blocks(monkeypatch)
    osr("make-splits", write_photos("photos", 12), "--unknown", "cat")
    assert "share a frozen backbone" in osr.error("bench", "photos", *ENSEMBLE, *QUICKLY)


def test_bench_gives_a_recipes_own_average_beside_the_single_model(osr):
    Path("mine.yaml").write_text("- include: fast\n  average: {members: 2, mirror: true}\n")
    command = ("bench", "digits/0", "--recipe", "mine.yaml", *QUICK)
    assert [job["seed"] for job in osr.json(*command, "--seed", "0,1", "--dry-run")] == [0, 1, 1000, 1001]
    for other in (("--average", "none"), ("--scorer", "knn")):
        assert [job["seed"] for job in osr.json(*command, *other, "--dry-run")] == [0]

    tuned = osr.json("tune", *command[1:], "--folds", 2, "--average", "seeds", "--dry-run")
    assert sorted(job["seed"] for job in tuned) == [0, 0, 1000, 1000]

    single, second, own = osr.json(*command)
    assert (single["seed"], second["seed"], own["members"]) == (0, 1000, 2)
    assert osr.json(*command, "--average", "none") == [single]
    assert osr.json(*command, "--seed", "0,1000", "--average", "seeds,mirror") == [own]
    assert osr.json(*command, "--scorer", "mls", "--average", "seeds,mirror") == [own]
    assert own["train_flops"] == approx(2 * single["train_flops"])
    assert "mls · seeds+mirror-averaged · 2 members · 4 passes per image" in osr("report", "--format", "markdown").out


@pytest.mark.parametrize(
    ("split", "overrides", "average"),
    [
        ("tiny-imagenet/0", {}, "seeds+mirror"),
        ("tiny-imagenet/0", {"frozen": True}, "mirror"),
        ("cifar10/0", {"method": "arpl"}, "mirror"),
        ("mnist/0", {}, "none"),
        ("svhn/0", {}, "none"),
    ],
)
def test_what_best_averages_over(split, overrides, average):
    assert resolve(find_split(split), "best", overrides).averaging.average == average
