// A request with the means to settle it. Once it is settled its card stays, the same size, and says who decided what.

import { amend } from "./amending.js";
import { get, post, runPath } from "./api.js";
import { ChangeTable } from "./change-table.js";
import { h, patch } from "./dom.js";
import { dropDraft, readDraft, saveDraft } from "./drafts.js";
import { planEditor, submitByKey } from "./editor.js";
import { form } from "./fields.js";
import { mark, notice } from "./marks.js";
import { runLink } from "./place.js";
import { outcomeWords, requestFacts, requestPlan, requestTitle } from "./request.js";
import { disarm } from "./steady.js";
import { tell } from "./toast.js";
import { ago, moment, number } from "./words.js";

const EDIT_DROPS = "An edited plan runs as written, without what you have unticked or amended.";
const keyOf = (request) => `${request.run} ${request.id}`;
export const requestPath = (run, id) => `page/${runPath(run, "requests", id)}`;

/** Cards in the order in which they came. None is ever taken away, so none slides into another's place. */
export class Cards {
  /** `place(card, request)` puts a new card on the page. The `options` are those of a Card. */
  constructor(place, options) {
    Object.assign(this, { place, options, cards: new Map() });
  }

  get open() {
    return [...this.cards.values()].filter((card) => !card.outcome);
  }

  has(request) {
    return this.cards.has(keyOf(request));
  }

  /** `requests` are those that wait now. With `isNews`, they come while someone may be about to click. */
  show(requests, isNews = this.hasShown) {
    this.hasShown = true;
    const waiting = new Map(requests.map((request) => [keyOf(request), request]));
    for (const card of this.open) if (!waiting.has(card.element.dataset.key)) card.look();
    for (const [key, request] of waiting) {
      if (this.cards.has(key)) continue;
      const card = new Card(request, this.options);
      this.cards.set(key, card);
      card.element.dataset.key = key;
      if (isNews) disarm(card.element);
      this.place(card.element, request);
    }
  }
}

class Card {
  /** `onDecided` is called after this person's decision. With `withRun`, the card says which run it is from. */
  constructor(request, { onDecided, withRun, isInChat }) {
    Object.assign(this, { request, onDecided, path: requestPath(request.run, request.id) });
    this.draft = readDraft(this.path) ?? {};
    this.table = request.groups && this.makeTable();
    this.plan = h("", requestPlan(request));
    this.fields = h(".stack");
    this.buttons = h(".decisions.inline", { role: "group", "aria-label": "Decision" });
    this.said = h("p.outcome-line", { role: "status", tabindex: -1 });
    this.trouble = h("", { role: "alert" });
    const from =
      withRun && h("a.from", { href: runLink(request.run), "data-item": true }, request.goal || `Run ${request.run}`);
    // A chat has said its question already.
    const facts = isInChat && request.kind === "question" ? { ...request, message: "" } : request;
    this.element = h(
      "section.request",
      h("header", requestTitle(request), from, h("time.quiet", { title: moment(request.asked) }, ago(request.asked))),
      requestFacts(facts, (step) => runLink(request.run, step), this.table),
      this.plan,
      submitByKey(h(".stack", this.fields, h(".verdict", this.buttons, this.said))),
      this.trouble,
    );
    this.go("start");
    if (this.draft.stage) this.go(this.draft.stage);
  }

  makeTable() {
    const table = new ChangeTable(this.request.groups, {
      amend: (row, column) => amend(this.path, table, row, column).catch((error) => this.refused(error)),
      onChange: () => {
        this.save({ leftOut: [...table.leftOut], amended: table.amended });
        if (this.stage === "start") this.go("start");
      },
    });
    table.choose(this.draft.leftOut, this.draft.amended ?? {});
    return table;
  }

  save(more) {
    saveDraft(this.path, Object.assign(this.draft, more));
  }

  // The stages. Each gives its fields, and its buttons.

