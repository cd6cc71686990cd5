// Where a message is written, with its attachments.

import { post } from "./api.js";
import { h, patch } from "./dom.js";
import { drafted, dropDraft, readDraft, saveDraft } from "./drafts.js";
import { icon, notice } from "./marks.js";

const MOST_FILES = 20;
const MOST_BYTES = 20_000_000;
const unsent = new Map(); // Files by draft. They are too large for the browser's storage, so a reload drops them.

/** `name` is of the draft. `chatOf(key)` gives a conversation, and `onSent` gets that and what was typed since. */
export function chatBox({ name, chatOf, headers, onSent, onStop }) {
  const files = unsent.get(name) ?? unsent.set(name, []).get(name);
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

  /** A file is read at once, so that one which is moved or is a folder is known before the message is sent. */
  function attach(given) {
    const faults = [];
    function refuse(file, why) {
      faults.push(`${file.name} is not attached: ${why}.`);
      patch(trouble, notice("failed", h(".prose", faults.join("\n"))));
    }
    patch(trouble);
    for (const file of given) {
      if (files.length >= MOST_FILES) refuse(file, `a message takes at most ${MOST_FILES} files`);
      else if (files.reduce((sum, each) => sum + each.file.size, file.size) > MOST_BYTES)
        refuse(file, "a message takes at most 20 MB");
      else {
        const each = { file, url: dataUrl(file) };
        files.push(each);
        each.url.then(
          (url) => {
            each.picture = file.type.startsWith("image/") && url;
            drawFiles();
          },
          () => {
            refuse(file, "it cannot be read");
            remove([each]);
          },
        );
      }
    }
    drawFiles();
    text.focus();
  }

  function remove(gone) {
    files.splice(0, files.length, ...files.filter((each) => !gone.includes(each)));
    drawFiles();
  }

  function discard(each) {
    remove([each]);
    text.focus();
  }

  function drawFiles() {
    const chip = (each) =>
      h(
        "li",
        each.picture ? h("img", { src: each.picture, alt: "" }) : icon("attach"),
        h("span", each.file.name),
        h(
          "button.button.plain",
          { onclick: () => discard(each), "aria-label": `Remove ${each.file.name}` },
          icon("close"),
        ),
      );
    patch(chips, files.map(chip));
  }

  async function send(isSteering) {
    const [typed, sent] = [text.value, [...files]];
    if (isSending || !(typed.trim() || sent.length)) return text.focus();
    isSending = true;
    try {
      const attachments = await Promise.all(sent.map(attachment));
      const body = { text: typed.trim(), attachments, steer: isSteering };
      const key = keyFor([body.text, sent.map(({ file }) => [file.name, file.size])]);
      await post(`conversations/${encodeURIComponent(chatOf(key))}/messages`, body, {
        ...headers,
        "Idempotency-Key": key,
      });
      if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
      for (const each of [name, `${name} key`]) dropDraft(each);
      remove(sent);
      patch(trouble);
      onSent(chatOf(key), text.value);
    } catch (error) {
      patch(trouble, notice("failed", `The message was not sent. ${error.message}`));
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
  drawFiles();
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

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: reject });
    reader.readAsDataURL(file);
  });
}

/** Windows calls a CSV file a spreadsheet, so only the type of a picture is passed on. The name says the rest. */
async function attachment({ file, url }) {
  const type = file.type.startsWith("image/") ? file.type : null;
  return { name: file.name.slice(-255) || "file", media_type: type, data: (await url).split(";base64,")[1] ?? "" };
}
