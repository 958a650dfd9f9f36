// Adding recordings, and showing how far they have come.

import { get, send } from "./api.js";
import { $, ask, h, link, notify } from "./dom.js";

const ENDINGS = { copy: "Already in the library", moved: "Already in the library", transcribed: "Now has its words" };
const sending = new Map(); // each file that is on its way, and its share
let timer, ended = 0;

export async function add(dropped) {
  const { folder, megabytes } = await get("status");
  const files = h("input", { type: "file", name: "file", multiple: true, required: true, "aria-label": "Recordings" });
  if (dropped) files.files = dropped;
  const chosen = await ask("Add recordings", "Add",
    h("p", null, files),
    h("p", null, h("label", null, h("input", { type: "checkbox", name: "transcribe", checked: true }), " Write down the words too")),
    h("p.faint", null, `Audio or video, up to ${megabytes.toLocaleString()} MB each. A copy is kept in ${folder}. To leave files where they are, use `,
      h("code", null, "kowairo index"), "."),
  );
  const all = chosen?.getAll("file") ?? [];
  for (const file of all) sending.set(file, 0);
  for (const file of all) {
    const failure = file.size > megabytes * 1e6 ? "it is too large" : await upload(file, chosen.has("transcribe"));
    if (failure) notify(`${file.name}: ${failure}`, true);
    sending.delete(file);
    await watch();
  }
}

/** Resolves to the cause, if it fails. `fetch` would not tell how much has been sent. */
function upload(file, transcribe) {
  const request = new XMLHttpRequest(), form = new FormData();
  form.set("file", file);
  form.set("transcribe", transcribe);
  request.open("POST", "api/recordings");
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => sending.set(file, loaded / total);
  request.send(form);
  watch();
  return new Promise((resolve) => {
    request.onloadend = () => resolve(request.status != 202 && (request.response?.error ?? "it could not be sent"));
  });
}

async function watch() {
  const { jobs } = await get("status");
  const count = jobs.filter((job) => !isBusy(job)).length;
  if (count > ended) dispatchEvent(new Event("indexed"));
  showJobs(jobs);
}

const isBusy = ({ status }) => ["sending", "waiting", "indexing"].includes(status);

export function showJobs(jobs) {
  const all = [...jobs, ...[...sending].map(([{ name }, share]) => ({ name, share, status: "sending" }))];
  const clear = () => send("jobs", {}, "DELETE").then(watch);
  const rows = all.map((job) =>
    h("li.row", null,
      job.recording ? h("a.grow", { href: link("recording", { recording: job.recording }) }, job.name) : h("span.grow", null, job.name),
      isBusy(job) && h("progress", { value: job.share, "aria-label": job.name }),
      h(job.error ? "span.faint.danger" : "span.faint", null, job.error ?? (isBusy(job) ? `${job.status}…` : ENDINGS[job.status] ?? "Added")),
    ));
  ended = jobs.filter((job) => !isBusy(job)).length;
  $("#jobs").hidden = !all.length;
  $("#jobs").replaceChildren(h("ul", null, rows), all.some(isBusy) ? "" : h("button.plain.faint", { onclick: clear }, "Clear"));
  clearTimeout(timer);
  if (all.some(isBusy)) timer = setTimeout(watch, 500);
}
