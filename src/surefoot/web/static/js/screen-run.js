// A run as it goes on. An event only says that the views are stale; reading them again is also how the page catches up.

import { coalesced, get, listen, poll, post, rest, runPath, send } from "./api.js";
import { Cards } from "./deciding.js";
import { h } from "./dom.js";
import { empty, listing } from "./marks.js";
import { chatLink, runLink } from "./place.js";
import { Missing, RunScreen } from "./run.js";
import { servedValues } from "./served.js";
import { dialog } from "./shell.js";
import { tell } from "./toast.js";
import { save } from "./values.js";
import { counted } from "./words.js";

const ENDS_DRAFT = ["plan_accepted", "plan_rejected", "run_resumed", "run_finished"];

/** The journal of a run whose process is gone still says that its steps are running. */
function asInterrupted(data) {
  const stopped = (state) => (["running", "retrying"].includes(state) ? "interrupted" : state);
  return JSON.parse(JSON.stringify(data), (key, item) => {
    if (key === "states") return Object.fromEntries(Object.entries(item).map(([state, n]) => [stopped(state), n]));
    return key === "state" ? stopped(item) : key === "progress" ? null : item;
  });
}

/** `onWaiting` is called when the number of its requests changes. */
export function runScreen(id, signal, onWaiting) {
  const drafts = new Map();
  const element = h("");
  let run = null;
  let isInterrupted = false;
  let isStale = false;

  const update = coalesced(() => {
    isStale = false;
    return read().catch(() => (isStale = true));
  }, signal);
  const cards = new Cards((card) => screen.requests.append(card), { onDecided: update });
  const screen = new RunScreen({
    view: (name, at, offset) =>
      get(runPath(id, "views", name), { at, offset }).then(
        (data) => (isInterrupted ? asInterrupted(data) : data),
        (error) => {
          throw error.status === 404 ? new Missing(error.message) : error;
        },
      ),
    draft: (scope) => (drafts.get(scope)?.until <= screen.loaded.run.seq ? null : drafts.get(scope)?.text),
    drawRequests: (_, summary) => cards.show(summary.requests),
    stepActions: (step) => h("button.button", { onclick: () => fork(step) }, "Fork from this step"),
    controls,
    values: servedValues,
  });

  async function read() {
    try {
      const before = run;
      run = await screen.refresh();
      if (before && before.waiting !== run.waiting) onWaiting();
      if (signal.aborted) return;
      document.title = `${run.goal.slice(0, 60) || "A written plan"} - Surefoot`;
      if (!screen.element.isConnected) {
        element.replaceChildren(screen.element);
        screen.drawTab();
      }
    } catch (error) {
      if (!(error instanceof Missing)) throw error;
      run = null;
      element.replaceChildren(empty(error.message, h("a", { href: "#/" }, "See all runs")));
    }
  }

  function receive(kind, data) {
    if (kind === "draft") {
      drafts.set(data.scope, { text: data.text });
      return screen.drawTab();
    }
    // A draft stays until the views have what replaces it, so that the plan does not blink.
    if (ENDS_DRAFT.includes(kind)) for (const draft of drafts.values()) draft.until ??= data.seq;
    update();
  }

  /** A hidden tab lets go of its stream, as a browser allows only six connections to one server. */
  async function follow() {
    while (!signal.aborted) {
      await update();
      if (run && !run.is_over && !document.hidden) {
        const stream = new AbortController();
        const stop = () => stream.abort();
        signal.addEventListener("abort", stop, { signal: stream.signal });
        document.addEventListener("visibilitychange", stop, { signal: stream.signal });
        if (!signal.aborted) await listen(run.id, run.seq, stream.signal, receive).catch(() => {});
        stop();
      }
      await rest(run?.is_over ? 3000 : 500, signal);
    }
  }

  /** What no event tells: that time has passed, or that the process which had the run is gone. */
  async function look() {
    if (!run || run.is_over) return;
    const { runs } = await get("runs", { q: run.id, limit: 5 });
    const was = isInterrupted;
    isInterrupted = Boolean(runs.find((each) => each.id === run.id)?.interrupted);
    if (isStale || was !== isInterrupted || (run.status === "running" && !isInterrupted)) await update();
  }

  async function act(verb, body) {
    try {
      const result = await post(runPath(id, verb), body);
      if (result.notice) tell(result.notice, "waiting");
      isInterrupted = false;
      if (verb === "fork") location.hash = runLink(result.id);
      else await update();
    } catch (error) {
      tell(error.message, "failed");
    }
  }

  const asking = (verb, title, text, label, body) => async () =>
    (await dialog(title, h("p", text), label)) && act(verb, body);

  function fork(step) {
    const text = `A new run keeps what came before step ${step.id}, and does that step and all after it anew, changes too.`;
    return asking("fork", "Fork from this step?", text, "Fork", { step: step.id })();
  }

  /** The dialog promises only what the server's tools can take back. */
  async function undo() {
    const preview = await get(runPath(id, "undo-preview")).catch((error) => tell(error.message, "failed"));
    if (!preview) return;
    const { back, stay, unsettled } = preview;
    const part = (changes, words) =>
      changes.total > 0 && h("section", h("p", h("strong", counted(changes.total, "change")), words), listing(changes));
    const isPossible = back.total + unsettled.total > 0;
    const body = h(
      ".stack",
      isPossible && run.can.cancel && h("p", "The run is cancelled first."),
      part(back, " will be taken back, newest first:"),
      part(stay, " cannot be undone, and will stay:"),
      part(unsettled, " may or may not have been made, which must be settled first:"),
    );
    const title = isPossible ? "Undo this run?" : "Nothing here can be undone";
    const label = back.total ? `Undo ${counted(back.total, "change")}` : "Go on";
    if (await dialog(title, body, isPossible && label)) await act("undo");
  }

  async function saveReport() {
    try {
      save(await (await send(runPath(id, "report"))).blob(), `surefoot-${run.id}.html`);
    } catch (error) {
      tell(error.message, "failed");
    }
  }

  function controls({ id: whole, can, chat, status, is_over: isOver }) {
    const button = (label, onclick, kind) => h("button.button", { class: kind, onclick, "data-key": label }, label);
    const isStopped = isInterrupted && !isOver;
    const actions = [
      (can.resume || isStopped) && button("Resume", () => act("resume"), "primary"),
      isOver && h("a.button", { href: `#/?after=${encodeURIComponent(whole)}` }, "Follow up"),
      can.undo > 0 && button("Undo", undo),
      can.cancel &&
        button(
          "Cancel",
          asking("cancel", "Cancel this run?", "It stops for good. Changes that it has made stay.", "Cancel the run"),
        ),
      chat && h("a.button", { href: chatLink(chat.id, chat.scope) }, "Open the chat"),
      button("Report", saveReport),
    ];
    return { actions, status: isStopped && status === "running" ? "interrupted" : status, toRun: runLink };
  }

  follow();
  poll(1000, signal, look);
  return { element, onPlace: () => read().catch(() => (isStale = true)) };
}
