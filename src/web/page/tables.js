// The page's figures, cards and tables, each made from what a route said.

import { age, brief, clock, exact, html, latency, note, pill, share } from "./text.js";

const SHOWN_SAMPLES = 10;

/** A column is its title, what it shows of a row, and any class. */
function table(columns, rows, whenEmpty) {
  if (!rows.length) return note(whenEmpty);
  const head = columns.map(([title, , kind = ""]) => html("th", { class: kind, scope: "col" }, title));
  const line = (row) =>
    html("tr", {}, columns.map(([title, cell, kind = ""]) => html("td", { class: kind, "data-title": title }, cell(row))));
  return html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, rows.map(line)));
}

const figure = (title, value, remark) =>
  html("div", {}, html("dt", {}, title), html("dd", {}, value), remark && html("dd", { class: "remark" }, remark));
const faint = (text) => html("span", { class: "faint" }, text);
const sum = (numbers) => numbers.reduce((all, more) => all + more, 0);
const highest = (numbers) => numbers.reduce((most, next) => (most == null || next > most ? next : most), null);

export function figures({ components, sinks }) {
  const slowest = sinks.reduce((most, sink) => (sink.lag > most.lag ? sink : most));
  const failed = sum(components.map(({ failed }) => failed));
  return [
    figure("Records per second", brief(components[0].rate), "over the last 10 s"),
    figure("Lag", exact(slowest.lag), slowest.lag ? `at ${slowest.name}` : slowest.lag === 0 ? "all is committed" : "not known"),
    figure("Records read", exact(components[0].executed), "by this process"),
    figure("Rows rejected", exact(failed), `${exact(sum(components.map(({ filtered }) => filtered)))} filtered`),
  ];
}

/** Each sink's rejects have a position of their own, but they all go to one place. */
function foldDeadLetters(sinks) {
  const tasks = sinks.filter(({ name }) => name.startsWith("dead_letters"));
  const folded = tasks.length > 0 && {
    ...(tasks.find(({ blocked }) => blocked) ?? tasks[0]),
    name: "dead_letters",
    written: sum(tasks.map(({ written }) => written)),
    lag: highest(tasks.map(({ lag }) => lag)),
    committed_at: highest(tasks.map((task) => task.committed_at)),
  };
  return [...sinks.filter((sink) => !tasks.includes(sink)), folded].filter(Boolean);
}

export const sinkCards = ({ sinks, now }) =>
  foldDeadLetters(sinks).map((sink) => html("section", { class: `sink ${sink.state}` },
    html("div", { class: "heading" }, html("h2", {}, sink.name), pill(sink.state)),
    html("p", { class: "place", title: sink.description }, sink.description),
    html("dl", {},
      figure("Lag", exact(sink.lag)),
      figure("Last commit", sink.committed_at == null ? "–" : `${age(now - sink.committed_at)} ago`),
      figure("Written", exact(sink.written))),
    sink.blocked && html("p", { class: "cause" }, `For ${age(now - sink.blocked.at)}: ${sink.blocked.message}`)));

export function components({ components, now }) {
  const count = (title, key) => [title, (row) => (row[key] ? exact(row[key]) : faint("0")), "number"];
  const capacity = ({ capacity }) => [html("meter", { value: capacity, high: 0.8, optimum: 0 }), share(capacity)];
  const error = ({ last_error: fault }) => (fault ? [faint(`${age(now - fault.at)} ago `), fault.message] : faint("–"));
  return table([
    ["Component", ({ name, kind }) => [html("b", {}, name), name !== kind && faint(` ${kind}`)]],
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
const time = ["Time", ({ at }) => faint(clock(at))];
const field = (name) => [name, ({ fields }) => (fields[name] == null ? faint("null") : html("div", {}, fields[name])), "value"];
const latest = (samples) => samples.slice(-SHOWN_SAMPLES).reverse();

export const records = (samples) =>
  table([time, source, ...Object.keys(samples[0]?.fields ?? {}).map(field)], latest(samples), "No row has passed here yet.");

export const letters = (samples) => table(
  [time, source, ["Component", (row) => html("b", {}, row.component)], ["Reason", (row) => row.reason, "prose"], field("key"), field("value")],
  latest(samples), "Nothing has been rejected.");

export function members(list) {
  const member = ({ id, host, is_here: isHere }) =>
    [html("b", {}, host), isHere && html("span", { class: "tag" }, "this process"), html("div", { class: "faint id", title: id }, id)];
  const held = ({ partitions }) => (partitions.length ? partitions.map((name) => html("span", { class: "chip" }, name)) : faint("none"));
  const order = (row) => `${row.group} ${row.partitions[0] ?? "~"}`;
  const sorted = list.toSorted((a, b) => order(a).localeCompare(order(b), "en", { numeric: true }));
  return table([["Member", member], ["Group", (row) => row.group], ["Partitions", held, "prose"]], sorted, "The group has no members.");
}

export function partitions({ partitions }) {
  const slowest = new Map();
  for (const row of partitions) if (!(slowest.get(row.partition)?.lag >= row.lag)) slowest.set(row.partition, row);
  const offsets = (title, key) => [title, (row) => exact(row[key]), "number"];
  return table(
    [["Partition", (row) => html("b", {}, row.partition)], offsets("Latest", "end"), offsets("Committed", "committed"), offsets("Lag", "lag")],
    [...slowest.values()], "Kafka has not told of any yet.");
}
