import pytest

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
