// One run, as both the page and the report show it. They differ only in where its views come from.

import { h, patch } from "./dom.js";
import { drawMissing, drawStep, drawSteps } from "./inspector.js";
import { empty } from "./marks.js";
import { drawOutcome, drawOverview } from "./overview.js";
import { link, readPlace } from "./place.js";
import { drawChanges } from "./tab-changes.js";
import { drawEvents } from "./tab-events.js";
import { drawGraph } from "./tab-graph.js";
import { drawText } from "./tab-text.js";
import { drawTimeline } from "./tab-timeline.js";

const TABS = {
  text: { label: "Plan", draw: drawText, isScoped: true },
  graph: { label: "Graph", draw: drawGraph, isScoped: true },
  timeline: { label: "Timeline", draw: drawTimeline, isScoped: true },
  changes: { label: "Replans", draw: drawChanges },
  events: { label: "Events", draw: drawEvents },
};

/** A view that the run does not have. Any other failure is the caller's to deal with. */
export class Missing extends Error {}

export class RunScreen {
  /**
   * `source.view(name, at, offset)` gives a promise of a view, and `source.drawRequests(element, run)` fills that.
   * `source.values` is as `value` in values.js takes it. A live source also has `controls(run)`, `stepActions(step)` and `draft(scope)`.
   */
  constructor(source) {
    this.source = source;
    this.overview = h("header.overview");
    this.requests = h(".requests");
    this.outcome = h(".outcome");
    this.tabs = h("nav.tabs", { "aria-label": "Views of the run" });
    this.content = h(".content");
    this.inspector = h("aside.inspector", { "aria-label": "Details", tabindex: -1, hidden: true });
    const column = h(".column", this.overview, this.requests, this.outcome, this.tabs, this.content);
    this.element = h(".run", column, this.inspector);
    this.asked = 0;
    this.drawn = 0;
    const resized = () => this.loaded?.tab === "graph" && requestAnimationFrame(() => this.drawTab());
    new ResizeObserver(resized).observe(column);
  }

  /** Reads the views that the address calls for, and draws them. Gives the run's summary. */
  async refresh() {
    const turn = ++this.asked;
    const place = readPlace();
    const tab = Object.hasOwn(TABS, place.tab ?? "") ? place.tab : "text";
    const scope = (TABS[tab].isScoped && place.scope) || "";
    const chosen = place.step ? "step" : place.steps && "steps";
    const optional = (name, at, offset) =>
      this.source.view(name, at, Math.max(parseInt(offset, 10) || 0, 0)).catch((error) => {
        if (error instanceof Missing) return error;
        throw error;
      });
    const [run, data, details] = await Promise.all([
      this.source.view("summary", "", 0),
      optional(tab, scope, place.offset),
      chosen && optional(chosen, place[chosen], chosen === "steps" && place.from),
    ]);
    if (turn > this.drawn) {
      this.drawn = turn;
      this.loaded = { run, tab, scope, data };
      this.drawTop();
      this.drawInspector(chosen && `${chosen} ${place[chosen]}`, chosen, details);
      this.drawTab();
    }
    return run;
  }

  drawTop() {
    const { run, tab } = this.loaded;
    patch(this.overview, drawOverview(run, this.source.controls?.(run) ?? {}));
    this.source.drawRequests(this.requests, run);
    patch(this.outcome, drawOutcome(run, this.source.values));
    const tabLink = ([name, { label }]) =>
      h(
        "a",
        { href: link({ tab: name, offset: null }), "aria-current": name === tab && "page" },
        label,
        name === "changes" && run.changes > 0 && h("span.tag", run.changes),
      );
    patch(this.tabs, Object.entries(TABS).map(tabLink));
  }

  drawTab() {
    if (!this.loaded) return;
    const { run, tab, scope, data } = this.loaded;
    const isLive = run.status === "running";
    const setting = { isLive, draft: isLive && this.source.draft?.(scope), redraw: () => this.drawTab() };
    if (tab === "graph") Object.assign(setting, { width: this.content.clientWidth, place: `${run.id} ${scope}` });
    const back = h("a", { href: link({ scope: null, offset: null }) }, "Back to the run");
    const drawn = data instanceof Missing ? empty(data.message, back) : TABS[tab].draw(data, setting);
    const before = this.content.firstChild;
    patch(this.content, h("", { "data-key": `${tab} ${scope}` }, drawn));
    const canvas = this.content.firstChild !== before && this.content.querySelector(".canvas");
    if (canvas) canvas.scrollLeft = (canvas.scrollWidth - canvas.clientWidth) / 2;
  }

  drawInspector(key, kind, details) {
    const wasOpen = !this.inspector.hidden;
    const hadFocus = this.inspector.contains(document.activeElement);
    const isNew = key !== this.inspector.firstChild?.dataset.key;
    this.inspector.hidden = !details;
    if (!details) {
      this.inspector.replaceChildren();
      if (wasOpen && hadFocus) this.opener?.focus();
      return;
    }
    const { stepActions, values } = this.source;
    const draw = kind === "step" ? (step) => drawStep(step, stepActions?.(step), values) : drawSteps;
    patch(
      this.inspector,
      h("", { "data-key": key }, details instanceof Missing ? drawMissing(details.message) : draw(details)),
    );
    if (isNew) {
      if (!hadFocus) this.opener = document.activeElement;
      this.inspector.scrollTop = 0;
      this.inspector.focus({ preventScroll: true });
    }
  }
}
