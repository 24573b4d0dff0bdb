"""An agent that you already have, with its model calls answered by the run's policy and recorded."""

from ._gateway import Gateway
from ._line import Line

__all__ = ["Gateway", "Line"]
