"""A home that an earlier release filled through its own command line, and its servers.

The home has a private database and three mailboxes: `main` (a password, a plaintext and an
encrypted recipient), `oauth` (an OAuth2 grant) and `deleting` (`--after delete`).
"""

import json
import random
import shutil
import subprocess
from datetime import UTC, datetime
from email.utils import format_datetime

import psycopg

from pimail.home import Home
from pimail.store.location import private_cluster
from tests.support import forked, pki
from tests.support.forwards import read as read_message
from tests.support.postgres import command_line
from tests.support.samples import letter

PLAINTEXT_RECIPIENT = "team@example.org"
ENCRYPTED_RECIPIENT = "manager@example.org"
OAUTH_RECIPIENT = "sales@example.org"
DELETING_RECIPIENT = "support@example.org"
BCC_ADDRESS = "auditor@partner.example"
ERASED_SENDER = "applicant@example.net"
OLD_DATE = datetime(2019, 3, 4, 9, tzinfo=UTC)
ATTACHMENT = random.Random(0).randbytes(200_000)
# The deferred forward must not become due while the tests run.
SETTINGS = "[sending]\nmin_backoff_seconds = 86400\nmax_backoff_seconds = 86400\n"
RULES = '[[rule]]\nname = "Executables"\nattachment_name = "*.exe"\naction = "hold"\n'


def make_messages():
    """Return the test messages by subject."""
    old_date = format_datetime(OLD_DATE)
    options_by_subject = {
        "before-mapping": {"date": old_date},
        "forwarded": {"body": "Un clavecin, livré en été.", "html": "<p>Un clavecin</p>"},
        "attachment": {"attachments": {"plan.bin": ATTACHMENT, "notes.txt": b"harpsichord"}},
        "sent-with-bcc": {"bcc": BCC_ADDRESS, "reply_to": "replies@Partner.Example"},
        "backdated": {"date": "Sat, 01 Jan 2000 00:00:00 +0000"},
        "held": {"attachments": {"setup.exe": b"MZ"}},
        "erased": {"from_": ERASED_SENDER},
        "cancelled": {},
        "deferred": {},
        "queued": {"attachments": {"plan.bin": ATTACHMENT}},
        "legal-hold": {"date": old_date},
        "imported": {"date": old_date},
        "oauth": {},
        "already-deleted": {},
        "deletion-pending": {},
    }
    messages = {
        subject: letter(subject, **options) for subject, options in options_by_subject.items()
    }
    messages["imported"] = messages["imported"].replace(b"\r\n", b"\n")
    messages["malformed"] = b"Subject: malformed\nFrom: \xe9\xff <@>\nDate: never\n\n\x00\xff\r"
    return messages


