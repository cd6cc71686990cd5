// The top of a run: its goal, where it stands, and what came of it.

import { h } from "./dom.js";
import { facts, usageFacts } from "./inspector.js";
import { listing, mark, notice, standing } from "./marks.js";
import { link } from "./place.js";
import { value } from "./values.js";
import { counted, duration, moment, number } from "./words.js";

/** `toRun` gives the address of another run, or nothing where there are no others. */
export function drawOverview(run, { status = run.status, actions, toRun }) {
  const other = (id) => (toRun ? h("a.id", { href: toRun(id) }, id) : h("code", id));
  const counts = Object.entries(run.states).map(([state, count]) =>
    h("a.count", { href: link({ steps: `=${state === "interrupted" ? "running" : state}` }) }, mark(state), `${number(count)} ${state}`),
  );
  return [
    h(
      ".inline",
      h("span", { role: "status" }, standing(status, run.caveat)),
      h("code.quiet", run.id),
      status === "running" && h("span.quiet.activity", run.activity),
    ),
    h(".actions", actions),
    h(
      "h1",
      { class: run.goal.length > 160 && "long", tabindex: run.goal.length > 160 && 0 },
      run.goal || "A written plan",
    ),
    facts([
      ["Started", moment(run.started)],
      ["Time running", duration(run.seconds)],
      ["Steps", counts.length ? counts : "none"],
      ...usageFacts(run.usage),
      run.after && ["Follows", other(run.after)],
      run.fork && ["Forked from", [other(run.fork.run), `at step ${run.fork.step}`]],
    ]),
  ];
}

export function drawOutcome(run, values) {
  const remaining = run.not_undone.map(({ step, why }) =>
    h("p", h("a", { href: link({ step }) }, `Step ${step}`), `: ${why}`),
  );
  const notes = run.notes.map((note) => h("li", note));
  const charts = run.charts.map((each) => value(each, values));
  return [
    run.error && notice(run.status === "failed" ? "failed" : "cancelled", h(".prose", run.error)),
    run.delay && notice("waiting", h(".prose", run.delay)),
    run.wakes_at && notice("waiting", h(".prose", `The run sleeps until ${moment(run.wakes_at)}.`)),
    run.undone.total > 0 &&
      notice("undone", h("strong", `The undo took back ${counted(run.undone.total, "change")}`), listing(run.undone)),
    remaining.length > 0 && notice("waiting", h("strong", "These changes could not be undone"), remaining),
    run.rehearsed && rehearsal(run.rehearsed, run.is_over),
    run.answer && answer(run, values),
    charts.length > 0 && h("section.answer.charts", { "aria-label": "Charts" }, h("h2", "Charts"), charts),
    notes.length > 0 && h("section.answer.notes", { "aria-label": "Notes" }, h("h2", "Notes"), h("ul", notes)),
  ];
}

function rehearsal(changes, isOver) {
  const would = changes.total > 0 && [h("p", `It would make ${counted(changes.total, "change")}:`), listing(changes)];
  return notice("dry run", h("strong", isOver ? "Nothing was changed" : "Nothing will be changed"), would);
}

/** An answer that an undo has outdated is kept behind a fold. */
function answer({ answer: shown, answer_title: title, caveat }, values) {
  const parts = [h("h2", title), value(shown, values)];
  if (!caveat?.includes("undone")) return h("section.answer", { "aria-label": "Answer" }, parts);
  return h("details.answer", { "data-own": true, "data-key": title }, h("summary", parts[0]), parts[1]);
}
