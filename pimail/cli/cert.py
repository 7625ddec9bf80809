"""pimail cert: recipients' certificates and mailboxes' signing keys."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from pimail.actions import certificates as actions
from pimail.actions.certificates import Added, Entry
from pimail.actions.passwords import password_from_bytes
from pimail.actions.trial import request_trial
from pimail.cli.output import apply_option, json_option, next_step, print_json, print_table, say
from pimail.errors import UsageError
from pimail.home import Home
from pimail.mail.addresses import normal_address
from pimail.mail.keys import new_password
from pimail.store.certificates import expiring
from pimail.store.database import connect
from pimail.text import count, printable

FILE = click.Path(path_type=Path)
LISTED_DIGITS = 16


@click.group("cert")
def cert_command() -> None:
    """Manage the S/MIME certificates that forwards are encrypted to."""


@cert_command.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--for", "only", metavar="ADDRESS", help="Take only what is for this recipient.")
@click.option("--oaep/--no-oaep", default=None, help="Use RSA-OAEP, which older clients lack.")
@click.option("--sign", "mailbox", metavar="MAILBOX", help="The files hold its own signing key.")
@click.option("--password-stdin", is_flag=True, help="Read that key's password from stdin.")
@click.pass_obj
def add(
    home: Home,
    files: Sequence[Path],
    only: str | None,
    oaep: bool | None,
    mailbox: str | None,
    password_stdin: bool,
) -> None:
    """Encrypt to the certificates in PEM, DER, PKCS#7 or signed .eml files.

    With --sign, give a mailbox its signing key, from PKCS#12 or PEM.
    """
    if mailbox is not None and (only or oaep is not None):
        raise UsageError("--for and --oaep are for a recipient's certificate, not for --sign.")
    with connect(home) as db:
        if mailbox is not None:
            ask = partial(_password, password_stdin)
            entry = actions.add_signer(db, home, mailbox, files, ask)
            say(f"Forwards of {entry.address} are signed from now on.")
            _print_details(entry)
            next_step("pimail cert list")
            return
        added = actions.add_certificates(db, files, oaep, only)
    for one in added:
        _print_added(one)
    next_step(f"pimail cert test {added[0].entry.address}")


@cert_command.command("list")
@json_option
@click.pass_obj
def list_(home: Home, as_json: bool) -> None:
    """List the certificates, and the recipients who lack a valid one."""
    with connect(home) as db:
        entries, ending = actions.list_certificates(db), expiring(db)
    if as_json:
        print_json(entries)
    elif not entries:
        say("There are no certificates.")
        next_step("pimail cert add FILE, or pimail cert new ADDRESS")
    else:
        headings = "Address", "Use", "State", "Expires", "Key", "Fingerprint", "Issuer"
        print_table(headings, map(_row, entries))
        for one in ending:
            say(one.warning)


@cert_command.command()
@click.argument("which", metavar="ADDRESS|FINGERPRINT")
@click.option("--sign", is_flag=True, help="Remove this mailbox's signing key.")
@click.pass_obj
def remove(home: Home, which: str, sign: bool) -> None:
    """Remove a certificate. Its owner's mail waits for another, and is never sent in clear."""
    with connect(home) as db:
        if sign:
            actions.remove_signer(db, which)
            say(f"Forwards of {which} are no longer signed.")
            return
        removed = actions.remove_certificates(db, which)
        for entry in removed:
            say(f"Removed the certificate {_short(entry)} of {entry.address}.")
        for address in dict.fromkeys(entry.address for entry in removed):
            if not actions.has_valid_certificate(db, address):
                say(f"Mail for {address} now waits for a valid certificate.")
                next_step(
                    f"pimail cert add FILE, or to send in clear: pimail cert forget {address}"
                )


@cert_command.command()
@click.argument("address")
@apply_option
@click.pass_obj
def forget(home: Home, address: str, apply: bool) -> None:
    """Forget that a recipient ever had a certificate, so that they get mail in clear again.

    When mail is waiting for them, this needs --apply.
    """
    with connect(home) as db:
        exposed = actions.exposed_by_forgetting(db, address)
        if exposed and not apply:
            say(f"{count(exposed, 'unsent forward')} to {address} would go out in clear.")
            next_step(f"pimail cert forget {address} --apply")
            return
        aliases = actions.forget_recipient(db, address)
    if aliases:
        say(f"{address} still gets no plaintext, as an alias of {', '.join(aliases)}.")
        next_step(f"pimail cert forget {aliases[0]}, to allow plaintext")
    else:
        say(f"{address} now gets mail in clear, except by mappings that have --encrypt.")


