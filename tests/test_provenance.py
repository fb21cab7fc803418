"""What is stored follows contents, settings and code, and nothing else."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support.commands import QUICK, SMALL, only_run
from support.images import COLOURS, write_classes, write_image
from support.plug_ins import CENTRE_SCORER, PENALTY, PLAIN_LOSS

from osrcli.catalog import METHODS, SCORERS
from osrcli.data.images import read_images
from osrcli.methods.models import build_model
from osrcli.predictors import forward
from osrcli.protocols.splits import find_split
from osrcli.settings import Settings
from osrcli.store import contents

FOUR = ("--scorer", "mls,msp,knn,cosine")


@pytest.fixture
def photos(osr):
    osr("make-splits", write_classes("photos", 40), "--unknown", "grey")


def figures(osr, *arguments):
    return {row["scorer"]: (row["auroc"], row["macro_f1"]) for row in osr.json("report", *arguments)}


def run_count():
    return len(list(Path("runs").glob("[!.]*")))


def test_an_edited_loss_is_a_new_run_and_the_report_shows_it(osr, lab):
    command = ("bench", "digits/0", "--method", "plain", *QUICK)
    (first,) = osr.json(*command)
    lab.write("plain", "# A comment changes no result.\n" + PLAIN_LOSS)
    lab.write("centre", CENTRE_SCORER.format(scale=2))  # nor does a module that the method does not import
    assert "already trained" in osr(*command).err
    lab.write("terms", PENALTY.format(weight=5))  # one that it imports does
    (second,) = osr.json(*command)
    assert (run_count(), first["auroc"] != second["auroc"]) == (2, True)
    assert [row["auroc"] for row in osr.json("report")] == [second["auroc"]]
    assert [record["run"] for record in osr.json("evaluate")] == [second["run"]]
    assert len(osr.json("report", first["run"], second["run"])) == 2
    assert osr.json("evaluate", first["run"]) == [first]  # the loss plays no part in a trained model's answers
    lab.write("terms", PENALTY.format(weight=0))
    assert "already trained" in osr(*command).err
    assert [row["auroc"] for row in osr.json("report")] == [first["auroc"]]


def test_a_model_whose_forward_pass_was_edited_is_refused(osr, lab):
    osr("train", "digits/0", "--method", "plain", *QUICK)
    lab.write("plain", PLAIN_LOSS + "\n    def features(self, images):\n        return 2 * super().features(images)\n")
    assert "has been edited" in osr.error("evaluate")
    assert "has been edited" in osr.error("predict", only_run(), write_image(Path("new.png")))


def test_an_edited_scorer_is_fitted_again_even_unasked(osr, lab):
    osr("bench", "digits/0", "--scorer", "centre", *QUICK)
    osr("calibrate", "digits/0", "--scorer", "centre")
    before = figures(osr)
    lab.write("centre", CENTRE_SCORER.format(scale=-1))
    assert "edited since its threshold" in osr.error("predict", "digits/0", write_image(Path("new.png")))
    osr("evaluate", "--scorer", "mls")
    osr("bench", "digits/0", "--scorer", "centre,mls", *QUICK, "--runs", "fresh")
    assert figures(osr) == figures(osr, "--runs", "fresh")
    assert figures(osr)["centre"] != before["centre"]


def test_a_new_version_of_our_own_code_is_computed_again(osr, monkeypatch):
    osr("bench", "digits/0", "--scorer", "cosine", *QUICK)
    monkeypatch.setattr(SCORERS.load("cosine"), "version", 2)
    monkeypatch.setattr(SCORERS.load("cosine"), "fit", lambda _, train: {"directions": train.mean[None]})
    before = figures(osr)
    osr("evaluate", "--scorer", "mls")
    assert figures(osr)["cosine"] != before["cosine"]
    monkeypatch.setattr(METHODS.load("softmax"), "version", 2)
    assert "already trained" not in osr("train", "digits/0", *QUICK).err


def test_frozen_features_follow_the_backbones_settings(osr, photos):
    settings = Settings(side=16, options={"widths": (16, 16), "pool": "max"})
    torch.save(build_model(settings, 4).state_dict(), "start.pth")
    frozen = ("bench", "photos", *SMALL, "--set", "widths=16,16", "--set", "frozen=true", "--set", "weights=start.pth")
    (first,) = osr.json(*frozen, "--set", "pool=max")
    (second,) = osr.json(*frozen, "--set", "pool=mean")
    (alone,) = osr.json(*frozen, "--set", "pool=mean", "--runs", "fresh")
    assert second["threshold"] == alone["threshold"] != first["threshold"]


def test_results_and_caches_survive_a_copy_of_the_images(osr, monkeypatch):
    write_classes("data/pictures/train", 30)
    Path("s.yaml").write_text("dataset: pictures\ntrials: [{known: [red, green, blue], unknown: [grey]}]")
    write_classes("data/pictures/test", 5, first=100)
    osr("bench", "s.yaml", *SMALL, *FOUR)
    before = figures(osr)
    shutil.copytree("data", "elsewhere", copy_function=shutil.copyfile)
    shutil.rmtree("data")
    monkeypatch.setattr(forward, "forward_pass", lambda *_: pytest.fail("the network ran again"))
    osr("evaluate", "--scorer", "energy", "--data", "elsewhere")
    assert figures(osr) == before | {"energy": figures(osr)["energy"]}


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_project_works_after_it_has_moved(osr, photos, monkeypatch, relocate):
    osr("train", *SMALL)
    osr("calibrate", "photos/0", "--images", write_classes("fresh", 25, {"red": COLOURS["red"]}, 200))
    expected = osr.json("evaluate", *FOUR)
    old, new = Path.cwd(), Path.cwd().parent / "deeper" / "renamed"
    new.parent.mkdir()
    relocate(old, new)
    monkeypatch.chdir(new)
    if old.exists():  # the copy must read its own images
        write_classes(old / "photos", 40, dict.fromkeys(COLOURS, (0, 0, 0)))
    for cache in (only_run() / "outputs", only_run() / "scorers", Path("runs/.cache")):
        shutil.rmtree(cache)
    assert osr.json("evaluate", *FOUR) == expected
    assert "already trained" in osr("train", *SMALL).err


def test_runs_that_move_alone_still_find_the_images(osr, photos):
    expected = osr.json("bench", "photos", *SMALL)
    shutil.move("runs", Path.cwd().parent / "kept runs")
    assert osr.json("evaluate", "--runs", "../kept runs") == expected


def test_a_run_that_is_given_other_images_names_its_own_folder(osr):
    trial = find_split("cifar10/0").trial
    names = [*trial.known, *trial.all_sets[0].classes]
    classes = {name: (20 * number, 0, 0) for number, name in enumerate(names)}
    for folder, first in (("mine", 0), ("other", 100)):
        for part in ("train", "test"):
            write_classes(f"{folder}/cifar10/{part}", 4, classes, first + 10 * len(part))
    osr("train", "cifar10/0", "--data", "mine", *SMALL)
    advice = osr.error("evaluate", "--scorer", "knn", "--data", "other")
    assert "Those in other are not the ones" in advice
    assert Path(advice.partition("Give --data ")[2].strip(".\n")).samefile("mine")


def test_an_edit_that_keeps_size_and_time_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "CLOCK_TICK_NS", -(10**9))
    files = [tmp_path / f"{number}.bin" for number in range(20)]
    for file in files:
        file.write_bytes(b"old")
    before = contents.file_fingerprints(files, tmp_path / "notes")
    with monkeypatch.context() as patch:
        patch.setattr(contents, "file_fingerprint", lambda _: pytest.fail("an unchanged file was read again"))
        assert contents.file_fingerprints(files, tmp_path / "notes") == before
    stat = files[0].stat()
    while files[0].stat().st_ctime_ns == stat.st_ctime_ns:
        files[0].write_bytes(b"new")
        os.utime(files[0], ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = contents.file_fingerprints(files, tmp_path / "notes")
    assert (after[0] != before[0], after[1:]) == (True, before[1:])


def test_files_that_have_just_changed_are_always_read(tmp_path):
    contents.file_fingerprints([write_image(tmp_path / f"{number}.png") for number in range(20)], tmp_path / "notes")
    assert not (tmp_path / "notes").exists()


def test_all_results_follow_the_acceptance_level(osr):
    osr("bench", "digits/0", *QUICK, "--scorer", "mls,cosine")
    osr("calibrate", "digits/0", "--accept", 0.5)
    osr("evaluate", "--scorer", "cosine")
    assert [(row["scorer"], row["accept"]) for row in osr.json("report")] == [("cosine", 0.5), ("mls", 0.5)]
    assert figures(osr)["mls"][1] == osr.json("evaluate", "--scorer", "mls")[0]["macro_f1"]


def test_two_acceptance_levels_never_share_a_mean(osr):
    osr("train", "digits/0", "digits/1", *QUICK)
    osr("calibrate", "digits/1", "--accept", 0.5)
    osr("evaluate")
    cells = osr.json("report", "--metric", "macro_f1")
    assert sorted((cell["accept"], cell["trials"]) for cell in cells) == [(0.5, 1), (0.95, 1)]
    assert [cell["trials"] for cell in osr.json("report", "--metric", "auroc")] == [2]


def test_another_precision_is_its_own_row(osr):
    first, second = osr.json("bench", "digits/0", "digits/1", *QUICK, "--set", "precision=float32")
    osr("evaluate", "digits/0", "--precision", "bfloat16")
    cells = {cell["precision"]: cell for cell in osr.json("report")}
    assert (cells["float32"]["trials"], cells["bfloat16"]["trials"]) == (2, 1)
    assert cells["float32"]["auroc"] == pytest.approx((first["auroc"] + second["auroc"]) / 2)


def test_bench_prints_the_table_of_report(osr):
    table = osr("bench", "digits/0", *QUICK, "--seed", "0,1", "--scorer", "mls,knn", "--set", "knn.k=1,50").out
    assert table == osr("report").out
    assert [cell["runs"] for cell in osr.json("report")] == [2, 2, 2]


def test_a_corrected_unknown_set_replaces_the_old_version(osr):
    write_classes("photos/train", 10)
    write_classes("photos/test", 3, first=50)
    for unknown, works in (("pink", False), ("grey", True), ("yellow", True)):
        Path("s.yaml").write_text(f"dataset: ./photos\ntrials: [{{known: [red, green], unknown: [{unknown}]}}]")
        osr("train", "s.yaml", *SMALL)
        result = osr.run("evaluate", "--json")
        assert (result.code == 0) == works
    (record,) = json.loads(result.out)
    assert [cell["split_lists"] for cell in osr.json("report")] == [record["split_lists"]]
    assert (len(list(only_run().glob("splits/*"))), len(list(only_run().glob("scores/*")))) == (1, 2)


def test_two_files_of_one_name_are_not_versions_of_each_other(osr):
    write_classes("photos", 10)
    for unknown in ("grey", "yellow"):
        osr("make-splits", "photos", "--known", "red,green", "--unknown", unknown, "--out", f"{unknown}/s.yaml")
        osr("bench", f"{unknown}/s.yaml", *SMALL)
    assert (run_count(), len(osr.json("evaluate")), len(osr.json("report"))) == (1, 2, 2)


def test_a_trials_name_means_its_latest_run(osr):
    image = write_image(Path("new.png"))
    for seed in (0, 1, 0):
        run = osr("train", "digits/0", *QUICK, "--seed", seed).err.partition("in runs/")[2].split()[0]
        result = osr("predict", "digits/0", image, "--json")
        assert result.out == osr("predict", run, image, "--json").out
    assert f"Using the latest: {run}" in result.err
    osr("train", "digits/1", *QUICK)
    assert "such as digits/0" in osr.error("predict", "digits", image)


def copy_test_images(address, names, folder):
    split = find_split(address)
    Path(folder).mkdir()
    images = read_images(split.dataset, Path(), "test", names)
    for number, item in enumerate(item for group in images.groups for item in group):
        if isinstance(item, str):
            shutil.copy(item, f"{folder}/{number}.png")
        else:
            Image.fromarray(np.repeat(item, 3, axis=2)).save(f"{folder}/{number}.png")
    return folder


@pytest.mark.parametrize("source", ["files", "arrays"])
def test_a_threshold_from_unknown_test_images_never_reaches_test_metrics(osr, source):
    if source == "files":
        osr("make-splits", write_classes("photos", 40), "--unknown", "grey,yellow")
    address, settings = ("photos/0", SMALL) if source == "files" else ("digits/0", QUICK)
    before = osr.json("bench", address, *settings)
    folder = copy_test_images(address, find_split(address).trial.unknown["unknown"].classes, "flat")
    assert "are test images" in osr("calibrate", address, "--images", folder, "--force").err
    assert osr.json("evaluate") == before


def test_calibration_images_that_later_become_test_images_are_not_used(osr):
    write_classes("photos/train", 30)
    write_classes("photos/test", 3, first=50)
    osr("make-splits", "photos", "--unknown", "grey")
    osr("train", *SMALL)
    osr("calibrate", "photos/0", "--images", write_classes("fresh", 20, {"red": COLOURS["red"]}, first=100))
    assert osr.json("evaluate")[0]["threshold_images"] == "supplied"
    shutil.copy("fresh/red/100.png", "photos/test/red")
    assert osr.json("evaluate")[0]["threshold_images"] == "held-out"


def test_training_fitting_and_calibrating_never_read_a_test_part(osr, monkeypatch):
    parts = []

    def noting(dataset, data, part, *arguments, **options):
        parts.append(part)
        return read_images(dataset, data, part, *arguments, **options)

    monkeypatch.setattr("osrcli.data.fit_data.read_images", noting)
    osr("bench", "digits/0", *QUICK, "--scorer", "knn,temperature-scaling,adascale")
    assert set(parts) == {"train"}


def test_a_plug_in_keeps_a_name_that_became_one_of_ours_later(osr, lab):
    lab.install("methods", "logit-norm", "earlier:Plain", PLAIN_LOSS)
    result = osr("bench", "digits/0", "--method", "logit-norm", *QUICK, "--json")
    assert "logit-norm is the plug-in lab.earlier:Plain" in result.err
    assert json.loads(result.out)[0]["scorer"] == "mls"  # ours has msp
