// The side panel: one step in full, or a group of steps.

import { h } from "./dom.js";
import { empty, icon, mark, meter, notice, pill } from "./marks.js";
import { link, pager, scopeLink } from "./place.js";
import { value } from "./values.js";
import { capital, clock, cost, duration, number } from "./words.js";

const EFFECTS = {
  read: "Only reads",
  write: "Makes a change",
  idempotent: "Makes a change, safe to repeat",
  "built-in": "Built in",
};

function head(...parts) {
  const close = h(
    "a.button.plain",
    { href: link({ step: null }), "aria-label": "Close", title: "Close (Esc)" },
    icon("close"),
  );
  return h("header", h("", parts), close);
}

function part(title, ...parts) {
  return h("section", h("h3", title), parts);
}

export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, text]) => h("", h("dt", name), h("dd", text))),
  );
}

export function usageFacts(usage) {
  const tokens = `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out`;
  const calls = h("span", { title: usage.models.join(", ") }, number(usage.model_calls));
  if (!usage.model_calls) return [["Model cost", "none"]];
  return [
    ["Model calls", calls],
    ["Tokens", tokens],
    ["Cost", cost(usage)],
  ];
}

/** Where each suspect argument may have come from. `to` gives the address of a step. */
export function origins(untrusted, to) {
  return untrusted.map(({ argument, tools, steps }) =>
    notice(
      "failed",
      h("p", h("code", argument), ` may come from untrusted data, read by ${tools.join(" and ")}.`),
      steps.map(({ step, call }) => h("p", h("a", { href: to(step) }, `Step ${step}`), " ", h("code", call))),
    ),
  );
}

export function drawStep(step, actions, values) {
  const stepLink = (id) => h("a.id", { href: link({ step: id }) }, id);
  return [
    head(h("h2", step.tool), h("p.quiet", [`Step ${step.id}`, step.place].filter(Boolean).join(" · "))),
    h(
      ".inline",
      pill(step.state),
      h("span.tag", EFFECTS[step.effect]),
      step.is_untrusted && h("span.tag.tone-wait", "Untrusted result"),
    ),
    step.title && h("p", step.title),
    meter(step.progress),
    facts([
      ["Time", duration(step.seconds) || "–"],
      ["Attempts", step.attempts],
      ...usageFacts(step.usage),
      step.resource && ["Resource", step.resource],
      step.parent && ["Part of", stepLink(step.parent)],
      step.reuses && ["Reuses", stepLink(step.reuses)],
    ]),
    origins(step.untrusted, (id) => link({ step: id })),
    step.error && notice(step.state, h(".prose", step.error)),
    step.not_undone && notice("failed", `It was not undone: ${step.not_undone}`),
    step.chart && part("Chart", value(step.chart, values)),
    part("Arguments", step.arguments ? value(step.arguments, values) : h("p.quiet", "None")),
    step.result && part("Result", value(step.result, values)),
    part("History", h("ol.history", step.history.map(happening))),
    h(".inline", step.inside && h("a.button", { href: scopeLink(step.inside) }, "Open the nested work"), actions),
  ];
}

function happening({ time, kind, text }) {
  const isRoutine = ["step reached", "step started", "step finished"].includes(kind);
  return h(
    "li",
    h("time", clock(time)),
    h("span", capital(kind.replace(/^step /, "")), !isRoutine && text && h("span.quiet", ` ${text}`)),
  );
}

export function stepList(steps) {
  const row = (step) =>
    h(
      "a",
      { href: link(step.to), "data-item": true },
      mark(step.state),
      h("span", h("code", step.call), h("code.quiet", step.outcome)),
      h("span.time", duration(step.seconds)),
    );
  return h(".steps", steps.map(row));
}

export function drawSteps({ name, steps, page, is_sorted: isSorted, other_order: other }) {
  const order = (label, isCurrent) =>
    h("a", { href: link(isCurrent ? {} : { steps: other }), "aria-current": isCurrent && "true" }, label);
  return [
    head(h("h2", name)),
    page.total > 1 &&
      h("nav.filters", { "aria-label": "Order" }, order("In order", !isSorted), order("Slowest first", isSorted)),
    pager(page, "steps", "from"),
    steps.length ? stepList(steps) : empty("No steps"),
  ];
}

export function drawMissing(message) {
  return [head(h("h2", "Not here")), h("p", message)];
}
