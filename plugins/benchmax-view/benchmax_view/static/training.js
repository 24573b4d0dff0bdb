// A training by step: its curves, and what became of one example.

const MOST_DOTS = 300;

// One curve. A point leads to the rollouts of its step that match `filter`.
function curveCard(title, note, points, { filter = {}, evals = [], show = short, reach = 0 } = {}) {
  if (!points.length && !evals.length) return null;
  const every = Math.ceil(points.length / MOST_DOTS);
  const dots = points.filter((_, n) => n % every === 0).map(([x, y]) => ({
    x, y, kind: "step", label: `Step ${x}: ${show(y)}`, href: toRows({ ...filter, run: status.runs[0].key, step: x }),
  }));
  const evalDots = evals.map((e) => ({
    x: e.step, y: e.mean, low: e.low, high: e.high, kind: "eval", href: toRows({ ...filter, run: e.run }),
    label: `${e.label}: ${number(e.mean)} (95%: ${interval(e)})`,
  }));
  return card(title, note, plot({
    xLabel: "step", yLabel: title, show, reach, dots: [...dots, ...evalDots], line: points.map(([x, y]) => ({ x, y })),
    // A warm start takes no step, so the line begins at the weights that it left.
    second: evalDots.filter((dot, n) => evalDots[n + 1]?.x !== dot.x),
  }));
}

async function trainingPage() {
  const run = status.runs[0];
  const [c, o, signs] = await Promise.all([ask("curves"), ask("overview", { run: run.key }), ask("signs", { run: run.key })]);
  const [total, ...each] = c.rewards;
  const share = { show: (value) => percent(value, 1), reach: 1 };
  const evals = c.evals.filter((e, n) => e.step === 0 || n === c.evals.length - 1);
  const both = "Green is the eval set, with its 95% interval.";
  return h(".page",
    o.notices.map((notice) => h("p.alert", notice)),
    signsView(signs, run.key),
    h(".tiles",
      evals.map((e) => tile(e.label, number(e.mean), `95%: ${interval(e)}`, link("overview", { run: e.run }))),
      tile("Steps", count(c.length.at(-1)?.[0] ?? 0), plural(o.rollouts, "rollout"), toRows({ run: run.key }))),
    !o.rollouts && h("p.empty", "No step has finished yet."),
    h(".cards",
      curveCard("Reward", c.evals.length > 0 && both, total?.points ?? [], { evals: c.evals }),
      each.map((r) => curveCard(`Reward: ${r.name}`, null, r.points, { filter: { sort: `-${r.key}` } })),
      c.parts.map((p) => curveCard(`Part: ${p.name}`, null, p.points, { filter: { part: p.name }, evals: p.evals })),
      curveCard("Length", "Characters that the model wrote.", c.length, { filter: { sort: "-length" } }),
      curveCard("Groups with no signal", "Siblings that all earn the same teach nothing.", c.flat, { ...share, filter: { only: "flat" } }),
      curveCard("Unscored", null, c.unscored, { ...share, filter: { only: "unscored" } })));
}

async function examplePage({ example }) {
  const { visits } = await ask("visits", { example });
  if (!visits.length) return h("p.empty", "That example's transcripts are not here.");
  const label = ({ run, step, rollout }) => (rollout.row.step == null ? runOf(run).label : `Step ${step}`);
  const points = visits.filter((visit) => visit.mean != null).map((visit) => ({
    x: visit.step, y: visit.mean, kind: "step", label: `${label(visit)}: ${number(visit.mean)}`,
    href: link("group", { run: visit.run, group: visit.rollout.row.group }),
  }));
  return h(".page.full",
    h(".heading", h("h2", "One example across steps"), h("span.note.mono", visits[0].rollout.row.source ?? example)),
    points.length > 0 && card("Mean reward", "Below is the best rollout of each group.", plot({ xLabel: "step", dots: points, line: points })),
    sideBySide(visits.map((visit) => ({ rollout: visit.rollout, run: visit.run, label: label(visit) }))));
}
