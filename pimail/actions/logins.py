"""Turns a stored credential into the login to use now.

Only `current_login` refreshes OAuth tokens, and only under the credential's row lock: a provider
may replace the refresh token at each use, so two refreshes at once would lose the grant.
"""

import shlex
import time

from msgspec.structs import replace

from pimail.actions.passwords import password_from_command, password_from_file
from pimail.errors import PimailError, TemporaryError
from pimail.home import Home
from pimail.net.endpoint import Login, Protocol
from pimail.net.grant import Grant, GrantRefused
from pimail.net.providers import advice
from pimail.store.credentials import (
    Credential,
    load_credential,
    lock_credentials,
    renew_credential,
)
from pimail.store.database import Connection
from pimail.store.mailboxes import load_mailbox

# Refreshed grants whose commit has not been confirmed, by the grant that each replaces. If the
# database fails at that moment, the new refresh token exists nowhere else.
_uncommitted: dict[Grant, Grant] = {}


def current_login(
    db: Connection, home: Home, mailbox: int, protocol: Protocol, *, refused: Login | None = None
) -> Login:
    """The login for this protocol. It may wait, for a bounded time, on a command or on HTTP.

    `refused` is a login that the server has just turned down. Call this outside any transaction,
    since a rollback would take a refreshed token with it.
    """
    credential = _stored(db, home, mailbox, protocol)
    if _needs_refresh(credential, refused):
        credential = _refreshed(db, home, mailbox, protocol, refused)
    return login_from(credential, home)


def login_from(credential: Credential, home: Home) -> Login:
    secret = _read_secret(credential, home)
    return Login(credential.user, secret, credential.kind == "oauth", credential.plaintext_url)


def _read_secret(credential: Credential, home: Home) -> str:
    match credential.kind:
        case "password":
            return credential.secret
        case "file":
            return password_from_file(credential.secret)
        case "command":
            timeout = home.settings.reading.timeout_seconds
            return password_from_command(credential.secret, home, timeout)
        case "oauth":
            return Grant.from_json(credential.secret).access_token


def format_plaintext_remedy(address: str) -> str:
    """Return the remedy for a failure whose `needs_withheld_login` is true."""
    return (
        f"Run `pimail mailbox edit {shlex.quote(address)}` with --smtp smtps://HOST (TLS), "
        "--smtp-login same (send the IMAP login in plaintext), --smtp-user (the relay's own "
        "login) or --smtp-login none (the relay needs no login)."
    )


def login_remedy(address: str, provider: str | None) -> str:
    """What to tell the user after a refused login."""
    return f"{advice(provider)} Run: pimail mailbox login {shlex.quote(address)}".lstrip()


def _stored(db: Connection, home: Home, mailbox: int, protocol: Protocol) -> Credential:
    if credential := load_credential(db, home, mailbox, protocol):
        return credential
    address = load_mailbox(db, mailbox).address
    raise PimailError(f"{address} has no login. Run: pimail mailbox add {shlex.quote(address)}")


def _needs_refresh(credential: Credential, refused: Login | None) -> bool:
    if credential.kind != "oauth":
        return False
    grant = Grant.from_json(credential.secret)
    return time.time() >= grant.renew_at or _was_refused(grant, refused)


def _was_refused(grant: Grant, refused: Login | None) -> bool:
    return refused is not None and refused.secret == grant.access_token


def _refreshed(
    db: Connection, home: Home, mailbox: int, protocol: Protocol, refused: Login | None
) -> Credential:
    from pimail.net.oauth import refresh

    with db.transaction():
        lock_credentials(db, mailbox)
        credential = _stored(db, home, mailbox, protocol)
        if not _needs_refresh(credential, refused):
            return credential  # whoever held the lock has done it
        old = Grant.from_json(credential.secret)
        new = _uncommitted.get(old, old)
        try:
            if new is old or time.time() >= new.renew_at:
                new = _uncommitted[old] = refresh(new)
        except GrantRefused as error:
            remedy = login_remedy(load_mailbox(db, mailbox).address, None)
            raise GrantRefused(f"{error} {remedy}") from error
        except TemporaryError:
            if new is old and time.time() < old.expires_at and not _was_refused(old, refused):
                return credential  # it was only due, and still works
            if new is old:
                raise
        credential = replace(credential, secret=new.to_json())
        renew_credential(db, home, mailbox, credential)
    _uncommitted.pop(old, None)
    return credential
