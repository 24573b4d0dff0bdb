"""The page in a real browser, both served and as a shared file."""

import contextlib
import json
import os
import re
import shutil
import subprocess

import pytest

from support import cli_command, run_cli
from support.view import CRASH, MARKUP, RIGHT, TOUR, WRONG, make_run, make_training, viewing

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="chromium is not installed")]


@pytest.fixture(scope="module")
def browser():
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += [
        "--disable-sync",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    root = hasattr(os, "geteuid") and os.geteuid() == 0
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=flags, chromium_sandbox=not root)


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, a policy violation or a request for anything outside."""
    faults = []
    with browser.new_context(viewport={"width": 1400, "height": 900}, color_scheme="dark") as context:
        opened = context.new_page()
        opened.set_default_timeout(60_000)
        opened.on("pageerror", lambda error: faults.append(str(error)))
        opened.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        opened.on(
            "request",
            lambda r: r.url.startswith(("file:", "data:", "http://127.0.0.1:")) or faults.append(r.url),
        )
        yield opened
    assert faults == []


@contextlib.contextmanager
def published(form, *runs, flags=()):
    if form == "served":
        with viewing(*runs) as url:
            yield url
    else:
        path = runs[0].parent / "shared.html"
        result = run_cli("view", *runs, "--html", path, *flags)
        assert result.returncode == 0, result.stderr
        yield path.as_uri()


@pytest.fixture(scope="module", params=["served", "file"])
def form(request):
    return request.param


@pytest.fixture(scope="module")
def tour(form, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    later = {**TOUR, "easy": [[WRONG], [WRONG]]}
    with published(form, make_run(folder / "before", TOUR), make_run(folder / "after", later)) as url:
        yield url


def expect_numbers(page, numbers):
    expect(page.locator(".list tbody td:first-child")).to_have_text([str(n) for n in numbers])


def test_the_overview_leads_to_the_rollouts_behind_each_figure(page, tour):
    page.goto(tour)
    expect(page.locator(".figure")).to_have_text(["1.250", "8", "1", "67%"])
    expect(page.locator(".dot")).to_have_count(7)
    for label, numbers in [
        ("max_turns_exceeded", [5]),
        ("reward: RuntimeError", [7]),
        ("all scored 2", [1, 2]),
    ]:
        page.locator("a.bar", has_text=label).click()
        expect_numbers(page, numbers)
        page.go_back()
    page.locator("a.column").first.click()
    expect_numbers(page, [4, 5, 6])


def test_searches_filters_and_sorts(page, tour):
    for query, numbers in {
        "q=PONDERING": [3],
        "q=graded+yes": [1, 2, 3, 8],
        "q=%22q1%22%0Aby+R%C3%89GION": [3],
        "q=assistant": [],
        "q=grader+broke": [7],
        "q=iVBOR": [],
        "q=%3Cthink%3E": [3],
        "q=reward%3A+RuntimeError": [7],
        "only=tool_errors&tool=chart": [5],
        "tool=chart": [3, 5],
        "only=disadvantaged": [4],
        "metric=rewards.words&min=2": [3],
        "sort=reward": [4, 5, 6, 1, 2, 3, 8, 7],
        "sort=-reward": [1, 2, 3, 8, 4, 5, 6, 7],
    }.items():
        page.goto(f"{tour}#/rollouts?only=unscored&min=0")
        expect(page.locator(".pager")).to_contain_text("0 of 0")
        page.goto(f"{tour}#/rollouts?{query}")
        expect(page.locator("select[name=only]")).not_to_have_value("unscored")
        expect_numbers(page, numbers)


def test_keys_reach_a_transcript_its_link_and_its_siblings(page, tour):
    page.goto(tour)
    page.locator(".tiles").wait_for()
    page.keyboard.press("/")
    expect(page.locator(".search")).to_be_focused()
    page.keyboard.type("mixed")
    expect(page).to_have_url(re.compile("q=mixed"))  # "mix" finds the same rows, with a search still to come.
    expect_numbers(page, [3, 4])
    page.keyboard.press("Enter")
    page.keyboard.press("j")
    expect(page.locator(".detail h2")).to_have_text("Rollout 4")
    page.reload()
    expect(page.locator(".detail h2")).to_have_text("Rollout 4")
    page.keyboard.press("k")
    expect(page.locator(".thinking .text")).to_have_text("Pondering.")
    expect(page.locator(".call .text")).to_have_text('sales "Q1"\nby région')
    expect(page.locator(".message.tool img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator(".score tbody tr").first.locator("td")).to_have_text(
        ["correct", "1.000", "× 2", "+2.000"]
    )
    expect(page.locator(".extra").first).to_contain_text("graded yes")

    page.keyboard.press("g")
    expect(page.locator(".sibling .heading")).to_contain_text(["advantage +1.00", "advantage -1.00"])
    page.keyboard.press("j")
    expect(page.locator(".message.failed")).to_have_count(3)


def test_the_theme_follows_the_system_until_it_is_switched(page, tour):
    page.goto(tour)
    page.locator(".tiles").wait_for()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.keyboard.press("t")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "light")


def test_a_flipped_example_opens_with_both_runs_side_by_side(page, tour):
    page.goto(f"{tour}#/compare")
    expect(page.locator(".figure")).to_have_text(["1.250", "0.750", "-0.500", "4"])
    page.locator(".changes a", has_text="easy").click()
    expect(page.locator(".sibling .heading .chip")).to_have_text(["2.00", "0.00", "2.00", "0.00"])


def test_markup_stays_text_in_every_view(page, form, tmp_path):
    folder = make_run(
        tmp_path / "<b>run",
        {MARKUP: [[("chart", {MARKUP: MARKUP}), f"<answer>{MARKUP}</answer>"]]},
        gold=MARKUP,
    )
    line = json.loads((folder / "rollouts.jsonl").read_text())
    addresses = ["http://pictures.invalid/x.png", "data:image/svg+xml;base64,AAAA", "javascript:window.ran=1"]
    line["messages"].append({"role": MARKUP, "content": [{"image_url": {"url": url}} for url in addresses]})
    line.update(rewards={MARKUP: 1, "__proto__": 1}, stop_reason=MARKUP, rollout_id=MARKUP, group_id=MARKUP)
    (folder / "rollouts.jsonl").write_text(json.dumps(line) + "\n")
    with published(form, folder) as url:
        for view, landmark in (("overview", ".tiles"), ("rollouts", ".transcript"), ("group", ".sibling")):
            page.goto(f"{url}#/{view}")
            page.locator(landmark).wait_for()
            expect(page.locator("main")).to_contain_text("<b>bold</b>\\u001b[31m\\u202e")
            assert page.locator("main :is(img, script)").count() == 0
        assert page.evaluate("window.ran") is None


def test_the_page_follows_a_run_and_keeps_the_readers_place(page, tmp_path):
    folder = make_run(tmp_path / "run", TOUR, limit=2)
    with viewing(folder) as url:
        page.goto(f"{url}#/rollouts?sort=-n")
        expect_numbers(page, [4, 3, 2, 1])
        page.get_by_text("System prompt").click()
        make_run(folder, TOUR)
        expect_numbers(page, range(8, 0, -1))
        expect(page.locator(".detail h2")).to_have_text("Rollout 4")
        expect(page.get_by_text("Answer in <answer>")).to_be_visible()
    expect(page.locator("header")).to_contain_text("viewer stopped")


def test_keys_cross_pages_and_a_limited_file_says_what_it_holds(page, form, tmp_path):
    folder = make_run(tmp_path / "run", {f"q{n}": [[RIGHT], [WRONG]] for n in range(80)})
    with published(form, folder, flags=("--limit", "120")) as url:
        page.goto(url)
        expect(page.locator(".figure").nth(1)).to_have_text("160")
        page.keyboard.press("2")
        page.locator(".list tbody tr").nth(99).click()
        expect(page.locator(".list tbody tr").nth(99)).to_have_class("chosen kin")
        page.keyboard.press("j")
        expect(page.locator(".pager")).to_contain_text(
            "101–160 of 160" if form == "served" else "101–120 of 120"
        )
        assert ("holds 120 of 160" in page.locator("header").inner_text()) == (form == "file")


def test_a_run_with_no_group_yet_opens(page, tmp_path):
    folder = make_run(tmp_path / "run", TOUR, limit=1)
    (folder / "rollouts.jsonl").write_text("")
    with published("file", folder) as url:
        for view, text in (
            ("overview", "No group has"),
            ("rollouts", "No rollout"),
            ("group", "no such group"),
        ):
            page.goto(f"{url}#/{view}")
            expect(page.locator(".empty")).to_contain_text(text)


def test_a_trainings_curves_lead_to_rollouts_and_an_example_is_followed(page, form, tmp_path):
    with published(form, make_training(tmp_path / "training")) as url:
        page.goto(url)
        expect(page.locator(".figure")).to_have_text(["0.000", "2.000", "4"])
        reward = page.locator('.card[data-id="Reward"]')
        expect(reward.locator(".dot.step title")).to_have_text([f"Step {n}: {n / 2:g}" for n in range(1, 5)])
        expect(reward.locator(".dot.eval title")).to_contain_text(
            ["before: 0.0", "step 2: 1.0", "after: 2.0"]
        )
        expect(reward.locator(".range")).to_have_count(3)
        expect(page.locator('.card[data-id^="Part"]')).to_have_count(2)
        flat = page.locator('.card[data-id="Groups with no signal"] .dot title')
        expect(flat).to_have_text(["Step 1: 0%", "Step 2: 0%", "Step 3: 0%", "Step 4: 100%"])
        page.locator('.card[data-id^="Part"] .dot.step').nth(2).click()
        expect_numbers(page, range(17, 21))
        page.get_by_role("link", name="Across steps").click()
        labels = ["Eval, before", "Step 1", "Step 2", "Eval, step 2", "Step 3", "Step 4", "Eval, after"]
        expect(page.locator(".sibling .heading b")).to_have_text(labels)
        page.get_by_role("link", name="Compare").click()
        # Both examples gained, but two are too few to tell.
        expect(page.locator(".figure").nth(2)).to_have_text("+2.000")
        expect(page.locator(".figure.good, .whisker.good")).to_have_count(0)


def test_a_warning_of_gaming_leads_to_its_evidence(page, form, tmp_path):
    folder = make_run(tmp_path / "run", {f"q{n}": [[RIGHT], [CRASH]] for n in range(12)})
    with published(form, folder) as url:
        page.goto(url)
        page.locator(".sign", has_text="unscored").locator("a").click()
        expect_numbers(page, range(2, 25, 2))


def test_markdown_latex_and_json_are_formatted_until_the_raw_text_is_asked_for(page, form, tmp_path):
    reply = f"**Half** is $\\frac{{1}}{{2}}$, 2*3*4 costs $5 and $6.\n\n![a](http://pictures.invalid/x)\n{MARKUP}{RIGHT}"
    folder = make_run(tmp_path / "run", {"q": [[("chart", {"topic": "x"}), reply]]})
    line = json.loads((folder / "rollouts.jsonl").read_text())
    line["messages"][-2]["content"] = '{"id":12345678901234567890,"price":1.10}'
    line["info"] = {"reasons": {"correct": "B2 differs."}}
    line["conversations"] = [
        {"role": "critic", "reward": -1, "messages": [{"role": "assistant", "content": "No."}]}
    ]
    (folder / "rollouts.jsonl").write_text(json.dumps(line) + "\n")
    with published(form, folder) as url:
        page.goto(f"{url}#/rollouts")
        expect(page.locator(".formatted strong")).to_have_text("Half")
        expect(page.locator(".formatted mfrac mn")).to_have_text(["1", "2"])
        expect(page.locator(".formatted")).to_contain_text("2*3*4 costs $5 and $6.")
        expect(page.locator(".formatted")).to_contain_text(RIGHT)
        expect(page.locator(".message :is(a, img, script)")).to_have_count(0)
        assert (
            page.locator(".tool .text").inner_text() == '{\n  "id": 12345678901234567890,\n  "price": 1.10\n}'
        )
        expect(page.locator(".reason")).to_have_text("correct: B2 differs.")
        expect(page.locator(".conversation")).to_contain_text("Role: critic · reward -1.00assistantNo.")
        page.get_by_role("button", name="Raw text").click()
        expect(page.locator(".transcript")).to_contain_text("**Half** is $\\frac{1}{2}$")


def test_typing_goes_on_while_the_list_is_redrawn(page, tour):
    page.goto(f"{tour}#/rollouts")
    page.locator("input[name=min]").fill("0")
    page.keyboard.press("Tab")
    expect_numbers(page, [1, 2, 3, 4, 5, 6, 8])
    page.keyboard.type("0.1")
    page.keyboard.press("Enter")
    expect_numbers(page, [4, 5, 6])


def test_a_bar_opens_as_many_rows_as_it_counts_and_groups_opens_the_chosen_one(page, tour):
    page.goto(tour)
    expect(page.locator('.card[data-id="pass@k"] td')).to_have_text(["1", "0.625", "2", "0.750"])
    page.locator("a.bar", has_text="finished").click()
    expect_numbers(page, [1, 2, 3, 4, 6, 8])
    page.locator(".list tbody tr").nth(3).click()
    expect(page.locator(".detail h2")).to_have_text("Rollout 4")
    page.get_by_role("link", name="Groups").click()
    expect(page.locator(".sibling .heading b")).to_have_text(["#3", "#4"])


@pytest.mark.parametrize("width", [420, 1400])
def test_a_long_transcript_scrolls_by_key_and_to_a_match(page, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 700})
    folder = make_run(tmp_path / "run", {"q": [["line\n" * 300 + f"needle {RIGHT}"]]})
    with published("file", folder) as url:
        page.goto(url)
        assert page.get_by_role("link", name="correct").bounding_box()["height"] < 25
        page.goto(f"{url}#/rollouts")
        expect(page.locator(".detail")).to_be_focused()
        page.keyboard.press("PageDown")
        scroller = page.locator("main" if width == 420 else ".detail")
        expect(scroller).not_to_have_js_property("scrollTop", 0)
        assert scroller.evaluate("node => node.getBoundingClientRect().bottom") <= 700
        page.goto(f"{url}#/rollouts?q=needle")
        expect(page.locator("mark")).to_be_in_viewport()


SLOW = """
import asyncio, pathlib, benchmax

