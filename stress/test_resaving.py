"""A text file as people and their programs save it gives the clean result, or names the cause."""

import pytest
from support.examples import TALK

from kowairo import KowairoError
from kowairo.adaptation.formats import open_model
from kowairo.corpus import read_source
from kowairo.corpus.rttm import with_rttm
from kowairo.corpus.subtitles import SubtitleFile
from kowairo.corpus.transcripts import beside

FILES = {
    "a.csv": "path,speaker,start,end,text\na.wav,Zoë,0.5,2,one two\nb.wav,Ben,1,3,three\n",
    "a.tsv": "path\tspeaker\na.wav\tZoë\nb.wav\tBen\n",
    "wav.scp": "a a.wav\nb b.wav\n",
    "segments": "u a 0 1.5\nv b 1 2\n",
    "utt2spk": "u Zoë\nv Ben\n",
    "text": "u café au lait\nv two\n",
    "a.fileids": "a\nb\n",
    "a.transcription": "<s> café </s> (a)\n<s> two </s> (b)\n",
    "b.scp": "a.mfc\nb.mfc\n",
    "b.mlf": '#!MLF!#\n"*/a.lab"\ncafé\n.\n"*/b.lab"\ntwo\n.\n',
    "a.txt": "café au lait\nplease\n",
    "a.rttm": "SPEAKER talk 1 0 2.5 <NA> <NA> Zoë <NA> <NA>\n"
    "SPEAKER talk 1 3 1 <NA> <NA> Ben <NA> <NA>\n",
    "a.srt": "1\n00:00:01,000 --> 00:00:02,000\ncafé\n",
    "a.dict": "zoë Z OW IY\nkowairo K OW W AY R OW\n",
}
SAVINGS = {
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "an old Mac": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "spaces at the ends": lambda text: text.replace("\n", "  \n").encode(),
    "blank lines around": lambda text: f"\n{text}\n \n".encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
}
SHEETS = {
    "semicolons": lambda text: text.replace(",", ";").replace("0.5", "0,5"),
    "quoted": lambda text: "".join(
        f'"{row.replace(",", chr(34) + "," + chr(34))}"\n' for row in text.splitlines()
    ),
    "a title": lambda text: (
        "My recordings,,,,\n,,,,\n" + text.replace("path,speaker", "Path , SPEAKER")
    ),
    "empty columns": lambda text: text.replace("\n", ",,\n") + ",,,,,,\n",
    "a hint": lambda text: "sep=,\n" + text,
}


@pytest.fixture(scope="module")
def stock():
    return open_model(None)


@pytest.fixture
def read(tmp_path, stock):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, "utf-8")

    def read(name):
        file = tmp_path / name
        match file.suffix:
            case ".txt":
                return beside(*read_source(tmp_path / "a.wav"))
            case ".rttm":
                return with_rttm(read_source(TALK), file)
            case ".srt":
                return SubtitleFile.read(file).with_speakers(lambda *_: ["Zoë"]).split()
            case ".dict":
                return stock.lexicon(file).spell("Zoë kowairo")
        lists = {"a.transcription": "a.fileids", "b.mlf": "b.scp"}
        return read_source(tmp_path / lists.get(name, name if file.suffix else ""))

    return read


@pytest.mark.parametrize("name", FILES)
def test_any_text_file(read, tmp_path, name):
    clean = read(name)
    for saving, save in SAVINGS.items():
        (tmp_path / name).write_bytes(data := save(FILES[name]))
        if saving in ("UTF-16", "Windows-1252") and not data.isascii():
            with pytest.raises(KowairoError, match=f"{name}.*UTF-8"):
                read(name)
        else:
            assert read(name) == clean, saving


@pytest.mark.parametrize("saving", SHEETS)
def test_a_table_from_a_spreadsheet(read, tmp_path, saving):
    clean = read("a.csv")
    (tmp_path / "a.csv").write_text(SHEETS[saving](FILES["a.csv"]), "utf-8")
    assert read("a.csv") == clean
