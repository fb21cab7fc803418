"""Building a model from its settings, and preparing it for a device and for inference."""

import copy
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from osrcli.catalog import BACKBONES, METHODS, short_name
from osrcli.errors import OsrError, PlugInError, failures_of, place_of, plug_in_failures
from osrcli.methods.base import TURNS, Method
from osrcli.networks.ordinary import OrdinaryBackbone, backbone_defaults, build_backbone
from osrcli.runtime import products, winograd
from osrcli.runtime.device import pick_precision
from osrcli.settings import Settings
from osrcli.store.code import code_of


def load_method(reference: str) -> type[Method]:
    method = METHODS.load(reference)
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise PlugInError(f"The method {short_name(reference)} ({place_of(method)}) must subclass osrcli.Method.")
    return method


def method_of(settings: Settings) -> type[Method]:
    return load_method(settings.reference("method"))


def backbone_of(settings: Settings) -> Any:
    """A `Backbone` class, or what makes an ordinary classifier."""
    return BACKBONES.load(settings.reference("backbone"))


def build_model(settings: Settings, known_classes: int) -> Method:
    """A model with fresh weights that depend on the seed alone."""
    backbone_type, method_type = backbone_of(settings), method_of(settings)
    if settings.frozen and method_type.needs_images:
        raise OsrError(f"{settings.method} trains its backbone, which cannot be frozen. Use --recipe fast or paper.")
    defaults = backbone_defaults(backbone_type) | method_type.defaults
    settings = replace(settings, options=defaults | dict(settings.options))
    classes = TURNS * known_classes if settings.rotated else known_classes
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(settings.seed)
        backbone = build_backbone(backbone_type, settings, known_classes)
        with plug_in_failures(method_type, settings.method):
            return method_type(backbone, classes, settings)


def model_code(settings: Settings) -> dict[str, str]:
    return {"method": code_of(method_of(settings)), "backbone": code_of(backbone_of(settings))}


def model_failures(settings: Settings) -> AbstractContextManager[None]:
    """Report an exception in a plug-in of this model with its file and line."""
    return failures_of({settings.backbone: backbone_of(settings), settings.method: method_of(settings)})


def place(model: Method, device: torch.device, precision: str) -> Method:
    model.precision = pick_precision(device, precision)
    if isinstance(model.backbone, OrdinaryBackbone) and not model.backbone.takes_channels_last:
        return model.to(device)
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def for_inference(model: Method) -> Method:
    """A frozen copy that gives the known classes' logits, with batch norms folded and faster layers."""
    model = copy.deepcopy(model).eval().requires_grad_(False)
    for parent, conv_name, norm_name in list(model.backbone.successive_layers()):
        conv, norm = getattr(parent, conv_name), getattr(parent, norm_name)
        if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
            setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
            setattr(parent, norm_name, nn.Identity())
    products.use_in(model.backbone)
    winograd.use_in(model.backbone)
    if model.classes > model.known_classes:
        model.register_forward_hook(_without_rotated_classes)
    return model


def sharing_backbone(model: Method) -> Method:
    """A copy with a head of its own."""
    return copy.deepcopy(model, memo={id(model.backbone): model.backbone})


def _without_rotated_classes(model: Method, _inputs: Any, outputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    logits, features = outputs
    return logits[:, : model.known_classes], features


class _FirstLogits(nn.Module):
    def __init__(self, head: nn.Module, count: int) -> None:
        super().__init__()
        self.head, self.count = head, count

    def forward(self, features: Tensor) -> Tensor:
        return self.head(features)[:, : self.count]


def known_head(model: Method) -> nn.Module | None:
    """A copy of the map from features to the known classes' logits, if the method has one."""
    if not model.head_reads_features:
        return None
    head = copy.deepcopy(model.head)
    if model.classes == model.known_classes:
        return head
    if type(head) is not nn.Linear:
        return _FirstLogits(head, model.known_classes)
    for name, rows in list(head.named_parameters()):
        setattr(head, name, nn.Parameter(rows[: model.known_classes], requires_grad=False))
    head.out_features = model.known_classes
    return head