class Slow(benchmax.Env):
    def rows(self, split):
        return [{"prompt": str(n)} for n in range(3)]

    async def reference(self, rollout):
        while not pathlib.Path(__file__).with_name(rollout.messages[-1]["content"]).exists():
            await asyncio.sleep(0.05)
        return "done"

    def reward(self):
        return 1
"""


def test_a_live_run_keeps_focus_and_clicks_and_a_killed_one_says_so(page, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    command = cli_command("run", tmp_path / "slow.py", "--out", tmp_path / "run")
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        try:
            while not (tmp_path / "run/rollouts.jsonl").exists():
                assert process.poll() is None
                page.wait_for_timeout(100)
            with viewing(tmp_path / "run") as url:
                page.goto(f"{url}#/group")
                expect(page.locator("header")).to_contain_text("live · 0")
                (tmp_path / "0").touch()
                expect(page.locator(".sibling")).to_have_count(1)
                page.get_by_role("button", name="Keys").hover()
                page.mouse.down()
                (tmp_path / "1").touch()
                expect(page.get_by_role("link", name="Next group")).to_be_visible()
                expect(page.get_by_role("button", name="Keys")).to_be_focused()
                page.mouse.up()
                expect(page.locator("dialog")).to_be_visible()
                os.killpg(process.pid, 9)
                expect(page.locator("header .chips")).to_have_text("killed")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
