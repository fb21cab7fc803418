"""Every method, backbone, scorer and data set by name. Nothing is imported until it is used.

Other packages add their own through the entry-point groups `osr.methods`, `osr.backbones`, `osr.scorers` and
`osr.datasets`.
"""

from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from osrcli.errors import OsrError, unknown_name


class Catalog:
    """Names to (`module:attribute`, description). A module that starts with a dot lies in `package`."""

    def __init__(self, kind: str, package: str, entries: dict[str, tuple[str, str]]) -> None:
        self.kind, self.package, self.own = kind, package, entries

    @cached_property
    def entries(self) -> dict[str, tuple[str, str]]:
        from importlib.metadata import entry_points

        found = {point.name: (point.value, f"from {point.module}") for point in entry_points(group=f"osr.{self.kind}s")}
        return self.own | {name: entry for name, entry in found.items() if name not in self.own}

    def __contains__(self, name: str) -> bool:
        return name in self.own or name in self.entries

    def check(self, name: str) -> None:
        """`family:variant`, such as `timm:resnet50`, names the family's entry."""
        if self.key(name) not in self:
            raise unknown_name(self.kind, name, self.entries)

    def key(self, name: str) -> str:
        return name.split(":")[0] + ":NAME" if ":" in name else name

    def load(self, name: str) -> Any:
        self.check(name)
        target, _ = self.own.get(self.key(name)) or self.entries[self.key(name)]
        try:
            return resolve_name(self.package + target if target.startswith(".") else target)
        except (ImportError, AttributeError) as error:
            raise OsrError(f"The {self.kind} '{name}' cannot be loaded from {target}: {error}") from error


METHODS = Catalog(
    "method",
    "osrcli.methods",
    {
        "softmax": (".softmax:Softmax", "softmax cross entropy (Vaze et al. 2022)"),
    },
)

BACKBONES = Catalog(
    "backbone",
    "osrcli.networks",
    {
        "fastnet": (".fastnet:FastNet", "small whitened network of the fast and best recipes"),
        "vgg32": (".vgg32:Vgg32", "the nine-layer network of ARPL and Vaze et al."),
        "timm:NAME": (".timm_models:TimmBackbone", "any timm model, such as timm:resnet50.a1_in1k"),
    },
)

SCORERS = Catalog(
    "scorer",
    "osrcli.scorers",
    {
        "mls": (".logits:MaxLogit", "largest logit (Vaze et al. 2022)"),
        "msp": (".logits:MaxProbability", "largest softmax probability (Hendrycks and Gimpel 2017)"),
        "energy": (".logits:Energy", "log-sum-exp of the logits (Liu et al. 2020)"),
    },
)

DATASETS = Catalog(
    "dataset",
    "osrcli.data.readers",
    {
        "digits": (".digits:DIGITS", "scikit-learn's 1,797 handwritten digits, 8 px, no download"),
        "mnist": (".digits:MNIST", "handwritten digits"),
        "fashion-mnist": (".digits:FASHION_MNIST", "clothes, in MNIST's format"),
        "kmnist": (".digits:KMNIST", "cursive Japanese characters, in MNIST's format"),
        "emnist-letters": (".digits:EMNIST_LETTERS", "26 handwritten letters, cases merged"),
        "svhn": (".digits:SVHN", "house-number digits"),
        "cifar10": (".cifar:CIFAR10", "10 kinds of object, 32 px"),
        "cifar100": (".cifar:CIFAR100", "100 kinds of object, 32 px"),
        "tiny-imagenet": (".imagenet:TINY_IMAGENET", "200 ImageNet classes, 64 px"),
        "imagenet": (".imagenet:IMAGENET", "ImageNet-1K"),
        "imagenet21k": (".imagenet:IMAGENET_21K", "ImageNet-21K-P, Winter 2021"),
        "cub": (".fine_grained:CUB", "CUB-200-2011 birds"),
        "cars": (".fine_grained:CARS", "Stanford Cars"),
        "aircraft": (".fine_grained:AIRCRAFT", "FGVC-Aircraft variants"),
        "noise": (".outliers:NOISE", "uniform noise, 28 px (unknowns only)"),
        "mnist-noise": (".outliers:MNIST_NOISE", "MNIST's test images plus uniform noise (unknowns only)"),
        "omniglot": (".outliers:OMNIGLOT", "10,000 evaluation characters, in MNIST's polarity (unknowns only)"),
        "omniglot-raw": (".outliers:OMNIGLOT_RAW", "the same dark on light, not antialiased (unknowns only)"),
        "omniglot-subset": (".outliers:OMNIGLOT_SUBSET", "whichever alphabets lie in omniglot/ (unknowns only)"),
        "imagenet-crop": (".outliers:IMAGENET_CROP", "ODIN's set (unknowns only)"),
        "imagenet-resize": (".outliers:IMAGENET_RESIZE", "ODIN's set (unknowns only)"),
        "lsun-crop": (".outliers:LSUN_CROP", "ODIN's set (unknowns only)"),
        "lsun-resize": (".outliers:LSUN_RESIZE", "ODIN's set (unknowns only)"),
    },
)
