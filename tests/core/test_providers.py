"""Model servers as they really answer: what is scored, what is not, and what they need back."""

import pytest

import benchmax
from support.envs import RIGHT, Shop, play, tool_results
from support.servers import CALL, completion, model_server, refusal, second_turn


async def outcome_of(answer, env=None, **settings):
    async with model_server(answer, **settings) as (server, endpoint):
        (outcome,) = await play(env or Shop(), endpoint)
    return outcome, [seen.body for seen in server.seen if seen.body]


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        *((word, "finished") for word in ("stop", "eos_token", "end_turn", "STOP", "", None)),
        ("max_tokens", "output_exceeded"),
        ("model_length", "context_exceeded"),
        ("model_context_window_exceeded", "context_exceeded"),
        ("content_filter", "content_filter"),
        ("content_filter: RECITATION", "content_filter"),
        ("repetition", "repetition"),
        ("MALFORMED_FUNCTION_CALL", "malformed_call"),
    ],
)
async def test_a_known_ending_is_scored_under_its_own_stop_reason(ending, reason):
    outcome, sent = await outcome_of(completion(finish_reason=ending))
    assert (outcome.reward, outcome.stop_reason, len(sent)) == (1, reason, 1)


@pytest.mark.parametrize(
    "choice",
    [
        {"finish_reason": "insufficient_system_resource"},
        {"finish_reason": "network_error"},
        {"finish_reason": "invented_tomorrow"},
        {"finish_reason": "stop", "native_finish_reason": "network_error"},
        {"finish_reason": "stop", "error": {"message": "Upstream went away", "code": 502}},
    ],
)
async def test_any_other_ending_is_retried_and_then_unscored(choice):
    outcome, sent = await outcome_of(completion({"content": "The ans"}, **choice))
    assert (outcome.reward, outcome.error["stage"], len(sent)) == (None, "policy", 2)
    replies = iter([completion({"content": "The ans"}, **choice), completion()])
    assert (await outcome_of(lambda _: next(replies)))[0].reward == 1


async def test_an_unknown_ending_from_any_policy_is_unscored():
    (outcome,) = await play(Shop(), [benchmax.Reply(message={"content": ""}, finish_reason="abort")])
    assert outcome.reward is None and "'abort'" in outcome.error["message"]


async def test_the_calls_of_a_filtered_reply_run_neither_then_nor_in_a_rescore(tmp_path):
    reply = benchmax.Reply(message={"tool_calls": [CALL]}, finish_reason="content_filter")

    class Counting(Shop):
        def reward(self, rollout):
            return {"calls": len(rollout.calls)}

    before = await benchmax.run(Counting(), benchmax.ScriptedPolicy([reply]), out=tmp_path / "a")
    after = await benchmax.rescore(tmp_path / "a", out=tmp_path / "b", env=Counting())
    for summary in (before, after):
        assert (summary["reward"]["mean"], summary["stop_reasons"]) == (0, {"content_filter": 2})


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"choices": [{"finish_reason": "content_filter"}]}, "content_filter"),
        (refusal(400, "The response was filtered.", code="content_filter"), "content_filter"),
        (refusal(400, "Failed to call a function.", code="tool_use_failed"), "malformed_call"),
    ],
)
async def test_an_error_that_the_model_provoked_is_no_escape_from_a_score(answer, reason):
    outcome, _ = await outcome_of(second_turn(answer))
    assert (outcome.reward, outcome.stop_reason) == (0, reason)


async def test_a_filter_that_refuses_the_prompt_itself_is_not_the_models_fault():
    outcome, _ = await outcome_of(refusal(400, "The prompt was filtered.", code="content_filter"))
    assert outcome.reward is None


@pytest.mark.parametrize(
    "message",
    [
        "The input token count (1200293) exceeds the maximum number of tokens allowed (1048576).",
        "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "Input is too long for requested model.",
        "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
        "Range of input length should be [1, 30720]",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
    ],
)
async def test_an_overflow_in_any_words_is_scored(message):
    outcome, _ = await outcome_of(second_turn(refusal(400, message)), max_tokens=8192)
    assert (outcome.reward, outcome.stop_reason) == (0, "context_exceeded")


@pytest.mark.parametrize(
    "answer",
    [
        refusal(413, "Request too large on tokens per minute (TPM): input tokens exceed the limit of 6000."),
        refusal(429, "Your input tokens exceed the configured limit."),
        refusal(400, "max_tokens exceeds the maximum number of tokens allowed"),
        refusal(500, "Context size has been exceeded."),
    ],
)
async def test_a_limit_that_is_not_the_transcripts_is_no_overflow(answer):
    assert (await outcome_of(second_turn(answer)))[0].reward is None


SIGNED = CALL | {"extra_content": {"google": {"thought_signature": "c2ln"}}}
OWN_FIELDS = {
    "tool_calls": [SIGNED],
    "reasoning_content": "",
    "reasoning_details": [{"type": "reasoning.encrypted", "data": "x", "id": None}],
    "thinking_blocks": [{"type": "thinking", "thinking": "", "signature": "s"}],
    "invented_tomorrow": 0,
}


async def test_whatever_the_server_sent_goes_back_less_what_is_empty():
    empty = {"refusal": None, "annotations": [], "audio": None, "provider_specific_fields": {}}
    outcome, sent = await outcome_of(second_turn(completion(), OWN_FIELDS | empty))
    assert sent[1]["messages"][2] == {"role": "assistant", "content": None, **OWN_FIELDS}
    assert (outcome.reward, tool_results(outcome)) == (1, ["3"])


