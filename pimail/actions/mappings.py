"""Adds, changes and removes mappings.

Old mail is sent only when the user gives a start. Otherwise a new mapping, and a folder that joins
one, cover what arrives from now on.
"""

import shlex
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from pimail.actions.folders import find_folder
from pimail.actions.servers import logged_in, require_account
from pimail.errors import PimailError, UsageError
from pimail.home import Home
from pimail.mail.addresses import normal_addresses
from pimail.net.imap import Status
from pimail.store import mappings as store
from pimail.store.database import Connection, DatabaseUnavailable
from pimail.store.folders import Folder, load_folders, reconcile
from pimail.store.mailboxes import Mailbox, find_mailbox, load_mailbox, lock_mailbox
from pimail.store.mappings import Mapping, Position, Volume
from pimail.text import printable
from pimail.uids import as_ranges, subtract

MAX_RECIPIENTS = 100  # RFC 5321 §4.5.3.1.8: what every relay must take in one message
MAX_NAME = 254
UID_LIMIT = 2**32


class Changes(Struct, frozen=True):
    """As typed. What is empty or None stays as it is."""

    name: str | None = None
    to: Sequence[str] = ()
    cc: Sequence[str] = ()
    bcc: Sequence[str] = ()
    drop: Sequence[str] = ()
    folders: Sequence[str] = ()
    by_rule: bool | None = None
    encrypt: bool | None = None
    since: str | None = None


class Plan(Struct, frozen=True):
    """A checked change, which `save_plan` makes."""

    mailbox: int
    old: Mapping | None
    new: Mapping
    folders: list[Folder]
    positions: dict[int, Position]  # of the folders whose coverage begins or changes
    unreachable: str | None  # why the server could not be asked


def find_mapping(db: Connection, address: str, name: str | None) -> Mapping:
    """A mailbox's mapping by name, which may be left out when it has only one."""
    mappings = store.load_mappings(db, find_mailbox(db, address))
    if not mappings:
        raise UsageError(f"{address} has no mapping. Run: pimail mapping add {address} --to ...")
    matches = [each for each in mappings if name is None or _same_name(each.name, name)]
    if len(matches) == 1:
        return matches[0]
    fault = "has several mappings" if name is None else f"has no mapping {name!r}"
    raise UsageError(f"{address} {fault}. Name one of: {', '.join(m.name for m in mappings)}")


def plan_mapping(
    db: Connection, home: Home, address: str, changes: Changes, old: Mapping | None = None
) -> Plan:
    """Check a new mapping, or changes to an old one, and note where its folders stand."""
    mailbox = find_mailbox(db, address)
    settings = load_mailbox(db, mailbox)
    if not old:
        _require_relay(settings)
    # Read before the folders' positions, so that no message falls between the two.
    now = store.database_time(db)
    new = _amended(
        old or Mapping(0, settings.address, "", [], [], [], [], False, False, now), changes
    )
    if changes.since is not None:
        new = replace(new, since=parse_start(changes.since, now))
    statuses: dict[str, Status] = {}
    unreachable = None
    if not old or changes.folders or changes.since is not None:
        statuses, unreachable = _survey(db, home, mailbox)
    if old:  # the listing may have renamed or added folders
        current = next(
            (each for each in store.load_mappings(db, mailbox) if each.id == old.id), old
        )
        old, new = replace(old, folders=current.folders), replace(new, folders=current.folders)
    typed = changes.folders or ([] if old else ["INBOX"])
    folders = _folders(load_folders(db, mailbox), typed, new)
    new = replace(new, folders=[folder.name for folder in folders])
    positions = {}
    for folder in folders:
        status = statuses.get(folder.name)
        numbering = (folder.epoch, status.uidnext) if status else ()
        if changes.since is not None:
            positions[folder.id] = Position(None, True, *numbering)
        elif not old or folder.name not in old.folders:
            positions[folder.id] = Position(now, status is None, *numbering)
    if not old:
        new = _named(new, changes.name, store.load_mappings(db, mailbox))
    return Plan(mailbox, old, new, folders, positions, unreachable)


def old_mail(db: Connection, home: Home, plan: Plan) -> tuple[Volume, Volume | None]:
    """What the start reaches: in the archive, and still only on the server, if that answers."""
    archived = store.archived_since(db, plan.new, [folder.id for folder in plan.folders])
    if plan.unreachable:
        return archived, None
    since, sizes = plan.new.since, []
    with logged_in(db, home, plan.mailbox) as imap:
        for folder in plan.folders:
            if not folder.gone and imap.examine(folder.name).messages:
                unread = imap.entries(as_ranges(subtract(((1, UID_LIMIT),), folder.settled)))
                sizes += [entry.size for entry in unread if not since or entry.arrived >= since]
    return archived, Volume(len(sizes), sum(sizes))


def save_plan(db: Connection, plan: Plan) -> int:
    """Returns how many waiting forwards the change cancelled."""
    with db.transaction():
        lock_mailbox(db, plan.mailbox)
        others = store.load_mappings(db, plan.mailbox)
        if plan.old and plan.old not in others:
            raise PimailError(f"Another command has just changed {plan.old.name}. Try again.")
        if not plan.old:
            _require_relay(load_mailbox(db, plan.mailbox))
            _named(plan.new, plan.new.name, others)
        # Folders leave before the start moves, since that wakes the mail of those that are there.
        store.keep_folders(db, plan.new.id, [folder.id for folder in plan.folders])
        dropped = set(plan.old.recipients) - set(plan.new.recipients) if plan.old else set()
        cancelled = store.count_unsent(db, plan.new.id, dropped)
        mapping = store.save_mapping(db, plan.mailbox, plan.new)
        store.put_folders(db, mapping, plan.positions)
        return cancelled


