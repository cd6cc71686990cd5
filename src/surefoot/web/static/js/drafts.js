// What a person has typed and not yet sent. It outlasts a reload, Back, and a restart of the server or the browser.

const PREFIX = `surefoot.draft ${location.pathname} `;
const KEPT = 7 * 24 * 3600 * 1000; // Milliseconds.
let owner;

/** Says whose drafts these are, before any is used. That is once for each load: it gives false for anyone else. */
export function claimDrafts(caller) {
  return (owner ??= caller) === caller;
}

const keyOf = (name) => `${PREFIX}${owner} ${name}`;

/** A tab's own draft comes first, so that two tabs do not overwrite each other. Storage may be full or forbidden. */
function inStores(action) {
  return ["sessionStorage", "localStorage"].map((name) => {
    try {
      return action(window[name]);
    } catch {
      return undefined;
    }
  });
}

const read = (store, name) => JSON.parse(store.getItem(keyOf(name)));

/** The draft of this name, which is any JSON value, or undefined. */
export function readDraft(name) {
  return inStores((store) => read(store, name)).find(Boolean)?.value;
}

export function saveDraft(name, value) {
  inStores((store) => store.setItem(keyOf(name), JSON.stringify({ value, time: Date.now() })));
}

/** Forgets a draft that has been sent or given up. One that another tab has written since then stays. */
export function dropDraft(name) {
  const own = JSON.stringify(readDraft(name));
  inStores((store) => JSON.stringify(read(store, name)?.value) === own && store.removeItem(keyOf(name)));
}

/** Gives a field its draft, if there is one, and saves all that is typed into it. Gives the field. */
export function drafted(field, name) {
  const property = field.matches("[type=checkbox], [type=radio]") ? "checked" : "value";
  field[property] = readDraft(name) ?? field[property];
  field.addEventListener("input", () => saveDraft(name, field[property]));
  return field;
}

// Files are too large for those stores, so IndexedDB has them, each under its owner, its draft and its own id.

const settled = (target, event) =>
  new Promise((resolve, reject) => Object.assign(target, { [event]: resolve, onerror: reject, onabort: reject }));
let database;

async function inFiles(action) {
  database ??= (async () => {
    const opening = indexedDB.open(`${PREFIX}files`);
    opening.onupgradeneeded = () => opening.result.createObjectStore("files").createIndex("time", "time");
    await settled(opening, "onsuccess");
    return opening.result;
  })();
  const transaction = (await database).transaction("files", "readwrite");
  const request = action(transaction.objectStore("files"));
  await settled(transaction, "oncomplete");
  return request?.result;
}

/** In the order of their ids. Every draft's old files are dropped on the way. */
export async function readFiles(name) {
  try {
    const old = await inFiles((store) => store.index("time").getAllKeys(IDBKeyRange.upperBound(Date.now() - KEPT)));
    await inFiles((store) => old.forEach((key) => store.delete(key)));
    return await inFiles((store) => store.getAll(IDBKeyRange.bound([owner, name], [owner, name, []])));
  } catch {
    return [];
  }
}

/** Rejects if the storage is full or forbidden. */
export function saveFile(name, file) {
  return inFiles((store) => store.put({ ...file, time: Date.now() }, [owner, name, ...file.id]));
}

export function dropFiles(name, files) {
  return inFiles((store) => files.forEach((file) => store.delete([owner, name, ...file.id]))).catch(() => {});
}

inStores((store) => {
  for (const key of Object.keys(store))
    if (key.startsWith(PREFIX) && Date.now() - JSON.parse(store.getItem(key)).time > KEPT) store.removeItem(key);
});