  async go(stage, moveFocus) {
    if (stage === "result" && !this.resultForm) {
      this.resultForm = await get(`${this.path}/form`).catch((error) => this.refused(error));
      if (!this.resultForm || this.outcome) return;
    }
    const [fields, buttons] = this[stage]();
    if (moveFocus) this.save({ stage });
    this.stage = stage;
    this.trouble.replaceChildren();
    this.fields.replaceChildren(...fields);
    this.buttons.replaceChildren(...buttons.filter(Boolean));
    this.plan.hidden = !this.plan.firstChild || stage === "edit";
    if (this.table) this.table.element.hidden = stage === "edit"; // It tells of the plan as it was proposed.
    if (moveFocus) (this.fields.querySelector("textarea, input, select") ?? this.buttons.lastChild).focus();
  }

  start() {
    const { kind, is_undo: isUndo } = this.request;
    const deciding = (label, decision, look) => this.button(label, () => this.decide({ decision }), look);
    const going = (label, stage, look) => this.button(label, () => this.go(stage, true), look);
    const deny = going(this.denial, "deny");
    if (kind === "question") return this.asking("reply", this.request.form, "Reply", deny);
    if (kind === "stuck") {
      const others = [going("Write the plan", "edit"), deciding("Try again", "approve"), deny];
      return this.asking("reply", this.request.form, "Send advice", ...others);
    }
    if (kind === "budget")
      return [[], [deciding("Allow as much again", "approve", "primary"), going("Set a limit", "limit"), deny]];
    if (kind === "in_doubt") {
      return [
        [h("p.quiet", `Look at the system that it acts on. ${this.request.consequences}`)],
        [
          isUndo ? deciding("It happened", "happened") : going("It happened", "result"),
          deciding("It did not happen", "did_not_happen"),
        ],
      ];
    }
    const edit = going("Edit", "edit");
    if (this.table?.hasChoices) Object.assign(edit, { disabled: true, title: EDIT_DROPS });
    return [[], [this.approval(), kind === "plan" && edit, deny]];
  }

  get denial() {
    return { question: "Decline", budget: "Stop the run", stuck: "Stop the run" }[this.request.kind] ?? "Deny";
  }

  approval() {
    const { chosen = [], wanted = [], amended } = this.table ?? {};
    const isPart = chosen.length < wanted.length;
    const typedOf = ({ id }) => [
      id,
      Object.fromEntries(Object.entries(amended[id] ?? {}).map(([name, each]) => [name, each.typed])),
    ];
    const body = {
      decision: "approve",
      only: isPart ? chosen.map((row) => row.id) : null,
      amended: Object.fromEntries(chosen.map(typedOf)),
    };
    const label = isPart ? `Approve ${number(chosen.length)} of ${number(wanted.length)}` : "Approve";
    return Object.assign(
      this.button(label, () => this.decide(body), "primary"),
      { disabled: isPart && !chosen.length },
    );
  }

  deny() {
    const hint = this.denial === "Stop the run" ? "" : "The planner is told.";
    const field = { kind: "box", control: "text", label: "Why not?", hint, is_optional: true };
    return this.asking("deny", { field }, this.denial, this.back());
  }

  limit() {
    return this.asking("reply", this.request.form, "Set a limit", this.back());
  }

  result() {
    const { field, typed } = this.resultForm;
    const hint = "Later steps get this value. If none uses it, it may be blank.";
    return this.asking("happened", { field: { ...field, hint }, typed }, "It happened", this.back());
  }

  edit() {
    const send = this.button(
      "Approve the edited plan",
      () => this.decide({ decision: "edit", typed: editor.field.value }),
      "primary",
    );
    const setting = { run: this.request.run, request: this.request.id };
    const editor = planEditor(
      this.draft.edit ?? this.request.plan,
      setting,
      (isSound) => (send.disabled = isSound === false),
    );
    editor.field.addEventListener("input", () => this.save({ edit: editor.field.value }));
    return [[editor.element], [send, this.back()]];
  }

