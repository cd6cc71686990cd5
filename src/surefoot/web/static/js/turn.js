// One turn of a chat: what was said, its requests in line, its answer as it is written, and its plan behind a fold.

import { get, post, runPath } from "./api.js";
import { ChangeTable } from "./change-table.js";
import { amendmentsIn, Cards, requestPath } from "./deciding.js";
import { h, patch } from "./dom.js";
import { stepList } from "./inspector.js";
import { icon, mark, notice } from "./marks.js";
import { drawOutcome } from "./overview.js";
import { runLink } from "./place.js";
import { outcomeWords, requestFacts, requestPlan } from "./request.js";
import { servedValues, streamedText } from "./served.js";
import { drawText } from "./tab-text.js";
import { tell } from "./toast.js";
import { ago, counted, duration, moment } from "./words.js";

export class Turn {
  /** The `chat` is told of `onCard()`, `onDecided(turn)` and `onStale()`. */
  constructor(id, chat) {
    Object.assign(this, { id, chat, slots: new Map() });
    const place = (card, request) => {
      this.slots.get(request.id).append(card);
      chat.onCard();
    };
    this.cards = new Cards(place, { onDecided: () => chat.onDecided(this), isInChat: true });
    this.entries = h(".entries");
    this.words = streamedText();
    this.reply = h(".reply");
    this.caption = h("summary");
    this.work = h(".work");
    this.fold = h("details.fold", this.caption, this.work);
    this.fold.addEventListener("toggle", () => this.drawWork());
    this.element = h("article.turn", { "data-run": id }, this.entries, this.words.element, this.reply, this.fold);
  }

  get isBusy() {
    return this.run.status === "running" && !this.isInterrupted;
  }

  /** With `isNews`, the turn has changed while the chat was open. */
  draw(run, isInterrupted, isNews) {
    Object.assign(this, { run, isInterrupted });
    for (const entry of run.entries) this.drawEntry(entry);
    this.cards.show(run.requests, isNews);
    if (!this.isBusy) this.words.show("");
    const mayResume = run.can.resume || isInterrupted;
    const reply = h(
      "",
      drawOutcome(run, servedValues),
      run.status === "cancelled" && !run.error && h("p.quiet", "This turn was stopped."),
      mayResume &&
        h(
          ".inline",
          h("button.button", { onclick: () => this.act("resume") }, "Resume"),
          isInterrupted && "This turn was cut short.",
        ),
    );
    patch(this.reply, [...this.intoRun(reply).childNodes]);
    const steps = Object.values(run.states).reduce((sum, count) => sum + count, 0);
    patch(
      this.caption,
      this.isBusy ? [mark("running"), "Working"] : "Plan and steps",
      h("span", [counted(steps, "step"), run.is_over && duration(run.seconds)].filter(Boolean).join(" · ")),
      h("time", { title: moment(run.started) }, ago(run.started)),
    );
    this.drawWork();
  }

  drawEntry(entry) {
    const key = entry.request ?? `${entry.role} ${entry.seq}`;
    if (!this.slots.has(key)) this.slots.set(key, this.entries.appendChild(h(".entry")));
    const slot = this.slots.get(key);
    if (slot.firstChild) return;
    if (entry.role) {
      const files = entry.seq === 0 && this.run.files.map((name) => h("li", icon("attach"), h("span", name)));
      slot.append(h(`.message.by-${entry.role}`, h(".prose", entry.text), files.length > 0 && h("ul.files", files)));
    } else if (entry.outcome && !(entry.kind === "question" && entry.outcome.decision === "reply")) {
      slot.append(this.earlier(entry));
    }
  }

  /** A request that was settled before it was seen here. It is one line, which opens to what was asked. */
  earlier({ request: id, kind, outcome }) {
    const [state, words] = outcomeWords(kind, outcome);
    const body = h(".request.settled");
    const element = h("details.fold.earlier", h("summary", mark(state), words), body);
    element.addEventListener("toggle", async () => {
      if (!element.open) return;
      try {
        const { card } = await get(requestPath(this.id, id), { whole: true });
        const table = card.groups && new ChangeTable(card.groups);
        table?.choose(outcome.left_out, amendmentsIn(outcome));
        body.replaceChildren(
          ...h(
            "",
            requestFacts(card, (step) => runLink(this.id, step), table),
            requestPlan(card),
          ).childNodes,
        );
      } catch (error) {
        patch(body, notice("failed", error.message));
      }
    });
    return element;
  }

  async drawWork() {
    if (!this.fold.open) return;
    const { seq } = this.run;
    const view = (name, at) => get(runPath(this.id, "views", name), { at });
    try {
      const [text, { steps, page }] = await Promise.all([view("text"), view("steps", "=")]);
      if (seq !== this.run.seq) return;
      const work = h(
        "",
        drawText(text, { isLive: this.isBusy }),
        steps.length > 0 && h(".panel", stepList(steps)),
        h(
          "a",
          { href: runLink(this.id) },
          page.total > steps.length ? "Open the run, with all of its steps" : "Open the run",
        ),
      );
      patch(this.work, [...this.intoRun(work).childNodes]);
    } catch (error) {
      patch(this.work, notice("failed", error.message));
    }
  }

  /** The parts of a run link to places within the screen that they are on, which here must be the run's own. */
  intoRun(element) {
    for (const link of element.querySelectorAll('a[href^="#/chats"]'))
      link.setAttribute("href", runLink(this.id) + link.getAttribute("href").replace(/^[^?]*/, ""));
    return element;
  }

  async act(verb) {
    await post(runPath(this.id, verb)).catch((error) => tell(error.message, "failed"));
    this.chat.onStale();
  }
}
