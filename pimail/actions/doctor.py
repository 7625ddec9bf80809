"""Tries each part of an installation now, as the daemon would use it. It sends nothing."""

import shlex
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pimail.actions.certificates import has_valid_certificate, list_certificates
from pimail.actions.logins import current_login, format_plaintext_remedy
from pimail.actions.rules import mapping_problems, rules_to_try
from pimail.actions.servers import logged_in
from pimail.actions.setup import key_fits
from pimail.actions.status import Status, home_status
from pimail.errors import PimailError, UsageError
from pimail.home import Home
from pimail.mail.retry import Failure, Reach, Step, reach
from pimail.mail.rules import parse_rules
from pimail.net.endpoint import Protocol, parse_endpoint
from pimail.net.imap import CommandRefused, Imap
from pimail.net.scanners import PROBE, examine
from pimail.net.smtp import Envelope, Smtp, SmtpError
from pimail.ops.faults import Fault, Kind, Severity
from pimail.store.certificates import find_recipient
from pimail.store.database import Connection, DatabaseUnavailable, connect, translated_errors
from pimail.store.folders import load_folders
from pimail.store.mailboxes import Mailbox, find_mailbox, load_mailbox
from pimail.store.mappings import load_mappings
from pimail.store.refusals import end_login_wait
from pimail.store.rules import load_text
from pimail.text import count, size

AT_ONCE = 4  # mailboxes

State = Literal["ok", "note", "warning", "failed", "not checked"]

# What the daemon last met, and is tried afresh here.
_TRIED = (
    Kind.DATABASE_DOWN,
    Kind.MAILBOX_UNREADABLE,
    Kind.FOLDER_UNREADABLE,
    Kind.RELAY_PAUSED,
    Kind.SCANNER_DOWN,
    Kind.CERTIFICATE_MISSING,
)
_STATES: dict[Severity, State] = {Severity.FAILURE: "failed", Severity.WARNING: "warning"}


class Check(Struct, frozen=True):
    part: str
    state: State
    text: str  # for a failure, its cause and remedy


def examine_home(home: Home, address: str | None = None) -> Iterator[Check]:
    """Everything, or only what one mailbox depends on."""
    status = home_status(home)
    yield _database(status)
    yield from _scanners(home)
    if status.flow is None:
        yield Check("Mailboxes", "not checked", "They are set up in the database.")
        yield from _faults(status, None)
        return
    with connect(home) as db:
        only = find_mailbox(db, address) if address else None
        yield _attempt("Key", partial(_key, db, home))
        yield _attempt("Rules", partial(_rules, db))
        yield from _check_rule_values(db)
        yield from _certificates(db, only)
    mailboxes = [box for box in status.flow.mailboxes if only in (None, box.id)]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for checks in pool.map(lambda box: list(_mailbox(home, box.id)), mailboxes):
            yield from checks
    yield from _faults(status, mailboxes[0].address if only else None)


def _attempt(part: str, trial: Callable[[], str]) -> Check:
    try:
        return Check(part, "ok", trial())
    except PimailError as error:
        return Check(part, "failed", str(error))


def _database(status: Status) -> Check:
    for fault in status.faults:
        if fault.kind is Kind.DATABASE_DOWN:
            return Check("Database", "failed", f"{fault.reason}\n{fault.remedy}")
    assert status.flow
    return Check("Database", "ok", f"It answers, and holds {size(status.flow.database.size)}.")


def _scanners(home: Home) -> Iterator[Check]:
    def scan(name: str, other: str) -> str:
        examine(PROBE, replace(home.settings.scanners, **{other: ""}))
        return f"{name} scanned a test message."

    for name, other in (("clamav", "rspamd"), ("rspamd", "clamav")):
        if getattr(home.settings.scanners, name):
            yield _attempt("Scanner", partial(scan, name, other))


def _key(db: Connection, home: Home) -> str:
    if not key_fits(db, home):
        raise PimailError(
            f"{home.key_file} is missing, or did not seal the stored logins. "
            "Put your copy of it back, or enter each again with `pimail mailbox login`."
        )
    return "It opens the stored logins."


def _rules(db: Connection) -> str:
    rules = rules_to_try(db, None)
    if problems := mapping_problems(db, rules):
        raise PimailError("\n".join([*problems, "Mend the file, and run: pimail rule load FILE"]))
    return f"{count(len(rules), 'rule')}."


def _check_rule_values(db: Connection) -> Iterator[Check]:
    """Report a stored value that `rule load` now refuses, since its rule may never match."""
    try:
        parse_rules(load_text(db), strict=True)
    except UsageError as error:
        yield Check("Rules", "warning", f"{error}\nCorrect it, and run: pimail rule load FILE")


def _certificates(db: Connection, mailbox: int | None) -> Iterator[Check]:
    entries, mappings = list_certificates(db), load_mappings(db, mailbox)
    mapped = {address for mapping in mappings for address in mapping.recipients}
    due = {address for mapping in mappings if mapping.encrypt for address in mapping.recipients}
    records = {address: record for address in mapped if (record := find_recipient(db, address))}
    due |= records.keys()
    mapped |= {record.address for record in records.values()}
    for entry in entries:
        if entry.state == "in use" and (mailbox is None or entry.address in mapped):
            until = f"valid for {entry.use} until {entry.not_after:%Y-%m-%d}"
            yield Check("Certificate", "ok", f"{entry.address}: {until}.")
    for address in sorted(due):
        if not has_valid_certificate(db, address):
            text = f"{address} has no valid one, so their forwards wait.\nRun: pimail cert add FILE"
            yield Check("Certificate", "failed", text)


