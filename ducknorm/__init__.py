"""Normalize table columns, check the result, and record whether it helped.

The public names load on first use, so that the command line starts quickly and importing
`TableNormalizer` loads no Prefect, Great Expectations or MLflow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ducknorm.api import run
    from ducknorm.errors import DucknormError, DucknormWarning, InputError
    from ducknorm.normalizer import TableNormalizer

__version__ = "0.1.0"
__all__ = ["DucknormError", "DucknormWarning", "InputError", "TableNormalizer", "run"]

_HOMES = {"run": "api", "TableNormalizer": "normalizer"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ducknorm' has no attribute {name!r}")
    return getattr(import_module(f"ducknorm.{_HOMES.get(name, 'errors')}"), name)
