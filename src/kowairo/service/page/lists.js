// The list of recordings, and what a search finds.

import { get } from "./api.js";
import { clock, counted, fileName, h, hue, length, link, paged } from "./dom.js";
import { sample } from "./player.js";

const PAGE = 50, NAMES = 6, PARTS = 120;

const named = (speaker) => h("a.name.voiced", { href: link("search", { speaker }), style: hue(speaker) }, h("bdi", null, speaker));

export async function recordings({ status }) {
  return [
    h("h1", null, "Recordings"),
    h("p.faint", null, `${counted(status.recordings, "recording")}, ${length(status.seconds)} in all.`),
    await recordingsWith(""),
  ];
}

function recordingsWith(match, size = PAGE) {
  return paged(size, (before, limit) => get("recordings", { match, offset: before.length, limit }), ({ id, recording, seconds, speakers }) =>
    h("li.card", null,
      h("div.row", null, h("a.grow", { href: link("recording", { recording }) }, fileName(id)), h("span.faint", null, clock(seconds))),
      h("div.row.faint", null,
        speakers.slice(0, NAMES).map(named),
        speakers.length > NAMES && `and ${speakers.length - NAMES} more`,
        h("span.folder", { title: id }, id.split(/[\\/]/).at(-2)),
      ),
    ));
}

export async function search({ query, speakers, status }) {
  const speaker = query.get("speaker"), text = query.get("text") ?? "";
  if (speaker) return [h("h1", null, speaker), h("p.faint", null, "Every turn of this voice."), await turnsWith({ speaker })];
  const people = speakers.map((each) => each.speaker).filter((name) => folded(name).includes(folded(text)));
  const [files, turns] = await Promise.all([recordingsWith(text, 5), status.transcribed && turnsWith({ text })]);
  return [
    h("h1", null, `Search for “${text}”`),
    people.length && [h("h2", null, "Voices"), h("div.card.row", null, people.slice(0, PAGE).map(named))],
    files && [h("h2", null, "Recordings"), files],
    h("h2", null, "Words"),
    turns || h("p.faint", null, status.transcribed
      ? "Nobody says all of these words in one turn."
      : ["No recording has its words yet. Run ", h("code", null, "kowairo index --transcribe"), " on them."]),
  ].flat();
}

function turnsWith(filter) {
  return paged(PAGE, (before, limit) => get("find", { ...filter, after: before.at(-1)?.turn ?? 0, limit }), (turn) =>
    h("li.card.voiced", { style: hue(turn.speaker) },
      h("div.row", null,
        sample(turn, clock(turn.start)),
        named(turn.speaker),
        h("a.faint", { href: link("recording", { recording: turn.recording, turn: turn.turn }) }, fileName(turn.id)),
      ),
      turn.text && h("div.grow", { dir: "auto" }, marked(turn.text, filter.text ?? "")),
    ));
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const WORD = /([\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}]+)/u;

/** The part of a text around the first of some words, with those marked. */
function marked(text, words) {
  const wanted = new Set(folded(words).split(WORD).filter((_, n) => n % 2));
  const parts = text.split(WORD).map((part) => (wanted.has(folded(part)) ? h("mark", null, part) : part));
  const first = Math.max(parts.findIndex((part) => part instanceof Element) - 40, 0);
  const end = first + PARTS;
  return [first && "…", ...parts.slice(first, end), end < parts.length && "…"];
}
