"""Finds the messages that match a query: all of them, or one page, newest first.

No single plan is fast for both rare and common words, and PostgreSQL's statistics cannot tell
them apart. So a page tries five in turn, each with a bounded cost before the next:

1. read the newest messages, and more of them if at that rate they will soon fill the page;
2. read the messages that have all of the query's rarer words;
3. read far more of the newest, since the index would list too many;
4. read those that have all the words of a phrase, until the page is full;
5. intersect what the index lists for each word.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace
from psycopg.sql import Composable, Composed

from pimail.mail.matching import loose_tsquery, tsquery
from pimail.mail.query import MatchPurpose
from pimail.mail.query_tree import (
    AddressTerm,
    AllOf,
    AnyOf,
    Fact,
    Leaf,
    Query,
    Words,
    combine_terms,
    has_date_term,
    leaves,
    list_folder_terms,
    map_leaves,
    required,
)
from pimail.store.conditions import (
    ConditionBuilder,
    all_of,
    condition,
    fill,
    get_index_dependency,
    needs_index,
    sql,
)
from pimail.store.database import Connection

WINDOW = 15  # pages' worth of the newest messages are read first
MAX_WINDOW = 3000
WIDER, WIDEST = 3, 50  # windows
FEW = 20_000  # matches, up to which a word counts as rare: listing 30 costs as much as reading one

Position = tuple[datetime, int]  # the date and id of a page's last message


class Row(Struct, frozen=True):
    id: int
    date: datetime
    mailbox: str
    sender: str
    sender_name: str
    subject: str
    size: int
    held: bool
    attachments: list[str]


class MatchResult(Struct, frozen=True):
    ids: list[int]  # in the order of archiving
    unindexed_ids: list[int]  # undecided: text that the index lacks could change the result
    unsupported_ids: list[int]  # those of unindexed_ids that no further indexing will decide
    date_conflict_ids: list[int]  # DESTROY only: they match by some of their dates, not by all
    folder_conflict_ids: list[int]  # DESTROY only: they are also in a folder that does not match

    @property
    def pending_count(self) -> int:
        """The undecided messages that further indexing can decide."""
        return len(self.unindexed_ids) - len(self.unsupported_ids)


class Passage(Struct, frozen=True):
    file: str | None  # None for the message's own text
    inside: str
    terms: int  # how many of the query's terms it holds
    text: str


@contextmanager
def searching(db: Connection) -> Iterator[None]:
    with db.transaction():
        db.execute(sql.tune)
        yield


def all_matches(db: Connection, query: Query) -> list[int]:
    with searching(db):
        return _ids(db, fill(sql.all_ids, condition=condition(db, query)))


def match_query(
    db: Connection,
    query: Query,
    purpose: MatchPurpose,
    *,
    among_ids: Sequence[int] | None = None,
    copies: bool = False,
) -> MatchResult:
    """Evaluate query for purpose, on the whole archive or only on among_ids.

    With copies, only the filed copies of forwards are evaluated. They are never indexed, so the
    result has those that match whatever their text is.
    """
    builder = ConditionBuilder(
        db,
        purpose,
        one_by_one=among_ids is not None and len(among_ids) <= MAX_WINDOW,
        ignore_unknown_names=among_ids is not None,
    )
    scope = [] if among_ids is None else [fill(sql.among, ids=list(among_ids))]

    def select_ids(*terms: Query, any_date: bool = False, any_folder: bool = False) -> list[int]:
        tree = combine_terms(AllOf, terms)
        relaxed_builder = replace(builder, any_date=any_date, any_folder=any_folder)
        test = all_of([*scope, relaxed_builder.build_condition(tree)])
        return _ids(db, fill(sql.all_copy_ids if copies else sql.all_ids, condition=test))

    certain = _assume_text_matches(query, in_positive_terms=False, copies=copies)
    possible = _assume_text_matches(query, in_positive_terms=True, copies=copies)
    unindexed = AllOf(()) if copies else Fact("is_unindexed")
    undecided: set[int] = set()
    unsupported: set[int] = set()
    conflicting: set[int] = set()
    in_other_folders: set[int] = set()
    with searching(db):
        # Before the matches, so that a message that is indexed in between is in either list.
        if needs_index(query) and (undecided := set(select_ids(unindexed, possible))):
            undecided -= set(select_ids(unindexed, certain))
            unsupported = set() if copies else undecided - set(_ids(db, fill(sql.pending_ids)))
        ids = select_ids(certain if copies or purpose is MatchPurpose.DESTROY else query)
        if purpose is MatchPurpose.DESTROY and has_date_term(query):
            conflicting = set(select_ids(certain, any_date=True)) - set(ids) - undecided
        if purpose is MatchPurpose.DESTROY and list_folder_terms(query):
            in_other_folders = set(select_ids(certain, any_date=True, any_folder=True))
            in_other_folders -= {*ids, *undecided, *conflicting}
    return MatchResult(
        ids, sorted(undecided), sorted(unsupported), sorted(conflicting), sorted(in_other_folders)
    )


def _assume_text_matches(query: Query, *, in_positive_terms: bool, copies: bool) -> Query:
    """Return query, with text that the index lacks matching its positive or its negated terms."""

    def replace_leaf(leaf: Leaf, is_positive: bool) -> Query:
        dependency = get_index_dependency(leaf)
        if dependency is None or is_positive != in_positive_terms:
            return leaf
        return AllOf(()) if copies else AnyOf((dependency, leaf))

    return map_leaves(query, replace_leaf)


def page_of_matches(db: Connection, query: Query, limit: int, after: Position | None) -> list[int]:
    older: list[Composable] = [fill(sql.older, date=after[0], id=after[1])] if after else []
    with searching(db):
        has_words = any(not isinstance(term, Fact) for term, _ in leaves(query))
        if has_words and (found := _page_by_reading(db, query, limit, older)) is not None:
            return found
        everything = all_of([*older, condition(db, query)])
        return _ids(db, fill(sql.page, condition=everything, limit=limit))


def by_rank(db: Connection, ids: Sequence[int], terms: Sequence[Words]) -> list[int]:
    """These messages, with those in which the words weigh most first."""
    return _ids(db, fill(sql.by_rank, ids=list(ids), words=" | ".join(map(tsquery, terms))))


def load_rows(db: Connection, ids: Sequence[int]) -> list[Row]:
    return [Row(*row) for row in db.execute(fill(sql.rows, ids=list(ids)))]


def load_passages(
    db: Connection, ids: Sequence[int], terms: Sequence[Words]
) -> defaultdict[int, list[Passage]]:
    found = defaultdict(list)
    statement = fill(sql.passages, ids=list(ids), terms=[tsquery(term) for term in terms])
    with searching(db):
        for id, *passage in db.execute(statement):
            found[id].append(Passage(*passage))
    return found


def _page_by_reading(
    db: Connection, query: Query, limit: int, older: list[Composable]
) -> list[int] | None:
    """The first four plans. None when they do not suit the query."""
    read = condition(db, query, one_by_one=True)
    facts = [condition(db, term) for term in required(query) if isinstance(term, Fact)]
    terms = [term for term in required(query) if isinstance(term, Words | AddressTerm)]
    window = min(limit * WINDOW, MAX_WINDOW)

    def among(candidates: list[Composable], at_most: int | None = None) -> list[int]:
        values = {"candidates": all_of(older + candidates), "at_most": at_most}
        return _ids(db, fill(sql.page_among, condition=read, limit=limit, **values))

    found = among(facts, window)
    if len(found) < limit <= len(found) * WIDER:
        found = among(facts, 2 * WIDER * window)
    if len(found) == limit:
        return found
    if (few := _few_candidates(db, terms)) is not None:
        return among([fill(sql.among, ids=few)])
    phrases = [
        term
        for term in terms
        if isinstance(term, Words) and not term.field and "<->" in tsquery(term)
    ]
    if (found or phrases) and len(found := among(facts, WIDEST * window)) == limit:
        return found
    loose = [fill(sql.words_by_index, words=loose_tsquery(term)) for term in phrases]
    return among([*facts, *loose]) if loose else None


def _few_candidates(db: Connection, terms: list[Words | AddressTerm]) -> list[int] | None:
    """A short list that holds every match, if one of these required terms is rare."""
    rare = []
    for term in terms:
        if term.field == "with" or not (words := loose_tsquery(term)):
            continue  # with: covers headers that are not indexed
        ids = _array(db, fill(sql.candidates, words=words, at_most=FEW))
        if term.field in ("to", "bcc") and len(ids) < FEW:
            ids += _array(db, fill(sql.with_bcc, at_most=FEW))
        if term.field and len(ids) < FEW:  # such a term also matches unindexed mail
            ids += _array(db, fill(sql.waiting, at_most=FEW))
        if len(ids) < FEW:
            rare.append(set(ids))
    return list(set.intersection(*rare)) if rare else None


def _array(db: Connection, statement: Composed) -> list[int]:
    """One array comes several times as fast as its rows would."""
    ((ids,),) = db.execute(statement, binary=True)
    return list(ids)


def _ids(db: Connection, statement: Composed) -> list[int]:
    return [id for (id,) in db.execute(statement)]
