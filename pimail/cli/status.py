"""`pimail status`."""

from datetime import datetime

import click
from msgspec.structs import asdict

from pimail.actions.status import Status, home_status
from pimail.cli.output import json_option, local_time, print_json, print_table, say
from pimail.errors import PimailError, TemporaryError
from pimail.home import Home
from pimail.ops.faults import Fault, Kind, Severity
from pimail.ops.state import Flow, Machine
from pimail.store.status import MailboxState
from pimail.text import count, size

ONE_SCREEN = 10  # mailboxes, and faults of one kind
REPORTED_AS_FAULTS = ("snags", "standing_holds")  # fields of Flow that --json omits
HEADINGS = ("Mailbox", "Last read", "Backlog", "Queue", "Waiting", "Held", "Last sent", "State")


@click.command("status")
@click.option("--all", "everything", is_flag=True, help="List every mailbox and every fault.")
@json_option
@click.pass_obj
def status_command(home: Home, everything: bool, as_json: bool) -> None:
    """Say whether mail is flowing, and what needs attention.

    Exit status: 0 all is well, 75 mail flows but something needs attention, 1 a failure.
    """
    status = home_status(home)
    if as_json:
        faults = [fault.described() for fault in status.faults]
        parts = (asdict(part) for part in (status.flow, status.machine) if part)
        report = {k: v for part in parts for k, v in part.items() if k not in REPORTED_AS_FAULTS}
        print_json({"state": status.state, "faults": faults} | report)
    else:
        _print(status, None if everything else ONE_SCREEN)
    exits = {"ok": 0, "warning": TemporaryError.exit_status, "failure": PimailError.exit_status}
    click.get_current_context().exit(exits[status.state])


def _print(status: Status, limit: int | None) -> None:
    say(_verdict(status) + "\n")
    if status.flow:
        _print_mailboxes(status.flow, status.faults, limit)
        _print_flow(status.flow)
    if status.machine:
        _print_machine(status.machine)
    if status.faults:
        say()
    for kind in Kind:
        faults = [fault for fault in status.faults if fault.kind is kind]
        for fault in faults[:limit]:
            say(f"{fault.severity.upper():<9}{fault.cause}\n{'':9}{fault.remedy}")
        if limit and len(faults) > limit:
            say(f"{'':9}And {len(faults) - limit:,} more like this: pimail status --all")


def _verdict(status: Status) -> str:
    if status.state == "failure":
        failures = sum(fault.severity is Severity.FAILURE for fault in status.faults)
        return f"Mail is not flowing as it should: {count(failures, 'failure')}."
    watched = [box for box in status.flow.mailboxes if box.has_account] if status.flow else []
    if not watched:
        verdict = "No mailbox is watched"
    elif not all(box.last_read for box in watched):
        verdict = "Starting: not every mailbox has been read yet"
    elif status.flow and not status.flow.daemons:
        verdict = "Mail flowed at the last `pimail run --once`"
    else:
        verdict = "Mail is flowing"
    return verdict + (", but something needs attention." if status.state == "warning" else ".")


def _print_mailboxes(flow: Flow, faults: list[Fault], limit: int | None) -> None:
    now = flow.database.now
    worst = {f.mailbox: f for f in reversed(faults) if f.severity.is_trouble}
    mailboxes = sorted(flow.mailboxes, key=lambda box: box.address not in worst)

    def row(box: MailboxState) -> tuple[str, ...]:
        queue = box.queued + (box.pending if box.has_relay else 0)
        numbers = (f"{n:,}" for n in (box.backlog, queue, box.waiting, box.held))
        read = _ago(box.last_read, now) if box.has_account else "-"
        state = _state(box, worst.get(box.address), running=bool(flow.daemons))
        return box.address, read, *numbers, _ago(box.last_sent, now), state

    if mailboxes:
        print_table(HEADINGS, map(row, mailboxes[:limit]))
        if limit and len(mailboxes) > limit:
            say(f"And {len(mailboxes) - limit:,} more: pimail status --all")
        if suppressed_count := sum(box.suppressed for box in mailboxes):
            say(
                f"{count(suppressed_count, 'message')} suppressed in the last day. The latest: "
                f"pimail show {max(box.last_suppressed_id or 0 for box in mailboxes)}"
            )
        say()


def _state(box: MailboxState, fault: Fault | None, *, running: bool) -> str:
    if fault:
        return fault.kind.removeprefix("mailbox_").replace("_", " ")
    if not box.has_account:
        return "archive only"
    if box.backlog_ends:
        return f"first read, until about {local_time(box.backlog_ends)}"
    if not box.last_read:
        return "not read yet"
    if not running:
        return "not watched now"
    if box.backlog:
        return "first read"
    return f"retrying {count(box.retrying, 'forward')}" if box.retrying else "ok"


def _print_flow(flow: Flow) -> None:
    database, index = flow.database, flow.index
    for daemon in flow.daemons:
        since = local_time(daemon.started)
        _line("Daemon", f"running on {daemon.host} (process {daemon.pid}) since {since}")
    if not flow.daemons:
        _line("Daemon", "not running")
    about = "" if database.messages_exact else "about "
    _line("Archive", f"{about}{count(database.messages, 'message')} in {size(database.size)}")
    to_index = f"{count(index.waiting, 'message')} and {count(index.waiting_attachments, 'file')}"
    behind = index.waiting or index.waiting_attachments
    _line("Index", f"{to_index} to go" if behind else "nothing to do")
    _line("Backup", _ago(database.last_backup, database.now))


def _print_machine(machine: Machine) -> None:
    for disk in machine.disks:
        _line("Disk", f"{size(disk.free)} free of {size(disk.total)} for {disk.path}")
    _line("Alerts", ", ".join(machine.alerts) or "none")


def _line(label: str, text: str) -> None:
    say(f"{label:<9}{text}")


def _ago(moment: datetime | None, now: datetime) -> str:
    if moment is None:
        return "never"
    seconds = max((now - moment).total_seconds(), 0)
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit} ago"
    return f"{seconds:.0f} s ago"
