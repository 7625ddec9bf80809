"""pimail rule: the filter."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from pimail.actions import rules as actions
from pimail.cli.output import (
    apply_option,
    fail,
    json_option,
    next_step,
    print_json,
    print_table,
    say,
)
from pimail.errors import UsageError
from pimail.home import Home
from pimail.resources import CONFIG
from pimail.store.database import connect
from pimail.store.rules import load_text
from pimail.text import count

FILE = click.Path(path_type=Path)
SUBJECT_WIDTH = 50
OUTCOMES = {
    "pass": "forward as usual",
    "forward": "forward by rule",
    "archive": "archive only",
    "hold": "hold",
    "wait": "wait as greylisted",
}


@click.group("rule")
def rule_command() -> None:
    """Hold, archive or route mail by rules."""


@rule_command.command()
@click.argument("file", type=FILE)
@apply_option
@click.pass_obj
def load(home: Home, file: Path, apply: bool) -> None:
    """Replace the rules with those in a TOML file. A file with no rules needs --apply."""
    with connect(home) as db:
        rules = actions.load_rules(db, file, allow_empty=apply)
        if rules is None:
            loaded = count(len(actions.rules_to_try(db, None)), "loaded rule")
            say(f"{file} contains no rules, so it would remove {loaded}. Nothing was changed.")
            next_step(f"pimail rule load {shlex.quote(str(file))} --apply")
            return
        remarks = actions.idle_rules(db, rules)
    say(f"Loaded {count(len(rules), 'rule')}, for the mail that is yet to be judged.")
    for remark in remarks:
        fail(f"Warning: {remark}")
    next_step("pimail held list")


@rule_command.command()
@click.option("--example", is_flag=True, help="Print an example to start from instead.")
@click.pass_obj
def dump(home: Home, example: bool) -> None:
    """Print the loaded rule file, as it was written."""
    if example:
        text = (CONFIG / "rules.toml").read_text("utf-8")
    else:
        with connect(home) as db:
            text = load_text(db)
    if not text:
        fail("No rules are loaded. Start from: pimail rule dump --example > rules.toml")
    click.echo(text.encode(), nl=False)


@rule_command.command()
@click.argument("files", metavar="[RULES.toml] [MESSAGE.eml]...", nargs=-1, type=FILE)
@click.option("--mailbox", metavar="ADDRESS", help="Whose mail it is.")
@click.option("--folder", default="INBOX", show_default=True, help="Where the .eml files are.")
@click.option(
    "--last",
    type=click.IntRange(1, 1_000_000),
    default=50,
    show_default=True,
    metavar="N",
    help="How many archived messages to try, when no .eml is given.",
)
@json_option
@click.pass_obj
def test(
    home: Home, files: Sequence[Path], mailbox: str | None, folder: str, last: int, as_json: bool
) -> None:
    """Show what rules would do to .eml files or to recent mail. Nothing is changed or sent.

    With no rule file, the loaded rules are tried.
    """
    rule_files = [path for path in files if ".toml" in path.name.lower()]
    if len(rule_files) > 1:
        raise UsageError("Give one rule file at a time.")
    file = next(iter(rule_files), None)
    messages = [path for path in files if path != file]
    with connect(home) as db:
        rules = actions.rules_to_try(db, file)
        for remark in actions.mapping_problems(db, rules) + actions.idle_rules(db, rules):
            fail(f"Warning: {remark}")
        if messages:
            trials = list(actions.try_on_files(db, home.settings, rules, messages, mailbox, folder))
        else:
            trials = list(actions.try_on_archive(db, home.settings, rules, mailbox, last))
    if as_json:
        print_json(trials)
        return
    _print_trials(trials)
    if file:
        next_step(f"pimail rule load {file}")


def _print_trials(trials: Sequence[actions.Trial]) -> None:
    if not trials:
        say("The rules are valid, and there is no archived mail to try them on. Give an .eml file.")
        return
    print_table(
        ("Message", "From", "Subject", "Would", "Because of"),
        [(t.message, t.sender, t.subject[:SUBJECT_WIDTH], _outcome(t), t.rule) for t in trials],
    )
    totals = Counter(OUTCOMES[trial.action] for trial in trials)
    summary = ", ".join(f"{outcome} {number:,}" for outcome, number in totals.most_common())
    say(f"\n{count(len(trials), 'message')}: {summary}. Nothing was changed.")


def _outcome(trial: actions.Trial) -> str:
    return f"forward by {', '.join(trial.mappings)}" if trial.mappings else OUTCOMES[trial.action]
