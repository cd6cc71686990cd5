// Starting a run from a goal, or from a written plan.

import { get, post } from "./api.js";
import { h, patch } from "./dom.js";
import { planEditor, submitByKey } from "./editor.js";
import { notice } from "./marks.js";
import { link, runLink } from "./place.js";
import { dialog } from "./shell.js";
import { counted } from "./words.js";

const APPROVALS = { never: "runs without asking", writes: "asks before changes", plan: "asks before every plan" };

function listTools(tools) {
  const tool = ({ name, effect, description }) =>
    h("li", h("code", name), effect !== "read" && h("span.effect", "change"), h("p.quiet", description.split("\n")[0]));
  dialog(
    "Tools",
    tools.length ? h("ul.tools", tools.map(tool)) : h("p", "There are none. Start the server with --dir or --tools."),
  );
}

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
  let editor = null;
  let after = null;
  let attempt = null; // The same request keeps its key, so sending it again after a lost reply starts no second run.

  function switchMode() {
    editor ??= planEditor("", {}, () => {});
    planSlot.replaceChildren(editor.element);
    planSlot.hidden = !planSlot.hidden;
    switcher.textContent = planSlot.hidden ? "Write a plan" : "Leave it to the planner";
    (planSlot.hidden ? goal : editor.field).focus();
  }

  async function submit() {
    const plan = planSlot.hidden ? "" : editor.field.value;
    if (!goal.value.trim() && !plan.trim()) return goal.focus();
    const body = {
      goal: goal.value.trim() || undefined,
      plan: plan.trim() ? plan : undefined,
      after,
      dry_run: dryRun.checked,
    };
    if (attempt?.body !== JSON.stringify(body)) {
      attempt = { body: JSON.stringify(body), key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    }
    start.disabled = true;
    try {
      location.hash = runLink((await post("runs", body, { "Idempotency-Key": attempt.key })).id);
    } catch (error) {
      patch(trouble, notice("failed", error.message));
      start.disabled = false;
    }
  }

  function follow(id) {
    after = id;
    const drop = h("a", { href: link({ after: null }) }, "Start afresh");
    patch(
      following,
      id && h("p.quiet", "This follows run ", h("a.id", { href: runLink(id) }, id), "and can refer to it. ", drop),
    );
  }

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
    { "aria-label": "New run" },
    following,
    goal,
    planSlot,
    h(".inline", about, options),
    trouble,
  );
  return { element: submitByKey(element), follow };
}
