// Talking to the server. The token goes in a header, so events are read with fetch and not with EventSource.

import { remembered } from "./shell.js";

const KEY = `token ${location.pathname}`; // Two apps may be mounted on one host.
const BETWEEN_READS = 40; // Milliseconds, at the least.

let token = remembered(KEY);

/** Tells of "refused" when the token will not do, and of "reached" and "lost" as the server comes and goes. */
export const connection = new EventTarget();

class Refusal extends Error {
  constructor(status, body) {
    super(typeof body.detail === "string" ? body.detail : `The server answered with status ${status}.`);
    this.status = status;
    this.problems = body.problems;
    this.faults = body.faults;
  }
}

export function useToken(text) {
  token = remembered(KEY, text);
}

/** Takes a token out of the address, so that it is not shared or bookmarked. Tells whether there was one. */
export function adoptToken() {
  const given = location.hash.match(/^#token=([^&]*)/) ?? location.search.match(/[?&]token=([^&]*)/);
  if (!given) return false;
  useToken(new URLSearchParams(`token=${given[1].replaceAll("+", "%2B")}`).get("token"));
  history.replaceState(null, "", location.pathname + (location.hash.startsWith("#/") ? location.hash : "#/"));
  return true;
}

/** Calls back when another tab is given a new token, as happens after a restart. */
export function onNewToken(callback) {
  addEventListener("storage", (event) => {
    if (event.key !== `surefoot.${KEY}`) return;
    token = event.newValue;
    callback();
  });
}

export const hasToken = () => /^[ -~]+$/.test(token ?? "");

export async function send(path, { headers, ...options } = {}) {
  let response;
  try {
    response = await fetch(`api/v1/${path}`, { ...options, headers: { ...headers, Authorization: `Bearer ${token}` } });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    connection.dispatchEvent(new Event("lost"));
    throw new Error("The server cannot be reached.");
  }
  connection.dispatchEvent(new Event(response.status === 401 ? "refused" : "reached"));
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => ({})));
  return response;
}

export async function get(path, query = {}, headers = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return (await send(`${path}${given && "?"}${given}`, { headers })).json();
}

export async function post(path, body = {}, headers = {}) {
  const options = {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...headers },
  };
  return (await send(path, options)).json();
}

export const runPath = (id, ...rest) => ["runs", id, ...rest].map(encodeURIComponent).join("/");

/** Hands on each server-sent event of a run after `seq`, until the stream closes. `also` is "drafts" or "deltas". */
export async function listen(id, seq, signal, receive, also = "drafts") {
  const response = await send(`${runPath(id, "events")}?brief=true&${also}=true`, {
    signal,
    headers: { "Last-Event-ID": seq },
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (rest + read.value).split(/\r?\n\r?\n/);
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = Object.fromEntries(block.split(/\r?\n/).map((line) => line.split(/: ?(.*)/s, 2)));
      if (fields.data) receive(fields.event, JSON.parse(fields.data));
    }
  }
}

/** Resolves after a while in which the page can be seen, or as soon as `signal` is aborted. */
export function rest(milliseconds, signal) {
  return new Promise((resolve) => {
    const over = new AbortController();
    const wake = () => {
      if (document.hidden && !signal.aborted) return;
      over.abort();
      resolve();
    };
    setTimeout(wake, milliseconds);
    signal.addEventListener("abort", wake, { signal: over.signal });
    document.addEventListener("visibilitychange", wake, { signal: over.signal });
  });
}

/** Does something again and again. A failure to reach the server is already shown, so it only means another try. */
export async function poll(milliseconds, signal, action) {
  while (!signal.aborted) {
    await action().catch(() => {});
    await rest(milliseconds, signal);
  }
}

/** Gives a function that asks for `action`. One is done at a time, and one more if it was asked for meanwhile. */
export function coalesced(action, signal) {
  let isStale = false;
  let doing = null;
  return () => {
    isStale = true;
    doing ??= (async () => {
      while (isStale && !signal.aborted) {
        isStale = false;
        await Promise.all([action(), new Promise((resolve) => setTimeout(resolve, BETWEEN_READS))]);
      }
    })().finally(() => (doing = null));
    return doing.catch(() => {});
  };
}
