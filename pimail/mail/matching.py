"""A query's words in the two forms that find them: a tsquery, and a regular expression.

The tsquery searches the index. The expression searches plain text, where there is no index:
header fields in PostgreSQL, and excerpts in Python. It means the same to both, in any locale.
"""

import re
from collections import defaultdict
from functools import cache
from itertools import chain, pairwise

from pimail.mail.query_terms import parse_address, parse_domain
from pimail.mail.query_tokens import ADDRESS_FIELDS
from pimail.mail.query_tree import AddressTerm, Words
from pimail.mail.words import ADDRESS, IGNORED, fold, lexeme, relatives, split_words

LETTER = "0-9A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u0dff\u1e00-\u1fff"  # of scripts written with spaces

_MARKS = f"[{IGNORED}]*"
_IS_LETTER = re.compile(f"[{LETTER}]")
# Letters that one character may spell together.
_UNIT = re.compile("oe|ae|ss|f[il]|.")


def get_domain_of_words(term: Words) -> str | None:
    """The canonical domain that a dotted word in an address field may stand for."""
    is_dotted = term.field in ADDRESS_FIELDS and not term.prefix and "." in term.text.strip(".")
    return parse_domain(term.text) if is_dotted and " " not in term.text else None


def is_extension(term: Words) -> bool:
    return term.field == "filename" and term.text.startswith(".") and not term.prefix


def decode_label(label: str) -> str:
    """The Unicode form of a domain's label, which is label itself unless it is punycode."""
    try:
        return label.encode()[4:].decode("punycode") if label.startswith("xn--") else label
    except UnicodeError:
        return label


def is_stemmed(term: Words) -> bool:
    return not (term.exact or term.prefix) and len(split_words(term.text)) == 1


def tsquery(term: Words) -> str:
    words = split_words(term.text)
    if not term.prefix and (address := parse_address(term.text)) and address[0]:
        return _build_address_tsquery(*address)
    if is_stemmed(term):
        return " | ".join(sorted(relatives(words[0])))
    star = ":*" if term.prefix else ""
    phrase = " <-> ".join(map(lexeme, words)) + star
    if term.exact or len(words) == 1:
        return phrase
    return f"{phrase} | {lexeme(''.join(words))}{star}"  # FA-117 also finds FA117


def _build_address_tsquery(local_part: str, domain: str) -> str:
    """The address as one lexeme where the index has such a lexeme, with its domain in any form."""
    domains = {domain, ".".join(map(decode_label, domain.split(".")))}
    return " | ".join(
        address if ADDRESS.fullmatch(address) else " <-> ".join(map(lexeme, split_words(address)))
        for address in sorted({fold(f"{local_part}@{spelling}") for spelling in domains})
    )


def loose_tsquery(term: Words | AddressTerm) -> str:
    """Matches whatever the term does in the indexed headers, and more. "" if nothing can.

    GIN answers it without reading any vector.
    """
    if isinstance(term, AddressTerm):
        labels = term.domain.split(".")[: -1 if term.prefix else None]
        return _join_invariant_words(term.local_part, labels)
    if domain := get_domain_of_words(term):
        return _join_invariant_words("", domain.split("."))
    if not term.field:
        return tsquery(term).replace("<->", "&")
    if not term.prefix and (address := parse_address(term.text)):
        return _join_invariant_words(address[0], address[1].split("."))
    words = [lexeme(word) for word in split_words(term.text)]
    if _takes_plural(term):
        return " | ".join(_numbers(words[0]))
    return " & ".join(words) + (":*" if term.prefix else "")


def _join_invariant_words(local_part: str, labels: list[str]) -> str:
    """Require the words of an address that are the same in each spelling of its domain."""
    invariant = [label for label in labels if label.isascii() and not label.startswith("xn--")]
    return " & ".join(map(lexeme, split_words(" ".join([local_part, *invariant]))))


def pattern(term: Words) -> str:
    """A regular expression for the term as whole words, in any case and with any accents."""
    words = [lexeme(word) for word in split_words(term.text)]
    if _takes_plural(term):
        body = f"(?:{'|'.join(map(spelling, _numbers(words[0])))})"
    else:
        body = spelling(words[0])
        for previous, word in pairwise(words):
            spaced = _IS_LETTER.match(previous[-1]) and _IS_LETTER.match(word)
            body += f"[^{LETTER}]{'+' if spaced else '*'}{spelling(word)}"
    start = f"(?:^|[^{LETTER}])" if _IS_LETTER.match(words[0]) else ""
    end = f"(?![{LETTER}])" if _IS_LETTER.match(words[-1][-1]) and not term.prefix else ""
    return f"{start}({body}){end}"


def spelling(folded: str) -> str:
    """A regular expression for every text that folds to this one."""

    def one(character: str) -> str:
        return f"[{re.escape(character)}{_spellings().get(character, '')}]{_MARKS}"

    def unit(letters: str) -> str:
        apart = "".join(map(one, letters))
        return f"(?:{apart}|[{_spellings()[letters]}])" if len(letters) > 1 else apart

    return "".join(map(unit, _UNIT.findall(folded)))


def _takes_plural(term: Words) -> bool:
    return term.field in ("subject", "filename") and is_stemmed(term) and term.text.isalpha()


def _numbers(word: str) -> list[str]:
    """A word's singular and plural, as far as French and English share a rule."""
    if len(word) <= 3:
        return [word]
    return [word, word[:-1]] if word[-1] in "sx" else [word, word + "s", word + "x"]


@cache
def _spellings() -> dict[str, str]:
    """Folded text -> the other characters that fold to it."""
    found: defaultdict[str, str] = defaultdict(str)
    codes = range(0x41, 0x590), range(0x1E00, 0x2000), range(0xFB00, 0xFB05), range(0xFF10, 0xFFA0)
    for character in map(chr, chain(*codes)):
        if (folded := fold(character)) != character:
            found[folded] += character
    return dict(found)
