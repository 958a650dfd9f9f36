"""Users' text, made safe to show."""

import re

_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """With escapes for what a terminal would obey, and for a name's bytes that are not UTF-8."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
