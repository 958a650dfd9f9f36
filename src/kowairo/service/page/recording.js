// One recording: a timeline and a transcript that follow the player, and are corrected in place.

import { change, get, send } from "./api.js";
import { ask, clock, counted, fileName, h, hue, length, notify, spelled } from "./dom.js";
import { audio, play, playing, unload } from "./player.js";

const FORMATS = { txt: "Text", srt: "SRT", vtt: "VTT", json: "JSON", html: "Page with sound" };

export async function recording({ query, isNew, signal }) {
  const own = await get(`recordings/${Number(query.get("recording"))}`);
  const marks = []; // [start, end, element]: what is lit while it is played
  const rows = own.turns.map((turn) => row(turn, own, marks));
  const lanes = timeline(own);
  follow(own, lanes, marks, signal);
  const wanted = rows[own.turns.findIndex((turn) => turn.turn == query.get("turn"))];
  if (isNew) wanted?.querySelector(".sample").setAttribute("data-start-here", "");

  const saving = Object.entries(FORMATS).map(([format, label]) =>
    h("a", { href: `api/recordings/${own.recording}/transcript?format=${format}` }, label));
  return [
    h("h1", null, fileName(own.id)),
    h("p.faint.row", null,
      h("span.grow", null, `${length(own.seconds)}, ${counted(own.speakers.length, "voice")}`),
      own.transcribed && ["Save as", ...saving.slice(0, own.present ? undefined : -1)].map((part) => h("span", null, part)),
      h("button.plain", { onclick: () => forget(own) }, "Forget"),
    ),
    !own.present && h("p.card.danger", null,
      `${own.id} has gone or changed, so it cannot be played. If it has moved, run `, h("code", null, "kowairo index"), " on its new place."),
    rows.length ? [lanes, h("ul.card", { onkeydown: step }, rows)] : h("p.card", null, "Nobody speaks in it."),
    rows.length && h("p.faint", null, "Click a name to correct it. ", h("kbd", null, "↑"), " ", h("kbd", null, "↓"), " move between turns, and ", h("kbd", null, "K"), " pauses. ",
      !own.transcribed && ["For its words, run ", h("code", null, "kowairo index --transcribe"), " on it."]),
  ].flat();
}

function timeline(own) {
  const share = (seconds) => `${(100 * seconds) / own.seconds}%`;
  const onclick = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    play(own, ((clientX - left) / width) * own.seconds);
  };
  const lanes = own.speakers.flatMap((name) => {
    const turns = own.turns.filter((turn) => turn.speaker == name);
    const next = () => play(own, (turns.find((t) => playing == own.recording && t.start > audio.currentTime + 0.2) ?? turns[0]).start);
    return [
      h("button.plain.name.voiced", { style: hue(name), title: `Play the next turn of ${name}`, onclick: next }, name),
      h("div.lane.voiced", { style: hue(name), onclick, "aria-hidden": "true" },
        turns.map(({ start, end }) => h("i", { style: { left: share(start), width: share(end - start) } }))),
    ];
  });
  const ticks = [0, 0.5, 1].map((part) => h("span", null, clock(part * own.seconds)));
  return h("div.card.timeline", null, lanes, h("div.axis.faint", null, ticks));
}

function row(turn, own, marks) {
  const lines = turn.lines.flatMap(({ start, text }, n) => {
    const line = h("span.line", { onclick: () => String(getSelection()) || play(own, start) }, text);
    marks.push([n ? start : turn.start, turn.lines[n + 1]?.start ?? turn.end, line]);
    return [line, " "];
  });
  const name = h("button.plain.name", { title: "Correct this", "data-key": `turn ${turn.turn}`, onclick: () => edit(item, turn, own) }, turn.speaker);
  const item = h("li.turn.voiced", { style: hue(turn.speaker) },
    name,
    h("button.sample", { "aria-label": `Play from ${clock(turn.start)}`, onclick: () => play(own, turn.start) }, clock(turn.start)),
    lines.length ? h("p", { dir: "auto" }, lines) : h("p.faint", null, length(turn.end - turn.start)),
  );
  marks.push([turn.start, turn.end, item]);
  return item;
}

function edit(item, turn, own) {
  document.querySelector(".turn form")?.remove();
  const theirs = own.turns.filter((other) => other.speaker == turn.speaker);
  const box = h("input", { type: "text", list: "names", placeholder: "Who says this?", "aria-label": "Who says this?", maxlength: 200, autocomplete: "off", required: true });
  const all = h("input", { type: "checkbox" });
  const close = () => {
    item.querySelector(".name").focus();
    form.remove();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    close();
    change("give", { turns: (all.checked ? theirs : [turn]).map((each) => each.turn), name: spelled(box.value) });
  };
  const form = h("form.row", { onsubmit, onkeydown: ({ key }) => key == "Escape" && close() },
    box,
    theirs.length > 1 && h("label.faint", null, all, ` All ${theirs.length} turns of ${turn.speaker} in this recording`),
    h("button.primary", null, "Save"),
    h("button", { type: "button", onclick: close }, "Cancel"),
  );
  item.append(form);
  box.focus();
}

function step(event) {
  const side = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
  if (!side || event.target.closest("form")) return;
  event.preventDefault();
  event.target.closest(".turn")[side]?.querySelector(event.target.matches(".name") ? ".name" : ".sample").focus();
}

/** The page follows the sound, unless the reader has gone elsewhere or is typing. */
function follow(own, lanes, marks, signal) {
  let last = null;
  const isSeen = (element) => element?.getBoundingClientRect().bottom > 0 && element.getBoundingClientRect().top < innerHeight;
  const update = ({ type }) => {
    const time = playing == own.recording ? audio.currentTime + 0.1 : -1;
    lanes.style.setProperty("--played", `${(100 * Math.max(time, 0)) / own.seconds}%`);
    let now = null;
    for (const [start, end, element] of marks) {
      if (element.classList.toggle("now", start <= time && time < end) && element.matches("li")) now = element;
    }
    if (now && now != last && (type == "seeking" || isSeen(last)) && !document.querySelector(".turn form")) {
      now.scrollIntoView({ block: "nearest", behavior: "smooth" });
    }
    last = now ?? last;
  };
  for (const type of ["timeupdate", "seeking"]) audio.addEventListener(type, update, { signal });
  update({});
}

async function forget(own) {
  const text = h("p", null, `Its turns and words go from the library for good. The file stays at ${own.id}.`);
  if (!(await ask(`Forget ${fileName(own.id)}?`, "Forget", text))) return;
  notify((await send(`recordings/${own.recording}`, {}, "DELETE")).done);
  if (playing == own.recording) unload();
  location.replace("#/recordings");
}
