"""`pimail import`, `export` and `restore`."""

from pathlib import Path
from typing import get_args

import click
from msgspec import to_builtins

from pimail.actions.exporting import export_mail
from pimail.actions.importing import Imported, import_mail
from pimail.actions.restoring import Restored, only_mailbox, restore_mail
from pimail.actions.selection import QueryMatches, find_matches, require_complete_index
from pimail.cli.output import apply_option, fail, json_option, next_step, print_json, say
from pimail.cli.progress import progress_bar
from pimail.cli.query import (
    TAKES_QUERY,
    build_query_json,
    print_query_summary,
    print_query_warnings,
    query_argument,
)
from pimail.errors import PimailError, TemporaryError, UsageError
from pimail.formats.reading import MailFiles
from pimail.formats.writing import Format
from pimail.home import Home
from pimail.mail.query import MatchPurpose
from pimail.mail.query_tokens import LONG_DASHES, normalize_text, starts_with_field
from pimail.settings import MEGABYTE
from pimail.store.database import Connection, connect
from pimail.text import count, printable, size

SHOWN = 20  # of the files that were rightly left out


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--mailbox", required=True, metavar="ADDRESS", help="Whose mail it is.")
@click.option("--folder", metavar="NAME", help="File it all here, not by its paths and labels.")
@json_option
@click.pass_obj
def import_command(
    home: Home, paths: tuple[Path, ...], mailbox: str, folder: str | None, as_json: bool
) -> None:
    """Archive .eml files, mbox, Maildir, PST, and folders or zips of these.

    Nothing is forwarded. The mailbox need not be an IMAP account. Running it again resumes it,
    and adds nothing twice.
    """
    with connect(home) as db:
        files = MailFiles(paths, int(home.settings.reading.max_message_mb * MEGABYTE))
        on_disk = files.total
        with progress_bar("Importing", on_disk, in_bytes=True) as done:
            report = import_mail(
                db,
                mailbox,
                files,
                folder,
                lambda: done(on_disk * files.done // max(files.total, 1)),
            )
    if as_json:
        print_json(report)
    else:
        _say_import(report)
    if report.unreadable:
        unread = count(len(report.unreadable), "file or message", "files or messages")
        raise PimailError(f"{unread} could not be read.")
    if not report.new + report.known + report.purged:
        raise PimailError("No mail was found there.")


def _say_import(report: Imported) -> None:
    for skipped in report.skipped[:SHOWN]:
        say(printable(f"Skipped {skipped.origin}: {skipped.reason}."))
    if report.skipped[SHOWN:]:
        say(f"Skipped {len(report.skipped) - SHOWN:,} more, which --json lists.")
    for unreadable in report.unreadable:
        fail(printable(f"Could not read {unreadable.origin}: {unreadable.reason}."))
    new = count(report.new, "message")
    say(f"Imported {new} into {report.mailbox}; {report.known:,} archived already.")
    if report.purged:
        say(f"Left out, having been purged or erased: {count(report.purged, 'message')}.")
    if report.new:
        next_step("pimail index, unless the daemon is running; then pimail search")


@click.command("export", context_settings=TAKES_QUERY)
@click.argument("destination", metavar="DEST", type=click.Path(path_type=Path))
@query_argument
@click.option(
    "--format",
    "kind",
    type=click.Choice(get_args(Format), case_sensitive=False),
    help="By default mbox when DEST ends in .mbox, else eml.",
)
@json_option
@click.pass_obj
def export_command(
    home: Home, destination: Path, query: str, kind: Format | None, as_json: bool
) -> None:
    """Write the messages that match a query, or all, with a manifest of their hashes.

    DEST is a new or empty folder, or for mbox a new file.
    """
    if normalize_text(str(destination)).startswith(("-", *LONG_DASHES)):
        raise UsageError(f"There is no option {destination}. DEST comes before the query.")
    if starts_with_field(normalize_text(str(destination))):
        raise UsageError(f"{destination} is a search term. DEST comes before the query.")
    kind = kind or ("mbox" if destination.suffix.lower() == ".mbox" else "eml")
    with connect(home) as db:
        matches = _select_messages(db, query, as_json)
        ids = matches.ids
        with progress_bar("Exporting", len(ids)) as done:
            report = export_mail(db, ids, destination, kind, done)
    if as_json:
        print_json(to_builtins(report) | build_query_json(matches))
    else:
        say(f"Exported {count(report.messages, 'message')} ({size(report.size)}) to {report.path}.")
        if report.variants:
            say(f"With them: {count(report.variants, 'further variant')} of these messages.")
        say(f"Their hashes, folders and arrival dates are in {report.manifest}.")
    for damage in report.damaged:
        fail(f"Left out message {damage.id}: {damage.reason}.")
    if report.damaged:
        raise PimailError(
            "The archive is damaged, so the export is not complete. Run: pimail verify"
        )


@click.command("restore", context_settings=TAKES_QUERY)
@query_argument
@click.option("--mailbox", metavar="ADDRESS", help="By default the one that the mail came from.")
@click.option("--folder", default="Restored", show_default=True, help="It is created if need be.")
@apply_option
@json_option
@click.pass_obj
def restore_command(
    home: Home, query: str, mailbox: str | None, folder: str, apply: bool, as_json: bool
) -> None:
    """Put the messages that match a query, or all, into a folder on the IMAP server.

    They keep their dates, are not added where they are already, and cause no forwards.
    """
    if not folder.strip() or folder != printable(folder):
        raise UsageError(f"{folder!r} is not a folder's name.")
    with connect(home) as db:
        matches = _select_messages(db, query, as_json)
        if not (ids := matches.ids):
            raise PimailError("No message matches, so there is nothing to restore.")
        address = mailbox or only_mailbox(db, ids)
        with progress_bar("Restoring" if apply else "Comparing", len(ids)) as done:
            report = restore_mail(db, home, ids, address, folder, apply=apply, done=done)
    if as_json:
        print_json(to_builtins(report) | build_query_json(matches))
    else:
        _say_restore(report, apply)
    if report.failed:
        raise PimailError(f"{count(len(report.failed), 'message')} could not be restored.")
    if report.postponed:
        postponed = count(len(report.postponed), "message")
        raise TemporaryError(
            f"Postponed, because a forward may still be owed: {postponed}. "
            "Run `pimail run --once`, or see `pimail status`, then restore again."
        )


def _select_messages(db: Connection, query: str, as_json: bool) -> QueryMatches:
    matches = find_matches(db, query, MatchPurpose.SEARCH)
    if as_json:
        print_query_warnings(matches)
    else:
        print_query_summary(matches)
    require_complete_index(matches)
    return matches


def _say_restore(report: Restored, applied: bool) -> None:
    for failure in report.failed:
        fail(f"Message {failure.id}: {failure.reason}")
    say(
        f"{'Restored' if applied else 'Would restore'} {count(report.appended, 'message')} "
        f"to {report.folder} of {report.mailbox}; {report.present:,} there already."
    )
    if report.appended and not applied:
        next_step("the same with --apply")
