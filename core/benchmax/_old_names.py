"""Makes the private modules of 0.1.0 importable, because its pickles and bundles name them."""

import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

_LAYERS = {
    "_kernel": "_answer _env _errors _records _rollout _spec _tokens _tools _tracking",
    "_models": "_auth _endpoint _policies",
    "_loading": "_make",
    "_builtin": "_mixture _qa",
}
_MOVED = {
    f"benchmax.{name}": f"benchmax.{layer}.{name}" for layer in _LAYERS for name in _LAYERS[layer].split()
}
_MOVED["benchmax._policies"] += " benchmax._kernel._players"
_MOVED |= {
    "benchmax._cache": "benchmax._data._cache",
    "benchmax._json": "benchmax._plumbing._json",
    "benchmax._calls": "benchmax._kernel._tool_calls benchmax._models._text_tools",
    "benchmax._matching": "benchmax._answers._normalizing",
    "benchmax._runs._elsewhere": "benchmax._runs._tracker_split",
    "benchmax._sources": "",
    "benchmax._sources._locate": "benchmax._data._locate",
    "benchmax._sources._text": "benchmax._data._text",
}


class _OldNames(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        for home in map(importlib.import_module, _MOVED[module.__name__].split()):
            vars(module).update(item for item in vars(home).items() if not item[0].startswith("__"))


def accept_old_names() -> None:
    sys.meta_path.append(_OldNames())
