"""Text that came from outside, made safe for the place where it goes; and small wording aids."""

import json
import re
from contextlib import suppress

import msgspec

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Controls, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The rest of Unicode's Bidi_Control (UAX #9), and the deprecated format controls. Mail may need
# the marks, so printable() keeps them.
_BIDI_MARKS = re.compile("[\u061c\u200e\u200f\u206a-\u206f]")
_NOT_ASCII_TEXT = re.compile("[^\0-\x7e]+")


def storable(text: str) -> str:
    """Replace what PostgreSQL's text cannot hold."""
    with suppress(UnicodeEncodeError):  # on a long text, this test is ten times as fast
        if b"\0" not in text.encode():
            return text
    return _UNSTORABLE.sub("\ufffd", text)


def printable(text: str, keep: str = "") -> str:
    """Replace what a terminal or a log reader would obey instead of showing."""
    if text.isprintable():
        return text

    def replace(match: re.Match[str]) -> str:
        if match[0] in keep:
            return match[0]
        return " " if match[0].isspace() else "\ufffd"

    return _UNPRINTABLE.sub(replace, text)


def remove_bidi_marks(text: str) -> str:
    return _BIDI_MARKS.sub("", text)


def sanitize_output(text: str, keep: str = "") -> str:
    """Return text without any control character except those in keep, for a terminal or a log."""
    return text if text.isprintable() else remove_bidi_marks(printable(text, keep))


def encode_json(value: object, *, indent: bool = False) -> bytes:
    """Encode value as UTF-8 JSON, with every control and invisible character escaped.

    RFC 8259 §7 requires escapes only below U+0020, and terminals also interpret C1 and bidi.
    """

    def escape(match: re.Match[str]) -> str:
        if match[0].isprintable():
            return match[0]
        return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in match[0])

    encoded = msgspec.json.encode(value)
    text = (msgspec.json.format(encoded) if indent else encoded).decode()
    return _NOT_ASCII_TEXT.sub(escape, text).encode()


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(octets: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if octets < 1000:
            return f"{octets:.3g} {unit}"
        octets /= 1000
    return f"{octets:,.1f} TB"
