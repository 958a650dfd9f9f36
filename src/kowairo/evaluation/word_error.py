"""Word error of a recogniser on transcribed speech."""

from collections import defaultdict
from collections.abc import Sequence

import jiwer

from kowairo.adaptation.lexicon import Lexicon
from kowairo.corpus import Utterance
from kowairo.runtime.progress import silent
from kowairo.transcription import Sphinx
from kowairo.transcription.recognition import segments


def words_of(text: str | None, lexicon: Lexicon) -> str:
    return " ".join(word for word, _ in lexicon.spell(text or "")).replace("-", " ")


def word_errors(recogniser: Sphinx, utterances: Sequence[Utterance]) -> list[int]:
    """For each utterance, whose text is as `words_of` gives it. Unusable audio says nothing."""
    heard = defaultdict(list)
    for index, segment in segments(utterances, recogniser, silent):
        heard[index].append(segment.text.casefold().replace("-", " "))
    recogniser.unload()
    found = (
        jiwer.process_words(u.text or "", " ".join(heard[i])) for i, u in enumerate(utterances)
    )
    return [each.substitutions + each.deletions + each.insertions for each in found]
