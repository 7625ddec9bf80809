"""`pimail index`."""

import click

from pimail.cli.output import json_option, print_json, print_table, say
from pimail.cli.progress import progress_bar
from pimail.errors import UsageError
from pimail.home import Home
from pimail.store.database import connect
from pimail.store.index import index_failures
from pimail.text import count


@click.command("index")
@click.option("--failures", is_flag=True, help="Only list what could not be read, and why.")
@click.option("--retry", is_flag=True, help="Try now whatever failed before.")
@click.option("--rebuild", is_flag=True, help="Read everything again. Search works meanwhile.")
@json_option
@click.pass_obj
def index_command(home: Home, failures: bool, retry: bool, rebuild: bool, as_json: bool) -> None:
    """Make new mail and its attachments searchable. The daemon does this by itself."""
    if failures:
        if retry or rebuild:
            raise UsageError("--failures only lists. Give --retry or --rebuild without it.")
        _list_failures(home, as_json)
        return

    from pimail.actions.index import run_index

    report = run_index(home, progress_bar, retry=retry, rebuild=rebuild)
    if as_json:
        print_json(report)
        return
    if report.messages or report.attachments or report.retried:
        again = f", and tried {report.retried:,} again" if report.retried else ""
        files = count(report.attachments, "attachment")
        say(f"Read {count(report.messages, 'message')} and {files}{again}.")
    else:
        say("There is nothing new to index.")
    if report.left.failed:
        failed = count(report.left.failed, "file or message", "files or messages")
        say(f"Could not be read in full: {failed}. See: pimail index --failures")
    if report.left.skipped:
        skipped = count(report.left.skipped, "file")
        say(f"Waiting for Tesseract: {skipped}. See: pimail index --failures")
    if report.left.unsupported:
        unsupported = count(report.left.unsupported, "file or message", "files or messages")
        say(f"Encrypted, or in an unsupported format: {unsupported}. See: pimail index --failures")


def _list_failures(home: Home, as_json: bool) -> None:
    with connect(home) as db:
        failures = index_failures(db)
    if as_json:
        print_json(failures)
    elif failures:
        rows = [(one.message, one.attachment, one.tries, one.reason) for one in failures]
        print_table(["Message", "Attachment", "Tries", "Reason"], rows)
    else:
        say("Nothing has failed.")
