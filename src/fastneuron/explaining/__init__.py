"""Why a row got its score."""

from .shares import contributions
from .trace import Explanation, explain

__all__ = ["Explanation", "contributions", "explain"]
