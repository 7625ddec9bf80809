"""Text matching for rules. It ignores letter case and accents, and takes linear time.

A pattern is tried on text that `fold` has prepared. A bad pattern raises ValueError at once.
"""

import re
import unicodedata
from collections.abc import Callable

import re2

Pattern = Callable[[bytes], bool | None]  # None: the text is too long to tell

# RE2 never backtracks, but its worst time is still the product of these two.
MAX_REGEX_STEPS = 3000
MAX_REGEX_TEXT = 1_000_000

_UNSEEN = re.compile("[\u0300-\u036f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]+")
# What people type in their place, for the characters that Unicode does not decompose.
_PLAIN_FORMS = {
    "œ": "oe", "æ": "ae", "ø": "o", "ł": "l", "đ": "d", "ı": "i",
    "’": "'", "‘": "'", "“": '"', "”": '"', "‐": "-", "–": "-", "—": "-",
}  # fmt: skip

_CLASS_OR_CHARACTER = re.compile(r"\[\^?\]?(?>\[:\w+:\]|\\.|[^\]\\])*+\]|\\.|[^\0-\x7f]")
_ESCAPE_OR_CHARACTER = re.compile(r"\\.|[^\0-\x7f]")
# RE2's own \w is ASCII, and its \pL takes over a thousand steps. These blocks hold the letters.
_WORD = r"\w\x{370}-\x{1fff}\x{3040}-\x{d7ff}"


def fold(text: str) -> bytes:
    """Lower case, without accents or invisible marks, each run of white space as one space."""
    return b" ".join(_plain(text).encode(errors="replace").split())


def containing(words: str) -> Pattern:
    wanted = fold(words)
    return lambda text: wanted in text


def wildcard(whole: str) -> Pattern:
    """Matches the whole text. `*` stands for any characters, and `?` for one."""
    wanted = fold(whole)
    if b"*" not in wanted and b"?" not in wanted:
        return wanted.__eq__
    expression = re2.escape(wanted).replace(rb"\*", b".*").replace(rb"\?", b".")
    compiled = _compile(expression)
    return lambda text: compiled.fullmatch(text) is not None


def regex(expression: str) -> Pattern:
    """Matches anywhere in the text's first MAX_REGEX_TEXT bytes."""
    plain = _CLASS_OR_CHARACTER.sub(_outside_class, unicodedata.normalize("NFC", expression))
    if r"\b" in plain and any(c.isalpha() and not c.isascii() for c in plain):
        raise ValueError(r"\b sees only Latin letters. Use (^|\W) and (\W|$) in its place")
    compiled = _compile(plain.encode())

    def search(text: bytes) -> bool | None:
        match = compiled.search(text[:MAX_REGEX_TEXT])
        if len(text) <= MAX_REGEX_TEXT:
            return match is not None
        # At the limit, $ and \b would match although the text goes on.
        return True if match and match.end() < MAX_REGEX_TEXT else None

    return search


def _plain(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = _UNSEEN.sub("", unicodedata.normalize("NFKD", text).casefold())
    for character, plain in _PLAIN_FORMS.items():
        text = text.replace(character, plain)
    return text


def _outside_class(token: re.Match[str]) -> str:
    if token[0].startswith("["):
        return _ESCAPE_OR_CHARACTER.sub(_inside_class, token[0])
    if token[0].startswith("\\"):
        return {r"\w": f"[{_WORD}]", r"\W": f"[^{_WORD}]"}.get(token[0], token[0])
    return f"(?:{_inside_class(token)})"


def _inside_class(token: re.Match[str]) -> str:
    if token[0].startswith("\\"):
        return _WORD if token[0] == r"\w" else token[0]
    return str(re2.escape(_plain(token[0])))


def _compile(expression: bytes) -> re2._Regexp:
    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    options.never_capture = True
    try:
        compiled = re2.compile(expression, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        if cause.startswith(("invalid perl operator", "invalid escape", "invalid named")):
            cause += ". RE2 has no look-around and no back-references"
        raise ValueError(cause) from None
    if compiled.programsize > MAX_REGEX_STEPS:
        raise ValueError("it is too large to run quickly. Split it, or repeat less")
    return compiled
