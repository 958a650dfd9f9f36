from pathlib import Path

import numpy as np
import pytest
from support.sounds import RATE, write

from kowairo.corpus import Utterance, read_source
from kowairo.corpus.transcripts import beside, with_transcripts

LABELS = {
    "words": "CAF\\303\\211\n\\'EM\n42",
    "timed": '0 10000 CAFÉ -3.5\n10000 20000 "\'EM" -12\n20000 30000 42 -1e3',
    "aligned": "0 10000 k -3.5 CAF\\303\\211\n10000 20000 a -2.0\n20000 30000 m -1.5 'EM -9.0\n"
    "30000 40000 f -4.25 '42'\n40000 40000 sp -0.1",
    "aligned, with no scores or times": "k CAFÉ\na\nm 'EM\nf '42'\nsp",
    "states": "0 10000 s2 -1.0 k -3.5 CAFÉ\n10000 20000 s3 -1.0\n20000 30000 s2 -1.0 a -2.0\n"
    "30000 40000 s2 -1.0 m -1.5 'EM\n40000 50000 s2 -1.0 f -2.0 '42'",
    "alternatives": "CAFÉ\n'EM\n42\n///\nCALF\nAIM",
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("pattern", ["*/zo\\303\\253.lab", "data\\zoë.rec"])
def test_a_master_label_file_gives_words(tmp_path, pattern, labels):
    (tmp_path / "a.mlf").write_text(f'#!MLF!#\n"{pattern}"\n{labels}\n.\n', "utf-8")
    (found,) = with_transcripts([Utterance("data/zoë.wav", Path())], tmp_path / "a.mlf")
    assert found.text == "CAFÉ 'EM 42"


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.lab", LABELS["aligned"]), ("a.txt", "CAFÉ 'EM\n42\n"), ("a.TXT", "0 46797 CAFÉ 'EM 42\n")],
)
def test_a_file_beside_the_recording_gives_words(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    assert beside(Utterance("a", tmp_path / "a.wav")).text == "CAFÉ 'EM 42"


def test_a_row_that_states_its_files_length_keeps_the_text_beside_it(tmp_path):
    write(tmp_path / "a.wav", np.zeros(round(3.2 * RATE), np.float32))
    (tmp_path / "a.txt").write_text("all of it")
    (tmp_path / "t.csv").write_text(
        "path,start,duration\na.wav,,3.2\na.wav,0,3\na.wav,,2\na.wav,1,"
    )
    texts = [beside(row).text for row in read_source(tmp_path / "t.csv")]
    assert texts == ["all of it", "all of it", None, None]
