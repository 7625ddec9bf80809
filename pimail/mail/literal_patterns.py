"""Regular expressions that match text as it was typed, and addresses as a whole.

Only letter case, Unicode encoding and typography may differ. Accents, word forms and separators
may not. Each expression means the same in Python and in PostgreSQL, in any locale.
"""

import re
import unicodedata

from pimail.mail.matching import LETTER, decode_label
from pimail.mail.query_terms import parse_address
from pimail.mail.query_tokens import FULL_WIDTH_OFFSET, HYPHENS, LONG_DASHES
from pimail.mail.query_tree import AddressTerm, Words

_INVISIBLE = "[\xad\u200b-\u200f\u2060\ufeff]*"
_WORD_CHARACTER = f"{LETTER}\u0300-\u036f"
_SPACE = "[ \t\r\n\f\xa0\u2000-\u200a\u202f\u3000]+"
_HYPHEN = f"\\-{HYPHENS}"
_APOSTROPHE = "'’‘ʼ"


def build_literal_pattern(term: Words) -> str:
    """Match term.text, unless it is part of a longer word, compound, number or address."""
    text = term.text
    address = None if term.prefix else parse_address(text)
    if address:
        body = f"{_spell_text(address[0])}@{_spell_domain(address[1])}"
    else:
        body = _INVISIBLE.join(map(_spell_character, text))
    is_dotted = " " not in text and ("@" in text or "." in text)
    # In a file name, a hyphen or an underscore stands for a space.
    joiners = "" if term.field == "filename" and not is_dotted else f"{_HYPHEN}_" + "." * is_dotted
    start = end = ""
    if re.match(f"[{LETTER}]", text[0]):
        before = joiners + f"+=%&{_APOSTROPHE}" * bool(address) + _number_joiners(text[0], joiners)
        start = f"(?:^|[^{_WORD_CHARACTER}{before}])" + (f"[{before}]*" if before else "")
    if re.match(f"[{LETTER}]", text[-1]) and not term.prefix:
        after = joiners + _number_joiners(text[-1], joiners)
        end = f"(?!{_INVISIBLE}{f'[{after}]?' if after else ''}[{_WORD_CHARACTER}])"
    return start + body + end


def build_extension_pattern(extension: str) -> str:
    return f"{_spell_text(extension)}$"


def build_address_pattern(
    term: AddressTerm, *, subdomains: bool = False, tags: bool = False
) -> str:
    """Match one whole address, however its domain is spelled (RFC 5890 §2.3.2.1).

    tags also accepts a subaddress (RFC 5233 §1) after term.local_part.
    """
    start = ""
    if term.local_part:
        start = f'^"?{_spell_text(term.local_part)}' + r"(?:\+[^@]*)?" * tags + '"?'
    if term.prefix:
        return f"{start}@{_spell_text(term.domain)}"
    return f"{start}@" + r"(?:[^@]*\.)?" * subdomains + _spell_domain(term.domain) + r"\.?$"


def _number_joiners(edge: str, joiners: str) -> str:
    """4471 is not in 4471.50 or in 2024/4471."""
    return ".,/" if joiners and edge.isdigit() else ""


def _spell_domain(domain: str) -> str:
    def spell_label(label: str) -> str:
        return _join_alternatives({_spell_text(label), _spell_text(decode_label(label))})

    return r"\.".join(map(spell_label, domain.split(".")))


def _spell_text(text: str) -> str:
    return "".join(map(_spell_character, text))


def _spell_character(character: str) -> str:
    if character == " ":
        return _SPACE
    if character == "-":
        return f"[{_HYPHEN}{LONG_DASHES}]"
    if character in _APOSTROPHE:
        return f"[{_APOSTROPHE}]"
    cases = {character, character.lower(), character.upper()}
    forms = cases | {unicodedata.normalize("NFD", case) for case in cases}
    if character.isascii():
        forms |= {chr(ord(case) + FULL_WIDTH_OFFSET) for case in cases}
    single = "".join(re.escape(form) for form in sorted(forms) if len(form) == 1)
    return _join_alternatives({f"[{single}]", *(re.escape(form) for form in forms if form[1:])})


def _join_alternatives(patterns: set[str]) -> str:
    return f"(?:{'|'.join(sorted(patterns))})" if len(patterns) > 1 else min(patterns)
