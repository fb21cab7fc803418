"""Cross-fitted thresholds, example unknowns, and the checks of supplied images."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx
from support.commands import only_run
from support.frozen import CLASSES, FROZEN, QUICKLY, use_blocks, write_junk, write_near_copy, write_photos

import osrcli
from osrcli.api.verdicts import verdicts_text
from osrcli.data.fit_data import fit_data_of
from osrcli.evaluation.cross_fitted import NO_FOLD, CrossFitted
from osrcli.evaluation.fitting import Fitter
from osrcli.evaluation.predict import Verdict
from osrcli.metrics.acceptance import ExampleScores, measured_share
from osrcli.predictors.opening import open_predictor
from osrcli.reporting.commands import Commands
from osrcli.reporting.summary import Summary
from osrcli.scorers.gaussians import Mahalanobis
from osrcli.scorers.statistics import Statistics
from osrcli.store.outputs import Outputs
from osrcli.store.runs import Run
from osrcli.training.cross_fitting import draw_folds


@pytest.fixture(autouse=True)
def _blocks(monkeypatch):
    use_blocks(monkeypatch)


@pytest.fixture
def final(osr):
    osr("make-splits", write_photos("photos", 30), "--known", "all")
    osr("train", *QUICKLY)
    return only_run()


@pytest.fixture
def trial(osr):
    write_photos("photos/train", 20)
    write_photos("photos/test", 20, (*CLASSES, "dog"), first=100)
    osr("make-splits", "photos", "--unknown", "dog")
    osr("train", *QUICKLY)
    return only_run()


def scores_of(osr, run, folder):
    return np.array([verdict["score"] for verdict in osr.json("predict", run, folder)])


def accepted(osr, run, folder):
    return np.mean([verdict["verdict"] == "known" for verdict in osr.json("predict", run, folder)])


def fitter_of(run, average="none"):
    return Fitter(open_predictor(Run(run), torch.device("cpu"), average), fit_data_of(Run(run), Path("data")))


# The rules


def test_copies_of_a_score_count_once():
    scores = np.random.default_rng(0).random(100)
    groups = np.repeat(np.arange(100), np.arange(100) % 7 + 1)
    assert osrcli.conformal_threshold(scores[groups], 0.95, groups) == np.sort(scores)[4]
    with pytest.raises(osrcli.OsrError, match="there are 10, counting"):
        osrcli.conformal_threshold(scores, 0.95, np.arange(100) // 10)


def test_rejection_holds_on_average_and_with_ties():
    draws = np.random.default_rng(0).random((2000, 39))
    assert np.mean([ExampleScores(draw, np.arange(39)).rejecting(0.9) for draw in draws]) == approx(0.9, abs=0.004)
    tied = ExampleScores(np.ones(39), np.arange(39))
    assert tied.accepted(tied.rejecting(0.9)).share == 0


def test_a_measured_share_has_the_exact_binomial_interval():
    from scipy.stats import binomtest

    share = measured_share(np.arange(300) < 132, np.arange(300) // 3)
    assert (share.share, share.count) == (approx(0.44), 100)
    assert (share.low, share.high) == approx(tuple(binomtest(44, 100).proportion_ci(0.9)))


def test_folds_keep_groups_whole_and_every_class_in_training():
    labels = np.repeat([0, 1, 2, 3], [60, 30, 3, 2])
    groups = np.array([*np.arange(90) // 3, 30, 30, 30, 0, 31])  # class 2 is one burst, and group 0 spans two classes
    folds = draw_folds(labels, groups, seed=0)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert set(folds[labels == 2]) == {NO_FOLD}
    assert all(set(labels[folds != fold]) == {0, 1, 2, 3} for fold in range(10))
    assert np.bincount(folds[labels == 1]).tolist() == [3] * 10


def test_a_fold_estimates_its_covariance_as_the_whole_does():
    """Shrunk in the folds and not in the whole, its scores would have another scale."""
    features, labels = np.random.default_rng(0).normal(size=(28, 10)), np.arange(28) % 2
    outputs = Outputs(features[:, :2], features, labels)
    residuals = features - np.stack([features[labels == label].mean(0) for label in (0, 1)])[labels]
    whitening = Mahalanobis("mahalanobis").fit(Statistics(outputs, torch.device("cpu"), stands_for=32))["whitening"]
    assert (whitening.T @ whitening).numpy() == approx(np.linalg.inv(residuals.T @ residuals / 28))


# Cross-fitting


def test_every_photo_is_trained_on_and_scored_without_its_fold(osr, final):
    assert (Run(final).config.train_images, Run(final).config.held_out_images) == (90, 0)
    fitter, folds = fitter_of(final), CrossFitted.of(Run(final))
    features = np.asarray(fitter.predictor.outputs(fitter.data.train()).features, np.float64)
    units = features / np.linalg.norm(features, axis=1, keepdims=True)
    expected = {"cosine": [], "mls": []}
    for row, fold in enumerate(folds.folds):
        means = np.stack([units[(folds.folds != fold) & (folds.labels == label)].mean(0) for label in range(3)])
        expected["cosine"].append(np.max(means @ units[row] / np.linalg.norm(means, axis=1)))
        head = {key: tensor.numpy() for key, tensor in folds.heads[fold].items()}
        expected["mls"].append(np.max(head["head.weight"] @ features[row] + head["head.bias"]))
    for scorer, scores in expected.items():
        found = osr.json("calibrate", final, "--scorer", scorer)
        assert (found["n"], found["threshold"]) == (90, approx(sorted(scores)[3], abs=1e-5))
        by_class = np.reshape(scores, (3, 30)) >= found["threshold"] - 1e-5
        assert [found["classes"][name]["share"] for name in CLASSES] == approx(by_class.mean(1))


def test_a_folds_head_has_not_seen_it(osr):
    """With labels that mean nothing, a head knows only the photos that it was trained on."""
    for number, file in enumerate(sorted(write_junk("junk", 30).iterdir())):
        write_near_copy(file, Path("photos", CLASSES[number % 3], file.name))
    osr("make-splits", "photos", "--known", "all")
    osr("train", *FROZEN, "--set", "lr=0.1", "--set", "epochs=40", "--set", "min_steps=0")
    fitter, folds = fitter_of(only_run()), CrossFitted.of(Run(only_run()))
    features = torch.tensor(fitter.predictor.outputs(fitter.data.train()).features)
    correct = np.stack(
        [(features @ head["head.weight"].T + head["head.bias"]).argmax(1).numpy() for head in folds.heads.values()]
    )
    correct, is_inside = correct == folds.labels, folds.folds == np.array(list(folds.heads))[:, None]
    assert correct[~is_inside].mean() > 0.95 and correct[is_inside].mean() < 0.6


def test_bursts_do_not_raise_the_threshold(osr):
    for file in list(write_photos("photos", 30).glob("*/*")):
        for shot in (2, 4):
            write_near_copy(file, file.with_stem(f"{file.stem}-{shot}"), shot)
    osr("make-splits", "photos", "--known", "all")
    assert "270 files that count as 90 distinct photos" in osr("train", *QUICKLY).err
    write_photos("new", 60, first=100)
    for scorer in (["cosine"], ["mls"], ["knn", "--set", "k=1"]):
        found = osr.json("calibrate", only_run(), "--scorer", *scorer)
        assert found["n"] == 90
        assert accepted(osr, only_run(), "new") > 0.88


def test_train_states_the_range_and_names_a_weak_class(osr):
    write_photos("photos", 50, spread=15)
    osr("make-splits", write_photos("photos", 12, ["blur"], spread=45), "--known", "all")
    said = " ".join(osr("train", *QUICKLY).err.split())
    found = osr.json("calibrate", only_run())
    assert f"between {found['accept_low']:.1%} and {found['accept_high']:.1%}" in said
    assert "blur 42% of 12, ant 100% of 50" in said
    assert found["weak_classes"] == ["blur"] and "than the rest: blur." in said


def test_evaluate_cross_fits_every_scorer(osr, trial):
    records = osr.json("evaluate", "--scorer", "all", "--rule", "threshold")
    assert {(record["accept"], record["threshold_images"]) for record in records} == {(0.95, "cross-fitted")}
    for scorer in ("mahalanobis-shrunk", "odin"):
        (record,) = (record for record in records if record["scorer"] == scorer)
        assert osr.json("calibrate", trial, "--scorer", scorer)["threshold"] == record["threshold"]
        assert record["unknowns_accepted"] == approx(accepted(osr, trial, "photos/test/dog"))


def test_mirrored_folds_average_the_logits_of_both_views(osr):
    osr("make-splits", write_photos("photos", 10), "--known", "all")
    osr("train", *QUICKLY, "--method", "arpl")  # its head is not linear
    fitter, folds = fitter_of(only_run(), "mirror"), CrossFitted.of(Run(only_run()))
    final_head = {key: value for key, value in fitter.predictor.model.state_dict().items() if "backbone" not in key}
    folds.heads.update(dict.fromkeys(folds.heads, final_head))
    scorer = fitter.scorer("mls", {})
    assert folds.scored(fitter, scorer).scores == approx(fitter.score(scorer, fitter.data.train()).scores, abs=1e-4)


def test_a_val_part_or_a_held_out_share_still_sets_the_threshold(osr):
    for part, first in (("train", 0), ("val", 100), ("test", 200)):
        write_photos(f"photos/{part}", 10, first=first)
    osr("make-splits", "photos", "--known", "all")
    osr("train", *QUICKLY)
    assert osr.json("calibrate", only_run())["threshold"] == approx(scores_of(osr, only_run(), "photos/val").min())
    osr("make-splits", write_photos("plain", 40), "--known", "all")
    for number, setting in enumerate(("held_out=0.05", "keep=best")):
        osr("train", "plain-final", *QUICKLY, "--set", setting, "--runs", f"runs{number}")
        assert osr.json("calibrate", only_run(f"runs{number}"))["n"] == 24


def test_too_few_photos_give_no_threshold(osr):
    osr("make-splits", write_photos("photos", 4), "--known", "all")
    assert "Only 12 distinct images" in osr("train", *QUICKLY).err
    assert "no threshold" in osr.error("predict", only_run(), "photos")
    assert osr.json("calibrate", only_run(), "--accept", 0.8)["n"] == 12


@pytest.mark.parametrize("name", ["folds", "photos"])
def test_damaged_companions_are_refused_and_repaired(osr, final, name):
    command = ("calibrate", final) if name == "folds" else ("predict", final, "photos/ant/0.png", "--explain")
    before, file = osr.json(*command), final / f"{name}.safetensors"
    file.write_bytes(file.read_bytes()[:-8] + b"\x01" * 8)
    assert "damaged" in osr.error(*command)
    assert "already trained" in osr("train", *QUICKLY).err
    assert osr.json(*command) == before


# Example unknowns


def test_unknowns_alone_measure_the_present_threshold_and_change_nothing(osr, final):
    osr("calibrate", final, "--scorer", "mls", "--accept", 0.8)
    before = (final / "calibration.safetensors").read_bytes()
    found = osr.json("calibrate", final, "--unknown", write_junk("junk", 50))
    assert (found["scorer"], found["accept"], found["n_unknown"]) == ("mls", 0.8, 50)
    assert found["unknowns_low"] < found["unknowns_accepted"] == approx(accepted(osr, final, "junk"))
    assert (final / "calibration.safetensors").read_bytes() == before


def test_reject_sets_the_threshold_from_unknowns_and_states_its_cost(osr, final):
    junk = write_junk("junk", 49)
    found = osr.json("calibrate", final, "--unknown", junk, "--reject", 0.9)
    assert found["threshold"] == approx(np.sort(scores_of(osr, final, junk))[-5], abs=1e-6)
    assert (found["accept"], found["reject"], found["unknowns_accepted"]) == (None, 0.9, approx(0.1))
    fitter = fitter_of(final)
    known = CrossFitted.of(Run(final)).scored(fitter, fitter.scorer("cosine", {})).scores
    assert found["knowns_accepted"] == approx(np.mean(known >= found["threshold"]))
    from_python = osrcli.load_run(final).calibrate(unknown=junk, reject=0.9)
    assert from_python.threshold == found["threshold"]
    assert f"It accepts {found['knowns_accepted']:.1%} of 90 known images" in from_python.promise()


def test_a_given_threshold_is_on_the_present_scorer_and_is_exported(osr, trial):
    import onnxruntime

    osr("calibrate", trial, "--scorer", "knn", "--set", "k=3")
    assert osr.json("calibrate", trial, "--threshold", -0.9)["scorer"] == "knn"
    assert accepted(osr, trial, "photos/test") == np.mean(scores_of(osr, trial, "photos/test") >= -0.9)
    records = osr.json("evaluate", "--scorer", "knn,mls", "--set", "knn.k=3")
    assert [(record["threshold_images"], record["accept"]) for record in records] == [
        ("given", None),
        ("cross-fitted", 0.95),
    ]
    assert records[0]["threshold"] == -0.9
    osr("export", trial, "--out", "model.onnx")
    about = json.loads(onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map["osr"])
    assert (about["threshold"], about["accept"]) == (-0.9, None)


def test_records_say_that_unknowns_set_the_threshold(osr, trial):
    osr("evaluate", "--scorer", "mls")
    found = osr.json("calibrate", trial, "--unknown", write_junk("junk", 30), "--reject", 0.8)
    assert osr.json("evaluate")[0]["threshold"] == found["threshold"]
    assert {(record.accept, record.reject, record.threshold_images) for record in Run(trial).records()} == {
        (None, 0.8, "unknowns")
    }


def test_reports_show_unknowns_accepted_and_say_what_set_each_threshold(osr, trial):
    (record,) = osr.json("evaluate")
    table = osr("report", "--format", "markdown").out
    assert "| Unknowns accepted |" in table and f"| {100 * record['unknowns_accepted']:.1f} (1) |\n" in table
    assert "Thresholds accept 95% of cross-fitted known images." in table
    for options, label, command in [
        (("--unknown", write_junk("junk", 30), "--reject", 0.8), "reject=0.8 of example unknowns", "--reject 0.8"),
        (("--threshold", 0.5), "given threshold", "--scorer cosine --threshold=0.5"),
    ]:
        osr("calibrate", trial, *options)
        osr("evaluate")
        table = osr("report", "--format", "markdown").out
        assert label in table and "95%" not in table
        (cell,) = osr.json("report")
        assert cell["accept"] is None and cell["unknowns_accepted"] == accepted(osr, trial, "photos/test/dog")
        summary = Summary(Run(trial).records(), ["macro_f1"])
        assert command in "\n".join(Commands(summary, {trial.name: Run(trial)}).of_row(summary.rows[0]))


@pytest.mark.parametrize("brighter", [0, 3])
def test_unknowns_that_are_test_images_never_reach_test_metrics(osr, trial, brighter):
    before = osr.json("evaluate")
    write_near_copy("photos/test/dog/100.png", write_junk("junk", 30) / "dog.png", brighter)
    assert "are test images" in osr("calibrate", trial, "--unknown", "junk", "--reject", 0.8).err
    assert osr.json("evaluate") == before


def test_bad_requests_keep_the_threshold(osr, final):
    before, junk = (final / "calibration.safetensors").read_bytes(), write_junk("junk", 8)
    Path("empty").mkdir()
    write_near_copy("photos/ant/0.png", write_junk("leaky", 20) / "ant.png")
    for options, message in {
        ("--reject", 0.9): "--unknown DIR",
        ("--unknown", junk, "--reject", 0.9): "at least 9 different",
        ("--unknown", junk, "--reject", 90): "between 0 and 1",
        ("--accept", 0.9, "--threshold", 1): "Give one of them",
        ("--threshold", "nan"): "finite",
        ("--unknown", "empty"): "holds none",
        ("--unknown", "absent"): "not one",
        ("--unknown", write_photos("new", 3, first=100)): "known classes ant, bee, cat",
        ("--unknown", "leaky"): "trained on as known",
    }.items():
        assert message in osr.error("calibrate", final, *options)
    assert (final / "calibration.safetensors").read_bytes() == before


# Supplied known images


def test_folders_that_are_no_known_class_are_refused(osr, final):
    write_photos("new", 10, first=100)
    for stranger in ("zebra", "Unknown"):
        write_photos("new", 1, [stranger])
    assert "unknown classes Unknown, zebra." in osr.error("calibrate", final, "--images", "new")
    assert osr.json("calibrate", final, "--images", "new", "--force")["n"] == 32


def test_junk_is_refused_alone_or_in_one_folder_among_honest_ones(osr, final):
    assert "do not look like the known" in osr.error("calibrate", final, "--images", write_junk("junk", 30))
    write_photos("new/2025-03-01", 30, first=100)
    write_junk("new/2025-03-02", 10)
    assert "2025-03-02 do not look like" in osr.error("calibrate", final, "--images", "new")


def test_honest_photos_are_taken_however_they_are_filed(osr, final):
    write_photos("new", 4, first=100)
    write_photos("new/phone", 4, first=200)
    shutil.move(write_photos("a", 4, ["ant"], first=300) / "ant", "new/ant/indoors")
    shutil.move(write_photos("b", 4, ["bee"], first=400) / "bee", "new/2025-03-01")
    assert osr.json("calibrate", final, "--images", "new")["n"] == 32


def test_near_copies_of_training_photos_are_refused_and_those_of_new_ones_count_once(osr, final):
    write_near_copy(write_photos("new", 10, first=100) / "ant/100.png", "new/ant/again.png")
    assert osr.json("calibrate", final, "--images", "new")["n"] == 30
    write_near_copy("photos/ant/0.png", "new/ant/edited.png")
    assert "edited.png" in osr.error("calibrate", final, "--images", "new", "--force")


@pytest.mark.parametrize(("score", "shown", "threshold"), [(-1.38104, "-1.38104", "-1.38096"), (-2, "-2", "-1.381")])
def test_a_rejected_score_never_reads_as_the_threshold(score, shown, threshold):
    text = verdicts_text([Verdict("a.jpg", None, "owl", score, -1.38096)])
    assert text.splitlines()[2].split() == ["a.jpg", "unknown", "owl", shown]
    assert text.rstrip().endswith(f"the threshold, {threshold}.")
