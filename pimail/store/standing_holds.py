"""Standing legal holds: stored queries, evaluated on each message that is added or changed.

The schema's triggers enqueue those messages and protect them until they are dequeued here, in the
transaction that holds the matches. A query that cannot be evaluated dequeues nothing.
"""

from collections.abc import Sequence
from datetime import date, datetime, time

from msgspec import Struct
from msgspec.structs import replace
from psycopg.types.json import Jsonb

from pimail.errors import UsageError
from pimail.mail.query import MatchPurpose, parse_query
from pimail.mail.query_tree import (
    AllOf,
    Fact,
    Leaf,
    Not,
    Query,
    leaves,
    list_folder_terms,
    map_leaves,
)
from pimail.store.database import Connection, DatabaseRefused, fetch, scalar, translated_errors
from pimail.store.folder_terms import find_folder_ids
from pimail.store.holds import place_hold
from pimail.store.queries import Queries
from pimail.store.search import match_query
from pimail.text import storable

sql = Queries("standing_holds")

BATCH_SIZE = 5000  # rows of t_hold_queue in one transaction


class StandingHold(Struct, frozen=True):
    id: int
    name: str
    query: str
    since: datetime
    error: str | None  # why the query cannot be evaluated


class HoldMatches(Struct, frozen=True):
    ids: list[int]
    copy_ids: list[int]  # unlisted copies of forwards, matched by their own header
    undecided_ids: list[int]  # the index lacks text that could change the result


class _StoredQuery(Struct, frozen=True):
    name: str
    text: str
    day_starts: dict[str, str]  # both in ISO 8601
    folder_ids: list[int]
    needs_scan: bool

    def parse(self) -> Query:
        def pin_date(term: Leaf, _is_positive: bool) -> Leaf:
            if not isinstance(term, Fact) or not isinstance(term.value, date):
                return term
            if day_start := self.day_starts.get(term.value.isoformat()):
                return replace(term, value=datetime.fromisoformat(day_start))
            raise UsageError(f"The time zone of its date {term.value} was not stored.")

        return map_leaves(parse_query(self.text), pin_date)


def add_standing_hold(db: Connection, name: str, query_text: str) -> int:
    """Store the query and return its id. Every message is protected until it is evaluated.

    Its dates are pinned to this process's time zone, which the daemon may not share.
    """
    day_starts = {
        term.value.isoformat(): datetime.combine(term.value, time()).astimezone().isoformat()
        for term, _ in leaves(parse_query(query_text))
        if isinstance(term, Fact) and isinstance(term.value, date)
    }
    key = [storable(name), storable(query_text)]
    with db.transaction():
        db.execute(sql.lock_exclusively)
        return int(scalar(db, sql.reset, key) or scalar(db, sql.insert, [*key, Jsonb(day_starts)]))


def delete_standing_holds(db: Connection, hold_ids: Sequence[int]) -> None:
    """Stop evaluating these queries. The messages that they have matched stay held."""
    db.execute(sql.delete, [list(hold_ids)])


def list_standing_holds(db: Connection) -> list[StandingHold]:
    return fetch(db, StandingHold, sql.list_all)


def match_standing_hold(db: Connection, hold_id: int, among_ids: Sequence[int]) -> HoldMatches:
    """What the stored query matches now, without holding it."""
    with db.transaction():
        stored = fetch(db, _StoredQuery, sql.lock_one, [hold_id])
        return (
            _find_matches(db, stored[0].parse(), among_ids) if stored else HoldMatches([], [], [])
        )


def evaluate_holds(db: Connection) -> None:
    """Evaluate every enqueued message."""
    while evaluate_next_batch(db):
        pass


def evaluate_next_batch(db: Connection) -> bool:
    """Evaluate one batch for each hold that has work. Return whether any message was evaluated."""
    made_progress = False
    for (hold_id,) in db.execute(sql.list_due).fetchall():
        try:
            with translated_errors(), db.transaction():
                made_progress |= _evaluate_batch(db, hold_id)
        except (UsageError, DatabaseRefused) as error:
            db.execute(sql.record_error, {"hold_id": hold_id, "error": storable(str(error))})
    return made_progress


