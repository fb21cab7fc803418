"""From a folder of photographs to verdicts."""

import csv
import io
import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import Image
from pytest import approx
from support.checkout import examples
from support.commands import SMALL, only_run
from support.images import COLOURS, write_classes, write_image

import osrcli
from osrcli.catalog import SCORERS
from osrcli.data.decode import Preprocessing
from osrcli.data.fit_data import training_images
from osrcli.data.images import read_images
from osrcli.evaluation.calibration import Calibration
from osrcli.protocols.splits import find_split
from osrcli.settings import Settings
from osrcli.store.runs import Run


def parts(address="photos/0"):
    """The files that training, the threshold and the test each get."""
    split = find_split(address)
    training = training_images(split.dataset, Path(), split.trial.known, Settings(held_out=0.05))
    names, held = np.array(training.images.names), training.held
    return (
        set(names[~held]),
        set(names[held]),
        set(read_images(split.dataset, Path(), "test", split.trial.known, partial=True).names),
    )


@pytest.fixture
def run(osr):
    osr("make-splits", write_classes("photos", 40), "--unknown", "grey")
    osr("train", *SMALL)
    write_classes("new", 2, first=500)
    return only_run()


def test_parts_are_stratified_apart_and_stay_when_photos_are_added(osr):
    osr("make-splits", write_classes("photos", 40), "--unknown", "grey")
    train, held, test = parts()
    assert (len(train), len(held), len(test), len(train | held | test)) == (96, 24, 40, 160)
    assert sum("red" in Path(file).parts for file in test) == 10
    write_classes("photos", 5, first=100)
    assert parts()[2] == test
    Path(min(test)).rename(Path(min(test)).with_name("renamed.png"))
    assert "no longer in" in osr.error("train", *SMALL)


def test_copies_stay_in_one_part(osr):
    write_classes("photos", 8)
    for file in list(Path("photos").glob("*/*.png")):
        shutil.copy(file, file.with_name(f"copy of {file.name}"))
    osr("make-splits", "photos", "--unknown", "grey")
    train, held, test = ({Path(file).read_bytes() for file in files} for files in parts())
    assert (len(test), test & (train | held), train & held) == (8, set(), set())


def test_given_parts_are_kept_and_a_copy_across_them_is_not_trained_on(osr):
    for part, first in (("Train", 0), ("validation", 10), ("TEST", 20)):
        write_classes(f"photos/{part}", 3, first=first)
    shutil.copy("photos/TEST/red/20.png", "photos/Train/red/oops.png")
    assert (
        "Train/red/oops.png and TEST/red/20.png are identical" in osr("make-splits", "photos", "--unknown", "grey").err
    )
    assert [({Path(file).parts[-3] for file in files}, len(files)) for files in parts()] == [
        ({"Train"}, 12),
        ({"validation"}, 12),
        ({"TEST"}, 12),
    ]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_of_paths_equals_the_folder(osr, separator):
    osr("make-splits", write_classes("photos", 8), "--unknown", "grey")
    rows = [
        f"{file.parent.name}{separator}{str(file).replace('/', chr(92))}"
        for file in sorted(Path("photos").glob("*/*"), reverse=True)
    ]
    Path("labels.csv").write_text(
        "\n".join(["My photos", "", f"Label{separator}PATH", *rows, separator]), encoding="utf-8-sig"
    )
    osr("make-splits", "labels.csv", "--unknown", "GREY")
    assert parts("labels/0") == parts()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("photos/red/9.png,red", "line 2: there is no file"),
        ("photos/red/0.png,red\nphotos/red/0.png,blue", "lines 2 and 3"),
        ("photos/red/0.png,red\nphotos/red/1.png,Red", "letter case"),
    ],
)
def test_bad_tables_of_paths(osr, rows, message):
    write_classes("photos", 2)
    Path("labels.csv").write_text(f"path,label\n{rows}")
    assert message in osr.error("make-splits", "labels.csv")


