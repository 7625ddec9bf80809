import os
import stat
import subprocess

import pytest

from pimail.home import Home
from pimail.store import backups, dump, location
from pimail.store.database import connect, connect_without_migrating, scalar
from pimail.store.programs import installed
from pimail.store.secrets import create_key, seal, unseal
from tests.support.accounts import succeeded
from tests.support.ages import aged, set_lifetime
from tests.support.conda_forge import postgres_18
from tests.support.postgres import command_line, make_home
from tests.support.samples import archive, letter

MAIL = [letter("Été \\. 100%"), letter(attachments={"plan.pdf": os.urandom(200_000)})]


@pytest.fixture
def backup(pimail, home, db, tmp_path):
    for raw in MAIL:
        archive(db, raw)
    db.execute("INSERT INTO pimail.t_relay (c_mailbox, c_url) VALUES (1, 'smtp+plain://127.0.0.1')")
    db.execute(
        "INSERT INTO pimail.t_credential VALUES (1, 'imap', 'contact', 'password', %s)",
        [seal(home, b"secret")],
    )
    path = tmp_path / "my backups" / "office.dump"
    done = pimail("backup", "create", path)
    assert done.exit_code == 0, done.output
    return path


@pytest.fixture
def empty_home(tmp_path, postgres):
    return make_home(tmp_path / "empty", postgres.migrated_database())


def archived(home):
    with connect(home) as db:
        return [raw for (raw,) in db.execute("SELECT pimail.eml(c_id) FROM pimail.t_archive")]


def test_a_backup_comes_back_whole_in_a_new_home_with_sending_paused(backup, home, new_home):
    new = new_home()

    done = command_line(new)("backup", "restore", backup, "--key", home.key_file)

    assert done.exit_code == 0, done.output
    assert "Restored 2 messages" in done.output
    assert archived(new) == MAIL
    with connect(new) as db:
        assert "restored from a backup" in scalar(db, "SELECT c_stopped FROM pimail.t_relay")
        assert unseal(new, scalar(db, "SELECT c_secret FROM pimail.t_credential")) == b"secret"
        assert archive(db, letter("Later")) == 3


def test_a_backup_is_private_and_recorded(backup, db):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    recorded = db.execute("SELECT c_path, c_size FROM pimail.t_backup").fetchall()
    assert recorded == [(str(backup), backup.stat().st_size)]


def test_without_the_key_the_mail_comes_back_and_the_user_is_told(backup, new_home, postgres):
    new = new_home()
    done = command_line(new)("backup", "restore", backup, "--database", postgres.empty_database())
    assert "sealed with another key" in done.output
    assert archived(new) == MAIL


def test_a_restore_never_overwrites_an_archive(backup, pimail, home, db):
    archive(db, letter("Later"))
    refused = pimail("backup", "restore", backup)
    assert refused.exit_code == 2
    assert len(archived(home)) == 3


@pytest.mark.parametrize("share", [0.01, 0.6, 0.999])
def test_a_backup_that_was_cut_short_restores_nothing(backup, empty_home, share):
    os.truncate(backup, int(backup.stat().st_size * share))
    failed = command_line(empty_home)("backup", "restore", backup)
    assert failed.exit_code == 1
    assert "Nothing was restored" in failed.output
    assert archived(empty_home) == []


def test_wrong_files_are_refused_before_anything_is_made(backup, home, new_home):
    new = new_home()
    pimail = command_line(new)
    assert "is not a file that" in pimail("backup", "restore", home.key_file).output
    assert "is not the `key` file" in pimail("backup", "restore", backup, "--key", backup).output
    assert not new.path.exists()


def test_an_existing_file_is_not_overwritten(backup, pimail):
    before = backup.read_bytes()
    assert pimail("backup", "create", backup).exit_code == 2
    assert backup.read_bytes() == before


