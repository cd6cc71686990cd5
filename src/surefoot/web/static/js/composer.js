// Starting a run from a goal, or from a written plan.

import { get, post } from "./api.js";
import { h, patch } from "./dom.js";
import { drafted, dropDraft, readDraft, saveDraft } from "./drafts.js";
import { planEditor, submitByKey } from "./editor.js";
import { notice } from "./marks.js";
import { link, runLink } from "./place.js";
import { listTools } from "./tools.js";
import { counted } from "./words.js";

const APPROVALS = { never: "runs without asking", writes: "asks before changes", plan: "asks before every plan" };

export function composer() {
  const goal = h("textarea.goal", { id: "goal", rows: 2, "aria-label": "Goal", placeholder: "What do you want done?" });
  const dryRun = h("input", { type: "checkbox" });
  const start = h("button.button.primary", { onclick: submit, title: "Ctrl+Enter" }, "Run");
  const switcher = h("button.button.plain", { onclick: switchMode }, "Write a plan");
  const [following, planSlot, about, trouble] = [
    h(""),
    h("", { hidden: true }),
    h("span.quiet.setup"),
    h("", { role: "alert" }),
  ];
  const setting = { after: undefined };
  let editor = null;
  let isSending = false;

  function showPlan(isShown) {
    if (isShown && !editor) {
      editor = planEditor(readDraft("plan") ?? "", setting, () => {});
      drafted(editor.field, "plan");
    }
    planSlot.replaceChildren(editor?.element ?? "");
    planSlot.hidden = !isShown;
    switcher.textContent = isShown ? "Leave it to the planner" : "Write a plan";
  }

  function switchMode() {
    saveDraft("has plan", planSlot.hidden);
    showPlan(planSlot.hidden);
    trouble.replaceChildren();
    (planSlot.hidden ? goal : editor.field).focus();
  }

  /** The same request keeps its key, so sending it again after a lost reply, or a reload, starts no second run. */
  function keyFor(body) {
    const last = readDraft("attempt");
    const key = last?.body === JSON.stringify(body) ? last.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
    saveDraft("attempt", { body: JSON.stringify(body), key });
    return key;
  }

  async function submit() {
    const plan = planSlot.hidden ? "" : editor.field.value;
    if (isSending) return;
    if (!goal.value.trim() && !plan.trim()) return goal.focus();
    const body = {
      goal: goal.value.trim() || undefined,
      plan: plan.trim() ? plan : undefined,
      after: setting.after,
      dry_run: dryRun.checked,
    };
    isSending = true;
    start.ariaDisabled = "true"; // A button that is disabled outright would lose the focus.
    try {
      const { id } = await post("runs", body, { "Idempotency-Key": keyFor(body) });
      for (const name of ["goal", "dry run", "has plan", "attempt"]) dropDraft(name);
      if (body.plan) dropDraft("plan");
      location.hash = runLink(id);
    } catch (error) {
      patch(trouble, notice("failed", error.problems ? "Nothing was run, as the plan has problems." : error.message));
      if (error.problems) editor.check();
      isSending = false;
      start.ariaDisabled = null;
    }
  }

  function follow(id) {
    if (id === setting.after) return;
    setting.after = id;
    const drop = h("a", { href: link({ after: null }) }, "Start afresh");
    patch(
      following,
      id && h("p.quiet", "This follows run ", h("a.id", { href: runLink(id) }, id), "and can refer to it. ", drop),
    );
    trouble.replaceChildren();
    editor?.check();
    queueMicrotask(() => goal.focus()); // By then a new screen is in the page.
  }

  drafted(goal, "goal");
  drafted(dryRun, "dry run");
  showPlan(Boolean(readDraft("has plan")));
  get("tools").then(
    ({ tools, model, approve }) => {
      const toolsButton = h("button.link", { onclick: () => listTools(tools) }, counted(tools.length, "tool"));
      patch(
        about,
        toolsButton,
        [model, APPROVALS[approve]].filter(Boolean).map((text) => ` · ${text}`),
      );
    },
    () => {},
  );

  const options = h(
    ".actions",
    h("label.check", { title: "Make the reads, and only list the changes" }, dryRun, "Dry run"),
    switcher,
    start,
  );
  const element = h(
    "section.composer",
    { "aria-label": "New run", oninput: () => trouble.replaceChildren() },
    following,
    goal,
    planSlot,
    h(".inline", about, options),
    trouble,
  );
  return { element: submitByKey(element), follow };
}
