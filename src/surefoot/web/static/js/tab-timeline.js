// A run against time, with its critical path.

import { h } from "./dom.js";
import { empty, icon, key, mark, tone } from "./marks.js";
import { isChosen, link, pager, scopeLink, trail } from "./place.js";
import { duration, number } from "./words.js";

const KINDS = { step: "in steps", model: "in models", person: "with people" };

const percent = (share) => `${(share * 100).toFixed(3)}%`;
const across = ({ start, end }) => ({ style: { left: percent(start), width: percent(end - start) } });

export function drawTimeline(data) {
  if (!data.rows.length) return [trail(data.trail), empty("Nothing has taken any time yet")];
  const shares = Object.entries(data.critical.seconds).map(([kind, seconds]) => `${duration(seconds)} ${KINDS[kind]}`);
  const tools = h(
    ".toolbar",
    h("span.path", key("critical", h("strong", "Critical path")), h("span.quiet", shares.join(", "))),
    h("span.legend", key("slack", "had time to spare"), data.pauses.length > 0 && key("pause", "paused, not to scale")),
  );
  const axis = h(
    ".span.axis",
    h("span.label"),
    h(
      ".track",
      data.ticks.map(({ at, label }) => h("span.tick", { style: { left: percent(at) } }, label)),
    ),
  );
  const grid = h(
    ".span.grid",
    { "aria-hidden": "true" },
    h("span.label"),
    h(
      ".track",
      data.ticks.map(({ at }) => h("i.rule", { style: { left: percent(at) } })),
      data.pauses.map((pause) => h("i.pause", across(pause))),
    ),
  );
  return [
    trail(data.trail),
    pager(data.page, "rows"),
    h("section.panel", tools, axis, h(".spans", grid, data.rows.map(row))),
  ];
}

function row(each, index, rows) {
  const label = h(
    "span.label",
    { style: { "--depth": each.depth }, title: `${each.name} ${each.detail ?? ""}` },
    mark(each.state),
    // The row above names a slow step, and its arguments need the room.
    h("strong", { class: each.is_slow && "unseen" }, each.name),
    each.count > 1 && h("span.tag", `×${number(each.count)}`),
    each.is_slow && h("span.tag.tone-wait", "slow"),
    h("code.about", each.detail),
    each.critical && h("span.unseen", "on the critical path"),
  );
  const bars = each.bars.map((bar) => h("i.bar", across(bar), { class: bar.critical && "critical" }));
  const drawn = h(
    each.to ? "a.span" : ".span",
    { class: `${tone(each.state)} span-${each.kind}` },
    each.to && { href: link(each.to), "aria-current": isChosen(each.to), "data-item": true },
    label,
    h(".track", bars),
    h("span.time", duration(each.seconds)),
  );
  const isClosed = each.inside && !(rows[index + 1]?.depth > each.depth);
  return [drawn, isClosed && h("a.inside", { href: scopeLink(each.inside) }, "Open the nested work", icon("open"))];
}
