// Building elements. Strings only ever become text nodes, so nothing in a run can be markup.

const SVG_TAGS = new Set(["svg", "g", "line", "rect", "circle", "path", "text", "title"]);
// Control and direction characters could hide or reorder what a model wrote.
const UNSEEN = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function plain(text) {
  return String(text).replace(UNSEEN, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
}

function h(spec, props, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  if (classes.length) node.classList.add(...classes.filter(Boolean));
  if (props?.constructor !== Object) children.unshift(props);
  else {
    for (const [key, value] of Object.entries(props)) {
      if (key.startsWith("on")) node[key] = value;
      else if (key === "style") Object.assign(node.style, value);
      else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
    }
  }
  return fill(node, children);
}

function fill(node, ...children) {
  const kept = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  node.replaceChildren(...kept.map((child) => (child instanceof Node ? child : plain(child))));
  return node;
}

// Make `node` show `children`, keeping the elements that are already there, and with them focus, scrolling and a
// click that has begun. An element with a `data-id` or a `name` is only ever matched with its like.
function update(node, ...children) {
  updateChildren(node, [...fill(document.createDocumentFragment(), children).childNodes]);
}

function updateChildren(parent, wanted) {
  const kindOf = (node) => node.nodeName + (node.getAttribute?.("data-id") ?? node.getAttribute?.("name") ?? "");
  const due = new Set(wanted.map(kindOf));
  for (const old of [...parent.childNodes]) if (!due.has(kindOf(old))) old.remove();
  let place = parent.firstChild;
  for (const fresh of wanted) {
    if (place && kindOf(place) === kindOf(fresh)) {
      updateNode(place, fresh);
      place = place.nextSibling;
    } else parent.insertBefore(fresh, place);
  }
  while (place) {
    const next = place.nextSibling;
    place.remove();
    place = next;
  }
}

function updateNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // A stored rollout never changes, and the reader may have opened parts of it.
  if (old.hasAttribute("data-fixed")) return;
  const { value } = fresh;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const name of fresh.getAttributeNames()) {
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  [old.onclick, old.onchange] = [fresh.onclick, fresh.onchange];
  updateChildren(old, [...fresh.childNodes]);
  if (old.matches("input, select") && old !== document.activeElement) old.value = value;
}

const count = (n) => n.toLocaleString("en-US");
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const tone = (value) => (value > 1e-9 ? "good" : value < -1e-9 ? "bad" : "muted");

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.1) return "<0.1%";
  return share.toFixed((share > 0 && share < 10) || (share > 99 && share < 100) ? 1 : 0) + "%";
}

function number(value, digits = 3) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size < 1e-12) return (0).toFixed(digits);
  if (size >= 1e9 || size < 1e-4) return value.toExponential(size > 1 ? 2 : 0);
  if (size < 10 ** -digits / 2) return value.toPrecision(1);
  return size >= 1000 ? count(Math.round(value)) : value.toFixed(digits);
}

const short = (value) => (Math.abs(value) >= 1000 ? number(value) : String(Number(value.toPrecision(3))));
const signed = (value, digits) => (value > 1e-12 ? "+" : "") + number(value, digits);
const interval = (e, show = number) => (e.low == null ? "no interval" : `${show(e.low)} to ${show(e.high)}`);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 1) return (seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0) + " ms";
  if (seconds < 120) return short(seconds) + " s";
  return seconds < 7200 ? short(seconds / 60) + " min" : short(seconds / 3600) + " h";
}

function card(title, note, ...body) {
  return h("section.card", { "data-id": title }, h("h2", title), note && h("p.note", note), body);
}

function table(heads, rows) {
  const cell = (tag, value, n) => h(tag + (heads[n].startsWith("#") ? ".num" : ""), value);
  return h("table",
    h("thead", h("tr", heads.map((head, n) => cell("th", head.replace("#", ""), n)))),
    h("tbody", rows.map((row) => h("tr", row.map((value, n) => cell("td", value, n))))));
}

function facts(entries) {
  const known = entries.filter(([, value]) => value != null && value !== "");
  return h("dl", known.map(([name, value]) => [h("dt", name), h("dd", value instanceof Node ? value : asText(value))]));
}

// The whole state of the page lives in the address, so every view is a link.
function route() {
  const [, page = "", query = ""] = location.hash.match(/^#\/?([^?]*)\??(.*)$/) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

function link(page, params = {}) {
  const all = Object.entries({ run: route().params.run, ...params });
  const query = new URLSearchParams(all.filter(([, value]) => value != null && value !== "")).toString();
  return `#/${page}${query && "?" + query}`;
}

function go(page, params, { replace = false } = {}) {
  if (replace) location.replace(link(page, params));
  else location.hash = link(page, params);
}
