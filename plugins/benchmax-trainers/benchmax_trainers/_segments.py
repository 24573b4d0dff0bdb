"""Training on every segment of a rollout, in a trainer that takes one sequence for each.

The segments are laid end to end in one row. A hook on the model then numbers each from 0 and drops the padding mask,
which is how transformers is told that a row holds separate sequences. So no segment attends to another.
"""

from __future__ import annotations

import collections
import itertools
import weakref
from typing import Any

from benchmax import Segment

_REMEMBERED_ROWS = 4096  # More than one process has between two generations, evaluations included.


class SegmentPacker:
    def __init__(self) -> None:
        self._lengths: collections.OrderedDict[int, list[int]] = collections.OrderedDict()
        self._hooked: weakref.WeakSet[Any] = weakref.WeakSet()

    def pack(self, segments: list[Segment], *models: Any) -> Segment:
        """Join the segments into one, which `models` will read as separate sequences."""
        first, *others = segments
        if not others:
            return first
        ids, mask, logprobs = list(first.ids), list(first.mask), list(first.logprobs or ())
        for segment in others:
            ids += segment.prompt_ids + segment.ids
            mask += [0] * len(segment.prompt_ids) + segment.mask
            logprobs += [0.0] * len(segment.prompt_ids) + (segment.logprobs or [])
        self._lengths[hash((*first.prompt_ids, *ids))] = [len(s.prompt_ids) + len(s.ids) for s in segments]
        if len(self._lengths) > _REMEMBERED_ROWS:
            self._lengths.popitem(last=False)
        for model in models:
            if model is not None and model not in self._hooked:
                self._hooked.add(model)
                model.register_forward_pre_hook(self._separate, with_kwargs=True)
        whole = len(logprobs) == len(ids)
        return Segment(prompt_ids=first.prompt_ids, ids=ids, mask=mask, logprobs=logprobs if whole else None)

    def _separate(self, _model: Any, args: Any, inputs: dict[str, Any]) -> Any:
        if inputs.get("labels") is None or inputs.get("attention_mask") is None:  # Generation, not the loss.
            return None
        rows, any_packed = [], False
        for ids, real in zip(inputs["input_ids"].tolist(), inputs["attention_mask"].tolist(), strict=True):
            lengths = self._lengths.get(hash(tuple(itertools.compress(ids, real))))
            any_packed |= lengths is not None
            left = real.index(1) if 1 in real else 0
            runs = [
                left,
                *(lengths or [sum(real)]),
                len(ids) - left - sum(real),
            ]  # Padding is a sequence too.
            rows.append([position for run in runs for position in range(run)])
        if not any_packed:
            return None
        positions = inputs["input_ids"].new_tensor(rows)
        return args, inputs | {"attention_mask": None, "position_ids": positions, "use_cache": False}
