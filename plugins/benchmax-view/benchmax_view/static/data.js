// Where the page gets its data: the local server, or a copy inside a shared file.

const EMBEDDED = JSON.parse(document.getElementById("data").textContent);
const PAGE_SIZE = 100;

async function ask(name, params = {}) {
  const given = Object.entries({ run: route().params.run, ...params });
  const query = Object.fromEntries(given.filter(([, value]) => value != null && value !== ""));
  if (EMBEDDED) return offline[name](EMBEDDED.runs[query.run] ?? EMBEDDED.runs[EMBEDDED.status.runs[0].key], query);
  const response = await fetch(`api/${name}?${new URLSearchParams(query)}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function valueOf(row, name) {
  return name.startsWith("rewards.") ? row.rewards?.[name.slice(8)] : row[name];
}

// The twin of _query.py. The browser tests put the same questions to both.
function matches(rollout, query) {
  const row = rollout.row;
  const flags = {
    scored: row.reward != null, unscored: row.reward == null, flat: row.flat, tool_errors: row.tool_errors > 0,
    advantaged: row.advantage > 0, disadvantaged: row.advantage < 0,
  };
  if (query.only && !flags[query.only]) return false;
  if (["stop", "cause", "group", "example", "part"].some((key) => query[key] && row[key] !== query[key])) return false;
  if (query.step != null && row.step !== Number(query.step)) return false;
  if (query.ids && !query.ids.split(" ").includes(row.id)) return false;
  if (query.tool && !(query.only === "tool_errors" ? row.failed_tools : row.tools).includes(query.tool)) return false;
  if (query.min != null || query.max != null) {
    const value = valueOf(row, query.metric ?? "reward");
    if (value == null || value < Number(query.min ?? -Infinity) || value > Number(query.max ?? Infinity)) return false;
  }
  return !query.q || rollout.words.includes(query.q.toLowerCase());
}

const offline = {
  status: () => EMBEDDED.status,
  comparison: () => EMBEDDED.comparison,
  curves: () => EMBEDDED.curves,
  overview: (run) => run.overview,
  signs: (run) => run.signs,
  visits(_, { example }) {
    const visits = EMBEDDED.status.runs.flatMap(({ key, step }) => {
      const own = EMBEDDED.runs[key].rollouts.filter(({ row }) => row.example === example);
      return [...new Set(own.map(({ row }) => row.group))].map((id) => {
        const group = own.filter(({ row }) => row.group === id);
        const scored = group.filter(({ row }) => row.reward != null).sort((a, b) => b.row.reward - a.row.reward);
        const mean = scored.length ? scored.reduce((sum, { row }) => sum + row.reward, 0) / scored.length : null;
        return { run: key, step: group[0].row.step ?? step, mean, rollout: scored[0] ?? group[0] };
      });
    });
    return { visits: visits.sort((a, b) => a.step - b.step) };
  },
  rows(run, query) {
    const rows = run.rollouts.filter((rollout) => matches(rollout, query)).map((rollout) => rollout.row);
    const sort = query.sort ?? "n";
    const sign = sort.startsWith("-") ? -1 : 1;
    const key = (row) => valueOf(row, sort.replace(/^-/, ""));
    rows.sort((a, b) => (key(a) == null) - (key(b) == null) || sign * (key(a) - key(b)) || a.n - b.n);
    const position = rows.findIndex((row) => row.id === query.id);
    const wanted = position < 0 ? Math.min(Number(query.offset ?? 0), Math.max(rows.length - 1, 0)) : position;
    const offset = wanted - (wanted % PAGE_SIZE);
    return { total: rows.length, offset, rows: rows.slice(offset, offset + PAGE_SIZE) };
  },
  rollouts(run, query) {
    const found = run.rollouts.filter((r) => (query.id ? r.row.id === query.id : matches(r, query)));
    return { total: found.length, rollouts: found.slice(0, 64) };
  },
};
