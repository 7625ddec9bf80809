"""Reads the variants of a message: each distinct byte sequence that was stored for it."""

from msgspec import Struct

from pimail.store.database import Connection
from pimail.store.inventory import Damage, list_variant_items, rebuild_items


class Variant(Struct, frozen=True):
    sha256: str  # in hex
    size: int
    folders: list[str]


def list_variants(db: Connection, message_id: int) -> list[Variant]:
    """In the order of archiving. Empty if the message does not exist."""
    items = list_variant_items(db, [message_id])
    return [Variant(item.sha256.hex(), item.size, item.folders) for item in items]


def load_variant(db: Connection, message_id: int, sha256: bytes) -> bytes | None:
    """The variant's bytes, or None unless the archive rebuilds them with that SHA-256."""
    items = [item for item in list_variant_items(db, [message_id]) if item.sha256 == sha256]
    return next((raw for _, raw in rebuild_items(db, items) if not isinstance(raw, Damage)), None)
