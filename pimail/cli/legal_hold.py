"""`pimail legal-hold`."""

from collections.abc import Sequence
from difflib import get_close_matches

import click
from msgspec.structs import asdict

from pimail.actions import legal_holds as actions
from pimail.actions.legal_holds import HoldPlacement, HoldRelease
from pimail.actions.selection import find_matches
from pimail.cli.message_ids import format_ids, parse_ids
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
    hold_query_argument,
    print_query_summary,
    strict_query_argument,
)
from pimail.errors import PimailError, TemporaryError, UsageError
from pimail.home import Home
from pimail.mail.query import MatchPurpose
from pimail.store.database import Connection, connect
from pimail.store.erasure import list_deferred_ids
from pimail.store.holds import Hold, list_holds
from pimail.store.standing_holds import StandingHold, evaluate_holds, list_standing_holds
from pimail.text import count

# Subcommands of other programs, which would be stored as a query for that word.
_MISTAKEN_SUBCOMMANDS = ("ls", "show", "status", "remove", "rm", "delete", "lift", "stop", "help")


class _AddByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and self._resembles_subcommand(args[0]) and not ctx.resilient_parsing:
            raise UsageError(
                f"{args[0]} could be a subcommand or a word to search for. The subcommands are "
                f"{', '.join(self.commands)}. For the word, write: pimail legal-hold add {args[0]}"
            )
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["add", *args]
        return super().parse_args(ctx, args)

    def _resembles_subcommand(self, argument: str) -> bool:
        if argument in self.commands or not argument.isalpha():
            return False
        word = argument.lower()
        return word in _MISTAKEN_SUBCOMMANDS or bool(
            get_close_matches(word, self.commands, cutoff=0.75)
        )


@click.group("legal-hold", cls=_AddByDefault)
def legal_hold_command() -> None:
    """Keep messages from any purge or erasure.

    The word `add` may be left out: pimail legal-hold 12 13, or pimail legal-hold QUERY.
    """


@legal_hold_command.command("add", context_settings=TAKES_QUERY)
@hold_query_argument
@click.option("--name", default="hold", show_default=True, help="The case that it is for.")
@click.pass_obj
def add_hold(home: Home, query: str, name: str) -> None:
    """Hold the messages with these ids, or all that match a query, now or later."""
    if not query.strip() or not (name := name.strip()):
        raise UsageError("Give ids or a query, and a --name that is not empty.")
    with connect(home) as db:
        if ids := parse_ids(query):
            placement = actions.hold_messages(db, name, ids)
        else:
            matches = find_matches(db, query, MatchPurpose.PRESERVE)
            print_query_summary(matches)
            placement = actions.hold_query(db, name, matches)
    _print_placement(name, placement)
    next_step("pimail legal-hold list")


def _print_placement(name: str, placement: HoldPlacement) -> None:
    held = count(len(placement.held_ids), "message")
    say(f"{held} under the legal hold {name!r} ({placement.new_count:,} new).")
    if placement.held_ids:
        say(f"Ids: {format_ids(placement.held_ids)}")
    if standing_hold := placement.standing_hold:
        if standing_hold.error:
            raise PimailError(_describe_error(standing_hold))
        say("The query is stored: later mail that matches it is held too.")
    if undecided_ids := placement.undecided_ids:
        raise TemporaryError(
            f"Not searched: {count(len(undecided_ids), 'message')} whose text is not all indexed "
            f"({format_ids(undecided_ids)}). No purge or erasure takes them meanwhile. "
            "Run: pimail index\n"
            "If some files cannot be read, `pimail search is:unindexed` lists their messages, "
            "which stay protected until they are released by id."
        )


@legal_hold_command.command("list")
@json_option
@click.pass_obj
def print_holds(home: Home, as_json: bool) -> None:
    """List the holds, their messages and their standing queries."""
    with connect(home) as db:
        actions.try_evaluate_holds(db)
        holds, standing_holds = list_holds(db), list_standing_holds(db)
    if as_json:
        print_json(
            [
                asdict(hold) | {"queries": [s for s in standing_holds if s.name == hold.name]}
                for hold in holds
            ]
        )
    elif holds:
        _print_hold_tables(holds, standing_holds)
    else:
        say("No message is under a legal hold.")
    print_hold_errors(standing_holds)


