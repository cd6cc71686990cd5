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
  return [mark(request.kind === "in_doubt" ? "in doubt" : "waiting"), h("h2", TITLES[request.kind] ?? "Decide")];
}

export function requestFacts(request, toStep) {
  return [
    request.kind === "step" && !request.is_from_tool
      ? h("p", "Run ", h("code", request.tool), " with these arguments?")
      : h(".prose", request.message),
    request.is_from_tool && h("p.quiet", "Asked by ", h("code", request.tool)),
    request.title && h("p.quiet", request.title),
    request.arguments?.length > 0 &&
      h(
        "dl.record.arguments",
        request.arguments.map((each) => argument(each, request)),
      ),
    origins(request.untrusted ?? [], toStep),
    request.flows.map((flow) => notice("failed", `${capital(flow)}. That step will ask again.`)),
    request.spent?.map(({ name, used, limit }) =>
      h("p.quiet", `${capital(name.replace("_", " "))}: ${number(used)} used, of ${number(limit ?? used)}`),
    ),
  ];
}

function argument({ name, text, is_cut: isCut }, request) {
  const isSuspect = request.untrusted.some((each) => each.argument === name);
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
