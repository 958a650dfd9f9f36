// Talking to the server.

import { ask, h, notify } from "./dom.js";

export async function get(path, query = {}) {
  return answer(() => fetch(`api/${path}?${new URLSearchParams(query)}`));
}

export async function send(path, body, method = "POST") {
  const headers = { "Content-Type": "application/json" };
  return answer(() => fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) }));
}

/** Make a change, say what was done, and have the view drawn again. */
export async function change(path, body, method) {
  notify((await send(path, body, method)).done);
  dispatchEvent(new Event("changed"));
}

let signingIn;
async function answer(request) {
  const response = await request().catch(() => {
    throw new Error("The server does not answer. Is kowairo serve still running?");
  });
  if (response.status == 401) {
    await (signingIn ??= signIn().finally(() => (signingIn = null)));
    return answer(request);
  }
  const body = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

async function signIn() {
  const box = h("input", { type: "password", name: "token", "aria-label": "Token", required: true });
  const given = await ask("This library needs its token", "Open", box);
  if (!given) throw new Error("Without its token, this library stays closed. Reload to try again.");
  const headers = { Authorization: `Bearer ${given.get("token").trim()}` };
  const accepted = await fetch("api/session", { method: "POST", headers }).then((r) => r.ok, () => false);
  if (!accepted) notify("That is not the token.", true);
}