def test_an_extension_that_the_schema_uses_comes_along(vector_postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("PIMAIL_POSTGRES_BIN", str(vector_postgres.cluster.programs().folder))
    old, new = (make_home(tmp_path / name, vector_postgres.migrated_database()) for name in "ab")
    with connect(old) as db:
        db.execute("CREATE EXTENSION IF NOT EXISTS vector")
        db.execute("CREATE TABLE pimail.t_sample AS SELECT '[1,2]'::vector AS c_vector")
    command_line(old)("backup", "create", tmp_path / "a.dump")

    done = command_line(new)("backup", "restore", tmp_path / "a.dump")

    assert done.exit_code == 0, done.output
    with connect(new) as db:
        assert scalar(db, "SELECT c_vector::text FROM pimail.t_sample") == "[1,2]"


def test_a_role_that_only_owns_its_database_can_restore_and_back_up(backup, new_home, postgres):
    postgres.execute("CREATE ROLE archivist LOGIN")
    url = postgres.empty_database("OWNER archivist").replace("pimail@", "archivist@")
    new = new_home()
    pimail = command_line(new)
    assert pimail("backup", "restore", backup, "--database", url).exit_code == 0
    assert archived(new) == MAIL
    assert pimail("backup", "create").exit_code == 0


@pytest.fixture
def only_version_18_clients(db, monkeypatch):
    if db.info.server_version // 10000 >= 17:
        pytest.skip("the system's own PostgreSQL supports everything that pg_dump 18 writes")
    monkeypatch.setattr(dump, "installed", lambda *_: [postgres_18()])


def test_backup_by_newer_clients_restores_to_same_server_version(
    only_version_18_clients, backup, empty_home, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(dump, "installed", lambda *_: installed("pg_restore")[-1:])
        refused = command_line(empty_home)("backup", "restore", backup)
    assert "needs a pg_restore as new as" in refused.output

    succeeded(command_line(empty_home)("backup", "restore", backup))
    assert archived(empty_home) == MAIL


def test_backup_that_server_cannot_load_is_refused(
    only_version_18_clients, pimail, home, db, monkeypatch
):
    def execute_newer_syntax(db, _script):
        db.execute("SET transaction_timeout = 0")

    archive(db, MAIL[0])
    monkeypatch.setattr(dump, "execute_script", execute_newer_syntax)
    refused = pimail("backup", "create")
    assert (refused.exit_code, list((home.path / "backups").iterdir())) == (2, [])
    assert "does not restore to this PostgreSQL" in refused.output
    assert archived(home) == MAIL[:1]


@pytest.fixture(
    params=["newer_schema", "other_dump", "truncated", "wrong_key", "migration_error", "interrupt"]
)
def fail_restore(request, backup, pimail, home, db, postgres, tmp_path, monkeypatch):
    """A function that runs a restore into the given home, and asserts that it fails."""
    path, options, exception = tmp_path / "bad.dump", [], None
    match request.param:
        case "newer_schema":
            db.execute("INSERT INTO pimail.t_migration (c_version) VALUES (999)")
            path.touch()
            dump.write_dump(db, location.database_url(home), path, [], lambda _: None)
            expected = "has schema version 999"
        case "other_dump":
            pg_dump = postgres.cluster.programs().folder / "pg_dump"
            subprocess.run([pg_dump, "-Fc", "-f", path, postgres.empty_database()], check=True)
            expected = "is not a file that"
        case "truncated":
            path.write_bytes(backup.read_bytes()[:-50_000])
            expected = "Nothing was restored"
        case "wrong_key":
            create_key(Home(tmp_path))
            path, options, expected = backup, ["--key", tmp_path / "key"], "did not seal the logins"
        case "migration_error":
            path, exception, expected = backup, backups.UsageError("no space"), "no space"
        case "interrupt":
            path, exception, expected = backup, KeyboardInterrupt(), "Aborted"

    def raise_exception(_db):
        raise exception

    def run_restore(target_home, *arguments):
        with monkeypatch.context() as patch:
            if exception:
                patch.setattr(backups, "migrate", raise_exception)
            result = command_line(target_home)("backup", "restore", path, *options, *arguments)
        assert result.exit_code != 0
        assert expected in result.output

    return run_restore


def read_files(home):
    return {path.name: path.read_bytes() for path in home.path.iterdir() if path.is_file()}


def test_failed_restore_changes_no_home_or_external_database(
    fail_restore, backup, new_home, empty_home, postgres
):
    new, url = new_home(), postgres.empty_database()
    fail_restore(new, "--database", url)
    assert not new.path.exists()

    files = read_files(empty_home)
    fail_restore(empty_home)
    fail_restore(empty_home, "--database", url)
    assert (read_files(empty_home), archived(empty_home)) == (files, [])
    with connect_without_migrating(url) as db:
        assert scalar(db, "SELECT to_regnamespace('pimail')") is None

    succeeded(command_line(empty_home)("backup", "restore", backup))
    assert archived(empty_home) == MAIL


@pytest.mark.parametrize("fail_restore", ["newer_schema", "interrupt"], indirect=True)
def test_failed_restore_changes_no_private_cluster(fail_restore, backup, new_home):
    new = new_home()
    pimail = command_line(new)
    fail_restore(new)
    assert not new.path.exists()

    succeeded(pimail("init"))
    fail_restore(new)
    succeeded(pimail("db", "stop"))
    succeeded(pimail("backup", "restore", backup))
    assert archived(new) == MAIL

    with connect(new) as db:
        db.execute("INSERT INTO pimail.t_migration (c_version) VALUES (999)")
    assert "has stopped" in succeeded(pimail("db", "stop"))


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("INSERT INTO pimail.t_recipient (c_address) VALUES ('a@example.org')", "t_recipient"),
        ("INSERT INTO pimail.t_rules (c_text) VALUES ('# rules')", "t_rules is not empty"),
        ("CREATE VIEW public.report AS SELECT id FROM pimail.v_message", "view report"),
    ],
)
def test_restore_does_not_drop_configuration_or_dependent_views(
    backup, empty_home, statement, expected
):
    with connect(empty_home) as db:
        db.execute(statement)
    refused = command_line(empty_home)("backup", "restore", backup)
    assert refused.exit_code == 2
    assert expected in refused.output


