"""Writes a parsed query as canonical text, which parse_query reads back to the same tree."""

from datetime import date

from pimail.mail.query_ambiguity import CONNECTIVES, DATE_CONTINUATION
from pimail.mail.query_terms import SIZE_FIELDS, SIZE_UNITS
from pimail.mail.query_tokens import OPENING_MARKS, tokenize_query
from pimail.mail.query_tree import AddressTerm, AllOf, AnyOf, Fact, Not, Query, Words


def format_query(query: Query) -> str:
    match query:
        case AllOf(terms):
            return _join_operands(terms, " ")
        case AnyOf(terms):
            return _join_operands(terms, " OR ")
        case Not(term):
            return f"-{_format_operand(term)}"
        case Words(text, field, exact, prefix):
            label = f"{field}:" if field else ""
            return label + (quote_value(text) if exact else text) + "*" * prefix
        case AddressTerm(field, local_part, domain, prefix):
            return f"{field}:{_quote_if_needed(f'{local_part}@{domain}')}{'*' * prefix}"
        case _:
            return _format_fact(query)


def quote_value(value: str) -> str:
    return f"«{value}»" if '"' in value else f'"{value}"'


def _join_operands(terms: tuple[Query, ...], separator: str) -> str:
    operands: list[str] = []
    for operand in map(_format_operand, terms):
        follows_date = operands and operands[-1].lstrip("-").startswith(("after:", "before:"))
        # Brackets keep a word from being read with its neighbour, and leave the tree as it is.
        if operand.lower() in CONNECTIVES or (
            follows_date and DATE_CONTINUATION.fullmatch(operand)
        ):
            operand = f"({operand})"
        operands.append(operand)
    return separator.join(operands)


def _format_operand(term: Query) -> str:
    text = format_query(term)
    return f"({text})" if isinstance(term, AllOf | AnyOf) else text


def _format_fact(fact: Fact) -> str:
    if fact.value is None:
        return fact.name.replace("_", ":")
    if isinstance(fact.value, date):
        return f"{fact.name}:{fact.value:%Y-%m-%d}"
    if fact.name in SIZE_FIELDS and isinstance(fact.value, int):
        unit = next(unit for unit in "gmkb" if not fact.value % SIZE_UNITS.get(unit, 1))
        return f"{fact.name}:{fact.value // SIZE_UNITS.get(unit, 1)}{unit.upper()}"
    if fact.name == "message_id":
        return f"id:{_quote_if_needed(f'<{fact.value}>')}"
    return f"{fact.name}:{_quote_if_needed(str(fact.value))}"


def _quote_if_needed(value: str) -> str:
    token = tokenize_query(f"field:{value}")[0]
    is_bare = token.value == value and value[0] not in OPENING_MARKS
    return value if is_bare else quote_value(value)
