// A conversation, beside the list of them all.

import { coalesced, get, listen, poll } from "./api.js";
import { chatBox } from "./chat-box.js";
import { h, patch } from "./dom.js";
import { saveDraft } from "./drafts.js";
import { empty, icon, mark } from "./marks.js";
import { chatLink } from "./place.js";
import { letGo } from "./steady.js";
import { Turn } from "./turn.js";
import { ago } from "./words.js";

const TURNS = 200; // That are read without being asked for.
const FIRST = 20; // Of those, the latest are drawn before the rest are read.
const BATCH = TURNS;
const CHATS = 50;
const NEAR = 60; // Pixels from the end, within which the chat follows what is written.

/** With no `id`, the first message begins a conversation. `onWaiting` is called when requests come or go. */
export function chatScreen(id, scope, signal, onWaiting) {
  const draftOf = (chatId) => `chat ${JSON.stringify([scope, chatId])}`;
  const headers = scope ? { "Surefoot-Scope": encodeURIComponent(scope) } : {};
  const turns = new Map();
  const log = h(".log", { role: "log", "aria-label": "Conversation" });
  const top = h(".log-top");
  const latest = h("button.button.latest", { onclick: follow, hidden: true }, "Latest", icon("open"));
  const list = chatList(id, scope, headers, signal);
  const box = chatBox({
    name: draftOf(id),
    chatOf: (key) => id || key, // So a first message that is sent again goes to the same conversation.
    headers,
    onSent,
    onStop: () => busyTurn()?.act("cancel"),
  });
  const update = coalesced(read, signal);
  let limit = TURNS;
  let isFollowing = true;
  let hasRead = false;
  let hasNewCard = false;
  let stream = null;
  let listed = ""; // The last turn and its status, when the list was last read for them.

  const busyTurn = () => [...log.children].map((each) => turns.get(each.dataset.run)).find((turn) => turn.isBusy);
  const openCards = () => [...turns.values()].flatMap((turn) => turn.cards.open);
  const isAtEnd = () => document.documentElement.scrollHeight - innerHeight - scrollY < NEAR;

  function follow() {
    isFollowing = true;
    keepUp();
  }

  function keepUp() {
    if (isFollowing && !signal.aborted) {
      letGo();
      scrollTo(0, document.documentElement.scrollHeight);
    }
    latest.hidden = isAtEnd();
  }

  const chat = {
    onCard: () => (hasNewCard = true),
    onStale: update,
    onDecided(turn) {
      isFollowing = turn.element === log.lastChild && !openCards().length;
      update();
      onWaiting();
    },
  };

  function onSent(chatId, rest) {
    if (rest) saveDraft(draftOf(chatId), rest);
    if (signal.aborted) return;
    if (!id) return location.replace(chatLink(chatId, scope));
    follow();
    update();
  }

  async function read() {
    const found = await get(`page/conversations/${encodeURIComponent(id)}`, { limit }, headers).catch((error) => {
      if (error.status >= 400 && error.status < 429) patch(top, empty(error.message));
      throw error;
    });
    const waited = openCards().length;
    const stale = found.turns.filter(({ id: run, seq, interrupted }) => {
      const turn = turns.get(run);
      return !turn || turn.run.seq < seq || turn.isInterrupted !== interrupted;
    });
    for (let size = FIRST; stale.length && !signal.aborted; size = BATCH) {
      const some = stale.splice(-size);
      const { turns: runs } = await get("page/turns", { runs: some.map((each) => each.id).join() });
      draw(found.turns, some, runs);
    }
    if (signal.aborted) return;
    hasRead = true;
    patch(
      top,
      found.has_more && h("button.button", { onclick: readEarlier }, "Show earlier turns"),
      !turns.size && welcome(),
    );
    if (waited !== openCards().length) onWaiting();
    const last = turns.get(found.turns.at(-1)?.id)?.run;
    const standing = `${last?.id} ${last?.status}`;
    if (standing !== listed) list.load();
    listed = standing;
    document.title = `${turns.get(found.turns[0]?.id)?.run.goal.slice(0, 60) || "Chat"} - Surefoot`;
    box.showBusy(Boolean(busyTurn()));
    hear(busyTurn());
  }

  function readEarlier() {
    limit += TURNS;
    update();
  }

  function draw(order, some, runs) {
    const anchor = log.firstChild;
    const before = anchor?.getBoundingClientRect().top;
    runs.forEach((run, index) => {
      if (!turns.has(run.id)) turns.set(run.id, new Turn(run.id, chat));
      turns.get(run.id).draw(run, some[index].interrupted, hasRead);
    });
    let next = null;
    for (const { element } of order.toReversed().flatMap((each) => turns.get(each.id) ?? [])) {
      if (element.parentNode !== log) log.insertBefore(element, next);
      next = element;
    }
    if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - before);
    keepUp();
    // From here on a card may be aimed at, so nothing scrolls until this person acts.
    if (hasNewCard) isFollowing = hasNewCard = false;
  }

  /** One turn is heard at a time, and none in a hidden tab, as a browser allows only six connections to a server. */
  function hear(turn) {
    if (stream?.turn === turn) return;
    stream?.abort();
    stream = null;
    if (!turn || document.hidden) return;
    const own = (stream = Object.assign(new AbortController(), { turn }));
    let words = "";
    function receive(kind, data) {
      if (!kind.startsWith("answer_")) return update();
      words = kind === "answer_delta" ? words + data.text : "";
      if (turn.isBusy) turn.words.show(words);
    }
    listen(turn.id, turn.run.seq, own.signal, receive, "deltas")
      .catch(() => {})
      .then(() => stream === own && (stream = null));
  }

  const column = h(".chat-column", top, log, h(".chat-foot", latest, box.element));
  const element = h(".chat", list.element, column);
  const sizes = new ResizeObserver(keepUp);
  let lastY = 0;

  function onScroll() {
    if (!isAtEnd() && scrollY < lastY) isFollowing = false;
    else if (isAtEnd() && scrollY > lastY && !openCards().length) isFollowing = true;
    lastY = scrollY;
    latest.hidden = isAtEnd();
  }

  sizes.observe(column);
  addEventListener("scroll", onScroll, { signal });
  log.addEventListener("click", (event) => event.target.closest("summary") && (isFollowing = false));
  document.addEventListener("visibilitychange", () => hear(busyTurn()), { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    stream?.abort();
  });
  takeDrops(column, box.attach, signal);
  document.title = "Chat - Surefoot";
  if (id) poll(1000, signal, update);
  else top.append(welcome());
  return { element, onShown: () => box.text.focus({ preventScroll: true }) };
}

