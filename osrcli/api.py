"""The Python interface, for notebooks and for the command line. `docs/python.md` has examples."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from osrcli.device import pick_device
from osrcli.errors import OsrError
from osrcli.evaluation.calibration import Calibration, calibrate
from osrcli.evaluation.evaluate import check_options, evaluate
from osrcli.evaluation.passes import Passes
from osrcli.evaluation.predict import Classifier, Verdict
from osrcli.evaluation.stored import open_passes
from osrcli.files import short_hash
from osrcli.metrics import DEFAULT_ACCEPT
from osrcli.outputs import Outputs, check_arrays, provided, training_outputs
from osrcli.protocols.splits import Split
from osrcli.runs import Record, Run
from osrcli.scorers.base import Scorer, linear_head
from osrcli.scorers.choice import Choice, make_scorer
from osrcli.scorers.statistics import Statistics, tensor


def _arrays(**values: ArrayLike | None) -> dict[str, NDArray[Any]]:
    plain = {name: value.detach().cpu() if isinstance(value, torch.Tensor) else value for name, value in values.items()}
    return {name: np.asarray(value) for name, value in plain.items() if value is not None}


class Scorers:
    """Every scorer for one model, given as arrays. Each is fitted when first used, and they share their statistics.

    Training arrays describe known-class training images, unaugmented, and may be memory-mapped.
    """

    def __init__(
        self,
        train_logits: ArrayLike | None = None,
        train_features: ArrayLike | None = None,
        train_labels: ArrayLike | None = None,
        head_weight: ArrayLike | None = None,
        head_bias: ArrayLike | None = None,
        device: str = "auto",
    ) -> None:
        arrays = _arrays(
            train_logits=train_logits,
            train_features=train_features,
            train_labels=train_labels,
            head_weight=head_weight,
            head_bias=head_bias,
        )
        check_arrays(arrays)
        if ("train_logits" in arrays) != ("train_labels" in arrays) or (
            "train_features" in arrays and "train_logits" not in arrays
        ):
            raise OsrError("train_logits and train_labels are both needed to fit a scorer.")
        self._arrays, self._device = arrays, pick_device(device)
        self._fitted: dict[str, Scorer] = {}
        self._head = None
        if "head_weight" in arrays:
            weight, bias = (
                tensor(arrays[key], self._device) if key in arrays else None for key in ("head_weight", "head_bias")
            )
            assert weight is not None
            self._head = linear_head(weight, bias).to(self._device)

    @cached_property
    def _statistics(self) -> Statistics:
        return Statistics(training_outputs(self._arrays), self._device)

    def score(
        self, name: str, logits: ArrayLike, features: ArrayLike | None = None, *, ranking: bool = False, **settings: Any
    ) -> NDArray[np.float64]:
        """Scores [N] from logits [N, K] and features [N, D]. Higher means more known.

        With `ranking`, a probability such as msp comes as its log-odds, which never tie at 1, as in `osr evaluate`.
        """
        test = _arrays(test_logits=logits, test_features=features)
        check_arrays(test | self._arrays, values_of=test)
        scorer = make_scorer(name, settings, self._head)
        scorer.require(provided(test | self._arrays))
        if (key := short_hash(name, scorer.options)) not in self._fitted:
            scorer.state = scorer.fit(self._statistics) if "train" in scorer.needs else {}
            self._fitted[key] = scorer
        outputs = Outputs(test["test_logits"], test.get("test_features"))
        return self._fitted[key].apply(outputs, self._device, ranking=ranking, decide=False).scores


def score(name: str, logits: ArrayLike, features: ArrayLike | None = None, **settings: Any) -> NDArray[np.float64]:
    """`Scorers().score(...)`, for the scorers that need no fitting."""
    return Scorers().score(name, logits, features, **settings)


class LoadedRun:
    """A finished run folder, on a device."""

    def __init__(self, run: Run, data: Path | None, device: torch.device) -> None:
        self.folder, self._data = run, data
        self._passes = cache(partial(open_passes, run, data, device))

    @property
    def classes(self) -> list[str]:
        """The known classes, in label order."""
        return self.folder.known

    @property
    def passes(self) -> Passes:
        return self._passes("none", None)

    def evaluate(
        self,
        scorers: str | Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
        *,
        average: str = "none",
        rule: str = "own",
        precision: str | None = None,
        split: Split | None = None,
    ) -> list[Record]:
        """Score the test images, store the records and return them.

        No scorers means the method's own. No `split` means each of `folder.splits()`, the trials that the run serves.
        """
        check_options(average, rule)
        choice = Choice([scorers] if isinstance(scorers, str) else scorers, settings or {})
        passes = self._passes(average, precision)
        return [
            record
            for each in ([split] if split else self.folder.splits())
            for record in evaluate(passes, each, choice, rule)
        ]

    def calibrate(
        self,
        images: str | Path | None = None,
        accept: float = DEFAULT_ACCEPT,
        scorer: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Calibration:
        """Set and store the threshold that accepts the share `accept` of known images."""
        return calibrate(
            self.passes,
            Choice([scorer] if scorer else [], settings or {}),
            accept,
            None if images is None else Path(images),
        )

    def predict(self, paths: str | Path | Iterable[str | Path]) -> list[Verdict]:
        """A verdict for each image file, and for each image below each folder."""
        return list(Classifier(self.passes).verdicts([paths] if isinstance(paths, str | Path) else list(paths)))

    def export(self, path: str | Path) -> float:
        """Write an ONNX file. Returns the largest difference between its scores and ours on test patterns."""
        from osrcli.evaluation.export import export

        return export(Classifier(open_passes(self.folder, self._data, torch.device("cpu"))), Path(path))


def load_run(path: str | Path, data: str | Path | None = None, device: str = "auto") -> LoadedRun:
    """Open a run folder. `data` defaults to the data folder that the run was made with."""
    run = Run(Path(path))
    if not (run.path / "config.yaml").is_file():
        raise OsrError(f"{path} is not a run folder: it has no config.yaml.")
    if not run.finished:
        raise OsrError("Its training is not finished. Run its osr train command again to resume it.")
    return LoadedRun(run, None if data is None else Path(data), pick_device(device))
