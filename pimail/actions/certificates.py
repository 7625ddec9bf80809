"""Adds, makes, lists and removes certificates. Each change is made whole, or not at all."""

import os
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from pimail.actions.userfiles import read_file
from pimail.errors import UsageError
from pimail.home import Home
from pimail.mail import keys
from pimail.mail.addresses import normal_address
from pimail.mail.certfiles import find_certificates
from pimail.mail.certificates import Certificate, describe, unfit_to_encrypt
from pimail.settings import MEGABYTE
from pimail.store import certificates as store
from pimail.store.database import Connection
from pimail.store.mailboxes import drop_signer, find_mailbox, load_mailbox
from pimail.store.secrets import seal

MAX_FILE = 100 * MEGABYTE  # a signed message may have attachments
SHORT_FINGERPRINT = 8
CLOCK_SLACK = timedelta(hours=1)


class Entry(Struct, frozen=True):
    """A certificate on file, or a recipient who has none left."""

    address: str
    use: store.Use
    state: store.State
    oaep: bool
    owner: str | None = None
    issuer: str | None = None
    fingerprint: str | None = None
    key: str | None = None
    not_before: datetime | None = None
    not_after: datetime | None = None


class Added(Struct, frozen=True):
    entry: Entry
    new: bool
    in_mail: bool  # it was taken from a message, which anyone could have sent
    unsent: int  # forwards to this recipient that it will serve
    mapped: bool  # some mapping forwards to this recipient


class _Offer(Struct, frozen=True):
    address: str
    certificate: Certificate
    in_mail: bool = False


def list_certificates(db: Connection) -> list[Entry]:
    return [_entry(row) for row in store.on_file(db)]


def add_certificates(
    db: Connection, paths: Sequence[Path], oaep: bool | None = None, only: str | None = None
) -> list[Added]:
    """Trust the certificates in these files for the addresses that they name, or for `only` one.

    `oaep` of None leaves each recipient's choice as it is.
    """
    offers = _offers(
        paths, only and normal_address(only), partial(store.canonicalize_recipient, db)
    )
    with db.transaction():
        return _save(db, offers, oaep)


def add_signer(
    db: Connection, home: Home, mailbox: str, paths: Sequence[Path], ask_password: keys.AskPassword
) -> Entry:
    """Have a mailbox sign its forwards with the key in these files."""
    id = find_mailbox(db, mailbox)
    account = load_mailbox(db, id)
    files = [read_file(path, MAX_FILE) for path in paths]
    names = ", ".join(map(str, paths))
    try:
        signer = keys.read_signer(files, ask_password, datetime.now(UTC))
    except UsageError as error:
        raise UsageError(f"{names}: {error}.") from error
    own = describe(signer.certificates[0])
    if account.sender not in own.addresses:
        raise UsageError(
            f"{names}: the certificate is for {', '.join(own.addresses)}, but this mailbox's "
            f"forwards are from {account.sender}. Mail clients would call its signature invalid."
        )
    store.save_signer(db, id, list(signer.certificates), own.not_after, seal(home, signer.key))
    return _entry(store.OnFile(account.address, "signing", "in use", False, own.der))


def new_certificate(
    db: Connection, address: str, name: str, path: Path, password: str, days: int, renew: bool
) -> Added:
    """Make a recipient a key and a certificate. The key is kept nowhere but in the new file."""
    address = normal_address(address)
    record = store.find_recipient(db, address)
    in_use = [describe(record.der)] if record and record.der else []
    if record and in_use and not renew:
        alias = "" if record.address == address else f", that of {record.address}"
        raise UsageError(
            f"{address} already has a valid certificate{alias}. To replace it, add --renew."
        )
    # Early enough for a slow clock, yet no older than the one that it is to take over from.
    start = max([datetime.now(UTC) - CLOCK_SLACK, *(old.not_before for old in in_use)])
    der, bundle = keys.new_identity(
        address, name.strip() or address, password, start, timedelta(days=days)
    )
    with db.transaction():
        [added] = _save(db, [_Offer(address, describe(der))], oaep=None)
        _write_private(path, bundle)  # before the commit: no mail is encrypted to a lost key
    return added


def remove_certificates(db: Connection, which: str) -> list[Entry]:
    """Remove a recipient's certificates, or one by its fingerprint. Their mail then waits."""
    with db.transaction():
        rows = _rows_of(db, normal_address(which)) if "@" in which else _rows_like(db, which)
        removed = [(row, row.der) for row in rows if row.der]
        if not removed:
            if "@" in which:
                _reject_alias(db, normal_address(which), "remove")
            raise UsageError(
                f"No recipient's certificate matches {which}. See: pimail cert list\n"
                "A mailbox's signing key is removed with: pimail cert remove --sign MAILBOX"
            )
        for row, der in removed:
            store.drop_certificate(db, row.address, der)
    return [_entry(row) for row, _ in removed]


