// The page's tables, each made from what a route said.

import { explain, lastCommit, stateOf } from "./summary.js";
import { age, brief, clock, exact, html, latency, moment, note, pill, share, spans } from "./text.js";

const SHOWN_SAMPLES = 10;

/** A column is its title, what it shows of a row, and any class. */
function table(columns, rows, whenEmpty) {
  if (!rows.length) return note(whenEmpty);
  const head = columns.map(([title, , kind = ""]) => html("th", { class: kind, scope: "col" }, title));
  const line = (row) =>
    html("tr", {}, columns.map(([title, cell, kind = ""]) => html("td", { class: kind, "data-title": title }, cell(row))));
  return html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, rows.map(line)));
}

const faint = (text) => html("span", { class: "faint" }, text);
const chips = (names) => (names.length ? names.map((name) => html("span", { class: "chip" }, name)) : faint("none"));
const here = () => html("span", { class: "tag" }, "this process");

export function processes({ processes, unreported, trouble }, now) {
  const name = (row) => [row.url && !row.is_here ? html("a", { href: row.url }, row.name) : html("b", {}, row.name), row.is_here && here()];
  const state = (row) => pill(row.silent_ms ? (trouble ? "unknown" : "silent") : row.blocked.length ? "blocked" : row.state);
  const remark = (row) => (row.silent_ms ? `Last heard ${age(row.silent_ms)} ago` : row.blocked.length > 0 && `Blocked: ${row.blocked.join(", ")}`);
  return [
    table([
      ["Process", name, "name"],
      ["State", state],
      ["Records/s", (row) => brief(row.rate), "number"],
      ["Workers", (row) => exact(row.workers), "number"],
      ["Up", (row) => age(now - (row.silent_ms ?? 0) - row.started_at), "number"],
      ["Version", (row) => row.version],
      ["Partitions", (row) => chips(spans(row.partitions)), "prose"],
      ["Remark", remark, "prose"],
    ], processes),
    unreported.length > 0 && html("p", { class: "why" }, "No process has reported these. Members tells whether any has them: ", chips(spans(unreported))),
  ];
}

export const tables = ({ tables }, now) => table([
  ["Table", ({ names }) => (names.length ? names.map((name) => html("div", {}, html("b", {}, name))) : faint("none open")), "name"],
  ["Topic", (row) => row.topic, "name"],
  ["Sink", (row) => row.sink],
  ["State", stateOf],
  ["Lag", (row) => exact(row.lag), "number"],
  ["Written", (row) => exact(row.written), "number"],
  ["Last commit", (row) => lastCommit(row, now), "number"],
  ["Remark", (row) => explain(row, now), "prose"],
], tables);

export function components(components, now) {
  const count = (title, key) => [title, (row) => (row[key] ? exact(row[key]) : faint("0")), "number"];
  const capacity = ({ capacity }) => [html("meter", { value: capacity, high: 0.8, optimum: 0 }), share(capacity)];
  const error = ({ last_error: fault }) => fault && [faint(`${age(now - fault.at)} ago `), fault.message];
  return table([
    ["Component", ({ name, kind }) => [html("b", {}, name), name !== kind && faint(` ${kind}`)], "name"],
    count("Executed", "executed"),
    count("Emitted", "emitted"),
    count("Transferred", "transferred"),
    count("Filtered", "filtered"),
    count("Failed", "failed"),
    ["Execute latency", (row) => latency(row.execute_latency_ms), "number"],
    ["Commit latency", (row) => latency(row.commit_latency_ms), "number"],
    ["Capacity", capacity, "number"],
    ["Last error", error, "prose"],
  ], components);
}

const source = ["Record", ({ partition, offset }) => faint(`${partition} @ ${offset}`)];
const field = (name) => [name, ({ fields }) => (fields[name] == null ? faint("null") : html("div", {}, fields[name])), "value"];

export const records = (samples) => table(
  [["Time", ({ at }) => faint(clock(at))], source, ...Object.keys(samples[0]?.fields ?? {}).map(field)],
  samples.slice(-SHOWN_SAMPLES).reverse(), "No row has passed here yet.");

export const letters = (letters) => table([
  ["Time", ({ at }) => faint(moment(at))],
  source,
  ["Component", (row) => html("b", {}, row.component)],
  ["Reason", (row) => row.reason, "prose"],
  field("key"),
  field("value"),
], letters, "No letter matches.");

export function members(list, processes = []) {
  const owner = ({ partitions }) => processes.find((one) => !one.silent_ms && one.partitions.includes(partitions[0]));
  // With several groups, two processes may each have the same partition.
  const isPlain = list.every(({ group }) => group === list[0].group);
  const member = (row) => [
    html("b", {}, (isPlain && owner(row)?.name) || row.host), row.is_here && here(), html("div", { class: "faint id", title: row.id }, row.id)];
  const order = (row) => `${row.group} ${row.partitions[0] ?? "~"}`;
  const sorted = list.toSorted((a, b) => order(a).localeCompare(order(b), "en", { numeric: true }));
  return table([["Member", member], ["Group", (row) => row.group, "name"], ["Partitions", (row) => chips(spans(row.partitions)), "prose"]],
    sorted, "The group has no members.");
}

export function partitions({ partitions }) {
  const slowest = new Map();
  for (const row of partitions) if (!(slowest.get(row.partition)?.lag >= row.lag)) slowest.set(row.partition, row);
  const offsets = (title, key) => [title, (row) => exact(row[key]), "number"];
  return table(
    [["Partition", (row) => html("b", {}, row.partition), "name"], offsets("Latest", "end"), offsets("Committed", "committed"), offsets("Lag", "lag")],
    [...slowest.values()], "Kafka has not told of any yet.");
}
