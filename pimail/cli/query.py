"""The QUERY argument of every command that takes one, and the summary of how it was parsed."""

import shlex
from collections.abc import Sequence
from functools import partial

import click

from pimail.actions.selection import QueryMatches
from pimail.cli.output import fail, say
from pimail.mail.query_arguments import build_query_text
from pimail.store.folder_terms import OmittedSubfolders
from pimail.text import count, printable

# "-word" is part of a query, so click must neither refuse it nor find a -h in it.
TAKES_QUERY = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
MAX_LISTED_IDS = 20
MAX_LISTED_FOLDERS = 5


def _parse_query_arguments(
    context: click.Context,
    _parameter: click.Parameter,
    arguments: tuple[str, ...],
    strict: bool = False,
    takes_ids: bool = False,
) -> str:
    if context.resilient_parsing:  # shell completion
        return ""
    if "-h" in arguments:
        click.echo(context.get_help())
        context.exit()
    for argument in arguments:
        # A mistyped option must not become a term, which would change what is chosen.
        if argument.startswith("--"):
            raise click.NoSuchOption(argument, ctx=context)
    options = [name for parameter in context.command.params for name in parameter.opts]
    option_names = {name.removeprefix("--") for name in options if name.startswith("--")}
    is_natural_language = context.params.get("meaning") is True
    return build_query_text(
        arguments,
        option_names,
        strict=strict,
        takes_ids=takes_ids,
        ignore_connectives=is_natural_language,
    )


_argument = partial(click.argument, "query", nargs=-1, metavar="[QUERY]...")
query_argument = _argument(callback=_parse_query_arguments)
hold_query_argument = _argument(callback=partial(_parse_query_arguments, takes_ids=True))
# For commands that destroy: it also rejects what a search would read in the wider of two ways.
strict_query_argument = _argument(
    callback=partial(_parse_query_arguments, strict=True, takes_ids=True)
)


def print_query_summary(matches: QueryMatches) -> None:
    """Print how the query was parsed, the full count, and what it could not decide."""
    say(f"Query: {matches.description}")
    say(f"Matches: {count(len(matches.ids), 'message')}")
    if ids := matches.date_conflict_ids:
        say(f"Left out, because only some of their dates match: {_format_ids(ids)}")
    if ids := matches.folder_conflict_ids:
        say(f"Left out, because only some of their folders match: {_format_ids(ids)}")
    if ids := matches.inexact_ids:
        say(f"Left out, because they match only in another form or spelling: {_format_ids(ids)}")
    print_query_warnings(matches)


def print_subfolder_warnings(omissions: Sequence[OmittedSubfolders]) -> None:
    for omission in omissions:
        names = omission.names
        listed = ", ".join(names[:MAX_LISTED_FOLDERS]) + ", …" * (len(names) > MAX_LISTED_FOLDERS)
        fail(
            f"{omission.term} does not cover its {count(len(names), 'subfolder')} "
            f"({printable(listed)}). To cover them, write: {shlex.quote(omission.replacement)}"
        )


def print_query_warnings(matches: QueryMatches) -> None:
    print_subfolder_warnings(matches.omitted_subfolders)
    if ids := matches.unsupported_ids:
        fail(
            f"Not searched in full, being encrypted or in an unsupported format: {_format_ids(ids)}"
            ". See: pimail search is:unindexed"
        )


def build_query_json(matches: QueryMatches) -> dict[str, object]:
    """The keys that --json adds in place of print_query_summary's lines."""
    return {
        "query": matches.query,
        "query_description": matches.description,
        "match_count": len(matches.ids),
        "unindexed_ids": matches.unindexed_ids,
        "date_conflict_ids": matches.date_conflict_ids,
        "folder_conflict_ids": matches.folder_conflict_ids,
        "inexact_ids": matches.inexact_ids,
        "omitted_subfolders": [name for each in matches.omitted_subfolders for name in each.names],
    }


def _format_ids(ids: Sequence[int]) -> str:
    listed = " ".join(map(str, ids[:MAX_LISTED_IDS])) + " …" * (len(ids) > MAX_LISTED_IDS)
    return f"{count(len(ids), 'message')} ({listed})"
