// Polls state.json and redraws.

import { drawChart } from "./chart.js";
import { byId, clock, count, duration, html, update } from "./dom.js";

/** @typedef {Record<"ready" | "pending" | "failed" | "paused" | "held" | "staged" | "kept", number>} Replicas */
/** @typedef {Record<"created" | "updated" | "removed" | "disowned" | "failed", number>} Effects */
/** @typedef {Effects & {time: string, resource: string, trigger: string, cause: string, duration: string, namespaces: string[]}} Change */
/** @typedef {{resource: string, object: string, cause: string, count: number, places: string[]}} Cause */
/**
 * @typedef {object} Resource
 * @property {string} name
 * @property {string} kind
 * @property {keyof TONES} state
 * @property {string} label
 * @property {number | null} seconds
 * @property {string[]} messages
 * @property {string | null} advice
 * @property {Replicas} replicas
 */
/**
 * As view.rs writes it.
 * @typedef {object} State
 * @property {string} version
 * @property {boolean} leader
 * @property {string | null} holding
 * @property {string | null} trouble
 * @property {string} started
 * @property {number} workers
 * @property {number} workersBusy
 * @property {number} queued
 * @property {number} oldestPendingSeconds
 * @property {Replicas} replicas
 * @property {number} failing
 * @property {number} paused
 * @property {import("./chart.js").Latency} latency
 * @property {number} matching
 * @property {number} matchingReady
 * @property {Resource[]} resources
 * @property {number} matchingCauses
 * @property {Cause[]} causes
 * @property {number} matchingChanges
 * @property {Change[]} history
 */

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;
const TONES = {
  Stuck: "bad", Failing: "bad", Held: "busy", Empty: "busy", Working: "busy", RollingOut: "busy",
  Paused: "", Cordoned: "", Deleted: "", Ready: "good",
};

const range = /** @type {HTMLSelectElement} */ (byId("window"));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));

/** @param {import("./dom.js").Child[]} children */
const cell = (...children) => html("td", {}, ...children);

/** @type {(number: number, noun: string) => string} */
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Record<string, number>} counts */
const nonzero = (counts) =>
  Object.entries(counts).filter(([, number]) => number).map(([word, number]) => `${count(number)} ${word}`).join(", ");

/** @type {(shown: number, all: number, spelt: string) => string} */
const partOf = (shown, all, spelt) =>
  !all ? (filter.value.trim() ? "none match the filter" : "none") : shown < all ? `first ${shown} of ${spelt}` : spelt;

/** @type {(label: string, tone: string, warning?: string) => void} */
function drawRole(label, tone, warning) {
  update("role", [label]);
  byId("role").className = `badge ${tone}`;
  update("banner", warning ? [warning] : []);
  byId("banner").hidden = !warning;
}

/** @param {State} state */
function drawHeader(state) {
  update("version", [state.version]);
  if (state.holding) drawRole("Holding still", "bad", state.holding);
  else if (state.trouble) drawRole("Not ready", "bad", state.trouble);
  else if (state.leader) drawRole("Leader · live", "good");
  else drawRole("Standby", "busy", "This instance is a standby, and cannot see what fails for the leader. Forward the port of the pod that holds the Lease.");
}

/** @param {State} state */
function drawTiles({ replicas, latency: { overall }, oldestPendingSeconds: oldest, failing, ...state }) {
  /** @type {(id: string, value: string, note: string, tone?: string) => void} */
  const tile = (id, value, note, tone = "") => {
    update(id, [value]);
    update(`${id}-note`, [note]);
    byId(id).className = tone;
  };
  const { ready, pending, failed, paused, held, staged, kept } = replicas;
  // A resource that is too broken to have targets has no replica that could fail.
  tile("failed", count(failed || failing), !failing ? "none" : `${failed ? "in " : ""}${counted(failing, "resource")}`, failed || failing ? "bad" : "");
  const waiting = nonzero({ "wait for an approval": held, "wait for their stage": staged, paused });
  const stopped = state.paused ? `${counted(state.paused, "resource")} paused` : "";
  tile("held", count(held + staged + paused), [waiting, stopped].filter(Boolean).join("; ") || "none", waiting || stopped ? "busy" : "");
  tile("pending", count(pending), !pending ? "nothing waiting" : oldest ? `oldest ${duration(oldest)}` : "under way", pending ? "busy" : "");
  tile("ready", count(ready), kept ? `and ${count(kept)} unwanted, but kept` : "replicas");
  tile("p99", overall ? duration(overall.p99) : "–", overall ? `median ${duration(overall.p50)}` : "no writes");
  tile("workers", `${state.workersBusy} / ${state.workers}`, `${count(state.queued)} queued`);
}

/** @param {State} state */
function drawCauses({ causes, matchingCauses }) {
  update("cause-count", [partOf(causes.length, matchingCauses, counted(matchingCauses, "cause"))]);
  update("causes", causes.map((it) => {
    const more = it.count - it.places.length;
    return html("li", { "data-key": `${it.resource} ${it.cause}` },
      html("span", { class: "badge bad" }, count(it.count)),
      html("div", {},
        html("strong", {}, it.resource), html("small", {}, it.object),
        html("p", { class: "message" }, it.cause),
        html("p", { class: "muted" }, it.places.join(", "), more && it.places.length ? ` and ${count(more)} more, which the filter finds` : "")));
  }));
}

