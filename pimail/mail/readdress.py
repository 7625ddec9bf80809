"""The header of a forward: a new message from the mailbox, in the original's conversation.

Only the fields listed here are carried over, so no stale signature, receipt request or delivery
trace can be. docs/forwards.md gives the reasons.
"""

import re
from datetime import datetime
from email.utils import format_datetime
from functools import lru_cache

from msgspec import Struct

from pimail.errors import UsageError
from pimail.mail import fields
from pimail.mail.banner import Wording, fill
from pimail.mail.headers import Headers
from pimail.mail.loopmark import LOOP_HEADER, forward_message_id, parse_loop_mark, write_loop_mark
from pimail.mail.signs import is_flagged_as_spam
from pimail.mail.values import decode_words, leading_token

_KEPT = (
    "Thread-Topic",
    "Thread-Index",
    "Importance",
    "Priority",
    "X-Priority",
    "Sensitivity",
    "Keywords",
    "Content-Language",
    "Precedence",
    "List-Id",
    "List-Post",
    "List-Help",
    "List-Archive",
    "List-Unsubscribe",
    "Content-Class",  # Outlook recognises an invitation by it
    "X-MS-TNEF-Correlator",  # Exchange opens winmail.dat only if this matches
)
# The comment tells a pimail further on that a person wrote the message.
_FORWARDED = b"Auto-Submitted: auto-generated (forwarded)\r\n"
# Exchange's own mark. Bounces are not listed: pimail wants them.
_NO_AUTOMATIC_REPLY = b"X-Auto-Response-Suppress: OOF, AutoReply, RN, NRN\r\n"
_SPAM_FLAG = b"X-Spam-Flag: YES\r\n"  # SpamAssassin's form, which mail clients and Sieve rules test
_MESSAGE_ID = re.compile(r"[!-;=?-~]{1,900}")
_CONTROL = re.compile("[\0-\x08\n-\x1f]")
# Relays refuse or cut a header that is too large.
_MAX_REFERENCES = 50
_MAX_REPLY_TO = 50
_LONGEST_VALUE = 4000
_LONGEST_AUTHOR = 100


class Forward(Struct, frozen=True):
    """How one message is to be re-sent."""

    mailbox: str
    sender: str  # the mailbox's c_from
    to: tuple[str, ...]  # may be empty
    cc: tuple[str, ...]  # never Bcc
    key: str  # 32 hex digits, for the Message-ID and the loop mark
    loop_token: str  # this mailbox's, added to those that the original carries
    date: datetime
    archive_id: int
    wording: Wording
    seven_bit: bool = False  # the relay lacks 8BITMIME, or the result will be signed


def clear_header(original: Headers, forward: Forward) -> bytes:
    """Every field but those that describe the body."""
    return b"".join(
        [
            _from(original, forward),
            _routing(original, forward),
            _reply_to(original, "reply-to") or _reply_to(original, "from"),
            _copied(original, "Subject"),
            _thread(original),
            *[_copied(original, name) for name in _KEPT if name in original],
            _automatic(original),
            _format_spam_verdict(original),
        ]
    )


def outer_header(original: Headers, forward: Forward, subject: str) -> bytes:
    """What may stand outside the encryption: nothing of the author, subject or thread."""
    sender = fields.field("From", _own(forward.sender))
    spam_flag = _SPAM_FLAG if is_flagged_as_spam(original) else b""
    return sender + _routing(original, forward) + fields.text_field("Subject", subject) + spam_flag


def _format_spam_verdict(original: Headers) -> bytes:
    """Only a positive verdict is copied: a sender could forge a negative one."""
    if not is_flagged_as_spam(original):
        return b""
    has_details = (original.raw("x-spam-status") or b"").lower().startswith(b"yes")
    return _SPAM_FLAG + (_copied(original, "X-Spam-Status") if has_details else b"")


def _from(original: Headers, forward: Forward) -> bytes:
    authors = original.addresses("from")
    author = (authors[0].name or authors[0].address)[:_LONGEST_AUTHOR] if authors else ""
    via = fill(forward.wording.via, mailbox=forward.mailbox)
    if not author:
        name = fields.phrase(forward.mailbox)
    elif author.isascii() or not via.isascii():
        name = fields.phrase(f"{author} {via}".strip())
    else:  # apart, since some clients put a space wherever an encoded name was split
        name = f"{fields.phrase(author)} {fields.phrase(via)}"
    return fields.field("From", f"{name} <{_own(forward.sender)}>")


def _reply_to(original: Headers, name: str) -> bytes:
    return fields.address_field("Reply-To", original.addresses(name)[:_MAX_REPLY_TO])


def _routing(original: Headers, forward: Forward) -> bytes:
    message_id = forward_message_id(forward.key, _own(forward.sender).rpartition("@")[2])
    marks = map(parse_loop_mark, original.all_raw(LOOP_HEADER))
    passed = [token for mark in marks for token in mark.tokens]
    return b"".join(
        [
            fields.field("To", ", ".join(map(_own, forward.to)) or "undisclosed-recipients:;"),
            fields.field("Cc", ", ".join(map(_own, forward.cc))) if forward.cc else b"",
            fields.field("Date", format_datetime(forward.date)),
            fields.field("Message-ID", f"<{message_id}>"),
            write_loop_mark(dict.fromkeys([*passed, forward.loop_token]), forward.key),
        ]
    )


@lru_cache(maxsize=1024)
def _own(address: str) -> str:
    if spelling := fields.spelled(address):
        return spelling
    raise UsageError(f"Cannot forward with {address!r}, which is not a mail address.")


def _thread(original: Headers) -> bytes:
    """The original's id ends References: later forwards and the recipient's reply both cite it."""
    parents = _ids(original, "in-reply-to")[:1]
    references = [*(_ids(original, "references") or parents), *_ids(original, "message-id")[:1]]
    del references[1 : 1 - _MAX_REFERENCES]  # RFC 5537 §3.4.4: keep the first and the latest
    named = (("In-Reply-To", parents), ("References", references))
    return b"".join(fields.field(name, " ".join(ids)) for name, ids in named if ids)


def _ids(original: Headers, name: str) -> list[str]:
    return [f"<{each}>" for each in original.message_ids(name) if _MESSAGE_ID.fullmatch(each)]


def _automatic(original: Headers) -> bytes:
    """RFC 3834 §5. An absence notice would go to the author, and reveal the recipient."""
    by_hand = leading_token(original.raw("auto-submitted")) in ("", "no")
    return (_FORWARDED if by_hand else _copied(original, "Auto-Submitted")) + _NO_AUTOMATIC_REPLY


def _copied(original: Headers, name: str) -> bytes:
    value = original.raw(name)
    if not value:
        return b""
    if value.isascii() and len(value) <= _LONGEST_VALUE and not _hides_controls(value):
        return fields.copied_field(name, value)
    return fields.text_field(name, original.text(name)[:_LONGEST_VALUE])


def _hides_controls(value: bytes) -> bool:
    """A line end in an encoded word starts a new field in a program that writes it out again."""
    return b"=?" in value and _CONTROL.search(decode_words(value)) is not None
