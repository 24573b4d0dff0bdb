"""Excel's rules for arrays, references and LAMBDA, which formualizer follows only in part.

formualizer parses each formula and calculates its ordinary functions. This package decides what they are called
with: which arguments are taken a value at a time, and what a reference or a name stands for.
"""

from . import control, lookups, shapes, summaries  # noqa: F401 - each registers its functions
from .evaluator import Evaluator
from .values import Unsupported

__all__ = ["Evaluator", "Unsupported"]
