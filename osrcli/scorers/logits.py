"""Scorers of the logits l alone, with p = softmax(l)."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from osrcli.scorers.base import Scorer


def top_log_odds(logits: Tensor) -> Tensor:
    """log(p / (1 - p)) of the top class. Unlike p it never rounds to a tie."""
    top, index = logits.max(1, keepdim=True)
    return top[:, 0] - logits.scatter(1, index, -torch.inf).logsumexp(1)


class MaxLogit(Scorer):
    """max l (Vaze et al., ICLR 2022)."""

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        return logits.amax(1)


class MaxProbability(Scorer):
    """max p (Hendrycks and Gimpel, ICLR 2017), ranked by its log-odds."""

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        return self.ranking(logits, features).sigmoid()

    def ranking(self, logits: Tensor, features: Tensor) -> Tensor:
        return top_log_odds(logits)


class Energy(Scorer):
    """T log sum exp(l / T) (Liu et al., NeurIPS 2020)."""

    defaults: ClassVar[dict[str, Any]] = {"temperature": 1.0}

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        return self.options["temperature"] * (logits / self.options["temperature"]).logsumexp(1)
