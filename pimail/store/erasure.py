"""Erasure on request. Only a legal hold stands in its way: a lock or an unsent forward does not.

Blobs, index rows and outbox rows go with their message, by the schema's cascades. So do the copies
that its forwards caused: at once, or else when they are read or their legal hold is released.
"""

import re
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from pimail.store.database import Connection, fetch, notify, scalar
from pimail.store.forward_copies import record_erased_forwards
from pimail.store.queries import Queries
from pimail.store.standing_holds import evaluate_holds
from pimail.text import storable

sql = Queries("erasure")

AUTOMATIC_OPERATOR = "pimail"  # in the record of a copy that is erased after its original


class ErasurePlan(Struct, frozen=True):
    messages: list[int]
    copies: list[int]  # our forwards of them, in any mailbox, and the bounces that return those
    on_hold: list[int]
    unsent: list[int]  # deliveries
    undecided: list[int]  # those of on_hold that a standing hold has not ruled out yet
    deferred: list[int]  # the copies among on_hold, which are erased when they are released

    @property
    def erased_ids(self) -> list[int]:
        return self.messages + self.copies


class Erasure(Struct, frozen=True):
    """The record of one erasure."""

    id: int
    at: datetime
    operator: str
    reference: str
    messages: list[int]
    kept: int


class _MessageState(Struct, frozen=True):
    id: int
    copy_of: int | None
    is_preserved: bool
    is_undecided: bool


def plan_erasure(db: Connection, ids: Sequence[int]) -> ErasurePlan:
    """Call evaluate_holds first: a message that awaits evaluation counts as on hold."""
    requested = fetch(db, _MessageState, sql.list_states, {"ids": list(ids)})
    requested_ids = set(ids)
    requested = [state for state in requested if state.copy_of not in requested_ids]
    erasable = [state for state in requested if not state.is_preserved]
    copy_ids = scalar(db, sql.list_copies, [[state.id for state in erasable]])
    copies = fetch(db, _MessageState, sql.list_states, {"ids": copy_ids})

    message_ids = {state.id for state in erasable if state.copy_of is None}
    erased_ids = {state.id for state in erasable + copies if not state.is_preserved}
    return ErasurePlan(
        messages=sorted(message_ids),
        copies=sorted(erased_ids - message_ids),
        on_hold=sorted({state.id for state in requested + copies} - erased_ids),
        unsent=scalar(db, sql.list_unsent_deliveries, [list(erased_ids)]),
        undecided=sorted({state.id for state in requested + copies if state.is_undecided}),
        deferred=[state.id for state in copies if state.is_preserved],
    )


def erase(
    db: Connection,
    ids: Sequence[int],
    operator: str,
    reference: str,
    redacted_addresses: Sequence[str] = (),
) -> ErasurePlan:
    """Erase and record, all or nothing. A request that matches nothing is recorded too.

    Each of redacted_addresses, a whole address or an @domain, is removed from the error, reason
    and event texts of the rows that remain.
    """
    with db.transaction():
        plan = _delete_messages(db, ids, reference)
        db.execute(sql.redact_bounce_reports, [plan.erased_ids])
        if redacted_addresses:
            db.execute(sql.redact_diagnostics, [_build_address_pattern(redacted_addresses)])
        _record_erasure(db, plan, operator, reference)
    return plan


def erase_due_copies(db: Connection) -> list[int]:
    """Erase the remaining copies of erased mail that no legal hold preserves. Return their ids."""
    erased_ids = []
    for reference, ids in db.execute(sql.list_due).fetchall():
        with db.transaction():
            plan = _delete_messages(db, ids, reference)
            if plan.erased_ids:
                _record_erasure(db, plan, AUTOMATIC_OPERATOR, reference)
        erased_ids += plan.erased_ids
    return erased_ids


def list_deferred_ids(db: Connection, ids: Sequence[int]) -> list[int]:
    """Those of ids that are erased as soon as no legal hold preserves them."""
    return list(scalar(db, sql.list_deferred, [list(ids)]))


def delete_statistics(db: Connection) -> list[str]:
    """Delete the planner's samples of mail. Return an error for each table that keeps them."""
    return [error for (error,) in db.execute(sql.delete_statistics)]


def count_deliveries(db: Connection, addresses: Sequence[str], omitted_ids: Sequence[int]) -> int:
    """The recorded forwards to these addresses, of messages other than omitted_ids."""
    return int(scalar(db, sql.count_deliveries, [list(addresses), list(omitted_ids)]))


def list_erasures(db: Connection) -> list[Erasure]:
    return fetch(db, Erasure, sql.erasures)


def _delete_messages(db: Connection, ids: Sequence[int], reference: str) -> ErasurePlan:
    db.execute(sql.lock_holds)
    evaluate_holds(db)  # before the row locks, in the order of any other evaluation
    locked_ids: set[int] = set()
    # A copy can be archived until its original is locked, so repeat until none is new.
    while unlocked_ids := list({*ids, *scalar(db, sql.list_copies, [list(ids)])} - locked_ids):
        db.execute(sql.lock_jobs, [unlocked_ids])
        db.execute(sql.lock_messages, [unlocked_ids])
        locked_ids.update(unlocked_ids)

    plan = plan_erasure(db, ids)
    record_erased_forwards(db, plan.erased_ids, storable(reference))
    db.execute(sql.defer, [plan.deferred, storable(reference)])
    db.execute(sql.cancel, [plan.unsent])
    db.execute(sql.unlock, [plan.erased_ids])
    db.execute(sql.delete, [plan.erased_ids])
    return plan


def _record_erasure(db: Connection, plan: ErasurePlan, operator: str, reference: str) -> None:
    values = [storable(operator), storable(reference), plan.erased_ids, len(plan.on_hold)]
    db.execute(sql.record, values)
    notify(db, "activity")


def _build_address_pattern(addresses: Sequence[str]) -> str:
    """A PostgreSQL regular expression that matches no part of a longer address."""
    alternatives = [
        (r"[\w.+=%-]*" if address.startswith("@") else r"(?<![\w.+=%-])") + re.escape(address)
        for address in addresses
    ]
    return rf"(?:{'|'.join(alternatives)})(?!\.?[\w-])"
