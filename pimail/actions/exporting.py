"""Exports every variant of some messages as files, each checked against its hash on the way."""

from collections.abc import Callable, Sequence
from datetime import UTC
from pathlib import Path

from msgspec import Struct

from pimail.formats.manifest import Record
from pimail.formats.writing import Format, exporting
from pimail.store.database import Connection
from pimail.store.inventory import Damage, Item, list_variant_items, rebuild_items
from pimail.text import storable


class Exported(Struct, frozen=True):
    path: str
    manifest: str
    messages: int
    size: int
    damaged: list[Damage]  # left out
    variants: int  # written besides the first of each message


def export_mail(
    db: Connection,
    ids: Sequence[int],
    destination: Path,
    kind: Format,
    done: Callable[[int], None] = lambda _: None,
) -> Exported:
    message_count = variant_count = size = 0
    damaged = []
    with exporting(destination, kind) as export:
        for item, raw in rebuild_items(db, list_variant_items(db, ids)):
            if isinstance(raw, Damage):
                damaged.append(raw)
                continue
            export.add(_record(item), raw, item.variant_number)
            size += item.size
            if item.variant_number:
                variant_count += 1
            else:
                done(message_count := message_count + 1)
    paths = storable(str(export.path)), storable(str(export.manifest))
    return Exported(*paths, message_count, size, damaged, variant_count)


def _record(item: Item) -> Record:
    arrived = item.arrived.astimezone(UTC)
    return Record(
        "", item.id, item.mailbox, tuple(item.folders), arrived, item.size, item.sha256.hex()
    )