def _evaluate_batch(db: Connection, hold_id: int) -> bool:
    stored = next(iter(fetch(db, _StoredQuery, sql.lock_one, [hold_id])), None)
    if stored is None:
        return False
    query = stored.parse()
    folder_ids = _resolve_folder_ids(db, query, stored.folder_ids)

    # Dequeue before matching: a change that commits later leaves a row for the next batch.
    limit = None if stored.needs_scan else BATCH_SIZE
    dequeued_ids = scalar(db, sql.dequeue, {"hold_id": hold_id, "limit": limit})
    among_ids = None if stored.needs_scan else dequeued_ids
    matches = _find_matches(db, query, among_ids)
    candidate_ids = matches.ids + matches.copy_ids + matches.undecided_ids
    excluded_ids = set(scalar(db, sql.list_excluded, [hold_id, candidate_ids]))

    def omit_excluded(message_ids: list[int]) -> list[int]:
        return [message_id for message_id in message_ids if message_id not in excluded_ids]

    place_hold(db, stored.name, omit_excluded(matches.ids))
    if copy_ids := omit_excluded(matches.copy_ids):
        parameters = {"copy_ids": copy_ids, "name": stored.name, "hold_id": hold_id}
        place_hold(db, stored.name, scalar(db, sql.list_unrepresented_copies, parameters))
    db.execute(sql.delete_undecided, {"hold_id": hold_id, "ids": among_ids})
    db.execute(sql.insert_undecided, [hold_id, omit_excluded(matches.undecided_ids)])
    db.execute(sql.record_success, {"hold_id": hold_id, "folder_ids": folder_ids})
    return stored.needs_scan or bool(dequeued_ids)


def _find_matches(db: Connection, query: Query, among_ids: Sequence[int] | None) -> HoldMatches:
    listed = match_query(db, query, MatchPurpose.PRESERVE, among_ids=among_ids)
    copies = match_query(db, query, MatchPurpose.PRESERVE, among_ids=among_ids, copies=True)
    certain_ids = sorted(set(listed.ids) - set(listed.unindexed_ids))
    undecided_ids = {*listed.unindexed_ids, *_find_prematurely_excluded(db, query, among_ids)}
    return HoldMatches(certain_ids, copies.ids, sorted(undecided_ids - set(certain_ids)))


def _find_prematurely_excluded(
    db: Connection, query: Query, among_ids: Sequence[int] | None
) -> list[int]:
    """-is:unindexed excludes unreadable mail. It must not expose mail that awaits the indexer."""

    def ignore_exclusion(term: Leaf, is_positive: bool) -> Query:
        return Not(AllOf(())) if term == Fact("is_unindexed") and not is_positive else term

    if (relaxed_query := map_leaves(query, ignore_exclusion)) == query:
        return []
    waiting_ids = scalar(db, sql.list_awaiting_index, {"ids": among_ids and list(among_ids)})
    matches = match_query(db, relaxed_query, MatchPurpose.PRESERVE, among_ids=waiting_ids)
    return matches.ids + matches.unindexed_ids


def _resolve_folder_ids(db: Connection, query: Query, previous_ids: list[int]) -> list[int]:
    """The folders that the query names. Raise UsageError if it no longer names one that it did."""
    folder_ids = {
        folder_id
        for name, is_positive in list_folder_terms(query)
        for folder_id in find_folder_ids(db, name, subfolders=is_positive)
    }
    lost_ids = list(set(previous_ids) - folder_ids)
    if lost_ids and (new_names := scalar(db, sql.list_folder_names, [lost_ids])):
        raise UsageError(f"A folder that it named was renamed to {', '.join(new_names)}.")
    return sorted(folder_ids)
