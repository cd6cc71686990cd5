// The controls of a form. The server makes its fields from a type, and reads what is typed into them.

import { h } from "./dom.js";
import { icon } from "./marks.js";

const MOST_RADIOS = 12; // More choices than this are a menu.
let count = 0;

/** Gives the `element`, what is `typed()` into it, and `showFaults`, which puts each beside its field. */
export function form({ field, typed }) {
  const top = make(field.kind === "record" && !field.hint ? { ...field, label: "" } : field, typed, field.label);
  function showFaults(faults) {
    for (const each of top.element.querySelectorAll("[aria-invalid]")) each.removeAttribute("aria-invalid");
    for (const each of top.element.querySelectorAll(".fault")) each.textContent = "";
    for (const { path, text } of faults) path.reduce((part, index) => part.parts?.()[index] ?? part, top).fault(text);
    const first = top.element.querySelector("[aria-invalid]");
    (first?.querySelector("input, textarea, select, button") ?? first)?.focus();
  }
  return { element: top.element, typed: top.typed, showFaults };
}

/** `name` is for a field with no label of its own, such as an item of a list. */
function make(field, typed, name = field.label) {
  const id = `field-${++count}`;
  const made = CONTROLS[field.kind](field, typed, name);
  const fault = h("p.fault", { id: `${id}-fault`, role: "alert" });
  const isSingle = made.control.matches("input, textarea, select");
  const words = [field.label, field.is_optional && field.label && h("span.optional", "optional")];
  made.control.id = id;
  made.control.ariaLabel = name || null;
  made.control.setAttribute("aria-describedby", `${id}-hint ${id}-fault`);
  if (!isSingle) made.control.role ??= "group";
  const element = h(
    `.form-field.is-${field.kind}`,
    field.label && h(isSingle ? "label" : "span.name", isSingle && { for: id }, words),
    field.hint && h("p.hint", { id: `${id}-hint` }, field.hint),
    made.control,
    fault,
  );
  const mended = () => {
    fault.textContent = "";
    made.control.removeAttribute("aria-invalid");
  };
  made.control.addEventListener("input", mended);
  return {
    ...made,
    element,
    fault: (text) => {
      fault.textContent = text;
      made.control.ariaInvalid = "true";
    },
  };
}

function box({ control: type }, typed) {
  if (type === "datetime-local") return moment(typed);
  const control =
    type === "text"
      ? h("textarea", { rows: 1 })
      : h("input", type === "number" ? { type: "text", inputmode: "decimal", autocomplete: "off" } : { type });
  control.value = typed ?? "";
  if (control.value !== (typed ?? "")) Object.assign(control, { type: "text", value: typed }); // As a time with a zone.
  return { control, typed: () => (control.validity.badInput ? "?" : control.value) || null };
}

/** It is shown in the browser's time zone and sent with that, unless it came with none. */
function moment(typed) {
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  const local = (date) => new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
  const isZoned = !typed || /(Z|[+-]\d\d:\d\d)$/.test(typed);
  const control = h("input", { type: "datetime-local" });
  if (typed && !isNaN(new Date(typed))) control.value = local(new Date(typed));
  const first = control.value;
  function read() {
    if (control.validity.badInput) return "?";
    if (control.value === first) return typed ?? null;
    const east = -new Date(control.value).getTimezoneOffset();
    const zone = `${east < 0 ? "-" : "+"}${two(Math.abs(east) / 60)}:${two(Math.abs(east) % 60)}`;
    return control.value ? control.value + (isZoned ? zone : "") : null;
  }
  return { control, typed: read };
}

function choice({ options, is_optional: isOptional }, typed) {
  if (options.length > MOST_RADIOS) {
    const control = h(
      "select",
      [isOptional ? "No answer" : "Choose", ...options].map((text) => h("option", text)),
    );
    control.selectedIndex = (typed ?? -1) + 1;
    return { control, typed: () => (control.selectedIndex ? control.selectedIndex - 1 : null) };
  }
  const name = `choice-${++count}`;
  const texts = isOptional ? [...options, "No answer"] : options;
  const inputs = texts.map((_, index) =>
    h("input", { type: "radio", name, checked: index === (typed ?? options.length) }),
  );
  return {
    control: h(
      ".choices",
      { role: "radiogroup" },
      texts.map((text, index) => h("label", inputs[index], h("span", text))),
    ),
    typed: () => [...options.keys()].find((index) => inputs[index].checked) ?? null,
  };
}

function ticks({ options }, typed) {
  const chosen = new Set(typed);
  function tick(text, index) {
    const oninput = (event) => (event.target.checked ? chosen.add(index) : chosen.delete(index));
    return h("label", h("input", { type: "checkbox", checked: chosen.has(index), oninput }), h("span", text));
  }
  return { control: h(".choices", options.map(tick)), typed: () => [...chosen] };
}

function list({ item }, typed, name) {
  const rows = [];
  const more = h("button.button.small", { onclick: () => focusIn(add().element) }, icon("plus"), "Add");
  const control = h(".form-list", more);
  const focusIn = (element) => element.querySelector("input, textarea, select").focus();

  function add(given) {
    const part = make(item, given, `${name || "Item"} ${rows.length + 1}`);
    const row = h(
      ".form-row",
      part.element,
      h("button.button.plain", { onclick: remove, "aria-label": "Remove", title: "Remove" }, icon("close")),
    );
    function remove() {
      const index = rows.indexOf(part);
      rows.splice(index, 1, ...(index < typed?.length ? [null] : [])); // The server knows its own rows by their places.
      row.remove();
      more.focus();
      control.dispatchEvent(new Event("input", { bubbles: true }));
    }
    rows.push(part);
    more.before(row);
    return part;
  }

  for (const each of typed?.length ? typed : [null]) {
    if (each === false) rows.push(null);
    else add(each);
  }
  return { control, typed: () => rows.map((row) => (row ? row.typed() : false)), parts: () => rows };
}

function record(field, typed) {
  const parts = field.parts.map((part, index) => make(part, typed?.[index]));
  return {
    control: h(
      ".form-record",
      parts.map((part) => part.element),
    ),
    typed: () => parts.map((part) => part.typed()),
    parts: () => parts,
  };
}

function either(field, typed, name) {
  const parts = field.parts.map((part, index) =>
    make({ ...part, label: "" }, index === typed?.branch ? typed.typed : null, name),
  );
  const which = choice({ options: field.parts.map((part) => part.label) }, typed?.branch ?? 0);
  const show = () => parts.forEach((part, index) => (part.element.hidden = index !== which.typed()));
  which.control.oninput = show;
  show();
  return {
    control: h(
      ".form-record",
      which.control,
      parts.map((part) => part.element),
    ),
    typed: () => ({ branch: which.typed(), typed: parts[which.typed()]?.typed() }),
    parts: () => parts,
  };
}

const CONTROLS = { box, choice, ticks, list, record, either };