async def test_a_field_that_the_server_refuses_by_name_is_stored_but_sent_no_more():
    def strict(body):
        turn = body["messages"][2]
        if "reasoning_content" in turn:
            return refusal(400, "'messages.2' : property 'reasoning_content' is unsupported")
        if "extra_content" in turn["tool_calls"][0]:
            place = ["body", "messages", 2, "tool_calls", 0, "extra_content"]
            return 422, {"detail": [{"loc": place, "msg": "Extra inputs are not permitted", "input": turn}]}
        return completion()

    async with model_server(second_turn(strict, OWN_FIELDS), retries=0) as (server, endpoint):
        outcomes = [*await play(Shop(), endpoint), *await play(Shop(), endpoint)]
    assert [outcome.reward for outcome in outcomes] == [1, 1] and len(server.seen) == 4 + 2
    assert "thinking_blocks" in server.seen[-1].body["messages"][2]
    assert outcomes[1].completion[0].items() >= OWN_FIELDS.items()


async def test_a_field_is_not_given_up_for_an_error_that_leaving_it_out_does_not_cure():
    answers = iter([refusal(400, "Bad thinking_blocks"), refusal(400, "Still bad"), completion()])
    async with model_server(second_turn(lambda _: next(answers), OWN_FIELDS)) as (server, endpoint):
        outcomes = [*await play(Shop(), endpoint), *await play(Shop(), endpoint)]
    assert [outcome.reward for outcome in outcomes] == [None, 1]
    assert "thinking_blocks" in server.seen[-1].body["messages"][2]


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


class Gallery(Shop):
    def tools(self):
        return [benchmax.Tool(name="price", function=lambda item: [{"type": "text", "text": "Tag:"}, IMAGE])]


async def test_a_tools_images_follow_all_the_results_as_the_users():
    outcome, sent = await outcome_of(second_turn(completion(), {"tool_calls": [CALL, CALL]}), Gallery())
    *results, shown = sent[1]["messages"][3:]
    assert [(m["role"], m["content"][:4]) for m in results] == [("tool", "Tag:")] * 2
    assert (shown["role"], shown["content"].count(IMAGE)) == ("user", 2)
    assert [IMAGE in result for result in tool_results(outcome)] == [True, True]


async def test_images_stay_in_the_result_for_a_server_that_wants_no_user_there():
    def mistral(body):
        last = body["messages"][-1]
        wrong = refusal(400, "Unexpected role 'user' after role 'tool'")
        return completion() if last["role"] == "tool" and IMAGE in last["content"] else wrong

    assert (await outcome_of(second_turn(mistral), Gallery()))[0].reward == 1


async def test_max_completion_tokens_goes_to_a_server_that_asks_for_it():
    wrong = refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    outcome, sent = await outcome_of(
        lambda seen: wrong if "max_tokens" in seen.body else second_turn(completion())(seen), max_tokens=9
    )
    assert outcome.reward == 1 and [body.get("max_completion_tokens") for body in sent] == [None, 9, 9]


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (refusal(400, "max_tokens=4096 cannot be greater than max_model_len=2048."), "Lower it.*2048"),
        (refusal(400, "max_tokens is too large: 4096."), "refuses max_tokens=4096"),
        (refusal(400, "Unsupported value: 'temperature' does not support 0.5."), "refuses temperature=0.5"),
        (refusal(400, '"auto" tool choice requires --enable-auto-tool-choice'), "text tools"),
        (refusal(400, "gemma does not support tools"), "text tools"),
        (refusal(429, "You exceeded your current quota.", code="insufficient_quota"), "credit"),
    ],
)
async def test_the_first_refusal_of_a_setting_gets_the_right_advice(answer, advice):
    async with model_server(answer, max_tokens=4096, temperature=0.5) as (server, endpoint):
        with pytest.raises(benchmax.UsageError, match=advice) as caught:
            await play(Shop(), endpoint)
    assert len(server.seen) == 1 and ("text tools" in str(caught.value)) == (advice == "text tools")


async def test_an_error_inside_a_200_is_shown_in_the_providers_words():
    error = {"message": "Provider returned error", "code": 502, "metadata": {"raw": "GPU fell over"}}
    outcome, sent = await outcome_of({"error": error})
    assert "Provider returned error GPU fell over" in outcome.error["message"] and len(sent) == 2
    error["metadata"]["raw"] = '{"message": "prompt is too long: 9 tokens > 8 maximum"}'
    assert (await outcome_of(second_turn({"error": error})))[0].stop_reason == "context_exceeded"


async def test_each_sibling_has_a_seed_of_its_own_that_repeats_from_run_to_run():
    async def seeds(seed):
        async with model_server(second_turn(completion()), seed=seed) as (server, endpoint):
            await play(Shop(), benchmax.TextTools(endpoint), size=8)
        return {seen.body["seed"] for seen in server.seen}

    seven = await seeds(7)
    assert len(seven) == 8 and 7 in seven and max(seven) < 2**31
    assert seven == await seeds(7) and not seven & await seeds(8)


async def test_cached_and_reasoning_tokens_and_the_servers_cost_add_up():
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 8},
        "completion_tokens_details": {"reasoning_tokens": 3},
        "cost": 0.25,
    }
    replies = iter([completion({"tool_calls": [CALL]}, usage), completion({"content": RIGHT}, usage)])
    outcome, _ = await outcome_of(lambda _: next(replies))
    assert outcome.usage.items() >= {"cached_tokens": 16, "reasoning_tokens": 6, "cost": 0.5}.items()
