// Arguments, results and answers: to read, to page through, and to take away.

import { h, patch } from "./dom.js";
import { markdown, sheet } from "./markdown.js";
import { icon } from "./marks.js";
import { counted, number } from "./words.js";

const SAID = 2000; // Milliseconds for which "Copied" stays.

/**
 * Draws a value as the server shows it. With `values`, a run's value can be paged through, copied and saved:
 * `values.page(run, at, offset)` gives more of it, and `values.whole(run, at, form)` all of it as text.
 */
export function value(shown, values) {
  if (!shown.source || !values) return drawn(shown, {});
  const { run, at, version, forms } = shown.source;
  const element = held(shown, { values, run, at }, forms);
  Object.assign(element.dataset, { own: "", key: `${run} ${at} ${version}` });
  return element;
}

export function save(blob, name) {
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60000);
}

/** A value with its buttons. It keeps which page is open, and whether Markdown is shown as it was written. */
function held(first, from, forms) {
  const { values, run } = from;
  const at = from.at.replace(/^[^@]*/, (start) => [start, ...(first.path ?? [])].join("/"));
  const status = h("span", { role: "status" });
  const [body, buttons] = [h(".shown"), h("span")];
  const element = h(".value", body, h(".takeaway", buttons, status));
  const pages = [first];
  let isRaw = false;
  let timer;

  const button = (label, action, ...more) =>
    h("button.button.small.plain", { onclick: () => attempt(action), "data-key": label }, more, label);

  async function attempt(action) {
    clearTimeout(timer);
    status.textContent = "";
    try {
      await action();
      draw();
    } catch (error) {
      status.textContent = error.message;
    }
  }

  async function copy() {
    await toClipboard(await values.whole(run, at, forms[0]));
    status.textContent = "Copied";
    timer = setTimeout(() => (status.textContent = ""), SAID);
  }

  async function saveAs(form) {
    const name = `${run}-${at}`.replace(/[^\w.]+/g, "-");
    const start = form === "csv" ? "\ufeff" : ""; // Without this mark, Excel does not read UTF-8.
    save(new Blob([start, await values.whole(run, at, form)]), `${name}.${form}`);
  }

  function draw() {
    const shown = pages.at(-1);
    const end = shown.offset + countOf(shown);
    const next = async () => {
      const page = end < shown.total && (await values.page(run, at, end));
      if (page && pages.at(-1) === shown) pages.push(page);
    };
    const paging = (pages.length > 1 || end < shown.total) && [
      button("Back", () => pages.length > 1 && pages.pop(), { "aria-disabled": pages.length === 1 && "true" }),
      button("Next", next, { "aria-disabled": end >= shown.total && "true" }),
    ];
    patch(body, drawn(isRaw ? { ...shown, markdown: null } : shown, shown === first ? from : { ...from, at }, paging));
    patch(
      buttons,
      forms.length > 0 && button(first.source ? "Copy" : "Copy table", copy, icon("copy")),
      forms
        .filter((form) => ["csv", "json"].includes(form))
        .map((form) => button(form.toUpperCase(), () => saveAs(form), icon("save"), { title: "Save all of it" })),
      shown.markdown && button("Plain text", () => (isRaw = !isRaw), { "aria-pressed": String(isRaw) }),
    );
  }

  if (first.kind === "chart") {
    const watcher = new IntersectionObserver((entries) => {
      if (!entries.at(-1).isIntersecting) return;
      watcher.disconnect();
      attempt(async () => (pages[0] = { ...(await values.page(run, at, 0)), name: first.text }));
    });
    watcher.observe(element);
  }
  draw();
  return element;
}

/** A page that is served over plain HTTP from another machine has no `navigator.clipboard`. */
async function toClipboard(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const give = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", give);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", give);
  if (!isCopied) throw new Error("The browser did not allow copying.");
}

function countOf(shown) {
  return (shown.rows ?? shown.fields)?.length ?? 0;
}

function drawn(shown, from, paging) {
  switch (shown.kind) {
    case "table":
      return h("figure", table(shown), extent(shown, "row", paging));
    case "list":
      return h("figure", list(shown, from), extent(shown, "item", paging));
    case "record":
      return h("figure", record(shown, from), extent(shown, "field", paging));
    case "image":
      return picture(shown);
    case "chart":
      return h(".drawing-chart", `Drawing ${shown.text}`);
    case "text":
      return shown.markdown ? markdown(shown.markdown) : h(".prose", shown.text);
    case "empty":
      return h("span.quiet", "Empty");
    default:
      return h("code.literal", shown.text);
  }
}

/** A value inside another. A table has its own buttons, and so has whatever goes on for more pages. */
function inner(shown, from) {
  if (!from.values || !(shown.kind === "table" || countOf(shown) < shown.total)) return drawn(shown, from);
  const element = held(shown, from, shown.kind === "table" ? ["tsv", "csv"] : []);
  Object.assign(element.dataset, { own: "", key: `${from.at} ${shown.path}` });
  return element;
}

function extent(shown, noun, paging) {
  const { offset, total, numeric, width } = shown;
  const count = countOf(shown);
  if (count === total && !numeric) return null;
  const size = [
    count < total && `${number(offset + 1)} to ${number(offset + count)} of `,
    counted(total, noun),
    numeric?.length < width && `, and ${number(numeric.length)} of ${number(width)} columns`,
  ];
  return h("figcaption.paging", h("span", size), paging);
}

function table({ columns, numeric, rows }) {
  const row = (tag, texts) =>
    h(
      "tr",
      texts.map((text, index) => h(tag, { class: numeric[index] && "number" }, text)),
    );
  const body = rows.map((each) => row("td", each));
  return sheet(columns.length > 0 && h("thead", row("th", columns)), h("tbody", body));
}

function list({ fields, offset }, from) {
  const item = (each, index) => h("li", h("span.place", offset + index + 1), inner(each.value, from));
  return h("ol.list", { tabindex: fields.length > 12 && 0 }, fields.map(item));
}

function record({ fields }, from) {
  const field = ({ name, value: each }) => {
    const isBrief = ["code", "empty"].includes(each.kind) || (each.kind === "text" && each.text.length <= 60);
    return h("", { class: !isBrief && "wide" }, h("dt", name), h("dd", inner(each, from)));
  };
  return h("dl.record", fields.map(field));
}

function picture({ url, text, name }) {
  // A saved SVG could run a script when it is opened, which it cannot do in an <img>.
  const saver = !url.startsWith("data:image/svg") && { href: url, download: name?.replace(/\.\w+$/, "") ?? "picture" };
  return h(
    "figure.picture",
    h("img", { src: url, alt: name ?? text }),
    h("figcaption", name ?? text, saver && h("a.button.small.plain", saver, icon("save"), "Save")),
  );
}
