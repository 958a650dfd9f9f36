// Building the page. Users' text only ever becomes text nodes and attribute values, never markup.

export const $ = (selector) => document.querySelector(selector);

/** An element, as in h("a.name", {href, onclick}, "text"). Children that are falsy are left out. */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key == "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (value || value === 0) element.setAttribute(key, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

let ranks = new Map();

/** The same speakers, the most talk first. Colours go by that order, so neighbours differ most. */
export function ranked(speakers) {
  const sorted = speakers.toSorted((a, b) => (b.talk ?? 0) - (a.talk ?? 0));
  ranks = new Map(sorted.map((each, rank) => [each.speaker, rank]));
  return sorted;
}

/** A name as it is known already, if it differs only in case from one that is not its `own`. */
export function spelled(name, own) {
  const same = (known) => known != own && known.toLowerCase() == name.trim().toLowerCase();
  return ranks.has(name) ? name : ([...ranks.keys()].find(same) ?? name.trim());
}

export const hue = (name) => ({ "--hue": (250 + 137.508 * (ranks.get(name) ?? 0)) % 360 });

export function clock(seconds) {
  const two = (n) => String(Math.floor(n % 60)).padStart(2, "0");
  const minutes = Math.floor(seconds / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(seconds)}`;
}

export function length(seconds) {
  if (seconds < 90) return `${Math.max(Math.round(seconds), Math.sign(seconds))} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const counted = (n, noun) => `${n.toLocaleString()} ${noun}${n == 1 ? "" : "s"}`;
export const fileName = (path) => path.split(/[\\/]/).pop();
export const link = (view, query) => `#/${view}?${new URLSearchParams(query)}`;

let fading;
export function notify(text, failed = false) {
  $("#notice").textContent = text;
  $("#notice").className = failed ? "failed" : "";
  clearTimeout(fading);
  fading = setTimeout(() => ($("#notice").textContent = ""), failed ? 12000 : 5000);
}

/** Resolves to the dialog's fields if the user agrees, and otherwise to null. */
export function ask(title, action, ...body) {
  const dialog = h("dialog", { "aria-label": title });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = h("div.row", null, cancel, h("button.primary", { value: "yes" }, action));
  const form = h("form", { method: "dialog" }, h("h2", null, title), body, buttons);
  document.body.append(dialog);
  dialog.append(form);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      resolve(dialog.returnValue ? new FormData(form) : null);
      dialog.remove();
    };
  });
}

/** A list that grows by a button. `load` is given the items so far, and resolves to the next. */
export async function paged(size, load, draw, first = size) {
  const items = [], list = h("ul");
  const more = h("button", { onclick: () => grow(size).then((row) => row?.querySelector("a, input")?.focus()) }, "Show more");
  async function grow(count) {
    more.disabled = true;
    const next = await load(items, count), rows = next.map(draw);
    for (const [n, row] of rows.entries()) {
      items.push(next[n]);
      list.append(row);
    }
    Object.assign(more, { hidden: next.length < count, disabled: false });
    return rows[0];
  }
  await grow(first);
  return items.length ? h("div", null, list, more) : null;
}
