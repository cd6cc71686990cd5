// The list of the server's tools, with what each takes and gives.

import { h } from "./dom.js";
import { dialog } from "./shell.js";
import { folded } from "./words.js";

const UNSEARCHED = 8; // With more tools than this, there is a search.

export function listTools(tools) {
  if (!tools.length) return dialog("Tools", h("p", "There are none. Start the server with --dir or --tools."));
  const items = tools.map(tool);
  const texts = tools.map(({ spelling, description }) => folded(`${spelling} ${description}`));
  const none = h("p.quiet", { hidden: true }, "No tool matches.");
  const oninput = ({ target }) => {
    const words = folded(target.value).split(/\s+/);
    items.forEach((item, index) => (item.hidden = !words.every((word) => texts[index].includes(word))));
    none.hidden = items.some((item) => !item.hidden);
  };
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search tools", oninput });
  dialog("Tools", h(".stack", tools.length > UNSEARCHED && search, h("ul.tools", { tabindex: 0 }, items), none));
}

function tool({ spelling, effect, undoable, description, parameters, returns }) {
  const fact = (name, ...parts) => h("", h("dt", name), h("dd", parts));
  const parameter = (each) =>
    fact(
      h("code", each.name),
      h("code", each.type),
      !each.required && h("span.quiet", each.default === null ? " optional" : [" = ", h("code", each.default)]),
      each.description && h("p.quiet", each.description),
    );
  const change = effect !== "read" && h("span.effect", undoable ? "change" : "change, with no undo");
  return h(
    "li",
    h(".inline", h("h3", h("code", spelling)), change),
    description && h("p.prose", description),
    h("dl", parameters.map(parameter), fact("Gives", returns ? h("code", returns) : h("span.quiet", "Not declared"))),
  );
}
