// The first page: how the run went, and where to look.

const toRows = (params) => link("rollouts", params);

function tile(label, value, detail, href, kind = "") {
  return h("a.tile", { href }, h(".note", label), h(`.figure.${kind}`, value), h(".note", detail));
}

function tiles(o) {
  const total = o.rewards[0];
  const unscored = o.rollouts - o.scored;
  const { compared, flat } = o.signal;
  return h(".tiles",
    tile("Mean reward", number(total?.mean), total ? `95%: ${interval(total)}` : "nothing was scored",
      toRows({ sort: "reward" })),
    tile("Rollouts", count(o.rollouts), `${plural(o.groups, "group")}, ${plural(o.examples, "example")}`, toRows()),
    tile("Unscored", count(unscored), `${percent(unscored, o.rollouts)}, left out of every mean`,
      toRows({ only: "unscored" }), unscored ? "warn" : ""),
    tile("Groups with no signal", compared ? percent(flat, compared) : "–",
      compared ? `${count(flat)} of ${count(compared)} have equal rewards` : "needs groups of two or more",
      toRows({ only: "flat" })));
}

function signsView({ signs, note }, run = route().params.run) {
  return [
    signs.map((sign) => h("p.alert.sign", h("b", "The reward may be gamed. "), sign.message, " ",
      sign.rollout_ids.length > 0 && h("a", { href: toRows({ run, ids: sign.rollout_ids.join(" ") }) },
        `See ${plural(sign.rollout_ids.length, "rollout")}`))),
    note && h("p.note", note),
  ];
}

function rewardsCard(o) {
  const rows = o.rewards.map((r) => [
    h("a", { href: toRows({ sort: r.key }) }, r.key === "reward" ? h("b", "total") : r.name),
    r.weight === 0 ? h("span.muted", "metric") : r.weight == null ? "" : short(r.weight),
    number(r.mean),
    h("span.muted", interval(r)),
    histogram(r.histogram, (bin) => toRows({ metric: r.key, min: bin.low, max: bin.high })),
  ]);
  const made = card("Rewards", "Intervals count an example once, since its rollouts are not independent.",
    rows.length ? table(["", "#Weight", "#Mean", "#95% interval", "Distribution"], rows) : h("p.empty", "Nothing was scored."));
  made.classList.add("wide");
  made.style.gridRow = `span ${Math.min(Math.ceil(rows.length / 5), 4) || 1}`;
  return made;
}

function lengthCard({ length }) {
  if (!length.points.length) return null;
  const r = length.within ?? length.overall;
  const where = length.within == null ? "across the run" : "among siblings";
  const note = r == null ? "Length or reward never varies." :
    `Correlation ${where}: ${signed(r, 2)}.${length.means.length > 1 ? " The line is the mean." : ""}`;
  const lengths = length.points.map((p) => p.length);
  return card("Reward against length", note,
    length.suspect && h("p.alert", r > 0
      ? "Longer siblings score higher, so training will make replies longer. Check that length is not what is paid for."
      : "Shorter siblings score higher, so training will make replies shorter. Check that giving up does not pay."),
    plot({
      xLabel: "characters that the model wrote",
      logX: Math.max(...lengths) > 30 * Math.max(Math.min(...lengths), 1),
      dots: length.points.map((p) => ({
        x: p.length, y: p.reward, href: toRows({ id: p.id }),
        label: `${count(p.length)} characters, reward ${number(p.reward)}`,
      })),
      line: length.means.map(([x, y]) => ({ x, y })),
    }));
}

function signalCard({ signal }) {
  if (!signal.compared) return null;
  const levels = signal.levels.map(([reward, value]) => ({
    label: `all scored ${short(reward)}`, value, kind: "plain", href: toRows({ only: "flat", min: reward, max: reward }),
  }));
  const others = signal.flat - levels.reduce((sum, level) => sum + level.value, 0);
  return card("Learning signal", "A group whose siblings all score the same teaches nothing.", bars([
    { label: "rewards differ", value: signal.compared - signal.flat, href: toRows({ sort: "-advantage" }) },
    ...levels,
    ...(others ? [{ label: "equal at other values", value: others, kind: "plain", href: toRows({ only: "flat" }) }] : []),
  ], signal.compared), signal.alone > 0 && h("p.note", `${plural(signal.alone, "group")} had fewer than two scored rollouts.`));
}

function toolsCard({ tools }) {
  if (!tools.length) return null;
  return card("Tools", null, table(["", "#Calls", "#Rollouts", "#Errors"], tools.map((tool) => [
    h("a.mono", { href: toRows({ tool: tool.name }) }, tool.name),
    count(tool.calls),
    count(tool.rollouts),
    tool.errors
      ? h("a.bad", { href: toRows({ tool: tool.name, only: "tool_errors" }) }, `${count(tool.errors)} (${percent(tool.errors, tool.calls)})`)
      : h("span.muted", "0"),
  ])));
}

async function overviewPage() {
  const [o, signs] = await Promise.all([ask("overview"), ask("signs")]);
  const settings = card("Run", null, facts(o.about));
  if (!o.rollouts) return h(".page", h("p.empty", "No group has finished yet."), settings);
  const spent = o.time.reduce((sum, [, seconds]) => sum + seconds, 0);
  return h(".page",
    o.notices.map((notice) => h("p.alert", notice)),
    signsView(signs),
    tiles(o),
    h(".cards",
      rewardsCard(o),
      lengthCard(o),
      o.causes.length > 0 && card("Unscored, by cause", 
        "Most are faults of the set-up. An answer can also crash a reward or a tool, and so escape a low score: read a few.", bars(
        o.causes.map(([label, value]) => ({ label, value, kind: "warn", href: toRows({ cause: label }) })), o.rollouts),
        o.causes.slice(0, 3).map(([label, , message]) => message && h("p.note", h("b", `${label}. `), message))),
      o.stops.length > 0 && card("Stop reasons", "Of the scored rollouts.", bars(o.stops.map(([label, value]) => (
        { label, value, kind: label === "finished" ? "" : "warn", href: toRows({ stop: label, only: "scored" }) })), o.scored)),
      signalCard(o),
      o.pass_at_k.length > 0 && card("pass@k", "The chance that at least one of k siblings is right.",
        table(["k", "#pass@k"], o.pass_at_k.map(([k, chance]) => [count(k), number(chance)]))),
      o.parts.length > 0 && card("Parts of the mixture", null,
        bars(o.parts.map(([label, value]) => ({ label, value, href: toRows({ part: label }) })), o.rollouts)),
      toolsCard(o),
      spent > 0 && card("Where the time went", "The mean for one rollout.",
        bars(o.time.map(([label, value]) => ({ label, value })), spent, duration)),
      o.trend.length > 1 && card("Reward as the run went", "In the order in which groups finished.",
        plot({ xLabel: "rollouts", line: o.trend.map(([x, y]) => ({ x, y })) })),
      o.report.length > 0 && card("The environment's report", null, facts(o.report)),
      settings));
}