def remove_signer(db: Connection, mailbox: str) -> None:
    if not drop_signer(db, find_mailbox(db, mailbox)):
        raise UsageError(f"{mailbox} has no signing key.")


def exposed_by_forgetting(db: Connection, address: str) -> int:
    """How many unsent forwards would leave in clear if this recipient were forgotten."""
    address = normal_address(address)
    if not _rows_of(db, address):
        _reject_alias(db, address, "forget")
        raise UsageError(f"{address} has never had a certificate here, or is forgotten already.")
    if store.list_aliases(db, address):
        return 0
    return store.count_unsent(db, address, only_optional=True)


def forget_recipient(db: Connection, address: str) -> list[str]:
    """Delete the record of `address`. Return the aliases whose records still forbid plaintext."""
    address = normal_address(address)
    store.drop_recipient(db, address)
    return store.list_aliases(db, address)


def has_valid_certificate(db: Connection, address: str) -> bool:
    record = store.find_recipient(db, address)
    return record is not None and record.der is not None


def _reject_alias(db: Connection, address: str, command: str) -> None:
    """Raise if `address` is covered by the record of an alias, which the user must name."""
    record = store.find_recipient(db, address)
    if record and record.address != address:
        raise UsageError(
            f"{address} is an alias of {record.address}, and uses that address's certificate. "
            f"To change both, run: pimail cert {command} {record.address}"
        )


def _offers(
    paths: Sequence[Path], only: str | None, canonicalize: Callable[[str], str]
) -> list[_Offer]:
    """What is fit in the files. An unfit certificate is an error, unless another stands in for it.

    So a chain's authorities, a separate signing certificate and last year's are passed over.
    """
    now = datetime.now(UTC)
    offers: list[_Offer] = []
    unfit: list[tuple[Path, Certificate, str]] = []
    for path in paths:
        data = read_file(path, MAX_FILE)
        try:
            found = find_certificates(data)
        except UsageError as error:
            raise UsageError(f"{path}: {error}.") from error
        issuers = {c.issuer for c in found.certificates if c.issuer != c.owner}
        for certificate in (c for c in found.certificates if c.owner not in issuers):
            if reason := unfit_to_encrypt(certificate, now):
                unfit.append((path, certificate, reason))
            else:
                offers += [_Offer(one, certificate, found.in_mail) for one in certificate.addresses]
    served = {offer.address for offer in offers}
    if only and only not in served:
        aliases = (one for one in sorted(served) if canonicalize(one) == canonicalize(only))
        only = next(aliases, only)
    for path, certificate, reason in sorted(unfit, key=lambda item: item[1].authority):
        wanted = [one for one in certificate.addresses if only in (None, one)]
        if not offers or not (certificate.authority or served.issuperset(wanted)):
            whose = ", ".join(certificate.addresses) or certificate.owner
            raise UsageError(
                f"{path}: the certificate of {whose} cannot be used: {reason}. Nothing was added."
            )
    if offers := [offer for offer in offers if only in (None, offer.address)]:
        return offers
    raise UsageError(f"No certificate there is for {only}. They name: {', '.join(sorted(served))}")


def _save(db: Connection, offers: Sequence[_Offer], oaep: bool | None) -> list[Added]:
    distinct = {(offer.address, offer.certificate.der): offer for offer in offers}
    new = {key: store.save_certificate(db, o.address, o.certificate) for key, o in distinct.items()}
    if oaep is not None:
        for address in {offer.address for offer in offers}:
            store.choose_oaep(db, address, oaep)
    rows = {(row.address, row.der): row for row in store.on_file(db) if row.use == "encryption"}
    return [
        Added(
            _entry(rows[key]),
            new[key],
            offer.in_mail,
            store.count_unsent(db, offer.address),
            store.is_mapped(db, offer.address),
        )
        for key, offer in distinct.items()
    ]


def _entry(row: store.OnFile) -> Entry:
    status = row.address, row.use, row.state, row.oaep
    if row.der is None:
        return Entry(*status)
    c = describe(row.der)
    return Entry(*status, c.owner, c.issuer, c.fingerprint, c.key, c.not_before, c.not_after)


def _rows_of(db: Connection, address: str) -> list[store.OnFile]:
    return [row for row in store.on_file(db) if (row.address, row.use) == (address, "encryption")]


def _rows_like(db: Connection, fingerprint: str) -> list[store.OnFile]:
    start = re.sub(r"[\s:]", "", fingerprint).lower()
    if len(start) < SHORT_FINGERPRINT:
        raise UsageError(
            f"Give an address, or {SHORT_FINGERPRINT} or more digits of a fingerprint."
        )
    rows = [
        row
        for row in store.on_file(db)
        if row.use == "encryption" and row.der and sha256(row.der).hexdigest().startswith(start)
    ]
    if len({row.der for row in rows}) > 1:
        raise UsageError(f"Several fingerprints begin with {fingerprint}. Give more of it.")
    return rows


def _write_private(path: Path, content: bytes) -> None:
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