def test_awkward_class_names_and_a_final_model(osr):
    names = ["unknown", "007", unicodedata.normalize("NFD", "crème brûlée"), "=1+1"]
    osr("make-splits", write_classes("photos", 30, dict(zip(names, COLOURS.values(), strict=False))), "--known", "all")
    assert "osr predict" in osr("train", *SMALL).err
    assert Run(only_run()).config.train_images + Run(only_run()).config.held_out_images == 120
    verdicts = osr.json("predict", only_run(), "photos")
    assert {each["nearest"] for each in verdicts} == {"unknown", "007", "crème brûlée", "=1+1"}
    assert all(unicodedata.normalize("NFC", Path(each["path"]).parent.name) == each["nearest"] for each in verdicts)
    assert {"known"} == {each["verdict"] for each in verdicts if each["label"] == "unknown"}
    assert "'=1+1" in osr("predict", only_run(), "photos", "--format", "csv").out
    assert "final model" in osr("evaluate").err


def test_verdicts_need_only_the_run_and_ignore_batching(osr, run):
    osr("calibrate", run, "--scorer", "knn", "--set", "k=3")
    verdicts = osr.json("predict", run, "new")
    assert [each["label"] for each in verdicts if "grey" in each["path"]] == [None, None]
    assert all(each["nearest"] in each["path"] for each in verdicts if "grey" not in each["path"])
    assert all((each["label"] is not None) == (each["score"] >= each["threshold"]) for each in verdicts)
    shutil.move(run, "moved")
    for folder in ("photos", "runs", "splits", "moved/outputs"):
        shutil.rmtree(folder)
    assert osr.json("predict", "moved", "new") == verdicts
    assert [osr.json("predict", "moved", each["path"])[0]["score"] for each in verdicts] == approx(
        [each["score"] for each in verdicts], abs=1e-5
    )


