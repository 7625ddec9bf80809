"""The way that an alert by mail takes: its relay, its login and its recipient's certificate.

These come from the database. A sealed copy is kept in the home, for saying that it is down.
"""

from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pimail.actions.logins import current_login
from pimail.errors import PimailError, UsageError
from pimail.home import Home
from pimail.ops.channels import Mail
from pimail.ops.files import read_json, write_json
from pimail.store.certificates import find_recipient
from pimail.store.credentials import Credential, load_credential
from pimail.store.database import Connection, connect
from pimail.store.mailboxes import find_mailbox, load_mailbox
from pimail.store.secrets import seal, unseal


class Route(Struct, frozen=True):
    smtp: str
    ca: str | None
    sender: str
    credential: Credential | None
    must_encrypt: bool
    certificate: bytes | None
    oaep: bool


def find_route(home: Home, channel: Mail) -> Route:
    with ExitStack() as stack:
        try:
            db = stack.enter_context(connect(home))
        except PimailError:
            if kept := _kept_route(home, channel):
                return kept
            raise
        return _current_route(db, home, channel)


def keep_route(home: Home, channel: Mail) -> None:
    route = find_route(home, channel)
    if route != _kept_route(home, channel):
        write_json(_file(home, channel), seal(home, msgspec.json.encode(route)))


def forget_route(home: Home, channel: Mail) -> None:
    _file(home, channel).unlink(missing_ok=True)


def _current_route(db: Connection, home: Home, channel: Mail) -> Route:
    record = find_recipient(db, channel.to)
    encryption = (True, record.der, record.oaep) if record else (False, None, False)
    credential = None
    if channel.via is None:
        if channel.user:
            password = unseal(home, channel.sealed_password).decode()
            credential = Credential("smtp", channel.user, "password", password, channel.smtp)
        return Route(channel.smtp, channel.ca, channel.sender, credential, *encryption)
    id = find_mailbox(db, channel.via)
    mailbox = load_mailbox(db, id)
    if not mailbox.smtp:
        raise UsageError(
            f"{channel.via} has no relay. Give the alert another, with --via or --smtp."
        )
    credential = load_credential(db, home, id, "smtp")
    if credential and credential.kind == "oauth":
        current_login(db, home, id, "smtp")  # renews the token when it is due
        credential = load_credential(db, home, id, "smtp")
    return Route(mailbox.smtp, mailbox.ca, mailbox.sender, credential, *encryption)


def _kept_route(home: Home, channel: Mail) -> Route | None:
    with suppress(PimailError, msgspec.DecodeError):
        return msgspec.json.decode(unseal(home, read_json(_file(home, channel), bytes)), type=Route)
    return None


def _file(home: Home, channel: Mail) -> Path:
    return home.path / f"alert-{channel.id}.json"
