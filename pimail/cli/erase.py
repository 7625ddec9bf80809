"""`pimail erase`."""

import shlex

import click
from msgspec.structs import asdict

from pimail.actions.erasure import ErasureReport, Mentions, erase_matches
from pimail.actions.selection import QueryMatches, find_matches, require_complete_index
from pimail.cli.legal_hold import print_hold_errors
from pimail.cli.message_ids import MAX_LISTED, format_ids, parse_ids
from pimail.cli.output import (
    apply_option,
    fail,
    json_option,
    next_step,
    print_json,
    print_table,
    say,
)
from pimail.cli.query import (
    TAKES_QUERY,
    build_query_json,
    print_query_summary,
    strict_query_argument,
)
from pimail.errors import UsageError
from pimail.home import Home
from pimail.mail.query import MatchPurpose
from pimail.store.database import Connection, connect
from pimail.store.erasure import ErasurePlan, list_erasures
from pimail.store.inventory import items
from pimail.store.standing_holds import list_standing_holds
from pimail.text import count


@click.command("erase", context_settings=TAKES_QUERY)
@strict_query_argument
@click.option("--reference", default="", help="The request's number, for the record.")
@click.option("--history", is_flag=True, help="List past erasures instead.")
@apply_option
@json_option
@click.pass_obj
def erase_command(
    home: Home, query: str, reference: str, history: bool, apply: bool, as_json: bool
) -> None:
    """Erase the messages that match a query, for good.

    They leave the archive, the index, the outbox and the contacts, with the copies of their
    forwards, and are not read again. Messages under a legal hold stay.
    """
    if history and (query or apply):
        raise UsageError("--history takes no query and no --apply.")
    if not history and not query.strip():
        raise UsageError("Say what to erase, as in: pimail erase with:someone@example.com")
    if ids := parse_ids(query):
        raise UsageError(
            f"{ids[0]} may be a message's id or a word in any message. "
            f"Write id:{ids[0]} for the one, or '\"{ids[0]}\"' for the other."
        )
    with connect(home) as db:
        if history:
            _print_history(db, as_json)
            return
        matches = find_matches(db, query, MatchPurpose.DESTROY)
        if not as_json:
            print_query_summary(matches)
        require_complete_index(matches)
        report = erase_matches(db, home, matches, reference, apply=apply)
        if as_json:
            fields = {"applied": apply, **asdict(report.plan), "mentions": report.mentions}
            print_json(fields | build_query_json(matches))
        else:
            if not apply:
                _print_preview(db, report.plan.messages)
            _print_report(report, matches, apply)
        print_hold_errors(list_standing_holds(db))
    for error in report.statistics_errors:
        fail(f"pg_stats may keep samples of the erased mail: {error}")


def _print_preview(db: Connection, message_ids: list[int]) -> None:
    if rows := [
        (item.id, item.arrived, item.mailbox, item.sender, item.subject[:60])
        for item in items(db, message_ids[:MAX_LISTED])
    ]:
        print_table(["Id", "Arrived", "Mailbox", "From", "Subject"], rows)
    if len(message_ids) > MAX_LISTED:
        say(
            f"Only the first {MAX_LISTED} of {len(message_ids):,} are listed. --json gives all ids."
        )


def _print_report(report: ErasureReport, matches: QueryMatches, applied: bool) -> None:
    plan = report.plan
    say(f"{'Erased' if applied else 'Would erase'} {count(len(plan.messages), 'message')}.")
    if plan.copies:
        copies = count(len(plan.copies), "copy", "copies")
        say(f"With them: {copies} of forwards, filed or bounced ({format_ids(plan.copies)}).")
    if plan.unsent:
        say(f"Cancelled with them: {count(len(plan.unsent), 'unsent forward')}.")
    _print_kept(plan)
    if ids := matches.date_conflict_ids:
        say(
            f"Kept because their dates conflict: {count(len(ids), 'message')}. "
            f"Check each with `pimail show`, then name it: {_build_erase_command(ids)}"
        )
    if ids := matches.folder_conflict_ids:
        say(
            f"Kept because they are also in another folder: {count(len(ids), 'message')}. "
            "pimail does not learn that a message has left a folder, so a moved message is in "
            "both. `pimail show` lists its folders. Name all of them, as in folder:Trash "
            f"folder:INBOX, or name the messages: {_build_erase_command(ids)}"
        )
    if report.mentions:
        _print_mentions(report.mentions)
    if applied:
        say("The mail server, backups and exports keep their own copies.")
        next_step("pimail erase --history")
    elif plan.erased_ids:
        next_step("the same with --apply, which cannot be undone")


def _build_erase_command(message_ids: list[int]) -> str:
    return "pimail erase " + " OR ".join(f"id:{id}" for id in message_ids[:MAX_LISTED])


def _print_kept(plan: ErasurePlan) -> None:
    if ids := plan.on_hold:
        say(f"Kept under a legal hold: {count(len(ids), 'message')} ({format_ids(ids)}).")
    if ids := plan.undecided:
        say(
            f"Of these, a hold's query is still undecided for: {format_ids(ids)}. "
            "Run `pimail index`, see `pimail legal-hold list`, and erase again."
        )
    if ids := plan.deferred:
        say(f"Of these, copies that are erased when their last hold ends: {format_ids(ids)}.")


def _print_mentions(mentions: Mentions) -> None:
    if mentions.ids:
        say(
            f"Other mail that names them stays: {count(len(mentions.ids), 'message')}. "
            f"To list it: pimail search {shlex.quote(mentions.query)}"
        )
    if mentions.unindexed_count:
        unindexed = count(mentions.unindexed_count, "message")
        say(f"Not searched for their name: {unindexed}, listed by: pimail search is:unindexed")
    if mentions.delivery_count:
        say(f"They stay recorded as the recipient of {count(mentions.delivery_count, 'forward')}.")


def _print_history(db: Connection, as_json: bool) -> None:
    erasures = list_erasures(db)
    if as_json:
        print_json(erasures)
    elif erasures:
        rows = [(e.at, e.operator, e.reference, len(e.messages), e.kept) for e in erasures]
        print_table(["When", "By", "Reference", "Erased", "Kept on hold"], rows)
    else:
        say("Nothing has been erased.")
