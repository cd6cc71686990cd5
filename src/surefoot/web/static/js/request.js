// What a waiting run asks, with all that the decision rests on, and what came of it.

import { ChangeTable, cutShort, isLong } from "./change-table.js";
import { linesOf, source } from "./code.js";
import { h } from "./dom.js";
import { origins } from "./inspector.js";
import { mark, notice } from "./marks.js";
import { capital, counted, number } from "./words.js";

const TITLES = {
  plan: "Approve a plan",
  step: "Approve a step",
  question: "Answer a question",
  in_doubt: "Settle a doubt",
  budget: "Allow more budget",
  stuck: "Help a stuck run",
};
// By decision, or by kind and decision where that has words of its own.
const OUTCOMES = {
  approve: ["done", "Approved"],
  deny: ["denied", "Denied"],
  edit: ["done", "The plan was edited and approved"],
  reply: ["done", "Answered"],
  happened: ["done", "Settled as having happened"],
  did_not_happen: ["done", "Settled as not having happened"],
  withdraw: ["cancelled", "This no longer needs a decision"],
  "question deny": ["denied", "Declined"],
  "budget approve": ["done", "Raised"],
  "budget reply": ["done", "Raised"],
  "budget deny": ["denied", "Stopped"],
  "stuck approve": ["done", "Told to try again"],
  "stuck reply": ["done", "Advised"],
  "stuck deny": ["denied", "Stopped"],
};

export function requestTitle(request) {
  const count = request.groups?.flatMap((group) => group.rows).filter((row) => !row.done).length;
  const title = count ? `Approve ${counted(count, "change")}` : TITLES[request.kind];
  return [mark(request.kind === "in_doubt" ? "in doubt" : "waiting"), h("h2", title ?? "Decide")];
}

/** The state for its mark, and who decided what. */
export function outcomeWords(kind, { decision, by, count, left_out: leftOut = [], amended = {}, said }) {
  const [state, words] = OUTCOMES[`${kind} ${decision}`] ?? OUTCOMES[decision];
  const altered = Object.keys(amended).length;
  const details = [
    count && (leftOut.length ? `${number(count - leftOut.length)} of ` : "") + counted(count, "change"),
    altered && `${number(altered)} amended`,
    said,
  ].filter(Boolean);
  return [state, `${words}${by ? ` by ${by}` : ""}${details.length ? `: ${details.join(", ")}` : ""}`];
}

/** A live card brings its own `table`. */
export function requestFacts(request, toStep, table = request.groups && new ChangeTable(request.groups)) {
  const isBare = request.kind === "step" && !request.is_from_tool && !request.groups;
  return [
    isBare
      ? h("p", "Run ", h("code", request.tool), " with these arguments?")
      : request.message && h(".prose", request.message),
    request.is_from_tool && h("p.quiet", "Asked by ", h("code", request.tool)),
    request.title && h("p.quiet", request.title),
    table?.element,
    request.arguments?.length > 0 &&
      h(
        "dl.arguments",
        request.arguments.map((each) => argument(each, request)),
      ),
    request.arguments?.some((each) => each.is_cut) && cutShort(),
    origins(request.untrusted ?? [], toStep),
    request.flows.map((flow) => notice("failed", `${capital(flow)}.`)),
    request.spent?.map(({ name, used, limit }) =>
      h("p.quiet", `${name}: ${number(used)} used, of ${number(limit ?? used)}`),
    ),
  ];
}

function argument({ name, label, text }, request) {
  const isSuspect = request.untrusted?.some((each) => each.argument === name);
  return h(
    "",
    h("dt", label),
    h("dd", h("span.cell", { class: isSuspect && "suspect" }, { class: isLong(text) && "long" }, text)),
  );
}

/** It is folded away if a table says what it will do. */
export function requestPlan(request) {
  const changes = (text) => text.match(/[\p{L}\p{N}_.]+(?=\s*\()/gu)?.some((name) => request.changing.includes(name));
  const line = (text, index) =>
    h(
      ".line",
      h(
        ".row",
        h("span.number", index + 1),
        source(text),
        h("span.aside", changes(text) && h("span.effect", "change")),
      ),
    );
  return (
    request.kind === "plan" &&
    h(
      "details.fold",
      { open: !request.groups },
      h("summary", "The plan"),
      h(".lines.proposed", linesOf(request.plan).map(line)),
    )
  );
}
