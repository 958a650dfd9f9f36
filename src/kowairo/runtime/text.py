"""Users' text, made safe to show, and the scripts that it may be in."""

import re

# Thai, Lao, Burmese, Chinese and Japanese, which are written without spaces
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef]")
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """With escapes for what a terminal would obey, and for a name's bytes that are not UTF-8."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
