// Where in a run one is looking. It lives in the address, so every view has a link and Back works.

import { h } from "./dom.js";
import { number } from "./words.js";

export function readPlace() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/s);
  return {
    path: path || "/",
    ...Object.fromEntries([...new URLSearchParams(query)].filter(([key]) => key !== "path")),
  };
}

/** The address of this place with some changes. Choosing a step or a group lets go of the one before. */
export function link(changes) {
  const chooses = "step" in changes || "steps" in changes;
  const { path, ...query } = { ...readPlace(), ...(chooses && { step: null, steps: null, from: null }), ...changes };
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#${path}${given && "?"}${given}`;
}

export function runLink(id, step) {
  return `#/runs/${encodeURIComponent(id)}${step ? `?step=${encodeURIComponent(step)}` : ""}`;
}

/** `scope` is whose conversation it is, if it is not of the server's own scope. */
export function chatLink(id, scope) {
  return `#/chats${id ? `/${encodeURIComponent(id)}` : ""}${scope ? `?of=${encodeURIComponent(scope)}` : ""}`;
}

export function scopeLink(scope) {
  return link({ scope, offset: null, step: null });
}

export function isChosen(to) {
  const place = readPlace();
  return to && (to.step ? to.step === place.step : to.steps === place.steps) ? "true" : null;
}

export function pager({ offset, size, total }, noun, name = "offset") {
  if (total <= size) return null;
  const last = Math.floor((total - 1) / size) * size;
  const move = (label, to) =>
    to === offset ? h("span.button.small.off", label) : h("a.button.small", { href: link({ [name]: to }) }, label);
  return h(
    "nav.pager",
    { "aria-label": `Pages of ${noun}` },
    h("span", `${number(offset + 1)} to ${number(Math.min(offset + size, total))} of ${number(total)} ${noun}`),
    move("First", 0),
    move("Back", Math.max(offset - size, 0)),
    move("Next", Math.min(offset + size, last)),
    move("Last", last),
  );
}

export function trail(steps) {
  if (!steps.length) return null;
  const crumbs = [{ scope: null, name: "The run" }, ...steps];
  const crumb = ({ scope, name }, index) =>
    index === steps.length ? h("span", { "aria-current": "location" }, name) : h("a", { href: scopeLink(scope) }, name);
  return h("nav.trail", { "aria-label": "Nested work" }, crumbs.map(crumb));
}
