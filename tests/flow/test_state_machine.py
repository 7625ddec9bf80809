"""Random histories against real Dovecot, PostgreSQL and SMTP servers, compared with a model.

Invariants: every byte sequence that pimail read or removed from the server can be rebuilt, unless
the model erased or purged it; and every message in the mapped folder is forwarded, held, or
suppressed for a stated reason. PIMAIL_TEST_HISTORIES and PIMAIL_TEST_SEED select other histories.
"""

import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from pimail.store.database import connect
from tests.support.office import Office
from tests.support.postgres import command_line, make_home
from tests.support.samples import letter
from tests.support.smtp import Relay
from tests.support.watching import forwarded

HISTORY_COUNT = int(os.environ.get("PIMAIL_TEST_HISTORIES", "12"))
SEED = int(os.environ.get("PIMAIL_TEST_SEED", "1"))

MAPPED_FOLDER = "INBOX"
FOLDERS = (MAPPED_FOLDER, "Sent", "Clients")
SENDERS = ("martin@example.com", "jean.martin@example.com", "roux@example.net")
OLD_DATE = datetime(2005, 6, 1, tzinfo=UTC)
CUTOFF_YEAR = 2015  # between OLD_DATE and today, like the lifetime of 5 years

folders = st.sampled_from((MAPPED_FOLDER, *FOLDERS))
senders = st.sampled_from(SENDERS)
indexes = st.integers(0, 100)


@dataclass(frozen=True)
class ModelMessage:
    subject: str
    sender: str
    has_message_id: bool
    has_old_header: bool
    has_old_arrival: bool
    content: bytes

    @property
    def is_old(self):
        return self.has_old_header and self.has_old_arrival


message_options = st.fixed_dictionaries(
    {
        "sender": senders,
        "has_message_id": st.booleans(),
        "old_dates": st.sampled_from(["none", "none", "header", "arrival", "both"]),
        "disguise": st.sampled_from(["none", "none", "help desk", "subject", "loop header"]),
        "has_attachment": st.booleans(),
    }
)


