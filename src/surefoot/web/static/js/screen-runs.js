// The first screen: a new goal, and every run in the store.

import { get, poll } from "./api.js";
import { composer } from "./composer.js";
import { h, patch } from "./dom.js";
import { empty, icon, standing } from "./marks.js";
import { link, readPlace, runLink } from "./place.js";
import { ago, capital, moment } from "./words.js";

const STATUSES = ["", "running", "waiting", "done", "failed", "cancelled"];

export function runsScreen(signal) {
  const starter = composer();
  const search = h("input", {
    id: "search",
    type: "search",
    placeholder: "Search goals and ids",
    "aria-label": "Search runs",
  });
  const filters = h("nav.filters", { "aria-label": "Status" });
  const list = h("");
  let asked = 0;

  async function load() {
    const turn = ++asked;
    const { q, status, cursor } = readPlace();
    const found = await get("runs", { q, status, cursor }).catch((error) => {
      if (error.status >= 400 && error.status < 429 && turn === asked) patch(list, empty(error.message));
      throw error;
    });
    if (turn !== asked) return;
    const nothing =
      q || status
        ? empty("No run matches", ...(q ? ["The search looks in goals and ids, and not in answers."] : []))
        : empty("No runs yet", "Type a goal above. Runs that other programs start in this store appear here too.");
    const pages = [
      cursor && h("a.button.small", { href: link({ cursor: null }) }, "Newest"),
      found.next && h("a.button.small", { href: link({ cursor: found.next }) }, "Older"),
    ];
    patch(
      list,
      found.runs.length ? h(".panel.runs", found.runs.map(row)) : nothing,
      h("nav.pager", { "aria-label": "Pages of runs" }, pages),
    );
  }

  function drawPlace() {
    const place = readPlace();
    const filter = (status) =>
      h(
        "a",
        { href: link({ status, cursor: null }), "aria-current": status === (place.status ?? "") && "true" },
        capital(status || "all"),
      );
    patch(filters, STATUSES.map(filter));
    if (document.activeElement !== search) search.value = place.q ?? "";
    starter.follow(place.after);
  }

  function onPlace() {
    drawPlace();
    load().catch(() => {});
  }

  search.oninput = () => {
    history.replaceState(null, "", link({ q: search.value.trim(), cursor: null }));
    onPlace();
  };
  search.onkeydown = (event) => {
    if (event.key !== "Escape" || !search.value) return;
    event.preventDefault();
    event.stopPropagation(); // The field keeps the focus, so that a new search is not read as shortcuts.
    search.value = "";
    search.oninput();
  };
  document.title = "Surefoot";
  drawPlace();
  poll(1500, signal, load);
  const tools = h(".inline.finder", h("h1", "Runs"), h("label.search", icon("search"), search), filters);
  return { element: h(".narrow", starter.element, tools, list), onPlace };
}

function row(run) {
  return h(
    "a",
    { href: runLink(run.id), "data-item": true },
    h("span.standing", standing(run.interrupted ? "interrupted" : run.status, run.caveat)),
    h("span.title", run.title || "A written plan"),
    h("code.quiet", run.id),
    h("time.quiet", { title: moment(run.started) }, ago(run.started)),
  );
}
