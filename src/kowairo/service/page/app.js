// Which view is shown, and what works in all of them.

import { add, showJobs } from "./adding.js";
import { change, get } from "./api.js";
import { $, h, link, notify, ranked } from "./dom.js";
import { recordings, search } from "./lists.js";
import { audio, playing } from "./player.js";
import { recording } from "./recording.js";
import { voices } from "./voices.js";

const VIEWS = new Map(Object.entries({ voices, recordings, recording, search }));
let drawing = new AbortController();

/** After a change the reader stays where they were. A view that `isNew` starts at its top. */
async function draw(isNew) {
  drawing.abort();
  const { signal } = (drawing = new AbortController());
  const [name, query] = location.hash.slice(2).split("?"), view = VIEWS.get(name) ?? voices;
  let parts;
  try {
    const [status, speakers] = await Promise.all([get("status"), get("speakers").then(ranked)]);
    Object.assign($("#undo"), { disabled: !status.undo, title: status.undo ?? "" });
    $("#names").replaceChildren(...speakers.map((each) => h("option", { value: each.speaker })));
    showJobs(status.jobs);
    const isEmpty = !status.recordings && !(view == voices && speakers.length);
    parts = isEmpty ? [empty(status)] : await view({ query: new URLSearchParams(query), status, speakers, isNew, signal });
  } catch (error) {
    parts = [h("h1", null, "This cannot be shown"), h("p.card.danger", null, error.message)];
  }
  if (signal.aborted) return;

  const main = $("main"), focused = document.activeElement, hadFocus = main.contains(focused);
  const typed = [...main.querySelectorAll("input[data-key]")].filter((box) => isTyped(box) && !box.dataset.sent);
  const twin = (element) => element.dataset.key && main.querySelector(`[data-key="${CSS.escape(element.dataset.key)}"]`);
  main.replaceChildren(...parts.filter(Boolean));
  document.title = `${main.querySelector("h1").textContent} · kowairo`;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash.startsWith(`#/${view.name}`) ? "page" : null;
  }
  if (isNew) {
    scrollTo(0, 0);
    const start = main.querySelector("[data-start-here]");
    start?.scrollIntoView({ block: "center" });
    (start ?? main).focus({ preventScroll: true });
  } else {
    for (const box of typed) if (twin(box)) twin(box).value = box.value;
    if (hadFocus) (twin(focused) || main).focus({ preventScroll: true });
  }
}

const isTyped = (element) => element.matches("input:not([type=checkbox])") && element.value != element.defaultValue;

function empty({ library }) {
  return h("section.card.empty", null,
    h("h1", null, "No recordings yet"),
    h("p", null, "Add interviews, meetings or calls. Each person gets one label for all of them, and you name them once."),
    h("p", null, h("button.primary", { onclick: () => add() }, "Add recordings")),
    h("p.faint", null, "Or index a whole folder where it is, and reload this page:"),
    h("code", null, `kowairo index ${library} FOLDER --transcribe`),
  );
}

addEventListener("hashchange", () => draw(true));
addEventListener("changed", () => draw(false));
addEventListener("indexed", () => $(".turn form") || draw(false));
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  notify(event.reason.message, true);
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  add(event.dataTransfer.files);
});
addEventListener("keydown", (event) => {
  const { key, target } = event, isCommand = event.ctrlKey || event.metaKey;
  if (target.closest("dialog") || (isCommand ? isTyped(target) : target.matches("input"))) return;
  if (isCommand && key == "z") $("#undo").click();
  else if (!isCommand && key == "/") $("#search input").select();
  else if (!isCommand && key == "k" && playing) audio.paused ? audio.play() : audio.pause();
  else return;
  event.preventDefault();
});
$("#add").onclick = () => add();
$("#undo").onclick = () => change("undo").catch((error) => draw(false).then(() => notify(error.message, true)));
$("#search").onsubmit = (event) => {
  event.preventDefault();
  const text = event.target.words.value.trim();
  if (text) location.hash = link("search", { text });
};
draw(true);
