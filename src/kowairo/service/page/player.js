// The one player, at the foot of the page.

import { $, clock, fileName, h, link, notify } from "./dom.js";

export const audio = $("audio");
export let playing = null; // the recording's number
let stop = Infinity, pressed = null, again = null;

/** From `start` seconds in the recording of a turn. A `button` stays pressed until `end`. */
export function play({ id, recording }, start, end = Infinity, button = null, wav = false) {
  if (playing != recording || audio.error) {
    again = wav ? null : () => play({ id, recording }, start, end, button, true);
    playing = recording;
    audio.src = `api/recordings/${recording}/audio?wav=${wav}`;
    Object.assign($("#player a"), { href: link("recording", { recording }), textContent: fileName(id) });
    setTimeout(() => audio.readyState || audio.error || !playing || notify("Preparing the sound…"), 700);
  }
  $("#player").hidden = false;
  press(button);
  [audio.currentTime, stop] = [Math.max(start - 0.05, 0), end];
  audio.play().catch(() => {}); // another was asked for meanwhile, or `onerror` tells why
}

export function unload() {
  playing = null;
  audio.removeAttribute("src");
  audio.load();
  $("#player").hidden = true;
}

/** A button that plays a turn, or up to `most` seconds of it. */
export function sample(turn, label, most = Infinity) {
  const where = `${turn.speaker} in ${fileName(turn.id)} at ${clock(turn.start)}`;
  const button = h("button.sample", { title: where, "aria-label": `Play ${where}`, "aria-pressed": "false" }, label);
  const end = Math.min(turn.end, turn.start + most);
  button.onclick = () => (pressed == button ? audio.pause() : play(turn, turn.start, end, button));
  return button;
}

function press(button) {
  pressed?.setAttribute("aria-pressed", "false");
  (pressed = button)?.setAttribute("aria-pressed", "true");
}

// The event `timeupdate` is too rare, and would let the next speaker's first word through.
setInterval(() => audio.currentTime >= stop && audio.pause(), 40);
audio.onpause = () => {
  if (!audio.paused) return;
  press(null);
  stop = Infinity;
};
audio.onerror = async () => {
  if (again) return again(); // this browser does not play the file as it is
  const response = await fetch(audio.src, { headers: { Range: "bytes=0-0" } }).catch(() => null);
  const body = await response?.json().catch(() => null);
  press(null);
  unload();
  notify(body?.error ?? "This recording cannot be played.", true);
};
