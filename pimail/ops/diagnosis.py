"""Which faults a state shows. Status, alerts, metrics and the tray all go by this one judgement."""

from collections.abc import Iterator
from datetime import timedelta

from pimail.ops.faults import AFTER_ARCHIVING, Fault, Kind
from pimail.ops.state import Flow, Machine
from pimail.settings import MEGABYTE, Settings
from pimail.store.status import MailboxState


def flow_faults(flow: Flow, settings: Settings) -> Iterator[Fault]:
    for check in (_database, _reading, _sending, _messages, _certificates, _backup, _index):
        yield from check(flow, settings)
    for hold in flow.standing_holds:
        if hold.error:
            yield Fault(Kind.HOLD_FAILING, item=hold.name, reason=hold.error)


def machine_faults(machine: Machine, settings: Settings) -> Iterator[Fault]:
    for disk in machine.disks:
        if disk.free < settings.monitoring.min_free_disk_mb * MEGABYTE:
            yield Fault(Kind.DISK_LOW, item=disk.path, count=disk.free)
    for name, error in machine.alerts.items():
        if error:
            yield Fault(Kind.ALERT_FAILING, item=name, reason=error)
    if not machine.alerts:
        yield Fault(Kind.NO_ALERT)


def _database(flow: Flow, settings: Settings) -> Iterator[Fault]:
    if flow.database.read_only:
        yield Fault(Kind.DATABASE_DOWN, reason="The database is read-only.")


def _reading(flow: Flow, settings: Settings) -> Iterator[Fault]:
    watched = [box for box in flow.mailboxes if box.has_account]
    patience = max(
        timedelta(minutes=settings.monitoring.max_silence_minutes),
        timedelta(seconds=3 * settings.reading.poll_seconds),
    )
    long_ago = flow.database.now - patience

    def silent(box: MailboxState) -> bool:
        return box.checked is None or box.checked < long_ago

    if not watched:
        yield Fault(Kind.NO_MAILBOX)
    elif not flow.daemons and (not flow.database.last_run_once or all(map(silent, watched))):
        yield Fault(Kind.DAEMON_STOPPED)
    for box in watched:
        if box.error:
            reason = box.error.removeprefix(AFTER_ARCHIVING)
            kind = Kind.MAILBOX_UNREADABLE if reason == box.error else Kind.AFTER_FAILING
            yield Fault(kind, box.address, since=box.failing_since, reason=reason)
        elif box.checked and silent(box) and any(d.started < long_ago for d in flow.daemons):
            yield Fault(Kind.MAILBOX_SILENT, box.address, since=box.checked)


def _sending(flow: Flow, settings: Settings) -> Iterator[Fault]:
    for box in flow.mailboxes:
        if box.stopped:
            yield Fault(Kind.SENDING_STOPPED, box.address, count=box.queued, reason=box.stopped)
        elif box.queued and not box.has_relay:
            yield Fault(Kind.RELAY_MISSING, box.address, count=box.queued, since=box.queued_since)
        # With nothing left to send, the relay is not tried again and its last error means nothing.
        elif box.queued and box.relay_error:
            reason, since = box.relay_error, box.relay_failing_since
            yield Fault(Kind.RELAY_PAUSED, box.address, "", box.queued, since, reason)


def _messages(flow: Flow, settings: Settings) -> Iterator[Fault]:
    for s in flow.snags:
        yield Fault(Kind(s.kind), s.mailbox, s.item, s.count, s.since, s.reason, s.message)
    for box in flow.mailboxes:
        if box.held:
            yield Fault(Kind.HELD, box.address, count=box.held)


def _certificates(flow: Flow, settings: Settings) -> Iterator[Fault]:
    for each in flow.certificates:
        if each.use == "signing":
            yield Fault(Kind.SIGNER_EXPIRING, each.address, since=each.not_after)
        else:
            yield Fault(Kind.CERTIFICATE_EXPIRING, item=each.address, since=each.not_after)


def _backup(flow: Flow, settings: Settings) -> Iterator[Fault]:
    last, days = flow.database.last_backup, settings.monitoring.max_backup_age_days
    if days and last is None and flow.database.messages:
        yield Fault(Kind.NO_BACKUP)
    elif days and last and flow.database.now - last > timedelta(days=days):
        yield Fault(Kind.BACKUP_OLD, since=last)


def _index(flow: Flow, settings: Settings) -> Iterator[Fault]:
    if flow.index.failed:
        yield Fault(Kind.INDEX_FAILED, count=flow.index.failed)
    if flow.index.skipped:
        yield Fault(Kind.INDEX_SKIPPED, count=flow.index.skipped)
