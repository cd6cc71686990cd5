// Giving one argument of a change another value.

import { get, post } from "./api.js";
import { h, patch } from "./dom.js";
import { dropDraft, readDraft, saveDraft } from "./drafts.js";
import { submitByKey } from "./editor.js";
import { form } from "./fields.js";
import { notice } from "./marks.js";

/** `path` is the request's, and `table` its ChangeTable. */
export async function amend(path, table, row, column) {
  const place = { change: row.id, name: column.name };
  const draft = `${path} ${row.id} ${column.name}`;
  const proposed = await get(`${path}/form`, place);
  const before = table.amended[row.id]?.[column.name];
  const typed = readDraft(draft) ?? (before ? before.typed : proposed.typed);
  const fields = form({ field: { ...proposed.field, label: column.label }, typed });
  const trouble = h("", { role: "alert" });

  function close() {
    dropDraft(draft);
    box.close();
  }

  function use(amendment) {
    if (!table.isOpen) return patch(trouble, notice("waiting", "This request has been settled meanwhile."));
    table.amend(row, column.name, amendment);
    close();
  }

  async function save() {
    const typed = fields.typed();
    try {
      const cell = await post(`${path}/amendment`, { ...place, typed });
      use(JSON.stringify(typed) !== JSON.stringify(proposed.typed) || proposed.typed === null ? { typed, cell } : null);
    } catch (error) {
      if (error.faults) fields.showFaults(error.faults);
      else patch(trouble, notice("failed", error.message));
    }
  }

  const box = h(
    "dialog.amending",
    { "aria-label": `Amend change ${row.id}`, oninput: () => saveDraft(draft, fields.typed()) },
    h("h2", `Amend change ${row.id}`),
    fields.element,
    trouble,
    h(
      ".inline.end",
      before && h("button.button.plain.apart", { onclick: () => use(null) }, "Put back"),
      h("button.button", { onclick: close }, "Cancel"),
      h("button.button.primary", { onclick: save }, "Save"),
    ),
  );
  box.addEventListener("close", () => box.remove());
  document.body.append(submitByKey(box));
  box.showModal();
  box.querySelector("input[type=text]")?.select();
}
