// Polls state.json and redraws. Text from the cluster only ever becomes a text node.

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;
const PLOT = { left: 52, right: 792, top: 10, bottom: 180, barsTop: 192, barsBottom: 226 };
const TONES = { Ready: "good", Working: "busy", Failing: "bad", Cordoned: "" };

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const total = (replicas) => replicas.ready + replicas.pending + replicas.failed;

function duration(seconds) {
  const [value, unit] =
    seconds < 0.9995 ? [seconds * 1000, "ms"] : seconds < 120 ? [seconds, "s"] : [seconds / 60, "min"];
  return `${value < 10 ? Number(value.toFixed(1)) : Math.round(value)} ${unit}`;
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("chart").namespaceURI, tag), attributes, children);
const cell = (...children) => html("td", {}, ...children);

// Unchanged content keeps its nodes, so that a selection or a tooltip survives the next poll.
function update(id, children) {
  const node = byId(id);
  const next = node.cloneNode(false);
  next.append(...children);
  if (!next.isEqualNode(node)) node.replaceChildren(...next.childNodes);
}

function drawRole(label, tone, warning) {
  update("role", [label]);
  byId("role").className = `badge ${tone}`;
  update("banner", warning ? [warning] : []);
  byId("banner").hidden = !warning;
}

function drawHeader(state) {
  update("version", [state.version]);
  if (state.holding) drawRole("Holding still", "bad", state.holding);
  else if (state.trouble) drawRole("Not ready", "bad", state.trouble);
  else if (state.leader) drawRole("Leader · live", "good");
  else drawRole("Standby", "busy", "This instance is a standby. Forward the port of the pod that holds the Lease.");
}

function drawTiles({ replicas, latency, ...state }) {
  const tile = (id, value, note, tone = "") => {
    update(id, [value]);
    update(`${id}-note`, [note]);
    byId(id).className = tone;
  };
  const { overall } = latency;
  const oldest = state.oldestPendingSeconds;
  tile("ready", count(replicas.ready), `of ${count(total(replicas))} wanted`);
  tile("pending", count(replicas.pending), oldest ? `oldest ${duration(oldest)}` : "nothing waiting",
    replicas.pending ? "busy" : "");
  tile("failed", count(replicas.failed), replicas.failed ? "causes below" : "none", replicas.failed ? "bad" : "");
  tile("p99", overall ? duration(overall.p99) : "–", overall ? `median ${duration(overall.p50)}` : "no writes");
  tile("workers", `${state.workersBusy} / ${state.workers}`, `${count(state.queued)} queued`);
}

function drawChart({ columns, columnSeconds }) {
  const seen = columns.filter(Boolean);
  // A logarithmic axis: one new namespace takes milliseconds, and a large fan-out takes seconds.
  const low = Math.floor(Math.log10(Math.min(0.009, ...seen.map((it) => it.p50))));
  const high = Math.ceil(Math.log10(Math.max(0.1, ...seen.map((it) => it.p99))));
  const width = (PLOT.right - PLOT.left) / columns.length;
  const x = (index) => PLOT.left + (index + 0.5) * width;
  const y = (seconds) => PLOT.bottom - ((Math.log10(seconds) - low) / (high - low)) * (PLOT.bottom - PLOT.top);
  const label = (left, top, anchor, text) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const rule = (top) => svg("line", { x1: PLOT.left, x2: PLOT.right, y1: top, y2: top });
  const parts = [rule(PLOT.barsBottom), label(PLOT.left - 8, PLOT.barsBottom - 2, "end", "writes")];

  for (let power = low; power <= high; power++) {
    parts.push(rule(y(10 ** power)), label(PLOT.left - 8, y(10 ** power) + 4, "end", duration(10 ** power)));
  }
  for (let fifth = 0; fifth <= 5; fifth++) {
    const ago = (columns.length * columnSeconds * (5 - fifth)) / 5;
    const text = ago === 0 ? "now" : ago % 60 ? `−${ago} s` : `−${ago / 60} min`;
    parts.push(label(PLOT.left + ((PLOT.right - PLOT.left) * fifth) / 5, 244, ago ? "middle" : "end", text));
  }
  for (const key of ["p99", "p90", "p50"]) {
    // The line breaks where nothing was written.
    const steps = columns.map((it, at) => (it ? `${columns[at - 1] ? "L" : "M"}${x(at)} ${y(it[key])}` : ""));
    const dots = columns.flatMap((it, at) => (it ? svg("circle", { cx: x(at), cy: y(it[key]), r: 2.2 }) : []));
    parts.push(svg("g", { class: key }, svg("path", { d: steps.join("") }), ...dots));
  }
  const most = Math.max(...seen.map((it) => it.writes));
  columns.forEach((it, at) => {
    if (!it) return;
    const height = Math.max(2, (it.writes / most) * (PLOT.barsBottom - PLOT.barsTop));
    const left = x(at) - width / 2;
    const tip = `${count(it.writes)} writes: p50 ${duration(it.p50)}, p90 ${duration(it.p90)}, p99 ${duration(it.p99)}`;
    parts.push(
      svg("rect", { class: "writes", x: left + 1.5, y: PLOT.barsBottom - height, width: width - 3, height, rx: 1 }),
      svg("rect", { class: "column", x: left, y: PLOT.top, width, height: PLOT.barsBottom - PLOT.top },
        svg("title", {}, tip)),
    );
  });
  if (!seen.length) parts.push(label(x(columns.length / 2), 75, "middle", "No replica was written in this time"));
  update("chart", parts);
}

