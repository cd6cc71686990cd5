// A change set in words: a table for each tool, with diffs and totals. A live one has ticks and amendable values.

import { h, patch } from "./dom.js";
import { mark, notice } from "./marks.js";
import { counted, number } from "./words.js";

const FIRST = 40; // Rows that are drawn at once. The rest follow in later frames, out of sight below those.
const BATCH = 1000;
const DIFF_LINES = 2000; // Beyond this a diff has no colours.
const SIGNS = { "+": "added", "-": "removed", "@": "hunk" };

export class ChangeTable {
  /**
   * `live.onChange()` is told of each choice, and `live.amend(row, column)` is asked to open a value's form.
   * Without `live` it is only for reading.
   */
  constructor(groups, live) {
    this.live = live;
    this.leftOut = new Set();
    this.amended = {}; // The `cell` and what was `typed`, by change and argument.
    this.isOpen = Boolean(live);
    this.groups = groups.map((group) => ({ ...group, rows: group.rows.map((row) => ({ ...row })) }));
    this.rows = this.groups.flatMap((group) => group.rows).sort((one, other) => one.id - other.id);
    this.wanted = this.rows.filter((row) => !row.done);
    const isMixed = this.groups.some(({ rows }) => rows.at(-1).id - rows[0].id >= rows.length);
    const advice = [
      isMixed && "The changes are made in the order of their numbers.",
      live && this.wanted.length > 1 && "Untick a change to leave it out.",
      live && this.groups.some((group) => group.columns.length) && "Click a value to amend it.",
    ];
    this.element = h(
      ".change-set",
      this.groups.map((group) => this.drawGroup(group)),
      h("p.quiet", advice.filter(Boolean).join(" ")),
    );
    this.update();
  }

  /** The changes that a yes would make. One that needs the result of a change that is left out goes with it. */
  get chosen() {
    return this.wanted.filter((row) => !row.isOff);
  }

  get hasChoices() {
    return this.wanted.some((row) => row.isOff || this.isAmended(row));
  }

  isAmended(row) {
    return Object.keys(this.amended[row.id] ?? {}).length > 0;
  }

  choose(leftOut, amended) {
    Object.assign(this, { leftOut: new Set(leftOut), amended });
    this.update();
  }

  close() {
    this.isOpen = false;
    this.update();
  }

  tick(rows, isOn) {
    for (const row of rows) if (!row.done) this.leftOut[isOn ? "delete" : "add"](row.id);
    this.update();
    this.live.onChange();
  }

  /** With no `amendment`, the value is put back. */
  amend(row, name, amendment) {
    const { [name]: _, ...others } = this.amended[row.id] ?? {};
    this.amended[row.id] = amendment ? { ...others, [name]: amendment } : others;
    this.update();
    this.live.onChange();
  }

  update() {
    const off = new Set();
    for (const row of this.rows) {
      row.lacks = row.needs?.find((id) => off.has(id));
      row.isOff = !row.done && (this.leftOut.has(row.id) || Boolean(row.lacks));
      if (row.isOff) off.add(row.id);
    }
    for (const group of this.groups) {
      patch(group.head, this.drawHead(group));
      patch(group.foot, this.drawTotals(group));
      if (this.isOpen) patch(group.caution, this.drawCaution(group));
      for (const row of group.rows) if (row.element) this.redraw(group, row);
      const all = group.head.querySelector("input");
      const on = group.rows.filter((row) => !row.done && !row.isOff).length;
      if (all) Object.assign(all, { checked: on > 0, indeterminate: on > 0 && group.rows.some((row) => row.isOff) });
    }
  }

  drawGroup(group) {
    group.hasWords = group.rows.some((row) => row.words);
    group.hasRemarks = group.rows.some((row) => row.done || row.remarks);
    Object.assign(group, { head: h("thead"), foot: h("tfoot"), caution: h(".caution", { "aria-live": "polite" }) });
    const table = h("table", { "aria-label": group.title }, group.head, group.foot);
    const add = (from, to) => {
      for (const row of group.rows.slice(from, to)) {
        group.foot.before((row.element = h("tbody.proposed-change")));
        if (from) this.redraw(group, row);
      }
      if (to < group.rows.length) requestAnimationFrame(() => setTimeout(add, 50, to, to + BATCH));
    };
    add(0, FIRST);
    const done = group.rows.filter((row) => row.done).length;
    return h(
      "section.change-group",
      h(
        "header",
        h("h3", { title: group.tool }, group.title),
        done < group.rows.length && h("span.quiet", counted(group.rows.length - done, "change")),
        done > 0 && h("span.tag.tone-good", `${number(done)} done already`),
        group.undoable ? h("span.tag", "Can be undone") : h("span.tag.tone-wait", "Cannot be undone"),
      ),
      h(".change-sheet", { tabindex: 0, role: "group", "aria-label": group.title }, table),
      group.caution,
    );
  }

