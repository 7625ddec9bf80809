"""The search syntax, read into a tree. docs/search.md is its manual.

Terms side by side must all match. OR binds tighter, as in Gmail: `a b OR c` is `a (b OR c)`.
Queries also choose what is erased, so a doubtful one is refused and never read more widely.
"""

from collections.abc import Sequence
from enum import Enum

from pimail.errors import UsageError
from pimail.mail.query_ambiguity import merge_size_units, reject_ambiguous_tokens
from pimail.mail.query_terms import parse_term
from pimail.mail.query_tokens import FIELDS, OPERATORS, Token, tokenize_query
from pimail.mail.query_tree import AllOf, AnyOf, Not, Query, combine_terms

MAX_DEPTH = 20


class MatchPurpose(Enum):
    """What the matches are for, which decides how a doubtful message is treated."""

    SEARCH = "search"  # also export and restore: word forms match, by the message's one date
    PRESERVE = "preserve"  # a legal hold: word forms match, and any one date is enough
    DESTROY = "destroy"  # an erasure or a hold's release: exact words, and every date must match

    def is_literal(self, is_positive: bool) -> bool:
        """Whether a term matches only as typed. An erasure errs narrow, and a hold errs wide."""
        return self is (MatchPurpose.DESTROY if is_positive else MatchPurpose.PRESERVE)

    def covers_subfolders(self, is_positive: bool) -> bool:
        """Whether folder: includes subfolders: in a hold, and in an exclusion of an erasure."""
        return self is (MatchPurpose.PRESERVE if is_positive else MatchPurpose.DESTROY)


def parse_query(text: str) -> Query:
    return parse_tokens(tokenize_query(text))


def parse_tokens(tokens: Sequence[Token], *, strict: bool = False) -> Query:
    if not tokens:
        return AllOf(())
    tokens = merge_size_units(tokens)
    reject_ambiguous_tokens(tokens, strict=strict)
    return _Parser(tokens).parse_group(field="", depth=0)


class _Parser:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens = list(reversed(tokens))

    def parse_group(self, field: str, depth: int) -> Query:
        terms: list[Query] = []
        while self._tokens and not self._next_is(")"):
            if self._tokens[-1].is_punctuation:
                self._tokens.pop()  # such as the dash in a pasted subject
                continue
            if terms:
                self._take("AND")
            terms.append(self._parse_alternatives(field, depth))
        if self._take(")") != (depth > 0):
            raise UsageError("The query's brackets do not pair up.")
        if not terms:
            raise UsageError("The query, or a pair of brackets in it, holds no word to look for.")
        return combine_terms(AllOf, terms)

    def _parse_alternatives(self, field: str, depth: int) -> Query:
        terms = [self._parse_operand(field, depth)]
        while self._take("OR"):
            terms.append(self._parse_operand(field, depth))
        return combine_terms(AnyOf, terms)

    def _parse_operand(self, field: str, depth: int) -> Query:
        is_negated = self._take("NOT")
        if not self._tokens or any(map(self._next_is, (*OPERATORS, ")"))):
            raise UsageError("OR and AND need a term on each side, and NOT needs one after it.")
        token = self._tokens.pop()
        field = token.field or field
        if field and field not in FIELDS:
            raise UsageError(
                f"There is no search field {field}:. Put it in quotes to look for that text, "
                f"or use one of {', '.join(f'{name}:' for name in FIELDS)}"
            )
        term: Query
        if token.bracket != "(":
            term = parse_term(field, token)
        elif depth < MAX_DEPTH:
            term = self.parse_group(field, depth + 1)
        else:
            raise UsageError(f"The query's brackets are nested more than {MAX_DEPTH} deep.")
        if is_negated == token.is_negated:
            return term
        return term.term if isinstance(term, Not) else Not(term)

    def _next_is(self, text: str) -> bool:
        return bool(self._tokens) and self._tokens[-1].source == text

    def _take(self, text: str) -> bool:
        if found := self._next_is(text):
            self._tokens.pop()
        return found
