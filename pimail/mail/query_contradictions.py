"""Rejects a query in which terms that must all match exclude each other."""

from datetime import date
from itertools import product

from pimail.errors import UsageError
from pimail.mail.query_format import format_query
from pimail.mail.query_tree import AddressTerm, AnyOf, Fact, Not, Query, required

_OPPOSITE_BOUNDS = {"after": "before", "before": "after"}


def reject_contradictions(
    query: Query, outer_terms: tuple[Query, ...] = (), *, allow_coauthors: bool = False
) -> None:
    """outer_terms must match together with query. allow_coauthors accepts two From addresses."""
    terms = tuple(term for term in required(query) if not isinstance(term, AnyOf))
    all_terms = tuple(dict.fromkeys(outer_terms + terms))
    for first, second in product(all_terms, repeat=2):
        if cause := _explain_conflict(first, second, allow_coauthors):
            raise UsageError(f"{format_query(first)} {format_query(second)} {cause}")
    for term in required(query):
        if isinstance(term, AnyOf):
            for alternative in term.terms:
                reject_contradictions(alternative, all_terms, allow_coauthors=allow_coauthors)
        elif isinstance(term, Not):
            reject_contradictions(term.term, allow_coauthors=allow_coauthors)


def _explain_conflict(first: Query, second: Query, allow_coauthors: bool) -> str | None:
    if isinstance(second, Not) and second.term == first:
        return "can never match: it requires and excludes the same term. Remove one of them."
    match _normalize_date_bound(first), _normalize_date_bound(second):
        case Fact("after", date() as start), Fact("before", date() as end) if start >= end:
            return (
                "can never match: after: includes its day, and before: does not. Write the "
                f"earlier date in after:, as in after:{end.year} before:{start.year + 1} for "
                "whole years, or join the terms with OR."
            )
        case Fact("larger", int(minimum)), Fact("smaller", int(maximum)) if minimum + 1 >= maximum:
            return (
                "can never match: no size is between them. Write the lower size in larger:, "
                "or join the terms with OR."
            )
        case Fact("id" | "message_id" | "mailbox" as name, value), Fact(other_name, other_value):
            if name == other_name and str(value).lower() != str(other_value).lower():
                return "can never match: a message has only one. Join the terms with OR."
        case AddressTerm("from") as author, AddressTerm("from") as other_author:
            if not allow_coauthors and _are_disjoint(author, other_author):
                return (
                    "matches only a message with both authors in its From. Write OR between "
                    "the terms for either sender, or AND for both."
                )
    return None


def _normalize_date_bound(term: Query) -> Query:
    """-after:DATE is before:DATE, and conversely."""
    match term:
        case Not(Fact(name, value)) if name in _OPPOSITE_BOUNDS:
            return Fact(_OPPOSITE_BOUNDS[name], value)
    return term


def _are_disjoint(first: AddressTerm, second: AddressTerm) -> bool:
    if first.local_part and second.local_part and first.local_part != second.local_part:
        return True
    return not (first.prefix or second.prefix) and first.domain != second.domain
