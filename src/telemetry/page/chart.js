// The latency chart. It is drawn at its size on the screen, so that its labels keep theirs.

import { byId, count, duration, svg, update } from "./dom.js";

/** @typedef {{writes: number, p50: number, p90: number, p99: number}} Percentiles */
/**
 * @typedef {object} Latency
 * @property {number} columnSeconds
 * @property {number} newest The number of the last column.
 * @property {(Percentiles | null)[]} columns Oldest first.
 * @property {Percentiles | null} overall
 * @property {[string, Percentiles | null][]} triggers
 */

const PLOT = { left: 52, top: 12, bottom: 180, barsTop: 192, barsBottom: 226 };
// Where percentiles are equal, each mark lies within the one before it and hides none.
const RADII = /** @type {const} */ ([["p99", 5], ["p90", 3.4], ["p50", 1.8]]);

const chart = byId("chart");
/** @type {Latency} */
let shown = { columnSeconds: 1, newest: 0, columns: [], overall: null, triggers: [] };
/** @type {number | undefined} The number of the column whose values are spelt out. By default, the latest. */
let chosen;

const columnWidth = () => Math.max(0, chart.clientWidth - 8 - PLOT.left) / shown.columns.length;
const filled = () => shown.columns.flatMap((it, at) => (it ? [at] : []));
const oldest = () => shown.newest - shown.columns.length + 1;
const current = () => (chosen !== undefined && shown.columns[chosen - oldest()] ? chosen - oldest() : filled().at(-1));

/** @param {number} seconds */
const ago = (seconds) => (seconds === 0 ? "now" : seconds % 60 ? `−${seconds} s` : `−${seconds / 60} min`);

/** @param {Latency} latency */
export function drawChart(latency = shown) {
  if (latency.columnSeconds !== shown.columnSeconds) chosen = undefined;
  shown = latency;
  const { columns, columnSeconds } = latency;
  const seen = columns.filter((it) => it !== null);
  // A logarithmic axis: one new namespace takes milliseconds, and a large fan-out takes seconds.
  const low = Math.floor(Math.log10(Math.min(0.009, ...seen.map((it) => it.p50))));
  const high = Math.ceil(Math.log10(Math.max(0.1, ...seen.map((it) => it.p99))));
  const width = columnWidth();
  const right = PLOT.left + width * columns.length;
  /** @param {number} index */
  const x = (index) => PLOT.left + (index + 0.5) * width;
  /** @param {number} seconds */
  const y = (seconds) => PLOT.bottom - ((Math.log10(seconds) - low) / (high - low)) * (PLOT.bottom - PLOT.top);
  /** @type {(left: number, top: number, anchor: string, text: string) => Element} */
  const label = (left, top, anchor, text) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  /** @param {number} top */
  const rule = (top) => svg("line", { x1: PLOT.left, x2: right, y1: top, y2: top });

  const parts = [rule(PLOT.barsBottom), label(PLOT.left - 8, PLOT.barsBottom - 2, "end", "writes")];
  for (let power = low; power <= high; power++) {
    parts.push(rule(y(10 ** power)), label(PLOT.left - 8, y(10 ** power) + 4, "end", duration(10 ** power)));
  }
  for (let fifth = 0; fifth <= 5; fifth++) {
    const seconds = (columns.length * columnSeconds * (5 - fifth)) / 5;
    parts.push(label(PLOT.left + ((right - PLOT.left) * fifth) / 5, 244, seconds ? "middle" : "end", ago(seconds)));
  }
  const most = Math.max(...seen.map((it) => it.writes));
  const marked = current();
  columns.forEach((it, at) => {
    if (!it) return;
    const height = Math.max(2, (it.writes / most) * (PLOT.barsBottom - PLOT.barsTop));
    const left = x(at) - width / 2;
    if (at === marked) {
      parts.push(svg("rect", { class: "chosen", x: left, y: PLOT.top, width, height: PLOT.barsBottom - PLOT.top }));
    }
    const bar = { x: left + width * 0.1, y: PLOT.barsBottom - height, width: width * 0.8, height };
    parts.push(svg("rect", { class: "writes", ...bar }));
  });
  for (const [key, r] of RADII) {
    // The line breaks where nothing was written.
    const steps = columns.map((it, at) => (it ? `${columns[at - 1] ? "L" : "M"}${x(at)} ${y(it[key])}` : ""));
    const dots = columns.flatMap((it, at) => (it ? svg("circle", { cx: x(at), cy: y(it[key]), r }) : []));
    parts.push(svg("g", { class: key }, svg("path", { d: steps.join(""), "stroke-width": r }), ...dots));
  }
  update("chart", parts);
  update("reading", [reading(marked)]);
}

/** @param {number | undefined} at */
function reading(at) {
  const it = at === undefined ? null : shown.columns[at];
  if (!it || at === undefined) return "No replica was written in this time.";
  const when = ago((shown.columns.length - 1 - at) * shown.columnSeconds);
  return `${when}: ${count(it.writes)} written; p50 ${duration(it.p50)}, p90 ${duration(it.p90)}, p99 ${duration(it.p99)}`;
}

/** @param {number | undefined} column */
function choose(column) {
  if (column !== undefined) chosen = column + oldest();
  if (shown.columns.length) drawChart();
}

/** @param {PointerEvent} event */
function point(event) {
  const at = (event.clientX - chart.getBoundingClientRect().left - PLOT.left) / columnWidth() - 0.5;
  choose(filled().sort((a, b) => Math.abs(a - at) - Math.abs(b - at))[0]);
}

chart.addEventListener("pointermove", point);
chart.addEventListener("pointerdown", point);
chart.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const columns = filled();
  choose(columns[columns.indexOf(current() ?? -1) + step]);
});
addEventListener("resize", () => choose(undefined));