def _mailbox(home: Home, id: int) -> Iterator[Check]:
    with connect(home) as db:
        mailbox = load_mailbox(db, id)
        if mailbox.imap:
            try:
                with logged_in(db, home, id) as imap:
                    _login_works(db, id, "imap")
                    yield Check("Login", "ok", f"{mailbox.address} at {imap.endpoint.address}.")
                    yield from _folders(db, id, mailbox.address, imap)
            except PimailError as error:
                yield Check("Mailbox", "failed", f"{mailbox.address}: {error}")
        if mailbox.smtp:
            yield from _relay(db, home, id, mailbox)


def _login_works(db: Connection, id: int, protocol: Protocol) -> None:
    with suppress(DatabaseUnavailable), translated_errors():  # as when it is read-only
        end_login_wait(db, id, protocol)


def _folders(db: Connection, id: int, address: str, imap: Imap) -> Iterator[Check]:
    listed, readable = {folder.name for folder in imap.folders()}, 0
    for folder in load_folders(db, id):
        if folder.watched and folder.name in listed:
            try:
                imap.examine(folder.name)
                readable += 1
            except CommandRefused as error:
                fault = Fault(Kind.FOLDER_UNREADABLE, address, folder.name, reason=str(error))
                yield Check("Folder", "failed", f"{fault.cause}\n{fault.remedy}")
        elif folder.mapped or folder.named:
            yield Check(
                "Folder",
                "failed",
                f"{address} has no folder {folder.name} any more.\n"
                "Create it again, or name another with `pimail mapping edit` or `mailbox edit`.",
            )
    if readable:
        yield Check("Folders", "ok", f"{address}: {count(readable, 'folder')} can be read.")


def _relay(db: Connection, home: Home, id: int, mailbox: Mailbox) -> Iterator[Check]:
    """Offers the sender and the recipients, and hangs up before any message."""
    recipients = dict.fromkeys(a for mapping in load_mappings(db, id) for a in mapping.recipients)
    try:
        endpoint = parse_endpoint(mailbox.smtp or "", "smtp", mailbox.ca)
        login = current_login(db, home, id, "smtp")
        with closing(Smtp(endpoint, home.settings.sending.timeout_seconds)) as relay:
            relay.connect(login)
            _login_works(db, id, "smtp")
            refused = relay.begin(Envelope(mailbox.sender, tuple(recipients), 1, False))
    except SmtpError as error:
        remedy = _relay_remedy(mailbox, error.failure)
        yield Check("Relay", "failed", f"{mailbox.address}: {error}\n{remedy}")
        return
    except PimailError as error:
        yield Check("Relay", "failed", f"{mailbox.address}: {error}")
        return
    refused = {a: why for a, why in refused.items() if not why.too_many_recipients}
    for address, why in refused.items():
        state: State = "warning" if (why.code or 500) < 500 else "failed"
        text = f"{mailbox.address} to {address}: {why}\n{_relay_remedy(mailbox, why)}"
        yield Check("Relay", state, text)
    if not refused:
        takes = f", which takes its {count(len(recipients), 'recipient')}" if recipients else ""
        yield Check("Relay", "ok", f"{mailbox.address} at {endpoint.address}{takes}.")


def _relay_remedy(mailbox: Mailbox, failure: Failure) -> str:
    address = shlex.quote(mailbox.address)
    if failure.step is Step.CONNECT:
        return f"If the relay has moved: pimail mailbox edit {address} --smtp URL"
    if failure.needs_withheld_login:
        return format_plaintext_remedy(mailbox.address)
    if failure.code and failure.code < 500:
        return "The refusal is temporary, and pimail tries again."
    if failure.step is Step.LOGIN:
        return f"Run `pimail mailbox login {address}`, with --smtp-user if the relay has its own."
    if reach(failure) is Reach.RECIPIENT:
        return f"Check the address: pimail mapping list {address}"
    return (
        f"Check that the relay lets this login send as {mailbox.sender}. "
        f"To change that: pimail mailbox edit {address} --from ADDRESS"
    )


def _faults(status: Status, address: str | None) -> Iterator[Check]:
    """What `pimail status` knows, and no trial shows."""
    if status.machine and not any(fault.kind is Kind.DISK_LOW for fault in status.faults):
        for disk in status.machine.disks:
            yield Check("Disk", "ok", f"{size(disk.free)} free for {disk.path}.")
    for fault in status.faults:
        if fault.kind not in _TRIED and (not address or fault.mailbox in ("", address)):
            stopped = fault.kind is Kind.DAEMON_STOPPED  # as it is while one sets up
            state = "note" if stopped else _STATES.get(fault.severity, "note")
            part = "Disk" if fault.kind is Kind.DISK_LOW else "Status"
            yield Check(part, state, f"{fault.cause}\n{fault.remedy}")
