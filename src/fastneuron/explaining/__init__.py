"""Why a row got its score."""

from .batches import contributions
from .trace import Explanation, explain

__all__ = ["Explanation", "contributions", "explain"]
