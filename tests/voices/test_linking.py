import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kowairo.voices.embeddings import unit
from kowairo.voices.linking import Linker, Voiceprint


def print_near(centre, rng, heard=True):
    supervector, embedding = np.split(centre + 0.6 * rng.normal(size=len(centre)), [752])
    return Voiceprint(10.0, 10 * unit(supervector), np.empty(0)).heard(embedding if heard else None)


@given(st.integers(0, 999))
def test_a_linker_that_has_grown_is_the_one_made_at_once(seed):
    rng = np.random.default_rng(seed)
    centres, grown, sums = rng.normal(size=(12, 944)), Linker({}), {}
    for voice in rng.integers(12, size=30).tolist():
        own = print_near(centres[voice], rng, rng.random() < 0.6)
        grown.add(voice, Voiceprint.unpacked(own.packed))
        sums[voice] = sums[voice] + own if voice in sums else own
    speakers = [print_near(centres[n], rng, n % 2) for n in range(4)]
    np.testing.assert_allclose(grown.odds(speakers), Linker(sums).odds(speakers), atol=1e-3)


@given(st.integers(0, 999), st.booleans())
def test_speakers_get_their_voices_and_strangers_none_among_many(seed, heard):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(300, 944))
    linker = Linker({n: print_near(centre, rng) for n, centre in enumerate(centres[:-1])})
    speakers = [print_near(centres[n], rng, heard) for n in (7, 299, 120)]
    assert linker.link([*speakers, None]) == [7, None, 120, None]
