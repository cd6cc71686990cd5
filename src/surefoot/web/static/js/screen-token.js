// Asking for the token.

import { h } from "./dom.js";

export function tokenScreen(wasRefused, onToken) {
  const field = h("input", { id: "token", type: "password", autocomplete: "off" });
  const give = () => field.value.trim() && onToken(field.value.trim().replace(/^.*[#?]token=/, ""));
  field.onkeydown = (event) => event.key === "Enter" && give();
  document.title = "Surefoot";
  const card = h(
    "section.gate.stack",
    h("h1", wasRefused ? "That token was not accepted" : "This page needs a token"),
    h(
      "p",
      "Open the link that ",
      h("code", "surefoot serve"),
      " printed, or paste the value of ",
      h("code", "SUREFOOT_TOKEN"),
      ". Without that variable, each start makes a new token.",
    ),
    h("label.field", "Token", field),
    h("", h("button.button.primary", { onclick: give }, "Open")),
  );
  queueMicrotask(() => field.focus());
  return { element: card };
}
