"""Correspondents, and the two files that carry them to other programs."""

import csv
import re
from collections.abc import Iterable
from io import StringIO

from pimail.mail.words import fold
from pimail.store.contacts import Contact, all_contacts
from pimail.store.database import Connection
from pimail.text import sanitize_output

VCARD_LINE = 75  # octets: RFC 2425 §5.8.1

# A spreadsheet may split a line at a semicolon too, whatever the quotes say.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")


def find_contacts(db: Connection, words: Iterable[str] = ()) -> list[Contact]:
    """Those whose name or address holds each word, in any case and with any accents."""
    wanted = fold(" ".join(words)).split()
    return [
        contact
        for contact in all_contacts(db)
        if all(word in fold(f"{contact.name} {contact.address}") for word in wanted)
    ]


def as_csv(contacts: Iterable[Contact]) -> bytes:
    """With a BOM, without which Excel misreads accents."""
    file = StringIO()
    writer = csv.writer(file)
    writer.writerow(Contact.__struct_fields__)
    for one in contacts:
        dates = (moment.astimezone().date() for moment in (one.first, one.last))
        writer.writerow([_cell(one.address), _cell(one.name), one.sent, one.received, *dates])
    return file.getvalue().encode("utf-8-sig")


def as_vcards(contacts: Iterable[Contact]) -> bytes:
    """Version 3.0 (RFC 2426), which every address book reads."""
    lines = []
    for one in contacts:
        name = _escaped(one.name or one.address)
        lines += ["BEGIN:VCARD", "VERSION:3.0", f"FN:{name}", f"N:;{name};;;"]
        lines += [f"EMAIL;TYPE=INTERNET:{_escaped(one.address)}", "END:VCARD"]
    return b"".join(map(_folded, lines))


def _cell(text: str) -> str:
    return _FORMULA.sub(r"\1'", sanitize_output(text))


def _escaped(text: str) -> str:
    return re.sub(r"[\\,;]", r"\\\g<0>", sanitize_output(text))


def _folded(line: str) -> bytes:
    rest, folded = line.encode(), b""
    while len(rest) > VCARD_LINE:
        whole = rest[:VCARD_LINE].decode(errors="ignore").encode()  # never half a character
        folded, rest = folded + whole + b"\r\n", b" " + rest[len(whole) :]
    return folded + rest + b"\r\n"
