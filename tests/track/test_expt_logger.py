import asyncio
import collections
import json
import signal
import threading

import pytest
from expt_logger.client import APIClient
from expt_logger.types import RolloutItem

import benchmax
from benchmax.classic import Stepper
from support import run_cli
from support.track import Chatty, accept, play_all, received


def tracked(**options):
    return benchmax.make(Chatty, plugins=[("expt-logger", {"close_seconds": 120} | options)])


def expected_logs(outcome):
    places = ("tool", "thread", "reward", "group")[: 4 if outcome.scored else 3]
    return [f"{place} {outcome.rollout_id}" for place in places]


def logs_of(service, outcome, experiment=""):
    lines = received(service, "env-logs", experiment)
    return [line["content"] for line in lines if line["rolloutId"] == outcome.rollout_id]


def lost(env):
    return sum(env.reports().get("lost_events", {}).values())


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def test_logs_are_stored_with_no_tracker_at_all(service, tmp_path):
    await benchmax.run(benchmax.make(Chatty), benchmax.ReferencePlayer(), out=tmp_path / "run")
    lines = (tmp_path / "run" / "rollouts.jsonl").read_text().splitlines()
    outcomes = [benchmax.Outcome.from_json(json.loads(line)) for line in lines]
    assert len(outcomes) == 3
    assert [outcome.logs for outcome in outcomes] == [expected_logs(outcome) for outcome in outcomes]
    assert service.seen == []


async def test_logs_reach_the_right_rollout_and_two_experiments_do_not_mix(service):
    first, second = await asyncio.gather(play_all(tracked(name="a")), play_all(tracked(name="b")))
    for experiment, own, other in (("new-a", first, second), ("new-b", second, first)):
        sent = [rollout["id"] for rollout in received(service, "rollouts", experiment)]
        assert sorted(sent) == sorted(outcome.rollout_id for outcome in own)
        assert [logs_of(service, o, experiment) for o in own] == [expected_logs(o) for o in own]
        assert not any(logs_of(service, outcome, experiment) for outcome in other)


async def test_scalars_rollouts_and_errors_arrive_and_unscored_is_never_zero(service):
    handlers = signal.getsignal(signal.SIGTERM)
    env = tracked(flush_seconds=600)
    outcomes = await play_all(env)
    scalars = {scalar["name"]: scalar["value"] for scalar in received(service, "scalars")}
    assert (scalars["env/reward"], scalars["env/rewards/bonus"], scalars["env/unscored"]) == (1.5, 0.5, 1 / 3)
    rollouts = {rollout["id"]: rollout for rollout in received(service, "rollouts")}
    good, failed = rollouts[outcomes[0].rollout_id], rollouts[outcomes[-1].rollout_id]
    assert good["promptText"] == "Say 0."
    assert (
        good["messages"][1]["content"]
        == '<tool_call>{"name": "note", "arguments": {"text":"hello"}}</tool_call>'
    )
    assert {r["name"]: r["value"] for r in good["rewards"]} == {
        "reward": 1.5,
        "advantage": 0,
        "correct": 1,
        "bonus": 0.5,
    }
    assert failed["rewards"] == []
    assert [error["error_type"] for error in received(service, "errors")] == ["RuntimeError"] * 2
    assert (service.seen[-1].method, service.seen[-1].body) == ("PUT", {"status": "complete"})
    assert {seen.headers["authorization"] for seen in service.seen} == {"Bearer CANARY"}
    assert env.reports()["expt-logger"] == {
        "url": f"{service.origin}/experiments/new-Chatty",
        "sent": 6 + 22,
        "dropped": 0,
        "waiting": 0,
    }
    assert signal.getsignal(signal.SIGTERM) is handlers


async def test_an_existing_experiment_is_continued_and_left_open(service, monkeypatch):
    monkeypatch.setenv("EXPT_LOGGER_EXPERIMENT_ID", "old")
    service.answer = lambda seen: (
        {"env/unscored": [{"step": 40, "value": 0}]} if "scalars?" in seen.path else {}
    )
    await play_all(tracked(flush_seconds=600))
    assert {scalar["step"] for scalar in received(service, "scalars", "old")} == {46}
    assert all(seen.path.startswith("/api/experiments/old") and seen.method != "PUT" for seen in service.seen)


