"""pg_stats keeps no text from mail, although pimail's role may be no superuser."""

import pytest
from psycopg.conninfo import make_conninfo

from pimail.store.database import connect, scalar
from tests.support.accounts import succeeded
from tests.support.leftovers import list_mentioning_relations
from tests.support.postgres import command_line, make_home
from tests.support.samples import archive, letter

APPLICANT = "applicant@example.net"
DESCRIBE_SCHEMA = """
    SELECT attrelid::regclass || '.' || attname, concat(attstorage, attcompression, attcollation)
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE relnamespace = 'pimail'::regnamespace AND relkind = 'r'
    UNION SELECT viewname, definition FROM pg_views WHERE schemaname IN ('pimail', 'public')
    UNION SELECT relname, concat(relacl, reloptions) FROM pg_class WHERE relkind = 'v'
    UNION SELECT tgname, pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'pimail'
    UNION SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
"""


@pytest.fixture(params=["postgres", "vector_postgres"])
def unprivileged_home(request, tmp_path):
    server = request.getfixturevalue(request.param)
    server.execute("CREATE ROLE unprivileged")
    url = server.empty_database("OWNER unprivileged")
    yield make_home(tmp_path / "home", make_conninfo(url, options="-c role=unprivileged"))
    server.drop(url)
    server.execute("DROP ROLE unprivileged")


def archive_applications(db):
    for _ in range(2):
        attachments = {"applicant.txt": b"An applicant."}
        archive(db, letter("Applicant", attachments=attachments, from_=APPLICANT, bcc=APPLICANT))


def test_analyze_samples_no_text_from_mail(pimail, db):
    archive_applications(db)
    succeeded(pimail("index"))
    db.execute("ANALYZE")
    assert "pg_stats" not in list_mentioning_relations(db, "applicant")
    assert db.execute("SELECT * FROM pimail.v_sampled_column").fetchall() == []


def test_erase_deletes_existing_statistics_and_leaves_the_schema_as_it_was(unprivileged_home):
    with connect(unprivileged_home) as db:
        assert scalar(db, "SHOW is_superuser") == "off"
        archive_applications(db)
        for table, column in (
            ("t_archive", "c_subject"),
            ("t_archive", "c_addresses"),
            ("t_archive", "c_message_id"),
            ("t_skeleton", "c_bytes"),
            ("t_blob", "c_bytes"),
        ):
            db.execute(f"ALTER TABLE pimail.{table} ALTER {column} SET STATISTICS -1")
        db.execute("ALTER TABLE pimail.t_archive ADD c_later text DEFAULT 'applicant'")
        db.execute("CREATE VIEW own WITH (security_barrier) AS SELECT * FROM pimail.t_archive")
        db.execute("GRANT SELECT ON own, pimail.v_message TO PUBLIC")
        db.execute("ANALYZE pimail.t_archive, pimail.t_skeleton, pimail.t_blob")
        assert "pg_stats" in list_mentioning_relations(db, "applicant")
        schema = set(db.execute(DESCRIBE_SCHEMA))

        succeeded(command_line(unprivileged_home)("erase", f"from:{APPLICANT}", "--apply"))

        assert list_mentioning_relations(db, "applicant") == []
        assert set(db.execute(DESCRIBE_SCHEMA)) == schema


def test_statistics_that_cannot_be_deleted_are_reported(pimail, db):
    archive_applications(db)
    db.execute("ALTER TABLE pimail.t_archive ALTER c_subject SET STATISTICS -1")
    db.execute("CREATE MATERIALIZED VIEW own AS SELECT c_subject FROM pimail.t_archive")
    db.execute("ANALYZE pimail.t_archive")
    result = pimail("erase", f"from:{APPLICANT}", "--apply")
    assert "Erased 2 messages" in result.stdout
    assert "pg_stats may keep samples of the erased mail: t_archive" in result.stderr