def remove_mapping(db: Connection, mapping: Mapping) -> int:
    """Returns how many waiting forwards that cancelled."""
    with db.transaction():
        cancelled = store.count_unsent(db, mapping.id, mapping.recipients)
        store.delete_mapping(db, mapping.id)
        return cancelled


def parse_start(text: str, now: datetime) -> datetime | None:
    """A date, in local time unless it names its zone, or None for `all`."""
    if text.strip().lower() == "all":
        return None
    try:
        start = datetime.fromisoformat(text.strip().replace("/", "-")).astimezone()
    except (ValueError, OverflowError):
        raise UsageError(
            f"--since {text!r} is not a date. Write the year first, as in {now:%Y-%m-%d} "
            f"or '{now:%Y-%m-%d} 08:30', or write all."
        ) from None
    if start > now:
        raise UsageError(f"--since {text!r} is in the future.")
    return start


def _require_relay(settings: Mailbox) -> None:
    address = settings.address
    require_account(settings)
    if not settings.smtp:
        raise UsageError(
            f"{address} has no relay to send through. "
            f"Run: pimail mailbox edit {address} --smtp smtps://HOST"
        )


def _amended(mapping: Mapping, changes: Changes) -> Mapping:
    to, cc, bcc, drop = map(normal_addresses, (changes.to, changes.cc, changes.bcc, changes.drop))
    typed = Counter(to + cc + bcc + drop)
    for address, times in typed.items():
        if times > 1:
            raise UsageError(f"{address} is given under two of --to, --cc, --bcc and --drop.")
    for address in drop:
        if address not in mapping.recipients:
            raise UsageError(f"{address} is not among: {', '.join(mapping.recipients)}")

    def kept(addresses: list[str]) -> list[str]:
        return [address for address in addresses if address not in typed]

    new = replace(
        mapping,
        to=to or kept(mapping.to),
        cc=cc or kept(mapping.cc),
        bcc=bcc or kept(mapping.bcc),
        by_rule=mapping.by_rule if changes.by_rule is None else changes.by_rule,
        encrypt=mapping.encrypt if changes.encrypt is None else changes.encrypt,
    )
    if not new.recipients:
        raise UsageError("A mapping needs a recipient. Give --to ADDRESS.")
    if len(new.recipients) > MAX_RECIPIENTS:
        raise UsageError(f"A mapping takes at most {MAX_RECIPIENTS} recipients.")
    if new.mailbox in new.recipients:
        raise UsageError(f"{new.mailbox} cannot be forwarded to itself.")
    return new


def _survey(db: Connection, home: Home, mailbox: int) -> tuple[dict[str, Status], str | None]:
    """Where each folder stands on the server now, or else why that is unknown."""
    try:
        with logged_in(db, home, mailbox) as imap:
            listed = imap.folders()
    except DatabaseUnavailable:
        raise
    except PimailError as error:
        return {}, str(error)
    reconcile(db, mailbox, listed)
    return {entry.name: entry.status for entry in listed if entry.status}, None


def _folders(known: list[Folder], typed: Sequence[str], mapping: Mapping) -> list[Folder]:
    if not typed:
        return [folder for folder in known if folder.name in mapping.folders]
    present = [folder.name for folder in known if not folder.gone]
    names = {find_folder(each, present) for each in typed}
    folders = [folder for folder in known if folder.name in names]
    for folder in folders:
        if not folder.watched:
            raise UsageError(
                f"{folder.name} is not archived, so it cannot be forwarded. Run: "
                f"pimail mailbox edit {mapping.mailbox} --include {shlex.quote(folder.name)}"
            )
    return folders


def _named(new: Mapping, name: str | None, others: list[Mapping]) -> Mapping:
    """The mapping under the name given, or else under its first recipient's."""

    def is_taken(name: str) -> bool:
        return any(_same_name(name, other.name) for other in others)

    if name is None:
        first = new.recipients[0]
        name = next(
            each for n in count(1) if not is_taken(each := f"{first}-{n}" if n > 1 else first)
        )
    name = unicodedata.normalize("NFC", name.strip())
    if not name or len(name) > MAX_NAME or printable(name) != name:
        raise UsageError(f"A mapping's name is one line of 1 to {MAX_NAME} characters.")
    for other in others:
        # Typing a command twice must not double every forward.
        is_twin = (
            not (new.by_rule or other.by_rule)
            and set(other.recipients) == set(new.recipients)
            and other.folders == new.folders
        )
        if is_twin or _same_name(name, other.name):
            raise UsageError(
                f"{new.mailbox} already has {'this' if is_twin else 'a'} mapping, named "
                f"{other.name}. To change it, run: "
                f"pimail mapping edit {new.mailbox} {shlex.quote(other.name)}"
            )
    return replace(new, name=name)


def _same_name(one: str, other: str) -> bool:
    return len({unicodedata.normalize("NFC", name).casefold() for name in (one, other)}) == 1
