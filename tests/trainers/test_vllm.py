"""`vllm:NAME` against a server that answers as vLLM's `/completions` does."""

import benchmax
from benchmax_trainers import VLLMModel
from support.trainers import SHOP, Recording, ToyTokenizer, call, chat_server, logprobs_of, sampled


async def test_an_episode_with_a_tool_call_is_one_segment_of_the_ids_that_were_sampled():
    turns = [call("price", item="apple"), "<answer>3</answer>"]
    recording, failures = Recording({"": turns}, ToyTokenizer()), [(503, {"error": "busy"})]

    def complete(request):
        if len(request["prompt"]) > 1 and failures:
            return failures.pop()
        ids = recording.ids(request["prompt"]) if len(request["prompt"]) > 1 else [4]
        tokens = {"token_ids": ids, "prompt_token_ids": request["prompt"]}
        return {
            "choices": [
                {
                    "text": "",
                    "finish_reason": "stop",
                    "logprobs": {"token_logprobs": logprobs_of(ids)},
                    **tokens,
                }
            ]
        }

    with chat_server(complete) as (url, requests):
        policy = VLLMModel(
            "m", base_url=url, tokenizer=recording.tokenizer, temperature=0.5, backoff_seconds=0.01
        )
        async with benchmax.make(SHOP) as env, policy:
            outcome = await benchmax.play(env, next(env.examples()), policy)
    (segment,) = outcome.tokens
    assert (outcome.reward, failures, requests[-1]["temperature"]) == (1, [], 0.5)
    assert sampled(segment) == recording.spell(turns[0]) + recording.spell(turns[1])
    assert len(segment.logprobs) == len(segment.ids)
