// The frame: navigation, keys, theme, and following a run that is still being written.

const PAGES = new Map(Object.entries({
  overview: overviewPage, rollouts: rolloutsPage, group: groupPage, compare: comparePage, pair: pairPage,
  training: trainingPage, example: examplePage,
}));
const KEYS = [
  ["j  k", "Next and previous rollout or group"], ["g", "Siblings side by side"], ["/", "Search"],
  ["1 to 5", "The tabs"], ["r", "Raw or formatted text"], ["t", "Light or dark"], ["?", "These keys"],
];
const header = h("header");
const main = h("main", { tabindex: -1 });
const help = h("dialog", { onclick: () => help.close() }, h("h2", "Keys"), facts(KEYS));
let status = null;
let connected = true;
let drawing = 0;

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
}

function toggleTheme() {
  setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  try {
    localStorage.setItem("benchmax-theme", document.documentElement.dataset.theme);
  } catch {} // Storage is refused in some frames and private windows.
}

function savedTheme() {
  try {
    return localStorage.getItem("benchmax-theme");
  } catch {
    return null;
  }
}

function runOf(key) {
  return status.runs.find((run) => run.key === key) ?? status.runs[0];
}

function pageName() {
  return PAGES.has(route().page) ? route().page : status.steps ? "training" : "overview";
}

function runSwitch(run) {
  const page = pageName() === "rollouts" ? "rollouts" : "overview";
  if (status.training) {
    return [h("b.clip", status.training),
      h("select", { name: "run", "aria-label": "Run", onchange: (e) => go(page, { run: e.target.value }) },
        status.runs.map((each) => h("option", { value: each.key, selected: each === run }, each.label)))];
  }
  if (status.runs.length === 1) return h("b.clip", run.name);
  return h("span.switch", status.runs.map((each) =>
    h(each === run ? "a.button.set" : "a.button", { href: link(page, { run: each.key }) }, each.label)));
}

function toggleRawText() {
  rawText = !rawText;
  draw(true);
}

function drawHeader() {
  const run = runOf(route().params.run);
  const tabs = [
    status.steps && ["training", "Training"], ["overview", "Overview"], ["rollouts", "Rollouts"], ["group", "Groups"],
    status.compared && ["compare", "Compare"],
  ].filter(Boolean);
  const current = { pair: "compare", example: "training" }[pageName()] ?? pageName();
  document.title = plain(`${status.training ?? run.name} · benchmax`);
  update(header,
    h("span.brand", "benchmax"),
    runSwitch(run),
    h("span.note.clip", [run.env, run.model].filter(Boolean).join(" · ")),
    h("nav", tabs.map(([name, label], n) => h("a", { href: link(name), "data-key": n + 1, "aria-current": name === current && "page" }, label))),
    h("span.spacer"),
    h("span.chips",
      !connected ? h("span.chip.warn", "viewer stopped") : run.live && h("span.chip.good", `live · ${count(run.rollouts)}`),
      run.unfinished && h("span.chip.warn", run.unfinished),
      run.shown < run.rollouts && h("span.chip.warn", `holds ${count(run.shown)} of ${count(run.rollouts)} transcripts`)),
    h(rawText ? "button.set" : "button", { onclick: toggleRawText, "aria-pressed": String(rawText), title: "Text as it was written (r)" }, "Raw text"),
    h("button", { onclick: toggleTheme, title: "Light or dark (t)" }, "Theme"),
    h("button", { onclick: () => help.showModal(), title: "Keys (?)" }, "Keys"));
}

async function draw(refreshing = false) {
  // News must not overtake a view that the reader has just asked for.
  if (refreshing && main.ariaBusy === "true") return setTimeout(draw, 200, true);
  const mine = ++drawing;
  const current = () => mine === drawing;
  drawHeader();
  if (!refreshing) main.setAttribute("aria-busy", "true");
  let view;
  try {
    view = await PAGES.get(pageName())(route().params, { current, refreshing });
  } catch (error) {
    view = h(".page", h("p.alert", `This view could not be loaded: ${error.message}`));
  }
  if (!current()) return;
  if (view !== browser.root) {
    (refreshing && main.firstChild !== browser.root ? update : fill)(main, view);
    if (!refreshing) main.scrollTop = 0;
    if (!refreshing && !document.activeElement.matches("select")) main.focus();
  }
  main.setAttribute("aria-busy", "false");
}

async function follow() {
  const started = performance.now();
  try {
    const latest = await ask("status");
    const changed = !connected || JSON.stringify(latest) !== JSON.stringify(status);
    [status, connected] = [latest, true];
    if (changed) await draw(true);
  } catch {
    connected = false;
    drawHeader();
  }
  // A large run is asked less often, to leave the processor to the run itself.
  setTimeout(follow, 1000 + 4 * (performance.now() - started));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape" || event.key === "Enter") event.target.blur();
    return;
  }
  const listing = route().page === "rollouts" && browser.page;
  const step = { j: 1, k: -1 }[event.key];
  const target = [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === event.key);
  if (listing && step) moveInList(step);
  else if (listing && event.key === "g") browser.detail.querySelector("a.button")?.click();
  else if (event.key === "/") focusSearch();
  else if (event.key === "r") toggleRawText();
  else if (event.key === "t") toggleTheme();
  else if (event.key === "?") help.open ? help.close() : help.showModal();
  else if (target) target.click();
  else return;
  event.preventDefault();
}

async function focusSearch() {
  if (route().page !== "rollouts") {
    history.pushState(null, "", link("rollouts"));
    await draw();
  }
  browser.search.focus();
  browser.search.select();
}

async function start() {
  setTheme(savedTheme() ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"));
  document.body.append(header, fill(main, h("p.empty", "Reading the run…")), help);
  try {
    status = await ask("status");
  } catch (error) {
    return fill(main, h(".page", h("p.alert", `The run could not be read: ${error.message}`)));
  }
  addEventListener("hashchange", () => draw());
  addEventListener("keydown", onKey);
  await draw();
  if (!EMBEDDED) setTimeout(follow, 1000);
}

start();
