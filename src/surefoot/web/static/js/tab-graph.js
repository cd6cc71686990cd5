// A run as a graph. Dagre places the nodes.

import { h, svg } from "./dom.js";
import { empty, icon, key, mark, tallyWords, tone } from "./marks.js";
import { isChosen, link, pager, scopeLink, trail } from "./place.js";
import { duration } from "./words.js";

const WIDTH = 244;
const MARGIN = 24;
const LEAST_ZOOM = 0.25;
const NEARLY = 0.55; // A graph opens at its whole width, unless that needs a smaller zoom than this.
const LEGIBLE = 0.75; // It then opens at this one, and scrolls.
const AROUND = 130; // Pixels of the window that the top bar and the tools take.

let laidOut = { shape: null };
let chosen = {}; // A zoom or "fit", and the graph that it is for.

export function drawGraph(data, { width, redraw, place }) {
  if (!data.nodes.length) return [trail(data.trail), empty("There is nothing to draw yet")];
  const graph = layout(data);
  const size = graph.graph();
  const across = Math.min((width - 4) / size.width, 1);
  const fit = Math.min(across, Math.max(innerHeight - AROUND, AROUND) / size.height);
  const wanted = chosen.place === place ? chosen.zoom : across < NEARLY ? LEGIBLE : across;
  const zoom = wanted === "fit" ? fit : wanted;
  const zoomTo = (to) => (event) => {
    chosen = { place, zoom: to === "fit" ? to : Math.min(Math.max(to, Math.min(LEAST_ZOOM, fit)), 2) };
    const panel = event.target.closest(".panel");
    redraw();
    if (to === "fit") panel.scrollIntoView({ block: "nearest" });
  };
  const drawing = h(
    ".drawing",
    { style: { width: `${size.width}px`, height: `${size.height}px`, transform: `scale(${zoom})` } },
    svg(
      "svg",
      { width: size.width, height: size.height, "aria-hidden": "true" },
      data.edges.map((each) => edge(each, graph)),
    ),
    data.nodes.map((each) => node(each, graph.node(each.id))),
  );
  const frame = h(".frame", { style: { width: `${size.width * zoom}px`, height: `${size.height * zoom}px` } }, drawing);
  const tools = h(
    ".toolbar",
    h("span.legend", key("data", "uses its value"), key("order", "only waits for it")),
    h("button.button.small", { onclick: zoomTo(zoom / 1.25), "aria-label": "Zoom out" }, icon("minus")),
    h("button.button.small", { onclick: zoomTo("fit") }, "Fit"),
    h("button.button.small", { onclick: zoomTo(zoom * 1.25), "aria-label": "Zoom in" }, icon("plus")),
  );
  const canvas = h(".canvas", { tabindex: 0, role: "group", "aria-label": "Graph" }, frame);
  return [trail(data.trail), pager(data.page, "nodes"), h("section.panel", tools, canvas)];
}

function heightOf(each) {
  return each.kind === "step" ? 58 + (each.loop ? 20 : 0) + (each.inside ? 28 : 0) : 38;
}

function layout({ nodes, edges }) {
  const shape = JSON.stringify([nodes.map((each) => [each.id, heightOf(each)]), edges]);
  if (laidOut.shape !== shape) {
    const graph = new dagre.graphlib.Graph();
    graph.setGraph({ nodesep: 24, ranksep: 42, edgesep: 16, marginx: MARGIN, marginy: MARGIN });
    for (const each of nodes) graph.setNode(each.id, { width: WIDTH, height: heightOf(each) });
    for (const each of edges) graph.setEdge(each.from, each.to, { weight: each.kind === "data" ? 2 : 1 });
    dagre.layout(graph);
    laidOut = { shape, graph };
  }
  return laidOut.graph;
}

/** From the bottom of one node to the top of another, through the bends that dagre has left room for. */
function edge({ from, to, kind }, graph) {
  const [start, end] = [graph.node(from), graph.node(to)];
  const bends = graph.edge(from, to).points.slice(1, -1);
  const towards = (box, x) => box.x + Math.min(Math.max((x - box.x) / 4, -WIDTH / 3), WIDTH / 3);
  const last = { x: towards(end, bends.at(-1).x), y: end.y - end.height / 2 - 6 };
  const first = { x: towards(start, bends[0].x), y: start.y + start.height / 2 };
  const guides = [{ x: first.x, y: first.y + 16 }, ...(bends.length > 1 ? bends : []), { x: last.x, y: last.y - 16 }];
  const curves = guides.map((guide, index) => {
    const next = guides[index + 1];
    const reached = next ? { x: (guide.x + next.x) / 2, y: (guide.y + next.y) / 2 } : last;
    return `Q${guide.x} ${guide.y} ${reached.x} ${reached.y}`;
  });
  return svg(
    `g.edge.${kind}`,
    svg("path", { d: `M${first.x} ${first.y}${curves.join("")}` }),
    svg("path.head", { d: `M${last.x - 4} ${last.y}h8l-4 6z` }),
  );
}

function node(each, box) {
  const isStep = each.kind === "step";
  const words = tallyWords(each);
  const tag = words && h("span.tag", words);
  const name = { ending: each.text, code: each.text, branch: `if ${each.text}`, check: `Expects: ${each.text}` }[
    each.kind
  ];
  const body = h(
    each.to ? "a.body" : ".body",
    { title: isStep ? `${each.name}(${each.text})` : each.text },
    each.to && { href: link(each.to), "aria-current": isChosen(each.to), "data-item": true },
    h(
      ".head",
      mark(each.state),
      h("strong", name ?? each.name),
      each.kind === "plan" && h("span.about", each.text),
      !each.loop && tag,
    ),
    isStep &&
      h(
        ".foot",
        h("span.about", each.title || each.text),
        each.changes && h("span.effect", "change"),
        h("span.time", duration(each.seconds)),
      ),
    isStep && each.loop && h(".foot", h("code.about", each.loop), tag),
  );
  const place = { left: box.x - WIDTH / 2, top: box.y - box.height / 2, width: WIDTH, height: box.height };
  return h(
    `.node.node-${each.kind}`,
    { class: `${tone(each.state)} ${each.count > 1 ? "folded" : ""}`, "data-state": each.state },
    { style: Object.fromEntries(Object.entries(place).map(([side, pixels]) => [side, `${pixels}px`])) },
    body,
    each.inside &&
      h("a.inside", { href: scopeLink(each.inside), "data-item": true }, "Open the nested work", icon("open")),
  );
}
