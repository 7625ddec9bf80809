"""pimail mapping: who gets a mailbox's mail."""

from typing import Any

import click

from pimail.actions.mappings import (
    Changes,
    Plan,
    find_mapping,
    old_mail,
    plan_mapping,
    remove_mapping,
    save_plan,
)
from pimail.cli.mailbox_options import stacked
from pimail.cli.mending import print_cancelled_forwards
from pimail.cli.output import (
    apply_option,
    fail,
    json_option,
    local_time,
    next_step,
    print_json,
    print_table,
    say,
)
from pimail.errors import UsageError
from pimail.home import Home
from pimail.store.certificates import find_recipient
from pimail.store.database import Connection, connect
from pimail.store.mailboxes import find_mailbox
from pimail.store.mappings import Mapping, load_mappings, without_certificate
from pimail.text import count, size

mapping_options = stacked(
    click.option("--to", multiple=True, metavar="ADDRESS", help="A recipient. Repeats."),
    click.option("--cc", multiple=True, metavar="ADDRESS", help="A recipient in copy. Repeats."),
    click.option("--bcc", multiple=True, metavar="ADDRESS", help="A hidden recipient. Repeats."),
    click.option(
        "--folder",
        "folders",
        multiple=True,
        metavar="NAME",
        help="Forward from this folder instead of INBOX. Repeats.",
    ),
    click.option(
        "--by-rule/--no-by-rule", default=None, help="Forward only what a rule sends here."
    ),
    click.option(
        "--encrypt/--no-encrypt",
        default=None,
        help="Send nothing in clear: a recipient with no certificate waits.",
    ),
    click.option(
        "--since",
        metavar="DATE|all",
        help="Also send the mail that has arrived since then (YYYY-MM-DD). Needs --apply.",
    ),
    apply_option,
)


@click.group("mapping")
def mapping_command() -> None:
    """Say who gets a mailbox's mail."""


@mapping_command.command("add")
@click.argument("address")
@click.option("--name", help="What rules and commands call it. Default: its first recipient.")
@mapping_options
@click.pass_obj
def add(home: Home, /, address: str, apply: bool, **options: Any) -> None:
    """Forward the mail that reaches the mailbox ADDRESS from now on."""
    with connect(home) as db:
        _carry_out(db, home, address, Changes(**options), None, apply)


@mapping_command.command("edit")
@click.argument("address")
@click.argument("name", required=False)
@click.option("--drop", multiple=True, metavar="ADDRESS", help="Take a recipient off. Repeats.")
@mapping_options
@click.pass_obj
def edit(home: Home, /, address: str, name: str | None, apply: bool, **options: Any) -> None:
    """Change a mapping. It keeps its start.

    Each of --to, --cc, --bcc and --folder replaces that whole list. A recipient who is taken off
    gets none of the mail that still waits.
    """
    changes = Changes(**options)
    if changes == Changes():
        raise UsageError("Say what to change. See: pimail mapping edit --help")
    with connect(home) as db:
        _carry_out(db, home, address, changes, find_mapping(db, address, name), apply)


@mapping_command.command("remove")
@click.argument("address")
@click.argument("name", required=False)
@click.pass_obj
def remove(home: Home, address: str, name: str | None) -> None:
    """Stop forwarding, and cancel the forwards that still wait. The archive keeps the mail."""
    with connect(home) as db:
        mapping = find_mapping(db, address, name)
        cancelled = remove_mapping(db, mapping)
        say(f"Removed the mapping {mapping.name}. {mapping.mailbox} is still archived.")
        print_cancelled_forwards(db, cancelled)
    next_step("pimail mapping list")


@mapping_command.command("list")
@click.argument("address", required=False)
@json_option
@click.pass_obj
def list_(home: Home, address: str | None, as_json: bool) -> None:
    """List the mappings, or those of one mailbox."""
    with connect(home) as db:
        mappings = load_mappings(db, find_mailbox(db, address) if address else None)
    if as_json:
        print_json(mappings)
    elif mappings:
        print_table(
            ["Mailbox", "Name", "Recipients", "Folders", "Since", "Options"],
            [
                [
                    m.mailbox,
                    m.name,
                    _recipients(m),
                    ", ".join(m.folders),
                    m.since or "all",
                    _flags(m),
                ]
                for m in mappings
            ],
        )
    else:
        say("There is no mapping, so nothing is forwarded.")
        next_step(f"pimail mapping add {address or 'ADDRESS'} --to RECIPIENT")


def _carry_out(
    db: Connection, home: Home, address: str, changes: Changes, old: Mapping | None, apply: bool
) -> None:
    plan = plan_mapping(db, home, address, changes, old)
    mapping = plan.new
    if plan.unreachable:
        fail(f"The server could not be asked about its folders. {plan.unreachable}")
    if changes.since is not None:
        _say_old_mail(db, home, plan, apply)
        if not apply:
            say("Nothing was saved. To send it, run the same command with --apply.")
            return
    cancelled = save_plan(db, plan)
    say(f"{'Changed' if old else 'Added'} the mapping {mapping.name}.")
    which = "that a rule sends here" if mapping.by_rule else "that arrives"
    start = f" from {local_time(mapping.since)} on" if mapping.since else ", old mail included,"
    has_new_folders = bool(old and changes.since is None and plan.positions)
    if has_new_folders:
        start = ""  # the folders have different starts
    say(
        f"Mail {which} in {', '.join(mapping.folders)} of {mapping.mailbox}{start} "
        f"goes to {_recipients(mapping)}."
    )
    if has_new_folders:
        say("Of a folder that joins the mapping, only new mail is sent.")
    print_cancelled_forwards(db, cancelled)
    _say_overlaps(mapping, load_mappings(db, plan.mailbox))
    records = {each: record for each in mapping.recipients if (record := find_recipient(db, each))}
    for recipient, record in records.items():
        if record.der and record.address != recipient:
            say(f"Mail to {recipient} is encrypted to the certificate of {record.address}.")
    if waiting := without_certificate(db, mapping.recipients if mapping.encrypt else list(records)):
        say(f"Mail waits until there is a certificate for {', '.join(waiting)}.")
        next_step("pimail cert add FILE")
    else:
        next_step("pimail rule --help" if mapping.by_rule else "pimail run, unless it is running")


def _say_old_mail(db: Connection, home: Home, plan: Plan, apply: bool) -> None:
    archived, unread = old_mail(db, home, plan)
    messages = archived.messages + (unread.messages if unread else 0)
    octets = archived.size + (unread.size if unread else 0)
    say(
        f"This {'sends' if apply else 'would send'} {'up to ' if unread else ''}"
        f"{count(messages, 'message')} ({size(octets)}) "
        f"to {count(len(plan.new.recipients), 'recipient')}: {archived.messages:,} archived, and "
        + (f"{unread.messages:,}" if unread else "also an unknown number")
        + " still only on the server."
    )


def _say_overlaps(mapping: Mapping, mappings: list[Mapping]) -> None:
    for other in mappings:
        both = [address for address in mapping.recipients if address in other.recipients]
        same_mail = set(mapping.folders) & set(other.folders)
        if other.name != mapping.name and both and same_mail and not other.by_rule:
            say(f"The mapping {other.name} also sends this mail to {', '.join(both)}.")


def _recipients(mapping: Mapping) -> str:
    copies = [f"Cc {each}" for each in mapping.cc] + [f"Bcc {each}" for each in mapping.bcc]
    return ", ".join(mapping.to + copies)


def _flags(mapping: Mapping) -> str:
    return ", ".join(["encrypt"] * mapping.encrypt + ["by rule"] * mapping.by_rule)
