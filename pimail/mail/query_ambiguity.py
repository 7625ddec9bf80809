"""Rejects token sequences that parse, but that a user may have meant differently.

Each check looks at one token and its neighbours. Every error gives both unambiguous spellings.
"""

import re
from collections.abc import Sequence

from pimail.errors import UsageError
from pimail.mail.query_terms import SIZE_FIELDS, build_list_error, parse_size_unit
from pimail.mail.query_tokens import ADDRESS_FIELDS, OPERATORS, Token

# Words that resemble an operator, and that operator.
CONNECTIVES = {
    **dict.fromkeys(("or", "ou"), "OR"),
    **dict.fromkeys(("and", "et"), "AND"),
    **dict.fromkeys(("not", "non", "sauf", "except"), "NOT"),
}
# What follows the space in `2024 03 31`, `2024-03-31 12:00` or `2024 /03`.
DATE_CONTINUATION = re.compile(r"[-/]?\d\d?(?:[-/:h]\S*)?")
MIN_PLAUSIBLE_BYTES = 10_000  # a smaller size with no unit, before a word, has probably lost one


def merge_size_units(tokens: Sequence[Token]) -> list[Token]:
    """Return tokens with `larger:5` and a following `Mo` as one token."""
    merged: list[Token] = []
    for token in tokens:
        if not (merged and token.is_bare_word and _is_unitless_size(size := merged[-1])):
            merged.append(token)
        elif parse_size_unit(token.value.rstrip(".,;")):
            source, value = f"{size.source} {token.value}", size.value + token.value.rstrip(".,;")
            merged[-1] = Token(source, size.is_negated, size.field, value, "", "", False, "")
        elif token.value[0].isdigit() or int(re.split("[.,]", size.value)[0]) < MIN_PLAUSIBLE_BYTES:
            raise UsageError(
                f"{size.source} {token.source} could be one size, or a size in bytes and a word. "
                f"Write the size with its unit and no space, as in {size.field}:5M or "
                f"{size.field}:500b"
            )
        else:
            merged.append(token)
    return merged


def reject_ambiguous_tokens(tokens: Sequence[Token], *, strict: bool = False) -> None:
    """strict also rejects what is harmless in a search, but could change an erasure."""
    for index, token in enumerate(tokens):
        if token.error:
            raise UsageError(token.error)
        previous = tokens[index - 1] if index and not _opens_operand(tokens[index - 1]) else None
        following = next(iter(tokens[index + 1 : index + 2]), None)
        if following and following.bracket == ")":
            following = None
        if token.is_punctuation:
            _check_punctuation(token, previous, following, strict)
        elif token.is_bare_word and following:
            _check_connective(token, previous, following, strict)
        if following and following.is_bare_word:
            _check_continuation(token, following)


def _is_unitless_size(token: Token) -> bool:
    return token.field in SIZE_FIELDS and bool(
        re.fullmatch("[0-9]{1,13}([.,][0-9]+)?", token.value)
    )


def _opens_operand(token: Token) -> bool:
    return token.bracket == "(" or token.source in OPERATORS


def _check_punctuation(
    token: Token, previous: Token | None, following: Token | None, strict: bool
) -> None:
    if "*" in token.value:
        raise UsageError(f"{token.source}: a * may only end a word, as in factur*")
    if previous and following and previous.field in ADDRESS_FIELDS and token.value in ",;":
        raise build_list_error(
            f"{previous.source} {token.source} {following.source}", previous.field
        )
    if strict or token.value in ("|", "||"):
        raise UsageError(
            f"{token.source} is neither a word nor an operator. Write OR for either, and - with "
            "no space after it to exclude a term, or put the whole phrase in quotes."
        )


def _check_connective(token: Token, previous: Token | None, following: Token, strict: bool) -> None:
    operator = CONNECTIVES.get(token.value.lower())
    if operator is None or (previous is None and operator != "NOT"):
        return
    is_in_sentence = following.is_bare_word and (previous is None or previous.is_bare_word)
    if strict or operator == "OR" or token.value.isupper() or not is_in_sentence:
        raise UsageError(
            f"{token.source} could be an operator or a word. Write {operator} for the operator, "
            f"or '\"{token.source}\"' for the word."
        )


def _check_continuation(token: Token, following: Token) -> None:
    source = f"{token.source} {following.source}"
    is_address = token.field in ADDRESS_FIELDS or (token.is_bare_word and "@" in token.value)
    if is_address and not token.quote and token.value.endswith((",", ";")):
        if token.field or "@" in following.value:
            raise build_list_error(source, token.field)
    elif token.field in ("after", "before") and DATE_CONTINUATION.fullmatch(following.value):
        raise UsageError(
            f"{source} could be one date, or a date and a word. Write a day with no space and no "
            f"time, as in {token.field}:2024-03-31, or '\"{following.source}\"' for the word."
        )
