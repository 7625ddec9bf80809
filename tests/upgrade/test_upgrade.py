"""The current code on the home, backup and exports of each earlier release.

These tests use only documented commands and views, so that they hold for any schema.
"""

import json
from hashlib import sha256

import psycopg
import pytest

from tests.support import forked
from tests.support.postgres import command_line
from tests.support.samples import letter
from tests.upgrade.deployment import (
    BCC_ADDRESS,
    DELETING_RECIPIENT,
    ENCRYPTED_RECIPIENT,
    ERASED_SENDER,
    OAUTH_RECIPIENT,
    PLAINTEXT_RECIPIENT,
)

pytestmark = pytest.mark.timeout(600)  # The first setup runs the release's commands.

OTHER_MAILBOX_SUBJECTS = ("oauth", "already-deleted", "deletion-pending")


def get_expected_archive(deployment, *excluded_subjects):
    return {
        subject: raw
        for subject, raw in deployment.messages.items()
        if subject not in ("erased", *excluded_subjects)
    }


def list_expected_forwards(subject):
    return [(subject, ENCRYPTED_RECIPIENT), (subject, PLAINTEXT_RECIPIENT)]


def drain_queue(deployment):
    """Send the forwards that the release left unsent, and return them."""
    deployment.run_command("queue", "retry", deployment.message_ids["deferred"])
    deployment.run_once()
    forwards = deployment.list_forwards()
    deployment.relay.received.clear()
    return forwards


def test_archived_bytes_are_unchanged_and_match_the_servers(deployment):
    assert deployment.read_archive() == get_expected_archive(deployment)
    deployment.run_command("verify", "--source")
    deployment.run_once()
    assert deployment.read_archive() == get_expected_archive(deployment)
    deployment.run_command("verify", "--source")


def test_only_unsent_forwards_are_sent_and_each_once(deployment):
    assert drain_queue(deployment) == [
        ("deferred", ENCRYPTED_RECIPIENT),
        ("deletion-pending", DELETING_RECIPIENT),
        *list_expected_forwards("imported"),
        *list_expected_forwards("queued"),
    ]
    deployment.run_once()
    assert deployment.list_forwards() == []


def test_daemon_migrates_the_home_and_sends_the_queue_with_no_other_command(deployment):
    deployment.run_once()
    queued = [forward for forward in deployment.list_forwards() if forward[0] == "queued"]
    assert queued == list_expected_forwards("queued")


def test_uidvalidity_change_neither_forwards_again_nor_restores_erased_mail(deployment):
    drain_queue(deployment)
    deployment.main_account.expunge([deployment.main_account.append(letter("expunged"))])
    deployment.main_account.renumber()
    deployment.run_once()
    assert deployment.list_forwards() == []
    assert deployment.read_archive() == get_expected_archive(deployment)


def test_erased_message_is_not_imported_again_and_its_record_remains(deployment, tmp_path):
    path = tmp_path / "erased.eml"
    path.write_bytes(deployment.messages["erased"])
    deployment.run_command("import", path, "--mailbox", deployment.main_account.user)
    assert deployment.read_archive() == get_expected_archive(deployment)
    assert ERASED_SENDER not in deployment.run_command("contacts")
    assert "R-17" in deployment.run_command("erase", "--history")


def test_held_message_stays_held_until_released(deployment):
    drain_queue(deployment)
    (held,) = deployment.read_json("held", "list")
    assert held["subject"] == "held"
    assert "Executables" in held["reason"]
    deployment.run_command("held", "release", deployment.message_ids["held"])
    deployment.run_once()
    assert deployment.list_forwards() == list_expected_forwards("held")


def test_legal_hold_prevents_erasure_and_purge_until_released(deployment):
    drain_queue(deployment)
    query = f"id:{deployment.message_ids['legal-hold']}"
    deployment.run_command("erase", query, "--apply", expected_statuses=(0, 1))
    deployment.run_command("mailbox", "edit", deployment.main_account.user, "--keep=1y", "--apply")
    deployment.run_command("purge", "--apply")
    assert deployment.read_archive() == get_expected_archive(
        deployment, "before-mapping", "imported"
    )

    deployment.run_command("legal-hold", "release", "--name=dispute", "--apply")
    deployment.run_command("purge", "--apply")
    assert "legal-hold" not in deployment.read_archive()


def test_password_mapping_certificate_and_rules_apply_to_new_mail(deployment):
    drain_queue(deployment)
    deployment.main_account.append(letter("new"))
    deployment.main_account.append(letter("new-executable", attachments={"a.exe": b"MZ"}))
    deployment.run_once()
    assert deployment.list_forwards() == list_expected_forwards("new")
    (encrypted,) = deployment.relay.to(ENCRYPTED_RECIPIENT)
    assert encrypted.message.get_content_type() == "application/pkcs7-mime"


