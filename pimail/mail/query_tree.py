"""The nodes of a parsed query, and the functions that traverse them."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from typing import TypeAlias

from msgspec import Struct


class Words(Struct, frozen=True):
    """Words that follow each other: anywhere in a message, or in one header field."""

    text: str
    field: str = ""
    exact: bool = False  # it was quoted
    prefix: bool = False  # it ended in *


class AddressTerm(Struct, frozen=True):
    """An address in one header field. An empty local_part or domain matches any."""

    field: str
    local_part: str
    domain: str  # canonical, unless prefix is set
    prefix: bool = False  # domain is only the start of a domain


class Fact(Struct, frozen=True):
    """A test on what the archive knows about a message."""

    name: str
    value: str | int | date | None = None


class Not(Struct, frozen=True):
    term: "Query"


class AllOf(Struct, frozen=True):
    terms: tuple["Query", ...]  # none: every message


class AnyOf(Struct, frozen=True):
    terms: tuple["Query", ...]


Leaf: TypeAlias = Words | AddressTerm | Fact
Query: TypeAlias = Leaf | Not | AllOf | AnyOf


def required(query: Query) -> tuple[Query, ...]:
    """The terms that must all match."""
    return query.terms if isinstance(query, AllOf) else (query,)


def leaves(query: Query, is_positive: bool = True) -> Iterator[tuple[Leaf, bool]]:
    """Each simple term, and whether it is under an even number of negations."""
    if isinstance(query, Leaf):
        yield query, is_positive
    elif isinstance(query, Not):
        yield from leaves(query.term, not is_positive)
    else:
        for term in query.terms:
            yield from leaves(term, is_positive)


def wanted_words(query: Query, *fields: str) -> list[Words]:
    return [
        term
        for term, is_positive in leaves(query)
        if is_positive and isinstance(term, Words) and term.field in fields
    ]


def map_leaves(
    query: Query, replace_leaf: Callable[[Leaf, bool], Query], is_positive: bool = True
) -> Query:
    """Return query with each leaf replaced by replace_leaf(leaf, is_positive)."""
    if isinstance(query, Leaf):
        return replace_leaf(query, is_positive)
    if isinstance(query, Not):
        return Not(map_leaves(query.term, replace_leaf, not is_positive))
    return type(query)(tuple(map_leaves(term, replace_leaf, is_positive) for term in query.terms))


def combine_terms(operator: type[AllOf] | type[AnyOf], terms: Iterable[Query]) -> Query:
    """Join terms with operator, flattened, so that redundant brackets leave the same tree."""
    flattened: list[Query] = []
    for term in terms:
        flattened += term.terms if isinstance(term, operator) else [term]
    return flattened[0] if len(flattened) == 1 else operator(tuple(flattened))


def has_date_term(query: Query) -> bool:
    return any(isinstance(leaf, Fact) and isinstance(leaf.value, date) for leaf, _ in leaves(query))


def list_folder_terms(query: Query) -> list[tuple[str, bool]]:
    """The value of each folder: term, and whether the term is positive."""
    return [
        (str(leaf.value), is_positive)
        for leaf, is_positive in leaves(query)
        if isinstance(leaf, Fact) and leaf.name == "folder"
    ]


def has_selecting_term(query: Query, is_positive: bool = True) -> bool:
    """Whether every OR branch requires something of a message, other than an exclusion."""
    if isinstance(query, Leaf):
        return is_positive and query != Fact("folder", "*")
    if isinstance(query, Not):
        return has_selecting_term(query.term, not is_positive)
    results = [has_selecting_term(term, is_positive) for term in query.terms]
    return any(results) if isinstance(query, AllOf) == is_positive else all(results)
