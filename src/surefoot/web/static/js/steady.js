// Keeping a card still under the pointer, so that a click is never taken by a button that it was not aimed at.

const ARMING = 700; // Milliseconds for which the buttons of a card that has just come or moved take no click.
const JOLT = 12; // Pixels.
let held = null;

function hold(card) {
  held = card && { card, top: card.getBoundingClientRect().top };
}

export function disarm(card) {
  const buttons = card.querySelector(".decisions");
  buttons.ariaDisabled = "true";
  clearTimeout(card.arming);
  card.arming = setTimeout(() => (buttons.ariaDisabled = null), ARMING);
}

/** For scrolling that is meant. */
export function letGo() {
  held = null;
}

addEventListener("pointerover", (event) => hold(event.target.closest?.(".request:has(.decisions)")));
addEventListener("scroll", () => hold(held?.card));
addEventListener("focusin", () => {
  const card = held?.card;
  letGo(); // The browser may be about to scroll to what has the focus.
  requestAnimationFrame(() => held ?? hold(card));
});

// When something above the card grows or goes, the page is scrolled to make up for it, as far as it can be.
new MutationObserver(() => {
  if (!held?.card.isConnected) return;
  const moved = () => held.card.getBoundingClientRect().top - held.top;
  if (moved()) scrollBy(0, moved());
  if (Math.abs(moved()) > JOLT) disarm(held.card);
  hold(held.card);
}).observe(document.body, { subtree: true, childList: true, characterData: true });
