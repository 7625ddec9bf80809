"""The data subjects of an erasure: the people that its query names by address or by field."""

from pimail.mail.query_terms import parse_address
from pimail.mail.query_tokens import ADDRESS_FIELDS
from pimail.mail.query_tree import (
    AddressTerm,
    AnyOf,
    Leaf,
    Query,
    Words,
    combine_terms,
    leaves,
    map_leaves,
)


def build_mention_query(query: Query) -> Query | None:
    """A query for any mail that names the same people, in any address header or in its text."""
    terms: list[Leaf] = []
    for term, is_positive in leaves(map_leaves(query, _convert_bare_address)):
        if is_positive and isinstance(term, AddressTerm):
            text = f"{term.local_part}@{term.domain}".strip("@")
            terms.append(AddressTerm("with", term.local_part, term.domain, term.prefix))
            terms.append(Words(text, exact=True, prefix=term.prefix))
        elif is_positive and isinstance(term, Words) and term.field in ADDRESS_FIELDS:
            terms.append(Words(term.text, exact=True, prefix=term.prefix))
    return combine_terms(AnyOf, dict.fromkeys(terms)) if terms else None


def list_subject_addresses(query: Query) -> list[str]:
    """Each address or @domain whose mail the query takes without any further condition."""
    query = map_leaves(query, _convert_bare_address)
    alternatives = query.terms if isinstance(query, AnyOf) else (query,)
    return sorted(
        {
            f"{term.local_part}@{term.domain}"
            for term in alternatives
            if isinstance(term, AddressTerm) and term.domain and not term.prefix
        }
    )


def _convert_bare_address(term: Leaf, _is_positive: bool) -> Leaf:
    """An address without a field names the same person as with:ADDRESS."""
    if isinstance(term, Words) and not (term.field or term.prefix):
        address = parse_address(term.text)
        if address and address[0]:
            return AddressTerm("with", *address)
    return term
