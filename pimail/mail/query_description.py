"""Describes a parsed query in plain words, so that the user can check how it was read."""

from pimail.mail.matching import get_domain_of_words, is_extension, is_stemmed
from pimail.mail.query import MatchPurpose
from pimail.mail.query_terms import parse_address
from pimail.mail.query_tree import (
    AddressTerm,
    AllOf,
    AnyOf,
    Fact,
    Not,
    Query,
    Words,
    has_date_term,
    list_folder_terms,
)
from pimail.text import size

_FIELD_LABELS = {
    "": "any text",
    "from": "From",
    "to": "To, Cc or Bcc",
    "cc": "Cc",
    "bcc": "Bcc",
    "with": "any address header",
    "subject": "the subject",
    "filename": "a file name",
}
_FACT_TEMPLATES = {
    "mailbox": "in the mailbox {}",
    "folder": 'in the folder "{}"',
    "after": "dated {:%Y-%m-%d} or later",
    "before": "dated before {:%Y-%m-%d}",
    "larger": "larger than {}",
    "smaller": "smaller than {}",
    "id": "the id is {}",
    "message_id": "the Message-ID is <{}>",
    "has_attachment": "has an attachment",
    "is_held": "held by the filter",
    "is_unindexed": "not fully indexed",
}
_DATE_RULES = {
    MatchPurpose.PRESERVE: "; where a message's dates conflict, any one of them is enough",
    MatchPurpose.DESTROY: "; where a message's dates conflict, all of them must match",
}
_FOLDER_RULES = {
    MatchPurpose.PRESERVE: "; a message is excluded only if all of its folders are",
    MatchPurpose.DESTROY: "; where a message is in several folders, all of them must match",
}


def describe_query(query: Query, purpose: MatchPurpose) -> str:
    date_rule = _DATE_RULES.get(purpose, "") if has_date_term(query) else ""
    tests_all_folders = any(purpose.is_literal(sign) for _, sign in list_folder_terms(query))
    folder_rule = _FOLDER_RULES[purpose] if tests_all_folders else ""
    return _describe_node(query, purpose, True) + date_rule + folder_rule


def _describe_node(query: Query, purpose: MatchPurpose, is_positive: bool) -> str:
    match query:
        case AllOf(()):
            return "every message"
        case AllOf(terms) | AnyOf(terms):
            operands = [_describe_node(term, purpose, is_positive) for term in terms]
            return (" AND " if isinstance(query, AllOf) else " OR ").join(
                f"[{operand}]" if isinstance(term, AllOf | AnyOf) else operand
                for term, operand in zip(terms, operands, strict=True)
            )
        case Not(term):
            return f"NOT [{_describe_node(term, purpose, not is_positive)}]"
        case Fact("folder", str(name)) if purpose.covers_subfolders(is_positive):
            return _FACT_TEMPLATES["folder"].format(name) + " or a subfolder"
        case Fact(name, value):
            is_size = name in ("larger", "smaller") and isinstance(value, int)
            return _FACT_TEMPLATES[name].format(size(int(str(value))) if is_size else value)
        case AddressTerm():
            operand = _describe_address(query, purpose.is_literal(is_positive))
        case _:
            operand = _describe_words(query, purpose.is_literal(is_positive))
    return f"{_FIELD_LABELS[query.field]} has {operand}"


def _describe_address(term: AddressTerm, is_literal: bool) -> str:
    address = f"{term.local_part}@{term.domain}"
    if term.prefix:
        return f"an address like {address}*"
    if not term.local_part:
        return f"an address at {term.domain}" + " or a subdomain" * (term.field == "with")
    has_tags = term.field == "with" and not is_literal and "+" not in term.local_part
    return f"the address {address}" + " (with any +tag)" * has_tags


def _describe_words(term: Words, is_literal: bool) -> str:
    if is_extension(term):
        return f'the extension "{term.text}"'
    if term.prefix:
        return f'words that start with "{term.text}"'
    if (address := parse_address(term.text)) and address[0]:
        return f"the address {term.text}"
    if domain := get_domain_of_words(term):
        if is_literal:
            return f"an address at {domain}, or the address {term.text}@ at any domain"
        return f'an address at {domain} or a subdomain, or the name "{term.text}"'
    if is_literal:
        return f'exactly "{term.text}"'
    return f'"{term.text}"' + " in any form" * (is_stemmed(term) and not term.field)
