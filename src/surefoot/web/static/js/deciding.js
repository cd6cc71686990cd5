// A request with the means to settle it.

import { post, runPath } from "./api.js";
import { h, patch } from "./dom.js";
import { planEditor, submitByKey } from "./editor.js";
import { notice } from "./marks.js";
import { runLink } from "./place.js";
import { valueField } from "./reply.js";
import { requestFacts, requestPlan, requestTitle } from "./request.js";
import { tell } from "./toast.js";
import { ago, moment } from "./words.js";

const TEXT = { type: "string" };
const TOLD = {
  approve: "Approved.",
  deny: "Denied.",
  edit: "The edited plan is approved.",
  reply: "Your reply is sent.",
  happened: "Settled: it happened.",
  did_not_happen: "Settled: it did not happen.",
};

export const requestKey = (request) => `${request.run} ${request.id}`;

/** `onSettled` is called once the request no longer waits. With `withRun`, the card says which run it is from. */
export function requestCard(request, onSettled, withRun = false) {
  const plan = h("", requestPlan(request));
  const controls = submitByKey(h("fieldset.stack"));
  const trouble = h("", { role: "alert" });

  async function decide(decision, value) {
    const focused = document.activeElement;
    controls.disabled = true;
    try {
      const run = await post(runPath(request.run, "requests", request.id), { decision, value });
      tell(run.notice ?? TOLD[decision], run.notice && "waiting");
      onSettled();
    } catch (error) {
      controls.disabled = false;
      focused.focus();
      if (error.status !== 409) return patch(trouble, notice("failed", error.message));
      tell(error.message, "waiting"); // Someone else was quicker, so this card is about to go.
      onSettled();
    }
  }

  // The second half of a double click would land on whatever has taken the first button's place.
  const button = (label, act, kind) =>
    h("button.button", { class: kind, onclick: (event) => event.detail < 2 && act() }, label);
  const buttons = (...parts) => h(".inline", parts);
  const back = () => button("Back", () => show(start(), true));

  function show(parts, moveFocus) {
    trouble.replaceChildren();
    controls.replaceChildren(...parts.filter(Boolean));
    plan.hidden = !plan.firstChild || controls.querySelector(".editor") !== null;
    if (moveFocus) controls.querySelector("textarea, input, button")?.focus();
  }

  function sending(label, decision, field, isOptional) {
    const send = () => {
      const value = field.read();
      if (value === undefined && !isOptional) patch(trouble, notice("failed", "Fill this in first."));
      else decide(decision, value);
    };
    return button(label, send, decision === "deny" ? "primary danger" : "primary");
  }

  function further(label, decision, field, kind) {
    return button(
      label,
      () => show([field.element, buttons(sending(label, decision, field, true), back())], true),
      kind,
    );
  }

  function edit() {
    const save = button("Approve the edited plan", () => decide("edit", editor.field.value), "primary");
    const editor = planEditor(
      request.plan,
      { run: request.run, request: request.id },
      (isSound) => (save.disabled = isSound === false),
    );
    show([editor.element, buttons(save, back())], true);
  }

  function start() {
    const approve = (label, kind) => button(label, () => decide("approve"), kind);
    const deny = (label, hint = "Optional. The planner is told.") =>
      further(label, "deny", valueField("Why not?", TEXT, hint));
    switch (request.kind) {
      case "question": {
        const isPlain = request.returns.type === "string" || request.returns.enum || request.returns.type === "boolean";
        const field = valueField("Your answer", request.returns, isPlain ? "" : request.type);
        return [field.element, buttons(sending("Reply", "reply", field), deny("Decline"))];
      }
      case "in_doubt": {
        const result = valueField("What did it return?", {}, "Optional. JSON or text; later steps get this value.");
        const happened = request.is_undo
          ? button("It happened", () => decide("happened"))
          : further("It happened", "happened", result);
        const advice = h("p.quiet", "Look at the system that it acts on. If it did not happen, it is tried again.");
        return [
          advice,
          buttons(
            happened,
            button("It did not happen", () => decide("did_not_happen")),
          ),
        ];
      }
      case "budget": {
        const properties = Object.fromEntries(
          request.spent.map(({ name }) => [name, { type: "number", title: `New limit on ${name.replace("_", " ")}` }]),
        );
        const limits = further("Set a limit", "reply", valueField("", { type: "object", properties }));
        return [buttons(approve("Allow as much again", "primary"), limits, deny("Stop the run", "Optional."))];
      }
      case "stuck": {
        const advice = valueField("Advice for the planner", TEXT);
        const others = [button("Write the plan", edit), approve("Try again"), deny("Stop the run", "Optional.")];
        return [advice.element, buttons(sending("Send advice", "reply", advice), others)];
      }
      default:
        return [buttons(approve("Approve", "primary"), request.kind === "plan" && button("Edit", edit), deny("Deny"))];
    }
  }

  show(start(), false);
  const from =
    withRun && h("a.from", { href: runLink(request.run), "data-item": true }, request.goal || `Run ${request.run}`);
  return h(
    "section.request",
    h("header", requestTitle(request), from, h("time.quiet", { title: moment(request.asked) }, ago(request.asked))),
    requestFacts(request, (step) => runLink(request.run, step)),
    plan,
    controls,
    trouble,
  );
}
