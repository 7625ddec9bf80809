"""`pimail backup`."""

from pathlib import Path

import click

from pimail.actions.backup import create_backup
from pimail.actions.backup_restore import restore_backup
from pimail.cli.init import complete_url, database_option, password_option, warn_of_wrong_key
from pimail.cli.output import next_step, say
from pimail.cli.progress import progress_bar
from pimail.home import Home
from pimail.text import count, size

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group("backup")
def backup_command() -> None:
    """Copy the database to a file, or back."""


@backup_command.command()
@click.argument("destination", type=click.Path(path_type=Path), required=False)
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    metavar="N",
    help="Afterwards, delete all but the newest N of this home's backups in that directory.",
)
@click.pass_obj
def create(home: Home, destination: Path | None, keep: int | None) -> None:
    """Write a backup, while mail keeps flowing.

    DESTINATION is a folder (default: `backups` in the home), or a file named *.dump.
    """
    with progress_bar("Backing up", in_bytes=True) as progress:
        backup = create_backup(home, destination or home.path / "backups", keep, progress)
    say(f"Wrote {backup.path} ({size(backup.size)}).")
    if backup.removed:
        say(f"Deleted {count(len(backup.removed), 'older backup')}.")
    if backup.unowned:
        say(
            f"--keep ignored {count(len(backup.unowned), 'file')} that this home has no record of "
            f"writing or that changed since, such as {backup.unowned[0].name}."
        )
    say(
        f"It holds the mail unencrypted, and not the key, which needs its own copy: {home.key_file}"
    )
    next_step("copy it to another machine")


@backup_command.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--key", type=EXISTING_FILE, help="Your copy of the old home's key.")
@database_option
@password_option
@click.pass_obj
def restore(
    home: Home, file: Path, key: Path | None, url: str | None, password_stdin: bool
) -> None:
    """Fill a new home from a backup. Sending stays paused until you resume it."""
    url = complete_url(url, password_stdin)
    with progress_bar("Restoring", file.stat().st_size, in_bytes=True) as progress:
        done = restore_backup(home, file, key_file=key, url=url, progress=progress)
    say(f"Restored {count(done.message_count, 'message')} into {home.path}")
    if not done.key_fits:
        warn_of_wrong_key(home)
    say("Sending is paused: mail that came after the backup was probably forwarded already.")
    say("  pimail run --once      reads that mail again, and sends nothing")
    say("  pimail queue list      shows what would be sent")
    say("  pimail queue cancel    --before TIME --apply drops what may have been sent before TIME")
    say("  pimail queue resume    sends the rest")
    say("Repeat the legal holds and erasures that came after the backup. Mailboxes with --keep")
    say("are not purged until you run: pimail purge --apply")
    next_step("pimail verify")
