"""Splits a query into tokens, after undoing what word processors and web pages do to text."""

import re
import unicodedata

from msgspec import Struct

from pimail.errors import UsageError
from pimail.mail.words import split_words

MAX_LENGTH = 20_000

ADDRESS_FIELDS = ("from", "to", "cc", "bcc", "with")
TEXT_FIELDS = ("subject", "filename")
FACT_FIELDS = ("mailbox", "folder", "after", "before", "larger", "smaller", "has", "is", "id")
FIELDS = (*ADDRESS_FIELDS, *TEXT_FIELDS, *FACT_FIELDS)
FIELD_PATTERN = f"(?i:{'|'.join(FIELDS)})"
OPERATORS = ("OR", "AND", "NOT")

HYPHENS = "\u2010\u2011\u2212\ufe63\uff0d"
LONG_DASHES = "\u2012\u2013\u2014\u2015\ufe58"  # autocorrection makes them from both - and --
DOUBLE_QUOTES = '"“”„«»'
OPENING_MARKS = "'‘’‚‹`´′″「『"  # quotes only where they start a value and have a closing mark
FULL_WIDTH_OFFSET = 0xFEE0

_CLOSING_MARKS = "'‘’›`´′″」』"
_TO_ASCII = {code + FULL_WIDTH_OFFSET: code for code in range(0x21, 0x7F)}
_TO_ASCII |= dict.fromkeys(map(ord, HYPHENS), ord("-"))
_INNER_DASH = re.compile(f"(?<=[^\\s(])[{LONG_DASHES}]|[{LONG_DASHES}](?!\\S)")
_TOKEN = re.compile(
    rf"""\ *+(?P<minus>-(?=\S))?
    (?:(?P<field>[A-Za-zÀ-ÿ]+(?>[-_][A-Za-z]+)*+(?=:(?!//))|{FIELD_PATTERN}\ (?=:)):)?
    (?: (?P<bracket>[()])
      | (?: "(?P<straight>[^"]*)" | [“„](?P<curly>[^“”]*)[“”] | «(?P<french>[^»]*)»
          | [{OPENING_MARKS}](?P<single>(?>[^{_CLOSING_MARKS}]|['’](?=\w))*+)
            [{_CLOSING_MARKS}](?!\w)
        )(?P<star>\*?)(?P<suffix>[\w@])?
      | (?P<unclosed>[{DOUBLE_QUOTES}‘‚‹])
      | (?P<bare>[^\s(){DOUBLE_QUOTES}]*) )""",
    re.VERBOSE,
)


class Token(Struct, frozen=True):
    source: str  # as typed, with its minus, field and quotes
    is_negated: bool
    field: str  # in lower case; it may be unknown
    value: str
    bracket: str
    quote: str  # "straight", "curly", "french", "single", or "" for a bare value
    has_star: bool  # a * follows the closing quote
    error: str  # why the token cannot be part of a query, or ""

    @property
    def is_bare_word(self) -> bool:
        """It has no minus, field, quote or bracket, and is no operator."""
        return self.source == self.value and self.source not in OPERATORS

    @property
    def is_punctuation(self) -> bool:
        return self.is_bare_word and not split_words(self.value)


def normalize_text(text: str) -> str:
    """Return text with ASCII spaces, dashes and forms, and without invisible characters."""
    if not text.isascii():
        visible = "".join(c for c in text if unicodedata.category(c) != "Cf")
        text = _INNER_DASH.sub("-", unicodedata.normalize("NFC", visible.translate(_TO_ASCII)))
    return " ".join(text.split())


def tokenize_query(text: str) -> list[Token]:
    if len(text) > MAX_LENGTH:
        raise UsageError(f"The query is longer than {MAX_LENGTH:,} characters.")
    text = normalize_text(text)
    for character in text:
        if unicodedata.category(character) in ("Cc", "Cs"):
            raise UsageError(
                f"The query contains U+{ord(character):04X}, a control character or a byte that "
                "is not valid in the terminal's encoding."
            )
    return [_build_token(match) for match in _TOKEN.finditer(text) if match[0]]


def starts_with_field(text: str) -> bool:
    return re.match(f"-?{FIELD_PATTERN}:", text) is not None


def _build_token(match: re.Match[str]) -> Token:
    quotes = ("straight", "curly", "french", "single")
    quote = next((name for name in quotes if match[name] is not None), "")
    source, field = match[0].strip(), (match["field"] or "").lower()
    value = (match[quote or "bare"] or "").strip()
    error = ""
    if match["unclosed"]:
        error = "The query's quotation marks do not pair up."
    elif match["suffix"]:
        error = f"{source}: a closing quotation mark needs a space after it."
    elif field.endswith(" "):
        error = f"{source}: write {field.strip()}:VALUE, with no space around the colon."
    elif quote not in ("", "straight") and not field and starts_with_field(value):
        error = (
            f"{source} could be a query or a phrase. Remove the quotation marks for a query, "
            'or use straight ones (") for a phrase.'
        )
    elif source[0] in LONG_DASHES:
        error = (
            f"{source} starts with a long dash (U+{ord(source[0]):04X}). "
            "Write - to exclude a term, or -- for an option."
        )
    elif source.startswith("--") and split_words(source):
        error = f"{source} is neither an option nor a search term."
    is_negated, has_star = bool(match["minus"]), bool(match["star"])
    return Token(source, is_negated, field, value, match["bracket"] or "", quote, has_star, error)
