"""What the archive holds, for the commands that go through much of it with bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import sha256

from msgspec import Struct

from pimail.mail.identity import RECIPE, get_exact_digest
from pimail.mail.message import Packed, Scan
from pimail.mail.packing import unpack
from pimail.store.database import Connection, DatabaseRefused, fetch, scalar, translated_errors
from pimail.store.messages import load_packed_variants
from pimail.store.queries import Queries

sql = Queries("inventory")

PAGE = 1000
BATCH_BYTES = 8_000_000


class Item(Struct, frozen=True):
    id: int
    mailbox: str
    size: int
    sha256: bytes
    arrived: datetime
    sender: str | None
    subject: str
    folders: list[str]
    variant_number: int = 0


class Damage(Struct, frozen=True):
    id: int
    reason: str


class Identity(Struct, frozen=True):
    id: int
    code: str
    content: bytes
    arrived: datetime
    restored: bool
    purged: bool

    def is_of(self, scan: Scan, arrived: datetime) -> bool:
        """Whether a message with this header code is this one, and not its twin."""
        return self.has_content_of(scan) and (not scan.anonymous or self.arrived == arrived)

    def has_content_of(self, scan: Scan) -> bool:
        return self.content == scan.content or self.content == get_exact_digest(scan)


class Located(Struct, frozen=True):
    """What was recorded about a UID when it was read."""

    uid: int
    id: int
    code: str
    recipe: int
    size: int
    arrived: datetime
    purged: bool
    shared: bool  # another UID of the folder is recorded as the same message


def all_ids(db: Connection) -> list[int]:
    ids: list[int] = scalar(db, sql.all_ids)
    return ids


def items(db: Connection, ids: Sequence[int]) -> Iterator[Item]:
    """Those of these messages that exist."""
    for start in range(0, len(ids), PAGE):
        yield from fetch(db, Item, sql.items, [list(ids[start : start + PAGE])])


def list_variant_items(db: Connection, ids: Sequence[int]) -> Iterator[Item]:
    """An item for each variant of these messages, with that variant's size, hash and folders."""
    for start in range(0, len(ids), PAGE):
        yield from fetch(db, Item, sql.list_variant_items, [list(ids[start : start + PAGE])])


def rebuilt(db: Connection, ids: Sequence[int]) -> Iterator[tuple[Item, bytes | Damage]]:
    """The first variant of each message: see rebuild_items."""
    return rebuild_items(db, items(db, ids))


def rebuild_items(
    db: Connection, selected: Iterable[Item]
) -> Iterator[tuple[Item, bytes | Damage]]:
    """Each item's bytes, with its hash checked. One that is purged meanwhile is left out."""
    batch: list[Item] = []
    size = 0
    for item in selected:
        if batch and (size + item.size > BATCH_BYTES or len(batch) == PAGE):
            yield from _rebuilt(db, batch)
            batch, size = [], 0
        batch.append(item)
        size += item.size
    yield from _rebuilt(db, batch)


def _rebuilt(db: Connection, batch: list[Item]) -> Iterator[tuple[Item, bytes | Damage]]:
    try:
        with translated_errors():
            packed = load_packed_variants(db, [(item.id, item.variant_number) for item in batch])
    except (KeyError, DatabaseRefused) as error:  # a lost blob, or a corrupt page
        if len(batch) > 1:
            for item in batch:
                yield from _rebuilt(db, [item])
        else:
            reason = "one of its parts is missing" if isinstance(error, KeyError) else str(error)
            yield batch[0], _describe_damage(batch[0], reason)
        return
    for item in batch:
        if (key := (item.id, item.variant_number)) in packed:
            yield item, _checked(item, packed.pop(key))
        elif any(items(db, [item.id])):
            yield item, _describe_damage(item, "its bytes are missing")


def _checked(item: Item, packed: Packed) -> bytes | Damage:
    raw = unpack(packed)
    if sha256(raw).digest() != item.sha256:
        return _describe_damage(item, "its bytes do not match their hash")
    return raw


def _describe_damage(item: Item, reason: str) -> Damage:
    prefix = f"variant {item.sha256.hex()[:12]}: " if item.variant_number else ""
    return Damage(item.id, prefix + reason)


def damaged_attachments(db: Connection, ids: Sequence[int]) -> list[Damage]:
    """Checks the decoded copies that rebuilding a message does not read."""
    try:
        with translated_errors():
            rows = db.execute(sql.bad_attachments, [list(ids)]).fetchall()
    except DatabaseRefused as error:
        if len(ids) == 1:
            return [Damage(ids[0], str(error))]
        return [damage for id in ids for damage in damaged_attachments(db, [id])]
    return [Damage(id, f"its attachment {name!r} does not match its hash") for id, name in rows]


def identities(db: Connection, codes: Iterable[str]) -> defaultdict[str, list[Identity]]:
    """The messages, purged or not, that have each header code."""
    found = defaultdict(list)
    for identity in fetch(db, Identity, sql.identities, [list(codes)]):
        found[identity.code].append(identity)
    return found


def locations(db: Connection, folder: int, epoch: int, uids: range) -> dict[int, Located]:
    rows = fetch(db, Located, sql.locations, [folder, epoch, uids.start, uids.stop - 1])
    return {row.uid: row for row in rows}


def needs_rekey(db: Connection, mailbox: int) -> bool:
    return bool(scalar(db, sql.has_other_recipe, [mailbox, RECIPE]))
