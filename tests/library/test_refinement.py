import numpy as np
import pytest
from support.commands import kowairo
from support.examples import CLIPS, VOICES, samples_of

from kowairo import MCE, PaperRecipe, SpeakerLibrary, evaluate
from kowairo.corpus import read_source
from kowairo.errors import LibraryError
from kowairo.library.speaker_library import identifier_of
from kowairo.runtime.progress import silent

HARD = MCE(crop=3, held_out=0.5)  # crops so short that even these voices are confused


def evidence(library):
    weighed = identifier_of(library).weigh(read_source(CLIPS), silent)
    return np.array([(found.llrs, found.ranking) for _, found in weighed]).swapaxes(0, 1)


@pytest.fixture(params=["default", PaperRecipe("diag", 1)], ids=["default", "paper"])
def team(request, tmp_path):
    with SpeakerLibrary(tmp_path / "team.kowairo", request.param) as library:
        library.enroll_all(VOICES)
        yield library


def test_refining_changes_the_order_alone_and_any_change_drops_it(team):
    before = evidence(team)
    outcome = team.refine(HARD)
    assert outcome.epochs > 0
    assert outcome.errors_after <= outcome.errors_before
    llrs, refined = evidence(team)
    assert np.allclose(llrs, before[0], atol=1e-4)
    assert not np.allclose(refined, before[1], atol=1e-4)
    assert refined.argmax(axis=1)[:6].tolist() == [0, 0, 1, 1, 2, 2]
    team.remove("chiyo")
    llrs, ranking = evidence(team)
    assert np.allclose(llrs, before[0, :, :2], atol=1e-4)
    assert np.ptp(ranking / before[1, :, :2]) < 1e-2


def test_an_interrupted_refinement_leaves_the_file_as_it_was(team, tmp_path):
    def interrupt(stage, done, total):
        if stage == "Training":
            raise KeyboardInterrupt

    before = (tmp_path / "team.kowairo").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        team.refine(HARD, progress=interrupt)
    assert (tmp_path / "team.kowairo").read_bytes() == before


def test_the_command_reports_held_out_error(team, tmp_path):
    run = kowairo("speakers", "refine", tmp_path / "team.kowairo", "--format", "jsonl")
    assert run.status == 0
    assert run.lines[0]["error_after"] <= run.lines[0]["error_before"] < 0.2
    assert "Held-out error" in run.err


def test_one_speaker_cannot_be_refined(team):
    team.remove("ada", "ben")
    with pytest.raises(LibraryError, match="takes 2 to 1000 speakers"):
        team.refine()


def test_a_correction_adds_what_it_was_trained_to(library, rng):
    band = library.recipe.bands[0]
    summary = band.summarise(band.rows(library.recipe.analyse(samples_of(CLIPS / "ada-1.ogg"))))
    row, model = band.standardised(summary), band.train(summary)
    change = 0.05 * row / np.linalg.norm(row)
    before, after = band.llrs([summary], [band.bank([model, band.corrected(model, change)])])[0]
    assert after - before == pytest.approx(row @ change, rel=0.2)


def test_mce_makes_fewer_errors_on_real_readers(corpora):
    enroll, test = (read_source(corpora / "reading" / part) for part in ("enroll", "test"))
    readers = sorted({utterance.speaker for utterance in test})[:16]
    with SpeakerLibrary(recipe=PaperRecipe("diag", 2)) as library:
        library.enroll_all([u for u in enroll if u.speaker in readers][::2])
        test = [u for u in test if u.speaker in readers]
        before = evaluate(library, test).error.errors
        library.refine()
        assert evaluate(library, test).error.errors < 0.85 * before
