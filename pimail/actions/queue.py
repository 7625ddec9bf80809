"""Looks at the queue and mends it: retry, cancel, pause and resume. A change is whole or none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from msgspec.structs import replace

from pimail.actions.show import tell_story
from pimail.errors import UsageError
from pimail.store import queue as store
from pimail.store.database import Connection, notify
from pimail.store.mailboxes import find_mailbox, unpause_relay
from pimail.store.mappings import load_mappings
from pimail.store.messages import add_event
from pimail.store.queue import Entry, Relay, Selection, State
from pimail.store.refusals import end_login_wait

BY_HAND = "paused by hand"


def retry(db: Connection, selection: Selection) -> list[Entry]:
    """Try now, with a full set of tries, for the recipients who have not had the message."""
    with _changing(db, selection, "retry") as entries:
        store.try_again(db, entries)
        for address in {entry.mailbox for entry in entries}:
            unpause_relay(db, find_mailbox(db, address))
        add_event(db, message_ids(entries), "another try was asked for")
    return entries


def cancel(db: Connection, selection: Selection) -> tuple[list[Entry], list[int]]:
    """Drop forwards that are not sent, and dismiss bounces. The messages stay in the archive.

    Return the entries, and the ids of the messages that were being sent and may still arrive.
    """
    with _changing(db, selection, "cancel") as entries:
        sending_ids = store.list_sending_message_ids(db, entries)
        store.cancel(db, entries)
        bounced = [entry for entry in entries if entry.state is State.BOUNCED]
        unsent = [entry for entry in entries if entry.state is not State.BOUNCED]
        add_event(db, message_ids(bounced), "its bounce was dismissed")
        add_event(db, message_ids(unsent), "cancelled by hand")
    return entries, sending_ids


def partition_possibly_sent(
    db: Connection, selection: Selection, before: datetime
) -> tuple[list[Entry], list[Entry]]:
    """Split the selected entries into (those that may have been sent before `before`, the rest).

    Only composed forwards with nothing blocking them may have been sent by another daemon.
    """
    entries = store.load_entries(db, selection)
    outbox = [entry for entry in entries if entry.state in (State.QUEUED, State.DEFERRED)]
    unsendable = store.list_unsendable_deliveries(db, outbox, before)
    sendable = {delivery for entry in outbox for delivery in entry.deliveries} - unsendable
    others = {delivery for entry in entries for delivery in entry.deliveries} - sendable
    undecided_ids = [entry.id for entry in entries if entry.undecided]
    return (
        store.load_entries(db, replace(selection, deliveries=list(sendable))),
        store.load_entries(
            db, replace(selection, deliveries=list(others), undecided_ids=undecided_ids)
        ),
    )


def list_undecided_entries(db: Connection, selection: Selection) -> list[Entry]:
    """The selected mail with no deliveries yet, whose mailbox forwards to selection.recipient."""
    mailboxes = {m.mailbox for m in load_mappings(db) if selection.recipient in m.recipients}
    entries = store.load_entries(db, replace(selection, recipient=None)) if mailboxes else []
    return [entry for entry in entries if entry.undecided and entry.mailbox in mailboxes]


def pause(db: Connection, mailbox: str | None = None) -> list[Relay]:
    """Stop sending; reading and archiving go on. Returns the relays that were not paused yet."""
    running = [relay for relay in _relays(db, mailbox) if not relay.stopped]
    store.set_stopped(db, running, BY_HAND)
    return running


def resume(db: Connection, mailbox: str | None = None) -> list[Relay]:
    """Send again, and try a failing relay or login at once. Returns the relays that were halted."""
    relays = _relays(db, mailbox)
    halted = [relay for relay in relays if relay.stopped or relay.error]
    with db.transaction():
        store.set_stopped(db, halted, None)
        for relay in halted:
            unpause_relay(db, relay.mailbox)
        for relay in relays:
            end_login_wait(db, relay.mailbox, "imap")
    return halted


def check_now(db: Connection) -> None:
    """Ask the daemons to read every mailbox without waiting for their timers."""
    notify(db, "check")


def exactly(entries: Sequence[Entry]) -> Selection:
    """These entries, for as long as they stand as they were listed."""
    deliveries = [delivery for entry in entries for delivery in entry.deliveries]
    states = tuple({entry.state for entry in entries})
    undecided_ids = [entry.id for entry in entries if entry.undecided]
    return Selection(
        message_ids(entries), states, deliveries=deliveries, undecided_ids=undecided_ids
    )


def message_ids(entries: Sequence[Entry]) -> list[int]:
    return list(dict.fromkeys(entry.id for entry in entries))


def require_among(db: Connection, ids: Sequence[int], found: Sequence[int], lack: str) -> None:
    """Refuse the first id that was not found, saying how its message stands."""
    for id in sorted(set(ids) - set(found)):
        raise UsageError(f"Message {id} {lack}. {tell_story(db, id).answer.in_english(id)}")


@contextmanager
def _changing(db: Connection, selection: Selection, verb: str) -> Iterator[list[Entry]]:
    with db.transaction():
        ids = message_ids(store.load_entries(db, selection))
        store.lock_jobs(db, ids)
        # Read again, since a verdict may have come before the lock.
        entries = store.load_entries(db, replace(selection, ids=ids))
        whom = f" for {selection.recipient}" if selection.recipient else ""
        require_among(db, selection.ids or [], message_ids(entries), f"has nothing to {verb}{whom}")
        yield entries
        notify(db, "activity")


def _relays(db: Connection, mailbox: str | None) -> list[Relay]:
    wanted = mailbox and find_mailbox(db, mailbox)
    relays = [relay for relay in store.load_relays(db) if wanted in (None, relay.mailbox)]
    if not relays:
        raise UsageError(f"{mailbox or 'pimail'} has no relay, so it sends nothing.")
    return relays
