// The voices, the most talk first, and the pairs that may be one person.

import { change, get } from "./api.js";
import { ask, counted, h, hue, length, link, paged, spelled } from "./dom.js";
import { sample } from "./player.js";

const PAGE = 40, SAMPLE_SECONDS = 8, SUGGESTED = 3;
let shown = PAGE;

export async function voices({ speakers, status }) {
  const unnamed = speakers.filter((each) => !each.named).length;
  const list = await paged(PAGE, async (before, count) => {
    const next = speakers.slice(before.length, before.length + count);
    const samples = await samplesOf(next.map((each) => each.speaker));
    shown = Math.min(before.length + count, 200);
    return next.map((each) => [each, samples.get(each.speaker) ?? []]);
  }, (pair) => voice(...pair), shown);
  const suggested = h("section", { "aria-label": "Suggested merges" });
  // They may take longer in a large library, and the list does not wait for that.
  await Promise.race([suggest(suggested), new Promise((resolve) => setTimeout(resolve, 150))]);
  const hint = unnamed ? `${unnamed.toLocaleString()} without a name: listen, type it, and press Enter.` : "All have names.";
  return [
    h("h1", null, "Voices"),
    h("p.faint", null, `${counted(speakers.length, "voice")} in ${counted(status.recordings, "recording")}. ${hint}`),
    suggested,
    list,
  ];
}

async function samplesOf(names) {
  const found = [];
  for (let first = 0; first < names.length; first += 20) {
    const query = names.slice(first, first + 20).map((name) => ["speaker", name]);
    found.push(get("samples", query));
  }
  return new Map((await Promise.all(found)).flatMap(Object.entries));
}

const playing = (turn) => sample(turn, length(Math.min(turn.end - turn.start, SAMPLE_SECONDS)), SAMPLE_SECONDS);

function voice({ speaker, named, recordings, talk }, samples) {
  const box = h("input", {
    type: "text", value: named && speaker, placeholder: `Name ${speaker}`, "aria-label": `Name of ${speaker}`,
    maxlength: 200, autocomplete: "off", list: "names", dir: "auto", enterkeyhint: "done",
    "data-key": `voice ${samples[0]?.turn ?? speaker}`,
    onkeydown: ({ key }) => key == "Escape" && (box.value = box.defaultValue),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    rename(speaker, box);
  };
  const heard = recordings
    ? h("a", { href: link("search", { speaker }) }, `${length(talk)} in ${counted(recordings, "recording")}`)
    : "Enrolled, and in no recording yet";
  return h("li.card.voice.voiced", { style: hue(speaker) },
    h("form", { onsubmit }, box, h("div.faint", null, heard)),
    h("div", null, h("div.row", null, samples.map(playing)), samples[0]?.text && h("div.quote", { dir: "auto" }, samples[0].text)),
    h("button.plain.faint", { "aria-label": `Erase ${speaker}`, onclick: () => erase(speaker) }, "Erase"),
  );
}

async function rename(speaker, box) {
  const name = spelled(box.value, speaker);
  if (!name || name == speaker) return (box.value = box.defaultValue);
  box.dataset.sent = true;
  try {
    await change("rename", { speaker, name });
  } catch (error) {
    if (error.status != 409) throw error;
    const text = h("p", null, `If ${speaker} is that person, merge the two. If not, choose another name.`);
    if (await ask(`There is a voice named ${name} already`, "Merge", text)) await change("merge", { speaker, into: name });
  }
}

async function erase(speaker) {
  const text = h("p", null, "Their voice, turns and words go from the library for good. The recordings' files stay as they are.");
  if (await ask(`Erase ${speaker}?`, "Erase", text)) await change("remove", { speaker });
}

async function suggest(section) {
  const pairs = await get("suggestions", { limit: SUGGESTED });
  const samples = await samplesOf(pairs.flatMap((pair) => [pair.speaker, pair.like]));
  const side = (name) =>
    h("span.row.voiced", { style: hue(name) }, h("bdi.name", null, name), samples.get(name)?.slice(0, 2).map(playing));
  const rows = pairs.map(({ speaker, like }) =>
    h("li.card.row", null,
      h("span.row.pair", null, side(speaker), h("span.faint", null, "and"), side(like)),
      h("button", { onclick: () => change("merge", { speaker, into: like }) }, "Same person"),
      h("button", { onclick: () => change("apart", { speaker, other: like }) }, "Two people"),
    ));
  if (rows.length) section.append(h("h2", null, "Could these be one person?"), h("ul", null, rows), h("h2", null, "All voices"));
}
