// The page: which screen the address calls for, and the state of the connection.

import { adoptToken, connection, get, hasToken, onNewToken, poll, useToken } from "./api.js";
import { h, patch } from "./dom.js";
import { claimDrafts } from "./drafts.js";
import { empty, mark } from "./marks.js";
import { readPlace } from "./place.js";
import { chatScreen } from "./screen-chat.js";
import { inboxScreen } from "./screen-inbox.js";
import { runScreen } from "./screen-run.js";
import { runsScreen } from "./screen-runs.js";
import { tokenScreen } from "./screen-token.js";
import { frame } from "./shell.js";

const main = document.getElementById("main");
const badge = h("span.badge");
const links = {
  chats: h("a", { href: "#/chats" }, "Chat"),
  runs: h("a", { href: "#/" }, "Runs"),
  inbox: h("a", { href: "#/inbox" }, "Inbox", badge),
};
const offline = h("span.offline", { role: "status" });
let shown = { path: null, leave: new AbortController() };

function count({ requests, next }) {
  badge.textContent = requests.length ? `${requests.length}${next ? "+" : ""}` : "";
}

function show(path, make) {
  shown.leave.abort();
  const leave = new AbortController();
  shown = { path, of: readPlace().of, leave, ...make(leave.signal) };
  main.replaceChildren(shown.element);
  scrollTo(0, 0);
  shown.onShown?.();
}

function askForToken(wasRefused) {
  show(null, () =>
    tokenScreen(wasRefused, (token) => {
      useToken(token);
      route();
    }),
  );
}

/** No screen is shown until it is known whose token this is. Another person gets a fresh page. */
function identify() {
  show("", (signal) => {
    const element = h("");
    poll(1000, signal, async () => {
      const caller = await get("page/caller").catch((error) => void patch(element, empty(error.message)));
      if (!caller || signal.aborted) return;
      if (claimDrafts(caller.id)) showPlace();
      else location.reload();
    });
    return { element };
  });
}

function route() {
  if (adoptToken()) shown.path = null;
  if (!hasToken()) askForToken(false);
  else if (shown.path) showPlace();
  else identify();
}

function showPlace() {
  const { path, of } = readPlace();
  if (path === shown.path && of === shown.of) return shown.onPlace?.();
  const chat = path.match(/^\/chats(?:\/(.*))?$/);
  const section = chat ? "chats" : path === "/inbox" ? "inbox" : "runs";
  for (const [name, each] of Object.entries(links)) each.ariaCurrent = name === section ? "page" : null;
  show(path, (signal) => {
    if (section === "inbox") return inboxScreen(signal, count);
    const recount = () => get("inbox").then(count, () => {});
    poll(5000, signal, recount);
    if (chat) return chatScreen(decoded(chat[1] ?? ""), of, signal, recount);
    const id = path.match(/^\/runs\/([^/]+)$/)?.[1];
    return id ? runScreen(id, signal, recount) : runsScreen(signal);
  });
}

/** An address that was typed may hold a bare percent sign. */
function decoded(text) {
  return new URLSearchParams(`_=${text.replace(/[+&]/g, encodeURIComponent)}`).get("_");
}

function goTo(id) {
  if (readPlace().path !== "/") history.pushState(null, "", "#/");
  route();
  document.getElementById(id)?.focus();
}

frame(
  [h("nav.sections", { "aria-label": "Sections" }, Object.values(links)), offline],
  [
    { keys: ["n"], does: "A new goal", act: () => goTo("goal") },
    { keys: ["/"], does: "Search the runs", act: () => goTo("search") },
    { keys: ["c"], does: "A new chat", act: () => links.chats.click() },
    { keys: ["i"], does: "The inbox", act: () => links.inbox.click() },
    { keys: ["Ctrl+Enter"], does: "Send what you have typed" },
  ],
);
connection.addEventListener("refused", () => shown.path !== null && askForToken(true));
connection.addEventListener("lost", () => patch(offline, mark("running"), "Reconnecting"));
connection.addEventListener("reached", () => patch(offline));
onNewToken(identify);
addEventListener("hashchange", route);
route();
