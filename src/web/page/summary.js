// The whole pipeline at a glance: what is wrong, the main figures, and a card for each sink.

import { age, brief, clock, count, exact, html, pill, spans } from "./text.js";

const isLetters = ({ name }) => /^dead_letters(\.|$)/.test(name);
const known = (numbers, combine) => numbers.filter((number) => number != null).reduce((all, more) => (all == null ? more : combine(all, more)), null);
const sum = (numbers) => known(numbers, (all, more) => all + more);
const highest = (numbers) => known(numbers, Math.max);

/** Each sink's rejects have a position of their own, but they all go to one place. */
function foldDeadLetters(sinks) {
  const tasks = sinks.filter(isLetters);
  const folded = tasks.length > 0 && {
    ...(tasks.find(({ blocked }) => blocked) ?? tasks.find(({ state }) => state !== "running") ?? tasks[0]),
    name: "dead_letters",
    written: sum(tasks.map(({ written }) => written)),
    lag: highest(tasks.map(({ lag }) => lag)),
    committed_at: highest(tasks.map((task) => task.committed_at)),
  };
  return [...sinks.filter((sink) => !isLetters(sink)), folded].filter(Boolean);
}

export function notices({ components, sinks, processes, trouble }, now) {
  const [alarm, warning] = ["", "warning"].map((tone) => (text) => html("p", { class: tone }, text));
  const blocked = [...components, ...foldDeadLetters(sinks).filter(isLetters)].filter(({ blocked }) => blocked);
  const holders = processes.filter(({ partitions }) => partitions.length);
  const held = ({ partitions }) => spans(partitions).slice(0, 5).join(", ") + (spans(partitions).length > 5 ? " and more" : "");
  return [
    blocked.map(({ name, blocked }) => alarm(`${name} has been blocked for ${age(now - blocked.at)}: ${blocked.message}`)),
    trouble
      ? warning(`No report has come through Kafka for ${age(now - trouble.at)}, so the rates leave out any other process: ${trouble.message}`)
      : holders.filter((one) => one.silent_ms).map((one) => alarm(`${one.name} has been silent for ${age(one.silent_ms)}, and had ${held(one)}.`)),
    holders.filter((one) => one.state === "paused" && !one.silent_ms).map((one) => warning(`${one.name} is paused, so no one reads ${held(one)}.`)),
  ].flat();
}

const figure = (title, value, remark) =>
  html("div", {}, html("dt", {}, title), html("dd", {}, value), remark && html("dd", { class: "remark" }, remark));

export function figures({ components, sinks, processes, unreported, records, letters }) {
  // Dead letters that have nothing to write move on only now and then.
  const slowest = sinks.filter((sink) => !isLetters(sink) || sink.blocked).reduce((most, sink) => (sink.lag > most.lag ? sink : most));
  const heard = count(processes.filter((one) => !one.silent_ms).length, "process", "processes");
  return [
    figure("Records per second", brief(components[0].rate), unreported.length ? `in only ${heard}` : `in ${heard}`),
    figure("Lag", exact(slowest.lag), slowest.lag ? `at ${slowest.name}` : slowest.lag === 0 ? "all is committed" : "not known"),
    figure("Records", exact(records), "committed, in all"),
    figure("Dead letters", exact(letters), "committed, in all"),
  ];
}

export const lastCommit = ({ committed_at: at, lag }, now) => (at != null ? `${age(now - at)} ago` : lag == null ? "–" : "none yet");

export const stateOf = ({ state, waiting }) => pill(state === "running" && waiting?.rotation ? "waiting" : state);

/** Why a sink or a table has lag, if that is known. A commit that is about to come needs no word. */
export function explain({ state, blocked, held_up_by: holders, waiting }, now) {
  if (blocked) return `For ${age(now - blocked.at)}: ${blocked.message}`;
  if (holders.length) return `Held up by ${holders.join(", ")}, which ${holders.length > 1 ? "are" : "is"} ${state === "silent" ? "silent" : "paused"}.`;
  if (!waiting) return null;
  if (waiting.until == null) return "Waiting for its file to rotate, once that is full.";
  const [left, when] = [waiting.until - now, `in ${age(waiting.until - now)}, at ${clock(waiting.until)}`];
  if (waiting.rotation) return left >= 1000 ? `Waiting for its file to rotate ${when}.` : "Its file is rotating.";
  return left > 5000 ? `Its next commit is ${when}.` : null;
}

export const sinkCards = ({ sinks }, now) =>
  foldDeadLetters(sinks).map((sink) => html("section", { class: `sink ${sink.state}`, "data-sink": sink.name },
    html("div", { class: "heading" }, html("h2", {}, sink.name), stateOf(sink)),
    html("p", { class: "place", title: sink.description }, sink.description),
    html("dl", {}, figure("Lag", exact(sink.lag)), figure("Last commit", lastCommit(sink, now)), figure("Written", exact(sink.written))),
    html("p", { class: sink.blocked ? "cause" : "why" }, explain(sink, now))));