def test_empty_database_cannot_hide_current_archive(backup, pimail, home, postgres):
    current_url, empty_url = location.external_url(home), postgres.empty_database()
    for command in (["init"], ["backup", "restore", backup]):
        assert "would hide" in pimail(*command, "--database", empty_url).output
    assert location.external_url(home) == current_url
    succeeded(pimail("init", "--database", f"{current_url}&sslmode=disable"))


def test_restore_keeps_replaced_keys_and_function_privileges(backup, home, empty_home):
    (empty_home.path / "key.replaced").write_bytes(b"first key")
    second_key = empty_home.key_file.read_bytes()
    succeeded(command_line(empty_home)("backup", "restore", backup, "--key", home.key_file))

    files = read_files(empty_home)
    assert (files["key.replaced"], files["key.replaced-2"]) == (b"first key", second_key)
    assert files["key"] == home.key_file.read_bytes()
    with connect(empty_home) as db:
        query = "SELECT has_function_privilege('public', 'pimail.eml(bigint)', 'EXECUTE')"
        assert scalar(db, query) is False


def test_restore_preserves_rows_that_resemble_script_syntax(pimail, db, empty_home, tmp_path):
    text = "SET a = 1;\n\\.\nCOPY x FROM stdin;\n\\restrict a\n" + "\\." * 800_000
    db.execute("INSERT INTO pimail.t_rules (c_text) VALUES (%s)", [text])
    succeeded(pimail("backup", "create", tmp_path / "a.dump"))
    succeeded(command_line(empty_home)("backup", "restore", tmp_path / "a.dump"))
    with connect(empty_home) as restored:
        assert scalar(restored, "SELECT c_text FROM pimail.t_rules") == text


def test_purge_is_paused_after_restore_until_applied(pimail, db, empty_home, tmp_path):
    aged(db, 1000, validated=True)
    set_lifetime(db, "1 year")
    succeeded(pimail("backup", "create", tmp_path / "old.dump"))
    restored_cli = command_line(empty_home)
    succeeded(restored_cli("backup", "restore", tmp_path / "old.dump"))

    with connect(empty_home) as restored_db:
        assert scalar(restored_db, "SELECT pimail.purge(0)") == 0
    assert "purge has been paused" in restored_cli("status").output
    assert "Would purge 1 message" in succeeded(restored_cli("purge"))
    assert "Purged 1 message" in succeeded(restored_cli("purge", "--apply"))
    assert "purge has been paused" not in restored_cli("status").output
