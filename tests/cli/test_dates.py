"""No single wrong date hides a message from a hold, or exposes it to a purge or an erasure."""

import json
import os
from datetime import UTC, datetime
from email.utils import format_datetime

import pytest

from tests.support.accounts import succeeded
from tests.support.ages import archived_ids, set_lifetime
from tests.support.samples import MAILBOX, archive, letter

NOW = datetime.now(UTC).replace(microsecond=0)
Y2000, Y2019 = datetime(2000, 1, 1, tzinfo=UTC), datetime(2019, 6, 1, tzinfo=UTC)
RECEIVED_TODAY = f"by mx.example.org; {format_datetime(NOW)}"


def purge_after_ten_years(db, pimail):
    db.execute("DELETE FROM pimail.t_job")
    db.execute("UPDATE pimail.t_archive SET c_validated = true")
    set_lifetime(db, "10 years")
    succeeded(pimail("purge", "--apply"))


def search_ids(pimail, *query):
    return [int(word) for word in pimail("search", "--ids", *query).stdout.split()]


@pytest.mark.parametrize(
    ("headers", "arrived"),
    [
        ({"date": format_datetime(Y2000)}, NOW),
        ({"date": None, "received": RECEIVED_TODAY}, Y2000),
        ({}, Y2000),
    ],
    ids=["Date", "arrival against Received", "arrival against Date"],
)
def test_message_of_today_with_false_date_is_preserved(db, pimail, headers, arrived):
    message_id = archive(db, letter(**headers), arrived=arrived)
    assert search_ids(pimail, f"after:{NOW.year - 1}") == [message_id]
    assert search_ids(pimail, "before:2015") == []

    pimail("erase", "before:2015", "--apply")
    purge_after_ten_years(db, pimail)
    assert archived_ids(db) == [message_id]

    succeeded(pimail("legal-hold", f"after:{NOW.year - 1}"))
    assert json.loads(pimail("legal-hold", "list", "--json").stdout)[0]["ids"] == [message_id]


def test_message_without_date_is_dated_by_arrival(db, pimail):
    message_id = archive(db, letter(date=None), arrived=Y2019)
    assert search_ids(pimail, "after:2019", "before:2020") == [message_id]


def test_later_copy_with_recent_arrival_prevents_purge(db, pimail):
    raw = letter(date=format_datetime(Y2000))
    message_id = archive(db, raw)
    archive(db, raw, folder="INBOX", arrived=NOW)
    purge_after_ten_years(db, pimail)
    assert archived_ids(db) == [message_id]


@pytest.mark.parametrize("received", [RECEIVED_TODAY, None], ids=["Received", "no Received"])
@pytest.mark.parametrize(
    "name",
    [
        "new/2027.01.08 Facture.eml",
        "tmp/2027.01.08 Facture.eml",
        "cur/20270108.scan.eml",
        "cur/946684800.M1.host:2,S",
        "cur/scan:2,S",
        "Inbox.mbox",
    ],
)
def test_file_metadata_does_not_expose_import_to_purge(db, pimail, tmp_path, name, received):
    path = tmp_path / "export" / name
    path.parent.mkdir(parents=True)
    envelope = b"From - Sat Jan  1 00:00:00 2000\r\n" if name.endswith(".mbox") else b""
    path.write_bytes(envelope + letter(received=received, date=format_datetime(NOW)))
    os.utime(path, (Y2000.timestamp(),) * 2)

    succeeded(pimail("import", tmp_path / "export", "--mailbox", MAILBOX))
    purge_after_ten_years(db, pimail)

    ((date, arrived_at),) = db.execute("SELECT date, arrived_at FROM pimail.v_message")
    assert date == NOW
    assert arrived_at == NOW or not received


def test_purge_preview_lists_import_that_daemon_will_purge(db, pimail):
    message_id = archive(db, letter(date=format_datetime(Y2000)))
    set_lifetime(db, "10 years")

    (group,) = json.loads(pimail("purge", "--json").stdout)["expired"]
    assert (group["ids"], group["spared"]) == ([message_id], "locked")
    assert "will also purge 1 locked message" in succeeded(pimail("purge", "--apply"))
    assert archived_ids(db) == [message_id]
