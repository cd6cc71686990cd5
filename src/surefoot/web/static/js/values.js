// Arguments, results and answers.

import { h } from "./dom.js";
import { counted, number } from "./words.js";

export function value(shown) {
  switch (shown.kind) {
    case "table":
      return table(shown);
    case "record":
      return record(shown);
    case "image":
      return h("figure.picture", h("img", { src: shown.url, alt: shown.text }), h("figcaption", shown.text));
    case "text":
      return h(".prose", shown.text);
    default:
      return h("code.literal", shown.text);
  }
}

function table({ columns, numeric, rows, total, width }) {
  const cells = (tag, texts) =>
    h(
      "tr",
      texts.map((text, index) => h(tag, { class: numeric[index] && "number" }, text)),
    );
  const size = [
    rows.length < total ? `The first ${number(rows.length)} of ${number(total)} rows` : counted(total, "row"),
    numeric.length < width && `, and ${number(numeric.length)} of ${number(width)} columns`,
  ];
  const head = columns.length > 0 && h("thead", cells("th", columns));
  const body = h(
    "tbody",
    rows.map((row) => cells("td", row)),
  );
  return h(
    "figure",
    h(".sheet", { tabindex: 0, role: "group", "aria-label": "Table" }, h("table", head, body)),
    h("figcaption", size),
  );
}

function record({ fields, total }) {
  const field = (each) => {
    const isWide = each.value.kind !== "code" && (each.value.kind !== "text" || each.value.text.length > 60);
    return h("", { class: isWide && "wide" }, h("dt", each.name), h("dd", value(each.value)));
  };
  const more = fields.length < total && h("p.quiet", `The first ${number(fields.length)} of ${number(total)}`);
  return [h("dl.record", fields.map(field)), more];
}