def test_oauth_grant_is_refreshed_for_imap_and_smtp(deployment):
    deployment.oauth_account.append(letter("new"))
    deployment.run_once()
    assert ("new", OAUTH_RECIPIENT) in deployment.list_forwards()
    assert deployment.token_server.refreshes == 1


def test_alert_reaches_its_webhook(deployment):
    deployment.run_command("alert", "test")
    assert len(deployment.webhook_server.alerts) == 1
    deployment.relay.refuse_message = "554 5.6.0 Content rejected"
    forked.run_once(deployment.home, status=1)
    assert deployment.webhook_server.faults("started", "given_up")


def test_pending_deletion_completes_after_its_forward(deployment):
    assert len(deployment.deleting_account.uids()) == 1
    drain_queue(deployment)
    assert deployment.deleting_account.uids() == []
    assert deployment.read_archive() == get_expected_archive(deployment)


def test_variant_that_the_release_did_not_store_is_archived_before_deletion(deployment):
    assert list(deployment.deleting_account.messages("Sent").values()) == [deployment.bcc_variant]
    drain_queue(deployment)
    deployment.run_once()
    assert deployment.deleting_account.uids("Sent") == []
    assert (deployment.bcc_variant,) in deployment.query_rows("SELECT eml FROM pimail.v_variant")


def test_existing_mail_is_found_by_words_and_by_every_address_header(deployment):
    assert deployment.search_subjects("clavecin") == ["forwarded"]
    assert deployment.search_subjects("harpsichord") == ["attachment"]
    assert deployment.search_subjects(f"bcc:{BCC_ADDRESS}") == ["sent-with-bcc"]
    assert deployment.search_subjects("with:replies@partner.example") == ["sent-with-bcc"]


def test_existing_mail_is_dated_by_its_arrival_when_the_date_header_conflicts(deployment):
    assert deployment.search_subjects("before:2020") == ["before-mapping", "imported", "legal-hold"]
    assert "backdated" in deployment.search_subjects("after:2020")


def test_reader_role_keeps_its_access(deployment):
    reader_url = deployment.run_release("db", "reader").strip()
    expected = deployment.read_archive()
    with psycopg.connect(reader_url) as db:
        assert dict(db.execute("SELECT subject, pimail.eml(id) FROM pimail.v_message")) == expected
        for view in ("v_attachment", "v_attachment_text", "v_contact"):
            assert db.execute(f"SELECT * FROM pimail.{view}").fetchall()


def test_migration_is_refused_while_the_release_daemon_runs(deployment):
    with deployment.release.run_daemon(deployment.home):
        deployment.relay.wait_for(1)
        result = command_line(deployment.home)("verify")
        assert (result.exit_code, "Stop every daemon" in result.stderr) == (75, True)
        deployment.run_release("verify")
    deployment.run_command("verify")


def test_release_refuses_the_migrated_home_and_accepts_its_backup_and_a_new_export(
    deployment, new_home, tmp_path
):
    """The procedure "Going back" of docs/upgrading.md."""
    account, raw = deployment.deleting_account, letter("after-upgrade")
    account.append(raw)
    drain_queue(deployment)
    deployment.run_command("export", tmp_path / "out", "--format=eml", f"mailbox:{account.user}")
    deployment.run_release("verify", expected_status=2)

    home, run_release = new_home(), deployment.release.run_command
    run_release(
        home, "backup", "restore", deployment.backup_file, "--key", deployment.home.key_file
    )
    run_release(home, "import", tmp_path / "out", "--mailbox", account.user)
    message_id = run_release(home, "search", "--ids", "subject:after-upgrade").strip()
    assert json.loads(run_release(home, "show", message_id, "--json"))["message"]["sha256"] == (
        sha256(raw).hexdigest()
    )


def test_backup_is_restored_with_sending_paused(deployment, new_home):
    home = new_home()
    key_file = deployment.home.key_file
    deployment.run_command(
        "backup", "restore", deployment.backup_file, "--key", key_file, home=home
    )
    deployment.run_once(home)
    assert deployment.list_forwards() == []
    assert deployment.read_archive(home) == get_expected_archive(deployment)
    deployment.run_command("verify", "--source", home=home)
    assert "dispute" in deployment.run_command("legal-hold", "list", home=home)


@pytest.mark.parametrize("export_format", ["eml", "maildir", "mbox"])
def test_export_is_imported_with_the_same_bytes(deployment, home, export_format):
    path, address = deployment.export_paths[export_format], deployment.main_account.user
    deployment.run_command("import", path, "--mailbox", address, home=home)
    expected = get_expected_archive(
        deployment, *OTHER_MAILBOX_SUBJECTS, *deployment.unlisted_subjects
    )
    assert deployment.read_archive(home) == expected