async def test_a_stepper_turns_tracking_on_and_ungrouped_rollouts_arrive(service):
    stepper = Stepper(benchmax.make(Chatty))
    await stepper.init_rollout("before")
    await stepper.enable_tracking("old", "other-key")
    await stepper.init_rollout("r1")
    await stepper.run_tool("r1", "note", text="hi")
    await stepper.compute_reward("r1", "<answer>1</answer>", "1")
    await stepper.shutdown()
    assert [rollout["id"] for rollout in received(service, "rollouts", "old")] == ["r1"]
    assert [line["content"] for line in received(service, "env-logs")] == [
        "tool r1",
        "thread r1",
        "reward r1",
    ]
    assert {seen.headers["authorization"] for seen in service.seen} == {"Bearer other-key"}


async def test_lines_that_arrive_only_inside_an_outcome_are_sent_once(service):
    async with tracked() as env:
        env.emit("log", "far", message="one")
        env.emit("group", outcomes=[benchmax.Outcome(rollout_id="far", logs=["one", "two"])])
    assert [line["content"] for line in received(service, "env-logs")] == ["one", "two"]


@pytest.mark.parametrize("reply", [(503, {}), (401, {"error": "Bad key CANARY"}), (200, ["nonsense"])])
async def test_a_service_that_is_down_changes_no_reward_and_drops_are_reported(service, caplog, reply):
    service.answer = reply
    env = tracked()
    assert [outcome.reward for outcome in await play_all(env)] == [1.5] * 4 + [None] * 2
    assert env.reports()["expt-logger"]["dropped"] == 28
    assert "dropped 28 of 28 events" in caplog.text
    assert "CANARY" not in f"{caplog.text}{env.reports()}"


async def test_a_service_that_hangs_holds_up_no_rollout_and_the_queue_is_bounded(service):
    released = threading.Event()
    service.answer = lambda seen: released.wait(120) and {}
    env = tracked(capacity=5, flush_seconds=0.01, close_seconds=0.05)
    try:
        async with env:
            await play_all(env)
            await until(lambda: service.seen)
            assert len(await play_all(env)) == 6
            await until(lambda: env.reports()["expt-logger"]["dropped"] == 56 - 5)
            assert env.reports()["expt-logger"]["waiting"] == 5
        assert env.reports()["expt-logger"]["dropped"] == 56
    finally:
        released.set()


async def test_an_outage_loses_and_repeats_nothing(service):
    stored = []

    def flaky(seen):
        if len(service.seen) in (1, 3, 5):
            return 503, {}
        stored.extend(rollout["id"] for rollout in (seen.body or {}).get("rollouts", []))
        return accept(seen)

    service.answer = flaky
    env = tracked(flush_seconds=0.01)
    async with env:
        outcomes = await play_all(env)
        await until(lambda: env.reports()["expt-logger"]["sent"] == 28)
    assert sorted(stored) == sorted(outcome.rollout_id for outcome in outcomes)


async def test_a_rejected_request_does_not_block_the_rest(service):
    service.answer = lambda seen: (422, {}) if seen.path.endswith("rollouts") else accept(seen)
    env = tracked()
    await play_all(env)
    assert (env.reports()["expt-logger"]["dropped"], len(received(service, "env-logs"))) == (6, 22)


async def test_a_tracker_that_raises_changes_no_reward_and_is_counted():
    class Broken:
        @benchmax.hookimpl
        def track(self, event):
            raise RuntimeError("broken")

    env = benchmax.make(Chatty, plugins=[Broken()])
    assert [outcome.reward for outcome in await play_all(env)] == [1.5] * 4 + [None] * 2
    assert env.reports()["lost_events"]["Broken.track"] > 28


async def test_events_on_which_a_tracker_keeps_failing_are_dropped_for_a_while_and_others_go_on():
    tried, failing = collections.Counter(), True

    class Picky:
        @benchmax.hookimpl
        def track(self, event):
            tried[event.kind] += 1
            if failing and event.kind == "tool":
                raise RuntimeError("broken")

    def emit(kind):
        env.emit(kind, "r")
        sent[kind] += 1

    sent = collections.Counter()
    async with benchmax.make(Chatty, plugins=[Picky()]) as env:
        for _ in range(100):
            emit("tool")
        # An event that is lost without having been tried was dropped.
        await until(lambda: emit("tool") or emit("log") or lost(env) > tried["tool"])
        failing, before = False, tried["tool"]
        await until(lambda: emit("tool") or tried["tool"] > before + 20)
    assert tried["log"] == sent["log"]
    assert tried["tool"] < sent["tool"]


