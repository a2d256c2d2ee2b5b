// Asks the routes while the page is in sight, and draws what they say.

import { Chart } from "./chart.js";
import { drawGraph } from "./graph.js";
import { Letters } from "./letters.js";
import * as summary from "./summary.js";
import * as tables from "./tables.js";
import { age, byId, html, note, pill, show } from "./text.js";

const CHART_SPAN = 600_000;
const KEPT_SAMPLES = 100;
// The routes answer from memory, so a process that takes longer is frozen or cut off. Only `members` asks Kafka.
const [PATIENCE, KAFKA_PATIENCE] = [4000, 30_000];
const FAILURE_SHOWN = 10_000;
const DOUBLE_CLICK = 700;

const charts = { throughput: new Chart(byId("throughput"), "total_rates"), lag: new Chart(byId("lag"), "lags") };
const letters = new Letters(ask);
// Of this process, and of all.
let status, pipeline;
let seen = { history: [], records: [] };
let tapped = "spout";
// Why the last refresh failed, and the last command.
let lostContact, failure;
// An answer that was asked for before a later one, or before a command, is out of date.
let round = 0;

async function ask(route, { method = "GET", patience = PATIENCE } = {}) {
  // Relative, for proxies; and without the page's own user and password, which `fetch` refuses.
  const url = new URL(`api/${route}`, location.origin + location.pathname);
  const answer = await fetch(url, { method, headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(patience) })
    .catch((error) => Promise.reject(error.name === "TimeoutError" ? new Error(`no answer in ${age(patience)}`) : error));
  if (answer.ok) return answer.json();
  // A proxy's refusal is no JSON.
  const body = await answer.json().catch(() => ({}));
  throw Object.assign(new Error(body.error ?? `HTTP ${answer.status}`), { code: answer.status });
}

/** Fetches only what is newer than the list's last entry. */
async function extend(name, route, key) {
  const list = seen[name];
  const more = await ask(`${route}?after=${list.at(-1)?.[key] ?? 0}`);
  if (seen[name] === list) seen[name] = [...list, ...more];
}

function diagnose({ code, message }) {
  if (code === 401) return ["signed out", `The process wants a password, so these figures are old: ${message}.`];
  if (code === 403) return ["refused", `The process refuses this page, so these figures are old: ${message}.`];
  return ["unreachable", `The process does not answer, so these figures are old. Trying again. (${message})`];
}

async function refresh() {
  const own = ++round;
  try {
    const fresh = await Promise.all([ask("status"), ask("pipeline")]);
    if (own !== round) return;
    if (fresh[0].started_at !== status?.started_at) {
      seen = { history: [], records: [] };
      letters.restart();
    }
    [status, pipeline] = fresh;
    if (!status.components.some(({ name }) => name === tapped)) tapped = "spout";
    const isOperator = status.role === "operator";
    await Promise.all([
      extend("history", "history", "at"),
      isOperator && letters.refresh(),
      isOperator && !byId("hold").checked && extend("records", `tap/${encodeURIComponent(tapped)}`, "number"),
    ]);
    seen.history = seen.history.filter(({ at }) => at > status.now - CHART_SPAN);
    seen.records.splice(0, seen.records.length - KEPT_SAMPLES);
    lostContact = null;
  } catch (error) {
    lostContact = diagnose(error);
  }
  draw();
}

function draw() {
  const own = [lostContact?.[1], failure?.until > Date.now() && failure.text].filter(Boolean);
  show(byId("notices"), own.map((text) => html("p", {}, text)), status && !lostContact && summary.notices(pipeline, status.now));
  document.body.classList.toggle("stale", Boolean(lostContact));
  const [isSignedOut, isOperator] = [lostContact?.[0] === "signed out", status?.role === "operator"];
  byId("login").hidden = !isSignedOut && (isOperator || !status);
  // The page itself asks for any user's password, and `login` for an operator's.
  byId("login").href = isSignedOut && !isOperator ? "./" : "login";
  if (!status) return;

  const { name, workers, now } = status;
  const { components, processes } = pipeline;
  document.title = `${name} · landfall`;
  show(byId("identity"),
    html("h1", {}, name),
    pill(lostContact?.[0] ?? status.state),
    html("p", {}, `landfall ${status.version} · ${processes.find((one) => one.is_here).name} · up ${age(now - status.started_at)}`));
  show(byId("figures"), summary.figures(pipeline));
  drawGraph(byId("graph"), components, tapped);
  const series = components.filter(({ kind }) => kind === "spout" || kind === "sink").map((one, colour) => ({ ...one, colour }));
  charts.throughput.draw(seen.history, series);
  charts.lag.draw(seen.history, series.filter(({ kind }) => kind === "sink"));
  show(byId("sinks"), summary.sinkCards(pipeline, now));
  show(byId("processes"), tables.processes(pipeline, now));
  byId("many-tables").hidden = !pipeline.tables.length;
  show(byId("tables"), tables.tables(pipeline, now));
  show(byId("components"), tables.components((byId("scope").value === "all" ? pipeline : status).components, now));
  show(byId("partitions"), tables.partitions(status));

  byId("controls").hidden = !isOperator || isSignedOut;
  byId("tap-controls").hidden = byId("letter-controls").hidden = !isOperator;
  byId("switch").textContent = status.paused ? "Resume" : "Pause";
  // The default shows only until someone types.
  const input = byId("rebalance").workers;
  if (input.defaultValue !== String(workers)) input.defaultValue = workers;
  show(byId("tapped"), components.map(({ name }) => html("option", {}, name)));
  byId("tapped").value = tapped;
  const withheld = () => note("Only operators may see the contents of records.");
  show(byId("records"), isOperator ? tables.records(seen.records) : withheld());
  if (!isOperator) show(byId("letters"), withheld());
}

/** Its button is off until the page shows the outcome, and for long enough that a double click is one. */
async function command(button, route) {
  button.disabled = true;
  const rested = new Promise((resolve) => setTimeout(resolve, DOUBLE_CLICK));
  failure = await ask(route, { method: "POST" })
    .then(() => null, ({ message }) => ({ text: `That did not work: ${message}`, until: Date.now() + FAILURE_SHOWN }));
  draw();
  await Promise.all([refresh(), rested]);
  button.disabled = false;
}

function tap(name) {
  [tapped, seen.records, byId("hold").checked] = [name, [], false];
  refresh();
}

function tapNode({ target, type, key }) {
  const node = target.closest(".node");
  if (!node || (type === "keydown" && key !== "Enter")) return;
  tap(node.dataset.name);
  byId("live").scrollIntoView({ block: "center" });
}

async function repeat(work, millis) {
  if (!document.hidden) await work();
  setTimeout(repeat, millis, work, millis);
}

async function refreshMembers() {
  const asking = ask("members", { patience: KAFKA_PATIENCE });
  show(byId("members"), await asking.then((list) => tables.members(list, pipeline?.processes), (error) => note(error.message)));
}

byId("switch").addEventListener("click", ({ target }) => command(target, status.paused ? "resume" : "pause"));
byId("rebalance").addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  await command(form.querySelector("button"), `rebalance?workers=${form.workers.valueAsNumber}`);
  form.reset();
});
byId("scope").addEventListener("change", draw);
byId("tapped").addEventListener("change", ({ target }) => tap(target.value));
byId("graph").addEventListener("click", tapNode);
byId("graph").addEventListener("keydown", tapNode);
addEventListener("resize", draw);

await repeat(refresh, 2000);
repeat(refreshMembers, 6000);
