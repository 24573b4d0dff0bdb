"""What `create_dataset` returns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Generic

from ..._data._locate import read_rows
from ..._kernel._errors import DataError
from ._types import Example, JsonRow, Payload


class Dataset(Generic[Payload]):
    def __init__(self, examples: Iterable[Example[Payload]]) -> None:
        self._examples = tuple(examples)

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> Example[Payload]:
        return self._examples[index]

    def __iter__(self) -> Iterator[Example[Payload]]:
        return iter(self._examples)


class JsonlDataset(Dataset[Payload]):
    def __init__(
        self,
        path: str | Path,
        *,
        row_to_example: Callable[[JsonRow], Example[Payload]],
        max_examples: int | None = None,
    ) -> None:
        if not Path(path).is_file():
            raise FileNotFoundError(f"There is no file {path}")
        examples = []
        for row in itertools.islice(read_rows(path), validate_max_examples(max_examples)):
            try:
                examples.append(row_to_example(dict(row)))
            except Exception as error:
                raise DataError(f"{getattr(row, 'origin', path)}: row_to_example raised {error!r}") from error
        super().__init__(examples)


def validate_max_examples(max_examples: int | None) -> int | None:
    if max_examples is not None and (type(max_examples) is not int or max_examples < 1):
        raise ValueError(f"max_examples is None or a whole number from 1 up, not {max_examples!r}.")
    return max_examples


def resolve_dataset_path(base_dir: Path, relative_path: str) -> Path:
    folder = Path(base_dir).expanduser().resolve()
    path = (folder / relative_path).resolve()
    if not path.is_relative_to(folder):
        raise ValueError(f"{relative_path} is outside the data's folder. Name that with --data.")
    return path
