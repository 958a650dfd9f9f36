from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kowairo.diarization.turns import Turn
from kowairo.recognisers.protocol import Word
from kowairo.transcription.attribution import Timeline, _cheapest


def timeline(*turns):
    return Timeline(Turn("", *turn) for turn in turns)


def said(text, start=0.0):
    return [Word(w, start + 0.3 * n, start + 0.3 * (n + 1)) for n, w in enumerate(text.split())]


@given(st.integers(0, 99))
def test_the_search_finds_the_cheapest_path(seed):
    rng = np.random.default_rng(seed)
    costs, changes = rng.random((5, 3)), rng.random(4)

    def total(path):
        return costs[range(5), path].sum() + changes[np.diff(path) != 0].sum()

    assert _cheapest(costs, changes) == list(min(product(range(3), repeat=5), key=total))


def test_a_border_that_is_a_word_off_moves_to_the_end_of_the_sentence():
    words = said("Is that so? Yes it is.")
    for border in 0.6, 0.9, 1.2:
        assert timeline((0, border, "a"), (border, 2, "b")).of_words(words) == [*"aaabbb"]


def test_a_word_that_starts_in_the_pause_before_it_is_the_next_speakers():
    words = [*said("so we left"), Word("then", 0.9, 3.2), *said("what happened", 3.2)]
    assert timeline((0, 2, "a"), (3, 4, "b")).of_words(words) == [*"aaabbb"]


def test_a_murmur_takes_no_word_but_an_answer_or_an_interruption_does():
    turns = timeline(
        (0, 1.8, "a"), (0.6, 0.9, "b"), (1.8, 2.1, "b"), (2.1, 3.3, "a"), (3.3, 9, "b")
    )
    words = said("We can go there by train. Yes. And then we could no wait a moment please.")
    assert turns.of_words(words) == [*"aaaaaabaaaabbbbb"]


def test_a_word_far_from_all_speech_is_nobodys():
    turns, words = timeline((0, 1, "a"), (20, 21, "b")), [*said("one.", 2), *said("two.", 15)]
    assert (turns.of_words(words), turns.of_words(words, 2)) == (["a", "b"], ["a", None])
    assert timeline().of_words(words) == [None, None]


def test_a_span_has_those_who_say_a_good_part_of_it():
    turns = timeline((0, 3, "a"), (2, 4, "a"), (4, 10, "b"), (6, 6.4, "c"))
    assert turns.of_span(1, 10) == ["b", "a"]
    assert turns.in_order(["b", "a"], 1) == ["a", "b"]
    assert turns.of_span(3.8, 9) == turns.of_span(11, 12, 2) == ["b"]
    assert turns.of_span(13, 14, 2) == []