class ArchiveMachine(RuleBasedStateMachine):
    def __init__(self, postgres, dovecot, directory):
        super().__init__()
        self.resources = ExitStack()
        url = postgres.migrated_database()
        self.resources.callback(postgres.drop, url)
        home = make_home(directory / "home", url)
        db = self.resources.enter_context(connect(home))
        relay = self.resources.enter_context(Relay())
        self.deployment = Office(home, command_line(home), db, dovecot.account(), relay)
        self.account, self.directory = self.deployment.account, directory
        self.account.create(*FOLDERS[1:])
        self.deployment.open(to=None).do("mapping", "add", self.account.user, "--to=t@example.org")

        self.sequence = count(1)
        self.started_at = datetime.now(UTC).replace(microsecond=0)
        self.messages_by_bytes = {}
        self.preserved_bytes = set()  # what the archive must rebuild
        self.destroyed_bytes = set()
        self.held_senders = set()
        self.has_date_hold = self.has_lifetime = False

    def teardown(self):
        """Every history ends with --after delete, whichever rules Hypothesis chose for it."""
        with self.resources:
            if sys.exception() is None:
                self.set_action_after_archiving("delete")
                self.assert_bytes_are_preserved()

    # The mail server and its users

    @initialize(
        messages=st.lists(
            st.tuples(message_options, st.lists(folders, min_size=1, max_size=3)),
            min_size=4,
            max_size=6,
        )
    )
    def deliver_first_messages(self, messages):
        for options, variant_folders in messages:
            message = self.make_message(**options)
            for folder in variant_folders:
                self.append_variant(message, folder)
        self.run_daemon()

    @rule(options=message_options, folder=folders, should_run=st.booleans())
    def deliver_message(self, options, folder, should_run):
        self.append_variant(self.make_message(**options), folder)
        self.run_daemon_if(should_run)

    @rule(index=indexes, folder=folders, should_run=st.booleans())
    def deliver_variant(self, index, folder, should_run):
        self.append_variant(self.select_message(index), folder)
        self.run_daemon_if(should_run)

    @rule(index=indexes, source=folders, destination=folders, should_move=st.booleans())
    def copy_or_move_message(self, index, source, destination, should_move):
        if uids := self.account.uids(source):
            is_move = should_move and source != destination
            transfer = self.account.move if is_move else self.account.copy
            transfer([uids[index % len(uids)]], destination, folder=source)

    @rule(folder=folders)
    def renumber_folder(self, folder):
        self.account.renumber(folder)

    # The administrator

    @rule(options=message_options, index=indexes, is_new=st.booleans())
    def import_message(self, options, index, is_new):
        message = self.make_message(**options) if is_new else self.select_message(index)
        raw, arrived = self.make_variant(message)
        raw = b"Received: by mx.example.org; %b\r\n%b" % (format_datetime(arrived).encode(), raw)
        self.messages_by_bytes[raw] = message
        path = self.directory / f"import-{next(self.sequence)}" / "new" / "2027.01.08 Scan.eml"
        path.parent.mkdir(parents=True)
        path.write_bytes(raw)
        self.deployment.do("import", path.parent.parent, "--mailbox", self.account.user)
        self.expect_archived({raw})

    @rule(sender=senders)
    def hold_sender(self, sender):
        self.deployment.pimail("legal-hold", f"from:{sender}", "--name", sender)
        self.held_senders.add(sender)

    @rule()
    def hold_recent_messages(self):
        self.deployment.pimail("legal-hold", f"after:{CUTOFF_YEAR}", "--name", "recent")
        self.has_date_hold = True

    @precondition(lambda self: self.held_senders)
    @rule(index=indexes)
    def release_hold(self, index):
        sender = sorted(self.held_senders)[index % len(self.held_senders)]
        self.deployment.do("legal-hold", "release", "--name", sender, "--apply")
        self.held_senders.remove(sender)

    @rule(sender=senders)
    def erase_sender(self, sender):
        self.erase(f"from:{sender}", lambda message: message.sender == sender)

    @rule()
    def erase_old_messages(self):
        self.erase(f"before:{CUTOFF_YEAR}", lambda message: message.is_old)

    @rule()
    def purge_old_messages(self):
        self.deployment.mailbox.edit("--keep", "5y", "--apply")
        self.has_lifetime = True
        self.deployment.do("purge", "--apply")
        self.accept_purge()

    @rule(action=st.sampled_from(["delete", "delete", "nothing"]))
    def set_action_after_archiving(self, action):
        self.deployment.mailbox.edit("--after", action, "--apply")
        self.run_daemon()

    @rule()
    def run_daemon(self):
        before = {folder: set(self.account.messages(folder).values()) for folder in FOLDERS}
        self.deployment.run_once(None)
        served = set().union(*before.values())
        remaining = {raw for folder in FOLDERS for raw in self.account.messages(folder).values()}
        self.expect_archived(served)
        self.preserved_bytes |= served - remaining - self.destroyed_bytes
        self.accept_purge()
        self.assert_outcomes(before[MAPPED_FOLDER])

    # The model

    @invariant()
    def assert_bytes_are_preserved(self):
        assert not self.preserved_bytes - self.load_archived_bytes()

    def assert_outcomes(self, mapped_bytes):
        forward_counts = forwarded(self.deployment)
        for raw in mapped_bytes & self.preserved_bytes:
            message = self.messages_by_bytes[raw]
            outcome, reason = self.deployment.db.execute(
                "SELECT outcome, reason FROM pimail.v_outcome JOIN pimail.v_variant"
                " USING (message_id) WHERE eml = %s",
                [raw],
            ).fetchone()
            # Each message is a person's, and came after the mapping: none may be suppressed.
            assert outcome in ("forwarded", "held"), (message.subject, reason)
            assert forward_counts[message.subject] if outcome == "forwarded" else reason
            assert forward_counts[message.subject] <= 1 or not message.has_message_id

    def expect_archived(self, read_bytes):
        """A destroyed message does not come back, in any variant."""
        destroyed = {self.messages_by_bytes[raw] for raw in self.destroyed_bytes}
        expected = {raw for raw in read_bytes if self.messages_by_bytes[raw] not in destroyed}
        archived = self.load_archived_bytes()
        assert not archived & self.destroyed_bytes
        self.preserved_bytes |= expected | archived

    def erase(self, query, matches):
        self.deployment.do("erase", query, "--apply")
        erased = self.select_destroyable_bytes(matches)
        assert not erased & self.load_archived_bytes()
        self.mark_destroyed(erased)

    def accept_purge(self):
        """A purge may spare expired mail, such as that which the filter holds."""
        if self.has_lifetime:
            expired = self.select_destroyable_bytes(lambda message: message.is_old)
            self.mark_destroyed(expired - self.load_archived_bytes())

    def select_destroyable_bytes(self, matches):
        return {
            raw
            for raw in self.preserved_bytes
            if matches(message := self.messages_by_bytes[raw])
            and message.sender not in self.held_senders
            and (message.is_old or not self.has_date_hold)
        }

    def mark_destroyed(self, destroyed):
        self.preserved_bytes -= destroyed
        self.destroyed_bytes |= destroyed

    def load_archived_bytes(self):
        return set(self.deployment.column("SELECT eml FROM pimail.v_variant"))

    # Inputs

    def run_daemon_if(self, should_run):
        if should_run:
            self.run_daemon()

    def select_message(self, index):
        messages = list(dict.fromkeys(self.messages_by_bytes.values()))
        return messages[index % len(messages)]

    def make_message(self, sender, has_message_id, old_dates, disguise, has_attachment):
        number, has_old_header = next(self.sequence), old_dates in ("header", "both")
        subject = f"Out of office: case {number}" if disguise == "subject" else f"Case {number}"
        content = letter(
            subject,
            from_=sender,
            date=format_datetime(OLD_DATE if has_old_header else self.started_at),
            message_id=f"<{number}@example.com>" if has_message_id else None,
            attachments={"scan.pdf": b"%PDF" * 50} if has_attachment else {},
            **self.make_disguise_headers(disguise),
        )
        has_old_arrival = old_dates in ("arrival", "both")
        return ModelMessage(
            subject, sender, has_message_id, has_old_header, has_old_arrival, content
        )

    def make_disguise_headers(self, disguise):
        """Headers that a correspondent can build from a reply to one of the forwards."""
        if not self.deployment.relay.received:
            return {}
        forward = self.deployment.relay.received[-1].message
        return {
            "help desk": {
                "auto_submitted": "auto-generated",
                "in_reply_to": "<reply@example.org>",
                "references": f"{forward['Message-ID']} <reply@example.org>",
            },
            "subject": {"in_reply_to": forward["Message-ID"]},
            "loop header": {"x_pimail_loop": forward["X-Pimail-Loop"]},
        }.get(disguise, {})

    def make_variant(self, message):
        number = next(self.sequence)
        raw = b"Bcc: copy%03d@example.org\r\n%b" % (number, message.content)
        base_date = OLD_DATE if message.has_old_arrival else self.started_at
        return raw, base_date + timedelta(seconds=number)

    def append_variant(self, message, folder):
        raw, arrived = self.make_variant(message)
        self.messages_by_bytes[raw] = message
        self.account.append(raw, folder, arrived)


@pytest.mark.timeout(60 * HISTORY_COUNT)
def test_random_histories_lose_and_hide_no_mail(postgres, dovecot, tmp_path_factory, loopback_only):
    @seed(SEED)
    def create_machine():
        return ArchiveMachine(postgres, dovecot, tmp_path_factory.mktemp("history"))

    run_state_machine_as_test(
        create_machine,
        settings=settings(
            max_examples=HISTORY_COUNT,
            stateful_step_count=25,
            deadline=None,
            database=None,
            phases=[Phase.generate],  # shrinking would repeat hundreds of histories
            suppress_health_check=list(HealthCheck),
        ),
    )
