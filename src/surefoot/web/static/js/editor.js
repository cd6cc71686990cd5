// Writing a plan, with the checker's problems shown as one types.

import { post } from "./api.js";
import { h, patch } from "./dom.js";
import { mark, notice } from "./marks.js";
import { capital } from "./words.js";

const INDENT = "    ";
const PAUSE = 200; // Milliseconds without a key, before the text is checked.

/** `setting` names the request that it answers, or the run that it follows. `onVerdict` is told if the text is sound. */
export function planEditor(text, setting, onVerdict) {
  const field = h("textarea", { "aria-label": "Plan", spellcheck: "false", autocapitalize: "off", wrap: "off" });
  const numbers = h(".numbers", { "aria-hidden": "true" });
  const findings = h(".findings", { "aria-live": "polite" });
  let problems = [];
  let asked = 0;
  let timer;

  function number() {
    const lines = field.value.split("\n");
    const faulty = new Set(problems.map((problem) => problem.line));
    field.rows = Math.min(Math.max(lines.length + 1, 5), 24);
    patch(
      numbers,
      h(
        "",
        lines.map((_, index) => h("", { class: faulty.has(index + 1) && "faulty" }, index + 1)),
      ),
    );
  }

  function goTo(line) {
    const lines = field.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
    field.focus();
    field.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  }

  async function check() {
    const [plan, turn] = [field.value, ++asked];
    if (!plan.trim()) {
      problems = [];
      number();
      onVerdict(false);
      return patch(findings);
    }
    const found = await post("check", { plan, ...setting }).catch((error) => ({ error }));
    if (plan !== field.value || turn !== asked) return;
    problems = found.problems ?? [];
    const finding = ({ line, message }) =>
      h(
        "button.finding",
        { onclick: () => goTo(line) },
        mark("failed"),
        h("span", h("strong", `Line ${line} `), message),
      );
    patch(
      findings,
      found.error ? notice("waiting", `It could not be checked. ${found.error.message}`) : problems.map(finding),
      found.problems?.length === 0 && h("p.finding", mark("done"), "The plan passes the check."),
      found.flows?.map((flow) => notice("waiting", `${capital(flow)}. That step will ask a person.`)),
    );
    number();
    onVerdict(!problems.length); // If it could not be checked, the server will check it when it is sent.
  }

  field.value = text;
  indentByKey(field);
  field.onscroll = () => (numbers.scrollTop = field.scrollTop);
  field.oninput = () => {
    number();
    onVerdict(null);
    clearTimeout(timer);
    timer = setTimeout(check, PAUSE);
  };
  number();
  check();
  const hint = h("p.quiet.editor-keys", "Tab indents. Esc and then Tab leaves the editor.");
  const element = h(".editing", h(".editor", numbers, field), h(".under-editor", findings, hint));
  return { field, element, check };
}

/** Tab and Shift+Tab move lines in and out, and Enter keeps the indent. */
function indentByKey(field) {
  let isLeaving = false;
  // Unlike setting the value, this command leaves Ctrl+Z working.
  const type = (text) => document.execCommand(text ? "insertText" : "delete", false, text);

  field.onblur = () => (isLeaving = false);
  field.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.key === "Shift") return;
    const wasLeaving = isLeaving;
    isLeaving = event.key === "Escape";
    if (isLeaving) return event.stopPropagation();
    if (event.key !== "Enter" && (event.key !== "Tab" || wasLeaving)) return;
    event.preventDefault();
    const { value, selectionStart: start, selectionEnd: end } = field;
    const first = start && value.lastIndexOf("\n", start - 1) + 1;
    const before = value.slice(first, start);
    if (event.key === "Enter") return type(`\n${before.match(/^ */)[0]}${/^[^#]*:\s*$/.test(before) ? INDENT : ""}`);
    if (start === end && !event.shiftKey) return type(INDENT);
    const last = `${value}\n`.indexOf("\n", Math.max(end - 1, start));
    const lines = value.slice(first, last);
    const moved = event.shiftKey ? lines.replace(/^ {1,4}/gm, "") : lines.replace(/^(?=.)/gm, INDENT);
    if (moved === lines) return;
    field.setSelectionRange(first, last);
    type(moved);
    const caret = Math.max(start + moved.length - lines.length, first);
    field.setSelectionRange(...(start === end ? [caret, caret] : [first, first + moved.length]));
  };
}

/**
 * Ctrl or Command with Enter, in any field within `element`, presses its main button.
 * While it has a field, a letter that is typed on one of its buttons is a slip, and no shortcut.
 */
export function submitByKey(element) {
  element.onkeydown = (event) => {
    if (event.key.length === 1 && element.querySelector("textarea, input[type=text]")) event.stopPropagation();
    const isSingle = event.target.matches("input[type=text]");
    if (event.key !== "Enter" || event.isComposing || !(event.ctrlKey || event.metaKey || isSingle)) return;
    event.preventDefault();
    if (event.target.matches("input, textarea")) element.querySelector("button.primary:not(:disabled)")?.click();
  };
  return element;
}
