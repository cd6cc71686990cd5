// All that waits for a person, across runs.

import { get, poll } from "./api.js";
import { requestCard, requestKey } from "./deciding.js";
import { h, keep, patch } from "./dom.js";
import { empty } from "./marks.js";

const MOST_CARDS = 100;

/** `onCount` is given each reading of the inbox. */
export function inboxScreen(signal, onCount) {
  const cards = h(".requests");
  const note = h("");
  let asked = 0;

  async function load() {
    const turn = ++asked;
    const inbox = await get("inbox");
    if (turn !== asked) return;
    onCount(inbox);
    const requests = inbox.requests.slice(0, MOST_CARDS).map((each) => each.view);
    keep(cards, requests, requestKey, (request) => requestCard(request, () => load().catch(() => {}), true));
    patch(
      note,
      !requests.length &&
        empty("Nothing waits for you", "Plans and steps to approve, questions and doubts appear here, from every run."),
      (inbox.next || inbox.requests.length > MOST_CARDS) &&
        h("p.quiet", "More are waiting. They appear as these are settled."),
    );
  }

  document.title = "Inbox - Surefoot";
  poll(1000, signal, load);
  return { element: h(".narrow", h("h1", "Inbox"), cards, note) };
}
