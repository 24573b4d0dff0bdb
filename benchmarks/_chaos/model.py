"""An OpenAI-compatible model that misbehaves in every way we know of, and keeps its own account of what it did.

Each conversation draws a mood at its first turn. Honest ones replay the reference player's episode through passing
faults, doomed ones do so until an outage on their second turn, and garbled ones send nonsense. Every reply carries its
conversation's number in a field of the server's own, so a stored rollout can be held against the account.
"""

import asyncio
import dataclasses
import itertools
import json
import random
import re

from aiohttp import web

MOODS = {"honest": 65, "garbled": 30, "doomed": 5}
USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "cost": 0.001}
FAILURE = "failure"
CONTEXT_TOKENS = 2048
ODD_TEXT = [
    "",
    "\0\ud83d",
    "9" * 5000,
    "'; DROP TABLE x; --",
    "9^9^9^9",
    "../" * 40,
    "while True: pass",
    "<answer>" * 9999,
]
ODD_ARGUMENTS = ["[1]", "null", '{"city":', '"{}"', '{"rollout_id": 1}', "[" * 5000]
ORDINARY_ENDINGS = ["stop", "tool_calls", "eos_token", "end_turn", None]
STOP_REASONS = {
    "length": "output_exceeded",
    "model_length": "context_exceeded",
    "model_context_window_exceeded": "context_exceeded",
    "content_filter": "content_filter",
    "repetition": "repetition",
}
OVERFLOWS = [
    "over the maximum context length",
    "The input token count exceeds the maximum number of tokens allowed",
    "input length and `max_tokens` exceed context limit",
    "Input tokens exceed the configured limit",
]
FAILED_ENDINGS = ["insufficient_system_resource", "network_error", "unheard_of"]
FAULTS = ["500", "429", "hang", "reset", "cut off", "garbage", "error in 200", *FAILED_ENDINGS]
OWN_FIELDS = {"reasoning_content": "", "thinking_blocks": [{"type": "thinking", "signature": "s"}]}


@dataclasses.dataclass
class Account:
    """One conversation. `last` is what its latest request met: FAILURE, the stop reason that is due, or None."""

    mood: str
    seed: int | None
    last: str | None = None


def prompt_key(messages):
    """An agent gets the prompt as one text, so that is what finds an episode."""
    prompt = itertools.takewhile(lambda message: message["role"] != "assistant", messages)
    return "\n\n".join(message["content"] for message in prompt)


def number_of(message):
    """Return the number of the conversation that a reply belongs to, or None for any other message."""
    return message["reasoning_details"][0]["index"] if "reasoning_details" in message else None


def completion(message, ending):
    return web.json_response({"choices": [{"message": message, "finish_reason": ending}], "usage": USAGE})


def refusal(status, message):
    return web.json_response({"error": {"message": message}}, status=status)


def lasting_mistake(body):
    """Return what a real provider would refuse in a request, and no retry would mend."""
    for message in body["messages"]:
        if message["role"] == "assistant" and not {*OWN_FIELDS, "reasoning_details"} <= set(message):
            return "A field of the assistant's message is missing."
        if any(
            call["id"] == "signed" and "extra_content" not in call for call in message.get("tool_calls", ())
        ):
            return "A call's signature is missing."
        if message["role"] == "tool" and not isinstance(message["content"], str):
            return "Images are only allowed in messages of the user."
    names = [tool["function"]["name"] for tool in body.get("tools", ())]
    if len(set(names)) < len(names) or not all(
        re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names
    ):
        return "The name of a tool is invalid."
    return None


class ChaosModel:
    """`episodes` has the reference's replies by `prompt_key`. `outage` is a status and words for every request."""

    def __init__(self, latency_seconds, hang_seconds):
        self.episodes, self.accounts, self.mistakes, self.outage = {}, [], [], None
        self._latency_seconds, self._hang_seconds = latency_seconds, hang_seconds
        self._chance, self._faults = random.Random(0), itertools.cycle(FAULTS)

    async def answer(self, request):
        body = await request.json()
        said = [message for message in body["messages"] if message["role"] == "assistant"]
        if "max_tokens" in body:
            return refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if (asked := body.get("max_completion_tokens", 0)) > CONTEXT_TOKENS:
            return refusal(400, f"max_tokens={asked} cannot be greater than max_model_len={CONTEXT_TOKENS}.")
        if any("reasoning" in message for message in said):
            return refusal(400, "messages.2: property 'reasoning' is unsupported")
        if mistake := lasting_mistake(body):
            self.mistakes.append(mistake)
            return refusal(400, mistake)
        number = number_of(said[0]) if said else None
        if self.outage or self._chance.random() < 0.1 or (said and self.accounts[number].mood == "doomed"):
            if said:
                self.accounts[number].last = FAILURE
            return refusal(*self.outage) if self.outage else await self._fail(request)
        response = self._reply(body, number, turn=len(said))
        await asyncio.sleep(self._chance.uniform(0, 2 * self._latency_seconds))
        return response

    def _reply(self, body, number, turn):
        chance, turns = self._chance, self.episodes.get(prompt_key(body["messages"]))
        if number is None:
            mood = chance.choices(list(MOODS), MOODS.values())[0] if turns else "garbled"
            number = len(self.accounts)
            self.accounts.append(Account(mood, body.get("seed")))
        account, ending = self.accounts[number], chance.choice(ORDINARY_ENDINGS)
        if account.mood != "garbled":
            message = dict(turns[min(turn, len(turns) - 1)])
        elif turn and chance.random() < 0.1:
            account.last = "context_exceeded"
            return refusal(400, chance.choice(OVERFLOWS))
        else:
            message = self._nonsense(body.get("tools", ()))
            ending = chance.choice(list(STOP_REASONS)) if chance.random() < 0.15 else ending
        account.last = STOP_REASONS.get(ending)
        if calls := message.get("tool_calls"):
            signed = {"id": "signed", "extra_content": {"signature": "s"}}
            message["tool_calls"] = [call | signed for call in calls]
        numbered = {"reasoning": "Hm.", "reasoning_details": [{"type": "reasoning.text", "index": number}]}
        return completion(message | OWN_FIELDS | numbered, ending)

    def _nonsense(self, tools):
        pick = self._chance.choice
        if not tools or self._chance.random() < 0.3:
            text = pick(ODD_TEXT)
            return {
                "content": pick(
                    [f"<answer>{text}</answer>", f"```\n{text}\n```", "<tool_call>{", "<think>", text]
                )
            }
        tool = pick(tools)["function"]
        fitting = json.dumps({name: pick(ODD_TEXT) for name in tool["parameters"].get("required", ())})
        function = {
            "name": pick([tool["name"]] * 5 + ["", "nothing"]),
            "arguments": pick([fitting] * 6 + ODD_ARGUMENTS),
        }
        return {"tool_calls": [{"type": "function", "function": function}] * pick([1, 1, 2])}

    async def _fail(self, request):
        fault = next(self._faults)
        if fault in FAILED_ENDINGS:
            return completion({"content": "Half of a rep"}, fault)
        if fault == "error in 200":
            return refusal(200, "Provider returned error")
        if fault == "garbage":
            return web.Response(body=self._chance.randbytes(200))
        if fault == "hang":
            await asyncio.sleep(self._hang_seconds)
        elif fault in ("reset", "cut off") and request.transport:
            if fault == "cut off":
                request.transport.write(
                    b'HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{"choices": [{"message"'
                )
            request.transport.close()
        return web.Response(status=429 if fault == "429" else 500, headers={"Retry-After": "1"})
