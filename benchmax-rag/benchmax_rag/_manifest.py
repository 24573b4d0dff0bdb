"""``questions.toml``: which corpus a folder of questions is about, and how it was cut and indexed."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec

import benchmax
from benchmax.utils import read_text

from ._corpus import CHUNK_CHARS

NAME = "questions.toml"


class Manifest(msgspec.Struct, kw_only=True):
    """``corpus`` is relative to the folder. The fields after ``language`` only record how the questions came about."""

    corpus: str
    chunk_chars: int = CHUNK_CHARS
    language: str = "english"
    corpus_digest: str = ""
    model: str = ""
    seed: int = 0
    eval_share: float = 0.0
    linked_share: float = 0.0


def read_manifest(folder: Path) -> Manifest | None:
    if not (path := folder / NAME).is_file():
        return None
    try:
        return msgspec.toml.decode(read_text(path), type=Manifest)
    except msgspec.MsgspecError as error:
        raise benchmax.DataError(f"{path} cannot be read: {error}") from error


def folder_of(data: object) -> Path | None:
    """The folder that ``data`` names, or that holds the file which it names."""
    if not isinstance(data, str | os.PathLike) or not os.path.exists(path := Path(data).expanduser()):
        return None
    return path if path.is_dir() else path.parent if path.stem in ("train", "eval") else None


def corpus_of(manifest: Manifest, folder: Path) -> Path:
    corpus = Path(os.path.normpath(folder.resolve() / manifest.corpus))
    if not corpus.exists():
        raise benchmax.DataError(
            f"The questions in {folder} are about {corpus}, which is not there. Say where it is with -o corpus=PATH."
        )
    return corpus