def _print_hold_tables(holds: Sequence[Hold], standing_holds: Sequence[StandingHold]) -> None:
    print_table(
        ["Name", "Since", "Messages", "Ids"],
        [(hold.name, hold.since, f"{len(hold.ids):,}", format_ids(hold.ids)) for hold in holds],
    )
    if standing_holds:
        say()
        print_table(
            ["Number", "Name", "Since", "Standing query"],
            [(each.id, each.name, each.since, each.query) for each in standing_holds],
        )
    for hold in holds:
        if hold.undecided_ids:
            say(
                f"{hold.name!r} also protects {count(len(hold.undecided_ids), 'message')} not "
                f"searched, whose text is not all indexed: {format_ids(hold.undecided_ids)}"
            )


def print_hold_errors(standing_holds: Sequence[StandingHold]) -> None:
    for standing_hold in standing_holds:
        if standing_hold.error:
            fail(_describe_error(standing_hold))


def _describe_error(standing_hold: StandingHold) -> str:
    return (
        f"The query of the legal hold {standing_hold.name!r} ({standing_hold.query}) cannot be "
        f"evaluated: {standing_hold.error}\n"
        "No purge or erasure takes the mail that it has not evaluated. Place a corrected query "
        "under the same --name, then run: "
        f"pimail legal-hold release --stop-query {standing_hold.id} --apply"
    )


@legal_hold_command.command("release", context_settings=TAKES_QUERY)
@strict_query_argument
@click.option("--name", help="Release this hold only. With no ids or query, all of it.")
@click.option(
    "--stop-query",
    "standing_hold_id",
    type=click.IntRange(1, 2**31 - 1),
    metavar="NUMBER",
    help="Stop this standing query, and keep its messages held.",
)
@apply_option
@click.pass_obj
def release_holds(
    home: Home, query: str, name: str | None, standing_hold_id: int | None, apply: bool
) -> None:
    """Release holds, after which a purge may take their messages."""
    if standing_hold_id and (query.strip() or name is not None):
        raise UsageError("--stop-query takes no ids, query or --name.")
    with connect(home) as db:
        evaluate_holds(db)
        releases = _plan_releases(db, query, name, standing_hold_id)
        deferred_ids = list_deferred_ids(db, [id for each in releases for id in each.message_ids])
        erased_ids = actions.apply_releases(db, releases) if apply else []
    for release in releases:
        _print_release(release, apply)
    if erased_ids:
        say(f"Erased, as copies of mail that was erased before: {format_ids(erased_ids)}")
    elif deferred_ids and not apply:
        say(f"Copies of erased mail, erased when their last hold ends: {format_ids(deferred_ids)}")
    if not releases:
        say("None of these messages is under such a hold.")
    else:
        next_step("pimail purge, to see what may now go" if apply else "the same with --apply")


def _plan_releases(
    db: Connection, query: str, name: str | None, standing_hold_id: int | None
) -> list[HoldRelease]:
    if standing_hold_id:
        return actions.plan_query_stop(db, standing_hold_id)
    if ids := parse_ids(query):
        return actions.plan_id_release(db, name, actions.require_messages(db, ids))
    if query.strip():
        matches, releases = actions.plan_query_release(db, name, query)
        print_query_summary(matches)
        return releases
    if name is None:
        raise UsageError("Give ids, a query or --name. `pimail legal-hold list` shows the holds.")
    return actions.plan_full_release(db, name)


def _print_release(release: HoldRelease, applied: bool) -> None:
    if ids := release.message_ids:
        verb = "Released" if applied else "Would release"
        say(f"{verb} {count(len(ids), 'message')} from {release.name!r}: {format_ids(ids)}")
    for each in release.stopped:
        verb = "Stopped" if applied else "Would stop"
        say(f"{verb} the standing query of {release.name!r}: {each.query}")
    for each in release.continuing:
        say(f"{release.name!r} still holds other mail that matches: {each.query}")
