"""`pimail search`."""

import click

from pimail.actions.search import Hit, Page, search
from pimail.actions.selection import find_matches
from pimail.cli.output import fail, json_option, local_time, print_json, print_styled, say
from pimail.cli.query import (
    TAKES_QUERY,
    print_query_warnings,
    print_subfolder_warnings,
    query_argument,
)
from pimail.errors import UsageError
from pimail.home import Home
from pimail.mail.excerpts import Excerpt
from pimail.mail.query import MatchPurpose, parse_query
from pimail.mail.query_description import describe_query
from pimail.store.database import connect
from pimail.store.folder_terms import list_omitted_subfolders
from pimail.text import count, printable

INDENT = "    "


@click.command("search", context_settings=TAKES_QUERY)
@query_argument
@click.option("--limit", type=click.IntRange(1, 100_000), default=20, metavar="N", help="[20]")
@click.option("--page", metavar="CURSOR", help="Go on where an earlier search stopped.")
# Eager, because the query argument reads its value.
@click.option(
    "--meaning", is_flag=True, is_eager=True, help="Also find mail that says it in other words."
)
@click.option("--count", "counting", is_flag=True, help="Print only how many messages match.")
@click.option("--ids", is_flag=True, help="Print only the id of every match.")
@json_option
@click.pass_obj
def search_command(
    home: Home,
    query: str,
    limit: int,
    page: str | None,
    meaning: bool,
    counting: bool,
    ids: bool,
    as_json: bool,
) -> None:
    """Find mail by its words and those of its attachments, newest first.

    \b
    word  "a phrase"  -without  this OR that  prefix*  (brackets)
    from:  to:  cc:  bcc:  with:  subject:  filename:  mailbox:  folder:  id:
    after:2024-03-31  before:2025  larger:5M  smaller:100k
    has:attachment  is:held  is:unindexed

    Keep a phrase's quotes from the shell: pimail search '"purchase order"' from:acme
    """
    if meaning + counting + ids + bool(page) > 1:
        raise UsageError("Give only one of --meaning, --count, --ids and --page.")
    with connect(home) as db:
        if counting or ids:
            matches = find_matches(db, query, MatchPurpose.SEARCH)
        else:
            _print_page(search(db, home, query, limit, page, meaning=meaning), query, as_json)
            omissions = list_omitted_subfolders(db, parse_query(query), MatchPurpose.SEARCH)
            print_subfolder_warnings(omissions)
            return
    found = matches.ids
    if counting or as_json:
        print_json(len(found) if counting else found)
    elif found:
        say("\n".join(map(str, found)))
    print_query_warnings(matches)
    if unjudged := matches.pending_count:
        fail(
            f"Not fully indexed, so perhaps missed: {count(unjudged, 'message')}. Run: pimail index"
        )


def _print_page(page: Page, query: str, as_json: bool) -> None:
    if as_json:
        print_json(page.hits)
    else:
        for hit in page.hits:
            _print_hit(hit)
        if not page.hits:
            say("No message matches.")
            fail(f"Query: {describe_query(parse_query(query), MatchPurpose.SEARCH)}")
    if page.next:
        fail(f"There is more. Add --page {page.next}, or raise --limit.")
    if left := page.unindexed:
        if left.waiting or left.waiting_attachments:
            files = count(left.waiting_attachments, "attachment")
            fail(
                f"Not indexed yet: {count(left.waiting, 'message')} and {files}. Run: pimail index"
            )
        if unread := left.failed + left.skipped + left.unsupported:
            fail(f"Not searched in full: {count(unread, 'file')}. See: pimail index --failures")


def _print_hit(hit: Hit) -> None:
    sender = f"{hit.sender_name} <{hit.sender}>" if hit.sender_name else hit.sender
    subject = click.style(printable(hit.subject or "(no subject)"), bold=True)
    held = "  [held]" if hit.held else ""
    print_styled(f"{hit.id}  {local_time(hit.date)}  {printable(sender)}  {subject}{held}")
    if hit.excerpt.text:
        source = f"in {printable(hit.excerpt_from)}: " if hit.excerpt_from else ""
        print_styled(INDENT + source + _highlighted(hit.excerpt))
    if others := [name for name in hit.matched_attachments if name != hit.excerpt_from]:
        say(INDENT + printable(f"matches in {', '.join(others)}"))


def _highlighted(excerpt: Excerpt) -> str:
    text, line, position = printable(excerpt.text), "", 0
    for start, end in excerpt.marks:
        line += text[position:start] + click.style(text[start:end], fg="red", bold=True)
        position = end
    return line + text[position:]
