// The list of rollouts beside the chosen one, and a group's siblings side by side.

const FILTERS = ["q", "only", "stop", "cause", "tool", "group", "example", "part", "step", "ids", "metric", "min", "max"];
const ONLY = [
  ["scored", "Scored"], ["unscored", "Unscored"], ["tool_errors", "With tool errors"], ["flat", "No learning signal"],
  ["advantaged", "Above their group"], ["disadvantaged", "Below their group"],
];
const COLUMNS = [["n", "#"], [null, "Prompt and answer"], ["reward", "Reward"], ["advantage", "Adv."],
  ["length", "Chars"], ["calls", "Calls"], ["seconds", "Time"]];

// The page's parts outlive a redraw, so that typing and scrolling are not interrupted.
const browser = { filters: h(".filters"), list: h(".list"), pager: h(".pager"), detail: h(".detail", { tabindex: 0 }), page: null };
browser.search = h("input.search", { type: "search", placeholder: "Search transcripts and logs  ( / )", "aria-label": "Search" });
browser.root = h(".browser",
  h(".toolbar", browser.search, browser.filters), h(".master", browser.list, browser.pager), browser.detail);
browser.search.oninput = () => {
  clearTimeout(browser.typing);
  browser.typing = setTimeout(() => route().page === "rollouts" && refine({ q: browser.search.value }, true), 250);
};

function refine(changes, replace = false) {
  go("rollouts", { ...route().params, id: null, offset: null, ...changes }, { replace });
}

function picker(name, anything, options, chosen) {
  if (chosen && !options.some(([value]) => value === chosen)) options = [...options, [chosen, chosen]];
  if (!options.length) return null;
  return h(chosen ? "select.set" : "select", { name, "aria-label": anything, onchange: (e) => refine({ [name]: e.target.value }) },
    [["", anything], ...options].map(([value, label]) => h("option", { value, selected: value === (chosen ?? "") }, label)));
}

function filtersView(o, params) {
  const names = (pairs) => pairs.map(([name]) => [name, name]);
  const bound = (name, label) => h("input.bound", {
    type: "number", step: "any", name, value: params[name], placeholder: name, "aria-label": label,
    onchange: (e) => refine({ [name]: e.target.value }),
  });
  return [
    picker("only", "All rollouts", ONLY, params.only),
    picker("stop", "Any stop reason", names(o.stops), params.stop),
    picker("cause", "Any cause", names(o.causes), params.cause),
    picker("tool", "Any tool", o.tools.map((tool) => [tool.name, tool.name]), params.tool),
    picker("part", "Any part", names(o.parts), params.part),
    (status.steps || params.step) && bound("step", "Step"),
    picker("metric", "Total reward", o.rewards.slice(1).map((r) => [r.key, r.name]), params.metric?.replace(/^reward$/, "")),
    bound("min", "min reward"), bound("max", "max reward"),
    params.ids && h("span.chip.warn", "the evidence of a warning"),
    FILTERS.some((name) => params[name]) && h("a.button", { href: link("rollouts", { sort: params.sort }) }, "Clear"),
  ];
}

function listView(rows, params, chosen) {
  const sort = params.sort ?? "n";
  // Sorting or filtering by one reward puts it in place of the total.
  const part = [sort.replace(/^-/, ""), params.metric].find((key) => key?.startsWith("rewards."));
  const heads = COLUMNS.map(([key, label]) => (key === "reward" && part ? [part, part.slice(8)] : [key, label]));
  const head = ([key, label]) => key == null ? h("th", label) : h("th.num",
    h("button", { onclick: () => refine({ sort: sort === `-${key}` ? key : `-${key}` }) },
      label, sort === key ? " ↑" : sort === `-${key}` ? " ↓" : ""));
  const line = (row, n) => h(`tr.${row.id === chosen ? "chosen" : ""}.${n && rows[n - 1].group === row.group ? "kin" : ""}`,
    { "data-id": row.id, onclick: () => go("rollouts", { ...route().params, offset: null, id: row.id }) },
    h("td.num.muted", count(row.n)),
    h("td.words", h(".clip", row.prompt), h(".clip.note",
      row.step != null && `step ${row.step} · `,
      row.cause ? h("span.warn", row.cause) : [row.stop !== "finished" && h("span.warn", `${row.stop} `), row.said])),
    h("td.num", rewardChip(part ? { reward: valueOf(row, part) } : row)),
    h(`td.num.${tone(row.advantage)}`, signed(row.advantage, 2)),
    h("td.num.muted", count(row.length)),
    h(row.tool_errors ? "td.num.bad" : "td.num.muted", { title: plural(row.tool_errors, "error") }, row.calls),
    h("td.num.muted", duration(row.seconds)));
  return rows.length ? h("table", h("thead", h("tr", heads.map(head))), h("tbody", rows.map(line))) : h("p.empty", "No rollout matches.");
}

