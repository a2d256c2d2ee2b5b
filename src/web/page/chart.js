// A line chart over time. Its legend gives the values under the pointer, or else the latest.

import { brief, clock, exact, html, show, svg } from "./text.js";

const [HEIGHT, LEFT, TOP, BOTTOM] = [176, 44, 8, 22];
const SHORTEST_SPAN = 60_000;
const COLOURS = 7;

/** The least round number that four grid lines divide. */
function ceiling(highest) {
  const least = Math.max(highest / 4, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  return 4 * power * [1, 2, 3, 5, 10].find((step) => step * power >= least);
}

export class Chart {
  /** `key` is the table of each point to draw: `total_rates` or `lags`. */
  constructor(container, key) {
    Object.assign(this, { container, key, points: [], series: [] });
    const point = (x) => {
      this.pointer = x;
      this.draw(this.points, this.series);
    };
    container.addEventListener("pointermove", ({ clientX }) => point(clientX - container.getBoundingClientRect().left));
    container.addEventListener("pointerleave", () => point(undefined));
  }

  /** Each of `series` has a `name` and the number of a `colour`. */
  draw(points, series) {
    Object.assign(this, { points, series });
    const width = this.container.clientWidth;
    const end = points.at(-1)?.at ?? Date.now();
    const span = Math.max(end - (points[0]?.at ?? end), SHORTEST_SPAN);
    const value = (point, name) => point?.[this.key][name];
    const top = ceiling(Math.max(0, ...points.flatMap((point) => series.map(({ name }) => value(point, name) ?? 0))));
    const x = (at) => width - 2 - ((end - at) / span) * (width - 2 - LEFT);
    const y = (number) => TOP + (1 - number / top) * (HEIGHT - TOP - BOTTOM);

    const grid = [0, 1, 2, 3, 4].map((step) => (top * step) / 4).flatMap((level) => [
      svg("path", { class: "grid", d: `M${LEFT} ${y(level)}H${width}` }),
      svg("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, brief(level)),
    ]);
    const times = ["start", "middle", "end"].map((anchor, index) => {
      const at = end - span + (span * index) / 2;
      return svg("text", { x: x(at), y: HEIGHT - 4, "text-anchor": anchor }, clock(at));
    });
    const lines = series.map(({ name, colour }) => {
      // A line breaks where Kafka did not answer.
      const steps = points.map((point, index) => value(point, name) == null ? "" :
        `${value(points[index - 1], name) == null ? "M" : "L"}${x(point.at).toFixed(1)} ${y(value(point, name)).toFixed(1)}`);
      return svg("path", { class: `line colour-${colour % COLOURS}`, d: steps.join("") });
    });
    const pointed = points.find(({ at }) => x(at) >= this.pointer);
    const cursor = pointed && svg("path", { class: "cursor", d: `M${x(pointed.at)} ${TOP}V${HEIGHT - BOTTOM}` });
    const legend = series.map(({ name, colour }) =>
      html("li", { class: `colour-${colour % COLOURS}` }, name, html("b", {}, exact(value(pointed ?? points.at(-1), name)))));
    show(this.container,
      svg("svg", { width, height: HEIGHT, "aria-hidden": true }, grid, times, lines, cursor),
      html("ul", { class: "legend" }, legend));
  }
}
