// Writing a plan, with the checker's problems shown as one types.

import { post } from "./api.js";
import { h, patch } from "./dom.js";
import { mark, notice } from "./marks.js";
import { capital } from "./words.js";

const PAUSE = 200; // Milliseconds without a key, before the text is checked.

/** `setting` names the request that it answers, if any. `onVerdict` is told whether the text is sound. */
export function planEditor(text, setting, onVerdict) {
  const field = h("textarea", { "aria-label": "Plan", spellcheck: "false", autocapitalize: "off", wrap: "off" });
  const numbers = h(".numbers", { "aria-hidden": "true" });
  const findings = h(".findings", { "aria-live": "polite" });
  let problems = [];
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
    const plan = field.value;
    if (!plan.trim()) {
      onVerdict(false);
      return patch(findings);
    }
    const found = await post("check", { plan, ...setting }).catch((error) => ({ error }));
    if (plan !== field.value) return;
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
  field.onscroll = () => (numbers.scrollTop = field.scrollTop);
  field.oninput = () => {
    number();
    onVerdict(null);
    clearTimeout(timer);
    timer = setTimeout(check, PAUSE);
  };
  number();
  check();
  return { field, element: h(".editing", h(".editor", numbers, field), findings) };
}

/** Ctrl or Command with Enter, in any field within `element`, presses its main button. */
export function submitByKey(element) {
  element.onkeydown = (event) => {
    const isSingle = event.target.matches("input[type=text]");
    if (event.key !== "Enter" || event.isComposing || !(event.ctrlKey || event.metaKey || isSingle)) return;
    event.preventDefault();
    if (event.target.matches("input, textarea")) element.querySelector("button.primary:not(:disabled)")?.click();
  };
  return element;
}
