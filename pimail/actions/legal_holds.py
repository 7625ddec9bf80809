"""Placing and releasing legal holds, by id or by query."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from pimail.actions.selection import QueryMatches, find_matches, require_complete_index
from pimail.errors import PimailError, UsageError
from pimail.mail.query import MatchPurpose, parse_query
from pimail.mail.query_tree import has_selecting_term
from pimail.store import holds, standing_holds
from pimail.store.database import Connection, translated_errors
from pimail.store.erasure import erase_due_copies
from pimail.store.holds import Hold
from pimail.store.inventory import items
from pimail.store.messages import NoSuchMessage
from pimail.store.standing_holds import StandingHold


class HoldPlacement(Struct, frozen=True):
    held_ids: list[int]
    new_count: int
    undecided_ids: list[int] = []
    standing_hold: StandingHold | None = None


class HoldRelease(Struct, frozen=True):
    """What a release changes in the hold of one name."""

    name: str
    message_ids: list[int]
    stopped: list[StandingHold]
    continuing: list[StandingHold]


def hold_messages(db: Connection, name: str, ids: Sequence[int]) -> HoldPlacement:
    message_ids = require_messages(db, ids)
    return HoldPlacement(message_ids, holds.place_hold(db, name, message_ids))


def hold_query(db: Connection, name: str, matches: QueryMatches) -> HoldPlacement:
    """Store the query of `matches` as a standing hold, and evaluate it on the whole archive."""
    standing_holds.evaluate_holds(db)
    previous_ids = {id for hold in holds.list_holds(db) if hold.name == name for id in hold.ids}
    hold_id = standing_holds.add_standing_hold(db, name, matches.query)
    standing_holds.evaluate_holds(db)
    (hold,) = _select_holds(db, name)
    standing_hold = next(s for s in standing_holds.list_standing_holds(db) if s.id == hold_id)
    new_ids = set(hold.ids) - previous_ids
    held_ids = new_ids | previous_ids.intersection(matches.ids)
    undecided_ids = sorted(set(hold.undecided_ids).intersection(matches.unindexed_ids))
    return HoldPlacement(sorted(held_ids), len(new_ids), undecided_ids, standing_hold)


def try_evaluate_holds(db: Connection) -> None:
    """For commands that only read: they must work on a read-only database too."""
    with suppress(PimailError), translated_errors():
        standing_holds.evaluate_holds(db)


def require_messages(db: Connection, ids: Sequence[int]) -> list[int]:
    """These ids, once each. Raise NoSuchMessage for the first that names no message."""
    unique_ids = sorted(set(ids))
    if absent_ids := set(unique_ids) - {item.id for item in items(db, unique_ids)}:
        raise NoSuchMessage(min(absent_ids))
    return unique_ids


def plan_full_release(db: Connection, name: str) -> list[HoldRelease]:
    (hold,) = _select_holds(db, name)
    return [HoldRelease(name, _list_covered_ids(hold), _select_standing_holds(db, name), [])]


def plan_id_release(db: Connection, name: str | None, ids: Sequence[int]) -> list[HoldRelease]:
    """name None stands for every hold."""
    releases = [_plan_partial_release(db, hold, ids) for hold in _select_holds(db, name)]
    return [release for release in releases if release.message_ids]


def plan_query_release(
    db: Connection, name: str | None, query_text: str
) -> tuple[QueryMatches, list[HoldRelease]]:
    """A hold that stores this very query stops it. Any other only releases its exact matches."""
    query = parse_query(query_text)
    releases, other_holds = [], []
    for hold in _select_holds(db, name):
        stored = _select_standing_holds(db, hold.name)
        if stopped := [s for s in stored if not s.error and parse_query(s.query) == query]:
            continuing = [each for each in stored if each not in stopped]
            ids = _match_any(db, stopped, hold) - _match_any(db, continuing, hold)
            releases.append(HoldRelease(hold.name, sorted(ids), stopped, continuing))
        else:
            other_holds.append(hold)
    purpose = MatchPurpose.PRESERVE if releases else MatchPurpose.DESTROY
    matches = find_matches(db, query_text, purpose)
    if other_holds and has_selecting_term(query):
        exact = find_matches(db, query_text, MatchPurpose.DESTROY) if releases else matches
        if any(set(hold.ids).intersection(exact.unindexed_ids) for hold in other_holds):
            require_complete_index(exact)
        partial = [_plan_partial_release(db, hold, exact.ids) for hold in other_holds]
        releases += [release for release in partial if release.message_ids]
    return matches, releases


def plan_query_stop(db: Connection, hold_id: int) -> list[HoldRelease]:
    """Stop one stored query, and keep the messages that it has matched."""
    for each in standing_holds.list_standing_holds(db):
        if each.id == hold_id:
            continuing = [s for s in _select_standing_holds(db, each.name) if s.id != hold_id]
            return [HoldRelease(each.name, [], [each], continuing)]
    raise UsageError(f"There is no standing query {hold_id}. Run: pimail legal-hold list")


def apply_releases(db: Connection, releases: Sequence[HoldRelease]) -> list[int]:
    """Return the ids of the copies of erased mail that only these holds had preserved."""
    with db.transaction():
        for release in releases:
            holds.release_messages(db, release.name, release.message_ids, not release.stopped)
            standing_holds.delete_standing_holds(db, [each.id for each in release.stopped])
    return erase_due_copies(db)


def _select_holds(db: Connection, name: str | None) -> list[Hold]:
    all_holds = holds.list_holds(db)
    selected = [hold for hold in all_holds if name in (None, hold.name)]
    if name is not None and not selected:
        names = ", ".join(hold.name for hold in all_holds) or "none"
        raise UsageError(f"No legal hold is named {name}. The holds are: {names}")
    return selected


def _select_standing_holds(db: Connection, name: str) -> list[StandingHold]:
    return [each for each in standing_holds.list_standing_holds(db) if each.name == name]


def _list_covered_ids(hold: Hold) -> list[int]:
    return sorted(hold.ids + hold.undecided_ids)


def _plan_partial_release(db: Connection, hold: Hold, ids: Sequence[int]) -> HoldRelease:
    message_ids = sorted(set(_list_covered_ids(hold)).intersection(ids))
    return HoldRelease(hold.name, message_ids, [], _select_standing_holds(db, hold.name))


def _match_any(db: Connection, stored: Sequence[StandingHold], hold: Hold) -> set[int]:
    """The messages of `hold` that one of the stored queries matches, or may match."""
    covered_ids = _list_covered_ids(hold)
    matched_ids: set[int] = set()
    for each in stored:
        if each.error:
            return set(covered_ids)
        matches = standing_holds.match_standing_hold(db, each.id, covered_ids)
        matched_ids.update(matches.ids, matches.copy_ids, matches.undecided_ids)
    return matched_ids
