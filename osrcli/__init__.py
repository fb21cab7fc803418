"""Open-set recognition: scores from arrays, metrics from scores, and run folders. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from osrcli.api import LoadedRun, Scorers, load_run, score
    from osrcli.errors import OsrError
    from osrcli.metrics import conformal_threshold, open_set_metrics

__version__ = "0.1.0"
__all__ = ["LoadedRun", "OsrError", "Scorers", "conformal_threshold", "load_run", "open_set_metrics", "score"]
_WITHOUT_TORCH = {"OsrError": "errors", "conformal_threshold": "metrics", "open_set_metrics": "metrics"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'osrcli' has no attribute '{name}'")
    return getattr(import_module(f"osrcli.{_WITHOUT_TORCH.get(name, 'api')}"), name)
