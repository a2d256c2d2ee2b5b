// Builds elements and spells numbers. Every string becomes a text node, so no record can become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const byId = (id) => document.getElementById(id);

/** Changes only what differs, so that focus, selection and scrolling survive a refresh. */
export function show(parent, ...children) {
  const wanted = children.flat().filter(Boolean);
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) return parent.append(fresh);
    if (old.isEqualNode(fresh)) return;
    if (old.nodeName !== fresh.nodeName || !fresh.attributes) return old.replaceWith(fresh);
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    show(old, [...fresh.childNodes]);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export const pill = (state) => html("span", { class: `pill ${state.replace(" ", "-")}` }, state);
export const note = (text) => html("p", { class: "note" }, text);

const spelling = (options) => {
  const { format } = new Intl.NumberFormat("en", options);
  return (number) => (number == null ? "–" : format(number));
};
export const exact = spelling({ maximumFractionDigits: 0 });
export const brief = spelling({ notation: "compact", maximumSignificantDigits: 3 });
export const share = spelling({ minimumFractionDigits: 3, maximumFractionDigits: 3 });

export const count = (number, one, many) => `${exact(number)} ${number === 1 ? one : many}`;

/** Partitions by topic, with runs of numbers joined: `orders/0–3,7`. */
export function spans(partitions) {
  const topics = new Map();
  for (const [topic, number] of partitions.map((name) => name.split("/"))) topics.set(topic, (topics.get(topic) ?? new Set()).add(Number(number)));
  return [...topics].map(([topic, numbers]) => {
    const starts = [...numbers].filter((number) => !numbers.has(number - 1)).sort((a, b) => a - b);
    const ends = [...numbers].filter((number) => !numbers.has(number + 1)).sort((a, b) => a - b);
    return `${topic}/${starts.map((start, index) => (ends[index] > start ? `${start}–${ends[index]}` : start)).join(",")}`;
  });
}

export function latency(millis) {
  if (millis == null) return "–";
  const [unit, size] = millis >= 1000 ? ["s", 1000] : millis >= 1 ? ["ms", 1] : ["µs", 0.001];
  return `${Number((millis / size).toPrecision(3))} ${unit}`;
}

export function age(millis) {
  const seconds = Math.max(0, Math.floor(millis / 1000));
  const parts = [[seconds / 86400, "d"], [(seconds / 3600) % 24, "h"], [(seconds / 60) % 60, "m"], [seconds % 60, "s"]];
  const first = parts.findIndex(([count]) => count >= 1);
  return parts.slice(first).slice(0, 2).map(([count, unit]) => Math.floor(count) + unit).join(" ");
}

const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dayFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });
// A record can claim a time that no date has.
const spell = (format, millis) => (Number.isNaN(new Date(millis).getTime()) ? "–" : format.format(millis));
export const clock = (millis) => spell(clockFormat, millis);

/** With its day, unless that is today. */
export function moment(millis) {
  const day = spell(dayFormat, millis);
  return day === spell(dayFormat, Date.now()) ? clock(millis) : `${day} ${clock(millis)}`;
}
