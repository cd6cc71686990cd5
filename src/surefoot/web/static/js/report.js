// The report: one run, drawn from the views that are written into its file.

import { h, patch } from "./dom.js";
import { link } from "./place.js";
import { requestFacts, requestPlan, requestTitle } from "./request.js";
import { Missing, RunScreen } from "./run.js";
import { frame } from "./shell.js";

const views = JSON.parse(document.getElementById("views").textContent);

async function view(...key) {
  if (Object.hasOwn(views, key.join("|"))) return views[key.join("|")];
  throw new Missing(
    "This part is not in the report, which is kept to a size. The command surefoot serve shows all of a run.",
  );
}

function drawRequests(element, run) {
  const card = (request) =>
    h(
      "section.request",
      { "data-own": true, "data-key": request.id },
      h("header", requestTitle(request)),
      requestFacts(request, (step) => link({ step })),
      requestPlan(request),
    );
  patch(element, run.requests.map(card));
}

const values = {
  page: (_, at, offset) => view("result", at, offset),
  whole: async (_, at, form) => (await view(`as ${form}`, at, 0)).text,
};
const screen = new RunScreen({ view, drawRequests, values });
const main = document.getElementById("main");
main.className = "";
main.replaceChildren(screen.element);
frame(h("span.quiet", "Report"));
addEventListener("hashchange", () => screen.refresh());
screen.refresh();
