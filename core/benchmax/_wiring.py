"""Hands the inner layers what they need from the outer ones, which they must not import."""

from ._bundles import load_bundle
from ._data._locate import read_rows
from ._data._reading import read_examples
from ._kernel._env import Layers
from ._loading._digest import env_digest
from ._loading._make import ADAPTERS, FILE_LOADERS, rebuild
from ._loading._plugins import load_plugins
from ._old_names import accept_old_names
from ._published._finder import accept_published_paths
from .classic._adapter import ClassicEnv
from .classic._base import BaseEnv


def connect_layers() -> None:
    Layers.read_rows, Layers.read_examples = read_rows, read_examples
    Layers.load_plugins, Layers.digest, Layers.rebuild = load_plugins, env_digest, rebuild
    FILE_LOADERS[".bmx"] = load_bundle
    ADAPTERS[BaseEnv] = ClassicEnv
    accept_old_names()
    accept_published_paths()
