"""The outbox, as the Emitter sees it: what is due, and the record of each attempt.

An attempt is recorded before it is made, and its result before the connection's next message.
So after a crash the one message that may have left twice is known.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from pimail.mail.compose import join
from pimail.mail.retry import Failure
from pimail.mail.verdict import from_splices
from pimail.store.database import (
    SLICE_BYTES,
    Connection,
    NotOwner,
    columns,
    fetch,
    read_rest,
    translated_errors,
)
from pimail.store.messages import add_event
from pimail.store.originals import load_originals
from pimail.store.queries import Queries
from pimail.text import storable

sql = Queries("outbox")

MAX_UNCERTAIN = 3


class Relay(Struct, frozen=True):
    mailbox: int
    address: str
    url: str
    ca: str | None
    provider: str | None
    connections: int
    failures: int
    targets: list[str]  # of all the mailbox's mappings
    messages_left: int | None
    recipients_per_day: int | None
    recipients_today: int


class Letter(Struct, frozen=True):
    """A row of the outbox, for those of its recipients who have not had it."""

    id: int
    message: int
    sender: str
    tries: int
    stalls: int
    uncertain: int
    notice: bool
    seven_bit: bool
    deliveries: dict[str, int]  # by address
    data: bytes


class Sent(Struct, frozen=True):
    letter: int
    deliveries: list[int]


class GivenUp(Struct, frozen=True):
    message: int
    tries: int
    error: str | None


def ready_relays(db: Connection, mailboxes: Collection[int]) -> list[Relay]:
    return fetch(db, Relay, sql.relays, [list(mailboxes)])


def due_letters(
    db: Connection, mailbox: int, taken: Collection[int], max_tries: int, rows: int, size: int
) -> list[Letter]:
    """Up to this many rows and bytes. Those that have gone stale go back to the Redactor."""
    limits = {"rows": rows, "bytes": size, "max_tries": max_tries, "max_uncertain": MAX_UNCERTAIN}
    where = {"mailbox": mailbox, "taken": list(taken), "slice": SLICE_BYTES}
    due = db.execute(sql.due, where | limits, binary=True).fetchall()
    originals = load_originals(db, {(r[1], r[-2]): r[-1] for r in due if r[9]}, keep=False)
    letters, stale = [], []
    for *row, variant, _ in due:
        *facts, start, length, splices, deliveries, addresses, is_stale, seven_bit = row
        if is_stale:
            stale += deliveries
            continue
        text = read_rest(db, sql.text_slice, facts[0], start, length)
        key = facts[1], variant
        if text is not None and (not splices or key in originals):
            data = join(from_splices(text, splices), originals[key]) if splices else text
            recipients = dict(zip(addresses, deliveries, strict=True))
            letters.append(Letter(*facts, seven_bit, recipients, data))  # type: ignore[call-arg]
    if stale:
        db.execute(sql.recompose, {"deliveries": stale, "reason": "its encryption has to change"})
    return letters


def advance(db: Connection, daemon: int, sent: Sent | None, following: Letter | None) -> bool:
    """In one commit, record a success and begin the next attempt. False: do not make it."""
    step = {
        "sent": sent and sent.letter,
        "accepted": sent.deliveries if sent else [],
        "daemon": daemon,
        "next": following and following.id,
        "to": list(following.deliveries.values()) if following else [],
    }
    with suppress(NotOwner), translated_errors():
        return bool(db.execute(sql.advance, step).fetchall()[0][1])
    return advance(db, daemon, sent, None)


def record_failures(
    db: Connection, letter: Letter, failures: Mapping[str, Failure], seconds: float
) -> None:
    """Those of its recipients who are not named have accepted it. Harmless to repeat."""
    accepted = [id for address, id in letter.deliveries.items() if address not in failures]
    worst = max(failures.values(), key=lambda failure: (failure.uncertain, not failure.permanent))
    refusals = [
        (letter.deliveries[to], storable(str(f)), f.permanent) for to, f in failures.items()
    ]
    attempt = {"id": letter.id, "tries": letter.tries + 1, "error": storable(str(worst))}
    with db.transaction():
        if accepted:
            advance(db, 0, Sent(letter.id, accepted), None)
        uncertain = letter.uncertain + worst.uncertain
        db.execute(sql.record_try, attempt | {"uncertain": uncertain, "seconds": seconds})
        db.execute(sql.record_refusals, columns(refusals))
        if worst.uncertain:
            add_event(db, [letter.message], str(worst))


def record_stall(db: Connection, letter: Letter) -> None:
    """It met the relay's own fault, which costs it no try."""
    db.execute(sql.record_stall, [letter.id])


def recompose(
    db: Connection, letter: Letter, reason: str, size_limit: int | None, seven_bit: bool
) -> None:
    """Give a letter back to the Redactor, with what the relay turned out to need."""
    which = {"deliveries": list(letter.deliveries.values())}
    with db.transaction():
        db.execute(sql.record_stall, [letter.id])
        db.execute(sql.recompose, which | {"reason": storable(reason)})
        db.execute(sql.note_needs, which | {"size_limit": size_limit, "seven_bit": seven_bit})
        add_event(db, [letter.message], f"composed again: {reason}")


def give_up(db: Connection, mailboxes: Sequence[int], max_tries: int) -> list[GivenUp]:
    """Set c_signaled on rows that have had their last try. Each is returned only once."""
    limits = {"mailboxes": mailboxes, "max_tries": max_tries, "max_uncertain": MAX_UNCERTAIN}
    with db.transaction():
        given_up = fetch(db, GivenUp, sql.give_up, limits)
        for each in given_up:
            add_event(db, [each.message], f"given up: {each.error}")
    return given_up


def pause(db: Connection, relay: Relay, error: str, seconds: float, *, login: bool) -> bool:
    """False if it was paused already. A pause for a refused `login` outlasts a restart."""
    fault = {"mailbox": relay.mailbox, "url": relay.url, "error": storable(error)}
    return db.execute(sql.pause, fault | {"seconds": seconds, "login": login}).rowcount > 0


def recover(db: Connection, mailbox: int) -> bool:
    return db.execute(sql.recover, [mailbox]).rowcount > 0


def forget_idle_faults(db: Connection, mailboxes: Sequence[int]) -> None:
    """With no mail to try, a relay could never show that its fault has passed."""
    for (mailbox,) in db.execute(sql.failing_with_no_mail, [mailboxes]).fetchall():
        recover(db, mailbox)
