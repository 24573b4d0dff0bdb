"""Print what one release's reward helpers return for seeded inputs. benchmax must print the same as that release."""

import asyncio
import importlib
import json
import random
import sys
import types

from published import chat_server, judge

WORDS = [
    *[
        "the",
        "a",
        "Lima",
        "lima,",
        "4",
        "4.0",
        "1e1",
        "10",
        "&amp;",
        "None",
        "May,July",
        "x_y",
        "it's",
        "|",
        "'q'",
        "grade",
    ],
    *("<answer>", "</answer>", "<ANSWER>", "<answer >", "<tool_call>", "</tool_call>", "{}", "\n", "  "),
    *("[Source: a/B.md]", "[source:b]", "[Source:  ]", "<answer>4</answer>", "<answer> LIMA</answer>"),
]
pick = random.Random(0)


def text(most=6):
    return " ".join(pick.choices(WORDS, k=pick.randint(0, most)))


def transcript():
    roles = pick.choices(["assistant", "assistant", "tool", "user"], k=pick.randint(1, 4))
    return [{"role": role, "content": text(9)} for role in roles]


def chunks():
    names = pick.choices(["a/B.md", "b", "B", "", None], k=pick.randint(0, 3))
    return [{"content": text(), "metadata": {"file": name, "source_id": name}} for name in names]


def graded(count):
    return [pick.choice(["", *(f"grade{n}" for n in range(6))]) for _ in range(count)]


def common(helpers, search):
    messages, said = pick.choice([transcript(), text()]), text(9)
    yield helpers.extract_completion_text(messages), helpers.extract_answer_block(said)
    yield helpers.count_search_calls(messages), helpers.clip01(pick.choice([-1, 0.5, "2", None, "x"]))
    yield helpers.overlap_reward(messages, text(), reference_chunks=chunks())
    yield helpers.citation_score(messages, chunks(), canonicalize=pick.choice([None, str.lower]))
    yield helpers.tool_call_efficiency(messages, max_calls=2, ranges=pick.choice([None, [(1, None, 0.5)]]))
    yield search.extract_answer_block(said), search.score_citations(said, chunks())
    counts = {"calls": pick.randint(0, 6), "reference_chunk_count": 1, "max_search_calls": 5}
    yield search.score_search_efficiency(**counts, correctness=pick.random(), weight=0.1)


def folder_reward(subject):
    """Return the reward of a published class. There it lives in a folder, behind an MCP server."""
    try:
        sys.modules.setdefault("fastmcp", types.SimpleNamespace(Client=None))
        (function,) = importlib.import_module(
            f"benchmax.envs.{subject}.workdir.reward_fn"
        ).reward_functions.values()
    except ImportError:
        module = importlib.import_module(f"benchmax.envs.{subject}.{subject}_env")
        env = {"math": "MathEnvLocal", "crm": "CRMEnvLocal"}[subject]
        score = getattr(module, env)().compute_reward

        async def ours(messages, task):
            return (await score("id", messages=messages, task=task))["match"]

        return ours

    async def theirs(messages, task):
        reward = function(completion=messages, mcp_client=None, workspace=None, **task)
        return await reward if subject == "math" else reward

    return theirs


async def dev36(url):
    from benchmax.envs import example_id, reward_helpers
    from benchmax.envs.postgres_search import search_env
    from benchmax.envs.wikipedia.wiki_env import WikipediaEnv
    from benchmax.prompts.tools import parse_hermes_tool_call
    from benchmax.rewards.diversity import DiversityConfig, cluster_texts

    from benchmax import rubrics

    math, crm, wiki = folder_reward("math"), folder_reward("crm"), WikipediaEnv()
    for number in range(500):
        yield list(common(reward_helpers, search_env)), parse_hermes_tool_call(text())
        yield example_id.make_example(transcript(), {"a": [None, 2.0], "b": None, "é": text()}, None, text(1))
        config = DiversityConfig(method="ngram", similarity_threshold=pick.random() / 2)
        yield (await cluster_texts([text(2) for _ in range(5)], config)).cluster_ids
        answer = [{"role": "assistant", "content": pick.choice([text(), f"<answer>{text(3)}</answer>"])}]
        yield await math(answer, {"ground_truth": pick.choice(["4", "10", "Lima"])})
        yield await wiki.compute_reward("id", answer, {"ground_truth": pick.choice(["4", "Lima", "&"])})
        metric = pick.choice(["exact_match", "fuzzy_match"])
        yield await crm(answer, {"ground_truth": [text(3), pick.choice([None, ""])], "reward_metric": metric})
        if number < 60:
            marks = {
                "anchors": [f"grade{n}" for n in pick.choices(range(6), k=3)],
                "band_edges": [0.2, 0.5, 0.9],
            }
            marks = pick.choice([{}, marks, {"ground_truth": "grade3"}])
            rubric = rubrics.Rubric("Style", "It reads well.")
            ranked = await rubrics.evaluate_rubric_ranking(rubric, "Q", graded(4), "m", url, "key", **marks)
            yield ranked["scores"]


async def v025(url):
    from benchmax.envs import StaticBearerAuth, canonical_example_id
    from benchmax.rag import env

    from benchmax import rewards

    asked = {"question": "Q", "judge": rewards.Judge("m", url, StaticBearerAuth("key"))}
    for number in range(500):
        yield list(common(rewards, env)), canonical_example_id({"a": [None, 2.0], "b": None, "é": text()})
        yield env.score_rag_sources(text(9), text(9), chunks(), canonicalize=env.canonicalize_source_id_loose)
        config = rewards.NgramDiversityConfig(similarity_threshold=pick.random() / 2)
        yield (await rewards.cluster_texts([text(2) for _ in range(5)], config)).cluster_ids
        if number < 60:
            anchors = [rewards.RankingAnchor(f"grade{pick.randrange(6)}", score) for score in (0.2, 0.5, 0.9)]
            marks = pick.choice([{}, {"anchors": anchors}, {"ground_truth": "grade3"}])
            rubric = rewards.Rubric("Style", "It reads well.")
            yield (
                await rewards.evaluate_rubric_ranking(rubric, responses=graded(4), **asked, **marks)
            ).scores


async def main(release):
    def number(digits):
        return round(float(digits), 9) + 0.0

    with chat_server(judge) as url:
        async for result in {"dev36": dev36, "v025": v025}[release](url):
            print(
                json.dumps(
                    json.loads(json.dumps(result), parse_float=number, parse_int=number), sort_keys=True
                )
            )


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
