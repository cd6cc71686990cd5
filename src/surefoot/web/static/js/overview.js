// The top of a run: its goal, where it stands, and what came of it.

import { h } from "./dom.js";
import { facts, usageFacts } from "./inspector.js";
import { mark, notice, pill } from "./marks.js";
import { link } from "./place.js";
import { value } from "./values.js";
import { duration, moment, number } from "./words.js";

/** `toRun` gives the address of another run, or nothing where there are no others. */
export function drawOverview(run, { status = run.status, actions, toRun }) {
  const other = (id) => (toRun ? h("a.id", { href: toRun(id) }, id) : h("code", id));
  const counts = Object.entries(run.states).map(([state, count]) =>
    h("a.count", { href: link({ steps: `=${state}` }) }, mark(state), `${number(count)} ${state}`),
  );
  return [
    h(
      ".inline",
      h("span", { role: "status" }, pill(status)),
      run.dry_run && h("span.tag", "Dry run"),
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
  const isDone = run.status === "done";
  const standing = run.not_undone.map(({ step, why }) =>
    h("p", h("a", { href: link({ step }) }, `Step ${step}`), `: ${why}`),
  );
  const notes = run.notes.map((note) => h("li", note));
  return [
    run.error && notice(run.status === "failed" ? "failed" : "cancelled", h(".prose", run.error)),
    run.delay && notice("waiting", h(".prose", run.delay)),
    run.wakes_at && notice("waiting", h(".prose", `The run sleeps until ${moment(run.wakes_at)}.`)),
    standing.length > 0 && notice("waiting", h("strong", "These changes could not be undone"), standing),
    run.answer &&
      h("section.answer", { "aria-label": "Answer" }, h("h2", isDone ? "Answer" : "Best attempt"), value(run.answer, values)),
    run.charts.length > 0 &&
      h("section.answer", { "aria-label": "Charts" }, h("h2", "Charts"), run.charts.map((each) => value(each, values))),
    run.notes.length > 0 &&
      h("section.answer.notes", { "aria-label": "Notes" }, h("h2", "Notes"), h("ul", notes)),
  ];
}
