// All that waits for a person, across runs.

import { get, poll } from "./api.js";
import { Cards } from "./deciding.js";
import { h, patch } from "./dom.js";
import { empty } from "./marks.js";

const MOST_OPEN = 100;

/** `onCount` is given each reading of the inbox. */
export function inboxScreen(signal, onCount) {
  const list = h(".requests");
  const note = h("");
  const cards = new Cards((card) => list.append(card), { onDecided: () => load().catch(() => {}), withRun: true });
  let asked = 0;

  async function load() {
    const turn = ++asked;
    const inbox = await get("inbox");
    if (turn !== asked) return;
    onCount(inbox);
    const waiting = inbox.requests.map((each) => each.view);
    const isShown = (request) => cards.has(request);
    const kept = waiting.filter(isShown);
    const added = waiting.filter((request) => !isShown(request)).slice(0, MOST_OPEN - kept.length);
    cards.show([...kept, ...added]);
    patch(
      note,
      !waiting.length &&
        empty("Nothing waits for you", "Changes to approve, questions and doubts appear here, from every run."),
      (inbox.next || waiting.length > MOST_OPEN) && h("p.quiet", "More are waiting. They appear as these are settled."),
    );
  }

  document.title = "Inbox - Surefoot";
  poll(1000, signal, load);
  return { element: h(".narrow", h("h1", "Inbox"), list, note) };
}
