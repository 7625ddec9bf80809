"""Erasure by query, and the report of what it leaves."""

import fcntl
import getpass
from contextlib import suppress

from msgspec import Struct

from pimail.actions.selection import QueryMatches
from pimail.home import Home
from pimail.mail.query import MatchPurpose, parse_query
from pimail.mail.query_format import format_query
from pimail.mail.query_subjects import build_mention_query, list_subject_addresses
from pimail.store import erasure
from pimail.store.database import Connection
from pimail.store.erasure import ErasurePlan
from pimail.store.search import match_query
from pimail.store.standing_holds import evaluate_holds


class Mentions(Struct, frozen=True):
    """What remains of the people that an erasure's query names."""

    query: str  # lists the messages
    ids: list[int]
    unindexed_count: int  # further messages whose text could not be searched
    delivery_count: int  # recorded forwards of other mail to them


class ErasureReport(Struct, frozen=True):
    plan: ErasurePlan
    mentions: Mentions | None
    statistics_errors: list[str]


def erase_matches(
    db: Connection, home: Home, matches: QueryMatches, reference: str, *, apply: bool
) -> ErasureReport:
    """Without `apply`, only plan the erasure."""
    query = parse_query(matches.query)
    ids = matches.ids + match_query(db, query, MatchPurpose.DESTROY, copies=True).ids
    addresses = list_subject_addresses(query)
    evaluate_holds(db)
    if apply:
        plan = erasure.erase(db, ids, _get_operator(), reference, addresses)
        erasure.erase_due_copies(db)
        _delete_abandoned_spool_files(home)
    else:
        plan = erasure.plan_erasure(db, ids)
    statistics_errors = erasure.delete_statistics(db) if apply else []

    mentions = None
    if mention_query := build_mention_query(query):
        found = match_query(db, mention_query, MatchPurpose.SEARCH)
        reported_ids = {*plan.erased_ids, *plan.on_hold}
        mentions = Mentions(
            query=format_query(mention_query),
            ids=sorted(set(found.ids) - reported_ids),
            unindexed_count=len(set(found.unindexed_ids) - set(found.ids) - reported_ids),
            delivery_count=erasure.count_deliveries(db, addresses, plan.erased_ids),
        )
    return ErasureReport(plan, mentions, statistics_errors)


def _delete_abandoned_spool_files(home: Home) -> None:
    """A killed daemon leaves batches of mail. A running one consumes its own within moments."""
    if not (paths := [*home.spool.glob("read/*"), *home.spool.glob("redirected/*")]):
        return
    with home.daemon_lock_file.open("a+") as lock_file, suppress(BlockingIOError):
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in paths:
            path.unlink(missing_ok=True)


def _get_operator() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