class Deployment:
    """`populate` runs the release's code. `run_command` and `run_once` run the current code."""

    def __init__(self, release, directory, dovecot, relay, oauth, webhook_server):
        self.release, self.directory = release, directory
        self.relay, self.webhook_server = relay, webhook_server
        self.token_server, self.oauth_account, self.oauth_relay = oauth
        self.main_account, self.deleting_account = dovecot.account(), dovecot.account()
        self.home = Home(directory / "home")
        self.backup_file = directory / "backup.dump"
        self.export_paths = {name: directory / name for name in ("eml", "maildir", "mbox")}
        self.identity = pki.identity(ENCRYPTED_RECIPIENT)
        self.messages = make_messages()
        self.message_ids = {}
        # The same message as "deletion-pending", as its author's client files it in Sent.
        self.bcc_variant = f"Bcc: {BCC_ADDRESS}\r\n".encode() + self.messages["deletion-pending"]

    def populate(self):
        self._configure_home()
        self._receive_messages()
        self._receive_responses()
        self._import_messages()
        self._queue_messages()
        self.run_release("erase", f"id:{self.message_ids['erased']}", "--reference=R-17", "--apply")
        self.run_release("legal-hold", self.message_ids["legal-hold"], "--name=dispute")
        self.run_release("forward", self.message_ids["imported"])  # Requested, not yet composed.
        self.run_release("backup", "create", self.backup_file)
        for name, path in self.export_paths.items():
            self.run_release("export", path, "--format", name, f"mailbox:{self.main_account.user}")
        self.run_release("db", "stop")

    def save_snapshot(self):
        self._accounts = [self.main_account, self.deleting_account, self.oauth_account]
        self._account_snapshots = [account.snapshot() for account in self._accounts]
        self._refresh_tokens = set(self.token_server.refresh_tokens)
        self.home.path.rename(self.directory / "snapshot")

    def restore_snapshot(self):
        """Restore the state that `populate` left, and clear what the servers have recorded."""
        subprocess.run(["cp", "-a", self.directory / "snapshot", self.home.path], check=True)
        for account, snapshot in zip(self._accounts, self._account_snapshots, strict=True):
            account.restore(snapshot)
        self.token_server.expire()
        self.token_server.refresh_tokens = set(self._refresh_tokens)
        self.token_server.requests.clear()
        self.relay.refuse_message = None
        self.relay.received.clear()
        self.oauth_relay.received.clear()
        self.webhook_server.alerts.clear()

    def delete_home(self):
        if (cluster := private_cluster(self.home)).exists():
            cluster.stop()
        shutil.rmtree(self.home.path, ignore_errors=True)

    def run_release(self, *arguments, **options):
        return self.release.run_command(self.home, *arguments, **options)

    def run_command(self, *arguments, home=None, expected_statuses=(0,)):
        result = command_line(home or self.home)(*arguments)
        assert result.exit_code in expected_statuses, f"{arguments}: {result.output}"
        return result.stdout

    def read_json(self, *arguments, **options):
        return json.loads(self.run_command(*arguments, "--json", **options))

    def run_once(self, home=None, **options):
        """Exit status 75 is accepted, because the message "deferred" may be unsent."""
        result = forked.run_once(home or self.home, status=None, **options)
        assert result.returncode in (0, 75), result.stdout + result.stderr

    def query_rows(self, statement, home=None):
        self.run_command("mailbox", "list", home=home)  # Migrates, which `db url` does not.
        with psycopg.connect(self.run_command("db", "url", home=home).strip()) as db:
            return db.execute(statement).fetchall()

    def search_subjects(self, *query):
        return sorted(hit["subject"] for hit in self.read_json("search", *query))

    def read_archive(self, home=None):
        """Return the bytes of each archived message by subject, from the documented views."""
        rows = self.query_rows("SELECT subject, pimail.eml(id) FROM pimail.v_message", home)
        assert len(dict(rows)) == len(rows), "A message is archived twice."
        return dict(rows)

    def list_forwards(self):
        """Return a sorted (subject, recipient) pair for each delivery that a relay accepted."""
        return sorted(
            (self._read_subject(received), recipient)
            for received in self.relay.received + self.oauth_relay.received
            for recipient in received.recipients
        )

    def _read_subject(self, received):
        if ENCRYPTED_RECIPIENT in received.recipients:
            return read_message(self.identity.decrypt(received.data))["Subject"]
        return received.message["Subject"]

    def _configure_home(self):
        self.run_release("init")
        self.home.settings_file.write_text(SETTINGS)
        self.main_account.create("Sent")
        self.deleting_account.create("Sent")
        self.main_account.append(self.messages["before-mapping"], arrived=OLD_DATE)
        for account, options in (
            (self.main_account, []),
            (self.deleting_account, ["--after=delete", "--apply"]),
        ):
            options += ["--imap", account.url, "--smtp", self.relay.url, "--password-stdin"]
            self.run_release("mailbox", "add", account.user, *options, input=account.password)
        options = ["--imap", self.oauth_account.url, "--smtp", self.oauth_relay.url]
        # The relay has no TLS, so only an explicit SMTP login is still sent after the upgrade.
        options += [*self.token_server.options("device"), "--smtp-user", self.oauth_account.user]
        self.run_release("mailbox", "add", self.oauth_account.user, *options)

        self.run_release("cert", "add", self.identity.write(self.directory))
        for account, *recipients in (
            (self.main_account, PLAINTEXT_RECIPIENT, ENCRYPTED_RECIPIENT),
            (self.oauth_account, OAUTH_RECIPIENT),
            (self.deleting_account, DELETING_RECIPIENT),
        ):
            options = [f"--to={recipient}" for recipient in recipients]
            self.run_release(
                "mapping", "add", account.user, *options, "--since=2020-01-01", "--apply"
            )
        (self.directory / "rules.toml").write_text(RULES)
        self.run_release("rule", "load", self.directory / "rules.toml")
        self.run_release("alert", "add", "--webhook", self.webhook_server.url)

    def _receive_messages(self):
        for subject in ("forwarded", "attachment", "held", "erased"):
            self.main_account.append(self.messages[subject])
        for subject in ("sent-with-bcc", "backdated"):
            self.main_account.append(self.messages[subject], "Sent")
        self.oauth_account.append(self.messages["oauth"])
        self.deleting_account.append(self.messages["already-deleted"])
        self.run_release("run", "--once")
        assert self.deleting_account.uids() == []

        self.main_account.append(self.messages["deferred"])
        self.relay.refuse_recipient = {ENCRYPTED_RECIPIENT: "450 4.2.1 Mailbox busy"}.get
        self.run_release("run", "--once", "--no-index", expected_status=75)
        self.relay.refuse_recipient = None
        assert len(self.list_forwards()) == 9

    def _receive_responses(self):
        """Add the provider's copy of a forward, an automatic reply, and a forged copy."""
        forward = self.relay.to(PLAINTEXT_RECIPIENT)[0]
        self.main_account.append(forward.data, "Sent")
        self.messages["automatic-reply"] = letter(
            "automatic-reply",
            from_=PLAINTEXT_RECIPIENT,
            auto_submitted="auto-replied",
            in_reply_to=forward.message["Message-ID"],
        )
        self.main_account.append(self.messages["automatic-reply"])
        forged = letter("forged-copy", x_pimail_loop=forward.message["X-Pimail-Loop"])
        self.messages["forged-copy"] = forged
        self.main_account.append(forged, "Sent")

    def _import_messages(self):
        paths = [self.directory / f"{name}.eml" for name in ("legal-hold", "imported", "malformed")]
        for path in paths:
            path.write_bytes(self.messages[path.stem])
        self.run_release("import", *paths, "--mailbox", self.main_account.user, "--folder=Imported")

    def _queue_messages(self):
        self.run_release("queue", "pause")
        self.main_account.append(self.messages["queued"])
        self.main_account.append(self.messages["cancelled"])
        self.deleting_account.append(self.messages["deletion-pending"])
        self.run_release("run", "--once", expected_status=75)
        self.deleting_account.append(self.bcc_variant, "Sent")
        self.run_release("run", "--once", expected_status=75)
        with psycopg.connect(self.run_release("db", "url").strip()) as db:
            self.message_ids = dict(db.execute("SELECT subject, id FROM pimail.v_message"))
        self.unlisted_subjects = self.messages.keys() - self.message_ids.keys()
        assert self.unlisted_subjects <= {"forged-copy"}  # Release 0.1.0 trusts its header.
        self.run_release("queue", "cancel", self.message_ids["cancelled"])
        self.run_release("queue", "resume")
