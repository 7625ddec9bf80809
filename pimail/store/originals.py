"""The bytes of archived messages, from memory while they are still on their way through.

Most messages are composed and sent within moments of being archived, and reading them back would
cost the database more than storing them did. They are found by their digest, so never stale.
"""

from collections.abc import Mapping
from threading import Lock

from cachetools import FIFOCache

from pimail.mail.message import Packed
from pimail.mail.packing import unpack
from pimail.store.database import Connection
from pimail.store.messages import VariantKey, load_packed_variants

CAPACITY = 32_000_000
LARGEST = CAPACITY // 4


def _size(packed: Packed) -> int:
    return len(packed.skeleton) + sum(map(len, packed.blobs.values()))


_recent: FIFOCache[bytes, Packed] = FIFOCache(CAPACITY, _size)
_lock = Lock()


def remember(sha256: bytes, packed: Packed) -> None:
    if _size(packed) <= LARGEST:
        with _lock:
            _recent[sha256] = packed


def load_originals(
    db: Connection, digests: Mapping[VariantKey, bytes], *, keep: bool
) -> dict[VariantKey, bytes]:
    """Each of these variants that exists. `keep`: it will soon be asked for again."""
    with _lock:
        found = {key: packed for key, sha in digests.items() if (packed := _recent.pop(sha, None))}
    found |= load_packed_variants(db, digests.keys() - found.keys())
    originals = {key: unpack(found.pop(key)) for key in list(found)}
    if keep:
        for key, raw in originals.items():
            remember(digests[key], Packed(raw))
    return originals
