import json
import shutil
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import benchmax
from benchmax.testing import RunWatch
from support import run_cli
from support.view import RIGHT, TOUR, WRONG, Quiz, finish, make_run, viewing

OPENER = build_opener(ProxyHandler({}))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = make_run(tmp_path_factory.mktemp("runs") / "shown", TOUR)
    with viewing(folder) as url:
        yield folder, url


@pytest.fixture
def show(served, tmp_path):
    """Put a new run in the folder that the one server follows, and return the folder."""

    def replace(scripts, **settings):
        shutil.rmtree(served[0])
        return make_run(served[0], scripts, **settings)

    return replace


@pytest.fixture
def ask(served):
    def get(question, **query):
        with OPENER.open(f"{served[1]}api/{question}?{urlencode(query)}") as response:
            return json.load(response)

    return get


def test_the_overview_agrees_with_the_runs_own_summary(show, ask):
    summary, overview = benchmax.Run(show(TOUR)).summary(), ask("overview")
    stated = [summary["reward"], *summary["rewards"].values()]
    for shown, expected in zip(overview["rewards"], stated, strict=True):
        assert [shown[key] for key in ("mean", "low", "high")] == pytest.approx(
            [expected[key] for key in ("mean", "low", "high")]
        )
        assert sum(column["count"] for column in shown["histogram"]) == 7
    assert {str(k): chance for k, chance in overview["pass_at_k"]} == pytest.approx(summary["pass_at_k"])
    assert dict(overview["stops"]) == summary["stop_reasons"] == {"finished": 6, "max_turns_exceeded": 1}
    assert overview["causes"] == [["reward: RuntimeError", 1, "The grader broke."]]
    assert overview["tools"] == [{"name": "chart", "calls": 4, "rollouts": 2, "errors": 3}]
    assert overview["signal"] == {"compared": 3, "flat": 2, "alone": 1, "levels": [[2, 1], [0, 1]]}
    assert {stage for stage, _ in overview["time"]} == {"model", "tools", "rewards", "set-up", "other"}


def test_a_reward_that_pays_for_length_is_pointed_out(show, ask):
    show({f"q{n}": [["pad " * 50 + RIGHT], [WRONG]] for n in range(12)})
    assert (ask("overview")["length"]["suspect"], ask("overview")["length"]["within"]) == (
        True,
        pytest.approx(1),
    )
    # Hard examples that take longer are no such sign.
    show({f"q{n}": [["pad " * 50 * (n % 2) + (WRONG if n % 2 else RIGHT)]] * 2 for n in range(12)})
    assert (ask("overview")["length"]["suspect"], ask("overview")["length"]["overall"]) == (
        False,
        pytest.approx(-1),
    )


def test_a_growing_file_is_followed_a_whole_group_at_a_time(show, ask):
    path = show(TOUR) / "rollouts.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:3]) + lines[3][:50])
    assert (ask("rows")["total"], ask("rows", q="pondering")["total"]) == (2, 0)
    with path.open("ab") as file:
        file.write(lines[3][50:] + lines[0] + b"not json\n" + b"".join(lines[4:]))
    assert (ask("rows")["total"], ask("rows", q="pondering")["total"]) == (8, 1)
    assert ask("overview")["notices"] == ["Damaged lines of rollouts.jsonl, left out: 1."]


def test_a_resumed_run_that_repaired_its_file_is_read_again(show, ask):
    folder = show(TOUR, limit=2)
    with (folder / "rollouts.jsonl").open("ab") as file:
        file.write(b'{"half": \n')
    assert ask("rows")["total"] == 4
    make_run(folder, TOUR)
    assert [row["prompt"] for row in ask("rows")["rows"]][::2] == list(TOUR)
    assert ask("overview")["notices"] == []


@pytest.mark.parametrize(
    "resave", [lambda data: b"\xef\xbb\xbf" + data, lambda data: data.replace(b"\n", b"\r\n"), bytes.rstrip]
)
def test_files_that_an_editor_saved_again_read_the_same(show, ask, resave):
    folder = show(TOUR)
    before = ask("overview")
    for name in ("rollouts.jsonl", "examples.jsonl"):
        (folder / name).write_bytes(resave((folder / name).read_bytes()))
    assert ask("overview") == before
    assert {rollout["gold"] for rollout in ask("rollouts")["rollouts"]} == {"yes"}


