"""What a message says about its own origin: loops, automatic replies, lists, bounces and spam.

Any sender can write these headers. They are evidence for the Redactor, which decides.
"""

import re
from datetime import datetime

from msgspec import Struct

from pimail.mail.bounces import Bounce, has_null_sender, read_bounce
from pimail.mail.dating import get_received_at
from pimail.mail.headers import Headers
from pimail.mail.loopmark import LOOP_HEADER, forward_keys, parse_loop_mark
from pimail.mail.parts import Part
from pimail.mail.values import leading_token

_REPLY_HEADERS = ("x-autoreply", "x-autorespond", "x-autoresponder")
_REPLY_SUBJECT = re.compile(
    r"(?:auto(?:matic|mated)?[ -]?(?:reply|respons\w*)|auto(?=:)|out of (?:the )?office(?: \w+)?"
    r"|r[ée]ponse automatique|absence du bureau|automatische? antwo+r[td]|abwesenheitsnotiz"
    r"|respuesta autom[áa]tica|resposta autom[áa]tica|risposta automatica) ?:",
    re.IGNORECASE,
)
_LIST_HEADERS = ("list-id", "list-post", "list-unsubscribe", "mailing-list")

_NUMBER = rb"([-+]?\d{1,6}(?:\.\d{1,6})?)"
# In order of preference. Microsoft's confidence level, -1 to 9, also means spam from 5 up.
_SPAM_SCORES = {
    "x-spam-status": re.compile(rb"\b(?:score|hits)=" + _NUMBER),
    "x-spam-score": re.compile(_NUMBER),
    "x-rspamd-score": re.compile(_NUMBER),
    "x-spamd-result": re.compile(rb"\[" + _NUMBER),
    "x-ms-exchange-organization-scl": re.compile(_NUMBER),
    "x-forefront-antispam-report": re.compile(rb"\bSCL:" + _NUMBER),
}
_YES = re.compile(rb"\A(?:yes|true)\b", re.IGNORECASE)
_SPAM_FLAGS = {
    "x-spam-flag": _YES,
    "x-spam-status": _YES,
    "x-spam": _YES,
    "x-spamd-result": re.compile(rb"\A\w+: True\b"),
    "x-ovh-spam-status": re.compile(rb"\ASPAM"),
    "x-vr-spamstate": re.compile(rb"\ASPAM"),
    "x-ms-exchange-organization-scl": re.compile(rb"\A[5-9]"),
    "x-forefront-antispam-report": re.compile(rb"\bSCL:[5-9]"),
}


class Signs(Struct, frozen=True):
    loop_tokens: tuple[str, ...] = ()  # the mailboxes that it has passed
    forward_key: str | None = None  # when it is itself a pimail forward
    hops: int = 0
    answers: str | None = None  # the key of the forward that it replies to
    answers_directly: bool = False  # that forward is its parent, not an earlier ancestor
    has_parent: bool = False
    declares_reply: bool = False  # a header field marks it as an automatic reply or a receipt
    declares_automatic: bool = False  # a header field marks it as sent by a program
    has_null_sender: bool = False
    automatic: bool = False  # an automatic reply, a read receipt or a bounce
    generated: bool = False  # sent by a program, in reply or not (an invoice, an alert)
    bulk: bool = False
    written_at: datetime | None = None
    received_at: datetime | None = None  # of the topmost Received field
    spam_score: float | None = None
    spam_flag: bool = False
    bounce: Bounce | None = None


def signs(raw: bytes, root: Part) -> Signs:
    headers = root.headers
    marks = [parse_loop_mark(value) for value in headers.all_raw(LOOP_HEADER)]
    answers = _answered_forward(headers)
    precedence = leading_token(headers.raw("precedence") or headers.raw("x-precedence"))
    submitted = _submitted(headers)
    titled_reply = bool(_REPLY_SUBJECT.match(headers.text("subject")))
    bounce = None if titled_reply else read_bounce(raw, root)
    parent_ids = headers.message_ids("in-reply-to") or headers.message_ids("references")[-1:]
    is_generated = submitted != "no" or has_null_sender(headers)
    # People write "Out of office:" too, so a subject needs a second sign.
    declares_reply = _is_marked_reply(root, submitted, precedence) or (
        titled_reply and (is_generated or precedence in ("bulk", "junk"))
    )
    says_reply = declares_reply or bool(bounce) or (titled_reply and bool(parent_ids))
    generated = says_reply or is_generated
    received_at = get_received_at(headers)
    return Signs(
        loop_tokens=tuple(dict.fromkeys(token for mark in marks for token in mark.tokens)),
        forward_key=marks[0].forward_key if marks else None,
        hops=headers.count("received"),
        answers=answers,
        answers_directly=any(each.startswith(f"pimail.{answers}@") for each in parent_ids),
        has_parent=bool(parent_ids),
        declares_reply=declares_reply,
        declares_automatic=declares_reply or is_generated or precedence == "junk",
        has_null_sender=has_null_sender(headers),
        # Help desks and Exchange mark their replies only as generated, or as junk.
        automatic=says_reply or bool(answers and (generated or precedence == "junk")),
        generated=generated,
        bulk=precedence in ("bulk", "list", "junk") or any(n in headers for n in _LIST_HEADERS),
        written_at=received_at or headers.date("date"),
        received_at=received_at,
        spam_score=_spam_score(headers),
        spam_flag=is_flagged_as_spam(headers),
        bounce=bounce,
    )


def is_flagged_as_spam(headers: Headers) -> bool:
    return any(_find(headers, name, pattern) for name, pattern in _SPAM_FLAGS.items())


def _submitted(headers: Headers) -> str:
    """The Auto-Submitted keyword. pimail's mark on a person's mail leaves it a person's."""
    value = headers.raw("auto-submitted")
    return "no" if value == b"auto-generated (forwarded)" else leading_token(value) or "no"


def _answered_forward(headers: Headers) -> str | None:
    keys = forward_keys(headers.raw("in-reply-to")) or forward_keys(headers.raw("references"))
    return keys[-1] if keys else None


def _is_marked_reply(root: Part, submitted: str, precedence: str) -> bool:
    """RFC 3834 §5, RFC 8098, and what vendors write instead."""
    headers = root.headers
    return (
        submitted == "auto-replied"
        or precedence == "auto_reply"
        or root.params.get("report-type", "").lower() == "disposition-notification"
        or any(leading_token(headers.raw(name)) not in ("", "no") for name in _REPLY_HEADERS)
        or leading_token(headers.raw("x-apple-action")) == "vacation"
    )


def _spam_score(headers: Headers) -> float | None:
    for name, pattern in _SPAM_SCORES.items():
        if match := _find(headers, name, pattern):
            return float(match[1])
    return None


def _find(headers: Headers, name: str, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
    """Only in the topmost such field, which the last server wrote."""
    value = headers.raw(name)
    return pattern.search(value) if value else None
