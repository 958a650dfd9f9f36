import shutil

from support.commands import kowairo
from support.examples import VOICES

from kowairo import adapt, prompts
from kowairo.adaptation.dictionaries import ENGLISH_PHONES


def test_all_are_in_the_dictionary_and_the_first_few_have_every_phone(lexicon):
    sentences = list(prompts(1000).values())
    assert len(set(sentences)) == 120
    assert {
        p for s in sentences[:6] for _, word in lexicon.spell(s) for p in word[0]
    } == ENGLISH_PHONES
    assert list(prompts(6).values()) == sentences[:6]


def test_the_folder_is_ready_for_adapt_however_few_are_recorded(tmp_path):
    clips = {
        clip.with_suffix(".txt").read_text().strip(): clip for clip in VOICES.glob("ben/*.ogg")
    }
    (tmp_path / "mine").write_text("\n".join(["Zxqv is no word.", "", *clips]))
    run = kowairo("prompts", "--text", tmp_path / "mine", "--out", tmp_path / "read")
    assert (run.status, "only 4" in run.err) == (0, True)
    for line in run.out.splitlines()[:3]:
        name, sentence = line.split(" ", 1)
        shutil.copy(clips[sentence], tmp_path / "read" / f"{name}.ogg")
    report = adapt(tmp_path / "read", tmp_path / "model", check=False)
    assert (report.utterances, report.left_out) == (3, [])


def test_it_writes_among_no_other_files(tmp_path):
    assert kowairo("prompts", "--count", 2, "--out", tmp_path).status == 0
    before = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert sorted(before) == ["001.txt", "002.txt"]
    for out in tmp_path, tmp_path / "001.txt":
        run = kowairo("prompts", "--out", out)
        assert (run.status, "not an empty folder" in run.err) == (2, True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == before