def test_the_list_comes_a_page_at_a_time_and_finds_the_page_of_a_rollout(show, ask):
    show({f"q{n}": [[RIGHT]] for n in range(230)})
    last = ask("rows", offset=10**6)
    assert (last["total"], last["offset"], len(last["rows"])) == (230, 200, 30)
    assert ask("rows", id=last["rows"][5]["id"])["offset"] == 200


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("api/rows", {"Host": "rebound.example"}, 403),
        ("../run.json", {}, 404),
        ("api/rows?sort=__class__", {}, 400),
        ("api/rows?min=lots", {}, 400),
        ("api/comparison", {}, 400),
    ],
)
def test_other_sites_files_and_senseless_questions_are_refused(served, path, headers, status):
    with pytest.raises(HTTPError) as caught:
        OPENER.open(Request(served[1] + path, headers=headers))
    assert caught.value.code == status


def test_a_taken_port_and_a_runs_own_file_are_refused(served):
    folder, url = served
    taken = run_cli("view", folder, "--port", url.rstrip("/").rpartition(":")[2])
    assert (taken.returncode, "--port 0" in taken.stderr) == (2, True)
    assert run_cli("view", folder, "--html", folder / "rollouts.jsonl").returncode == 2


def test_a_shared_file_warns_of_its_golds_and_holds_none_with_limit_0(tmp_path):
    folder, path = make_run(tmp_path / "run", TOUR, gold="CANARY-7731"), tmp_path / "run.html"
    for flags, held in (((), True), (("--limit", "0"), False)):
        done = run_cli("view", folder, "--html", path, *flags)
        assert ("CANARY-7731" in path.read_text("utf-8"), "ground truths" in done.stderr) == (held, held)


def test_a_shared_file_leaves_the_models_address_out_of_errors_and_logs(tmp_path):
    folder, path = make_run(tmp_path / "run", TOUR), tmp_path / "run.html"
    meta = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(meta | {"base_url": "http://gpu-7.internal:8000/v1"}))
    text = (folder / "rollouts.jsonl").read_text().replace("graded no", "asked gpu-7.internal:8000")
    error = "Cannot reach http://gpu-7.internal:8000/v1: Connect call failed ('10.1.2.3', 8000)"
    (folder / "rollouts.jsonl").write_text(text.replace("The grader broke.", error))
    assert run_cli("view", folder, "--html", path).returncode == 0
    page = path.read_text("utf-8")
    assert [part in page for part in ("Cannot reach [address]", "gpu-7", "10.1.2.3")] == [True, False, False]


@pytest.mark.parametrize(
    "text", ["| a |\n| - |\n| 1 | hidden |", "> " * 40 + "hidden", r"$1 \phantom{hidden}$", "$1 % hidden$"]
)
def test_formatting_never_hides_what_a_model_wrote(show, ask, text):
    show({"q": [[text]]})
    (part,) = ask("rollouts")["rollouts"][0]["messages"][-1]["parts"]
    assert "hidden" in json.dumps(part.get("formatted", part["text"]))


class Charted(Quiz):
    async def reference(self, rollout):
        await rollout.call("chart", {"topic": "sales"})
        return RIGHT


def test_full_reward_without_tools_is_shown_once_the_references_tools_are_stored(show, ask):
    folder = show({f"q{n}": [[RIGHT], [("chart", {"topic": "x"}), WRONG]] for n in range(3)}, env=Charted)
    assert (ask("signs")["signs"], "check --run" in ask("signs")["note"]) == ([], True)
    finish(RunWatch.of(folder).learn_tools(benchmax.make(Charted, data=[{"prompt": "q", "answer": "yes"}])))
    (sign,), note = ask("signs").values()
    assert (sign["name"], "(chart)" in sign["message"], note) == ("no-tools", True, None)
    assert [row["calls"] for row in ask("rows", ids=" ".join(sign["rollout_ids"]))["rows"]] == [0] * 3

    stored = (folder / "reference_tools.json").read_text()
    (show({f"q{n}": [[RIGHT]] for n in range(3)}) / "reference_tools.json").write_text(stored)
    assert ask("signs")["signs"] == []  # They are another environment's.
