"""`pimail queue`."""

from collections import Counter
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any

import click
from msgspec.structs import asdict, replace

from pimail.actions import queue as actions
from pimail.cli.mending import ids_argument, limit_option, mailbox_option, say_obstacles, short
from pimail.cli.output import apply_option, json_option, next_step, print_json, print_table, say
from pimail.errors import UsageError
from pimail.home import Home
from pimail.mail.addresses import normal_address
from pimail.store.database import Connection, connect
from pimail.store.mailboxes import find_mailbox
from pimail.store.queue import Entry, Selection, State, load_entries
from pimail.text import count

HEADINGS = ("Id", "Arrived", "Mailbox", "State", "Tries", "To", "Subject", "Reason")
MOMENTS = ("%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S")

to_option = click.option("--to", metavar="ADDRESS", help="Only the forwards to this recipient.")


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    states = click.Choice([str(state) for state in State], case_sensitive=False)
    before = click.DateTime(MOMENTS)
    for option in (
        click.option(
            "--before", type=before, metavar="TIME", help="Only mail that arrived before."
        ),
        click.option("--state", "states", type=states, multiple=True, help="Only in this state."),
        mailbox_option,
    ):
        command = option(command)
    return command


@click.group("queue")
def queue_command() -> None:
    """See and mend the forwards that are not sent yet."""


@queue_command.command("list")
@filter_options
@to_option
@limit_option
@json_option
@click.pass_obj
def list_command(home: Home, /, limit: int | None, as_json: bool, **filters: Any) -> None:
    """List what waits, was given up or bounced, the newest first."""
    with connect(home) as db:
        selection = _selection(db, (), **filters)
        entries = load_entries(db, selection, limit)
        if as_json:
            print_json([_described(entry) for entry in entries])
            return
        if entries:
            print_table(HEADINGS, map(_row, entries))
        else:
            say("The queue is empty." if selection == Selection() else "Nothing queued matches.")
        say_obstacles(db, daemon=bool(entries))


@queue_command.command("retry")
@ids_argument(required=False)
@filter_options
@apply_option
@click.pass_obj
def retry_command(home: Home, /, ids: tuple[int, ...], apply: bool, **filters: Any) -> None:
    """Try again now: deferred, set-aside, given-up or bounced mail.

    Only the recipients who have not had a message get it. With no ID, this takes all that the
    options match, and needs --apply.
    """
    with connect(home) as db:
        selection = _selection(db, ids, **filters)
        if not ids and not apply:
            _say_plan("retry", load_entries(db, selection))
            return
        entries = actions.retry(db, selection)
        say(f"Trying again: {_summary(entries)}." if entries else "There is nothing to retry.")
        for address in {
            a for e in entries if e.state is State.NO_CERTIFICATE for a in e.recipients
        }:
            say(f"{address} still has no valid certificate. Add one: pimail cert add FILE")
        say_obstacles(db, {entry.mailbox for entry in entries}, daemon=bool(entries))


@queue_command.command("cancel")
@ids_argument(required=False)
@filter_options
@to_option
@apply_option
@click.pass_obj
def cancel_command(home: Home, /, ids: tuple[int, ...], apply: bool, **filters: Any) -> None:
    """Drop forwards that are not sent, and dismiss bounces.

    The messages stay in the archive, and `pimail forward` can still send them. With no ID, this
    takes all that the options match, and needs --apply.

    With --before and neither an ID nor --state, it takes only the forwards that may have been
    sent before TIME, as after a restore, and lists what it leaves alone.
    """
    with connect(home) as db:
        selection = _selection(db, ids, **filters)
        if undecided := actions.list_undecided_entries(db, selection):
            say(
                f"Not cancelled, since the recipients are undecided: {_summary(undecided)}. "
                f"{selection.recipient} may still receive that mail. To prevent it, run: "
                f"pimail mapping edit MAILBOX --drop {selection.recipient}"
            )
        if selection.before and not ids and not filters["states"]:
            matches, unsent = actions.partition_possibly_sent(db, selection, selection.before)
            _print_unsent(unsent)
            # Without ids, an entry that has changed meanwhile is skipped instead of refused.
            selection = replace(actions.exactly(matches), ids=None)
        if not ids and not apply:
            _say_plan("cancel", load_entries(db, selection))
            return
        entries, sending_ids = actions.cancel(db, selection)
    if entries:
        say(f"Cancelled: {_summary(entries)}. The archive is unchanged.")
    else:
        say(f"There is nothing {'else ' if undecided else ''}to cancel.")
    for message_id in sending_ids:
        say(f"Message {message_id} was already being sent, and may still arrive.")


