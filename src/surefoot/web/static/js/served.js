// The parts of values that only a server can give.

import { get, post, runPath } from "./api.js";
import { h, patch } from "./dom.js";
import { value } from "./values.js";

const BETWEEN_DRAWINGS = 120; // Milliseconds.

/** The second argument of `value`. */
export const servedValues = {
  page: (run, at, offset) => get(runPath(run, "views", "result"), { at, offset }),
  whole: async (run, at, form) => (await get(runPath(run, "export"), { at, form })).text,
};

/** Markdown that is still being written. Give `show` all of the text so far, as often as it grows. */
export function streamedText() {
  const element = h(".streamed");
  let latest = "";
  let isDrawing = false;
  let isMarked = false;

  async function draw() {
    isDrawing = true;
    for (let text = ""; text !== latest; ) {
      text = latest;
      const shown = text && (await post("markdown", { text }).catch(() => null));
      isMarked = Boolean(shown?.markdown) && latest.startsWith(text);
      patch(element, isMarked ? value(shown) : h(".prose", latest));
      await new Promise((resolve) => setTimeout(resolve, BETWEEN_DRAWINGS));
    }
    isDrawing = false;
  }

  function show(text) {
    isMarked &&= text.startsWith(latest);
    latest = text;
    if (!isMarked) patch(element, h(".prose", text)); // Plain words need not wait for the server.
    if (!isDrawing) draw();
  }

  return { element, show };
}
