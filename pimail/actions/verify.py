"""Checks the archive against its hashes, and against the servers that it was read from.

Nothing is OK that was not checked: a folder that could not be read to its end is inconclusive.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from msgspec import Struct

from pimail.actions.survey import EVERY_UID, Seen, Survey, surveying
from pimail.errors import PimailError
from pimail.flow.labels import LabelPolicy
from pimail.home import Home
from pimail.mail.headers import Headers
from pimail.mail.identity import RECIPE
from pimail.mail.message import Scan
from pimail.mail.placeholders import has_placeholder_headers
from pimail.mail.scan import summarize
from pimail.net.imap import ImapError
from pimail.net.imap_wire import UidSet
from pimail.store import inventory
from pimail.store.database import Connection
from pimail.store.folders import Folder
from pimail.store.inventory import PAGE, Damage, Identity, Located
from pimail.store.mailboxes import load_mailbox
from pimail.store.variants import list_variants
from pimail.text import count
from pimail.uids import as_ranges, spans_of

Verdict = Literal["OK", "MISSING", "INCONCLUSIVE", "NOT WATCHED"]


class ArchiveCheck(Struct, frozen=True):
    messages: int
    size: int
    damaged: list[Damage]


class Missing(Struct, frozen=True):
    uid: int
    arrived: datetime
    size: int
    sender: str
    subject: str


@dataclass
class FolderCheck:
    mailbox: str
    folder: str | None  # None: the mailbox as a whole
    verdict: Verdict = "INCONCLUSIVE"
    archived: int = 0
    purged: int = 0  # read once, and since purged or erased
    missing: list[Missing] = field(default_factory=list)
    reason: str | None = None  # why some of it was not checked
    excluded: int = 0  # by a Gmail label


def verify_archive(db: Connection, ids: Sequence[int], done: Callable[[int], None]) -> ArchiveCheck:
    messages = size = 0
    damaged: dict[int, Damage] = {}
    for start in range(0, len(ids), PAGE):
        page = ids[start : start + PAGE]
        damaged |= {damage.id: damage for damage in inventory.damaged_attachments(db, page)}
        for item, raw in inventory.rebuild_items(db, inventory.list_variant_items(db, page)):
            if isinstance(raw, Damage):
                damaged[item.id] = raw
            if item.variant_number == 0:
                size += item.size
                done(messages := messages + 1)
    return ArchiveCheck(messages, size, [damaged[id] for id in sorted(damaged)])


def verify_source(
    db: Connection, home: Home, mailbox: int, done: Callable[[int], None]
) -> Iterator[FolderCheck]:
    """Compare each watched folder of a mailbox with the archive."""
    address = load_mailbox(db, mailbox).address
    if inventory.needs_rekey(db, mailbox):
        reason = "Its header codes follow another recipe. Run: pimail db rekey --apply"
        yield FolderCheck(address, None, reason=reason)
        return
    try:
        with surveying(db, home, mailbox) as survey:
            compared = 0
            listed = survey.imap.folders()
            folders = survey.folders(listed)
            policy = LabelPolicy(folders, listed)
            for folder in folders:
                if not folder.watched:
                    yield FolderCheck(address, folder.name, "NOT WATCHED")
                    continue
                survey.connect()  # again, if the last folder cost the connection
                comparison = _Comparison(db, survey, folder, policy)
                for number in comparison.run():
                    done(compared := compared + number)
                yield comparison.check
    except PimailError as error:
        yield FolderCheck(address, None, reason=str(error))


class _Comparison:
    """One folder. Bodies are downloaded only where header codes cannot settle the matter."""

    def __init__(self, db: Connection, survey: Survey, folder: Folder, policy: LabelPolicy) -> None:
        self._policy = policy
        self.check = FolderCheck(survey.address, folder.name)
        self._db = db
        self._survey = survey
        self._folder = folder
        self._synced_uids = UidSet(as_ranges(folder.settled))
        self._unchecked: list[int] = []

    def run(self) -> Iterator[int]:
        """Yields the number of messages in each page as it is done."""
        check, imap = self.check, self._survey.imap
        try:
            status = imap.examine(self._folder.name)
            same_numbering = status.uidvalidity == self._folder.uidvalidity
            uids = imap.uids([EVERY_UID]) if status.messages else []
            for page, silent in self._survey.pages(uids):
                self._unchecked += silent
                self._compare(self._filter_by_labels(page), same_numbering)
                yield len(page)
            if unchecked := len(self._survey.still_there(self._unchecked)):
                check.reason = f"{count(unchecked, 'message')} could not be fetched."
            elif len(uids) < status.messages:
                check.reason = f"The server counts {status.messages:,}, but lists {len(uids):,}."
            else:
                check.reason = imap.describe_folder_limit(status)
        except ImapError as error:
            check.reason = str(error)
        check.verdict = "MISSING" if check.missing else "INCONCLUSIVE" if check.reason else "OK"

    def _filter_by_labels(self, page: list[Seen]) -> list[Seen]:
        uids = spans_of(message.entry.uid for message in page)
        labels = self._policy.fetch_labels(self._survey.imap, self._folder, uids) or {}
        included = [x for x in page if not self._policy.is_excluded(labels.get(x.entry.uid, ()))]
        self.check.excluded += len(page) - len(included)
        return included

    def _compare(self, page: list[Seen], same_numbering: bool) -> None:
        located = {}
        if page and same_numbering:
            uids = range(page[0].entry.uid, page[-1].entry.uid + 1)
            located = inventory.locations(self._db, self._folder.id, self._folder.epoch, uids)
        known = inventory.identities(self._db, {message.code for message in page})
        doubtful = []
        for message in page:
            at = located.get(message.entry.uid)
            # A location whose UID is to be read again may hold a placeholder or a truncated body.
            if has_placeholder_headers(Headers(message.header)) or (
                at and at.uid not in self._synced_uids
            ):
                doubtful.append(message)
            # Two UIDs that claim one archived message may be twins, of which one was lost.
            elif at and _agrees(at, message) and not at.shared:
                self._count(at.purged)
            elif at or known[message.code]:
                doubtful.append(message)
            else:
                self._miss(message)
        for message, scan in self._survey.scans(doubtful):
            if scan is None:
                self._unchecked.append(message.entry.uid)
                continue
            twins = known[scan.code] or inventory.identities(self._db, [scan.code])[scan.code]
            if same := [twin for twin in twins if self._is_stored(twin, scan, message)]:
                self._count(same[0].purged)
            else:
                self._miss(message)

    def _is_stored(self, identity: Identity, scan: Scan, message: Seen) -> bool:
        if not identity.is_of(scan, message.entry.arrived):
            return False
        if identity.purged or scan.summary.message_id:
            return True
        # With no Message-ID, different bytes may be a different message.
        return any(v.sha256 == scan.sha256.hex() for v in list_variants(self._db, identity.id))

    def _count(self, purged: bool) -> None:
        self.check.purged += purged
        self.check.archived += not purged

    def _miss(self, message: Seen) -> None:
        entry, summary = message.entry, summarize(Headers(message.header))
        sender = summary.sender.address if summary.sender else ""
        missing = Missing(entry.uid, entry.arrived, entry.size, sender, summary.subject)
        self.check.missing.append(missing)


def _agrees(at: Located, message: Seen) -> bool:
    """Whether a UID still holds what was read there."""
    entry = message.entry
    # A purged message's code cannot be brought up to a new recipe.
    same_code = at.code == message.code or (at.purged and at.recipe != RECIPE)
    return same_code and at.size == entry.size and (at.arrived == entry.arrived or not entry.dated)
