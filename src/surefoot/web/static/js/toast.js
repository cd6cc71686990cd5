// Short messages that say what came of an action.

import { h } from "./dom.js";
import { icon, mark } from "./marks.js";

const SHOWN = 4000; // Milliseconds. One that tells of trouble stays until it is closed.
const toasts = document.body.appendChild(h(".toasts", { "aria-live": "polite" }));

export function tell(message, trouble) {
  const close = h("button.button.plain", { onclick: () => toast.remove(), "aria-label": "Dismiss" }, icon("close"));
  const toast = h(".toast", mark(trouble || "done"), h("span", message), close);
  toasts.replaceChildren(toast);
  if (!trouble) setTimeout(() => toast.remove(), SHOWN);
}
