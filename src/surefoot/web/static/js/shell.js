// What surrounds every screen: the top bar, the theme, dialogs and the keyboard.

import { h } from "./dom.js";
import { icon } from "./marks.js";
import { link } from "./place.js";

/** Storage can be forbidden, as it is to a report in some mail programs. */
export function remembered(name, ...value) {
  try {
    if (value.length) localStorage.setItem(`surefoot.${name}`, value[0]);
    return localStorage.getItem(`surefoot.${name}`);
  } catch {
    return value[0] ?? null;
  }
}

/** Shows a dialog, and gives a promise of whether its main button was pressed. */
export function dialog(title, body, action) {
  const close = (answer) => () => box.close(answer);
  const buttons = [
    h("button.button", { onclick: close(""), autofocus: true }, action ? "Go back" : "Close"),
    action && h("button.button.primary", { onclick: close("yes") }, action),
  ];
  const box = h("dialog", { "aria-label": title }, h("h2", title), h("", body), h(".inline.end", buttons));
  document.body.append(box);
  box.showModal();
  return new Promise((resolve) =>
    box.addEventListener("close", () => {
      box.remove();
      resolve(box.returnValue === "yes");
    }),
  );
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = remembered("theme", isDark ? "light" : "dark");
}

function step(by) {
  const within = document.activeElement.closest(".inspector")?.querySelector("[data-item]")?.closest(".inspector");
  const items = [...(within ?? document.querySelector(".column") ?? document).querySelectorAll("[data-item]")];
  const at = items.indexOf(document.activeElement);
  const from = at < 0 ? items.findIndex((item) => item.hasAttribute("aria-current")) : at;
  items[Math.min(Math.max(from + by, 0), items.length - 1)]?.focus();
}

const KEYS = [
  { keys: ["j", "k"], does: "Next and previous line, node or run", act: (key) => step(key === "j" ? 1 : -1) },
  { keys: ["Enter"], does: "Open it" },
  { keys: [..."12345"], does: "A run's views", act: (key) => document.querySelectorAll(".tabs a")[key - 1]?.click() },
  { keys: ["Escape"], does: "Close a step's details", act: () => (location.hash = link({ step: null })) },
];

/** Puts up the top bar with these parts, and listens for the usual keys and these others. */
export function frame(parts, moreKeys = []) {
  const help = () =>
    dialog(
      "Keyboard",
      h(
        "dl.keys",
        keys.map((each) =>
          h(
            "",
            h(
              "dt",
              each.keys.map((key) => h("kbd", key)),
            ),
            h("dd", each.does),
          ),
        ),
      ),
    );
  const keys = [...moreKeys, ...KEYS, { keys: ["?"], does: "This list", act: help }];
  const theme = remembered("theme");
  if (theme) document.documentElement.dataset.theme = theme;
  const bar = h(
    "header.bar-top",
    h("a.brand", { href: "#/" }, icon("logo"), h("span", "Surefoot")),
    parts,
    h(
      "button.button.plain.push.with-keys",
      { onclick: help, "aria-label": "Keyboard shortcuts", title: "Keyboard shortcuts (?)" },
      icon("keys"),
    ),
    h(
      "button.button.plain",
      { onclick: switchTheme, "aria-label": "Light or dark", title: "Light or dark" },
      icon("theme"),
    ),
  );
  document.body.prepend(bar);
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
    if (event.target.matches("input:not([type=radio], [type=checkbox]), textarea")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const act = keys.find((each) => each.keys.includes(event.key))?.act;
    if (!act) return;
    event.preventDefault();
    act(event.key);
  });
}
