// The journal, event by event.

import { h } from "./dom.js";
import { link, pager } from "./place.js";
import { capital, clock } from "./words.js";

export function drawEvents(data) {
  return [pager(data.page, "events"), h("ol.panel.events", data.events.map(event))];
}

function event({ seq, time, kind, step, text }) {
  return h(
    "li",
    h("span.number", seq),
    h("time", clock(time)),
    h("strong", capital(kind)),
    h("span.said", step && h("a.id", { href: link({ step }), "data-item": true }, step), text),
  );
}
