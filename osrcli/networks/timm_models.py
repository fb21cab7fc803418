"""Any timm model as a backbone, named `timm:<name>`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import timm
import torch
from timm.data import ImageNetInfo, infer_imagenet_subset
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn

from osrcli.errors import OsrError, first_few, unknown_name
from osrcli.networks.base import Backbone
from osrcli.networks.strides import drop_idle_strides
from osrcli.runtime.terminal import warn
from osrcli.settings import Settings

CROP_MODES = ("center", "squash", "border")
LAYERS = "backbone.layers."  # what our names have before timm's


def _config(backbone: str) -> Any:
    name = backbone.removeprefix("timm:")
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:
        raise unknown_name("timm model", name, timm.list_pretrained(name.split(".")[0] + ".*")) from None
    if config is None:
        raise OsrError(
            f"{str(unknown_name('timm model', name, timm.list_models())).partition(' Choose')[0]} See "
            "timm.list_models()."
        )
    return config


def _drop_idle_tokens(network: nn.Module) -> None:
    """If the features are the class token, the last perceptron can skip the others: a twentieth of the work."""
    if type(network) is VisionTransformer and network.global_pool == "token" and type(network.blocks[-1]) is Block:
        network.blocks[-1].mlp.register_forward_pre_hook(_class_token_only)


def _class_token_only(perceptron: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][:, :1]


class TimmBackbone(Backbone):
    """The features are those that enter the model's own classifier."""

    defaults: ClassVar[dict[str, Any]] = {"crop_mode": "center"}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if (mode := settings.options.get("crop_mode", "center")) not in CROP_MODES:
            raise unknown_name("crop_mode", mode, CROP_MODES)
        self.settings, self.config = settings, _config(settings.backbone)
        self.layers = self._create(num_classes=0).eval()
        _drop_idle_tokens(self.layers)
        try:
            self.width = drop_idle_strides(self.layers, settings).shape[1]
        except (RuntimeError, AssertionError):
            raise OsrError(
                f"{settings.backbone} cannot take {settings.side} px images. "
                f"Add --set side={self.config.input_size[1]}."
            ) from None

    @classmethod
    def preprocessing(cls, name: str) -> dict[str, Any]:
        config = _config(name)
        squeezes_whole_image = config.crop_mode == "squash" and config.crop_pct == 1  # as crop 0 does
        return {
            "side": config.input_size[1],
            "channels": config.input_size[0],
            "crop": 0.0 if squeezes_whole_image else min(1.0, config.crop_pct),
            "crop_mode": "center" if squeezes_whole_image else config.crop_mode,
            "interpolation": config.interpolation,
            "mean": config.mean,
            "std": config.std,
        }

    def _create(self, **arguments: Any) -> nn.Module:
        size: dict[str, Any] = {"img_size": self.settings.side} if self.config.fixed_input_size else {}
        return timm.create_model(
            self.settings.backbone.removeprefix("timm:"), in_chans=self.settings.channels, **size, **arguments
        )

    def _download(self, **arguments: Any) -> Any:
        try:
            return self._create(pretrained=True, **arguments)
        except Exception as error:  # the hub client has many kinds for no network, no access and no such file
            reason = str(error).strip().partition("\n")[0]
            raise OsrError(
                f"The pretrained weights of {self.name} could not be fetched ({reason}). Download model.safetensors "
                f"from https://huggingface.co/{self.config.hf_hub_id or 'timm'} and give it with --set weights=FILE "
                "(for osr import, --weights FILE), or train from scratch with --recipe fast."
            ) from error

    def successive_layers(self) -> Iterator[tuple[nn.Module, str, str]]:
        yield from super().successive_layers()
        convolutions_of = {ResNet: 1, BasicBlock: 2, Bottleneck: 3}
        for module in self.modules():
            for number in range(1, convolutions_of.get(type(module), 0) + 1):
                yield module, f"conv{number}", f"bn{number}"

    def load_pretrained(self) -> None:
        self.layers.load_state_dict(self._download(num_classes=0).state_dict())

    def pretraining(self) -> str:
        architecture = self.name.removeprefix("timm:").partition(".")[0]
        return f"{architecture}.{self.config.tag}"

    def pretrained_head(self, known: Sequence[str]) -> nn.Linear:
        """Load the published classifier, and return the rows of its head that belong to the known wnids."""
        whole = self._download().eval()
        subset = infer_imagenet_subset(whole)
        rows = {wnid: row for row, wnid in enumerate(ImageNetInfo(subset).label_names())} if subset else {}
        if missing := [name for name in known if name not in rows]:
            raise OsrError(
                f"{self.settings.backbone} has no output for {first_few(missing)}. "
                "Known classes must be wnids of its head. To train a head, use osr train --recipe frozen."
            )
        classifier, head = whole.get_classifier(), nn.Linear(self.width, len(known))
        if not isinstance(classifier, nn.Linear | nn.Conv2d) or classifier.weight[0].numel() != self.width:
            raise OsrError(
                f"The head of {self.settings.backbone} is not one linear layer. "
                "Choose another model, or use osr import --outputs."
            )
        chosen = [rows[name] for name in known]
        head.load_state_dict(
            {
                "weight": classifier.weight.flatten(1)[chosen],
                "bias": torch.zeros(len(known)) if classifier.bias is None else classifier.bias[chosen],
            }
        )
        whole.reset_classifier(0)
        self.layers.load_state_dict(whole.state_dict())
        return head

    def rename(self, key: str) -> str | None:
        classifier = re.escape(str(self.config.classifier))
        if match := re.fullmatch(rf"{classifier}\.(weight|bias)", key):
            return f"head.{match[1]}"
        return LAYERS + key

    def resized(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """timm's own filter resamples them, as for a download. DINOv2's position embeddings are for 518 px."""
        own = self.layers.state_dict()
        given = {key: tensors.get(LAYERS + key, tensor) for key, tensor in own.items()}
        misshapen = [key for key, tensor in own.items() if given[key].shape != tensor.shape]
        if not misshapen:
            return {}
        try:
            source = {"state_dict": given, "num_classes": 0}
            filtered = self._create(pretrained=True, pretrained_cfg_overlay=source, num_classes=0).state_dict()
        except Exception:  # weights of another network fail in many ways, and the caller names what does not fit
            return {}
        warn(f"timm resized {first_few(misshapen, 3)} of these weights for {self.name} at {self.settings.side} px.")
        return {LAYERS + key: filtered[key] for key in misshapen}
