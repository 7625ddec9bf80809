"""Addresses as users type them, brought to the one form that pimail stores and compares."""

import re
import unicodedata
from collections.abc import Iterable

from pimail.errors import UsageError

_NAMED = re.compile(r'(?:"[^"]*"|[^<>@"])*<([^<>]*)>')  # Accounts <accounts@example.org>
_ATOM = r"[a-z0-9!#$%&'*+/=?^_`{|}~-]+"  # RFC 5321 §4.1.2
_LOCAL_PART = re.compile(rf"{_ATOM}(\.{_ATOM})*")
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = re.compile(rf"({_LABEL}\.)+{_LABEL}|localhost")
_LIST_ITEM = re.compile(r'(?:"[^"]*"|[^,;])+')
MAX_LENGTH = 254  # RFC 5321 §4.5.3.1.3, less the brackets


def normal_address(text: str) -> str:
    """One address in lower case, with its domain in ASCII, or a UsageError that names its fault."""

    def wrong(fault: str) -> UsageError:
        return UsageError(f"{text[:MAX_LENGTH]!r} is not a mail address: {fault}.")

    # Copying from a page or a document brings invisible marks along.
    address = "".join(c for c in text if unicodedata.category(c) != "Cf").strip()
    if named := _NAMED.fullmatch(address):
        address = named[1].strip()
    address = address.lower().removeprefix("mailto:")
    if address.count("@") != 1:
        raise wrong("it needs exactly one @, as in accounts@example.org")
    local, domain = address.split("@")
    if not local.isascii():
        raise wrong("the part before the @ must be in ASCII, with no accents")
    if not _LOCAL_PART.fullmatch(local):
        raise wrong("the part before the @ is empty, or has a space or a misplaced sign")
    domain = _ascii_domain(domain)
    if not _DOMAIN.fullmatch(domain):
        raise wrong("the part after the @ must be a domain, such as example.org")
    if len(address := f"{local}@{domain}") > MAX_LENGTH:
        raise wrong(f"it is longer than {MAX_LENGTH} characters")
    return address


def normal_addresses(texts: Iterable[str]) -> list[str]:
    """Each address once, in order. A text may hold several, between commas or semicolons."""
    found: list[str] = []
    for text in texts:
        items = [item for item in _LIST_ITEM.findall(text) if item.strip()]
        found += map(normal_address, items or [text])
    return list(dict.fromkeys(found))


def canonicalize_address(address: str) -> str:
    """The one spelling of an address from a header, however malformed. It never raises."""
    local_part, at_sign, domain = address.rpartition("@")
    if not at_sign:
        return address.lower()
    # RFC 5322 §3.2.4: the quotes are not part of the local part.
    local_part = unicodedata.normalize("NFC", local_part.strip().strip('"').lower())
    return f"{local_part}@{canonicalize_domain(domain)}"


def canonicalize_domain(domain: str) -> str:
    """Lower case, in ASCII if it is a valid IDN, with no trailing dot."""
    domain = domain.strip().lower()
    return (_ascii_domain(domain) or domain).rstrip(".")


def _ascii_domain(domain: str) -> str:
    if domain.isascii():
        return domain
    import idna  # the built-in codec would turn straße.example into strasse.example

    try:
        return idna.encode(domain, uts46=True).decode()
    except idna.IDNAError:
        return ""
