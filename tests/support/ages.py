"""Archived messages in the states that retention tells apart, without waiting or a daemon."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from tests.support.samples import archive, letter


def aged(db, days, *, validated, raw=None, **where):
    """A message that arrived and was archived so long ago, with the Redactor's verdict."""
    then = datetime.now(UTC) - timedelta(days)
    id = archive(
        db,
        raw or letter(date=format_datetime(where.get("arrived", then))),
        **{"arrived": then} | where,
    )
    db.execute("DELETE FROM pimail.t_job WHERE c_archive = %s", [id])
    db.execute(
        "UPDATE pimail.t_archive SET c_received = %s, c_validated = %s WHERE c_id = %s",
        [then, validated, id],
    )
    return id


def add_forward(db, id, state, *, encrypted=False, sent_days_ago=0):
    (outbox,) = db.execute(
        "INSERT INTO pimail.t_redirected (c_archive, c_mailbox, c_key, c_sender, c_text, c_splices,"
        " c_size, c_encrypted, c_notice, c_sent)"
        " VALUES (%s, 1, 'key', 'contact@example.org', 'text', '{}', 4, %s, false, %s)"
        " RETURNING c_id",
        [id, encrypted, datetime.now(UTC) - timedelta(sent_days_ago) if state == "sent" else None],
    ).fetchone()
    db.execute(
        "INSERT INTO pimail.t_delivery (c_archive, c_address, c_state, c_redirected)"
        " VALUES (%s, 'team@example.org', %s, %s)",
        [id, state, outbox],
    )


def set_lifetime(db, lifetime, mailbox="contact@example.org"):
    db.execute(
        "UPDATE pimail.t_mailbox SET c_lifetime = %s::interval WHERE c_email = %s",
        [lifetime, mailbox],
    )


def archived_ids(db):
    return [id for (id,) in db.execute("SELECT c_id FROM pimail.t_archive ORDER BY 1")]


def row_count(db, table):
    return db.execute(f"SELECT count(*) FROM pimail.{table}").fetchone()[0]


def tamper(db, statement, params=None):
    """Change rows as a failing disk would: with no trigger or foreign key in the way."""
    with db.transaction():
        db.execute("SET LOCAL session_replication_role = replica")
        db.execute(statement, params)
