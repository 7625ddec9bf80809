"""Writes minimal Unicode PST files ([MS-PST]) for the real readpst, which checks no CRC."""

import struct
from dataclasses import dataclass, field
from itertools import accumulate, count

MESSAGE_STORE_NID, ROOT_FOLDER_NID, TOP_FOLDER_NID = 0x21, 0x122, 0x8022
PAGE_SIZE, BLOCK_PAGE_OFFSET, NODE_PAGE_OFFSET = 512, 1024, 1536


@dataclass
class PstItem:
    subject: str
    message_class: str = "IPM.Note"
    is_corrupt: bool = False


@dataclass
class PstFolder:
    name: str
    children: list = field(default_factory=list)
    listed_count: int = 0


def build_pst(*folders):
    """Return a PST with at most 12 folders and items, which fit one B-tree page."""
    entry_id = bytes(20) + struct.pack("<I", TOP_FOLDER_NID)
    nodes = [
        (MESSAGE_STORE_NID, 0, _encode_properties({0x3001: "Personal", 0x35E0: entry_id})),
        (ROOT_FOLDER_NID, ROOT_FOLDER_NID, _encode_properties({0x3602: 0})),
        (TOP_FOLDER_NID, ROOT_FOLDER_NID, _encode_properties({0x3001: "Top", 0x3602: 0})),
    ]
    node_ids = count(0x10000, 0x20)

    def add_children(parent_id, children):
        for child in children:
            node_id = next(node_ids)
            if isinstance(child, PstFolder):
                properties = {0x3001: child.name, 0x3602: child.listed_count}
                nodes.append((node_id, parent_id, _encode_properties(properties)))
                add_children(node_id, child.children)
            else:
                properties = {0x1A: child.message_class, 0x37: child.subject, 0x1000: "Text"}
                block = _encode_properties(properties | {0xE07: 1})
                nodes.append((node_id, parent_id, bytes(len(block)) if child.is_corrupt else block))

    add_children(TOP_FOLDER_NID, folders)
    block_entries, node_entries, blocks = [], [], b""
    for block_id, (node_id, parent_id, block) in zip(count(4, 4), nodes):
        offset = NODE_PAGE_OFFSET + PAGE_SIZE + len(blocks)
        block_entries.append(struct.pack("<QQHH4x", block_id, offset, len(block), 2))
        node_entries.append(struct.pack("<QQQI4x", node_id, block_id, 0, parent_id))
        blocks += block
    header = bytearray(BLOCK_PAGE_OFFSET)
    struct.pack_into("<4s4x2sH", header, 0, b"!BDN", b"SM", 23)
    struct.pack_into("<Q", header, 0xB8, NODE_PAGE_OFFSET + PAGE_SIZE + len(blocks))
    struct.pack_into("<4Q", header, 0xD8, 1, NODE_PAGE_OFFSET, 2, BLOCK_PAGE_OFFSET)
    return bytes(header) + _encode_page(block_entries, 2) + _encode_page(node_entries, 1) + blocks


def _encode_page(entries, page_id):
    """A leaf BTPAGE, §2.2.2.7.7.1."""
    content, entry_size = b"".join(entries), len(entries[0])
    assert len(content) <= 488
    return struct.pack(
        "<488s4B12xQ", content, len(entries), 488 // entry_size, entry_size, 0, page_id
    )


def _encode_properties(properties):
    """A Property Context in a one-block heap, §2.3.3."""
    records, values = b"", []
    for property_id, value in sorted(properties.items()):
        if isinstance(value, int):
            records += struct.pack("<HHI", property_id, 0x3, value)
        else:
            is_text = isinstance(value, str)
            values.append(value.encode("utf-16-le") if is_text else value)
            heap_id = (len(values) + 2) << 5
            records += struct.pack("<HHI", property_id, 0x1F if is_text else 0x102, heap_id)
    allocations = [struct.pack("<4BI", 0xB5, 2, 6, 0, 0x40), records, *values]
    offsets = list(accumulate(map(len, allocations), initial=12))
    page_map = struct.pack(f"<HH{len(offsets)}H", len(allocations), 0, *offsets)
    return struct.pack("<HBBI4x", offsets[-1], 0xEC, 0xBC, 0x20) + b"".join(allocations) + page_map
