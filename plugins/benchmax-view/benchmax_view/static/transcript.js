// One rollout: what the model did, and why it scored so.

const FOLD_CHARS = 2500;
const MATHML = "http://www.w3.org/1998/Math/MathML";
let rawText = false;

// The server lists the tags and attributes that a node may have, in _markdown.py.
function formattedNode(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  if (!tag.startsWith("m")) return h(tag, attributes, children.map(formattedNode));
  const element = document.createElementNS(MATHML, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children.map(formattedNode));
}

function body(text, formatted, kind) {
  // A search marks its matches in the text as it was written.
  if (!formatted || rawText || sought(text)) return prose(text, kind);
  return typeof formatted === "string" ? prose(formatted, kind) : h(".text.formatted", formatted.map(formattedNode));
}

function marked(text) {
  const needle = route().params.q?.toLowerCase();
  const lower = needle && text.toLowerCase();
  if (!needle || lower.length !== text.length) return text;
  const pieces = [];
  let from = 0;
  for (let at; pieces.length < 400 && (at = lower.indexOf(needle, from)) >= 0; from = at + needle.length) {
    pieces.push(text.slice(from, at), h("mark", text.slice(at, at + needle.length)));
  }
  return [pieces, text.slice(from)];
}

const sought = (text) => Boolean(route().params.q) && text.toLowerCase().includes(route().params.q.toLowerCase());

function prose(text, kind = "") {
  const node = h(`.text.${kind}`);
  if (text.length <= FOLD_CHARS * 1.2 || (sought(text) && text.length < 2e5)) return fill(node, marked(text));
  // Both ends stay in view: an answer or an error is usually last.
  const more = h("button.more", { onclick: () => fill(node, marked(text)) },
    `Show ${count(text.length - FOLD_CHARS)} more characters`);
  return fill(node, text.slice(0, FOLD_CHARS - 700), more, text.slice(-700));
}

function folded(title, text, open, kind, formatted) {
  return h("details", { open: open || sought(text) }, h("summary", title), body(text, formatted, kind));
}

function partView(part, role) {
  if (part.thinking != null) return h(".thinking", folded("Thinking", part.thinking, part.thinking.length < 600, "", part.formatted));
  if (part.image != null) return h("img", { src: part.image, alt: "An image in the conversation" });
  if (part.link != null) return h("p.note", "Not loaded: ", h("span.mono", part.link));
  if (part.call == null) return body(part.text, part.formatted, role === "tool" ? "mono" : "");
  return h(".call", h(".mono", h("b", marked(part.call))), part.arguments.map(([name, value]) =>
    h(".argument", name && h("span.muted.mono", name), prose(value, "mono"))));
}

function messageView(message) {
  const role = ["system", "user", "assistant", "tool"].includes(message.role) ? message.role : "system";
  if (message.role === "system" && message.parts.every((part) => part.text != null)) {
    return h(".message.system", folded("System prompt", message.parts.map((part) => part.text).join("\n"), false));
  }
  const splitsMatch = (raw) => sought(raw) && !message.parts.some((part) => sought(part.text ?? part.thinking ?? ""));
  const parts = message.raw && (rawText || splitsMatch(message.raw))
    ? [...message.parts.filter((part) => part.apart), { text: message.raw },
      ...message.parts.filter((part) => part.text == null && part.thinking == null)]
    : message.parts;
  return h(`.message.${role}.${message.failed ? "failed" : ""}`,
    h(".role", message.role, message.tool && h("span.mono", ` · ${message.tool}`), message.failed && " · error"),
    parts.length ? parts.map((part) => partView(part, role)) : h("p.note", "(empty)"));
}

function rewardChip(row) {
  return row.reward == null ? h("span.chip.warn", "unscored") : h(`span.chip.${tone(row.reward)}`, number(row.reward, 2));
}

function scoreView({ row, parts, answer, error, gold }) {
  const rows = parts.filter((part) => part.weight).map(({ name, value, weight }) => [
    name, number(value), `× ${short(weight)}`, h(`span.${tone(value * weight)}`, signed(value * weight)),
  ]);
  const reasons = parts.filter((part) => part.reason).map(({ name, reason }) => h(".reason", h("b", `${name}: `), prose(reason)));
  const metrics = parts.filter((part) => !part.weight).map(({ name, value }) => [name, short(value)]);
  return h(".score",
    error && h(".alert", h("b", "Unscored. "), prose(error)),
    h(".halves",
      rows.length + reasons.length > 0 && h("", rows.length > 0 && table(["Reward", "#Value", "#Weight", "#Adds"], rows), reasons),
      facts([
        ["Answer", answer == null ? h("span.muted", "none given") : prose(answer || "(empty)", "mono")],
        ["Ground truth", gold == null ? null : prose(gold, "mono")],
        ["Stopped", row.stop && h(row.stop === "finished" ? "span" : "span.warn", row.stop)],
        ...metrics,
      ])));
}

