"""Bounces: whether a message is one, which forward it returns, and for whom that failed.

A delivery status report (RFC 3464) is read field by field. Any other bounce is prose, from which
the addresses and status codes above the returned message are picked.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from pimail.mail import parts
from pimail.mail.headers import Headers
from pimail.mail.loopmark import LOOP_HEADER, forward_keys
from pimail.mail.parts import Part
from pimail.mail.values import leading_token

MAX_FAILURES = 1000
MAX_DIAGNOSTIC = 500
_MAX_REPORT = 256 * 1024  # characters read of each part

_STATUS_TYPES = ("message/delivery-status", "message/global-delivery-status")
_RETURNED_TYPES = parts.MESSAGE_TYPES | {"text/rfc822-headers", "message/global-headers"}

_DAEMON = re.compile(rb"mailer[-_ ]?daemon|mail delivery (?:sub)?system", re.IGNORECASE)
_POSTMASTER = re.compile(rb"post_?master|microsoftexchange", re.IGNORECASE)
_FAILED = re.compile(
    r"undeliver|(?:not|n't) (?:be |been )?(?:deliver|reach)|unable to deliver|returned mail"
    r"|deliver\w* (?:has |is )?(?:fail|status|report|delay)|failure notice|mail system error"
    r"|bounce notif|non remis|non distribu|[ée]chec de (?:la )?(?:remise|distribution)"
    r"|unzustellbar|no se puede entregar|non recapitabile|onbestelbaar",
    re.IGNORECASE,
)
_REPLY_PREFIX = re.compile(r"(?:re|fwd?|tr|aw|wg) ?:", re.IGNORECASE)
_DELAYED = re.compile(
    r"delayed|\(delay\)|warning (?:message )?only|not yet been delivered|still (?:being )?retr"
    r"|will (?:be retried|retry|keep trying|continue)|do(?: not|n't) (?:need|have) to resend",
    re.IGNORECASE,
)
_RETURNED_HEADER = re.compile(
    rf"^[> ]*(?:received|return-path|dkim-signature|mime-version|{LOOP_HEADER}):"
    r"|^[- ]*(?:original|unsent|returned) message(?: headers| follows)?[-:. ]*$"
    r"|^.{0,40}copy of the (?:original )?message",
    re.IGNORECASE | re.MULTILINE,
)
_OWN_MARK = re.compile(
    rf"{LOOP_HEADER}:[\s>0-9a-f]*;[\s>]*forward=([0-9a-f]{{32}})"
    r"|message-id:[\s>]*(?:<|&lt;)?pimail\.([0-9a-f]{32})@",
    re.IGNORECASE,
)
_MESSAGE_ID_FIELD = re.compile(r"^[> ]*message-id:", re.IGNORECASE | re.MULTILINE)
_BLANK_LINE = re.compile(r"^[> ]*$", re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+) ?:(.*(?:\n[ \t].*)*)", re.MULTILINE)
_ADDRESS = re.compile(r"(?<![\w.+=%'-])\w[\w.+=%'-]{0,99}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
_NOT_A_RECIPIENT = re.compile(r"(?:from|sender|cc|reply-to|message-id):? *<?$", re.IGNORECASE)
_STATUS = re.compile(r"(?<![\w.])[245]\.\d{1,3}\.\d{1,3}(?!\.?\w)")
_REPLY_CODE = re.compile(r"(?<![\w.+-])([45])[0-5]\d[ -]")


class Failure(Struct, frozen=True):
    recipient: str  # in lower case; "" when the bounce names none
    status: str  # as "5.1.1" (RFC 3463); "" when it gives none
    diagnostic: str
    final: bool  # otherwise it is only delayed


class Bounce(Struct, frozen=True):
    forward_key: str | None  # of the returned message, when that is a pimail forward
    failures: tuple[Failure, ...]  # none in a report of success
    returns_other: bool = False  # it returns a message that has no mark of a forward
    is_declared: bool = True  # false: only its wording suggests a bounce, so a person may write it


def has_null_sender(headers: Headers) -> bool:
    return (headers.raw("return-path") or b"").lower() in (b"<>", b"<mailer-daemon>")


def read_bounce(raw: bytes, root: Part) -> Bounce | None:
    if not _is_bounce(raw, root):
        return None
    own = list(_own_parts(root))
    reports = [_text(raw, part) for part in own if part.content_type in _STATUS_TYPES]
    prose = _prose(raw, root)
    recipients = [fields for text in reports or [prose] for fields in _recipient_fields(text)]
    if recipients:
        failures = [failure for fields in recipients if (failure := _reported(fields))]
    else:
        failures = _described(prose, root.headers)
    key, returns_other = _identify_returned(raw, own)
    # In-Reply-To and a bounce's subject alone could be a person's reply.
    if not (key or returns_other) and (recipients or any(each.status for each in failures)):
        key = next(iter(forward_keys(root.headers.raw("in-reply-to"))), None)
    is_declared = bool(reports) or _has_bounce_header(root)
    return Bounce(key, tuple(failures[:MAX_FAILURES]), returns_other, is_declared)


def _has_bounce_header(root: Part) -> bool:
    """Whether the header has a field that a mail server writes and a person's client does not."""
    headers = root.headers
    return (
        root.content_type == "multipart/report"
        or has_null_sender(headers)
        or "x-failed-recipients" in headers
        or leading_token(headers.raw("auto-submitted")) not in ("", "no")
        or bool(_DAEMON.search(headers.raw("from") or b""))
    )


