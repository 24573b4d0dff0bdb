// Two runs, example by example.

function changesCard(title, changes, total) {
  const rows = changes.map((change) => [
    h("a.clip", { href: link("pair", { a: change.example_id_a, b: change.example_id_b }) }, change.prompt || change.example_id_a),
    number(change.a, 2), number(change.b, 2), h(`span.${tone(change.b - change.a)}`, signed(change.b - change.a, 2)),
  ]);
  const made = card(`${title} (${count(total)})`, total > rows.length && `The ${rows.length} largest changes.`,
    rows.length ? table(["Prompt", "#A", "#B", "#Change"], rows) : h("p.note", "None."));
  made.classList.add("changes");
  return made;
}

async function comparePage() {
  const c = await ask("comparison");
  const warnings = c.warnings.length > 0 && h(".alert", c.warnings.map((warning) => h("p", warning)));
  if (!c.paired) return h(".page", warnings, h("p.empty", "The runs have no scored example in common."));
  const total = c.differences[0];
  const reach = (d) => Math.max(Math.abs(d.mean), Math.abs(d.low ?? 0), Math.abs(d.high ?? 0));
  const side = (letter, n, run, mean) => tile(`${letter}: ${run.name}`, number(mean), run.model ?? "", link("overview", { run: status.compared[n] }));
  return h(".page", warnings,
    h(".tiles", side("A", 0, c.a, total.a), side("B", 1, c.b, total.b),
      tile("B minus A", signed(total.mean), `95%: ${interval(total, signed)}`, null, total.conclusive ? tone(total.mean) : ""),
      tile("Examples in both", count(c.paired), `${count(c.better)} better, ${count(c.worse)} worse, ${count(c.same)} the same`)),
    card(c.conclusion, "Each example's mean in B minus its mean in A.",
      table(["", "#A", "#B", "#Difference", "#95% interval", ""], c.differences.map((d, n) => [
        n ? d.name : h("b", d.name), number(d.a), number(d.b), signed(d.mean), h("span.muted", interval(d, signed)), whisker(d, reach(d)),
      ]))),
    h("p.note", `An example flips when its mean ${c.metric} crosses ${short(c.threshold)}.`),
    h(".cards.ragged", changesCard("Lost in B", c.lost, c.lost_count), changesCard("Gained in B", c.gained, c.gained_count)));
}

async function pairPage(params) {
  const sides = await Promise.all([params.a, params.b].map((example, n) =>
    ask("rollouts", { run: status.compared[n], example: example ?? " " })));
  const columns = [];
  // A and B take turns, so that the first two columns already show the change.
  for (let n = 0; sides.some((side) => side.rollouts[n]); n++) {
    sides.forEach(({ rollouts }, side) => rollouts[n] && columns.push(
      { rollout: rollouts[n], run: status.compared[side], label: `${"AB"[side]} #${rollouts[n].row.n}` }));
  }
  if (!columns.length) return h("p.empty", "That example's transcripts are not here.");
  return h(".page.full", h(".heading", h("h2", "One example in both runs")), sideBySide(columns));
}
