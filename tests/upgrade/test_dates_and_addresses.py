"""Migration to schema 8: mail that release 0.1.0 archived gets its dates and addresses."""

from datetime import UTC, datetime
from email.utils import format_datetime

import psycopg
import pytest

from tests.support.accounts import succeeded
from tests.support.postgres import command_line
from tests.support.samples import MAILBOX, letter
from tests.upgrade.releases import extract_release

NOW = datetime.now(UTC).replace(microsecond=0)
RECEIVED_TODAY = f"by mx.example.org; {format_datetime(NOW)}"


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    return extract_release("0.1.0", tmp_path_factory.mktemp("release"))


@pytest.fixture
def database_url(postgres):
    """Overrides the migrated database with an empty one."""
    url = postgres.empty_database()
    yield url
    postgres.drop(url)


def import_message(release, home, path, raw):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(raw)
    release.run_command(home, "import", path.parent, "--mailbox", MAILBOX)


def test_dates_and_addresses_are_read_from_long_headers(first_release, home, pimail, tmp_path):
    padding = b"X-Padding: %b\r\n" % (b"x" * 900) * 40
    raw = letter(
        date="1 Jan 2000 00:00 +0000", received=RECEIVED_TODAY, bcc="a@Paris.Cabinet.example"
    )
    import_message(first_release, home, tmp_path / "mail" / "scan.eml", padding + raw)

    assert succeeded(pimail("search", "--count", "with:cabinet.example", "after:2020")) == "1\n"
    assert succeeded(pimail("search", "--count", "before:2020")) == "0\n"


def test_import_purged_for_its_file_name_can_be_repeated(
    first_release, home, database_url, tmp_path
):
    path, raw = tmp_path / "new" / "2027.01.08 Facture.eml", letter(received=RECEIVED_TODAY)
    import_message(first_release, home, path, raw)
    with psycopg.connect(database_url, autocommit=True) as db:
        first_release.run_command(home, "run", "--once", "--no-index")
        db.execute("UPDATE pimail.t_mailbox SET c_lifetime = '10 years'")
        assert db.execute("SELECT pimail.purge(0)").fetchone() == (1,)

        succeeded(command_line(home)("import", path.parent, "--mailbox", MAILBOX))

        assert db.execute("SELECT pimail.eml(id), arrived_at FROM pimail.v_message").fetchall() == [
            (raw, NOW)
        ]


def test_migration_is_refused_while_older_daemon_runs(first_release, home, pimail, database_url):
    first_release.run_command(home, "mailbox", "list")
    with psycopg.connect(database_url, autocommit=True) as db:
        (daemon_id,) = db.execute(
            "INSERT INTO pimail.t_daemon (c_host, c_pid, c_once) VALUES ('mail1', 42, false)"
            " RETURNING c_id"
        ).fetchone()
        db.execute("SELECT pg_advisory_lock(pimail.lock_class('alive'), %s)", [daemon_id])

        result = pimail("mailbox", "list")

        assert (result.exit_code, "mail1 (process 42)" in result.output) == (75, True)
        first_release.run_command(home, "mailbox", "list")
