"""`benchmax train`, token-exact rollouts, and exports for training.

The adapters are the modules `trl`, `verl`, `skyrl` and `verifiers` of this package. Each needs its trainer.
"""

from ._export import Exported, export_env, export_run
from ._host import shutdown
from ._local import LocalModel
from ._policy import TokenPolicy
from ._samplers import Part, Sampler
from ._sft import check_sft
from ._vllm import VLLMModel

__all__ = [
    "Exported",
    "LocalModel",
    "Part",
    "Sampler",
    "TokenPolicy",
    "VLLMModel",
    "check_sft",
    "export_env",
    "export_run",
    "shutdown",
]
