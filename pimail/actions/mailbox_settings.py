"""A mailbox's settings after the user's changes, checked before any server is tried."""

import re
import ssl
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from pimail.actions.folders import FolderChoice
from pimail.actions.userfiles import read_file
from pimail.errors import UsageError
from pimail.mail.addresses import normal_address
from pimail.net.endpoint import parse_endpoint
from pimail.net.providers import PROVIDERS, provider_at
from pimail.net.tls import client_context
from pimail.settings import MEGABYTE
from pimail.store.mailboxes import Mailbox

RELAY_LIMITS = ("connections", "per_minute", "per_hour", "per_day")
MAX_CA_BYTES = 2 * MEGABYTE
DAYS = {"days": 1, "weeks": 7, "months": 30, "years": 365}
MAX_YEARS = 1000


class Changes(Struct, frozen=True):
    """None leaves a setting as it is, and 0 lifts a limit."""

    provider: str | None = None
    imap: str | None = None
    smtp: str | None = None
    no_smtp: bool = False
    sender: str | None = None
    ca_file: Path | None = None
    system_ca: bool = False
    connections: int | None = None
    per_minute: int | None = None
    per_hour: int | None = None
    per_day: int | None = None
    daily_mb: int | None = None
    after: Literal["nothing", "seen", "move", "delete"] | None = None
    after_days: int | None = None
    after_folder: str | None = None
    keep: str | None = None


def amend(old: Mailbox, changes: Changes) -> Mailbox:
    new = old
    for step in (_servers, _limits, _after_archiving):
        new = replace(new, **step(old, new, changes))
    if changes.sender is not None:
        new = replace(new, sender=normal_address(changes.sender))
    if changes.keep is not None:
        new = replace(new, keep=parse_lifetime(changes.keep))
    return new


def _servers(old: Mailbox, new: Mailbox, changes: Changes) -> dict[str, Any]:
    if changes.no_smtp and changes.smtp is not None:
        raise UsageError("Give --smtp or --no-smtp, not both.")
    if changes.system_ca and changes.ca_file:
        raise UsageError("Give --ca-file or --system-ca, not both.")
    values: dict[str, Any] = {}
    preset = PROVIDERS.get(changes.provider or "")
    if preset and not old.imap:
        values = {"imap": preset.imap, "smtp": preset.smtp}
    elif preset and old.imap and not preset.serves(old.imap):  # the mailbox has moved there
        values = {"imap": preset.imap, "smtp": old.smtp and preset.smtp}
    if changes.imap is not None:
        values["imap"] = parse_endpoint(changes.imap, "imap").url
    if changes.smtp is not None:
        values["smtp"] = parse_endpoint(changes.smtp, "smtp").url
    if changes.no_smtp:
        values["smtp"] = None
    if changes.ca_file or changes.system_ca:
        values["ca"] = changes.ca_file and read_authorities(changes.ca_file)
    if changes.provider:
        values["provider"] = changes.provider
    elif values.get("imap", old.imap) != old.imap:
        values["provider"] = provider_at(values["imap"], old.address)
    return values


def _limits(old: Mailbox, new: Mailbox, changes: Changes) -> dict[str, Any]:
    values: dict[str, Any] = {}
    usual = PROVIDERS.get(new.provider or "") or Mailbox(new.address, new.sender)
    if new.provider != old.provider:
        values["daily_bytes"] = usual.daily_bytes
    if new.smtp and (new.provider != old.provider or not old.smtp):
        values |= {name: getattr(usual, name) for name in RELAY_LIMITS}
    for name in RELAY_LIMITS:
        if (limit := getattr(changes, name)) is not None:
            if not new.smtp:
                raise UsageError(f"--{name.replace('_', '-')} limits a relay. Give --smtp too.")
            values[name] = limit or None
    if changes.daily_mb is not None:
        values["daily_bytes"] = changes.daily_mb * MEGABYTE or None
    return values


def _after_archiving(old: Mailbox, new: Mailbox, changes: Changes) -> dict[str, Any]:
    action = None if changes.after == "nothing" else changes.after or old.after
    if changes.after_days is not None and not action:
        raise UsageError("--after-days needs --after seen, move or delete.")
    if changes.after_folder is not None and action != "move":
        raise UsageError("--after-folder needs --after move.")
    folder = (changes.after_folder or old.after_folder) if action == "move" else None
    if action == "move" and not folder:
        raise UsageError("--after move needs --after-folder NAME.")
    days = old.after_days if changes.after_days is None else changes.after_days
    return {"after": action, "after_days": days if action else 0, "after_folder": folder}


def describe_extended_removal(old: Mailbox, new: Mailbox, folders: FolderChoice) -> list[str]:
    """Describe the mail that an unchanged --after delete or move would newly take from a server."""
    if new.after not in ("delete", "move") or new.after != old.after:
        return []
    sources = [*folders.only, *folders.include]
    if folders.all_folders:
        sources = ["every folder"]
    if len({parse_endpoint(url, "imap").host for url in (old.imap, new.imap) if url}) > 1:
        sources.append(str(new.imap))
    if not sources:
        return []
    return [
        f"--after {new.after} is set, and would also apply to {', '.join(sources)}, "
        "old mail included."
    ]


def parse_lifetime(text: str) -> str | None:
    """`10y` or `18 months` as a PostgreSQL interval, and `forever` as None."""
    word = "".join(text.lower().split())
    if word == "forever":
        return None
    if match := re.fullmatch(r"([0-9]{1,6})([a-z]+)", word):
        number = int(match[1])
        for unit, days in DAYS.items():
            if unit.startswith(match[2]) and 0 < number * days <= MAX_YEARS * 365:
                return f"{number} {unit.removesuffix('s') if number == 1 else unit}"
    raise UsageError(
        f"--keep {text!r} is not a length of time from 1 day to {MAX_YEARS} years. "
        "Write it as 90d, 6w, 18m, 10y or forever."
    )


def read_authorities(path: Path) -> str:
    """A file's certificates as PEM, without whatever else it holds, such as a private key."""
    from pimail.mail.certfiles import certificates_in  # slow to load, and seldom needed

    content = read_file(path.expanduser(), MAX_CA_BYTES)
    try:
        pem = "".join(map(ssl.DER_cert_to_PEM_cert, certificates_in(content)))
        client_context(pem)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    return pem