@cert_command.command()
@click.argument("address")
@click.option("--name", default="", help="The owner's name, which mail clients show.")
@click.option("--out", type=FILE, help="Where to write the key.  [default: ADDRESS.p12]")
@click.option("--days", type=click.IntRange(1, 7305), default=1826, show_default=True)
@click.option("--renew", is_flag=True, help="Make one although a valid one is on file.")
@click.option("--password-stdin", is_flag=True, help="Read a password instead of making one.")
@click.pass_obj
def new(
    home: Home,
    address: str,
    name: str,
    out: Path | None,
    days: int,
    renew: bool,
    password_stdin: bool,
) -> None:
    """Make a key, a certificate and a .p12 file for a recipient who has none."""
    address = normal_address(address)
    path = out or Path(f"{address.replace('/', '_')}.p12")
    password = _password(from_stdin=True) if password_stdin else new_password()
    with connect(home) as db:
        added = actions.new_certificate(db, address, name, path, password, days, renew)
    _print_added(added)
    say(f"Wrote {path}. It is the only copy of the key: without it, their mail cannot be read.")
    if not password_stdin:
        say(f"Password: {password}")
    say("Hand over the file and its password by different ways, and have them import the file.")
    next_step(f"pimail cert test {address}")


@cert_command.command()
@click.argument("address")
@click.option("--mailbox", metavar="ADDRESS", help="Send from this mailbox.")
@click.pass_obj
def test(home: Home, address: str, mailbox: str | None) -> None:
    """Have an encrypted trial message sent to a recipient."""
    with connect(home) as db:
        trial = request_trial(db, address, mailbox, home.settings.banner.language)
    say(f"A trial message from {trial.mailbox} is queued for {trial.recipient}.")
    say("If they can read it, their mail client is set up.")
    next_step(f"pimail show {trial.id}" if trial.daemon_running else "pimail run --once")


def _password(from_stdin: bool) -> str:
    if from_stdin:
        return password_from_bytes(sys.stdin.buffer.readline(), "Standard input")
    if not sys.stdin.isatty():
        raise UsageError("the key has a password. Give it with --password-stdin")
    return str(click.prompt("Password of the key", hide_input=True, err=True))


def _print_added(added: Added) -> None:
    entry = added.entry
    say(f"{'Added' if added.new else 'Already had'} a certificate for {entry.address}.")
    _print_details(entry)
    if added.in_mail:
        say("Anyone can send a signed message. Check this fingerprint with its owner, by phone.")
    if entry.state == "not yet valid":
        say(f"It serves from {entry.not_before:%Y-%m-%d %H:%M} UTC. No mail goes to them in clear.")
    elif entry.state == "superseded":
        say("A newer certificate of theirs is on file, and stays in use.")
    elif added.unsent:
        say(f"{count(added.unsent, 'unsent forward')} will leave encrypted to it.")
    if not added.mapped:
        say(f"No mapping forwards to {entry.address} yet.")


def _print_details(entry: Entry) -> None:
    digest = bytes.fromhex(entry.fingerprint or "")
    details = {
        "Owner": entry.owner,
        "Issuer": "itself (self-signed)" if entry.issuer == entry.owner else entry.issuer,
        "Key": _key(entry),
        "Fingerprint": f"{digest.hex(':').upper()} (SHA-256)",
        "Expires": f"{entry.not_after:%Y-%m-%d %H:%M} UTC",
    }
    for label, value in details.items():
        say(f"  {label:<12} {printable(str(value))}")


def _row(entry: Entry) -> tuple[object, ...]:
    expires = entry.not_after and entry.not_after.date()
    return entry.address, entry.use, entry.state, expires, _key(entry), _short(entry), entry.issuer


def _key(entry: Entry) -> str:
    key = entry.key or ""
    return f"{key} with OAEP" if entry.oaep and key.startswith("RSA") else key


def _short(entry: Entry) -> str:
    return (entry.fingerprint or "")[:LISTED_DIGITS]
