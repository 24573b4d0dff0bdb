// Small charts. Every mark that stands for rollouts is a link to them.

function bars(entries, total, show = count) {
  return h(".bars", entries.map(({ label, value, href, kind = "" }) =>
    h(href ? "a.bar" : ".bar", { href, title: label },
      h("span.label", label),
      h("span.track", h(`span.level.${kind}`, { style: { width: `${(100 * value) / total}%` } })),
      h("span.num", show(value)),
      h("span.num.muted", percent(value, total)))));
}

function histogram(bins, hrefOf) {
  if (!bins.length) return null;
  const tallest = Math.max(...bins.map((bin) => bin.count));
  const columns = bins.map((bin) => {
    if (!bin.count) return h("span.column");
    const range = bin.low === bin.high ? short(bin.low) : `${short(bin.low)} to ${short(bin.high)}`;
    const label = `${range}: ${plural(bin.count, "rollout")}`;
    return h("a.column", { href: hrefOf(bin), title: label, "aria-label": label },
      h("span", { style: { height: `${Math.max((100 * bin.count) / tallest, 5)}%` } }));
  });
  const ends = bins.length > 1 ? [bins[0].low, bins.at(-1).high] : [bins[0].low];
  return h(".histogram", h(".columns", columns), h(".ends", ends.map((end) => h("span", short(end)))));
}

function ticks(low, high) {
  const rough = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((multiple) => multiple * power >= rough * 0.99);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.min(Math.floor(high / step + 1e-9) - first + 1, 8) }, (_, n) => (first + n) * step);
}

function extent(values) {
  const low = Math.min(...values), high = Math.max(...values);
  return high - low > 1e-9 * Math.max(Math.abs(high), 1) ? [low, high] : [low - 1, high + 1];
}

// `dots` and `line` hold {x, y}. A dot may have an href, a label, a kind, and an interval from `low` to `high`.
// `second` is another line, and `reach` a value that the y axis must include.
function plot({ dots = [], line = [], second = [], xLabel, yLabel = "Reward", logX = false, reach = 0, show = short }) {
  const [width, height, left, right, top, bottom] = [440, 190, 42, 14, 10, 36];
  const warp = logX ? (x) => Math.log10(Math.max(x, 1)) : (x) => x;
  const all = [...dots, ...line, ...second];
  const [x0, x1] = extent(all.map((p) => warp(p.x)));
  const [y0, y1] = extent([0, reach, ...all.flatMap((p) => [p.y, p.low ?? p.y, p.high ?? p.y])]);
  const px = (x) => left + 6 + ((warp(x) - x0) / (x1 - x0)) * (width - left - right - 12);
  const py = (y) => height - bottom - 5 - ((y - y0) / (y1 - y0)) * (height - top - bottom - 5);
  const powers = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((p) => (x1 - x0 > 3 ? [p] : [p, 3 * p]));
  const xTicks = logX ? powers.filter((x) => warp(x) >= x0 && warp(x) <= x1) : ticks(x0, x1).filter(Number.isInteger);
  const dot = (p) => h(`circle.dot.${p.kind ?? ""}`,
    { cx: px(p.x), cy: py(p.y), r: p.kind === "eval" ? 4 : 3, onclick: () => (location.hash = p.href) },
    h("title", p.label));
  const path = (points, kind) =>
    points.length > 1 && h(`path.mean.${kind}`, { d: "M" + points.map((p) => `${px(p.x)},${py(p.y)}`).join("L") });
  return h("svg.plot", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${yLabel} by ${xLabel}` },
    h("g",
      ticks(y0, y1).map((y) => [
        h("line.grid", { x1: left, x2: width - right, y1: py(y), y2: py(y) }),
        h("text", { x: left - 6, y: py(y) + 3.5, "text-anchor": "end" }, show(y)),
      ]),
      xTicks.map((x) => h("text", { x: px(x), y: height - bottom + 13, "text-anchor": "middle" }, short(x))),
      h("text", { x: (left + width - right) / 2, y: height - 4, "text-anchor": "middle" }, xLabel),
      dots.map((p) => p.low != null && h("line.range", { x1: px(p.x), x2: px(p.x), y1: py(p.low), y2: py(p.high) }))),
    h("g", path(line, ""), path(second, "eval")),
    h("g", dots.map(dot)));
}

// An estimate and its interval, drawn against zero.
function whisker({ mean, low, high, conclusive }, reach) {
  const x = (value) => 80 + (74 * value) / (reach || 1);
  const kind = conclusive ? tone(mean) : "muted";
  return h(`svg.whisker.${kind}`, { viewBox: "0 0 160 18", "aria-hidden": "true" },
    h("line.grid", { x1: 80, x2: 80, y1: 0, y2: 18 }),
    low != null && h("line.span", { x1: x(low), x2: x(high), y1: 9, y2: 9 }),
    h("circle", { cx: x(mean), cy: 9, r: 3.5 }));
}
