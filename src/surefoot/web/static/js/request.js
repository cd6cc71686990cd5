// What a waiting run asks, with all that the decision rests on.

import { linesOf, source } from "./code.js";
import { h } from "./dom.js";
import { origins } from "./inspector.js";
import { mark, notice } from "./marks.js";
import { capital, number } from "./words.js";

const TITLES = {
  plan: "Approve a plan",
  step: "Approve a step",
  question: "Answer a question",
  in_doubt: "Settle a doubt",
  budget: "Allow more budget",
  stuck: "Help a stuck run",
};

export function requestTitle(request) {
  const title = request.kind === "step" && request.changes?.length > 1 ? "Approve steps" : TITLES[request.kind];
  return [mark(request.kind === "in_doubt" ? "in doubt" : "waiting"), h("h2", title ?? "Decide")];
}

export function requestFacts(request, toStep) {
  return [
    request.kind === "step" && !request.is_from_tool && !request.changes
      ? h("p", "Run ", h("code", request.tool), " with these arguments?")
      : h(".prose", request.message),
    request.is_from_tool && h("p.quiet", "Asked by ", h("code", request.tool)),
    request.title && h("p.quiet", request.title),
    request.changes?.map((each) => change(each, request)),
    !request.changes && argumentList(request.arguments, request),
    origins(request.untrusted ?? [], toStep),
    request.flows.map((flow) => notice("failed", `${capital(flow)}.`)),
    request.spent?.map(({ name, used, limit }) =>
      h("p.quiet", `${capital(name.replace("_", " "))}: ${number(used)} used, of ${number(limit ?? used)}`),
    ),
  ];
}

const LONG = 200; // Characters of an argument, beyond which a summary may have cut it.

function change(each, request) {
  const remarks = each.done
    ? ["done already, and not made again"]
    : [
        !each.certain && "may not come",
        each.may_repeat && "may repeat an earlier change",
        !each.undoable && "cannot be undone",
      ].filter(Boolean);
  const isOpen = Boolean(request.step) || (!each.diff && each.arguments.some(({ text }) => text.length > LONG));
  return h(
    ".proposed-change",
    h("code.literal", `${each.id}  ${each.summary}`),
    remarks.length > 0 && h("p.quiet", capital(remarks.join("; "))),
    each.warnings.map((warning) => notice("failed", warning)),
    each.diff && h("code.literal.diff", each.diff),
    each.arguments.length > 0 &&
      h("details", { open: isOpen }, h("summary", "Arguments"), argumentList(each.arguments, request)),
  );
}

function argumentList(given, request) {
  const items = given?.map((each) => argument(each, request));
  return items?.length > 0 && h("dl.record.arguments", items);
}

function argument({ name, text, is_cut: isCut }, request) {
  const isSuspect = request.untrusted?.some((each) => each.argument === name);
  const cut = isCut && notice("waiting", `This is cut short. See all of it with: surefoot show ${request.run}`);
  return h("", { class: isSuspect && "tone-bad" }, h("dt", name), h("dd", h("code.literal", text), cut));
}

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
  return request.kind === "plan" && h(".lines.proposed", linesOf(request.plan).map(line));
}
