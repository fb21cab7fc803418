import copy
from pathlib import Path

import pytest
import timm
import torch
from pytest import approx
from torch.utils.flop_counter import FlopCounterMode

from osrcli import OsrError
from osrcli.catalog import BACKBONES, METHODS
from osrcli.methods.models import build_model, for_inference
from osrcli.methods.triple_sigmoid import TripleSigmoid, triple_sigmoid
from osrcli.networks.dropout import Dropout
from osrcli.protocols.splits import find_split
from osrcli.runtime import products
from osrcli.settings import Settings
from osrcli.training.cost import training_flops
from osrcli.training.recipes import RECIPES, resolve
from osrcli.training.schedules import rate_factor

LOGITS, LABEL = torch.tensor([[2.0, 1, -1]]), torch.tensor([0])
GREY = {"side": 28, "channels": 1, "mean": (0,), "std": (1,)}


def model(method, classes=3, backbone="lenet++", options=None, **settings):
    return build_model(Settings(method, backbone, options=options or {}, **settings), classes)


@pytest.mark.parametrize(
    ("method", "options", "loss"),
    [
        ("softmax", {}, 0.349012),
        ("softmax", {"smoothing": 0.3}, 0.949012),
        ("softmax-categorical", {}, 0.349012),
        ("softmax-binary", {}, 0.584484),
        ("sigmoid-categorical", {}, 0.349012),
        ("sigmoid-binary", {}, 0.584484),
        ("doc", {}, 0.584484),
        ("ovrn", {}, 0.584484),
    ],
)
def test_losses(method, options, loss):
    network = model(method, options=options)
    assert network.loss(LOGITS, None, LABEL).item() == approx(loss, abs=1e-6)
    extreme = torch.tensor([[-1000.0, 1000, 0]], requires_grad=True)
    network.loss(extreme, None, LABEL).backward()
    assert extreme.grad.isfinite().all()


def test_smoothing_must_keep_the_true_class_on_top():
    model("softmax", 20, options={"smoothing": 0.9})
    with pytest.raises(OsrError, match=r"below 0\.833"):
        model("softmax", 6, options={"smoothing": 0.9})


@pytest.mark.parametrize(
    ("method", "temperature", "logits", "loss"),
    [
        ("gcpl", 1, [-1, -4.5, -4], 3.801947),
        ("gcpl", 2, [-1, -4.5, -4], 2.309258),
        ("rpl", 1, [1, 4.5, 4], 2.517699),
        ("arpl", 1, [-1, 5.5, 5], 1.025012),
        ("arpl", 2, [-1, 5.5, 5], 1.147503),
        ("arpl-cs", 1, [-1, 5.5, 5], 1.025012),
    ],
)
def test_learned_points(method, temperature, logits, loss):
    network, features = model(method, options={"temperature": temperature}), torch.tensor([[1.0, 2]])
    network.head.points.data = torch.tensor([[0.0, 1], [1, -1], [-1, 0]])
    assert network.head(features)[0].tolist() == approx(logits)
    assert network.loss(network.head(features), features, torch.tensor([1])).item() == approx(loss, abs=1e-6)
    if method == "arpl-cs":
        assert network.certainty(features).item() == approx(0.475894, abs=1e-6)


def test_a_temperature_of_zero_is_refused():
    with pytest.raises(OsrError, match="temperature must be above 0"):
        model("arpl", options={"temperature": 0.0})


def test_triple_sigmoid():
    shape = TripleSigmoid.defaults | {"delta": 1.5}
    h = torch.tensor([-1000, -500, -100, 0, 10, 50, 500, 1000, 2000], dtype=torch.float64)
    value, rest = triple_sigmoid(h, **shape)
    assert value.tolist() == approx(
        [0.029312, 0.268941, 0.731059, 0.817574, 0.924142, 0.998499, 1, 0.936777, 0.865], abs=1e-6
    )
    assert (value + rest).tolist() == approx([1] * 9)
    assert model("triple-sigmoid", options=shape).loss(
        torch.tensor([[10.0, -100, -1000]]), None, LABEL
    ).item() == approx(0.473967, abs=1e-6)


def test_triple_sigmoid_is_continuous_for_any_parameters():
    shape = {"w1": 0.02, "w2": 0.3, "w3": 0.01, "alpha": -3, "beta": 8, "gamma": 2, "delta": 0.5}
    value, _ = triple_sigmoid(torch.tensor([-3 - 1e-9, -3, 8 - 1e-9, 8], dtype=torch.float64), **shape)
    assert value.tolist() == approx(torch.tensor([-1, -1, 2.3, 2.3]).sigmoid().tolist())


