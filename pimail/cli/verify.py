"""`pimail verify`."""

import click

from pimail.actions.verify import ArchiveCheck, FolderCheck, verify_archive, verify_source
from pimail.cli.output import json_option, local_time, next_step, print_json, say
from pimail.cli.progress import progress_bar
from pimail.errors import PimailError, TemporaryError
from pimail.home import Home
from pimail.store.database import Connection, connect
from pimail.store.inventory import all_ids
from pimail.store.mailboxes import find_mailbox, load_mailbox, mailbox_addresses
from pimail.text import count, printable, size

SHOWN = 20  # of a folder's missing messages


@click.command("verify")
@click.option("--source", is_flag=True, help="Also compare each watched folder with its server.")
@json_option
@click.pass_context
def verify_command(context: click.Context, source: bool, as_json: bool) -> None:
    """Rebuild every archived message and check its hash.

    Exits with 0 when all is OK, 1 when mail is damaged or missing, and 75 when a folder could not
    be checked.
    """
    with connect(context.obj) as db:
        ids = all_ids(db)
        with progress_bar("Checking the archive", len(ids)) as done:
            archive = verify_archive(db, ids, done)
        if not as_json:
            _say_archive(archive)
        folders = _check_sources(db, context.obj) if source else []

    verdicts = {"DAMAGED" if archive.damaged else "OK", *(check.verdict for check in folders)}
    verdict = next(v for v in ("DAMAGED", "MISSING", "INCONCLUSIVE", "OK") if v in verdicts)
    if as_json:
        print_json({"verdict": verdict, "archive": archive, "folders": folders})
    else:
        for check in folders:
            _say_folder(check)
        if source and not folders:
            say("No mailbox has an IMAP account, so there is no server to compare with.")
        if archive.damaged:
            next_step("keep a copy of this database, then: pimail backup restore")
        elif verdict == "MISSING":
            next_step("pimail run --once, which reads what is new; then pimail status")
    if verdict != "OK":
        context.exit((TemporaryError if verdict == "INCONCLUSIVE" else PimailError).exit_status)


def _check_sources(db: Connection, home: Home) -> list[FolderCheck]:
    checks: list[FolderCheck] = []
    for address in mailbox_addresses(db):
        mailbox = find_mailbox(db, address)
        if load_mailbox(db, mailbox).imap:
            with progress_bar(f"Comparing {address}") as done:
                checks += verify_source(db, home, mailbox, done)
    return checks


def _say_archive(check: ArchiveCheck) -> None:
    checked = f"{count(check.messages, 'message')} ({size(check.size)})"
    if check.damaged:
        say(f"{'DAMAGED':13} archive: {len(check.damaged):,} of {checked}")
    else:
        say(f"{'OK':13} archive: {checked} rebuilt and hashed")
    for damage in check.damaged:
        say(f"    message {damage.id}: {damage.reason}")


def _say_folder(check: FolderCheck) -> None:
    numbers = {"missing": len(check.missing), "archived": check.archived, "purged": check.purged}
    numbers["excluded by label"] = check.excluded
    counts = ", ".join(f"{number:,} {word}" for word, number in numbers.items() if number)
    detail = ". ".join(filter(None, [counts, check.reason]))
    if check.verdict == "OK":
        detail = detail or "empty"
    place = f"{check.mailbox} {check.folder or ''}".strip()
    say(f"{check.verdict:13} {printable(place)}{': ' if detail else ''}{detail}")
    for one in check.missing[:SHOWN]:
        say(printable(f"    UID {one.uid}  {local_time(one.arrived)}  {one.sender}  {one.subject}"))
    if len(check.missing) > SHOWN:
        say(f"    and {len(check.missing) - SHOWN:,} more, which --json lists")
