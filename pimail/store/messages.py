"""Reads archived messages back, and keeps their trail of events."""

from collections import defaultdict
from collections.abc import Iterable

from pimail.errors import UsageError
from pimail.mail.message import Cut, Packed
from pimail.mail.packing import unpack
from pimail.store.database import SLICE_BYTES, Connection, columns, read_rest
from pimail.store.queries import Queries
from pimail.text import storable

sql = Queries("messages")

VariantKey = tuple[int, int]  # a message's id, and the number of one of its variants


class NoSuchMessage(UsageError):
    def __init__(self, id: int) -> None:
        super().__init__(f"The archive holds no message {id}. Find ids with: pimail search")


def load_packed(db: Connection, ids: Iterable[int]) -> dict[int, Packed]:
    """The first variant of each of these messages that exists."""
    variants = load_packed_variants(db, [(id, 0) for id in ids])
    return {id: packed for (id, _), packed in variants.items()}


def load_packed_variants(db: Connection, keys: Iterable[VariantKey]) -> dict[VariantKey, Packed]:
    """Each of these variants that exists, with the blobs that `unpack` needs."""
    if not (parameters := columns(set(keys))):
        return {}
    cuts = defaultdict(list)
    for id, number, *cut in db.execute(sql.cuts, parameters, binary=True).fetchall():
        cuts[id, number].append(Cut(*cut))
    blobs = load_blobs(db, {cut.blob for message in cuts.values() for cut in message})
    # Skeletons come last: one that is still there shows that no purge took the rest away.
    packed = {}
    for id, number, skeleton in db.execute(sql.skeletons, parameters, binary=True).fetchall():
        own_cuts = tuple(cuts[id, number])
        packed[id, number] = Packed(skeleton, own_cuts, {c.blob: blobs[c.blob] for c in own_cuts})
    return packed


def load_blobs(db: Connection, digests: Iterable[bytes]) -> dict[bytes, bytes]:
    wanted = list(digests)
    rows = db.execute(sql.blobs, [SLICE_BYTES, wanted], binary=True).fetchall() if wanted else []
    return {
        sha256: blob
        for sha256, start, size in rows
        if (blob := read_rest(db, sql.blob_slice, sha256, start, size)) is not None
    }


def load_raw(db: Connection, id: int) -> bytes:
    if packed := load_packed(db, [id]).get(id):
        return unpack(packed)
    raise NoSuchMessage(id)


def add_event(db: Connection, ids: Iterable[int], text: str) -> None:
    db.execute(sql.add_event, [storable(text), list(ids)])
