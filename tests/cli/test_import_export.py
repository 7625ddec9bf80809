import json
import mailbox
import os
import shutil
import stat
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256

import pytest

from pimail.actions import importing
from pimail.formats.mbox import entry
from pimail.formats.reading import MailFiles
from pimail.store.database import connect, scalar
from tests.support import corpus
from tests.support.ages import archived_ids, row_count, tamper
from tests.support.files import write_tree
from tests.support.postgres import command_line, make_home
from tests.support.samples import MAILBOX, archive, letter

ARRIVED = datetime(2021, 1, 5, 10, tzinfo=UTC)
ALARM = b"Subject: disk full\r\n\r\n99%\r\n"  # neither Message-ID nor Date
PST = corpus.CORPUS.parent / "documents" / "testPST.pst"
AWKWARD = [
    letter("Été", attachments={"plan.pdf": os.urandom(50_000)}),
    b"Subject: quotes\n\nFrom here\n>From there\n\nFrom a@b Tue Jan  5 10:00:00 2021\nTo: c\n\n\n",
    b"Subject: no last line end\r\n\r\n\0\xff",
    b"\r\nSubject: not a header\r\n",
    b"no header at all",
]


def take_in(pimail, *arguments, status=0):
    done = pimail("import", *arguments, "--mailbox", MAILBOX, "--json")
    assert done.exit_code == status, done.output
    return json.loads(done.stdout)


def contents(db):
    return db.execute(
        "SELECT sha256, sha256(pimail.eml(id)), arrived_at, folders FROM pimail.v_message"
        " ORDER BY 1, 3"
    ).fetchall()


@pytest.fixture
def other_home(tmp_path, postgres):
    url = postgres.migrated_database()
    yield make_home(tmp_path / "other", url)
    postgres.drop(url)


def test_an_import_names_what_it_could_not_read_and_a_second_adds_nothing(pimail, db, tmp_path):
    files = {"Clients/a.eml": AWKWARD[0], "b\x1b[2J.eml": b"", "logo.png": b"\x89PNG"}
    old = write_tree(tmp_path / "old", files)

    done = pimail("import", old, "--mailbox", "Former@Example.org")
    assert done.exit_code == 1
    assert "Imported 1 message into former@example.org" in done.stdout
    assert "logo.png: it is not mail" in done.stdout
    assert "b\ufffd[2J.eml: it is empty" in done.stderr

    again = pimail("import", old / "Clients", "--mailbox", "former@example.org", "--folder", "Old")
    assert (again.exit_code, "Imported 0 messages" in again.stdout) == (0, True)
    stored = db.execute("SELECT mailbox, pimail.eml(id), folders FROM pimail.v_message").fetchall()
    assert stored == [("former@example.org", AWKWARD[0], ["Clients", "Old"])]


def test_a_wrong_address_or_a_folder_without_mail_leaves_no_mailbox(pimail, db, tmp_path):
    top = write_tree(tmp_path / "in", {"a.eml": letter(), "photos/logo.png": b"\x89PNG"})
    assert pimail("import", top, "--mailbox", "not an address").exit_code == 2
    assert "No mail was found" in pimail("import", top / "photos", "--mailbox", MAILBOX).stderr
    assert row_count(db, "t_mailbox") == 0


def test_identity_follows_content_and_not_line_ends_or_transit_headers(pimail, db, tmp_path):
    raw = letter()
    files = {
        "1.eml": raw,
        "2.eml": b"X-Mozilla-Status: 0001\n" + raw.replace(b"\r\n", b"\n"),
        "twin.eml": raw.replace(b"confirm", b"cancel"),
        "alarms.mbox": entry(ALARM, ARRIVED) * 2 + entry(ALARM, ARRIVED.replace(hour=11)),
    }
    top = write_tree(tmp_path / "in", files)
    assert take_in(pimail, top)["new"] == 4
    assert take_in(pimail, top)["known"] == 6


def test_arrival_is_the_last_servers_stamp_else_the_date(pimail, db, tmp_path):
    date = "Mon, 1 Jan 2001 00:00:00 +0000"
    stamped = b"Received: by mx; Tue, 5 Jan 2021 10:00:00 +0000\r\n" + letter(date=date)
    take_in(pimail, write_tree(tmp_path / "in", {"1.eml": stamped, "2.eml": letter(date=date)}))
    arrivals = scalar(db, "SELECT array_agg(arrived_at ORDER BY id) FROM pimail.v_message")
    assert arrivals == [ARRIVED, datetime(2001, 1, 1, tzinfo=UTC)]


def test_an_import_does_not_backdate_what_is_archived(pimail, db, tmp_path):
    raw = letter()
    archive(db, raw, arrived=ARRIVED)
    take_in(pimail, write_tree(tmp_path / "in", {"box": entry(raw, ARRIVED.replace(year=1999))}))
    assert scalar(db, "SELECT arrived_at FROM pimail.v_message") == ARRIVED


def test_an_interrupted_import_is_resumed(pimail, db, tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "BATCH_MESSAGES", 2)
    top = write_tree(tmp_path / "in", {f"{n}.eml": letter() for n in range(7)})

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        importing.import_mail(db, MAILBOX, MailFiles([top], 10**6), progress=interrupt)
    report = take_in(pimail, top)
    assert (report["known"], report["new"], row_count(db, "t_archive")) == (2, 5, 7)


def test_a_message_that_the_database_refuses_costs_no_other(pimail, db, tmp_path):
    db.execute("ALTER TABLE pimail.t_archive ADD CHECK (c_subject <> 'b')")
    top = write_tree(tmp_path / "in", {f"{name}.eml": letter(name) for name in "abc"})
    report = take_in(pimail, top, status=1)
    assert (report["new"], [one["origin"] for one in report["unreadable"]]) == (2, [f"{top}/b.eml"])


