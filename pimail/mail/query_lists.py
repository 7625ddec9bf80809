"""Rejects lists of terms or of ids, which the parser would read as terms that must all match."""

import re
from collections.abc import Sequence
from itertools import pairwise

from pimail.errors import UsageError
from pimail.mail.query_tokens import OPERATORS, Token

_SEPARATORS = (",", ";")
# Numbers with punctuation, or with the words that introduce or join ids: #2, 2-4, id 2, 2 to 4.
_ID_NOTATION = re.compile(
    r"(?:[\W\d_]|ids?|n[oº]?s?|messages?|msg|to|à|through|and|et|or)+", re.IGNORECASE
)


def reject_term_lists(tokens: Sequence[Token], *, include_words: bool) -> None:
    """Reject `with:a, with:b`. include_words also rejects `a, b`, which a search reads as prose."""
    for index, (token, following) in enumerate(pairwise(tokens)):
        if following.source in OPERATORS or following.bracket == ")":
            continue
        if token.is_punctuation and index:
            previous = tokens[index - 1]
            source = f"{previous.source} {token.source} {following.source}"
            has_fields = [bool(previous.field), bool(following.field)]
            is_list = include_words or (any if token.value in _SEPARATORS else all)(has_fields)
        else:
            source = f"{token.source} {following.source}"
            if token.quote:
                is_list = bool(token.field) and token.field == following.field
            else:
                is_list = include_words or bool(token.field or following.field)
            is_list &= token.value.endswith(_SEPARATORS)
            is_list |= include_words and following.source.startswith(_SEPARATORS)
            is_list |= include_words and _is_joined_word_list(token)
        if is_list:
            raise _build_error(source)
    if include_words and tokens and _is_joined_word_list(tokens[-1]):
        raise _build_error(tokens[-1].source)


def reject_id_notation(tokens: Sequence[Token]) -> None:
    """For commands that take ids: reject what resembles ids, but would be searched for as words."""
    unfielded = [token for token in tokens if token.field != "id"]
    text = " ".join(token.source for token in unfielded)
    if any(token.field or token.quote or token.bracket for token in unfielded):
        return
    if re.search(r"\d", text) and _ID_NOTATION.fullmatch(text):
        raise UsageError(
            f"{text} could be message ids or text to search for. Write each id in full, as in "
            f"id:2 OR id:3 OR id:4, or '\"{text}\"' for the text."
        )


def _is_joined_word_list(token: Token) -> bool:
    """`Martin,Dupont`, but not the number `1,500`."""
    is_words = not token.quote and token.field in ("", "subject", "filename")
    return is_words and re.search(r"[^\W\d][,;]\w|\w[,;][^\W\d]", token.value) is not None


def _build_error(source: str) -> UsageError:
    return UsageError(
        f"{source} looks like a list. Write OR between terms if either is enough, or only a space "
        "if all must match. For a phrase, write '\"the phrase\"'."
    )
