// Icons, and the marks that stand for states. Each state has a shape as well as a colour.

import { h, svg } from "./dom.js";
import { capital, number } from "./words.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";
const PATHS = {
  done: `${RING}M5.3 8.2l1.9 1.9l3.5-3.9`,
  failed: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  running: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  waiting: `${RING}M6.4 5.8v4.4M9.6 5.8v4.4`,
  doubt: `${RING}M6.3 6.4a1.75 1.75 0 1 1 2.5 1.6c-.5.25-.8.55-.8 1M8 11.2v.01`,
  stopped: `${RING}M5.3 8h5.4`,
  idle: RING,
  undo: "M5.5 3L2.5 6l3 3M2.5 6h7a3.75 3.75 0 0 1 0 7.5H7",
  rehearsed: "M1.5 8s2.4-4.5 6.5-4.5S14.5 8 14.5 8s-2.4 4.5-6.5 4.5S1.5 8 1.5 8M8 6.2a1.8 1.8 0 1 0 0 3.6a1.8 1.8 0 0 0 0-3.6",
  logo: "M2.5 12.5h3.7V8h3.6V3.5h3.7",
  close: "M4 4l8 8M12 4l-8 8",
  warning: "M8 2.2l6.3 11H1.7zM8 6.5v3M8 11.3v.01",
  theme: "M13.75 9.6A6 6 0 0 1 6.4 2.25a6 6 0 1 0 7.35 7.35z",
  keys: "M1.75 4h12.5v8H1.75zM4.5 6.6v.01M8 6.6v.01M11.5 6.6v.01M5 9.5h6",
  open: "M6 3.5L10.5 8L6 12.5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.4 10.4l3.3 3.3",
  plus: "M8 3.5v9M3.5 8h9",
  copy: "M5.75 5.75h8v8h-8zM3.5 10.25H2.25v-8h8V3.5",
  save: "M8 2.25v8M4.75 7.25L8 10.5l3.25-3.25M2.75 13.5h10.5",
  attach: "M13 7.5l-5 5a3.2 3.2 0 0 1-4.5-4.5l5.3-5.3a2.1 2.1 0 0 1 3 3L6.6 10.9a1 1 0 0 1-1.5-1.5L10 4.5",
  minus: "M3.5 8h9",
};

const LOOKS = {
  done: ["good", "done"],
  reused: ["good", "done"],
  running: ["busy", "running"],
  retrying: ["busy", "running"],
  waiting: ["wait", "waiting"],
  interrupted: ["wait", "stopped"],
  "in doubt": ["wait", "doubt"],
  failed: ["bad", "failed"],
  denied: ["bad", "stopped"],
  cancelled: ["idle", "stopped"],
  skipped: ["idle", "stopped"],
  discarded: ["idle", "stopped"],
  undone: ["undo", "undo"],
  "partly undone": ["wait", "undo"],
  "dry run": ["idle", "rehearsed"],
};

function look(state) {
  return Object.hasOwn(LOOKS, state) ? LOOKS[state] : ["idle", "idle"];
}

export function tone(state) {
  return `tone-${look(state)[0]}`;
}

export function icon(name) {
  return svg(`svg.icon.icon-${name}`, { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}

export function mark(state) {
  return h("span.mark", { class: tone(state), role: "img", "aria-label": state, title: state }, icon(look(state)[1]));
}

export function pill(state) {
  return h("span.pill", { class: tone(state) }, icon(look(state)[1]), capital(state));
}

/** Where a run stands. One that was undone or only rehearsed is never just "done". */
export function standing(status, caveat) {
  return status === "done" ? pill(caveat ?? status) : [pill(status), caveat && h("span.tag", capital(caveat))];
}

/** Some lines of a list of changes, which the server has cut, and the sums of all their amounts. */
export function listing({ lines, total, sums }) {
  const items = lines.map((line) => h("li", line));
  return [
    h("ul.listing", { tabindex: 0 }, items, total > lines.length && h("li", `and ${number(total - lines.length)} more`)),
    sums.map((line) => h("p", h("strong", line))),
  ];
}

/** A few words for steps that are folded into one: nothing, if there is one and it went as planned. */
export function tallyWords({ state, count, states }) {
  if (!(count > 1)) return ["done", "pending", "running", "not reached"].includes(state) ? "" : state;
  const finished = (states.done ?? 0) + (states.reused ?? 0);
  if (state === "running" || state === "retrying") return `${number(finished)} of ${number(count)}`;
  if (finished === count) return `×${number(count)}`;
  return `${number(states[state] ?? 0)} of ${number(count)} ${state}`;
}

export function notice(state, ...parts) {
  return h(".notice", { class: tone(state) }, icon("warning"), h("", parts));
}

export function empty(title, ...more) {
  return h(".empty", h("strong", title), more.length > 0 && h("p", more));
}

/** An entry in a legend. */
export function key(kind, meaning) {
  return h("span.key", h(`i.key-${kind}`), meaning);
}

export function meter(progress) {
  if (!progress) return null;
  const bar = progress.share !== null && h("progress", { value: progress.share, "aria-label": "Progress" });
  return h("span.meter", bar, progress.message);
}