@pytest.mark.parametrize(
    ("method", "backbone", "classes", "settings", "count"),
    [
        ("softmax", "vgg32", 6, {}, 999_872),
        ("triple-sigmoid", "net1", 6, {}, 551_206),
        ("triple-sigmoid", "net1", 6, GREY, 435_046),
        ("triple-sigmoid", "net2", 10, {}, 9_943_370),
        ("softmax", "resnet34-cifar", 10, {}, 21_282_122),
        ("triple-sigmoid", "densenet201", 200, {"side": 64}, 18_092_928 + 1921 * 200),
        ("ovrn", "ovrn-cnn", 10, GREY | {"options": {"head_width": 64}}, 3_133_190),
        ("ovrn", "ovrn-vgg", 10, {}, 5_083_978),
    ],
)
def test_parameter_counts_of_the_papers(method, backbone, classes, settings, count):
    assert sum(parameter.numel() for parameter in model(method, classes, backbone, **settings).parameters()) == count


@pytest.mark.parametrize(
    "backbone",
    [*(name for name in BACKBONES.own if ":" not in name), "timm:resnet18", "timm:resnet14t", "timm:test_vit"],
)
def test_folding_and_batching_leave_outputs_unchanged(backbone, monkeypatch):
    monkeypatch.setattr(products, "MIN_WORK", 0)
    side = max(16, BACKBONES.load(backbone).min_side)
    network, images = model("softmax", backbone=backbone, side=side), torch.rand(8, 3, side, side)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d) and not layer.weight.any():  # timm starts its blocks switched off
            torch.nn.init.ones_(layer.weight)
    network.train()(images)  # so that batch norms are not the identity
    with torch.no_grad():
        expected = network.eval()(images)[0][:1]
        torch.testing.assert_close(for_inference(network)(images[:1])[0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("backbone", "side"), [("timm:test_resnet", 16), ("vgg32", 4), ("resnet34-cifar", 4)])
def test_no_convolution_strides_over_one_pixel(backbone, side):
    """Its bfloat16 gradient would be wrong. The same weights with all their strides give the same features."""
    small, large = (model("softmax", backbone=backbone, side=length).backbone.eval() for length in (side, 32))
    images, strides = torch.rand(2, 3, side, side), []

    def note(conv, inputs):
        if inputs[0].shape[-1] == 1:
            strides.append(conv.stride)

    for layer in small.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_pre_hook(note)
    torch.testing.assert_close(small(images), large(images))
    assert set(strides) == {(1, 1)}


@pytest.mark.parametrize(("name", "saves_work"), [("test_vit", True), ("test_vit2", False), ("test_vit3", False)])
def test_a_transformer_skips_only_the_tokens_that_its_features_do_not_use(name, saves_work):
    """The three pool by the class token, by the mean and by attention."""
    ours = model("softmax", backbone=f"timm:{name}", side=32).backbone.eval()
    plain = timm.create_model(name, num_classes=0, img_size=32).eval()
    plain.load_state_dict(ours.layers.state_dict())
    images, features, flops = torch.rand(2, 3, 32, 32), [], []
    for network in (ours, plain):
        with FlopCounterMode(display=False) as counter:
            features.append(network(images))
        flops.append(counter.get_total_flops())
    torch.testing.assert_close(*features)
    assert (flops[0] < flops[1]) == saves_work


def test_dropout_keeps_the_mean_and_the_layout():
    torch.manual_seed(0)
    ones = torch.ones(50, 7, 20, 21).contiguous(memory_format=torch.channels_last).requires_grad_()
    dropped = Dropout(0.3)(ones)
    dropped.sum().backward()
    assert (dropped.mean().item(), (dropped == 0).float().mean().item()) == approx((1, 0.3), abs=0.01)
    assert torch.equal(ones.grad, dropped)
    assert dropped.stride() == ones.stride()
    assert torch.equal(Dropout(0.3).eval()(ones), ones)


def test_one_vs_rest_heads_are_separate():
    network = model("ovrn", options={"head_depth": 2})
    network.head(torch.randn(5, 2))[:, 1].sum().backward()
    assert all(p.grad[1].any() and not p.grad[[0, 2]].any() for p in network.head.parameters())


@pytest.mark.parametrize("side", [28, 32, 64])
def test_confusing_samples_use_their_own_batch_norms(side):
    network = model("arpl-cs", backbone="vgg32", options={"gan_width": 4}, side=side).train()
    before = copy.deepcopy(network.backbone.state_dict())
    fake = network.generate(4)
    network.auxiliary_features(fake)
    assert fake.shape == (4, 3, side, side)
    assert all(torch.equal(value, before[key]) for key, value in network.backbone.state_dict().items())
    assert [int(norm.num_batches_tracked) for norm in network.auxiliary_norms] == [1] * 9
    order = []
    for step in network.passes():
        step(fake.detach(), torch.arange(4) % 3, lambda name, loss: order.append(name))
    assert order == ["discriminator", "generator", "classifier", "classifier"]


def test_crosr_rebuilds_the_image_from_96_latents():
    network, images = model("crosr", backbone="fastnet", **GREY), torch.rand(2, 1, 28, 28)
    assert network(images)[1].shape == (2, 96)
    rebuilt = network.decode(network.encode(images)[1])
    assert (rebuilt.shape, bool(rebuilt.min() < 0)) == (images.shape, True)  # no ReLU on a normalised image


@pytest.mark.parametrize(
    ("method", "backbone", "side", "reason"),
    [("crosr", "lenet++", 32, "three trained stages"), ("arpl-cs", "vgg32", 224, "at most 64 px")],
)
def test_pairs_that_make_no_sense_are_refused(method, backbone, side, reason):
    with pytest.raises(OsrError, match=reason):
        model(method, backbone=backbone, side=side)


def test_vaze_schedule():
    rates = [0.1 * rate_factor(Settings(schedule="restarts"), 600, epoch) for epoch in (0, 1, 10, 101, 200, 201)]
    assert rates == approx([0.0001, 0.010029, 0.099385, 0.05005, 0.000106, 0.1], abs=1e-6)
    assert rate_factor(Settings(schedule="restarts"), 4, 2) == approx(0.5, abs=1e-3)
    assert all(rate_factor(Settings(schedule="restarts"), epochs, epochs - 1) < 0.1 for epochs in range(6, 200))
    assert [rate_factor(Settings(schedule="steps"), 100, epoch) for epoch in (29, 30, 99)] == approx([1, 0.1, 0.001])


@pytest.mark.parametrize(
    ("split", "method", "recipe", "expected"),
    [
        (
            "tiny-imagenet/0",
            "softmax",
            "paper",
            {"side": 64, "optimizer": "adam", "lr": 0.01, "smoothing": 0.9, "randaugment_m": 9, "epochs": 600},
        ),
        ("cifar10/0", "arpl", "paper", {"epochs": 100, "batch_size": 64, "std": [1, 1, 1], "randaugment_n": 0}),
        ("cifar10/0", "arpl", "paper-vaze", {"epochs": 600, "randaugment_m": 15}),
        ("cifar+10/0", "arpl", "paper-vaze", {"randaugment_m": 6}),
        (
            "ssb-cub",
            "softmax",
            None,
            {"backbone": "timm:resnet50", "side": 448, "crop": 0, "randaugment_m": 30, "smoothing": 0.3},
        ),
        ("ssb-aircraft", "arpl", "paper", {"randaugment_m": 18, "smoothing": 0.1}),
        ("mnist/0", "triple-sigmoid", "paper", {"backbone": "net1", "delta": 1.5, "keep": "best", "epochs": 100}),
        (
            "cifar10-vs-svhn",
            "triple-sigmoid",
            "paper",
            {"backbone": "net2", "delta": 3.5, "batch_size": 256, "rotate": 20},
        ),
        (
            "tiny-imagenet-vs-svhn",
            "triple-sigmoid",
            "paper",
            {"backbone": "densenet201", "side": 64, "batch_size": 64, "rotate": 30, "shear": 5, "delta": 3.5},
        ),
        (
            "cifar10-vs-cifar100",
            "arpl-cs",
            "paper",
            {"backbone": "resnet34-cifar", "optimizer": "adam", "lr": 0.0001, "batch_size": 128, "weight_decay": 0},
        ),
        ("cifar10/0", "gcpl", "paper", {"backbone": "vgg32", "optimizer": "sgd", "lr": 0.1, "epochs": 100}),
        ("mnist/0", "ovrn", "paper", {"backbone": "ovrn-cnn", "head_width": 64, "momentum": 0.5}),
        ("mnist/0", "crosr", "paper", {"backbone": "dhrnet", "side": 32}),
    ],
)
def test_paper_recipes(split, method, recipe, expected):
    values = resolve(find_split(split), recipe, {"method": method}).settings.flat()
    assert {key: values[key] for key in expected} == expected


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_resolves_for_every_method(recipe):
    for split in ("mnist/0", "svhn/0", "cifar10/0", "tiny-imagenet/0", "ssb-cars"):
        assert [resolve(find_split(split), recipe, {"method": name}).settings.method for name in METHODS.own] == list(
            METHODS.own
        )


@pytest.mark.parametrize("split", ["mnist/0", "cifar10/0", "cifar+50/0", "tiny-imagenet/0"])
def test_best_takes_at_most_a_tenth_of_the_papers_flops(split):
    def flops_per_training_image(recipe):
        resolved = resolve(find_split(split), recipe, {})
        settings, members = resolved.settings, resolved.averaging.members
        return members * training_flops(build_model(settings, 20), settings.epochs * (1 - settings.held_out), 0)

    fast, best, paper = map(flops_per_training_image, ("fast", "best", "paper"))
    assert fast < best <= paper / 10


def test_a_recipe_of_ones_own(tmp_path):
    Path(tmp_path / "mine.yaml").write_text(
        "- include: fast\n- when: {dataset: digits}\n  set: {lr: 1e-2, method: doc}\n"
    )
    recipe = resolve(find_split("digits/0"), str(tmp_path / "mine.yaml"), {})
    assert (recipe.name, recipe.settings.lr, recipe.settings.side, recipe.settings.method) == ("mine", 0.01, 16, "doc")
