"""Appends archived messages to an IMAP folder, with their arrival dates.

Each is marked as restored before it is appended, so that no crash lets it pass for new mail.
What the folder holds already is left out, so a restore that was stopped is simply run again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby

from msgspec import Struct

from pimail.actions.survey import EVERY_UID, Seen, Survey, surveying
from pimail.errors import UsageError
from pimail.home import Home
from pimail.mail.headers import with_line_feeds
from pimail.mail.message import Scan
from pimail.mail.scan import scan
from pimail.mail.wire import CRLF
from pimail.net.imap import CommandRefused
from pimail.store import restore as store
from pimail.store.database import Connection
from pimail.store.folders import Folder
from pimail.store.inventory import Damage, Item, list_variant_items, rebuild_items
from pimail.store.mailboxes import find_mailbox
from pimail.store.messages import add_event
from pimail.uids import as_ranges, subtract

_MessageKey = tuple[str, bytes, datetime | None]


class LeftOut(Struct, frozen=True):
    id: int
    reason: str


@dataclass
class Restored:
    mailbox: str
    folder: str
    appended: int = 0  # or would be
    present: int = 0
    postponed: list[int] = field(default_factory=list)  # a forward of them may still be owed
    failed: list[LeftOut] = field(default_factory=list)


def only_mailbox(db: Connection, ids: Sequence[int]) -> str:
    """The mailbox that all these messages came from."""
    addresses = store.mailboxes_of(db, ids)
    if len(addresses) != 1:
        raise UsageError(
            f"These messages come from {', '.join(addresses)}. "
            "Narrow the query with mailbox:ADDRESS, or name one target with --mailbox."
        )
    return addresses[0]


def restore_mail(
    db: Connection,
    home: Home,
    ids: Sequence[int],
    address: str,
    folder: str,
    *,
    apply: bool,
    done: Callable[[int], None] = lambda _: None,
) -> Restored:
    with surveying(db, home, find_mailbox(db, address)) as survey:
        target = _Target(db, survey, "INBOX" if folder.upper() == "INBOX" else folder, apply)
        for number, (item, raw) in enumerate(
            rebuild_items(db, _choose_variants(db, ids, folder)), 1
        ):
            if isinstance(raw, Damage):
                target.report.failed.append(LeftOut(item.id, raw.reason))
            else:
                target.offer(item, raw)
            done(number)
        return target.report


def _choose_variants(db: Connection, ids: Sequence[int], folder: str) -> Iterator[Item]:
    """For each message, the variant that was in a folder of this name, or else the first."""
    for _, variants in groupby(list_variant_items(db, ids), key=lambda item: item.id):
        yield max(variants, key=lambda item: folder.casefold() in map(str.casefold, item.folders))


class _Target:
    def __init__(self, db: Connection, survey: Survey, name: str, apply: bool) -> None:
        self.report = Restored(survey.address, name)
        self._db = db
        self._survey = survey
        self._name = name
        self._apply = apply
        folders = survey.folders(survey.imap.folders())
        self._unread = {code for one in folders if one.mapped for code in self._unread_codes(one)}
        self._present: set[_MessageKey] = set()
        self._uncompared: defaultdict[str, list[Seen]] = defaultdict(list)
        if any(one.name == name for one in folders):
            for message in self._list(name, [EVERY_UID]):
                self._uncompared[message.code].append(message)
        elif apply:
            survey.imap.create(name)

    def offer(self, item: Item, raw: bytes) -> None:
        arrived = item.arrived.replace(microsecond=0)
        if b"\0" in raw:
            # A server would change it, and the changed message would pass for new mail.
            self._fail(item, "it holds a NUL byte, which IMAP cannot carry. Export it instead")
            return
        raw = with_line_feeds(raw).replace(CRLF, b"\n").replace(b"\n", CRLF)  # RFC 3501 §6.3.11
        message = scan(raw, self._survey.address)
        if not self._compare(message.code):
            self._fail(item, "the folder has a message with its header, which could not be fetched")
        elif _key(message, arrived) in self._present:
            self.report.present += 1
        elif not self._clear(message, arrived):
            self.report.postponed.append(item.id)
        else:
            try:
                self._append(item, raw, arrived)
            except CommandRefused as error:
                self._fail(item, str(error))
            else:
                self._present.add(_key(message, arrived))
                self.report.appended += 1

    def _compare(self, code: str) -> bool:
        """Download the folder's messages with this code, which may be twins. False on failure."""
        for seen, message in self._survey.scans(self._uncompared.get(code, [])):
            if message is None:
                return False
            self._present.add(_key(message, seen.entry.arrived))
        self._uncompared.pop(code, None)
        return True

    def _clear(self, message: Scan, arrived: datetime) -> bool:
        """Mark it as restored, unless that could cancel a forward."""
        if message.code in self._unread or not self._apply:
            known = store.identity_of(self._db, message, arrived)
            if message.code in self._unread and not (known and known.restored):
                return False
            if not self._apply:
                return not (known and store.forward_is_owed(self._db, known.id))
        return store.mark_restored(self._db, self._survey.mailbox, self._name, message, arrived)

    def _append(self, item: Item, raw: bytes, arrived: datetime) -> None:
        if self._apply:
            self._survey.imap.append(self._name, raw, arrived)
            add_event(self._db, [item.id], f"restored to {self._name} of {self._survey.address}")

    def _fail(self, item: Item, reason: str) -> None:
        self.report.failed.append(LeftOut(item.id, reason))

    def _unread_codes(self, folder: Folder) -> list[str]:
        unread = subtract(((EVERY_UID.start, EVERY_UID.stop),), folder.settled)
        return [message.code for message in self._list(folder.name, as_ranges(unread))]

    def _list(self, name: str, ranges: list[range]) -> list[Seen]:
        survey = self._survey
        uids = survey.imap.uids(ranges) if survey.imap.examine(name).messages else []
        found = []
        for page, silent in survey.pages(uids):
            if survey.still_there(silent):
                raise CommandRefused(
                    f"{survey.address}: some of {name} could not be read. Try later."
                )
            found += [Seen(message.entry, message.code, b"") for message in page]
        return found


def _key(message: Scan, arrived: datetime) -> _MessageKey:
    """In one folder, only its bytes identify a message that has no Message-ID."""
    digest = message.content if message.summary.message_id else message.sha256
    return message.code, digest, arrived if message.anonymous else None
