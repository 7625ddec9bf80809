"""Loads a rule file, and tries one on mail without changing anything."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import webencodings
from msgspec import Struct

from pimail.actions.userfiles import read_file
from pimail.errors import UsageError
from pimail.mail import parts
from pimail.mail.rules import Action, Rule, first_match, hint, parse_rules
from pimail.net.scanners import examine
from pimail.settings import MEGABYTE, Settings
from pimail.store import rules as store
from pimail.store.database import Connection
from pimail.store.mailboxes import find_mailbox, load_mailbox, mailbox_addresses
from pimail.store.messages import load_raw

MAX_RULE_FILE = MEGABYTE


class Trial(Struct, frozen=True):
    """What the filter would do with one message."""

    message: int | str  # an archive id, or a file
    sender: str
    subject: str
    action: Action | Literal["pass", "wait"]  # "pass": forwarded as usual; "wait": greylisted
    rule: str | None  # or a scanner's reason
    mappings: tuple[str, ...] = ()


def load_rules(db: Connection, path: Path, allow_empty: bool) -> tuple[Rule, ...] | None:
    """Replace the rules with those of a file, or change nothing if it has a mistake.

    Return None, and change nothing, if that would remove every rule and `allow_empty` is false.
    """
    text, rules = _read(path)
    if problems := mapping_problems(db, rules):
        raise UsageError("\n".join(f"{path}: {problem}" for problem in problems))
    if not rules and not allow_empty and rules_to_try(db, None):
        return None
    store.save_text(db, text)
    return rules


def rules_to_try(db: Connection, path: Path | None) -> tuple[Rule, ...]:
    return _read(path)[1] if path else parse_rules(store.load_text(db))


def mapping_problems(db: Connection, rules: Sequence[Rule]) -> list[str]:
    """Where a rule could match a mailbox's mail and have no such mapping to forward it by."""
    names = store.mapping_names(db)
    return [
        f"{rule.place}: {problem}"
        for rule in rules
        for mapping in rule.mappings
        if (problem := _missing(mapping, {box: names[box] for box in names if rule.covers(box)}))
    ]


def idle_rules(db: Connection, rules: Sequence[Rule]) -> list[str]:
    """Remarks on rules that can never decide."""
    mailboxes = mailbox_addresses(db)
    remarks = [
        f'"{rule.name}" names no mailbox that exists.'
        for rule in rules
        if "mailbox" in rule.conditions and not any(map(rule.covers, mailboxes))
    ]
    return remarks + [
        f'"{rule.name}" has no condition, so it takes all mail from the rules after it.'
        for rule in rules[:-1]
        if not rule.conditions and not rule.exceptions
    ]


def try_on_files(
    db: Connection,
    settings: Settings,
    rules: Sequence[Rule],
    paths: Sequence[Path],
    mailbox: str | None,
    folder: str,
) -> Iterator[Trial]:
    mailboxes = [_address(db, mailbox)] if mailbox else mailbox_addresses(db)
    if len(mailboxes) != 1 and any("mailbox" in {**r.conditions, **r.exceptions} for r in rules):
        raise UsageError("These rules depend on the mailbox. Say which with --mailbox ADDRESS.")
    for path in paths:
        raw = read_file(path, int(settings.reading.max_message_mb * MEGABYTE))
        headers = parts.parse(raw).headers
        if not any(name in headers for name in ("from", "to", "subject", "date")):
            raise UsageError(f"{path} is neither a mail message nor a rule file named *.toml.")
        yield _try(settings, rules, str(path), raw, next(iter(mailboxes), ""), [folder])


def try_on_archive(
    db: Connection, settings: Settings, rules: Sequence[Rule], mailbox: str | None, limit: int
) -> Iterator[Trial]:
    """On the mail that arrived last, newest first."""
    for message in store.recent(db, mailbox and _address(db, mailbox), limit):
        raw = load_raw(db, message.id)
        yield _try(settings, rules, message.id, raw, message.mailbox, message.folders)


def _try(
    settings: Settings,
    rules: Sequence[Rule],
    label: int | str,
    raw: bytes,
    mailbox: str,
    folders: Sequence[str],
) -> Trial:
    root = parts.parse(raw)
    sender = ", ".join(author.address for author in root.headers.addresses("from"))
    message = label, sender, root.headers.text("subject")
    finding = examine(raw, settings.scanners)
    if finding.refusal:
        return Trial(*message, "hold", finding.refusal)
    if finding.deferral:
        return Trial(*message, "wait", f'rspamd answered "{finding.deferral}"')
    score = finding.spam_score
    rule = first_match(
        rules, raw, root, mailbox=mailbox, folders=folders, spam_score=score, released=False
    )
    if rule is None:
        return Trial(*message, "pass", None)
    return Trial(*message, rule.action, rule.name, rule.mappings)


def _read(path: Path) -> tuple[str, tuple[Rule, ...]]:
    data = read_file(path, MAX_RULE_FILE)
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
        return text, parse_rules(text, strict=True)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _missing(mapping: str, names: Mapping[str, set[str]]) -> str | None:
    having = [mailbox for mailbox in names if mapping in names[mailbox]]
    if not having:
        known = sorted(set().union(*names.values()))
        advice = hint(mapping, known) if known else "Add it with: pimail mapping add"
        return f"the rule's mailboxes have no mapping named {mapping!r}. {advice}"
    if lacking := [mailbox for mailbox in names if mailbox not in having]:
        return (
            f"{lacking[0]} has no mapping named {mapping!r}. "
            f'Add it there, or limit the rule with: mailbox = "{having[0]}"'
        )
    return None


def _address(db: Connection, mailbox: str) -> str:
    return load_mailbox(db, find_mailbox(db, mailbox)).address
