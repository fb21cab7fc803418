"""Scorers built on the covariance of the training features."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from osrcli.errors import NotApplicableError
from osrcli.runtime.products import product
from osrcli.scorers.base import Scorer, bias_of, norm, unit
from osrcli.scorers.statistics import Statistics
from osrcli.scorers.tensors import tensor

# Variances below these shares of the mean squared feature are rounding noise of float32 sums, and of float32 values
DEAD_FEATURE, DEAD_DIRECTION = 1e-10, 1e-12
MAX_INFLATION = 1e5  # the trace of the inverse correlation matrix, up to which float32 sums are exact enough
# With fewer samples than this for each feature, the inverse of a sample covariance is over 1.5 times too large on
# average, and most of all in the directions that were sampled worst
PLENTY_PER_FEATURE = 3
MAX_MIXTURE_VALUES = 2**27  # 1 GB in float64

Covariance = Callable[[torch.dtype], Tensor]  # [D, D], from sums in the given type


def whitening(covariance: Covariance, dtype: torch.dtype, mean_square: Tensor | float) -> Tensor:
    """A matrix A [rank, D] with A^T A equal to the pseudo-inverse, so that Mahalanobis distances become Euclidean.

    A covariance summed in `dtype` and a Cholesky factor serve unless the living features are nearly dependent.
    Then it is summed again in float64, and its eigenvectors give the pseudo-inverse.
    """
    matrix = covariance(dtype)
    alive = matrix.diagonal() > DEAD_FEATURE * mean_square
    sd = matrix.diagonal()[alive].sqrt()
    factor, failed = torch.linalg.cholesky_ex(matrix[alive][:, alive] / sd / sd[:, None])
    inverse = torch.linalg.solve_triangular(factor, torch.diag(torch.ones_like(sd)), upper=False)
    if not failed and inverse.square().sum() < MAX_INFLATION:
        result = matrix.new_zeros(len(sd), len(matrix))
        result[:, alive] = inverse / sd
        return result.to(dtype)
    values, vectors = torch.linalg.eigh(covariance(torch.float64))
    alive = values > DEAD_DIRECTION * mean_square
    return (vectors[:, alive] / values[alive].sqrt()).T.contiguous()


def squared_distances(points: Tensor, centres: Tensor) -> Tensor:
    """[N, K] by one matrix product."""
    lengths = torch.linalg.vector_norm(points, dim=1, keepdim=True).square()
    return torch.addmm(lengths + centres.square().sum(1), points, centres.T, alpha=-2).clamp_min(0)


def shrunk(covariance: Tensor, freedom: int) -> Tensor:
    """Moved towards its mean variance times the identity, by the oracle approximating shrinkage (OAS).

    This is Chen et al.'s (IEEE Trans. Signal Processing 2010) weight as scikit-learn has it, for wide matrices.
    """
    width, trace, squares = len(covariance), covariance.trace(), covariance.square().sum()
    anisotropy = (squares - trace.square() / width).clamp_min(0)
    weight = ((squares + trace.square()) / ((freedom + 1) * anisotropy)).clamp_max(1)
    return towards_identity(covariance, weight)


def towards_identity(covariance: Tensor, weight: Tensor | float) -> Tensor:
    result = (1 - weight) * covariance
    result.diagonal().add_(weight * covariance.trace() / len(covariance))
    return result


class Mahalanobis(Scorer):
    """-min_k (f - m_k)^T S^+ (f - m_k), with S pooled over the classes (Lee et al., NeurIPS 2018).

    S is shrunk when the samples are few.
    """

    version = 2
    needs = ("features", "train")

    def fit(self, train: Statistics) -> dict[str, Tensor]:
        within = self._estimate(train, train.within, train.mean_square)
        matrix = train.shared("whitening", lambda: whitening(within, train.dtype, train.mean_square))
        return self._state(train, train.class_means(matrix.dtype), matrix)

    def _estimate(self, train: Statistics, within: Covariance, mean_square: Tensor | float) -> Covariance:
        """The sample covariance within classes where samples are plentiful, and otherwise its shrunk form."""
        count, width = train.features.shape
        freedom = count - train.classes  # each class mean uses one sample up
        if train.stands_for - train.classes >= PLENTY_PER_FEATURE * width:
            return within
        sample_covariance = self._varying(train, within, mean_square)
        return lambda _dtype: shrunk(sample_covariance, freedom)

    def _varying(self, train: Statistics, within: Covariance, mean_square: Tensor | float) -> Tensor:
        sample_covariance, count = within(train.dtype), len(train.labels)
        if sample_covariance.diagonal().mean() <= DEAD_FEATURE * mean_square:
            raise NotApplicableError(
                f"{self.name} needs training features that vary within a class, and these {count} samples of "
                f"{train.classes} classes do not. Add samples, or choose another scorer, such as cosine."
            )
        return sample_covariance

    def _state(self, train: Statistics, class_means: Tensor, matrix: Tensor) -> dict[str, Tensor]:
        mean = train.pooled(class_means)
        return {"mean": mean, "whitening": matrix, "centres": (class_means - mean) @ matrix.double().T}

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        whitened = product(features - self.state["mean"], self.state["whitening"]).double()
        return -squared_distances(whitened, self.state["centres"]).amin(1)


class RelativeMahalanobis(Mahalanobis):
    """The same, less the distance under one Gaussian of all the features (Ren et al., 2021).

    Its covariance is S plus that of the class means. Shrunk on its own, it would differ from S in directions that do
    not tell classes apart, and the two distances would no longer cancel there.
    """

    def fit(self, train: Statistics) -> dict[str, Tensor]:
        within = self._estimate(train, train.within, train.mean_square)
        background = whitening(lambda dtype: within(dtype) + train.between(dtype), train.dtype, train.mean_square)
        return super().fit(train) | {"background": background}

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        background = product(features - self.state["mean"], self.state["background"]).double()
        return super().score(logits, features) + norm(background).square()


class NormalisedMahalanobis(Mahalanobis):
    """Mahalanobis on features of unit length: Mahalanobis++ (Mueller and Hein, ICML 2025)."""

    def fit(self, train: Statistics) -> dict[str, Tensor]:
        def within(dtype: torch.dtype) -> Tensor:
            return train.scatter(train.unit_means(dtype), dtype, unit)

        mean_square = 1 / train.features.shape[1]
        matrix = whitening(self._estimate(train, within, mean_square), train.dtype, mean_square)
        return self._state(train, train.unit_means(matrix.dtype), matrix)

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        return super().score(logits, unit(features))


class ShrunkMahalanobis(NormalisedMahalanobis):
    """Mahalanobis++ whose covariance is always shrunk by the same weight.

    A weight that is estimated from the number of samples is too small where many of them are near-copies, and it
    changes the scale of the scores between a fold and the whole.
    """

    version = 1
    defaults: ClassVar[dict[str, Any]] = {"shrinkage": 0.7}
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"shrinkage": (0, 1)}

    def _estimate(self, train: Statistics, within: Covariance, mean_square: Tensor | float) -> Covariance:
        covariance = towards_identity(self._varying(train, within, mean_square), self.options["shrinkage"])
        return lambda _dtype: covariance


class Gmm(Scorer):
    """The log-density of f under a mixture with one Gaussian for each class, but for a constant.

    Each has its own covariance, which is shrunk when its samples are few, plus `ridge` times its mean variance.
    """

    defaults: ClassVar[dict[str, Any]] = {"ridge": 1e-6}
    needs = ("features", "train")

    def fit(self, train: Statistics) -> dict[str, Tensor]:
        width = train.features.shape[1]
        if train.classes * width**2 > MAX_MIXTURE_VALUES or train.counts.min() < 3:
            raise NotApplicableError(
                f"gmm needs 3 samples of each class, and at most {MAX_MIXTURE_VALUES:,} values in its {train.classes} "
                f"covariances of {width} features. Use mahalanobis, which has one."
            )
        means, labels, matrices = train.class_means(train.dtype), train.labels.cpu().numpy(), []
        for label, count in enumerate(train.counts.tolist()):
            offsets = tensor(train.features[labels == label], train.device) - means[label]
            covariance = offsets.T @ offsets / count
            if count * train.stands_for / len(labels) - 1 < PLENTY_PER_FEATURE * width:
                covariance = shrunk(covariance, count - 1)
            covariance.diagonal().add_(self.options["ridge"] * covariance.diagonal().mean())
            factor, failed = torch.linalg.cholesky_ex(covariance)
            if failed:
                raise NotApplicableError(f"gmm needs features that vary within a class, and class {label}'s do not.")
            inverse = torch.linalg.solve_triangular(factor, torch.diag(torch.ones_like(means[0])), upper=False)
            matrices.append(inverse.to(train.dtype))
        whitenings = torch.stack(matrices)
        log_peaks = (train.counts / len(labels)).log() + whitenings.diagonal(dim1=1, dim2=2).double().log().sum(1)
        return {"means": means, "whitenings": whitenings, "log_peaks": log_peaks}

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        classes = zip(self.state["means"], self.state["whitenings"], strict=True)
        distances = [product(features - mean, matrix).square().sum(1) for mean, matrix in classes]
        return (self.state["log_peaks"] - torch.stack(distances, dim=1) / 2).logsumexp(1)


class Vim(Scorer):
    """E(l) - a r(f), where r is the length of f - o outside its principal subspace (Wang et al., CVPR 2022).

    The origin is o = -W^+ b, and a matches the mean r to the mean top logit. `dimension` 0 means half of D.
    """

    defaults: ClassVar[dict[str, Any]] = {"dimension": 0}
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"dimension": (0, 1e6)}
    needs = ("features", "linear", "train")

    def fit(self, train: Statistics) -> dict[str, Tensor]:
        origin = -torch.linalg.pinv(self.head.weight) @ bias_of(self.head)
        offset = train.pooled(train.class_means(train.dtype)) - origin
        covariance = train.covariance(train.dtype)
        values, vectors = torch.linalg.eigh(covariance + offset.outer(offset))
        rounding = 100 * torch.finfo(torch.float32).eps * covariance.diagonal().mean()
        rank = int((values > rounding).sum())
        dimension = self.options["dimension"] or len(values) // 2
        if dimension >= rank:
            raise NotApplicableError(
                f"vim's subspace of {dimension} dimensions leaves nothing of the {rank} that the training features "
                f"span. Use --set vim.dimension={rank // 2}."
            )
        outside = vectors[:, : len(values) - dimension].T.to(train.dtype).contiguous()
        start = origin.to(train.dtype)
        lengths = torch.cat([norm(product(features - start, outside)) for _, features in train.blocks(train.dtype)])
        return {"origin": origin, "outside": outside, "scale": train.top[0].mean() / lengths.double().mean()}

    def score(self, logits: Tensor, features: Tensor) -> Tensor:
        residual = product(features - self.state["origin"], self.state["outside"]).double()
        return logits.logsumexp(1) - self.state["scale"] * norm(residual)
