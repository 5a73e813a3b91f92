"""Imports of optional libraries, with an error that says how to get one."""

from importlib import import_module
from typing import Any


def require(module: str, package: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {package}. Run: pip install {package}") from error
