"""The token ids that a model really sampled, joined into trainable sequences."""

from __future__ import annotations

import attrs


@attrs.frozen(kw_only=True)
class Sample:
    """One generation: the whole prompt that the model read, and what it sampled."""

    prompt_ids: list[int]
    output_ids: list[int]
    logprobs: list[float] | None = attrs.field(default=None)

    @logprobs.validator
    def _one_for_each_token(self, _: object, logprobs: list[float] | None) -> None:
        if logprobs is not None and len(logprobs) != len(self.output_ids):
            raise ValueError(f"{len(logprobs)} log-probabilities for {len(self.output_ids)} tokens")


@attrs.frozen(kw_only=True)
class Segment:
    """Turns during which the history only grew.

    `ids` follow `prompt_ids`. `mask` is 1 where the model sampled the token. `logprobs` is 0 elsewhere, or
    None as a whole when any turn came without them.
    """

    prompt_ids: list[int]
    ids: list[int]
    mask: list[int]
    logprobs: list[float] | None = None


def extend(segments: list[Segment], sample: Sample) -> None:
    """Add a turn to the last segment if its prompt continues that segment, else start another."""
    last = segments[-1] if segments else None
    seen = last.prompt_ids + last.ids if last else []
    if last and sample.prompt_ids[: len(seen)] == seen:
        segments.pop()
        between = sample.prompt_ids[len(seen) :]
    else:
        last, between = Segment(prompt_ids=list(sample.prompt_ids), ids=[], mask=[], logprobs=[]), []
    logprobs = None
    if last.logprobs is not None and sample.logprobs is not None:
        logprobs = last.logprobs + [0.0] * len(between) + sample.logprobs
    segments.append(
        Segment(
            prompt_ids=last.prompt_ids,
            ids=last.ids + between + sample.output_ids,
            mask=last.mask + [0] * len(between) + [1] * len(sample.output_ids),
            logprobs=logprobs,
        )
    )
