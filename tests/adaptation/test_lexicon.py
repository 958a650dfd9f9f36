import pytest
from support.htk import SMALL

from kowairo.adaptation.formats import open_model
from kowairo.errors import ModelError


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“Don’t,” she said—twice…", "don't she said twice"),
        ("<s> THE(2) Well-Behaved [noise] cat </s>", "the well behaved cat"),
        ("'Tis the boys' CAFÉ; R&D is 5%.", "'tis the boys' café r and d is 5 percent"),
        ("- a snake_case and/or -", "a snake case and or"),
    ],
)
def test_typed_text_becomes_words_of_the_dictionary(lexicon, text, words):
    spelled = lexicon.spell(text)
    assert " ".join(word for word, _ in spelled) == words
    assert all(pronunciations for _, pronunciations in spelled)


@pytest.mark.parametrize(
    ("numeral", "reading"),
    [
        ("42", "forty two"),
        ("1908,", "nineteen oh eight"),
        ("1,200", "one thousand two hundred"),
        ("3.5", "three point five"),
        ("29th", "twenty ninth"),
        ("007", "zero zero seven"),
    ],
)
def test_a_numeral_has_its_usual_readings(lexicon, numeral, reading):
    ((_, pronunciations),) = lexicon.spell(numeral)
    assert sum((lexicon.pronounce(word)[0] for word in reading.split()), ()) in pronunciations


def test_the_dictionary_of_a_user_adds_words(english, tmp_path):
    (tmp_path / "my.dict").write_bytes(
        "\ufeffKowairo  K OW W AY R OW\r\n\r\nKowairo(2)\tK OW\r\n".encode()
    )
    spelled = dict(english.lexicon(tmp_path / "my.dict").spell("kowairo the zxqv"))
    assert [len(word) for word in spelled.values()] == [2, 2, 0]


def test_a_phone_that_the_model_lacks_is_named(english, tmp_path):
    (tmp_path / "my.dict").write_text("unused AH0 N\n")
    with pytest.raises(ModelError, match=r"my\.dict: the word unused has the phone AH0"):
        english.lexicon(tmp_path / "my.dict")


def test_a_combining_mark_is_part_of_its_word(english, tmp_path):
    (tmp_path / "dict").write_text("पान P AA N\nपानी P AA N IY\nかき K AA K IY\n", "utf-8")
    spelled = english.lexicon(tmp_path / "dict").spell("“पानी”। पान-पानी पाना かぎ yes❤️")
    assert [(word, [len(p) for p in found]) for word, found in spelled] == [
        *[("पानी", [4]), ("पान", [3]), ("पानी", [4])],
        *[("पाना", []), ("かぎ", []), ("yes", [3])],
    ]


def test_octal_escapes_of_htk_in_words_phones_and_model_lists(tmp_path):
    (tmp_path / "hmmdefs").write_text(SMALL.replace('"a"', r'"\303\251"'))
    (tmp_path / "list").write_text(r"\303\274 \303\251")
    (tmp_path / "dict").write_text("CAF\\303\\211 b \\303\\251\n\\'EM ü é\n", "utf-8")
    lexicon = open_model(tmp_path / "hmmdefs", tmp_path / "list").lexicon(tmp_path / "dict")
    assert lexicon.spell("Café 'em") == [("café", [("b", "é")]), ("'em", [("ü", "é")])]
