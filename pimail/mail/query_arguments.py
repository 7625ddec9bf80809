"""Turns command-line arguments into the canonical text of a query.

The shell removes quotes, so an argument with spaces is either one term (from:"Jean Martin") or a
whole query ('invoice from:acme'). It is a query only if it contains query syntax, or if it is the
only argument and has no field. An argument that could be either is rejected.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile

from pimail.errors import UsageError
from pimail.mail.query import parse_query, parse_tokens
from pimail.mail.query_ambiguity import CONNECTIVES
from pimail.mail.query_contradictions import reject_contradictions
from pimail.mail.query_format import format_query
from pimail.mail.query_lists import reject_id_notation, reject_term_lists
from pimail.mail.query_terms import parse_address, parse_domain
from pimail.mail.query_tokens import (
    ADDRESS_FIELDS,
    DOUBLE_QUOTES,
    FIELD_PATTERN,
    FIELDS,
    LONG_DASHES,
    OPENING_MARKS,
    OPERATORS,
    TEXT_FIELDS,
    Token,
    normalize_text,
    tokenize_query,
)

_PHRASE_FIELDS = (*ADDRESS_FIELDS, *TEXT_FIELDS, "folder")  # their values can contain spaces
_ARGUMENT = re.compile(rf"((?:-?\()*-?)(?:({FIELD_PATTERN}):(?!//))?(.*)")
_ID_LIST = re.compile(r"[\d, ]+")
# What other programs take as options. A cluster is made of the usual flags, as in -rf.
_FOREIGN_OPTION = re.compile(
    r"[a-z]|[fnqrvy]{2,4}|yes|no|force|all|help|verbose|quiet|dry-?run|confirm|no-\w+|apply"
)


def build_query_text(
    arguments: Sequence[str],
    option_names: Collection[str] = (),
    *,
    strict: bool = False,
    takes_ids: bool = False,
    ignore_connectives: bool = False,
) -> str:
    """Return the canonical text of the query in arguments, or raise UsageError.

    option_names are the command's options, without dashes. strict is for commands that destroy.
    takes_ids is for holds and erasures, where numbers may be ids and commas may form a list.
    ignore_connectives drops words such as "or" from a query in natural language.
    """
    fragments = [normalize_text(argument) for argument in arguments]
    if len(fragments) > 1 and "" in fragments:
        raise UsageError(
            f"Argument {fragments.index('') + 1} of the query is empty. Is a shell variable unset?"
        )
    is_id_list = _ID_LIST.fullmatch(" ".join(fragments))
    if not is_id_list:
        if takes_ids:
            reject_id_notation(tokenize_query(" ".join(fragments)))
        fragments = [_restore_quotes(one, len(fragments) == 1, strict) for one in fragments]
    tokens = tokenize_query(" ".join(fragments))
    _reject_options(tokens, option_names)
    if ignore_connectives:
        tokens = [t for t in tokens if not (t.is_bare_word and t.value.lower() in CONNECTIVES)]
    query = parse_tokens(tokens, strict=strict and not is_id_list)
    _reject_implicit_groups(fragments)
    if not is_id_list and not ignore_connectives:
        reject_term_lists(tokens, include_words=takes_ids)
    reject_contradictions(query, allow_coauthors=any(token.source == "AND" for token in tokens))
    text = format_query(query)
    if _ID_LIST.fullmatch(text) and not is_id_list:
        text = f"({text})"  # legal-hold reads bare numbers as ids
    if parse_query(text) != query:
        raise UsageError(f"The query {text} is ambiguous. Put its punctuation in quotes.")
    return text


def _reject_options(tokens: Sequence[Token], option_names: Collection[str]) -> None:
    for token in tokens:
        if not token.is_negated or token.field or token.quote:
            continue
        name = token.value.lower().partition("=")[0]
        if name in option_names or _FOREIGN_OPTION.fullmatch(name):
            suggestion = f" Did you mean --{name}?" if name in option_names else ""
            raise UsageError(
                f"No such option: {token.source} is an unknown option.{suggestion} "
                f"To exclude that word, write: NOT {token.value}"
            )


def _restore_quotes(argument: str, is_only_argument: bool, strict: bool) -> str:
    """Return argument as query text, with the quotes that the shell removed from one term."""
    match = _ARGUMENT.fullmatch(argument)
    assert match  # every group is optional
    opening, field, remainder = match[1], (match[2] or "").lower(), match[3]
    value = remainder
    while value.endswith(")") and value.count(")") > value.count("("):
        value = value[:-1].rstrip()
    if " " not in value and not (field and "(" in value):
        return argument
    if not _could_be_one_term(field, value):
        _reject_split_phrase(tokenize_query(argument), strict)
        return argument
    label = f"{field}:" if field else ""
    term = f'{opening}{label}"{value}"{remainder[len(value) :]}'
    tokens = tokenize_query(value)
    has_operator = any(
        token.source in OPERATORS
        or (field in ADDRESS_FIELDS and CONNECTIVES.get(token.source.lower()) == "OR")
        for token in tokens[1:]
    )
    exclusions = [
        token.value for token in tokens[1:] if token.is_negated and token.value.strip("-")
    ]
    is_bracketed = "(" in opening and value != remainder
    if not field:
        if has_operator or exclusions or is_bracketed or tokens[0].source == "NOT":
            return argument
        is_ambiguous, is_query = strict and is_only_argument, is_only_argument
    else:
        is_query = bool(exclusions)
        is_ambiguous = has_operator or is_bracketed or any(word[0].isdigit() for word in exclusions)
        is_ambiguous |= is_query and strict and not is_only_argument
    if is_ambiguous:
        raise UsageError(
            f"The argument '{argument}' could be one phrase or several terms. "
            f"Write '{term}' for the phrase, or give each term as its own argument."
        )
    if is_query:
        _reject_split_phrase(tokenize_query(argument), strict)
    return argument if is_query else term


def _could_be_one_term(field: str, value: str) -> bool:
    if (field and field not in _PHRASE_FIELDS) or value[0] in f" ({OPENING_MARKS}{LONG_DASHES}":
        return False
    if re.search(f"[{DOUBLE_QUOTES}]|\\*.|(?:^| )--\\w", value):
        return False
    if value.count("(") != value.count(")"):
        return False
    first_word = value.partition(" ")[0]
    if field in ADDRESS_FIELDS and "<" not in value and _is_whole_address(field, first_word):
        return False
    tokens = tokenize_query(value)[bool(field) :]
    return not any(
        token.field.strip() in FIELDS
        or (token.field and token.value)
        or (token.quote and not field)
        for token in tokens
    )


def _is_whole_address(field: str, value: str) -> bool:
    return bool(parse_address(value) or (field == "with" and parse_domain(value)))


def _reject_split_phrase(tokens: Sequence[Token], strict: bool) -> None:
    """Reject `from:Jean Martin` and `subject:(no subject)` in a query that is one argument.

    Without strict, only `from:Jean Martin OR from:Paul` is rejected, where OR would split the name.
    """
    for index, (token, following) in enumerate(pairwise(tokens)):
        alternative = tokens[index + 2 : index + 4]
        is_split_by_or = [one.field or one.source for one in alternative] == ["OR", token.field]
        if not (strict or is_split_by_or):
            continue
        if token.field in _PHRASE_FIELDS and token.bracket == "(":
            group = list(takewhile(lambda inner: inner.bracket != ")", tokens[index + 1 :]))
            if all(inner.is_bare_word for inner in group):
                words = [inner.source for inner in group]
                raise UsageError(
                    f"The brackets in {token.source}{' '.join(words)}) could be text or a group. "
                    f"Put the phrase in quotes, or write {token.field}: before each word."
                )
        if token.field not in _PHRASE_FIELDS or token.quote or not token.value:
            continue
        is_address = token.field in ADDRESS_FIELDS and _is_whole_address(token.field, token.value)
        if following.is_bare_word and following.value not in CONNECTIVES and not is_address:
            phrase = f'{token.field}:"{token.value} {following.value}"'
            raise UsageError(
                f"{token.source} {following.source} could be one phrase or two terms. "
                f"Write {phrase} for the phrase, or {token.source} AND {following.source}"
            )


def _reject_implicit_groups(fragments: Sequence[str]) -> None:
    """Reject `'a:1 b:2' OR c`, where OR takes either the whole argument or its last term."""
    for index, fragment in enumerate(fragments):
        neighbours = fragments[max(index - 1, 0) : index + 2]
        if " " not in fragment or not {"OR", "NOT"}.intersection(neighbours):
            continue
        bracketed = [*fragments[:index], f"({fragment})", *fragments[index + 1 :]]
        is_ambiguous = False
        with suppress(UsageError):  # the fragment is no query by itself
            is_ambiguous = parse_query(" ".join(bracketed)) != parse_query(" ".join(fragments))
        if is_ambiguous:
            raise UsageError(
                f"The operator next to '{fragment}' could apply to all of it or to one term. "
                f"Write '({fragment})' for all of it, or give each term as its own argument."
            )
