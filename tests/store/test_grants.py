"""Reader roles and the tray's role can use the newer views, whenever they were created."""

import psycopg
import pytest

from pimail.resources import CONFIG
from pimail.store.database import connect, connect_without_migrating, scalar
from tests.support.accounts import succeeded
from tests.support.postgres import command_line, make_home
from tests.support.samples import archive, letter
from tests.support.schema_7 import create_schema_7

STABLE_VIEWS = ["v_message", "v_attachment", "v_variant", "v_outcome"]
SCHEMA_7_GRANTS = """
CREATE ROLE old_reader;
CREATE ROLE metadata_reader;
DO $$ BEGIN IF to_regrole('pimail_tray') IS NULL THEN CREATE ROLE pimail_tray; END IF; END $$;
GRANT USAGE ON SCHEMA pimail TO old_reader, metadata_reader, pimail_tray;
GRANT SELECT ON pimail.v_message TO old_reader, metadata_reader;
GRANT SELECT ON pimail.v_attachment TO old_reader;
GRANT EXECUTE ON FUNCTION pimail.eml TO old_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA pimail TO pimail_tray;
REVOKE ALL ON pimail.t_credential, pimail.t_signer FROM pimail_tray;
"""


def assert_denied(db, role, query):
    db.execute(f"SET ROLE {role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute(query)
    db.execute("RESET ROLE")


def assert_reads_stable_views(db, role, raw):
    db.execute(f"SET ROLE {role}")
    for view in STABLE_VIEWS:
        db.execute(f"SELECT * FROM pimail.{view}")
    assert scalar(db, "SELECT eml FROM pimail.v_variant") == raw
    assert_denied(db, role, "SELECT FROM pimail.t_credential")
    assert_denied(db, role, "SELECT c_key FROM pimail.t_signer")


def test_upgrade_extends_existing_grants(postgres, tmp_path):
    home = make_home(tmp_path / "home", url := postgres.empty_database())
    with connect_without_migrating(url) as db:
        create_schema_7(db)
        db.execute(SCHEMA_7_GRANTS)
    with connect(home) as db:
        archive(db, raw := letter())
        for role in ("old_reader", "pimail_tray"):
            assert_reads_stable_views(db, role, raw)
        assert_denied(db, "metadata_reader", "SELECT FROM pimail.v_variant")
        unreadable = db.execute(
            "SELECT relname::text FROM pg_class WHERE relnamespace = 'pimail'::regnamespace"
            " AND relkind IN ('r', 'v') AND NOT has_table_privilege('pimail_tray', oid, 'SELECT')"
        )
        assert set(unreadable) == {("t_credential",), ("t_signer",)}
    assert "no longer" in succeeded(command_line(home)("db", "reader", "old_reader", "--revoke"))


def test_new_roles_read_stable_views_until_revoked(pimail, db):
    archive(db, raw := letter())
    succeeded(pimail("db", "reader", "new_reader"))
    db.execute((CONFIG / "tray-role.sql").read_bytes())
    for role in ("new_reader", "pimail_tray"):
        assert_reads_stable_views(db, role, raw)

    succeeded(pimail("db", "reader", "new_reader", "--revoke"))
    db.execute("GRANT USAGE ON SCHEMA pimail TO new_reader")
    assert_denied(db, "new_reader", "SELECT pimail.rebuild_variant(1, 0)")
    assert_denied(db, "new_reader", "SELECT FROM pimail.v_variant")
