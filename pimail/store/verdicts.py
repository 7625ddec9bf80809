"""Stores the Redactor's verdicts: a message's forwards, its validation and the end of its job.

All three happen in one transaction. A verdict that was reached on facts which have changed since
is dropped, and its job is handed out again.
"""

from collections import defaultdict
from collections.abc import Container, Sequence

from pimail.mail.bounces import Bounce
from pimail.mail.routing import Delivery
from pimail.mail.verdict import Verdict
from pimail.store.database import Connection, columns, copy_rows, notify, scalar
from pimail.store.jobs import set_aside
from pimail.store.lease import assert_owner
from pimail.store.messages import add_event
from pimail.store.queries import Queries
from pimail.text import storable

sql = Queries("verdicts")


def commit_verdicts(
    db: Connection, daemon: int, verdicts: Sequence[Verdict], validated: Container[str]
) -> list[Verdict]:
    """Return those that were stored and are news, unlike a job that waits as it did before."""
    with db.transaction():
        db.execute(sql.commit_lazily)
        for mailbox in sorted({verdict.mailbox for verdict in verdicts}):
            assert_owner(db, mailbox, daemon)
        mappings = _lock_mappings(db, verdicts)
        locked = db.execute(sql.lock_jobs, [[verdict.job for verdict in verdicts]]).fetchall()
        waits = {(id, ticket): reason for id, ticket, reason in locked}
        current = [
            v for v in verdicts if (v.job, v.ticket) in waits and mappings.issuperset(v.judged)
        ]
        _store_forwards(db, current)
        _judge(db, current, validated)
        _store_suppressions(db, current)
        _store_unmatched_bounces(db, current)
        _end_jobs(db, current)
        for verdict in current:
            if verdict.bounce:
                _tie_bounce(db, verdict, verdict.bounce)
        notify(db, "activity")
    return [v for v in current if v.outgoing or not v.wait or v.wait != waits[v.job, v.ticket]]


def _lock_mappings(db: Connection, verdicts: Sequence[Verdict]) -> set[int]:
    judged = list({id for verdict in verdicts for id in verdict.judged})
    return {id for (id,) in db.execute(sql.lock_mappings, [judged])} if judged else set()


def _store_forwards(db: Connection, verdicts: Sequence[Verdict]) -> None:
    outgoing = [(verdict, row) for verdict in verdicts for row in verdict.outgoing]
    ids = scalar(db, sql.outbox_ids, [len(outgoing)]) if outgoing else []
    rows, new, changed = [], [], []

    def note(verdict: Verdict, delivery: Delivery, *state: object) -> None:
        if delivery.id:
            changed.append((delivery.id, *state))
        else:
            new.append((verdict.job, delivery.mapping, delivery.address, *state))

    for id, (verdict, row) in zip(ids, outgoing, strict=True):
        content = row.text, list(row.splices), row.size, bool(row.certificates), row.notice
        rows.append((id, verdict.job, verdict.mailbox, row.key, row.sender, *content, row.variant))
        certificates = row.certificates or [None] * len(row.deliveries)
        for delivery, certificate in zip(row.deliveries, certificates, strict=True):
            note(verdict, delivery, "queued", id, certificate, None)
    for verdict in verdicts:
        for each in verdict.unsent:
            state = "waiting" if each.waits else "cancelled"
            note(verdict, each.delivery, state, None, None, storable(each.reason))

    column_types = "int8 int8 int4 text text bytea int4[] int8 bool bool int4"
    copy_rows(db, sql.copy_outgoing, column_types, rows)
    copy_rows(db, sql.copy_deliveries, "int8 int4 text text int8 int4 text", new)
    if changed:
        db.execute(sql.update_deliveries, columns(changed))


def _judge(db: Connection, verdicts: Sequence[Verdict], validated: Container[str]) -> None:
    alike = defaultdict(list)
    for v in verdicts:
        if v.hdrcrc in validated or v.judged or v.reason:
            alike[v.hdrcrc in validated, v.judged, v.hold_code, v.reason].append(v.job)
    for (is_validated, judged, hold_code, reason), ids in alike.items():
        outcome = {"validated": is_validated, "judged": list(judged), "hold_code": hold_code}
        db.execute(sql.judge, outcome | {"reason": reason, "ids": ids})
        if hold_code and reason:
            add_event(db, ids, f"held: {reason}")


def _store_suppressions(db: Connection, verdicts: Sequence[Verdict]) -> None:
    rows = [
        (v.job, each.mapping, each.code.value, each.reason, not (v.outgoing or v.wait or v.held))
        for v in verdicts
        for each in v.suppressions
    ]
    if rows:
        db.execute(sql.store_suppressions, columns(rows))


def _store_unmatched_bounces(db: Connection, verdicts: Sequence[Verdict]) -> None:
    if rows := [(v.job, v.mailbox, each) for v in verdicts for each in v.unmatched_recipients]:
        db.execute(sql.store_unmatched_bounces, columns(rows))


def _end_jobs(db: Connection, verdicts: Sequence[Verdict]) -> None:
    db.execute(sql.finish, [[v.job for v in verdicts if v.wait is None]])
    if later := [(v.job, v.wait, v.wait_seconds) for v in verdicts if v.wait and v.wait_seconds]:
        db.execute(sql.postpone, columns(later))
    for verdict in verdicts:
        if verdict.wait and not verdict.wait_seconds:
            set_aside(db, verdict.job, verdict.wait)


def _tie_bounce(db: Connection, verdict: Verdict, bounce: Bounce) -> None:
    sent = db.execute(sql.bounced_by_key, [bounce.forward_key, verdict.mailbox]).fetchall()
    if not sent:
        return
    for failure in bounce.failures:
        said = storable(" ".join(filter(None, (failure.status, failure.diagnostic))))
        report = f"message {verdict.job} reports: {said or 'no reason'}"
        result = "bounced" if failure.final else "is delayed"
        is_implied = not failure.recipient and len(sent) == 1
        named = [row for row in sent if is_implied or row[2] == failure.recipient]
        for delivery, message, address in named:
            event = f"the forward to {address} {result}; {report}"
            if _add_bounce_events(db, verdict.job, message, address, event) and failure.final:
                db.execute(sql.mark_bounced, [report, delivery])
        if not named:
            # No delivery is marked: a retry would duplicate it for those who received it.
            message, address = sent[0][1], storable(failure.recipient) or "an unnamed address"
            event = f"a forward {result} for {address}; {report}"
            if _add_bounce_events(db, verdict.job, message, address, event) and failure.final:
                db.execute(sql.store_unattributed_bounce, [message, verdict.mailbox, event])


def _add_bounce_events(
    db: Connection, bounce_id: int, message_id: int, address: str, event: str
) -> bool:
    """Return False if message_id already has this event."""
    if scalar(db, sql.has_event, [message_id, event]):
        return False
    add_event(db, [message_id], event)
    add_event(db, [bounce_id], f"it reports on message {message_id}, sent to {address}")
    return True