@pytest.mark.skipif(not PST.exists(), reason="../shared/documents is absent")
def test_a_pst_is_read_once_however_often_and_however_packed(pimail, db, tmp_path):
    assert take_in(pimail, PST)["new"] == 7
    packed = shutil.make_archive(tmp_path / "outlook", "zip", PST.parent, PST.name)
    assert take_in(pimail, packed)["known"] == 7


@pytest.mark.parametrize("kind", ["eml", "mbox", "maildir"])
def test_an_export_imported_into_an_empty_home_has_the_same_hashes_dates_and_folders(
    pimail, db, other_home, tmp_path, kind
):
    for raw in AWKWARD:
        archive(db, raw, folder="Clients/Été", arrived=ARRIVED)
    archive(db, AWKWARD[0], folder="INBOX")
    archive(db, ALARM), archive(db, ALARM)
    if corpus.CORPUS.is_dir():
        assert take_in(pimail, *(corpus.CORPUS / name for name in corpus.names("*.mbox")))["new"]
        pimail("import", corpus.CORPUS, "--mailbox", MAILBOX)

    assert pimail("export", tmp_path / "out", "--format", kind).exit_code == 0
    report = take_in(command_line(other_home), tmp_path / "out")

    assert report["new"] == row_count(db, "t_archive")
    with connect(other_home) as other:
        assert contents(other) == contents(db)


def test_an_export_takes_a_query_and_only_its_owner_can_read_it(pimail, db, tmp_path):
    wanted = letter("Invoice")
    archive(db, wanted), archive(db, letter("Lunch"))
    assert pimail("export", tmp_path / "out", "-subject:lunch").exit_code == 0

    record = json.loads((tmp_path / "out" / "manifest.jsonl").read_bytes())
    file = tmp_path / "out" / record["file"]
    assert (file.read_bytes(), record["sha256"]) == (wanted, sha256(wanted).hexdigest())
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]


@pytest.mark.parametrize(("kind", "reader"), [("mbox", mailbox.mbox), ("maildir", mailbox.Maildir)])
def test_another_program_reads_the_export(pimail, db, tmp_path, kind, reader):
    for raw in AWKWARD[:3]:
        archive(db, raw)
    pimail("export", tmp_path / "out", "--format", kind)
    with closing(reader(tmp_path / "out", create=False)) as box:
        subjects = [message["Subject"] for message in box]
    assert len(subjects) == 3
    assert {"quotes", "no last line end"} < set(subjects)


@pytest.mark.parametrize("name", ["out", "out.mbox"])
def test_an_export_overwrites_nothing_and_a_shell_pattern_imports_it(pimail, db, tmp_path, name):
    archive(db, letter())
    assert pimail("export", tmp_path / "exports" / name).exit_code == 0
    files = sorted(path for path in (tmp_path / "exports").rglob("*") if path.is_file())
    again = pimail("export", tmp_path / "exports" / name)
    assert (again.exit_code, "overwrites nothing" in again.stderr) == (2, True)
    assert take_in(pimail, *files)["known"] == 1


def test_a_query_is_not_taken_for_a_forgotten_destination(pimail, db, tmp_path, monkeypatch):
    archive(db, letter())
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    refused = pimail("export", "from:acme", "after:2024")
    assert (refused.exit_code, "DEST comes before the query" in refused.stderr) == (2, True)
    assert not list(folder.iterdir())


def test_an_import_notices_what_an_export_has_lost(pimail, db, other_home, tmp_path):
    archive(db, letter()), archive(db, letter())
    pimail("export", tmp_path / "out")
    lost = min((tmp_path / "out").glob("*.eml"))
    lost.unlink()
    report = take_in(command_line(other_home), tmp_path / "out", status=1)
    assert report["new"] == 1
    assert lost.name in report["unreadable"][0]["origin"]


def test_a_damaged_message_is_left_out_of_an_export_which_then_fails(pimail, db, tmp_path):
    archive(db, letter()), archive(db, letter())
    damaged = archived_ids(db)[0]
    tamper(db, "UPDATE pimail.t_skeleton SET c_bytes = 'rot' WHERE c_archive = %s", [damaged])
    done = pimail("export", tmp_path / "out")
    assert (done.exit_code, f"Left out message {damaged}" in done.stderr) == (1, True)
    assert len(list((tmp_path / "out").glob("*.eml"))) == 1


SEPARATOR = b"From a@example.com Mon Jan  4 09:30:00 2027\n"


def test_mbox_named_eml_is_refused_but_one_entry_is_kept_whole(pimail, db, tmp_path):
    single, several = tmp_path / "single.eml", tmp_path / "several.eml"
    single.write_bytes(SEPARATOR + letter())
    several.write_bytes(SEPARATOR + letter() + b"\n" + SEPARATOR + letter())

    result = pimail("import", single, several, "--mailbox", "contact@example.org")

    assert (result.exit_code, "Rename it to .mbox" in result.output) == (1, True)
    assert db.execute("SELECT eml FROM pimail.v_variant").fetchall() == [(single.read_bytes(),)]


def test_mbox_separator_inside_line_is_reported(pimail, tmp_path):
    path = tmp_path / "joined.mbox"
    path.write_bytes(SEPARATOR + letter().rstrip() + SEPARATOR + letter())

    result = pimail("import", path, "--mailbox", "contact@example.org")

    assert (result.exit_code, "does not start a line" in result.output) == (1, True)
