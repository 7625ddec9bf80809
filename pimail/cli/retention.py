"""`pimail purge`."""

import click

from pimail.actions import retention as actions
from pimail.cli.legal_hold import print_hold_errors
from pimail.cli.output import apply_option, json_option, next_step, print_json, print_table, say
from pimail.cli.progress import progress_bar
from pimail.home import Home
from pimail.store.database import connect
from pimail.store.retention import Expired, expired, keeps_everything
from pimail.store.standing_holds import evaluate_holds, list_standing_holds
from pimail.text import count, size


@click.command("purge")
@apply_option
@json_option
@click.pass_obj
def purge_command(home: Home, apply: bool, as_json: bool) -> None:
    """Show the mail whose retention has run out, or delete it."""
    retention = home.settings.retention
    with connect(home) as db:
        evaluate_holds(db)
        print_hold_errors(list_standing_holds(db))
        groups = expired(db, retention)
        due = sum(group.messages for group in groups if not group.spared)
        with progress_bar("Purging", due) as done:
            purged = actions.purge_all(db, retention, done) if apply else 0
        if as_json:
            print_json({"expired": groups, "purged": purged})
        elif keeps_everything(db, retention):
            say("No retention limit is set, so everything is kept. See docs/retention.md.")
        else:
            _say_expired(groups)
            say(
                f"Purged {count(purged, 'message')}."
                if apply
                else f"Would purge {count(due, 'message')}."
            )
            if locked_count := sum(each.messages for each in groups if each.spared == "locked"):
                locked = count(locked_count, "locked message")
                say(f"The daemon will also purge {locked} once it has validated them.")
            if due and not apply:
                next_step("pimail purge --apply")


def _say_expired(groups: list[Expired]) -> None:
    rows = [
        (
            group.mailbox,
            "validated" if group.validated else "unvalidated",
            f"{group.messages:,}",
            size(group.size),
            group.oldest,
            group.newest,
            f"kept: {group.spared}" if group.spared else "purge",
        )
        for group in groups
    ]
    if rows:
        print_table(["Mailbox", "Mail", "Messages", "Size", "Oldest", "Newest", "Fate"], rows)
