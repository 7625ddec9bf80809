"""Adds, changes and removes mailboxes.

A change is tried against the servers first, and then saved whole or not at all.
"""

from msgspec import Struct
from msgspec.structs import replace

from pimail.actions.folders import FolderChoice, choose_folders, find_folder
from pimail.actions.logins import current_login, login_from
from pimail.actions.servers import logged_in, try_imap, try_relay
from pimail.errors import PimailError, UsageError
from pimail.home import Home
from pimail.net.endpoint import Login, Security, is_login_allowed, parse_endpoint
from pimail.net.imap import Listed
from pimail.store import mailboxes as store
from pimail.store.credentials import (
    Account,
    Credential,
    accounts,
    drop_credential,
    load_plaintext_url,
    save_credential,
    save_plaintext_url,
)
from pimail.store.database import Connection
from pimail.store.folders import load_folders
from pimail.store.mailboxes import Mailbox
from pimail.store.mappings import load_mappings
from pimail.store.refusals import end_login_wait
from pimail.text import count


class NewLogins(Struct, frozen=True):
    """None keeps the stored one."""

    imap: Credential | None = None
    smtp: Credential | None = None
    shared: bool = False  # SMTP goes back to using the IMAP login
    given_for_relay: bool = False  # an SMTP option was given, which allows AUTH without TLS


class Proposal(Struct, frozen=True):
    old: Mailbox
    new: Mailbox
    logins: NewLogins = NewLogins()
    folders: FolderChoice = FolderChoice()


class Trial(Struct, frozen=True):
    listed: list[Listed] | None  # None: nothing called for a visit to the IMAP server
    warning: str | None


class FolderSummary(Struct, frozen=True):
    name: str
    role: str | None
    watched: bool
    mapped: bool


class Summary(Struct, frozen=True):
    settings: Mailbox
    logins: list[Account]
    folders: list[FolderSummary]
    mappings: list[str]
    archived: int
    unsent: int
    relay_login_withheld: bool  # the relay has no TLS, and no login was given for it


def settings_of(db: Connection, address: str) -> Mailbox:
    """The stored settings, or blank ones for an unknown address."""
    mailbox = store.mailbox_id(db, address)
    return store.load_mailbox(db, mailbox) if mailbox else Mailbox(address, sender=address)


def summarise(db: Connection, address: str) -> Summary:
    mailbox = store.find_mailbox(db, address)
    settings = store.load_mailbox(db, mailbox)
    relay = parse_endpoint(settings.smtp, "smtp") if settings.smtp else None
    return Summary(
        settings,
        accounts(db, mailbox),
        [
            FolderSummary(folder.name, folder.role, folder.watched, folder.mapped)
            for folder in load_folders(db, mailbox)
            if not folder.gone
        ],
        [mapping.name for mapping in load_mappings(db, mailbox)],
        store.count_archived(db, mailbox),
        store.count_unsent(db, mailbox),
        relay is not None and not is_login_allowed(relay, load_plaintext_url(db, mailbox)),
    )


def losses(db: Connection, old: Mailbox, new: Mailbox) -> list[str]:
    """What these settings do for good, and the old ones do not, in words."""
    found = []
    if new.keep and store.is_shorter(db, new.keep, old.keep):
        older = count(store.count_older(db, new.address, new.keep), "message")
        found.append(
            f"Mail would be purged from the archive {new.keep} after its date, and never be "
            f"read again. Already that old: {older} in the archive, and any still on the server."
        )
    if new.after == "delete" and (old.after != "delete" or new.after_days < old.after_days):
        found.append(
            f"Mail would be deleted from the server {delay(new.after_days)}, "
            "old mail included. The archive would hold the only copy."
        )
    if new.after == "move" and (old.after != "move" or new.after_days < old.after_days):
        found.append(
            f"The mail of every archived folder would be moved to {new.after_folder} "
            f"{delay(new.after_days)}, old mail included. pimail cannot move it back."
        )
    return found


def delay(days: int) -> str:
    return f"after {count(days, 'day')}" if days else "as soon as it is archived and forwarded"


def try_proposal(db: Connection, home: Home, proposal: Proposal) -> Trial:
    """Log in to each server that the proposal concerns."""
    old, new, logins = proposal.old, proposal.new, proposal.logins
    mailbox = store.mailbox_id(db, new.address)
    _check_relay(db, mailbox, proposal)
    listed = warning = None
    if logins.imap or (new.imap and (new.imap, new.ca) != (old.imap, old.ca)):
        listed = try_imap(home, new, _imap_login(db, home, proposal))
    elif mailbox and (proposal.folders != FolderChoice() or _moves_elsewhere(proposal)):
        with logged_in(db, home, mailbox) as imap:
            listed = imap.folders()
    own_login_changes = logins.smtp or (logins.shared and not logins.imap)
    relay_changes = own_login_changes or (new.smtp, new.ca) != (old.smtp, old.ca)
    if new.smtp and (relay_changes or logins.imap):
        try:
            login = _smtp_login(db, home, proposal)
            url = _get_plaintext_url(db, mailbox, proposal)
            warning = try_relay(home, new, replace(login, plaintext_url=url))
        except PimailError as error:
            if relay_changes:
                raise
            warning = str(error)  # a relay's trouble must not keep mail from being read
    return Trial(listed, warning)


