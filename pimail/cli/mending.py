"""What `pimail queue`, `held` and `forward` have in common."""

from collections.abc import Callable, Collection

import click

from pimail.cli.output import say
from pimail.store.database import Connection
from pimail.store.queue import list_last_unmapped_message_ids, load_relays
from pimail.store.server import has_daemon
from pimail.text import count

SUBJECT_WIDTH = 40
LARGEST = 2**63 - 1  # a bigint

mailbox_option = click.option("--mailbox", metavar="ADDRESS", help="Only this mailbox's mail.")
limit_option = click.option(
    "--limit", type=click.IntRange(1, LARGEST), metavar="N", help="Only the newest N."
)


def ids_argument(*, required: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    name = "ID..." if required else "[ID]..."
    kind = click.IntRange(1, LARGEST)
    kind.name = "message id"
    return click.argument("ids", nargs=-1, type=kind, required=required, metavar=name)


def short(subject: str) -> str:
    return subject if len(subject) <= SUBJECT_WIDTH else subject[: SUBJECT_WIDTH - 1] + "…"


def print_cancelled_forwards(db: Connection, forward_count: int) -> None:
    """Report the forwards that a change of a mapping has just cancelled, with their messages."""
    if forward_count:
        message_ids = " ".join(map(str, list_last_unmapped_message_ids(db)))
        say(f"Cancelled {count(forward_count, 'forward')} that had not been sent yet.")
        say(f"To send that mail by a current mapping: pimail forward {message_ids}")


def say_obstacles(
    db: Connection, mailboxes: Collection[str] | None = None, *, daemon: bool = True
) -> None:
    """Say what keeps these mailboxes' mail from leaving now."""
    for relay in load_relays(db):
        if mailboxes is not None and relay.address not in mailboxes:
            continue
        if relay.stopped:
            say(f"{relay.address} sends nothing ({relay.stopped}). Run: pimail queue resume")
        elif relay.error:
            say(f"The relay of {relay.address} is failing: {relay.error}")
    if daemon and not has_daemon(db):
        say("No daemon is running. Mail leaves at the next `pimail run`.")
