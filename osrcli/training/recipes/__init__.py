"""Recipes are YAML lists of layers. Each layer sets values when its conditions hold, and later ones win."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec

from osrcli.catalog import BACKBONES, DATASETS, METHODS, short_name
from osrcli.errors import OsrError, unknown_name
from osrcli.protocols.splits import Split
from osrcli.runtime.files import read_yaml
from osrcli.settings import DEFAULTS, Settings, as_pairs, as_text

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
Condition = Literal["method", "backbone", "dataset", "split", "known", "takes"]  # takes: a setting of the method
SSB = ("cub", "cars", "aircraft", "imagenet")


class Averaging(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """What `osr bench` averages over for a recipe's best result. It decides no weights, so it is not a setting."""

    members: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1
    mirror: bool = False

    @property
    def average(self) -> str:
        """As `--average` names it."""
        words = {"seeds": self.members > 1, "mirror": self.mirror}
        return "+".join(word for word, is_used in words.items() if is_used) or "none"


class Layer(msgspec.Struct, forbid_unknown_fields=True):
    when: dict[Condition, str | list[str]] = {}
    include: str = ""
    set: dict[str, Any] = {}
    average: Averaging | None = None
    last: bool = False


@dataclass(frozen=True)
class Recipe:
    """Resolved settings, with the name and the changes that a report shows for them."""

    name: str
    settings: Settings
    changes: str
    file: str | None = None  # the path of a user's own recipe
    averaging: Averaging = field(default_factory=Averaging)


def default_recipe(split: Split, backbone: str | None) -> str:
    from osrcli.data.named import source_of  # imports NumPy, which listing the recipes must not

    is_clip = backbone is not None and backbone.startswith("clip:")
    if is_clip or (split.dataset.name not in DATASETS and (backbone is None or backbone.startswith("timm:"))):
        return "frozen"
    return "paper" if source_of(split.dataset.name) in SSB else "fast"


def resolve(split: Split, name: str | None, overrides: Mapping[str, Any]) -> Recipe:
    """The settings for one trial. `overrides` holds `--set` values, and `method`, `backbone` and `seed` if given.

    The method and the backbone of `overrides` may be all that `Catalog.name_of` takes. A recipe's may only be names.
    """
    from osrcli.data.named import source_of
    from osrcli.methods.models import load_method  # imports torch, which listing the recipes must not
    from osrcli.networks.ordinary import backbone_defaults, backbone_preprocessing

    references = {
        catalog.kind: catalog.name_of(overrides[catalog.kind])
        for catalog in (METHODS, BACKBONES)
        if overrides.get(catalog.kind)
    }
    overrides = {**overrides, **{kind: short_name(reference) for kind, reference in references.items()}}
    name = name or default_recipe(split, overrides.get("backbone"))
    facts = {
        "method": [DEFAULTS["method"]],
        "dataset": [split.dataset.name, source_of(split.dataset.name)] if split.dataset.name in DATASETS else ["own"],
        "split": [split.name],
        "known": [str(len(split.trial.known))],
        "backbone": [""],
        "takes": [],
    }
    method_name = overrides.get("method") or _values(_layers_that_hold(name, facts)).get("method", DEFAULTS["method"])
    method = load_method(references.get("method", method_name))
    facts |= {"method": [method_name], "takes": list(method.defaults)}
    backbone_name = overrides.get("backbone") or _values(_layers_that_hold(name, facts)).get(
        "backbone", DEFAULTS["backbone"]
    )
    backbone = BACKBONES.load(references.get("backbone", backbone_name))
    facts["backbone"] = [backbone_name]
    options = _options_of({method_name: method.defaults, f"the backbone {backbone_name}": backbone_defaults(backbone)})

    layers = list(_layers_that_hold(name, facts))
    values = backbone_preprocessing(backbone, backbone_name) | _values(layers)
    values |= {"method": method_name, "backbone": backbone_name}
    is_thawed = as_text(overrides.get("frozen", True)).lower() == "false"
    if (is_thawed or overrides.get("keep") == "best") and name in ("frozen", "frozen-large"):
        values["held_out"] = 0.05  # neither can do with cross-fitting
    unchanged = Settings.parse(values, options).flat()
    users_own = {kind: reference for kind, reference in references.items() if reference != short_name(reference)}
    settings = replace(Settings.parse(values | dict(overrides), options), references=users_own)
    if settings.weights:
        settings = replace(settings, pretrained=False)
    changes = {
        key: value
        for key, value in sorted(settings.flat().items())
        if value != unchanged[key] and key not in ("seed", "weights", "pretrained")
    }
    if settings.rotated and (settings.frozen or not method.takes_rotated):
        if "rotated" in overrides:
            culprit = "A frozen backbone" if settings.frozen else method_name
            raise OsrError(f"{culprit} cannot be trained on rotated classes. Leave out --set rotated.")
        settings = replace(settings, rotated=0.0)  # a report's labels show this wherever other rows differ
    file = None if name in RECIPES else name
    return Recipe(Path(name).stem, settings, as_pairs(changes), file, _averaging(layers, settings))


def _options_of(parts: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The parts' own settings. A name that two of them share would set both, so it is refused."""
    owners = dict.fromkeys([*DEFAULTS, "options"], "the training loop")
    for part, defaults in parts.items():
        for key in defaults:
            if key in owners:
                raise OsrError(
                    f"'{key}' is a setting of both {part} and {owners[key]}. Rename it in the plug-in's `defaults`."
                )
            owners[key] = part
    return {key: value for defaults in reversed(list(parts.values())) for key, value in defaults.items()}


def _values(layers: Iterable[Layer]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in layer.set.items()}


def _averaging(layers: Iterable[Layer], settings: Settings) -> Averaging:
    """The last that the recipe states. Members on one frozen backbone would gain nothing."""
    stated = [layer.average for layer in layers if layer.average]
    averaging = stated[-1] if stated else Averaging()
    return Averaging(1, averaging.mirror) if settings.frozen else averaging


def _layers_that_hold(name: str, facts: Mapping[str, list[str]]) -> Iterator[Layer]:
    def holds(condition: str, wanted: str | list[str]) -> bool:
        patterns = [wanted] if isinstance(wanted, str) else wanted
        return any(fnmatchcase(fact, pattern) for fact in facts[condition] for pattern in patterns)

    for layer in _layers(name):
        if all(holds(condition, wanted) for condition, wanted in layer.when.items()):
            if layer.include:
                yield from _layers_that_hold(layer.include, facts)
            yield layer
            if layer.last:
                break


def _layers(name: str) -> list[Layer]:
    path = RECIPES.get(name) or Path(name)
    if not path.is_file():
        raise OsrError(f"{unknown_name('recipe', name, RECIPES)} --recipe also takes the path of a YAML file.")
    try:
        layers = msgspec.convert(read_yaml(path, as_text=True), list[Layer], strict=False)
    except msgspec.ValidationError as error:
        raise OsrError(
            f"{path} is not a recipe ({error}). It must be a list of `- set: {{key: value}}` or `- include: NAME`, "
            f"each with an optional `when:` on {', '.join(get_args(Condition))}."
        ) from None
    for layer in layers:
        if layer.include and layer.include not in RECIPES:
            raise OsrError(f"{path} is not a recipe. {unknown_name('recipe to include', layer.include, RECIPES)}")
    return layers
