"""Decides whether the bytes that a server sent for a UID are its whole message.

RFC822.SIZE must be exact (RFC 3501 §2.3.4), but Exchange and others state an estimate. So a body
that is shorter than its stated size is rejected only on a second piece of evidence.
"""

from collections.abc import Mapping, Sequence

from pimail.mail.placeholders import has_truncated_structure, is_placeholder, is_undersized
from pimail.net.imap import Entry, Imap

NOT_SENT = "the server lists it, but did not send it"
PLACEHOLDER = (
    "the server sends a placeholder instead of the message. "
    "If the folder holds calendar items, contacts or tasks, leave it out with --exclude"
)
TRUNCATED = "the server sends only a part of the message"
ESTIMATE_THRESHOLD = 3  # whole but undersized bodies, after which sizes count as estimates


class BodyValidator:
    def __init__(self) -> None:
        self._estimate_count = 0

    def find_defects(
        self, imap: Imap, entries: Sequence[Entry], bodies: Mapping[int, bytes], *, strict: bool
    ) -> dict[int, str]:
        """Return the reason for each rejected UID.

        Each undersized body costs one FETCH, unless sizes are estimates and `strict` is false.
        """
        has_estimates = imap.is_exchange or self._estimate_count >= ESTIMATE_THRESHOLD
        defects, undersized = {}, {}
        for entry in entries:
            raw = bodies.get(entry.uid)
            if raw is None or ((not raw or raw.isspace()) and len(raw) != entry.size):
                defects[entry.uid] = NOT_SENT
            elif is_placeholder(raw):
                defects[entry.uid] = PLACEHOLDER
            elif is_undersized(raw, entry.size):
                if has_truncated_structure(raw) or not (has_estimates or raw.endswith(b"\n")):
                    defects[entry.uid] = TRUNCATED
                elif strict or not has_estimates:
                    undersized[entry.uid] = len(raw)
        truncated_uids = imap.find_longer_messages(undersized)
        self._estimate_count += len(undersized) - len(truncated_uids)
        return defects | dict.fromkeys(truncated_uids, TRUNCATED)
