"""Recipes are YAML lists of layers. Each layer sets values when its conditions hold, and later ones win."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from osrcli.catalog import BACKBONES, DATASETS, METHODS
from osrcli.errors import OsrError, unknown_name
from osrcli.files import read_yaml
from osrcli.protocols.splits import Split
from osrcli.settings import DEFAULTS, Settings, as_text

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
CONDITIONS = ("method", "backbone", "dataset", "split", "known")
SSB = ("cub", "cars", "aircraft", "imagenet")


@dataclass(frozen=True)
class Recipe:
    """Resolved settings, with the name and the changes that a report shows for them."""

    name: str
    settings: Settings
    changes: str


def default_recipe(split: Split, backbone: str | None) -> str:
    if split.dataset.name not in DATASETS and (backbone is None or backbone.startswith("timm:")):
        return "frozen"
    return "paper" if split.dataset.name in SSB else "fast"


def resolve(split: Split, name: str | None, overrides: Mapping[str, Any]) -> Recipe:
    """The settings for one trial. `overrides` holds `--set` values, and `method`, `backbone` and `seed` if given."""
    name = name or default_recipe(split, overrides.get("backbone"))
    layers = _layers(name)
    facts = {
        "method": overrides.get("method", DEFAULTS["method"]),
        "dataset": split.dataset.name if split.dataset.name in DATASETS else "own",
        "split": split.name,
        "known": str(len(split.trial.known)),
        "backbone": "",
    }
    method = METHODS.load(facts["method"])
    facts["backbone"] = overrides.get("backbone") or _apply(layers, facts).get("backbone", DEFAULTS["backbone"])
    backbone = BACKBONES.load(facts["backbone"])
    options = backbone.defaults | method.defaults
    values = backbone.preprocessing(facts["backbone"]) | _apply(layers, facts)
    values |= {"method": facts["method"], "backbone": facts["backbone"]}
    plain, settings = Settings.parse(values, options).flat(), Settings.parse(values | dict(overrides), options)
    if settings.weights:
        settings = Settings.parse(settings.flat() | {"pretrained": False}, options)
    shown = {key: value for key, value in settings.flat().items() if value != plain[key] and key not in ("seed", "weights", "pretrained")}
    return Recipe(Path(name).stem, settings, " ".join(f"{key}={as_text(value)}" for key, value in sorted(shown.items())))


def _apply(layers: list[dict[str, Any]], facts: Mapping[str, str]) -> dict[str, Any]:
    def holds(key: str, wanted: Any) -> bool:
        return any(fnmatchcase(facts[key], pattern) for pattern in (wanted if isinstance(wanted, list) else [wanted]))

    chosen = [layer for layer in layers if all(holds(*condition) for condition in layer.get("when", {}).items())]
    return {key: value for layer in chosen for key, value in layer["set"].items()}


def _layers(name: str, depth: int = 0) -> list[dict[str, Any]]:
    path = RECIPES.get(name) or Path(name)
    if not path.is_file() or (depth and name not in RECIPES):
        raise OsrError(f"{unknown_name('recipe', name, RECIPES)} --recipe also takes the path of a YAML file.")
    content = read_yaml(path, as_text=True)
    layers = []
    for layer in content if isinstance(content, list) else [content]:
        if isinstance(layer, dict) and list(layer) == ["include"]:
            layers += _layers(str(layer["include"]), depth + 1)
        elif _is_layer(layer):
            layers.append(layer)
        else:
            raise OsrError(
                f"{path} is not a recipe. Each entry must be `- include: RECIPE`, or `- set: {{key: value}}` with an "
                f"optional `when:` on {', '.join(CONDITIONS)}."
            )
    return layers


def _is_layer(layer: Any) -> bool:
    if not isinstance(layer, dict) or not set(layer) <= {"when", "set"} or not isinstance(layer.get("set"), dict):
        return False
    when = layer.get("when", {})
    return isinstance(when, dict) and all(key in CONDITIONS and all(isinstance(item, str) for item in value) for key, value in when.items())