/** @param {Replicas} replicas */
function progress({ ready, pending, failed, paused, held, staged, kept }) {
  const shares = Object.entries({ good: ready, busy: pending + held, still: paused + staged + kept, bad: failed });
  return html("div", { class: "bar" }, ...shares.filter(([, share]) => share).map(([tone, share]) => {
    const part = html("span", { class: tone });
    part.style.flexGrow = String(share);
    return part;
  }));
}

/**
 * What stands between backticks is a command.
 * @param {string} text
 */
const withCommands = (text) => text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));

/** @param {Resource} it */
function row(it) {
  const { ready, ...others } = it.replicas;
  const age = it.seconds === null ? [] : [html("small", {}, it.state === "Deleted" ? `${duration(it.seconds)} ago` : `for ${duration(it.seconds)}`)];
  return html("tr", { "data-key": `${it.name} ${it.state === "Deleted"}` },
    cell(html("strong", {}, it.name), html("small", {}, it.kind)),
    cell(html("span", { class: `badge ${TONES[it.state]}` }, it.label), ...age),
    it.state === "Deleted" ? cell() : cell(progress(it.replicas), nonzero({ "in place": ready, ...others }) || "none"),
    cell(
      ...it.messages.map((text) => html("p", { class: "message muted" }, text)),
      ...(it.advice ? [html("p", { class: "advice" }, ...withCommands(it.advice))] : [])));
}

/** @param {State} state */
function drawResources({ resources, matching, matchingReady }) {
  /** @type {[string, boolean, number][]} */
  const tables = [["resources", false, matching - matchingReady], ["idle", true, matchingReady]];
  for (const [id, isReady, all] of tables) {
    const rows = resources.filter((it) => (it.state === "Ready") === isReady);
    update(`${id}-count`, [partOf(rows.length, all, count(all))]);
    update(id, rows.map(row));
  }
}

/** @param {State} state */
function drawChanges({ history, matchingChanges, started }) {
  update("change-count", [partOf(history.length, matchingChanges, `${count(matchingChanges)}, latest first`)]);
  update("record-end", [
    "The record ends here. It has each resource's last ten removals, ten rotations and ten other changes, ",
    `and the last resources deleted since ${clock(started)}. `,
    history.length < matchingChanges ? "The filter finds those that are not shown. " : "",
    'Earlier changes are in the log, as "replicas changed".',
  ]);
  update("changes", history.map(({ created, updated, removed, disowned, failed, ...it }) => {
    const isSample = it.namespaces.length === 5 && created + updated + removed + disowned + failed > 5;
    return html("tr", { "data-key": `${it.resource} ${it.time} ${it.trigger}` },
      cell(html("time", { datetime: it.time }, clock(it.time))),
      cell(html("strong", {}, it.resource)),
      cell(
        html("span", { class: removed || failed ? "bad toned" : "" }, nonzero({ created, updated, removed, disowned, failed })),
        ` in ${it.duration}`,
        html("small", {}, it.namespaces.join(", "), isSample ? ", …" : "")),
      cell(it.cause, html("small", {}, it.trigger)));
  }));
}

/** @param {State} state */
function drawTriggers({ latency }) {
  update("triggers", latency.triggers.map(([name, it]) => {
    const figures = it ? [count(it.writes), duration(it.p50), duration(it.p99)] : ["0", "–", "–"];
    return html("tr", { class: it ? "" : "muted" }, cell(name), ...figures.map((text) => cell(text)));
  }));
}

let latest = 0;
/** @type {number | undefined} */
let seenAt;

async function refresh() {
  const request = ++latest;
  const query = new URLSearchParams({ window: range.value, filter: filter.value.trim() });
  // A proxy in between may answer in JSON too.
  /** @type {State | null} */
  const state = await fetch(`state.json?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then((reply) => (reply.ok ? reply.json() : null))
    .then((body) => (body?.replicas ? body : null))
    .catch(() => null);
  if (request !== latest) return;
  document.body.classList.toggle("stale", !state?.leader);
  if (!state) {
    drawRole("Disconnected", "bad", `The controller does not answer.${seenAt ? ` The figures below are from ${clock(seenAt)}.` : ""}`);
    return;
  }
  seenAt = Date.now();
  for (const draw of [drawHeader, drawTiles, drawCauses, drawResources, drawChanges, drawTriggers]) draw(state);
  drawChart(state.latency);
}

async function poll() {
  try {
    await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

// The range lives in the URL's fragment, so that a reload keeps it.
if ([...range.options].some((option) => `#${option.value}` === location.hash)) range.value = location.hash.slice(1);
range.addEventListener("change", () => {
  history.replaceState(null, "", `#${range.value}`);
  refresh();
});
filter.addEventListener("input", refresh);
poll();