function pagerView({ total, offset, rows }) {
  const turn = (label, to) => h("button", { disabled: to < 0 || to >= total, onclick: () => refine({ offset: to }) }, label);
  return [
    h("span.note", total ? `${count(offset + 1)}–${count(offset + rows.length)} of ${count(total)}` : "0 of 0"),
    h("span.spacer"), turn("Previous", offset - PAGE_SIZE), turn("Next", offset + PAGE_SIZE),
  ];
}

async function rolloutsPage(params, { current, refreshing }) {
  const [o, page] = await Promise.all([ask("overview"), ask("rows", params)]);
  const chosen = params.id ?? (refreshing ? browser.chosen : null) ?? page.rows[0]?.id;
  const shown = JSON.stringify([params.run, chosen, params.q, rawText]);
  const found = chosen && shown !== browser.shown ? await ask("rollouts", { id: chosen }) : null;
  if (!current()) return null;
  Object.assign(browser, { page, chosen });
  if (document.activeElement !== browser.search) browser.search.value = params.q ?? "";
  update(browser.filters, filtersView(o, params));
  update(browser.list, listView(page.rows, params, chosen));
  update(browser.pager, pagerView(page));
  if (main.firstChild !== browser.root) fill(main, browser.root);
  if (!refreshing) browser.list.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  if (shown !== browser.shown) {
    const rollout = found?.rollouts[0];
    fill(browser.detail, rollout ? transcriptView(rollout) : chosen && h("p.empty", `There is no rollout ${chosen} here.`));
    browser.detail.scrollTop = 0;
    Object.assign(browser, { shown: rollout ? shown : null, selected: rollout && { run: params.run, group: rollout.row.group } });
    if (!refreshing) revealMatch();
  }
  // So that the arrow keys and PageDown scroll the transcript.
  if (!refreshing && !document.activeElement.matches("input, select, button")) browser.detail.focus({ preventScroll: true });
  return browser.root;
}

function revealMatch() {
  // On a narrow page the transcript lies below the search box, which must stay in view while it is typed in.
  const scrolls = getComputedStyle(browser.detail).overflowY !== "visible";
  if (scrolls || document.activeElement !== browser.search) browser.detail.querySelector("mark")?.scrollIntoView({ block: "center" });
}

async function moveInList(step) {
  const { params } = route();
  let { rows, offset, total } = browser.page;
  const target = offset + rows.findIndex((row) => row.id === (params.id ?? browser.chosen)) + step;
  if (target < 0 || target >= total) return;
  if (!rows[target - offset]) ({ rows, offset } = await ask("rows", { ...params, id: null, offset: target }));
  go("rollouts", { ...params, offset: null, id: rows[target - offset].id }, { replace: true });
}

async function groupPage(params) {
  const selected = browser.selected?.run === params.run ? browser.selected?.group : null;
  const group = params.group ?? selected ?? (await ask("rows")).rows[0]?.group;
  const { total, rollouts } = group ? await ask("rollouts", { group }) : { total: 0 };
  if (!total) return h("p.empty", "There is no such group here.");
  const { row, before, after } = rollouts[0];
  const turn = (label, to, key) => to && h("a.button", { href: link("group", { group: to }), "data-key": key, "data-id": key }, label);
  const ranked = [...rollouts].sort((a, b) => (b.row.reward ?? -1e300) - (a.row.reward ?? -1e300));
  return h(".page.full",
    h(".heading", h("h2", `${plural(total, "sibling")}, best first`), h("span.note.mono", `example ${row.source ?? row.example}`),
      rollouts.some((r) => r.row.flat) && h("span.chip.warn", "no learning signal"),
      total > rollouts.length && h("a", { href: link("rollouts", { group }) }, `The first ${rollouts.length} are shown. List all`),
      h("span.spacer"), acrossSteps(row), turn("Previous group", before, "k"), turn("Next group", after, "j")),
    sideBySide(ranked.map((rollout) => ({ rollout, label: `#${rollout.row.n}`, run: params.run }))));
}
