// The pipeline as a tree: from left to right where there is room, in several bands if it is long, and else as an indented list.

import { brief, show, svg } from "./text.js";

const [HEIGHT, ROW_GAP, LANE] = [58, 14, 10];
const MARGIN = 4;
const [NARROWEST, WIDEST, EDGE] = [150, 250, 72];
/** More sinks than this on one input stand in several columns, if there is room. */
const TALLEST_FAN = 5;
const ARROW = "m-6 -4l5 4-5 4";

/** The components in depth-first order, each with its depth and its children. */
function arrange(components) {
  const nodes = [];
  const visit = (component, parent) => {
    const node = { ...component, parent, depth: parent ? parent.depth + 1 : 0 };
    nodes.push(node);
    node.children = components.filter(({ input }) => input === node.name).map((child) => visit(child, node));
    return node;
  };
  components.filter(({ input }) => input == null).forEach((root) => visit(root));
  return nodes;
}

/** Gives each node a band, and a column and a row in it. Returns how many rows each band has. */
function assignCells(nodes, columns) {
  const heights = [];
  const place = (node) => {
    const [band, column] = [Math.floor(node.depth / columns), node.depth % columns];
    const [top, children] = [heights[band] ?? 0, column + 1 < columns ? node.children : []];
    const leaves = children.filter((child) => !child.children.length);
    const fan = leaves.length > TALLEST_FAN ? leaves : [];
    const rows = children.filter((child) => !fan.includes(child)).map(place);
    const [first, abreast] = [heights[band] ?? 0, Math.min(columns - column - 1, Math.ceil(fan.length / TALLEST_FAN))];
    fan.forEach((leaf, index) => {
      Object.assign(leaf, { band, column: column + 1 + (index % abreast), row: first + Math.floor(index / abreast) });
      rows.push(leaf.row);
    });
    heights[band] = Math.max(first, top + 1, ...fan.map(({ row }) => row + 1));
    Object.assign(node, { band, column, row: rows.length ? (rows[0] + rows.at(-1)) / 2 : top });
    return node.row;
  };
  nodes.filter(({ depth }) => depth % columns === 0).forEach(place);
  return heights;
}

function across(nodes, width, deepest) {
  const fitting = (room) => Math.floor((room + EDGE) / (NARROWEST + EDGE));
  // An edge to the next band leaves on the right, runs back between the bands, and enters on the left.
  const [left, right] = deepest < fitting(width) ? [0, 0] : [EDGE, 3 * LANE];
  const bands = Math.ceil((deepest + 1) / fitting(width - left - right));
  const heights = assignCells(nodes, bands > 1 ? Math.ceil((deepest + 1) / bands) : fitting(width));
  const last = Math.max(1, ...nodes.map(({ column }) => column));
  const size = Math.min(WIDEST, (width - left - right - last * EDGE) / (last + 1));
  const step = (width - left - right - size) / last;
  const leaving = (band) => nodes.filter((node) => node.band === band && node.children[0]?.band > band);
  const tops = heights.reduce((all, rows, band) => [...all, all[band] + rows * (HEIGHT + ROW_GAP) + (leaving(band).length + 1) * LANE], [ROW_GAP / 2]);
  for (const node of nodes) {
    const { parent, band } = Object.assign(node, { x: left + node.column * step, y: tops[node.band] + node.row * (HEIGHT + ROW_GAP), width: size });
    if (!parent) continue;
    const [from, to, start] = [parent.y + HEIGHT / 2, node.y + HEIGHT / 2, parent.x + size];
    const end = Math.max(start + 24, parent.x + step - 90);
    const curve = (y) => `M${start} ${from}C${(start + end) / 2} ${from} ${(start + end) / 2} ${y} ${end} ${y}`;
    if (band > parent.band) {
      const lanes = leaving(parent.band);
      const [lane, share] = [lanes.indexOf(parent), lanes.indexOf(parent) / lanes.length];
      node.edge = `M${start} ${from}H${start + right * (1 - share)}V${tops[band] - (lanes.length - lane + 0.7) * LANE}H${share * 2 * LANE}V${to}`;
    } else if (node.column > parent.column + 1) {
      // Above the sinks that stand before it.
      node.edge = `${curve(node.y - ROW_GAP / 2)}H${node.x - (step - size) + LANE}V${to}`;
    } else {
      node.edge = curve(to);
    }
    node.edge += `H${node.x - 2}${ARROW}`;
    node.label = { x: node.x - 8, y: to - 8, "text-anchor": "end" };
  }
}

function down(nodes, width, deepest) {
  const indent = Math.min(26, width / 3 / deepest);
  nodes.forEach((node, index) => {
    Object.assign(node, { x: node.depth * indent, y: index * (HEIGHT + 28), width: width - node.depth * indent });
    if (!node.parent) return;
    const x = node.parent.x + indent / 3;
    node.edge = `M${x} ${node.parent.y + HEIGHT}V${node.y + HEIGHT / 2 - 6}q0 6 6 6H${node.x - 2}${ARROW}`;
    node.label = { x: node.x + 4, y: node.y - 7 };
  });
}

const clip = (text, room) => (text.length > room ? `${text.slice(0, Math.max(1, room - 1))}…` : text);

function box({ name, kind, description, blocked, failed, x, y, width }, tapped) {
  const role = kind === "spout" || kind === "sink" ? kind : "bolt";
  const flag = blocked ? "blocked" : failed ? `${brief(failed)} failed` : "";
  const classes = ["node", role, blocked && "blocked", name === tapped && "tapped"].filter(Boolean).join(" ");
  return svg("g", { class: classes, transform: `translate(${x} ${y})`, tabindex: 0, role: "button", "data-name": name },
    svg("title", {}, `${name}: ${description}`),
    svg("rect", { width, height: HEIGHT, rx: 9 }),
    svg("circle", { cx: 17, cy: 21, r: 4 }),
    svg("text", { class: "name", x: 28, y: 26 }, clip(name, (width - 44 - flag.length * 6.2) / 7.8)),
    svg("text", { class: "flag", x: width - 11, y: 25, "text-anchor": "end" }, flag),
    svg("text", { x: 13, y: 45 }, clip(role === "bolt" ? `${kind} bolt` : description, (width - 24) / 6.5)));
}

export function drawGraph(container, components, tapped) {
  const nodes = arrange(components);
  const width = Math.max(container.clientWidth - 2 * MARGIN, WIDEST);
  const deepest = Math.max(...nodes.map(({ depth }) => depth));
  (width >= Math.min(deepest + 1, 3) * (NARROWEST + EDGE) + (deepest > 2 ? 3 * LANE : -EDGE) ? across : down)(nodes, width, deepest);
  const size = { width: width + 2 * MARGIN, height: Math.max(...nodes.map(({ y }) => y)) + HEIGHT + 2 * MARGIN };
  const edges = nodes.filter(({ parent }) => parent).map(({ rate, edge, label }) =>
    svg("g", { class: rate > 0 ? "edge flowing" : "edge" }, svg("path", { d: edge }), svg("text", label, `${brief(rate)}/s`)));
  show(container, svg("svg", { ...size, viewBox: `${-MARGIN} ${-MARGIN} ${size.width} ${size.height}` },
    edges, nodes.map((node) => box(node, tapped))));
}
