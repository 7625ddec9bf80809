"""A parsed query as an SQL condition on t_archive, from the fragments in sql/queries/search.sql.

A message matches a word when any of its pieces does, so the words of one query may stand in its
body and in different attachments. Header fields are tested on the archive's own columns.
"""

from collections.abc import Iterable
from datetime import date, datetime, time

from msgspec import Struct
from msgspec.structs import replace
from psycopg.sql import SQL, Composable, Composed

from pimail.errors import UsageError
from pimail.mail.literal_patterns import (
    build_address_pattern,
    build_extension_pattern,
    build_literal_pattern,
)
from pimail.mail.matching import get_domain_of_words, is_extension, pattern, tsquery
from pimail.mail.query import MatchPurpose
from pimail.mail.query_terms import parse_address
from pimail.mail.query_tokens import TEXT_FIELDS
from pimail.mail.query_tree import (
    AddressTerm,
    AllOf,
    AnyOf,
    Fact,
    Leaf,
    Not,
    Query,
    Words,
    has_date_term,
    leaves,
    list_folder_terms,
    required,
)
from pimail.store.database import Connection
from pimail.store.folder_terms import find_folder_ids
from pimail.store.mailboxes import find_mailbox
from pimail.store.queries import Queries

sql = Queries("search")


def fill(fragment: str, **values: object) -> Composed:
    """A fragment with its values quoted and its inner fragments in place."""
    return SQL(fragment).format(**values)


def all_of(conditions: Iterable[Composable]) -> Composed:
    return _joined(sql.both, [*conditions] or [SQL(sql.always)])


def get_index_dependency(leaf: Leaf) -> Fact | None:
    """The messages for which leaf may be false only because the index lacks their text."""
    if not isinstance(leaf, Words):
        return None
    if leaf.field in ("to", "cc"):  # the indexer stores their display names
        return Fact("is_queued")
    return None if leaf.field else Fact("is_unindexed")


def needs_index(query: Query) -> bool:
    return any(get_index_dependency(leaf) for leaf, _ in leaves(query))


def condition(db: Connection, query: Query, *, one_by_one: bool = False) -> Composable:
    return ConditionBuilder(db, one_by_one=one_by_one).build_condition(query)