function extrasView({ logs, info, columns, costs }) {
  const data = (title, text) => text && h(".extra", folded(title, text, false, "mono"));
  return [
    logs.length > 0 && h(".extra", folded(`Logs (${logs.length})`, logs.join("\n"), true, "mono")),
    data("Stored with the outcome", info),
    data("The example's other columns", columns),
    data("Time and tokens", costs),
  ];
}

// The main conversation from its message `from`, then any others, then what the environment saw of an agent.
function conversationsView({ role, messages, others, episode }, from = 0) {
  const holdsMatch = (list) => list.some((m) => sought([m.raw, ...m.parts.flatMap((p) => [p.text, p.thinking, p.arguments])].join("\n")));
  const section = (title, list, open) => h("details.conversation", { open: open || holdsMatch(list) },
    h("summary", title), h(".opening", list.map(messageView)));
  return [
    others.length > 0 && h(".role", role ? `Role: ${role}` : "Main conversation"),
    messages.slice(from).map(messageView),
    others.map((other, n) => section([
      other.role ? `Role: ${other.role}` : `Conversation ${n + 2}`,
      other.fixed && " · a fixed opponent",
      other.reward != null && ` · reward ${number(other.reward, 2)}`,
      other.advantage != null && ` · advantage ${signed(other.advantage, 2)}`,
    ], other.messages, others.length <= 3)),
    episode && section("What the environment saw and scored", episode, false),
  ];
}

function acrossSteps(row) {
  return status.steps && h("a.button", { href: link("example", { example: row.example }) }, "Across steps");
}

function headline(row) {
  return [
    rewardChip(row),
    row.advantage != null && h(`span.${tone(row.advantage)}`, `advantage ${signed(row.advantage, 2)}`),
    h("span.muted", `${plural(row.turns, "turn")} · ${count(row.length)} chars · ${duration(row.seconds)}`),
  ];
}

function copyButton() {
  const button = h("button", { title: "Copy a link to this rollout" }, "Copy link");
  button.onclick = () => navigator.clipboard.writeText(location.href).then(
    () => fill(button, "Copied"), () => fill(button, "Copy the address bar"));
  return button;
}

function transcriptView(rollout) {
  const { row } = rollout;
  return h("article.transcript",
    h(".heading", h("h2", `Rollout ${count(row.n)}`), headline(row), h("span.spacer"),
      h("a.button", { href: link("group", { group: row.group }), title: "Side by side (g)" }, "Siblings"),
      acrossSteps(row), copyButton()),
    h("p.note.mono", row.id, ` · example ${row.source ?? row.example}`, row.step != null && ` · step ${row.step}`, row.part && ` · ${row.part}`),
    scoreView(rollout),
    conversationsView(rollout),
    extrasView(rollout));
}

// Rollouts in columns, below the opening messages that all of them share.
function sideBySide(columns) {
  const played = columns.map(({ rollout }) => rollout.messages).filter((messages) => messages.length);
  const first = played[0] ?? [];
  const same = (n) => played.every((messages) => JSON.stringify(messages[n]) === JSON.stringify(first[n]));
  let shared = 0;
  while (shared < first.length && first[shared].role !== "assistant" && same(shared)) shared++;
  const fixed = (id) => ({ "data-fixed": true, "data-id": JSON.stringify([id, shared, rawText]) });
  return [
    h(".opening", fixed(columns[0].rollout.row.id), first.slice(0, shared).map(messageView)),
    h(".siblings", { tabindex: 0 }, columns.map(({ rollout, label, run }) => h("article.sibling", fixed(rollout.row.id),
      h(".heading", h("a", { href: link("rollouts", { id: rollout.row.id, run }) }, h("b", label)), headline(rollout.row)),
      scoreView(rollout),
      conversationsView(rollout, shared),
      extrasView(rollout)))),
  ];
}
