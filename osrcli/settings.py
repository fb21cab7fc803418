"""Everything that decides a run's weights, typed and checked on construction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from osrcli.errors import OsrError, unknown_name

MAX_SIDE = 2048
PREPROCESSING = ("side", "channels", "crop", "interpolation", "mean", "std")
CHOICES = {
    "channels": (1, 3),
    "interpolation": ("bilinear", "bicubic"),
    "optimizer": ("sgd", "adam", "muon"),
    "schedule": ("linear", "restarts", "steps", "constant"),
    "keep": ("last", "best"),
    "precision": ("auto", "float32", "bfloat16", "float16"),
    "padding": ("zeros", "reflect"),
    "flip": ("none", "random", "alternate"),
}
RANGES = {
    "side": (4, MAX_SIDE),
    "crop": (0, 1),
    "epochs": (1, 100_000),
    "batch_size": (2, 1_000_000),
    "momentum": (0, 0.999),
    "held_out": (0, 0.5),
    "randaugment_m": (0, 30),
    "hue": (0, 0.5),
    "zoom_in": (0, 0.9),
    "zoom_out": (0, 0.9),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class Settings:
    """A resolved recipe. `docs/training.md` describes each field."""

    method: str = "softmax"
    backbone: str = "fastnet"
    seed: int = 0
    scorer: str = ""
    # Where the backbone starts
    pretrained: bool = False
    weights: str = ""
    frozen: bool = False
    # Preprocessing
    side: int = 32
    channels: int = 3
    crop: float = 0.0
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.4914, 0.4822, 0.4465)
    std: tuple[float, ...] = (0.2023, 0.1994, 0.2010)
    # Optimisation
    epochs: int = 10
    min_steps: int = 0
    batch_size: int = 128
    optimizer: str = "sgd"
    lr: float = 0.1
    head_lr: float = 0.0
    bias_lr: float = 0.0
    momentum: float = 0.9
    adam_eps: float = 1e-8
    weight_decay: float = 0.0
    schedule: str = "linear"
    step_every: int = 30
    step_factor: float = 0.1
    held_out: float = 0.0
    keep: str = "last"
    precision: str = "auto"
    # Augmentation
    randaugment_n: int = 0
    randaugment_m: int = 0
    randaugment_moves: bool = True
    shift: int = 0
    padding: str = "zeros"
    flip: str = "none"
    cutout: int = 0
    rotate: float = 0.0
    shear: float = 0.0
    translate_x: float = 0.0
    translate_y: float = 0.0
    zoom_in: float = 0.0
    zoom_out: float = 0.0
    brightness: float = 0.0
    hue: float = 0.0
    # The method's and the backbone's own settings, named by their `defaults`
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key, default in DEFAULTS.items():
            value = getattr(self, key)
            if key in CHOICES and value not in CHOICES[key]:
                raise unknown_name(key, value, map(str, CHOICES[key]))
            low, high = RANGES.get(key, (0, math.inf))
            if isinstance(default, int | float) and not low <= value <= high:
                bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
                raise OsrError(f"{key} must be {bounds}, not {value}.")
        if not self.lr or not self.step_every:
            raise OsrError("lr and step_every must be above 0.")
        if len(self.mean) != self.channels or len(self.std) != self.channels or min(self.std) <= 0:
            raise OsrError(f"mean and std need one value per channel ({self.channels}), and std must be above 0.")
        if self.shift >= self.side:
            raise OsrError(f"shift ({self.shift}) must be less than side ({self.side}).")
        if self.keep == "best" and not self.held_out:
            raise OsrError("keep=best chooses the epoch on held-out images. Add --set held_out=0.1.")

    @classmethod
    def parse(cls, values: Mapping[str, Any], options: Mapping[str, Any]) -> "Settings":
        """Build from plain keys. `options` gives the further keys that are allowed, with their defaults."""
        typed = typed_values(values, DEFAULTS | dict(options), "setting")
        return cls(**{key: typed[key] for key in DEFAULTS}, options={key: typed[key] for key in options})

    def flat(self) -> dict[str, Any]:
        """Plain keys and YAML-ready values: the inverse of `parse`."""
        values = {key: getattr(self, key) for key in DEFAULTS} | dict(self.options)
        return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}

    def identity(self) -> dict[str, Any]:
        """The values that name a run. Defaults are left out, so that a new field renames no existing run."""
        return {
            key: value
            for key, value in self.flat().items()
            if key not in DEFAULTS or getattr(self, key) != DEFAULTS[key]
        }


DEFAULTS: dict[str, Any] = {item.name: item.default for item in fields(Settings) if item.name != "options"}


def typed_values(values: Mapping[str, Any], defaults: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """`defaults` overridden by `values`, each converted to the type of its default."""
    typed = dict(defaults)
    for key, value in values.items():
        if key not in defaults:
            raise unknown_name(kind, key, sorted(defaults))
        try:
            typed[key] = _convert(value, defaults[key])
        except (ValueError, KeyError):
            example = as_text(defaults[key])
            raise OsrError(f"'{value}' is not a valid value for {key}. Give one like {key}={example}.") from None
    return typed


def _convert(value: Any, default: Any) -> Any:
    if isinstance(default, tuple):
        items = value if isinstance(value, list | tuple) else str(value).strip("[]()").split(",")
        return tuple(_convert(item, default[0]) for item in items)
    if isinstance(default, bool):
        return {"true": True, "false": False}[str(value).lower()]
    converted = type(default)(str(value))
    if isinstance(converted, float) and not math.isfinite(converted):
        raise ValueError(value)
    return converted


def as_text(value: Any) -> str:
    """A value as it is written after `--set key=`."""
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