  /** A mail that counts the refunds before it was written when all of them were to be made. */
  drawCaution(group) {
    const own = new Set(group.rows);
    const first = this.wanted.find((row) => !own.has(row) && (row.isOff || this.isAmended(row)));
    const later = first ? group.rows.filter((row) => !row.done && !row.isOff && row.id - first.id > 0) : [];
    if (!later.length) return null;
    const which = later.length > 1 ? `The changes here from ${later[0].id} on were` : `Change ${later[0].id} was`;
    return notice(
      "waiting",
      `${which} worked out before you ${first.isOff ? "left out" : "amended"} change ${first.id}. `,
      "Any count or total stays as shown, so check that it is still right.",
    );
  }

  /** A tick that cannot be changed still takes the focus, so that settling a card does not drop it. */
  drawTick(label, rows, isFixed) {
    const onclick = (event) =>
      this.isOpen && !isFixed ? this.tick(rows, event.target.checked) : event.preventDefault();
    const input = h("input", {
      type: "checkbox",
      "aria-label": label,
      "aria-disabled": (isFixed || !this.isOpen) && "true",
      onclick,
    });
    return h("label.chooser", input);
  }

  drawHead(group) {
    const hasTick = this.live && group.rows.filter((row) => !row.done).length > 1;
    return h(
      "tr",
      h("th.lead", hasTick && this.drawTick(`Every change of ${group.title}`, group.rows)),
      h("th.lead.number", "#"),
      group.hasWords && h("th", "What it does"),
      group.columns.map((column) => h("th", { class: column.is_amount && "number", title: column.name }, column.label)),
      group.hasRemarks && h("th", "Note"),
    );
  }

  redraw(group, row) {
    const state = JSON.stringify([row.isOff, row.lacks, this.isOpen, this.amended[row.id]]);
    if (state !== row.drawn) {
      row.drawn = state;
      row.element.dataset.state = row.done ? "done" : row.isOff ? "left out" : "chosen";
      patch(row.element, this.drawRow(group, row));
    }
    const tick = row.element.querySelector("input");
    if (tick) tick.checked = !row.isOff;
  }

  drawRow(group, row) {
    const hasTick = this.live && this.wanted.length > 1;
    const remarks = row.done ? ["Done already"] : (row.remarks ?? []);
    const below = [
      row.warnings?.map((warning) => notice("failed", warning)),
      row.cells.some((cell) => cell?.is_cut) && cutShort(),
      this.isAmended(row) &&
        (row.words || row.diff) &&
        h("p.quiet", "The description and any diff are of the change as it was proposed."),
      row.diff && diff(row.diff),
    ].filter(Boolean);
    const width = group.columns.length + group.hasWords + group.hasRemarks;
    return [
      h(
        "tr",
        h(
          "td.lead",
          { title: row.lacks && `It needs change ${row.lacks}, which is left out.` },
          row.done ? mark("done") : hasTick && this.drawTick(`Change ${row.id}`, [row], row.lacks),
        ),
        h("td.lead.number", row.id),
        group.hasWords && h("td.words", row.words),
        group.columns.map((column, index) =>
          h("td", { class: column.is_amount && "number" }, this.drawCell(row, column, index)),
        ),
        group.hasRemarks &&
          h(
            "td.remarks",
            remarks.map((text) => h("span.tag", { class: row.done && "tone-good" }, text)),
          ),
      ),
      below.length > 0 && h("tr.below", h("td.lead", { colspan: 2 }), h("td", { colspan: width }, h(".stack", below))),
    ];
  }

