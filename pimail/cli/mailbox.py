"""pimail mailbox: the accounts that are archived."""

from typing import Any

import click
from msgspec.structs import replace

from pimail.actions.folders import FolderChoice
from pimail.actions.mailbox_settings import Changes, amend, describe_extended_removal
from pimail.actions.mailboxes import (
    Proposal,
    Summary,
    losses,
    remove_mailbox,
    save_proposal,
    settings_of,
    summarise,
    try_proposal,
)
from pimail.actions.servers import WrongLogin, require_account
from pimail.cli.credentials import LoginQuestions
from pimail.cli.mailbox_guide import ask_folders, ask_servers
from pimail.cli.mailbox_options import all_options, gather, login_options
from pimail.cli.mailbox_summary import HEADINGS, as_record, say_settings, table_row
from pimail.cli.output import fail, json_option, next_step, print_json, print_table, say
from pimail.cli.questions import in_terminal
from pimail.errors import UsageError
from pimail.home import Home
from pimail.mail.addresses import normal_address
from pimail.net.providers import suggest_provider
from pimail.store.database import Connection, connect
from pimail.store.mailboxes import Mailbox, find_mailbox, load_mailbox, mailbox_addresses
from pimail.text import count


@click.group("mailbox")
def mailbox_command() -> None:
    """Set up the mailboxes to archive."""


@mailbox_command.command("add")
@click.argument("address")
@all_options
@click.pass_obj
def add(home: Home, /, address: str, **options: Any) -> None:
    """Archive the mailbox ADDRESS. Its logins are tried before anything is saved.

    In a terminal, it asks for what is missing.
    """
    address = normal_address(address)
    with connect(home) as db:
        old = settings_of(db, address)
        if old.imap:
            raise UsageError(f"{address} is already set up. Run: pimail mailbox edit {address}")
        guided = options["imap"] is None and not options["provider"]
        if guided:
            options |= ask_servers(address, options) if in_terminal() else _preset(address)
        summary = _change(db, home, old, options, guided=guided and in_terminal())
    if summary:
        say(f"Added {address}.")
        say_settings(summary)
        _say_first_steps(home, summary)


@mailbox_command.command("edit")
@click.argument("address")
@all_options
@click.pass_obj
def edit(home: Home, /, address: str, **options: Any) -> None:
    """Change a mailbox. What no option names stays as it is."""
    if all(value in (None, ()) or value is False for value in options.values()):
        raise UsageError("Say what to change. See: pimail mailbox edit --help")
    with connect(home) as db:
        old = load_mailbox(db, find_mailbox(db, address))
        archive_only = {"keep", "sender", "apply"}
        if any(value for name, value in options.items() if name not in archive_only):
            require_account(old)
        summary = _change(db, home, old, options)
    if summary:
        say(f"Changed {old.address}. A running pimail follows at once.")
        say_settings(summary)
        next_step("pimail status")


@mailbox_command.command("login")
@click.argument("address")
@login_options
@click.pass_obj
def login(home: Home, /, address: str, **options: Any) -> None:
    """Give a new password, or sign in with OAuth2 again.

    With no option, each login is renewed by the method that it has.
    """
    with connect(home) as db:
        settings = load_mailbox(db, find_mailbox(db, address))
        require_account(settings)
        questions = LoginQuestions(db, home, settings, options)
        logins = questions.new_logins() if questions.given() else questions.renewed_logins()
        _carry_out(db, home, Proposal(settings, settings, logins))
    say(f"Saved the login of {settings.address}. A running pimail uses it at once.")
    next_step("pimail status")


@mailbox_command.command("remove")
@click.argument("address")
@click.pass_obj
def remove(home: Home, address: str) -> None:
    """Stop reading a mailbox and erase its secrets. Its archive stays."""
    with connect(home) as db:
        had_signer = remove_mailbox(db, address)
        summary = summarise(db, address)
    address = summary.settings.address
    say(f"Removed {address}, and erased its login{' and its signing key' if had_signer else ''}.")
    kept = f", each until it is {summary.settings.keep} old" if summary.settings.keep else ""
    say(f"The archive keeps its {count(summary.archived, 'message')}{kept}.")
    if summary.unsent:
        say(
            f"Unsent: {count(summary.unsent, 'forward')}. That mail waits until the mailbox is "
            "added again. To give it up, see: pimail queue cancel --help"
        )
    if summary.mappings:
        say(
            "Its mappings stay: adding it again also forwards the mail that has come meanwhile. "
            f"To end one, run: pimail mapping remove {address}"
        )
    next_step(f"pimail mailbox add {address}, to go on where it stopped")


@mailbox_command.command("list")
@click.argument("address", required=False)
@json_option
@click.pass_obj
def list_(home: Home, address: str | None, as_json: bool) -> None:
    """List the mailboxes, or show one with its settings and folders."""
    with connect(home) as db:
        summaries = [
            summarise(db, each) for each in ([address] if address else mailbox_addresses(db))
        ]
    if as_json:
        print_json([as_record(summary) for summary in summaries])
    elif address:
        say(summaries[0].settings.address)
        say_settings(summaries[0], most_folders=None)
    elif summaries:
        print_table(HEADINGS, map(table_row, summaries))
    else:
        say("There is no mailbox.")
        next_step("pimail mailbox add ADDRESS")


def _preset(address: str) -> dict[str, Any]:
    if provider := suggest_provider(address):
        return {"provider": provider}
    raise UsageError(f"Say where {address} is: give --imap imaps://HOST, or --provider.")


def _change(
    db: Connection, home: Home, old: Mailbox, options: dict[str, Any], guided: bool = False
) -> Summary | None:
    """Make the change, unless it cannot be undone and the user has not said --apply."""
    new, folders = amend(old, gather(Changes, options)), gather(FolderChoice, options)
    if folders.only and folders.all_folders:
        raise UsageError("Give --folder or --all-folders, not both.")
    questions = LoginQuestions(db, home, new, options)
    at_stake = losses(db, old, new) + describe_extended_removal(old, new, folders)
    if at_stake and not options["apply"]:
        say("\n".join(at_stake))
        say("Nothing was saved. To go ahead, run the same command with --apply.")
        return None
    while True:
        proposal = Proposal(old, new, questions.new_logins(), folders)
        try:
            _carry_out(db, home, proposal, ask=guided and folders == FolderChoice())
            return summarise(db, new.address)
        except WrongLogin as error:
            if not (guided and proposal.logins.imap and proposal.logins.imap.kind == "password"):
                raise
            fail(str(error))  # a slip of the finger must not cost all the other answers


def _carry_out(db: Connection, home: Home, proposal: Proposal, ask: bool = False) -> None:
    trial = try_proposal(db, home, proposal)
    if ask and trial.listed:
        proposal = replace(proposal, folders=ask_folders(trial.listed))
    save_proposal(db, home, proposal, trial)
    if trial.warning:
        fail(f"Mail can be read, but not sent. {trial.warning}")


def _say_first_steps(home: Home, summary: Summary) -> None:
    from pimail.cli.alert import offer_alert

    offer_alert(home)
    address = summary.settings.address
    if summary.mappings:
        say(f"Forwarding goes on where it stopped: {', '.join(summary.mappings)}.")
    elif summary.settings.smtp:
        next_step(f"pimail mapping add {address} --to RECIPIENT, to forward new mail")
    next_step("pimail run")
