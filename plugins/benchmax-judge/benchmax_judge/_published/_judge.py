"""The published `Judge` and `Rubric`, and the questions that the helpers put to a judge."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import attrs
from benchmax.envs import RolloutFailure

import benchmax
import benchmax_judge
from benchmax_judge import _prompts
from benchmax_judge._asking import Asker, Question
from benchmax_judge._errors import Filtered, describe, is_number, raise_own_cause, with_outage
from benchmax_judge._published._clients import _settings
from benchmax_judge._reply import Json, _split
from benchmax_judge._rubric import allowed_score

T = TypeVar("T")
RubricPolarity = Literal["positive", "negative"]


class JudgeError(RolloutFailure, benchmax_judge.JudgeError):
    def __init__(self, message: str) -> None:
        super().__init__("judge_error", message)


@dataclasses.dataclass(frozen=True)
class Rubric:
    title: str
    description: str
    polarity: RubricPolarity = "positive"
    score_map: Mapping[float, str] | None = None

    def __post_init__(self) -> None:
        self._ours()

    def _ours(self) -> benchmax_judge.Rubric:
        scores = self.score_map or (0, 1)
        return benchmax_judge.Rubric(self.title, self.description, polarity=self.polarity, scores=scores)

    @property
    def allowed_scores(self) -> tuple[float, ...]:
        return tuple(map(float, self._ours().scores))

    def reward_for(self, raw_score: float) -> float:
        """Return 0 for the worst score and 1 for the best."""
        return self._ours().reward(allowed_score(self._ours(), raw_score)) + (self.polarity == "negative")


@dataclasses.dataclass(frozen=True)
class Judge:
    model: str
    base_url: str
    auth: Any
    timeout: float | None = 60.0
    max_retries: int = 3
    auth_attempts: int = 3

    @functools.cached_property
    def _asker(self) -> Asker:
        settings = _settings(model=self.model, base_url=self.base_url, auth=self.auth, request_id="judge")
        settings |= {"max_retries": self.max_retries} | ({} if self.auth else {"auth": None})
        return benchmax_judge.Judge(
            **settings, timeout_seconds=self.timeout or 600, max_concurrency=64
        )._asker

    async def request_json(
        self, prompt: str, *, request_id: str, temperature: float = 0.0, max_tokens: int | None = None
    ) -> tuple[dict[str, Any], str]:
        """Send the author's own prompt. Return the first JSON object of the reply, and the reply."""
        import openai

        sampling: dict[str, Any] = {"temperature": temperature} | (
            {"max_tokens": max_tokens} if max_tokens else {}
        )
        try:
            async with self._asker.connection.slot() as client:
                completion = await client.chat.completions.create(
                    model=self.model, messages=[{"role": "user", "content": prompt}], **sampling
                )
        except openai.APIError as error:
            raise_own_cause(error)
            raise with_outage(JudgeError(f"{self._asker.label} failed: {describe(error)}"), error) from None
        reply = "".join(choice.message.content or "" for choice in completion.choices[:1]).strip()
        if not (objects := _split(reply)[0]):
            raise JudgeError(f"{self._asker.label} sent no JSON object: {reply[:200]!r}.")
        return objects[0][0], reply


@attrs.define(kw_only=True)
class _AskerOfOwnJudge(Asker):
    """Asks an author's judge that has a `request_json` of its own."""

    judge: Any

    async def _complete(self, instructions: str, shown: str, schema: Json, keep: Any) -> tuple[str, None]:
        verdict, _ = await self.judge.request_json(f"{instructions}\n\n{shown}", request_id="judge")
        return json.dumps(verdict), None


async def ask(judge: Any, instructions: str, document: Json, read: Callable[[Json], T], **fields: Json) -> T:
    """Return what `read` makes of a verdict with these fields. If it raises ValueError, the judge is asked again."""
    if getattr(judge.request_json, "__func__", None) is Judge.request_json:
        asker = judge._asker
    else:
        unconnected: Any = None
        asker = _AskerOfOwnJudge(
            judge=judge,
            connection=unconnected,
            label="The judge",
            body={},
            max_input_chars=48_000,
            attempts=1,
        )
    schema, key = _prompts.schema(**fields), next(iter(fields))
    question = Question(instructions=instructions, document=document, schema=schema, key=key, read=read)
    try:
        return await asker.ask(question, ())
    except benchmax_judge.JudgeError as error:
        # Rewards often catch this and give 0. The rollout's log then still tells why.
        benchmax.log_env(error)
        if isinstance(error, Filtered | JudgeError):
            raise
        failure = JudgeError(str(error))
        failure.outage = getattr(error, "outage", None)
        raise failure from error


async def ask_score(
    judge: Any, rubric: Rubric, question: str, response: str, ground_truth: Any, *, any_number: bool = False
) -> Json:
    """Return the `score` and `reasoning`. With `any_number`, a score need not be one of the rubric's."""
    ours = rubric._ours()

    def read(verdict: Json) -> Json:
        score = verdict["score"]
        score = float(score) if any_number and is_number(score) else allowed_score(ours, score)
        return {"score": score, "reasoning": str(verdict.get("reasoning", ""))}

    async def score_of(text: str) -> Json:
        reference = {"reference": str(ground_truth)} if str(ground_truth or "").strip() else {}
        document = {"criterion": rubric.title, "task": question, **reference, "response": text}
        scores = {"type": "number", "enum": list(ours.scores)}
        return await ask(judge, _prompts.score(ours), document, read, score=scores)

    try:
        return await score_of(response)
    except Filtered:
        await score_of("(withheld)")  # If this is refused too, the task is to blame and not the model.
        return {"score": ours.worst, "reasoning": "The judge's content filter refused the response."}


async def ask_ranking(judge: Any, rubric: Rubric, question: str, responses: Sequence[str]) -> Json:
    """Return the `ranking`, as tiers of indices from best to worst, and the `reasoning`."""
    aim = "best show this quality" if rubric.polarity == "positive" else "least show this flaw"
    instructions = [
        f'You rank the "responses" to a "task". First come those that {aim}: {rubric.description}',
        _prompts._DATA,
        _prompts._form(
            '"ranking", a list of tiers from best to worst. A tier lists the "index" of equal responses'
        ),
    ]

    def read(verdict: Json) -> Json:
        ranking = verdict["ranking"] if isinstance(verdict["ranking"], list) else []
        tiers = [tier if isinstance(tier, list) else [tier] for tier in ranking if tier != []]
        if sorted(repr(index) for tier in tiers for index in tier) != sorted(
            map(repr, range(len(responses)))
        ):
            raise ValueError(f"the ranking must hold each index from 0 to {len(responses) - 1} once")
        return {"ranking": tiers, "reasoning": str(verdict.get("reasoning", ""))}

    document = {"criterion": rubric.title, "task": question, "responses": numbered(responses)}
    tiers = {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}}
    return await ask(judge, "\n\n".join(instructions), document, read, ranking=tiers)


def numbered(responses: Sequence[str]) -> list[Json]:
    return [{"index": index, "response": text} for index, text in enumerate(responses)]
