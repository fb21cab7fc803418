"""An ordinary classifier as a backbone: its last linear layer is the head, and what enters it are the features."""

import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from osrcli.errors import PlugInError, first_few, place_of, plug_in_failures
from osrcli.networks.base import Backbone
from osrcli.settings import Settings

SAMPLE = 3  # images of the trial passes


def is_backbone_class(part: Any) -> bool:
    return isinstance(part, type) and issubclass(part, Backbone)


def backbone_defaults(part: Any) -> dict[str, Any]:
    return part.defaults if is_backbone_class(part) else {}


def backbone_preprocessing(part: Any, name: str) -> dict[str, Any]:
    """An ordinary class or function can state its own in a dict called `preprocessing`."""
    if is_backbone_class(part):
        return part.preprocessing(name)
    declared = getattr(part, "preprocessing", {})
    return dict(declared) if isinstance(declared, dict) else {}


def build_backbone(part: Any, settings: Settings, classes: int) -> Backbone:
    with plug_in_failures(part, settings.backbone):
        return part(settings) if is_backbone_class(part) else OrdinaryBackbone(settings, part, classes)


class OrdinaryBackbone(Backbone):
    """The user's model, with nothing in the place of its last linear layer."""

    def __init__(self, settings: Settings, make: Callable[..., nn.Module], classes: int) -> None:
        super().__init__(settings)
        self.where = f"{settings.backbone} ({place_of(make)})"
        self.layers = _call(make, classes)
        if not isinstance(self.layers, nn.Module):
            raise PlugInError(f"{self.where} must return an nn.Module, but returned a {type(self.layers).__name__}.")
        shape = (SAMPLE, settings.channels, settings.side, settings.side)
        images = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        self.layers.eval()
        with torch.no_grad():
            self.head_path, features = self._find_head(make, images)
            head = self.layers.get_submodule(self.head_path)
            self._own_head: list[Any] = [head]  # in a list, so that its weights are the method's alone
            self.width = features.shape[1]
            self._remove_head(make, images, features)
            self.takes_channels_last = self._runs_channels_last(images)
        self.layers.train()

    def successive_layers(self) -> Iterator[tuple[nn.Module, str, str]]:
        """None is sure: the model may use the members of a Sequential in any way."""
        return iter(())

    def _find_head(self, make: Any, images: Tensor) -> tuple[str, Tensor]:
        """Its path in the model, and its input."""
        paths = {layer: path for path, layer in self.layers.named_modules()}
        calls: list[tuple[nn.Module, Tensor]] = []

        def note(layer: nn.Module, inputs: tuple[Any, ...], _output: Any) -> None:
            if type(layer).forward is nn.Linear.forward:
                calls.append((layer, inputs[0].clone()))

        hooks = [layer.register_forward_hook(note) for layer in paths if isinstance(layer, nn.Linear)]
        size = f"side={images.shape[2]} and channels={images.shape[1]}"
        with plug_in_failures(make, self.name, f"Its images have {size}: change them with --set if that is wrong."):
            self.layers(images)
        for hook in hooks:
            hook.remove()
        if not calls or calls[-1][1].dim() != 2 or not paths[calls[-1][0]]:
            last = first_few([type(layer).__name__ for layer in paths][-3:])
            raise PlugInError(
                f"{self.where} must end in a linear layer, an nn.Linear from features [N, D] to the classes, which "
                f"becomes the head. Its last layers are {last}."
            )
        head, features = calls[-1]
        return paths[head], features

    def _remove_head(self, make: Any, images: Tensor, features: Tensor) -> None:
        """The model must return what the head does. The head's answer is swapped for one that shows any later step."""
        marker = torch.linspace(-9, 9, SAMPLE * self._own_head[0].out_features).view(SAMPLE, -1)
        with plug_in_failures(make, self.name):
            with self._own_head[0].register_forward_hook(lambda *_: marker.clone()):
                output = self.layers(images)
            if not isinstance(output, Tensor) or not torch.equal(output, marker):
                raise PlugInError(
                    f"{self.where} must end in a linear layer, but its output is not that of the last one, "
                    f"`{self.head_path}`. Return the logits alone, with no softmax or other step after them."
                )
            self.layers.set_submodule(self.head_path, nn.Identity())
            if self.layers(images).shape != features.shape:
                raise PlugInError(f"{self.where} reshapes the output of `{self.head_path}`. Return it as it is.")

    def _runs_channels_last(self, images: Tensor) -> bool:
        """That layout is faster, but `x.view(len(x), -1)` fails on it."""
        layers = copy.deepcopy(self.layers).to(memory_format=torch.channels_last)
        try:
            layers(images.contiguous(memory_format=torch.channels_last))
        except RuntimeError:
            return False
        return True

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images if self.takes_channels_last else images.clone(memory_format=torch.contiguous_format))

    def linear_head(self, classes: int) -> nn.Linear:
        """Like the model's own. One of its size starts as the model started it."""
        own = self._own_head[0]
        head = nn.Linear(self.width, classes, bias=own.bias is not None)
        if classes == own.out_features:
            head.load_state_dict({name: getattr(own, name) for name in head.state_dict()})
        return head

    def rename(self, key: str) -> str | None:
        layer, _, tensor = key.rpartition(".")
        return f"head.{tensor}" if layer == self.head_path else f"backbone.layers.{key}"


def _call(make: Callable[..., nn.Module], classes: int) -> nn.Module:
    """With `num_classes`; or, as many models are written, with the number under another name or not at all."""
    parameters = inspect.signature(make).parameters.values()
    if any(parameter.name == "num_classes" for parameter in parameters):
        return make(num_classes=classes)
    named = [parameter for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
    if named and named[0].default is inspect.Parameter.empty:
        return make(classes)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return make(num_classes=classes) if takes_any else make()
