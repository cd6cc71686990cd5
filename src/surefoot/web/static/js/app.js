// The page: which screen the address calls for, and the state of the connection.

import { adoptToken, connection, get, hasToken, onNewToken, poll, useToken } from "./api.js";
import { h, patch } from "./dom.js";
import { mark } from "./marks.js";
import { readPlace } from "./place.js";
import { inboxScreen } from "./screen-inbox.js";
import { runScreen } from "./screen-run.js";
import { runsScreen } from "./screen-runs.js";
import { tokenScreen } from "./screen-token.js";
import { frame } from "./shell.js";

const main = document.getElementById("main");
const badge = h("span.badge");
const links = { runs: h("a", { href: "#/" }, "Runs"), inbox: h("a", { href: "#/inbox" }, "Inbox", badge) };
const offline = h("span.offline", { role: "status" });
let shown = { path: null, leave: new AbortController() };

function count({ requests, next }) {
  badge.textContent = requests.length ? `${requests.length}${next ? "+" : ""}` : "";
}

function show(path, make) {
  shown.leave.abort();
  const leave = new AbortController();
  shown = { path, leave, ...make(leave.signal) };
  main.replaceChildren(shown.element);
  scrollTo(0, 0);
}

function askForToken(wasRefused) {
  show(null, () =>
    tokenScreen(wasRefused, (token) => {
      useToken(token);
      route();
    }),
  );
}

function route() {
  if (adoptToken()) shown.path = null;
  if (!hasToken()) return askForToken(false);
  const { path } = readPlace();
  if (path === shown.path) return shown.onPlace?.();
  const section = path === "/inbox" ? "inbox" : "runs";
  for (const [name, each] of Object.entries(links)) each.ariaCurrent = name === section ? "page" : null;
  show(path, (signal) => {
    if (section === "inbox") return inboxScreen(signal, count);
    const recount = () => get("inbox").then(count, () => {});
    poll(5000, signal, recount);
    const id = path.match(/^\/runs\/([^/]+)$/)?.[1];
    return id ? runScreen(id, signal, recount) : runsScreen(signal);
  });
}

function goTo(id) {
  if (readPlace().path !== "/") history.pushState(null, "", "#/");
  route();
  document.getElementById(id)?.focus();
}

frame(
  [h("nav.sections", { "aria-label": "Sections" }, links.runs, links.inbox), offline],
  [
    { keys: ["n"], does: "A new goal", act: () => goTo("goal") },
    { keys: ["/"], does: "Search the runs", act: () => goTo("search") },
    { keys: ["i"], does: "The inbox", act: () => links.inbox.click() },
    { keys: ["Ctrl+Enter"], does: "Send what you have typed" },
  ],
);
connection.addEventListener("refused", () => shown.path !== null && askForToken(true));
connection.addEventListener("lost", () => patch(offline, mark("running"), "Reconnecting"));
connection.addEventListener("reached", () => patch(offline));
onNewToken(route);
addEventListener("hashchange", route);
route();
