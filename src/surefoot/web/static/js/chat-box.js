// Where a message is written, with its attachments.

import { post } from "./api.js";
import { h, patch } from "./dom.js";
import { drafted, dropDraft, dropFiles, readDraft, readFiles, saveDraft, saveFile } from "./drafts.js";
import { icon, notice } from "./marks.js";

const MOST_FILES = 20;
const MOST_BYTES = 20_000_000;

/** `name` is of the draft. `chatOf(key)` gives a conversation, and `onSent` gets that and what was typed since. */
export function chatBox({ name, chatOf, headers, onSent, onStop }) {
  let files = []; // Each has an id, a name, a type, a size and a data URL.
  let work = null; // Settles when the files have been restored, read and kept. It is null once they are.
  const text = drafted(
    h("textarea", { id: "message", rows: 1, "aria-label": "Message", placeholder: "Write a message", onkeydown }),
    name,
  );
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: pick });
  const chips = h("ul.files");
  const trouble = h("", { role: "alert" });
  const button = (label, onclick, look, title) => h("button.button", { class: look, onclick, title }, label);
  const steer = button("Steer", () => send(true), "plain", "Give this message to the turn that is under way");
  const stop = button("Stop", onStop, "", "Cancel the turn that is under way");
  let isSending = false;

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send(false);
  }

  function pick() {
    attach([...picker.files]);
    picker.value = "";
  }

  /** Work on the files is done in turn, so that they keep their order and a message waits for them. */
  function inTurn(action) {
    const mine = (work = Promise.resolve(work)
      .then(action)
      .finally(() => {
        if (work === mine) work = null;
        drawFiles();
      }));
    drawFiles();
    return mine;
  }

  /** A file is read at once, so that one which is moved or is a folder is known before the message is sent. */
  function attach(given) {
    const faults = [];
    function tell(fault) {
      faults.push(fault);
      patch(trouble, notice("failed", h(".prose", faults.join("\n"))));
    }
    async function add(file) {
      const refuse = (why) => tell(`${file.name} is not attached: ${why}.`);
      if (files.length >= MOST_FILES) return refuse(`a message takes at most ${MOST_FILES} files`);
      if (files.reduce((sum, each) => sum + each.size, file.size) > MOST_BYTES)
        return refuse("a message takes at most 20 MB");
      const url = await dataUrl(file).catch(() => refuse("it cannot be read"));
      if (!url) return;
      const id = [Date.now(), files.length, randomId()];
      const each = { id, name: file.name, type: file.type, size: file.size, url };
      files.push(each);
      await saveFile(name, each).catch(() =>
        tell(`${file.name} is attached, but this browser will not keep it if you leave the page.`),
      );
    }
    patch(trouble);
    for (const file of given) inTurn(() => add(file));
    text.focus();
  }

  function remove(gone) {
    files = files.filter((each) => !gone.includes(each));
    return inTurn(() => dropFiles(name, gone));
  }

  function discard(each) {
    remove([each]);
    text.focus();
  }

  function drawFiles() {
    const chip = (each) =>
      h(
        "li",
        each.type.startsWith("image/") ? h("img", { src: each.url, alt: "" }) : icon("attach"),
        h("span", each.name),
        h(
          "button.button.plain",
          { onclick: () => discard(each), "aria-label": `Remove ${each.name}` },
          icon("close"),
        ),
      );
    patch(chips, files.map(chip));
    chips.ariaBusy = Boolean(work);
  }

  async function send(isSteering) {
    if (isSending) return;
    isSending = true;
    const typed = text.value;
    try {
      await work;
      const sent = [...files];
      if (!(typed.trim() || sent.length)) return;
      const body = { text: typed.trim(), attachments: sent.map(attachment), steer: isSteering };
      const key = keyFor([body.text, sent.map((file) => [file.name, checksum(file.url)])]);
      await post(`conversations/${encodeURIComponent(chatOf(key))}/messages`, body, {
        ...headers,
        "Idempotency-Key": key,
      });
      if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
      for (const each of [name, `${name} key`]) dropDraft(each);
      await remove(sent);
      patch(trouble);
      onSent(chatOf(key), text.value);
    } catch (error) {
      // Only a refusal is sure. Otherwise it may be just the reply that was lost.
      const fate = error.status < 500 ? "was not sent" : "may have arrived. Sent again as it is, it counts once";
      patch(trouble, notice("failed", `${error.message} The message ${fate}.`));
    } finally {
      isSending = false;
      text.focus();
    }
  }

  /** The same message keeps its key, so that sending it again after a lost reply or a reload counts once. */
  function keyFor(message) {
    const last = readDraft(`${name} key`);
    const attempt = JSON.stringify(last?.message) === JSON.stringify(message) ? last : { message, key: randomId() };
    saveDraft(`${name} key`, attempt);
    return attempt.key;
  }

  // A spreadsheet copies a picture of its cells along with their text.
  text.addEventListener("paste", (event) => {
    const { files: pasted, types } = event.clipboardData;
    if (!pasted.length || (types.includes("text/html") && event.clipboardData.getData("text/plain"))) return;
    event.preventDefault();
    attach([...pasted]);
  });
  inTurn(async () => (files = await readFiles(name)));
  const element = h(
    "section.chat-box",
    { "aria-label": "New message" },
    trouble,
    chips,
    text,
    h(
      ".inline",
      h(
        "button.button.plain",
        { onclick: () => picker.click(), title: "Or drop or paste them here" },
        icon("attach"),
        "Attach files",
      ),
      picker,
      h(
        ".actions",
        steer,
        stop,
        button("Send", () => send(false), "primary", "Enter. Shift+Enter begins a new line."),
      ),
    ),
  );
  const showBusy = (isBusy) => (steer.hidden = stop.hidden = !isBusy);
  showBusy(false);
  return { element, text, attach, showBusy };
}

function randomId() {
  return [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** FNV-1a. `crypto.subtle` is missing from a page that is served over plain HTTP. */
function checksum(text) {
  let sum = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) sum = Math.imul(sum ^ text.charCodeAt(at), 0x01000193);
  return sum;
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: reject });
    reader.readAsDataURL(file);
  });
}

/** Windows calls a CSV file a spreadsheet, so only the type of a picture is passed on. The name says the rest. */
function attachment(file) {
  const type = file.type.startsWith("image/") ? file.type : null;
  return { name: file.name.slice(-255) || "file", media_type: type, data: file.url.split(";base64,")[1] ?? "" };
}