class ConditionBuilder(Struct, frozen=True):
    db: Connection
    purpose: MatchPurpose = MatchPurpose.SEARCH
    one_by_one: bool = False  # read each message's words, which beats the index for a few messages
    any_date: bool = False  # for DESTROY, one matching date is enough
    any_folder: bool = False  # for DESTROY, one matching folder is enough
    ignore_unknown_names: bool = False  # a folder or mailbox that does not exist matches nothing

    def build_condition(self, query: Query) -> Composable:
        if self.purpose is MatchPurpose.SEARCH or not has_date_term(query):
            return self._quantify_folders(query)
        # One date stands for all date terms at a time: `after:A before:B` is a range.
        dated = AllOf(tuple(filter(has_date_term, required(query))))
        undated = AllOf(tuple(term for term in required(query) if not has_date_term(term)))
        if list_folder_terms(query):  # the folder terms are evaluated together
            dated, undated = AllOf(required(query)), AllOf(())
        needs_all = self.purpose is MatchPurpose.DESTROY and not self.any_date
        quantifier = sql.for_all_dates if needs_all else sql.for_any_date
        quantified = fill(quantifier, condition=self._quantify_folders(dated))
        return all_of([self._build_node(undated, True), quantified])

    def _quantify_folders(self, query: Query) -> Composable:
        """An erasure must select every folder of a message, and a hold must exclude every one."""
        matches = self._build_node(query, True)
        if self.any_folder or (coverage := self._build_folder_coverage(query, True)) is None:
            return matches
        all_covered = fill(sql.for_all_folders, condition=coverage)
        if self.purpose is MatchPurpose.DESTROY:
            return all_of([matches, all_covered])
        return _joined(sql.either, [matches, SQL(sql.unless).format(all_covered)])

    def _build_folder_coverage(self, query: Query, is_positive: bool) -> Composable | None:
        """Whether query selects (DESTROY) or excludes (PRESERVE) the message in one of its folders.

        None if the result is the same in every folder.
        """
        must_match = self.purpose.is_literal(is_positive)
        match query:
            case Fact("folder") if must_match:
                return self._build_fact(query, is_positive, sql.candidate_folder)
            case Not(term):
                return self._build_folder_coverage(term, not is_positive)
            case AllOf(terms) | AnyOf(terms):
                coverages = [self._build_folder_coverage(term, is_positive) for term in terms]
            case _:
                return None
        if not (conditions := [each for each in coverages if each is not None]):
            return None
        if isinstance(query, AllOf) == must_match:  # a conjunction: `folder:A folder:B` names both
            return _joined(sql.either, conditions)
        branches = []  # a disjunction: only a branch that applies to the message covers a folder
        for term, coverage in zip(terms, coverages, strict=True):
            applies = self._build_node(term, is_positive)
            applies = applies if must_match else SQL(sql.unless).format(applies)
            branches.append(applies if coverage is None else all_of([applies, coverage]))
        return _joined(sql.either, branches)

    def _build_node(self, query: Query, is_positive: bool) -> Composable:
        is_literal = self.purpose.is_literal(is_positive)
        match query:
            case AllOf(terms):
                return all_of(self._build_node(term, is_positive) for term in terms)
            case AnyOf(terms):
                return _joined(sql.either, (self._build_node(term, is_positive) for term in terms))
            case Not(term):
                return SQL(sql.unless).format(self._build_node(term, not is_positive))
            case Fact():
                return self._build_fact(query, is_positive)
            case AddressTerm():
                return _build_address_condition(query, is_literal)
            case Words(field=""):
                return self._build_text_condition(query, is_literal)
            case _:
                return _build_header_condition(query, is_literal)

    def _build_text_condition(self, term: Words, is_literal: bool) -> Composable:
        words = tsquery(replace(term, exact=True) if is_literal else term)
        indexed = fill(sql.words_by_reading if self.one_by_one else sql.words_by_index, words=words)
        if is_literal:
            regex = build_literal_pattern(term)
            indexed = fill(sql.literal_text, indexed=indexed, words=words, pattern=regex)
        address = None if term.prefix else parse_address(term.text)
        if not address or self.purpose is MatchPurpose.SEARCH:
            return indexed
        if is_literal and (self.purpose is MatchPurpose.PRESERVE or not address[0]):
            return indexed
        # The index has no Reply-To or Resent-To.
        in_header = _build_address_condition(AddressTerm("with", *address), is_literal)
        return _joined(sql.either, [indexed, in_header])

    def _build_fact(self, fact: Fact, is_positive: bool, fragment: str = "") -> Composable:
        value: object = fact.value
        if isinstance(value, date) and not isinstance(value, datetime):
            value = datetime.combine(value, time()).astimezone()
        try:
            if fact.name == "mailbox":
                value = find_mailbox(self.db, str(value))
            elif fact.name in ("folder", "folder_tree"):
                subfolders = fact.name != "folder" or self.purpose.covers_subfolders(is_positive)
                is_literal = self.purpose.is_literal(is_positive)
                value = find_folder_ids(
                    self.db, str(value), prefer_literal=is_literal, subfolders=subfolders
                )
                fragment = fragment or sql.folder
        except UsageError:
            if not self.ignore_unknown_names:
                raise
            return SQL(sql.never)
        column = sql.message_date if self.purpose is MatchPurpose.SEARCH else sql.quantified_date
        return fill(fragment or getattr(sql, fact.name), value=value, date=SQL(column))


def _joined(operator: str, conditions: Iterable[Composable]) -> Composed:
    return SQL("({})").format(SQL(f" {operator} ").join(conditions))


def _build_address_condition(term: AddressTerm, is_literal: bool) -> Composable:
    """Never tests a display name, which anyone can set to another's address."""
    is_with = term.field == "with"
    regex = build_address_pattern(
        term, subdomains=is_with and not term.local_part, tags=is_with and not is_literal
    )
    matches = fill(getattr(sql, f"address_{term.field}"), pattern=regex)
    if is_with and not term.prefix:
        return fill(sql.if_has_domain, domain=term.domain, condition=matches)
    return matches


def _build_header_condition(term: Words, is_literal: bool) -> Composable:
    is_address = not term.prefix and parse_address(term.text) is not None
    regex = build_literal_pattern(term) if is_literal or is_address else pattern(term)
    if term.field in TEXT_FIELDS:
        regex = build_extension_pattern(term.text) if is_extension(term) else regex
        return fill(getattr(sql, term.field), pattern=regex)
    in_address, in_name = getattr(sql, f"address_{term.field}"), getattr(sql, f"name_{term.field}")
    if not (domain := get_domain_of_words(term)):
        return _joined(sql.either, [fill(part, pattern=regex) for part in (in_address, in_name)])
    # A dotted word is a domain (example.org) or a local part (jean.martin), never a part of one.
    at_domain = build_address_pattern(AddressTerm("", "", domain), subdomains=not is_literal)
    if is_literal:
        local_part = build_address_pattern(AddressTerm("", term.text, "", prefix=True))
        return fill(in_address, pattern=f"{at_domain}|{local_part}")
    by_address = fill(in_address, pattern=f"{at_domain}|{regex}[^@]*@")
    return _joined(sql.either, [by_address, fill(in_name, pattern=regex)])
