"""One ONNX file that holds the normalisation, the model, the scorer, the threshold and the class names."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from osrcli.data.decode import Preprocessing
from osrcli.errors import OsrError
from osrcli.evaluation.predict import Classifier
from osrcli.runtime.files import atomic

MAX_BYTES = 2**31  # of one protobuf message
TOLERANCE = 1e-4


def export(classifier: Classifier, path: Path) -> float:
    """Write the file, once onnxruntime has reproduced our scores on test patterns. Returns the largest difference."""
    name, prepare = classifier.scorer.name, Preprocessing.of(classifier.model.settings)
    other = f"Choose another with: osr calibrate {classifier.run.name} --scorer mls"
    if not classifier.scorer.exportable:
        raise OsrError(
            f"The scorer {name} cannot be exported: ONNX lacks the gradients or eigenvectors that it needs. {other}"
        )
    tensors = [*classifier.state_dict().values(), *classifier.scorer.state.values()]
    if sum(tensor.nbytes for tensor in tensors) >= MAX_BYTES:
        raise OsrError(f"The model and the state of {name} pass the 2 GB limit of one ONNX file. {other}")
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError:
        raise OsrError('Export needs the ONNX extra. In the osr source folder run: pip install ".[onnx]"') from None
    patterns = prepare.patterns(5)
    try:
        with _quiet_exporter():
            program = torch.onnx.export(
                classifier.eval(),
                (torch.from_numpy(patterns[:2]),),
                input_names=["images"],
                output_names=["label", "nearest", "score"],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        about = {
            "classes": classifier.run.known,
            "scorer": name,
            "threshold": classifier.calibration.threshold,
            **asdict(prepare),
        }
        levels = {"accept": classifier.calibration.accept, "reject": classifier.calibration.reject}
        program.model.metadata_props["osr"] = json.dumps(about | levels)
        content = program.model_proto.SerializeToString()
        scores = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]).run(
            ["score"], {"images": patterns}
        )[0]
    except Exception as error:  # the exporter and the runtime each have their own kinds
        reason = str(error).strip().partition("\n")[0]
        if "invalid dimensions for input" in reason:
            other = "Its code fixes the size of the batch, as len(x) does. Write x.size(0)."
        raise OsrError(
            f"{classifier.model.settings.backbone} with the scorer {name} cannot be exported ({reason}). {other}"
        ) from error
    with torch.no_grad():
        expected = classifier(torch.from_numpy(patterns))[2].numpy()
    if not np.allclose(scores, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise OsrError(
            f"The scorer {name} cannot be exported: ONNX gives scores up to {np.abs(scores - expected).max():.2g} "
            f"away. {other}"
        )
    with atomic(path) as temporary:
        temporary.write_bytes(content)
    return float(np.abs(scores - expected).max())


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
