"""Tells, without downloading them, whether messages on the server are ones that were read before.

Only positive proof skips a download. In any doubt the message is fetched, and the store decides.
"""

from collections import defaultdict
from collections.abc import Iterable

from pimail.flow.questions import (
    GmailIdentities,
    KnownCodes,
    LoadSkippedUids,
    Sightings,
    Steps,
    WhatWasAt,
)
from pimail.mail.headers import Headers
from pimail.mail.identity import HEADER_FIELDS, RECIPE, header_code
from pimail.mail.placeholders import has_placeholder_headers
from pimail.mail.scan import opaque
from pimail.net.imap import CommandRefused, Entry, Imap
from pimail.store.archive import Location
from pimail.store.folders import Folder
from pimail.store.reading import Landmark, Recognised, Sighting
from pimail.uids import as_ranges, clip, spans_of, subtract

LAST_UIDS = 20  # among which a folder's last message usually is

Sorted = tuple[list[Recognised], list[Entry]]  # what is recognised, and what must be downloaded


def location_of(folder: Folder, entry: Entry, sha256: bytes | None = None) -> Location:
    return Location(
        folder.id, entry.size, entry.arrived, folder.epoch, entry.uid, entry.gmail_id, sha256
    )


def header_codes(imap: Imap, mailbox: str, uids: Iterable[int]) -> dict[int, str]:
    try:
        headers = imap.headers(uids, HEADER_FIELDS)
    except CommandRefused:
        return {}
    parsed = ((uid, Headers(header)) for uid, header in headers.items())
    # A placeholder's header says nothing about the message behind it.
    return {
        uid: header_code(fields, mailbox)
        for uid, fields in parsed
        if not has_placeholder_headers(fields)
    }


def uids_reused(imap: Imap, mailbox: str, folder: Folder) -> Steps[bool]:
    """Mail on reused UIDs follows all that was restored, so the last settled message tells."""
    uids = folder.settled
    if uids and imap.gmail:  # an excluded message has no location to compare with
        uids = subtract(uids, (yield LoadSkippedUids(folder)).excluded)
    if not uids:
        return False
    top = uids[-1][1]
    last = imap.entries(as_ranges(clip(uids, top - LAST_UIDS, top)))[-1:]
    last = last or imap.entries(as_ranges(spans_of(imap.uids(as_ranges(uids))[-1:])))
    if not last:
        return False
    mark = yield WhatWasAt(folder, last[0].uid)
    # still_there() omits a UID whose header the server does not send.
    if not mark or not _has_same_metadata(last[0], mark):
        return True
    return not all(still_there(imap, mailbox, [mark], last).values())


def _has_same_metadata(entry: Entry, mark: Landmark) -> bool:
    return entry.size == mark.size and (not entry.dated or entry.arrived == mark.arrived)


def probe(imap: Imap, folder: Folder) -> None:
    """Raise if the server fails on an earlier message too, and so probably on all."""
    earlier = imap.uids(as_ranges(folder.settled))[:-1]
    if earlier:
        uid = earlier[len(earlier) // 2]
        imap.entries([range(uid, uid + 1)])
        imap.headers([uid], HEADER_FIELDS)


def still_there(
    imap: Imap, mailbox: str, landmarks: Iterable[Landmark], entries: Iterable[Entry]
) -> dict[int, bool]:
    """For each UID about which the server answers, whether it holds the same message."""
    marks = {mark.uid: mark for mark in landmarks if mark.recipe == RECIPE}
    codes = header_codes(imap, mailbox, marks)

    def same(entry: Entry, mark: Landmark) -> bool:
        # Twins share a code.
        if not _has_same_metadata(entry, mark):
            return False
        if codes[entry.uid] == mark.code:
            return True
        # The server may pick other fields from a malformed header, so read it as it was read then.
        imap.request_bodies([entry.uid])
        return opaque(imap.receive_bodies().get(entry.uid, b""), mailbox, "").code == mark.code

    return {entry.uid: same(entry, marks[entry.uid]) for entry in entries if entry.uid in codes}


def by_gmail_id(folder: Folder, entries: list[Entry]) -> Steps[Sorted]:
    """Gmail shows one message under each of its labels, always with the same id and size."""
    known = yield GmailIdentities(folder, [entry.gmail_id for entry in entries if entry.gmail_id])
    recognised, unknown = [], []
    for entry in entries:
        if (stored := known.get(entry.gmail_id)) and stored.size == entry.size:
            recognised.append(
                Recognised(stored.identity, location_of(folder, entry, stored.sha256))
            )
        else:
            unknown.append(entry)
    return recognised, unknown


def by_counting(folder: Folder, entries: list[Entry], codes: dict[int, str]) -> Steps[Sorted]:
    """Match a renumbered folder's messages with those seen there before."""
    known = (yield KnownCodes(frozenset(codes.values()))) if codes else ()
    sightings = (yield Sightings(folder, list(known))) if known else []
    return match(folder, entries, codes, sightings)


def match(
    folder: Folder, entries: list[Entry], codes: dict[int, str], sightings: list[Sighting]
) -> Sorted:
    """With N look-alikes now and M before, N <= M are all known. Otherwise none can be told apart.

    Look-alikes share code, size and arrival. A folder is matched a part at a time, so those that
    were taken for known in an earlier part are downloaded too when one turns up in excess.
    """
    present, seen = defaultdict(list), defaultdict(list)
    for entry in entries:
        present[codes.get(entry.uid, ""), entry.size, entry.arrived].append(entry)
    for sighting in sightings:
        seen[sighting.code, sighting.size, sighting.arrived].append(sighting)

    recognised: list[Recognised] = []
    doubtful: dict[int, Entry] = {}
    for key, alike in present.items():
        before = [s for s in seen[key] if s.epoch < folder.epoch]
        if len(alike) <= len(before):
            recognised += (
                Recognised(
                    old.identity, location_of(folder, entry, old.sha256), (old.epoch, old.uid)
                )
                for entry, old in zip(alike, before, strict=False)
            )
        else:
            taken = (Entry(s.uid, s.size, s.arrived) for s in seen[key] if s.epoch == folder.epoch)
            doubtful |= {entry.uid: entry for entry in (*taken, *alike)}
    return recognised, [doubtful[uid] for uid in sorted(doubtful)]