@queue_command.command("pause")
@click.argument("mailbox", required=False)
@click.pass_obj
def pause_command(home: Home, mailbox: str | None) -> None:
    """Stop sending, for one mailbox or for all. Mail is still read and archived."""
    with connect(home) as db:
        paused = ", ".join(relay.address for relay in actions.pause(db, mailbox))
    say(f"Paused sending for {paused}." if paused else "Sending is paused already.")
    next_step(f"pimail queue resume {mailbox or ''}".strip())


@queue_command.command("resume")
@click.argument("mailbox", required=False)
@click.pass_obj
def resume_command(home: Home, mailbox: str | None) -> None:
    """Send again, and try a failing relay at once."""
    with connect(home) as db:
        resumed = [relay.address for relay in actions.resume(db, mailbox)]
        say(f"Resumed sending for {', '.join(resumed)}." if resumed else "Sending is not paused.")
        say_obstacles(db, resumed, daemon=bool(resumed))


def _selection(
    db: Connection,
    ids: Collection[int],
    mailbox: str | None,
    states: Collection[str],
    before: datetime | None,
    to: str | None = None,
) -> Selection:
    return Selection(
        list(ids) or None,
        tuple(map(State, states or State)),
        None if mailbox is None else find_mailbox(db, mailbox),
        None if to is None else normal_address(to),
        before and _to_local_time(before),
    )


def _to_local_time(before: datetime) -> datetime:
    try:
        return before.astimezone()
    except (ValueError, OverflowError):
        raise UsageError(f"--before {before.isoformat(' ')} is out of range.") from None


def _say_plan(verb: str, entries: list[Entry]) -> None:
    if entries:
        say(f"Would {verb}: {_summary(entries)}.")
        next_step("the same command with --apply")
    else:
        say(f"There is nothing to {verb}.")


def _print_unsent(entries: list[Entry]) -> None:
    if not entries:
        return
    say(f"Left alone, as not sent before that time: {_summary(entries)}.")
    states = {entry.state for entry in entries}
    if State.PENDING in states:
        say("Pending mail has not been filtered yet. Run `pimail run --once`, then repeat this.")
    if states & {State.QUEUED, State.DEFERRED}:
        say(
            "In the backup, the queued or deferred mail was blocked or not due, or its relay was "
            "paused or failing; or it was queued by a command after the restore."
        )
    say("`pimail queue list` shows them. To cancel them too, add --state STATE.")


def _summary(entries: list[Entry]) -> str:
    states = Counter(state for _, state in {(entry.id, entry.state) for entry in entries})
    parts = ", ".join(f"{states[state]:,} {state}" for state in State if state in states)
    return f"{count(len(actions.message_ids(entries)), 'message')} ({parts})"


def _row(entry: Entry) -> tuple[object, ...]:
    whom, subject = ", ".join(entry.recipients) or "-", short(entry.subject)
    return (
        entry.id,
        entry.arrived,
        entry.mailbox,
        entry.state,
        entry.tries,
        whom,
        subject,
        entry.reason,
    )


def _described(entry: Entry) -> dict[str, object]:
    return {k: v for k, v in asdict(entry).items() if k not in ("deliveries", "undecided")}
