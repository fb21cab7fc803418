"""What a method provides."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from osrcli.networks.base import Backbone
from osrcli.settings import Settings

Update = Callable[[str, Tensor], None]  # steps the named optimiser on a loss
Step = Callable[[Tensor, Tensor, Update], Tensor]  # (images, labels, update) to the loss that is logged


class Method(nn.Module):
    """A whole classifier: images [N, C, H, W] in [0, 1] to logits [N, K] and features [N, D].

    Most methods override `loss`, and `build_head` if theirs is not linear. Only the backbone runs in mixed
    precision: heads and losses see float32.
    """

    defaults: ClassVar[dict[str, Any]] = {}  # its own `--set` keys, found in `self.options`
    scorer: ClassVar[str] = "mls"  # its paper's score and decision rule
    capturable: ClassVar[bool] = True  # whether a step never waits for the GPU, so can replay as a CUDA graph
    head_reads_features: ClassVar[bool] = True  # whether logits = head(features), which some scorers rely on
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, classes: int, settings: Settings) -> None:
        super().__init__()
        self.backbone, self.classes, self.settings, self.options = backbone, classes, settings, settings.options
        self.precision = torch.float32
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(getattr(settings, name)).view(-1, 1, 1), persistent=False)
        self.head = self.build_head()

    def build_head(self) -> nn.Module:
        return self.backbone.linear_head(self.classes)

    def loss(self, logits: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def step(self, images: Tensor, labels: Tensor, update: Update) -> Tensor:
        """Learn from one batch."""
        logits, features = self(images)
        loss = self.loss(logits, features, labels)
        update("classifier", loss)
        return loss

    def passes(self) -> Sequence[Step]:
        """An epoch is one pass over the training images with each of these."""
        return [self.step]

    def side_optimizers(self) -> dict[str, dict[str, Any]]:
        """Submodules, by name, that the recipe's optimiser leaves alone, each with the arguments of its own Adam."""
        return {}

    def parameters_of(self, optimizer: str) -> list[nn.Parameter]:
        """What a side optimiser trains, or for "classifier" everything else."""
        sides = self.side_optimizers()
        owners = ((name.partition(".")[0], p) for name, p in self.named_parameters() if p.requires_grad)
        return [p for owner, p in owners if (owner if owner in sides else "classifier") == optimizer]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(images)
        return self.head(features), features

    def features(self, images: Tensor) -> Tensor:
        if images.dim() == 2:  # a frozen backbone's features, computed beforehand
            return images
        with self.autocast():
            return self.backbone(self.normalise(images)).float()

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def autocast(self) -> Any:
        return torch.autocast(
            self.mean.device.type, self.precision, self.precision != torch.float32, cache_enabled=False
        )
