"""A message keeps one identity, and every byte sequence that was read for it."""

import json
from datetime import UTC, datetime
from hashlib import sha256

import psycopg
import pytest

from pimail.store.variants import list_variants, load_variant
from tests.support.accounts import succeeded
from tests.support.ages import archived_ids, row_count, tamper
from tests.support.postgres import command_line, make_home
from tests.support.samples import MAILBOX, archive, letter

BCC_FIELD = b"Bcc: Lawyer <Lawyer@Cabinet.example>\r\n"


@pytest.fixture
def received_copy():
    return letter(attachments={"contract.pdf": b"%PDF" * 2000})


@pytest.fixture
def message_id(db, received_copy):
    message_id = archive(db, received_copy, folder="INBOX")
    assert archive(db, BCC_FIELD + received_copy, folder="Sent") == message_id
    return message_id


def load_variant_rows(db):
    query = "SELECT eml, folders FROM pimail.v_variant WHERE sha256 = encode(sha256(eml), 'hex')"
    return dict(db.execute(f"{query} AND size = length(eml)").fetchall())


def test_copy_with_bcc_is_stored_as_variant_over_same_blobs(db, message_id, received_copy):
    sent_copy = BCC_FIELD + received_copy
    archive(db, sent_copy, folder="Clients")

    assert load_variant_rows(db) == {received_copy: ["INBOX"], sent_copy: ["Clients", "Sent"]}
    assert db.execute("SELECT pimail.eml(id), bcc FROM pimail.v_message").fetchall() == [
        (received_copy, ["Lawyer@Cabinet.example"])
    ]
    assert row_count(db, "t_blob") == 1
    assert load_variant(db, message_id, sha256(sent_copy).digest()) == sent_copy
    assert load_variant(db, message_id, sha256(b"other").digest()) is None
    (addresses,) = db.execute("SELECT c_addresses FROM pimail.t_archive").fetchone()
    assert "lawyer@cabinet.example" in addresses


def test_variant_with_other_attachment_bytes_is_rebuilt(db):
    header = b"Message-ID: <1@example.com>\r\nContent-Type: text/csv; name=a.csv\r\n\r\n"
    copies = [header + b"a,b\r\n1,2\r\n", header + b"a,b\n1,2\n"]
    assert len({archive(db, raw) for raw in copies}) == 1
    assert load_variant_rows(db) == {raw: ["Imported"] for raw in copies}


def test_different_bytes_without_message_id_in_one_folder_are_two_messages(db, pimail):
    alarm = letter("Door open", message_id=None)
    first, second, filed = (b"X-Sensor: %d\r\n%b" % (number, alarm) for number in range(3))
    for _ in range(2):
        first_id, second_id = archive(db, first), archive(db, second)
        assert archive(db, filed, folder="Filed") == first_id
        assert archived_ids(db) == [first_id, second_id]
        assert "codes of 0 of 2" in succeeded(pimail("db", "rekey", "--apply"))

    succeeded(pimail("erase", f"id:{first_id}", "--apply"))
    assert [archive(db, raw) for raw in (first, second, filed)] == [first_id, second_id, first_id]
    third_id = archive(db, b"X-Sensor: 9\r\n" + alarm)
    assert archived_ids(db) == [second_id, third_id]


def test_erasure_deletes_every_variant_and_none_returns(db, pimail, message_id, received_copy):
    succeeded(pimail("erase", f"id:{message_id}", "--apply"))
    archive(db, b"X-Later: yes\r\n" + received_copy)
    assert [row_count(db, table) for table in ("t_variant", "t_skeleton", "t_blob")] == [0, 0, 0]


@pytest.mark.parametrize(
    "statement", ["DELETE FROM pimail.t_variant", "UPDATE pimail.t_variant SET c_size = 1"]
)
def test_variant_rows_are_immutable(db, message_id, statement):
    with pytest.raises(psycopg.IntegrityError):
        db.execute(statement)


def test_verify_reports_damaged_variant(db, pimail, message_id):
    tamper(db, "UPDATE pimail.t_skeleton SET c_bytes = 'corrupt' WHERE c_variant = 1")
    result = pimail("verify")
    assert result.exit_code == 1
    assert f"variant {list_variants(db, message_id)[1].sha256[:12]}" in result.output


@pytest.mark.parametrize("kind", ["eml", "maildir", "mbox"])
def test_export_and_import_preserve_variants(db, pimail, postgres, tmp_path, message_id, kind):
    destination = tmp_path / "export" / "mail"
    report = json.loads(pimail("export", destination, "--format", kind, "--json").stdout)
    assert (report["messages"], report["variants"]) == (1, 1)

    url = postgres.migrated_database()
    other_cli = command_line(make_home(tmp_path / "other", url))
    succeeded(other_cli("import", destination.parent, "--mailbox", MAILBOX))
    first_variants = "SELECT sha256 FROM pimail.v_message"
    with psycopg.connect(url) as other_db:
        assert load_variant_rows(other_db) == load_variant_rows(db)
        assert other_db.execute(first_variants).fetchall() == db.execute(first_variants).fetchall()
    postgres.drop(url)


def test_restore_uses_variant_of_target_folder(office, received_copy):
    office.account.create("Sent")
    arrived = datetime.now(UTC)
    for folder, raw in ("INBOX", received_copy), ("Sent", BCC_FIELD + received_copy):
        archive(office.db, raw, mailbox=office.address, folder=folder, arrived=arrived)
    office.open(to=None).do("restore", "folder:Sent", "--folder", "Sent", "--apply")
    assert list(office.account.messages("Sent").values()) == [BCC_FIELD + received_copy]


def test_restore_appends_each_message_that_differs_only_in_bytes(office):
    alarm = letter("Door open", message_id=None)
    messages = [b"X-Sensor: %d\r\n%b" % (number, alarm) for number in range(2)]
    office.account.fill(messages)
    office.open().run_once()
    office.account.expunge([1, 2])

    for _ in range(2):
        office.do("restore", "--folder", "INBOX", "--apply")
        office.run_once()

    assert sorted(office.account.messages().values()) == messages
    assert len(office.relay.received) == len(office.ids()) == 2
