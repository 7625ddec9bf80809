"""`pimail held`."""

import click

from pimail.actions.held import dismiss, list_held, release
from pimail.cli.mending import ids_argument, limit_option, mailbox_option, say_obstacles, short
from pimail.cli.output import apply_option, json_option, next_step, print_json, print_table, say
from pimail.errors import UsageError
from pimail.home import Home
from pimail.store.database import Connection, connect
from pimail.store.queue import Held
from pimail.text import count


def _validate_reason(_context: click.Context, _option: click.Parameter, reason: str | None) -> str:
    """Reject blank text, such as an unset shell variable, which would match every message."""
    if reason is not None and not reason.strip():
        raise click.BadParameter("it is blank. Omit the option to match every reason.")
    return reason or ""


reason_option = click.option(
    "--reason",
    callback=_validate_reason,
    metavar="TEXT",
    help="Only mail whose reason holds this text.",
)


@click.group("held")
def held_command() -> None:
    """See the mail that the filter held, and release or dismiss it."""


@held_command.command("list")
@mailbox_option
@reason_option
@click.option("--dismissed", is_flag=True, help="List the held mail that was dismissed instead.")
@limit_option
@json_option
@click.pass_obj
def list_command(
    home: Home, mailbox: str | None, reason: str, dismissed: bool, limit: int | None, as_json: bool
) -> None:
    """List held mail with its reasons, the newest first."""
    with connect(home) as db:
        held = list_held(db, mailbox, reason, limit, dismissed)
    if as_json:
        print_json(held)
    elif held:
        _print(held)
        next_step("pimail held release ID" + ("" if dismissed else ", or pimail held dismiss ID"))
    elif mailbox or reason or dismissed:
        say("No held mail matches.")
    else:
        say("No held mail needs a look.")


@held_command.command("release")
@ids_argument(required=False)
@mailbox_option
@reason_option
@apply_option
@click.pass_obj
def release_command(
    home: Home, ids: tuple[int, ...], mailbox: str | None, reason: str, apply: bool
) -> None:
    """Overrule the filter: validate held mail and forward it.

    With no ID, this takes all that `held list` shows for the options, and needs --apply.
    """
    with connect(home) as db:
        if chosen := _choose(db, "release and forward", ids, mailbox, reason, apply):
            result = release(db, chosen)
            if routable_count := len(result.released_ids) - len(result.unroutable_ids):
                say(f"Released {count(routable_count, 'message')}, to be validated and forwarded.")
            if unroutable_ids := result.unroutable_ids:
                say(
                    f"Released {count(len(unroutable_ids), 'message')} that no mapping covers, "
                    "to be validated and not forwarded."
                )
                next_step(f"pimail forward {' '.join(map(str, unroutable_ids))}")
            say_obstacles(db)


@held_command.command("dismiss")
@ids_argument(required=False)
@mailbox_option
@reason_option
@apply_option
@click.pass_obj
def dismiss_command(
    home: Home, ids: tuple[int, ...], mailbox: str | None, reason: str, apply: bool
) -> None:
    """Agree with the filter: leave mail held, and stop reporting it.

    With no ID, this takes all that `held list` shows for the options, and needs --apply.
    """
    with connect(home) as db:
        if chosen := _choose(db, "dismiss", ids, mailbox, reason, apply):
            dismissed = dismiss(db, chosen)
            say(f"Dismissed {count(len(dismissed), 'message')}, still held and in the archive.")


def _choose(
    db: Connection, verb: str, ids: tuple[int, ...], mailbox: str | None, reason: str, apply: bool
) -> list[int]:
    """The messages to act on now. When there are none, it says why."""
    if ids and (mailbox is not None or reason):
        raise UsageError("Give IDs, or --mailbox and --reason, not both.")
    if ids:
        return list(ids)
    if not (held := list_held(db, mailbox, reason)):
        say(f"There is nothing to {verb}.")
    elif not apply:
        _print(held)
        say(f"Would {verb} {count(len(held), 'message')}.")
        next_step("the same command with --apply")
    return [message.id for message in held if apply]


def _print(held: list[Held]) -> None:
    print_table(
        ("Id", "Arrived", "Mailbox", "From", "Subject", "Reason"),
        ((m.id, m.arrived, m.mailbox, m.sender, short(m.subject), m.reason) for m in held),
    )
