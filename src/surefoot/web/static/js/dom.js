// Building and updating elements. Text only ever becomes a text node, so nothing that a user wrote is read as markup.

const HANDLERS = ["onclick", "oninput", "onkeydown", "onchange", "onscroll"];

function build(element, classes, parts) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const part of parts.flat(Infinity)) {
    if (part === null || part === undefined || part === false || part === "") continue;
    if (part instanceof Node || typeof part !== "object") element.append(part);
    else for (const [name, value] of Object.entries(part)) assign(element, name, value);
  }
  return element;
}

function assign(element, name, value) {
  if (value === null || value === undefined || value === false) return;
  if (name === "style") for (const [key, each] of Object.entries(value)) element.style.setProperty(key, each);
  else if (name === "class") element.classList.add(...value.split(" ").filter(Boolean));
  else if (HANDLERS.includes(name)) element[name] = value;
  else element.setAttribute(name, value === true ? "" : value);
}

/** `h("a.button", { href }, "Text")`. Objects are attributes, and the rest are children. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/**
 * Gives an element new children by changing those it has, so that focus, scrolling and a click under way survive.
 * An element with `data-own` looks after itself, and is left alone for as long as its `data-key` is the same.
 */
export function patch(parent, ...parts) {
  morphChildren(parent, h("", parts));
}

function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  const present = [...old.childNodes];
  wanted.forEach((node, index) => {
    const there = present[index];
    if (!there) old.append(node);
    else if (there.nodeName !== node.nodeName || there.dataset?.key !== node.dataset?.key) there.replaceWith(node);
    else if (node.dataset?.own !== undefined) return;
    else if (node.nodeType === Node.ELEMENT_NODE) morph(there, node);
    else if (there.data !== node.data) there.data = node.data;
  });
}

function morph(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style")
      old.style.cssText = fresh.style.cssText; // The policy forbids setting the attribute.
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  morphChildren(old, fresh);
}