  asking(decision, { field, typed }, label, ...others) {
    const fields = form({ field, typed: this.draft[decision] ?? typed });
    fields.element.addEventListener("input", () => this.save({ [decision]: fields.typed() }));
    const send = () => this.decide({ decision, typed: fields.typed() }, fields);
    return [
      [fields.element],
      [this.button(label, send, decision === "deny" ? "primary danger" : "primary"), ...others],
    ];
  }

  back() {
    return this.button("Back", () => this.go("start", true));
  }

  /** The second half of a double click would land on whatever has taken the first button's place. */
  button(label, act, look) {
    const onclick = (event) =>
      event.detail < 2 && !this.isSending && !this.outcome && !this.buttons.ariaDisabled && act();
    return h("button.button", { class: look, onclick }, label);
  }

  // Settling

  async decide(body, fields) {
    this.isSending = true;
    this.element.ariaBusy = "true";
    try {
      const { outcome, notice: reason } = await post(this.path, body);
      dropDraft(this.path);
      this.settle(outcome ?? { decision: body.decision });
      if (reason) tell(reason, "waiting");
      this.onDecided();
    } catch (error) {
      if (error.faults) fields.showFaults(error.faults);
      else this.refused(error);
    } finally {
      this.isSending = false;
      this.element.ariaBusy = null;
    }
  }

  refused(error) {
    if (error.status !== 409 && error.status !== 404) return patch(this.trouble, notice("failed", error.message));
    this.isLate = true;
    this.look();
  }

  /** Finds out what has become of a request that no longer waits. */
  async look() {
    const { outcome } = await get(this.path).catch((error) => ({
      outcome: error.status === 404 && { decision: "withdraw" },
    }));
    if (!outcome) return;
    if (this.isLate)
      tell(
        `Your decision came too late, and does not count. ${outcomeWords(this.request.kind, outcome)[1]}`,
        "waiting",
      );
    this.settle(outcome);
  }

  settle(outcome) {
    if (this.outcome) return;
    const { element } = this;
    const hadFocus = this.buttons.contains(document.activeElement);
    this.outcome = outcome;
    keepHeight(element);
    const [state, words] = outcomeWords(this.request.kind, outcome);
    element.classList.add("settled");
    element.querySelector("header .mark").replaceWith(mark(state));
    this.said.append(
      mark(state),
      h("span", { title: `${words}${outcome.time ? `\n${moment(outcome.time)}` : ""}` }, words),
    );
    if (hadFocus) this.said.focus({ preventScroll: true });
    // What was typed stays. The field in use goes on taking keys: were it read-only, a space would scroll the page.
    for (const field of this.fields.querySelectorAll("input, textarea"))
      field.readOnly = field !== document.activeElement;
    this.fields.addEventListener("click", ignore, true);
    this.table?.close();
    if (outcome.decision === "approve") this.table?.choose(outcome.left_out, amendmentsIn(outcome));
  }
}

function ignore(event) {
  event.preventDefault();
  event.stopPropagation();
}

export function amendmentsIn({ amended = {} }) {
  const wrapped = (cells) => Object.fromEntries(Object.entries(cells).map(([name, cell]) => [name, { cell }]));
  return Object.fromEntries(Object.entries(amended).map(([id, cells]) => [id, wrapped(cells)]));
}

/** Until the person opens a part of it, or the window's width changes. */
function keepHeight(element) {
  const over = new AbortController();
  const width = innerWidth;
  const release = () => {
    element.style.removeProperty("height");
    over.abort();
  };
  element.style.height = `${element.getBoundingClientRect().height}px`;
  element.addEventListener("toggle", release, { capture: true, signal: over.signal });
  addEventListener("resize", () => innerWidth !== width && release(), { signal: over.signal });
}
