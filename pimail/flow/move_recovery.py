"""Finds the copies that an incomplete --after move left in its destination folder.

COPY followed by EXPUNGE is not atomic, and a MOVE can fail halfway too (RFC 6851 §3.3). A retry
must neither copy a message again, nor delete one whose copy was never made or has been removed.
So only a download from the destination with the same SHA-256 counts as a copy.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256

from pimail.net.imap import CommandRefused, Entry, Imap
from pimail.store.post_archive import MAX_BYTES, MAX_LOCATIONS, PendingLocation


def find_copied_digests(
    imap: Imap,
    destination: str,
    locations: Sequence[PendingLocation],
    count_download: Callable[[int], None],
) -> dict[int, bytes]:
    """Return the SHA-256 of each location that has a copy in `destination`, by source UID.

    Opens `destination`, but sends no command unless a location has an earlier move attempt.
    """
    min_uids = [each.min_copy_uid for each in locations if each.min_copy_uid]
    if not min_uids:
        return {}
    attempted = [each for each in locations if each.min_copy_uid]
    candidates = imap.entries([range(min(min_uids), imap.examine(destination).uidnext)])
    # COPY should preserve INTERNALDATE (RFC 3501 §6.4.7), so equal dates are tried first.
    dates = {each.landmark.arrived for each in attempted}
    candidates.sort(key=lambda entry: (entry.arrived not in dates, -entry.uid))
    digests: set[bytes] = set()
    omitted_uids: list[int] = []
    while sizes := {each.landmark.size for each in attempted if each.sha256 not in digests}:
        candidates = [entry for entry in candidates if entry.size in sizes]
        if not candidates and omitted_uids:
            raise CommandRefused(
                f"{imap.endpoint.address} did not send UID {omitted_uids[0]} of {destination!r}, "
                "which may be the copy from an incomplete move."
            )
        if not candidates:
            break
        uids = _select_batch_uids(candidates)
        candidates = candidates[len(uids) :]
        imap.request_bodies(uids)
        bodies = imap.receive_bodies()
        count_download(sum(map(len, bodies.values())))
        digests.update(sha256(body).digest() for body in bodies.values())
        omitted_uids += [uid for uid in uids if uid not in bodies]
    return {each.uid: each.sha256 for each in attempted if each.sha256 in digests}


def _select_batch_uids(entries: Sequence[Entry]) -> list[int]:
    """The leading UIDs, up to MAX_LOCATIONS or the one that exceeds MAX_BYTES."""
    uids, total_size = [], 0
    for entry in entries[:MAX_LOCATIONS]:
        uids.append(entry.uid)
        if (total_size := total_size + entry.size) > MAX_BYTES:
            break
    return uids