function welcome() {
  return empty(
    "What do you want done?",
    "Each message can build on the ones before it. Drop or paste files to attach them.",
  );
}

function takeDrops(target, attach, signal) {
  const on = (kind, act) =>
    addEventListener(kind, (event) => event.dataTransfer?.types.includes("Files") && act(event), { signal });
  on("dragover", (event) => {
    event.preventDefault();
    target.classList.add("dropping");
  });
  on("dragleave", (event) => event.relatedTarget || target.classList.remove("dropping"));
  on("drop", (event) => {
    event.preventDefault();
    target.classList.remove("dropping");
    attach([...event.dataTransfer.files]);
  });
}

function chatList(current, scope, headers, signal) {
  const rows = h("nav", { "aria-label": "Conversations" });
  const isWide = matchMedia("(min-width: 861px)");
  const fold = h(
    "details",
    { open: isWide.matches },
    h("summary", scope ? `Conversations of ${scope}` : "Conversations"),
    rows,
  );
  const reload = coalesced(load, signal); // So that an older reading never replaces a newer.
  let pages = 1;

  const row = (each) =>
    h(
      "a",
      { href: chatLink(each.id, scope), "aria-current": each.id === current && "page" },
      h("span.title", each.goal || "A written plan"),
      each.status === "waiting" || each.status === "running" ? mark(each.status) : h("time", ago(each.updated)),
    );

  async function load() {
    let [found, cursor] = [[], null];
    for (let page = 0; page < pages && (cursor || !page); page++) {
      const { conversations, next } = await get("conversations", { limit: CHATS, cursor }, headers);
      [found, cursor] = [[...found, ...conversations], next];
    }
    const older = h("button.button.plain", { onclick: loadOlder }, "Older");
    patch(rows, found.map(row), cursor && older, !found.length && h("p.quiet", "None yet"));
  }

  function loadOlder() {
    pages++;
    reload();
  }

  isWide.addEventListener("change", () => (fold.open = isWide.matches), { signal });
  poll(3000, signal, reload);
  const element = h("aside.chats", h("a.button", { href: chatLink("", scope) }, icon("plus"), "New chat"), fold);
  return { element, load: reload };
}