  drawCell(row, column, index) {
    const [proposed, amended] = [row.cells[index], this.cellOf(row, column, index)];
    if (!proposed) return null;
    const isAmended = amended !== proposed;
    const looks = {
      later: amended.is_later,
      suspect: proposed.is_suspect,
      amended: isAmended,
      long: isLong(amended.text),
      multiline: amended.text.includes("\n"),
    };
    const mayAmend = this.live && !row.done && !proposed.is_fixed && !proposed.is_cut;
    const onclick = () => this.isOpen && !row.isOff && !String(getSelection()) && this.live.amend(row, column);
    const does = {
      onclick,
      title: this.isOpen && `Change ${column.label.toLowerCase()}`,
      "aria-disabled": (row.isOff || !this.isOpen) && "true",
    };
    const shown = h(
      mayAmend ? "button.cell" : "span.cell",
      {
        class: Object.keys(looks)
          .filter((name) => looks[name])
          .join(" "),
      },
      mayAmend && does,
      isAmended && proposed.text.length < 40 && [h("del", proposed.text), " "],
      amended.text,
    );
    const isFolded = row.diff && (looks.long || looks.multiline);
    return isFolded
      ? h("details", h("summary", counted(amended.text.trimEnd().split("\n").length, "line")), shown)
      : shown;
  }

  cellOf(row, column, index) {
    const amended = this.amended[row.id] ?? {};
    return Object.hasOwn(amended, column.name) ? amended[column.name].cell : row.cells[index];
  }

  /** By the rules of views/totals.py, which says what each column is. */
  drawTotals(group) {
    if (group.rows.length < 2 || !group.columns.some((column) => column.is_amount)) return null;
    const rows = group.rows.filter((row) => !row.done && !row.isOff);
    const kindsOf = (row) =>
      group.columns
        .map((column, index) => column.is_kind && this.cellOf(row, column, index))
        .filter((cell) => cell && !cell.is_none);
    const total = (column, index) => {
      const known = rows
        .map((row) => ({ amount: this.cellOf(row, column, index)?.amount, kinds: kindsOf(row) }))
        .filter(({ amount, kinds }) => amount && !kinds.some((cell) => cell.is_later))
        .map(({ amount, kinds }) => ({ amount, kind: kinds.map((cell) => cell.text).join(", ") }));
      const sums = [...Map.groupBy(known, ({ amount, kind }) => `${amount < 0} ${kind}`).values()].map((own) => {
        const { kind } = own[0];
        return h("", sum(own.map((each) => each.amount)), kind && (column.has_currency ? ` ${kind}` : ` (${kind})`));
      });
      const others = rows.length - known.length;
      return rows.length ? [sums, others > 0 && h(".later", `${number(others)} not counted`)] : "0";
    };
    const title = rows.some((row) => row.is_uncertain) ? "Total, if all come" : "Total";
    return h(
      "tr",
      h("th", { colspan: 2 + group.hasWords, scope: "row" }, title),
      group.columns.map((column, index) => h("td.number", column.is_amount && total(column, index))),
      group.hasRemarks && h("td"),
    );
  }
}

/** Such a value scrolls within its cell, or is folded away if a diff shows it. */
export function isLong(text) {
  return text.length > 200 || text.split("\n").length > 6;
}

/** Of numbers written in decimals. It is exact, as binary fractions would not be. */
function sum(amounts) {
  const parts = amounts.map((text) => text.split("."));
  const places = parts.reduce((most, [, fraction = ""]) => Math.max(most, fraction.length), 0);
  const total = parts.reduce((so, [whole, fraction = ""]) => so + BigInt(whole + fraction.padEnd(places, "0")), 0n);
  const digits = Math.min(places, 100);
  return new Intl.NumberFormat("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits }).format(
    `${total}e-${places}`,
  );
}

function diff(text) {
  const lines = text.split(/(?<=\n)/);
  const isUnified = /^@@ /m.test(text) && lines.length <= DIFF_LINES;
  const body = isUnified ? lines.slice(lines[0].startsWith("--- ") ? 2 : 0) : [];
  return h(
    "code.change-diff",
    { tabindex: 0 },
    isUnified ? body.map((line) => h("span", { class: SIGNS[line[0]] }, line)) : text,
  );
}

export function cutShort() {
  return notice("waiting", "A value here is cut short. The command surefoot show gives all of it.");
}