def save_proposal(db: Connection, home: Home, proposal: Proposal, trial: Trial) -> None:
    old, new, logins, choice = proposal.old, proposal.new, proposal.logins, proposal.folders
    if choice.all_folders or choice.only:
        new = replace(new, all_folders=not choice.only)
    if trial.listed and new.after_folder and _moves_elsewhere(proposal):
        new = replace(new, after_folder=_destination(new.after_folder, trial.listed))
    with db.transaction():
        mailbox = store.ensure_mailbox(db, new.address)
        store.lock_mailbox(db, mailbox)
        if store.load_mailbox(db, mailbox) != old:
            raise PimailError(f"Another command has just changed {new.address}. Try again.")
        _check_relay(db, mailbox, proposal)
        plaintext_url = _get_plaintext_url(db, mailbox, proposal)
        store.save_mailbox(db, mailbox, new)
        for credential in filter(None, (logins.imap, logins.smtp)):
            save_credential(db, home, mailbox, credential)
        if logins.shared or not new.smtp:
            drop_credential(db, mailbox, "smtp")
        save_plaintext_url(db, mailbox, plaintext_url)
        sends_alike = (new.smtp, new.ca, new.sender) == (old.smtp, old.ca, old.sender)
        if logins != NewLogins() or not sends_alike:
            store.unpause_relay(db, mailbox)
        end_login_wait(db, mailbox, "imap")
        end_login_wait(db, mailbox, "smtp")
        if trial.listed is not None:
            choose_folders(db, mailbox, trial.listed, choice)


def remove_mailbox(db: Connection, address: str) -> bool:
    """Forget the account and its secrets. True if a signing key was among them.

    The archive, the mappings and what has been read all stay, so that it can be added again.
    """
    with db.transaction():
        mailbox = store.find_mailbox(db, address)
        store.lock_mailbox(db, mailbox)
        old = store.load_mailbox(db, mailbox)
        if not old.imap and not accounts(db, mailbox):
            raise UsageError(
                f"{old.address} has no account to remove, only an archive. "
                "To destroy mail, see: pimail erase --help"
            )
        bare = Mailbox(old.address, old.sender, all_folders=old.all_folders, keep=old.keep)
        # The relay's row holds the user's pause, which adding the mailbox again must not lift.
        relay = old.smtp if store.is_stopped(db, mailbox) else None
        store.save_mailbox(db, mailbox, replace(bare, smtp=relay))
        drop_credential(db, mailbox, "imap")
        drop_credential(db, mailbox, "smtp")
        store.forget_health(db, mailbox)
        return store.drop_signer(db, mailbox)


def _check_relay(db: Connection, mailbox: int | None, proposal: Proposal) -> None:
    new = proposal.new
    if new.smtp:
        return
    if proposal.logins.smtp:
        raise UsageError("A login for the relay needs a relay. Give --smtp too.")
    if mailbox and (new.imap or proposal.old.smtp) and (mappings := load_mappings(db, mailbox)):
        raise UsageError(
            f"{new.address} has {count(len(mappings), 'mapping')}, and a mapping needs a relay. "
            f"Give --smtp, or run: pimail mapping remove {new.address}"
        )


def _imap_login(db: Connection, home: Home, proposal: Proposal) -> Login:
    if proposal.logins.imap:
        return login_from(proposal.logins.imap, home)
    return current_login(db, home, store.find_mailbox(db, proposal.new.address), "imap")


def _smtp_login(db: Connection, home: Home, proposal: Proposal) -> Login:
    """The login that the relay will be given once the proposal is saved."""
    logins, mailbox = proposal.logins, store.mailbox_id(db, proposal.new.address)
    own: Account | None = logins.smtp
    if mailbox and not own and not logins.shared:
        own = next((each for each in accounts(db, mailbox) if each.protocol == "smtp"), None)
        if own and own.kind != "oauth":
            return current_login(db, home, mailbox, "smtp")
    if logins.smtp and not logins.smtp.borrows_grant:
        return login_from(logins.smtp, home)
    shared = _imap_login(db, home, proposal)
    return replace(shared, user=own.user) if own else shared


def _get_plaintext_url(db: Connection, mailbox: int | None, proposal: Proposal) -> str | None:
    """Return the relay that may be sent the SMTP login without TLS once `proposal` is saved."""
    logins, url = proposal.logins, proposal.new.smtp
    if not url or parse_endpoint(url, "smtp").security is not Security.PLAIN:
        return None
    if logins.given_for_relay:
        return url
    return load_plaintext_url(db, mailbox) if mailbox and not logins.shared else None


def _moves_elsewhere(proposal: Proposal) -> bool:
    return proposal.new.after_folder not in (None, proposal.old.after_folder)


def _destination(typed: str, listed: list[Listed]) -> str:
    name = find_folder(typed, [entry.name for entry in listed])
    if name == "INBOX":
        raise UsageError("--after-folder must be another folder than INBOX.")
    return name