def _is_bounce(raw: bytes, root: Part) -> bool:
    """People write from postmaster@ too, and automatic replies have a null sender."""
    headers = root.headers
    if root.content_type == "multipart/report":
        kind = root.params.get("report-type", "").lower()
        if kind.endswith("delivery-status"):
            return True
        if kind in ("disposition-notification", "feedback-report"):
            return False
    author = headers.raw("from") or b""
    if _DAEMON.search(author) or "x-failed-recipients" in headers:
        return LOOP_HEADER not in headers  # "Mailer Daemon via contact@" is a forward of one
    null_sender = has_null_sender(headers)
    if not null_sender and not _POSTMASTER.search(author):
        return False
    subject = headers.text("subject")
    if not null_sender and (_REPLY_PREFIX.match(subject) or LOOP_HEADER in headers):
        return False
    if _FAILED.search(subject) or any(p.content_type in _STATUS_TYPES for p in root.children):
        return True
    prose = _prose(raw, root)
    return bool(_FAILED.search(prose) and (_status(prose) or _RETURNED_HEADER.search(prose)))


def _own_parts(part: Part) -> Iterator[Part]:
    """The report's parts; a returned message counts as one."""
    if part.content_type.startswith("multipart/"):
        for child in part.children:
            yield from _own_parts(child)
    else:
        yield part


def _text(raw: bytes, part: Part) -> str:
    return "\n".join(parts.text(raw, part)[:_MAX_REPORT].splitlines())


def _prose(raw: bytes, root: Part) -> str:
    bodies = parts.bodies(root)
    return _text(raw, bodies[0]) if bodies else ""


def _identify_returned(raw: bytes, own: list[Part]) -> tuple[str | None, bool]:
    """Return (forward_key, returns_other).

    Only the first header with a Message-ID counts: its body may quote or attach a forward.
    """
    for part in sorted(own, key=lambda part: part.content_type not in _RETURNED_TYPES):
        if part.content_type in _RETURNED_TYPES:
            text = _text(raw, part).lstrip().partition("\n\n")[0]
        elif part.content_type.startswith("text/"):
            text = _text(raw, part)
        else:
            continue
        id_field = _MESSAGE_ID_FIELD.search(text)
        header_end = id_field and _BLANK_LINE.search(text, id_field.end())
        if mark := _OWN_MARK.search(text, 0, header_end.start() if header_end else len(text)):
            return (mark[1] or mark[2]).lower(), False
        if id_field:
            return None, True
    return None, False


def _recipient_fields(report: str) -> list[dict[str, str]]:
    """One group of fields a recipient (RFC 3464 §2.3). Some servers omit the blank lines."""
    groups: list[dict[str, str]] = []
    for block in report.split("\n\n"):
        groups.append({})
        for name, value in _FIELD.findall(block):
            if name.lower() in groups[-1]:
                groups.append({})
            groups[-1][name.lower()] = " ".join(value.split())
    return [group for group in groups if group.keys() & {"final-recipient", "original-recipient"}]


def _reported(fields: dict[str, str]) -> Failure | None:
    action = fields.get("action", "").lower()
    if action.startswith(("deliver", "relayed", "expanded")):
        return None
    # The original recipient is the address that pimail wrote to, before any alias.
    named = _ADDRESS.search(f"{fields.get('original-recipient')} {fields.get('final-recipient')}")
    diagnostic = re.sub(r"^[\w-]+ ?; ?", "", fields.get("diagnostic-code", ""))
    status = _status(f"{fields.get('status')} {diagnostic}")
    final = not action.startswith("delay") if action else not status.startswith("4")
    return Failure(named[0].lower() if named else "", status, diagnostic[:MAX_DIAGNOSTIC], final)


def _described(prose: str, headers: Headers) -> list[Failure]:
    """Each address is explained by the text from its first mention to the next address's."""
    returned = _RETURNED_HEADER.search(prose)
    account = prose[: returned.start()] if returned else prose
    final = not _DELAYED.search(f"{headers.text('subject')} {account}")
    mentions = _mentions(account, headers)
    listed = [one.address.lower() for one in headers.addresses("x-failed-recipients")]
    if listed:
        mentions = {address: mentions.get(address, 0) for address in listed[:MAX_FAILURES]}
    starts = sorted({*mentions.values(), len(account)})
    ends = dict(pairwise(starts))
    failures = []
    for address, start in mentions.items() or [("", 0)]:
        passage = account[start : ends.get(start)][: 4 * MAX_DIAGNOSTIC]
        if len(mentions) == 1 and not _status(passage) and _status(account):
            passage = account
        failures.append(Failure(address, _status(passage), _diagnostic(passage), final))
    return failures


def _mentions(account: str, headers: Headers) -> dict[str, int]:
    """Where each address is first named, other than the two ends of the bounce itself."""
    ends = {one.address.lower() for name in ("from", "to") for one in headers.addresses(name)}
    found: dict[str, int] = {}
    for match in _ADDRESS.finditer(account):
        address, start = match[0].lower(), match.start()
        labelled = _NOT_A_RECIPIENT.search(account, max(start - 20, 0), start)
        if not labelled and address not in ends:
            found.setdefault(address, start)
    return found


def _status(text: str) -> str:
    if status := _STATUS.search(text):
        return status[0]
    reply = _REPLY_CODE.search(text)
    return f"{reply[1]}.0.0" if reply else ""


def _diagnostic(passage: str) -> str:
    """The server's reply where one is quoted, else the whole passage."""
    if reply := _REPLY_CODE.search(passage):
        passage = passage[reply.start() :].partition("\n\n")[0]
    return " ".join(passage.split())[:MAX_DIAGNOSTIC]
