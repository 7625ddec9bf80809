"""Small messages for tests, and a way to put them straight into the archive."""

from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, make_msgid

from pimail.mail.scan import scan
from pimail.store.archive import Incoming, Location, store_messages
from pimail.store.folders import imported_folder

MAILBOX = "contact@example.org"


def letter(subject="Order 1042", body="Please confirm.", *, html=None, attachments=(), **headers):
    """A message in CRLF. Attachments are (name, bytes); a header set to None is left out."""
    message = EmailMessage(SMTP)
    fields = {
        "From": "Purchasing <purchasing@example.com>",
        "To": MAILBOX,
        "Subject": subject,
        "Date": format_datetime(datetime.now(UTC)),
        "Message-Id": make_msgid(domain="example.com"),
    } | {name.strip("_").replace("_", "-").title(): value for name, value in headers.items()}
    for name, value in fields.items():
        if value is not None:
            message[name] = value
    message.set_content(body)
    if html:
        message.add_alternative(html, subtype="html")
    for name, content in dict(attachments).items():
        message.add_attachment(content, "application", "octet-stream", filename=name)
    return message.as_bytes()


def archive(db, raw, *, mailbox=MAILBOX, folder="Imported", arrived=None):
    """Archive a message as an import would, and return its id."""
    (mailbox_id,) = db.execute(
        "INSERT INTO pimail.t_mailbox (c_email, c_from) VALUES (%s, %s)"
        " ON CONFLICT (c_email) DO UPDATE SET c_email = excluded.c_email RETURNING c_id",
        [mailbox, mailbox],
    ).fetchone()
    message = scan(raw, mailbox)
    arrived = arrived or message.summary.sent_at or datetime.now(UTC)
    location = Location(imported_folder(db, mailbox_id, folder), len(raw), arrived)
    (stored,) = store_messages(db, mailbox_id, [Incoming(message, location)])
    return stored.id