function drawTriggers({ triggers }) {
  update("triggers", triggers.map(([name, it]) => {
    const figures = it ? [count(it.writes), duration(it.p50), duration(it.p99)] : ["0", "–", "–"];
    return html("tr", { class: it ? "" : "muted" }, cell(name), ...figures.map((text) => cell(text)));
  }));
}

function progress({ ready, pending, failed }) {
  const shares = Object.entries({ good: ready, busy: pending, bad: failed }).filter(([, share]) => share);
  const title = `${count(ready)} in place, ${count(pending)} pending, ${count(failed)} failed`;
  return html("div", { class: "bar", role: "img", title }, ...shares.map(([tone, share]) => {
    const part = html("span", { class: tone });
    part.style.flexGrow = share;
    return part;
  }));
}

function drawResources({ resources, matching }) {
  const shown = resources.length < matching ? `first ${resources.length} of ${count(matching)}` : count(matching);
  update("resource-count", [matching ? shown : "none"]);
  update("resources", resources.map((it) => html("tr", {},
    cell(html("strong", {}, it.name), html("small", {}, it.kind)),
    cell(html("span", { class: `badge ${TONES[it.state]}` }, it.state)),
    cell(progress(it.replicas)),
    cell(`${count(it.replicas.ready)} / ${count(total(it.replicas))}`),
    html("td", { class: "message", title: it.message }, it.message),
  )));
}

function drawFailures({ failures, replicas }) {
  const partial = failures.length < replicas.failed ? ` shown of ${count(replicas.failed)}` : "";
  update("failure-count", [failures.length || partial ? `${failures.length}${partial}` : "none"]);
  update("failures", failures.map((it) =>
    html("tr", {}, ...[it.resource, it.namespace, it.object, it.cause].map((text) => cell(text || "–")))));
}

let latest = 0;
async function refresh() {
  const request = ++latest;
  const query = new URLSearchParams({ window: byId("window").value, filter: byId("filter").value.trim() });
  const state = await fetch(`state.json?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then((reply) => reply.json())
    .catch(() => null);
  if (request !== latest) return;
  document.body.classList.toggle("stale", !state);
  if (!state) {
    drawRole("Disconnected", "bad", "The controller does not answer. The figures below are the last ones seen.");
    return;
  }
  drawHeader(state);
  drawTiles(state);
  drawChart(state.latency);
  drawTriggers(state.latency);
  drawResources(state);
  drawFailures(state);
}

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MS);
}

// The range lives in the URL's fragment, so that a reload keeps it.
const range = byId("window");
if ([...range.options].some((option) => `#${option.value}` === location.hash)) range.value = location.hash.slice(1);
range.addEventListener("change", () => {
  history.replaceState(null, "", `#${range.value}`);
  refresh();
});
byId("filter").addEventListener("input", refresh);
poll();