async def test_huge_messages_and_images_become_bounded_text(service):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 10**6}}
    messages = [{"role": "user", "content": [image]}, *[{"role": "tool", "content": "x" * 10**5}] * 50]
    async with tracked() as env:
        env.emit(
            "group", outcomes=[benchmax.Outcome(rollout_id=str(n), messages=messages) for n in range(12)]
        )
    rollouts = received(service, "rollouts")
    assert (len(rollouts), rollouts[0]["messages"][0]["content"]) == (12, "[image]")
    assert max(int(seen.headers["content-length"]) for seen in service.seen) < 10**6


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "EXPT_LOGGER_API_KEY"),
        ({"api_key": "k", "base_url": "nowhere"}, "base_url"),
        ({"capacity": 0}, "above 0"),
    ],
)
async def test_bad_settings_keep_the_environment_from_opening(monkeypatch, options, complaint):
    monkeypatch.delenv("EXPT_LOGGER_API_KEY")
    with pytest.raises(benchmax.UsageError, match=complaint):
        await play_all(tracked(**options))


def test_the_command_line_tracks_a_run_and_stores_no_key(service, tmp_path):
    flags = ["--plugin", "expt-logger", "-o", "expt-logger.api_key=OTHER-CANARY"]
    flags += ["-o", "expt-logger.close_seconds=120"]
    result = run_cli("run", "qa", "-n", "3", "-g", "2", *flags, "--out", tmp_path / "run")
    assert result.returncode == 0, result.stderr
    assert [rollout["mode"] for rollout in received(service, "rollouts")] == ["eval"] * 6
    stored = (tmp_path / "run" / "run.json").read_text()
    assert "CANARY" not in stored + json.dumps([seen.body for seen in service.seen]) + result.stdout
    assert json.loads(stored)["summary"]["reports"]["expt-logger"]["sent"] == 6


async def test_a_trainers_rollouts_are_tracked_after_an_evaluation_run(service, tmp_path):
    async with tracked() as env:
        await benchmax.run(env, benchmax.ReferencePlayer(), out=tmp_path)
        rollout = await env.start(next(env.examples()), rollout_id="trained")
        await rollout.finish("<answer>0</answer>")
    sent = [rollout["id"] for rollout in received(service, "rollouts")]
    assert (len(sent), sent[-1]) == (4, "trained")


async def test_requests_are_those_that_the_vendors_client_makes(service):
    await play_all(tracked(flush_seconds=600))
    routes = ("scalars", "rollouts", "errors", "env-logs")
    ours = [seen for seen in service.seen if seen.path.endswith(routes)]
    bodies = {route: received(service, route) for route in routes}
    service.seen.clear()
    client = APIClient(service.origin, "CANARY")
    client.log_scalars("new-Chatty", bodies["scalars"])
    client.log_rollouts("new-Chatty", bodies["rollouts"])
    client.log_errors("new-Chatty", bodies["errors"])
    lines = [{"rollout_id": line["rolloutId"], "content": line["content"]} for line in bodies["env-logs"]]
    client.log_env_logs("new-Chatty", lines)
    client.close()
    assert len(ours) == 4
    for own, theirs in zip(ours, service.seen, strict=True):
        assert (own.method, own.path, own.body) == (theirs.method, theirs.path, theirs.body)
        assert own.headers["content-type"] == theirs.headers["content-type"]
    assert set(bodies["rollouts"][0]) == RolloutItem.__annotations__.keys()


async def test_what_json_cannot_hold_costs_no_other_event(service):
    odd = benchmax.Outcome(rollout_id="odd", messages=[{"role": "user", "content": "a\ud800"}])
    broken = benchmax.Outcome(rollout_id="broken", messages=[None])
    async with tracked() as env:
        env.emit("step", step=1, metrics={"loss": float("nan"), "kl": 0.5})
        env.emit("group", outcomes=[broken, odd])
    assert [rollout["messages"] for rollout in received(service, "rollouts")] == [
        [{"role": "user", "content": "a?"}]
    ]
    assert received(service, "scalars")[0] == {"name": "env/kl", "value": 0.5, "step": 1, "mode": "train"}
    assert [env.reports()["expt-logger"][key] for key in ("sent", "dropped", "waiting")] == [2, 1, 0]


async def test_the_events_that_a_tracker_ignores_are_left_out_only_during_a_run(tmp_path):
    kinds = set()

    class Brief:
        ignored_in_runs = ("tool", "log")

        @benchmax.hookimpl
        def track(self, event):
            kinds.add(event.kind)

    async with benchmax.make(Chatty, plugins=[Brief()]) as env:
        await benchmax.run(env, benchmax.ReferencePlayer(), out=tmp_path)
        env.emit("log", "later", message="after the run")
    assert (kinds, lost(env)) == ({"run_start", "rollout_start", "reward", "group", "run_end", "log"}, 0)
