"""Scorers built on the covariance of the training features."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from osrcli.errors import NotApplicableError
from osrcli.scorers.base import Scorer, bias_of, norm, unit
from osrcli.scorers.statistics import Statistics

NEGLIGIBLE = 1e-10  # an eigenvalue below this share of the largest is rounding noise of a dead direction


def whitening(covariance: Tensor) -> Tensor:
    """A matrix A with A A^T equal to the pseudo-inverse, so that Mahalanobis distances become Euclidean."""
    values, vectors = torch.linalg.eigh(covariance)
    alive = values > NEGLIGIBLE * values[-1]
    return vectors[:, alive] / values[alive].sqrt()


def squared_distances(points: Tensor, centres: Tensor) -> Tensor:
    """[N, K] by one matrix product."""
    return (points.square().sum(1, keepdim=True) - 2 * points @ centres.T + centres.square().sum(1)).clamp_min(0)


class Mahalanobis(Scorer):
    """-min_k (f - m_k)^T S^+ (f - m_k), with S pooled over the classes (Lee et al., NeurIPS 2018)."""

    needs = ("features", "train")

    def fit(self, train: Statistics) -> dict[str, Tensor]:
        matrix = train.shared("within whitening", lambda: whitening(train.within))
        return {"mean": train.mean, "whitening": matrix, "centres": (train.class_means - train.mean) @ matrix}

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        return -squared_distances(
            (features - self.state["mean"]) @ self.state["whitening"], self.state["centres"]
        ).amin(1)


class RelativeMahalanobis(Mahalanobis):
    """The same, less the distance under one Gaussian of all the features (Ren et al., 2021)."""

    def fit(self, train: Statistics) -> dict[str, Tensor]:
        return super().fit(train) | {"background": whitening(train.covariance)}

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        return super().score(logits, features) + (
            (features - self.state["mean"]) @ self.state["background"]
        ).square().sum(1)


class NormalisedMahalanobis(Mahalanobis):
    """Mahalanobis on features of unit length: Mahalanobis++ (Mueller and Hein, ICML 2025)."""

    def fit(self, train: Statistics) -> dict[str, Tensor]:
        means = train.unit_means
        matrix = whitening(train.scatter(lambda rows, features: unit(features) - means[train.labels[rows]]))
        return {"mean": means.mean(0), "whitening": matrix, "centres": (means - means.mean(0)) @ matrix}

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        return super().score(logits, unit(features))


class Vim(Scorer):
    """E(l) - a r(f), where r is the length of f - o outside its principal subspace (Wang et al., CVPR 2022).

    The origin is o = -W^+ b, and a matches the mean r to the mean top logit. `dimension` 0 means half of D.
    """

    defaults: ClassVar[dict[str, Any]] = {"dimension": 0}
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"dimension": (0, 1e6)}
    needs = ("features", "linear", "train")

    def fit(self, train: Statistics) -> dict[str, Tensor]:
        origin = -torch.linalg.pinv(self.head.weight) @ bias_of(self.head)
        offset = train.mean - origin
        values, vectors = torch.linalg.eigh(train.covariance + offset.outer(offset))
        dimension, rank = self.options["dimension"] or len(values) // 2, int((values > NEGLIGIBLE * values[-1]).sum())
        if dimension >= rank:
            raise NotApplicableError(
                f"vim's subspace of {dimension} dimensions leaves nothing of the {rank} that the training features "
                f"span. Use --set vim.dimension={rank // 2}."
            )
        outside = vectors[:, : len(values) - dimension].contiguous()
        lengths = torch.cat([norm((features - origin) @ outside) for _, features in train.chunks(train.features)])
        return {"origin": origin, "outside": outside, "scale": train.top[0].mean() / lengths.mean()}

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        return logits.logsumexp(1) - self.state["scale"] * norm(
            (features - self.state["origin"]) @ self.state["outside"]
        )