def test_a_bad_file_gets_its_own_row(osr, run):
    Path("new/blue/broken.jpg").write_bytes(b"")
    result = osr.run("predict", run, "new", "absent.png", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert (result.code, len(rows)) == (1, 12)
    assert [(Path(row["path"]).name, row["verdict"], row["score"]) for row in rows if row["error"]] == [
        ("broken.jpg", "error", ""),
        ("absent.png", "error", ""),
    ]


def test_calibration_from_a_folder(osr, run):
    known = {name: COLOURS[name] for name in ("red", "blue")}
    found = osr.json(
        "calibrate", run, "--images", write_classes("fresh", 20, known, first=100), "--accept", 0.9, "--scorer", "mls"
    )
    scores = sorted(each["score"] for each in osr.json("predict", run, "fresh"))
    assert (found["n"], found["threshold"]) == (40, approx(scores[3], abs=1e-5))
    assert osr.json("evaluate", "--scorer", "mls")[0]["threshold"] == found["threshold"]
    assert "at least 99" in osr.error("calibrate", run, "--images", "fresh", "--accept", 0.99)
    assert "between 0 and 1" in osr.error("calibrate", run, "--accept", 95)
    assert "were trained on" in osr.error("calibrate", run, "--images", "photos/red")
    assert "unknown classes grey" in osr.error("calibrate", run, "--images", write_classes("mixed", 5, first=200))
    assert osr.json("predict", run, "fresh")[0]["threshold"] == found["threshold"]


def test_a_threshold_from_test_images_never_reaches_test_metrics(osr, run):
    before = osr.json("evaluate")
    Path("tested").mkdir()
    for number, file in enumerate(parts()[2]):
        shutil.copy(file, f"tested/{number}.png")
    assert "are test images" in osr("calibrate", run, "--images", "tested").err
    assert osr.json("evaluate") == before


def test_without_held_out_images_there_is_no_fallback(osr):
    osr("make-splits", write_classes("photos", 30), "--unknown", "grey")
    osr("train", *SMALL, "--set", "held_out=0")
    assert "--images DIR" in osr.error("calibrate", only_run())
    assert "no threshold" in osr.error("predict", only_run(), "photos")
    assert osr.json("evaluate")[0]["macro_f1"] is None


def test_the_stated_range_holds_nine_times_in_ten():
    low, high = Calibration(scorer="mls", options={}, accept=0.95, threshold=0, count=40).likely_shares
    shares = np.array([1 - osrcli.conformal_threshold(draw) for draw in np.random.default_rng(0).random((4000, 40))])
    assert np.mean((low < shares) & (shares < high)) == approx(0.9, abs=0.02)


def test_a_frozen_backbone_is_the_default_and_runs_once_for_all_trials(osr, monkeypatch):
    """With a small seeded model standing in for the download."""
    create, seen = timm.create_model, []

    def small(name, pretrained=False, **arguments):
        torch.manual_seed(int(pretrained))
        model = create(name, **arguments | {"depth": 1, "embed_dim": 24, "init_values": 1.0})
        model.register_forward_hook(
            lambda _, inputs, __: seen.extend(image.sum().item() for image in inputs[0] if image.any())
        )
        return model

    monkeypatch.setattr(timm, "create_model", small)
    osr("make-splits", write_classes("photos", 12), "--known", 3, "--trials", 3)
    records = osr.json("bench", "photos", "--set", "side=28", "--set", "min_steps=50", "--set", "precision=float32")
    assert {(each["recipe"], each["pretraining"], each["accuracy"]) for each in records} == {
        ("frozen", "vit_small_patch14_dinov2.lvd142m", 1)
    }
    assert len(seen) == 5 * 12 + 3  # each image once, and a random one to count each run's FLOPs
    run = Path("runs", records[0]["run"])
    stored = {
        row["path"]: float(row["score"]) for row in csv.DictReader(io.StringIO(osr("report", run, "--per-image").out))
    }
    osr("calibrate", run, "--accept", 0.8)
    assert {each["path"]: each["score"] for each in osr.json("predict", run, *stored)} == approx(
        stored, rel=1e-4, abs=1e-4
    )


@pytest.mark.parametrize("scorer", ["mls", "msp", "knn", "mahalanobis", "cosine", "openmax"])
def test_the_export_agrees_with_predict(osr, run, scorer):
    osr("calibrate", run, "--scorer", scorer)
    osr("export", run, "--out", "model.onnx")
    verdicts, session = osr.json("predict", run, "new"), onnxruntime.InferenceSession("model.onnx")
    about = json.loads(session.get_modelmeta().custom_metadata_map["osr"])
    labels, _, scores = session.run(None, {"images": np.stack([Preprocessing(16)(each["path"]) for each in verdicts])})
    assert [about["classes"][label] if label >= 0 else None for label in labels] == [each["label"] for each in verdicts]
    assert scores == approx([each["score"] for each in verdicts], abs=1e-4, rel=1e-5)


def test_the_documented_onnx_example(osr, capsys):
    osr("make-splits", write_classes("photos", 40), "--unknown", "grey")
    osr("train", *SMALL, "--set", "crop=0.8")
    osr("export", only_run(), "--out", "model.onnx")
    with Image.open(write_image(Path("photo.jpg"), COLOURS["red"])) as small:
        small.resize((1300, 700)).save("photo.jpg")
    (verdict,) = osr.json("predict", only_run(), "photo.jpg")
    names = {}
    exec(examples("own-images.md")[0], names)
    assert names["score"][0] == approx(verdict["score"], abs=1e-4)


def test_gradient_scorers_predict_but_are_refused_for_export(osr, run):
    assert [name for name in SCORERS.own if not SCORERS.load(name).exportable] == ["rankfeat", "odin", "adascale"]
    osr("calibrate", run, "--scorer", "odin")
    assert len(osr.json("predict", run, "new")) == 10
    assert "odin cannot be exported" in osr.error("export", run, "--out", "model.onnx")
    assert not Path("model.onnx").exists()
