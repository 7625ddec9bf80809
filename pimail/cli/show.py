"""`pimail show`."""

import sys
from pathlib import Path

import click
from msgspec.structs import asdict

from pimail.actions.legal_holds import try_evaluate_holds
from pimail.actions.saving import save_message
from pimail.actions.show import Story, body_text, load_selected_variant, tell_story
from pimail.cli.output import json_option, local_time, print_json, print_table, say
from pimail.home import Home
from pimail.store.database import Connection, connect
from pimail.store.messages import load_raw
from pimail.store.story import Forward, Place
from pimail.text import count, printable, size


@click.command("show")
@click.argument("id", type=click.IntRange(1, 2**63 - 1))
@click.option("--text", "with_text", is_flag=True, help="Add the message's text.")
@click.option("--raw", is_flag=True, help="Print only the original message, byte for byte.")
@click.option(
    "--variant",
    metavar="NUMBER|SHA256",
    help="With --raw or --text: use this variant instead of the first.",
)
@click.option(
    "--save",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write the original and its attachments there.",
)
@json_option
@click.pass_obj
def show_command(
    home: Home,
    id: int,
    with_text: bool,
    raw: bool,
    variant: str | None,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Tell one message's story, and why it was or was not sent."""
    if raw + bool(folder) + (with_text or as_json) > 1:
        raise click.UsageError("--raw and --save go with no other option.")
    if variant is not None and not (raw or with_text):
        raise click.UsageError("--variant requires --raw or --text.")
    with connect(home) as db:
        try_evaluate_holds(db)
        story = tell_story(db, id)
        if raw:
            _print_raw(_load_bytes(db, story, variant))
            return
        if folder:
            for path in save_message(db, id, story.attachments, folder):
                say(f"Wrote {path}")
            return
        text = body_text(_load_bytes(db, story, variant)) if with_text else None
    if as_json:
        answer = asdict(story.answer) | {"text": story.answer.in_english(id)}
        print_json(asdict(story) | {"answer": answer} | ({"text": text} if with_text else {}))
        return
    _print_message(story)
    _print_tables(story)
    if with_text:
        say("\n" + (text or "It has no text."))


def _load_bytes(db: Connection, story: Story, variant: str | None) -> bytes:
    if variant is None:
        return load_raw(db, story.message.id)
    return load_selected_variant(db, story, variant)


def _print_raw(raw: bytes) -> None:
    if sys.stdout.isatty():  # which would obey what a sender wrote
        say(raw.decode(errors="replace").replace("\r\n", "\n"))
    else:
        click.echo(raw, nl=False)


def _print_message(story: Story) -> None:
    message = story.message
    named = message.sender_name and message.sender
    differing_date = None if message.sent_at == message.date else message.sent_at
    lines = {
        "Message": f"{message.id} in {message.mailbox}",
        "Subject": message.subject,
        "From": f"{message.sender_name} <{message.sender}>" if named else message.sender,
        "To": ", ".join(message.to),
        "Cc": ", ".join(message.cc),
        "Bcc": ", ".join(message.bcc),
        "Date": local_time(message.date),
        "Date field": differing_date and local_time(differing_date),
        "Message-ID": message.message_id,
        "Arrived": local_time(message.arrived_at),
        "Archived": f"{local_time(message.archived_at)}, {size(message.size)}",
        "SHA-256": message.sha256,
        "Found in": ", ".join(map(_place, story.places)),
        "Not split": message.problem,
        "Legal hold": ", ".join(message.legal_holds),
    }
    for label, value in lines.items():
        if value:
            say(f"{label:<12}{printable(value)}")
    say("\n" + printable(story.answer.in_english(message.id)))


def _place(place: Place) -> str:
    if place.imported:
        return f"{place.folder} (imported)"
    return f"{place.folder} (UID {place.uid})" if place.uid else place.folder


def _print_tables(story: Story) -> None:
    relatives = story.conversation if len(story.conversation) > 1 else []
    variants = story.variants if len(story.variants) > 1 else []
    tables: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("Mapping", "Outcome", "Code", "Since", "Reason"): [
            (each.mapping, each.outcome, each.reason_code, each.decided_at, each.reason)
            for each in story.outcomes
            if each.outcome in ("held", "suppressed")
        ],
        ("Recipient", "Mapping", "State", "Since", "Details"): [
            (f.recipient, f.mapping, "given up" if f.given_up else f.state, f.changed, _details(f))
            for f in story.forwards
        ],
        ("Attachment", "Type", "Size", "Inside"): [
            (file.name, file.content_type, size(file.size), file.inside)
            for file in story.attachments
        ],
        ("Variant", "SHA-256", "Size", "Folders"): [
            (position, each.sha256, size(each.size), ", ".join(each.folders))
            for position, each in enumerate(variants, 1)
        ],
        ("When", "Event"): [(event.at, event.text) for event in story.events],
        ("Conversation", "Date", "From", "Subject"): [
            (each.id, each.date, each.sender, each.subject) for each in relatives
        ],
    }
    for headings, rows in tables.items():
        if rows:
            say()
            print_table(headings, rows)


def _details(forward: Forward) -> str:
    details = (
        forward.by_hand and "asked for by hand",
        forward.encrypted and "encrypted",
        forward.notice and "a notice in its place",
        forward.tries > 1 and count(forward.tries, "try", "tries"),
        forward.maybe_twice and "may have arrived twice",
        forward.next_try and f"next try {local_time(forward.next_try)}",
        forward.reason,
    )
    return "; ".join(detail for detail in details if isinstance(detail, str) and detail)
