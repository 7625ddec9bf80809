"""Which messages prove to be one of our forwards, or its bounce."""

import base64
import random
from datetime import UTC, datetime

import pytest

from pimail.mail import parts
from pimail.mail.banner import wording
from pimail.mail.compose import Forward, compose, join
from pimail.mail.forward_digests import digest_forward
from pimail.mail.scan import scan
from tests.support.samples import MAILBOX, letter

KEY = "0123456789abcdef" * 2
ORIGINAL = letter("Commande n° 7", "Un clavecin, livré en été.", attachments={"a.bin": b"\0" * 99})
REPORT = (
    b"From: MAILER-DAEMON@example.org\r\nSubject: Undelivered\r\nMessage-ID: <b@example.org>\r\n"
    b"Content-Type: multipart/report; report-type=delivery-status; boundary=b\r\n\r\n"
    b"--b\r\n\r\nIt could not be delivered.\r\n--b\r\nContent-Type: %s\r\n\r\n%s\r\n--b--\r\n"
)
PLAIN_BOUNCE = b"From: MAILER-DAEMON@example.org\r\nSubject: failure notice\r\n\r\nSorry.\r\n\r\n"


@pytest.fixture(scope="module")
def forward():
    to, now = ("team@example.org",), datetime.now(UTC)
    options = Forward(MAILBOX, MAILBOX, to, (), KEY, "abc123", now, 1, wording("en", {}))
    return join(compose(ORIGINAL, parts.parse(ORIGINAL), options), ORIGINAL)


def list_verified_kinds(forward, raw):
    claims = scan(raw, MAILBOX).forward_claims
    verified = [claim for claim in claims if claim.digest in digest_forward(KEY, forward)]
    return ["bounce" if claim.is_bounce else "copy" for claim in verified]


def get_header(raw):
    return raw.partition(b"\r\n\r\n")[0]


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda raw: raw.replace(b"\r\n", b"\n"),
        lambda raw: raw.replace(b"X-Pimail-Loop:", b"X-Removed:"),
        lambda raw: raw.replace(b"<pimail.", b"<provider."),
        lambda raw: raw.replace(b"To: team@example.org", b"To: Team <Team@example.org>"),
        lambda raw: b"Bcc: audit@example.org\r\n" + raw,
    ],
)
def test_rewritten_copy_is_verified(forward, rewrite):
    assert rewrite(forward) != forward
    assert list_verified_kinds(forward, rewrite(forward)) == ["copy"]


@pytest.mark.parametrize("field", [b"Subject: x", b"To: x@a", b"Cc: x@a", b"Reply-To: x@a"])
def test_copy_with_another_authored_field_is_not_verified(forward, field):
    assert list_verified_kinds(forward, field + b"\r\n" + forward) == []


def test_copy_with_one_changed_text_character_is_not_verified(forward):
    generator, start = random.Random(0), forward.index(b"Un clavecin")
    for _ in range(20):
        index = start + generator.randrange(len("Un clavecin"))
        changed = forward[:index] + generator.choice([b"X", b"", b"00"]) + forward[index + 1 :]
        assert list_verified_kinds(forward, changed) == []


@pytest.mark.parametrize(
    "make_bounce",
    [
        lambda raw: REPORT % (b"message/rfc822", raw),
        lambda raw: REPORT % (b"message/rfc822", raw[: len(get_header(raw)) + 50]),
        lambda raw: REPORT % (b"text/rfc822-headers", get_header(raw)),
        lambda raw: (
            REPORT
            % (b"text/rfc822-headers\r\nContent-Transfer-Encoding: base64", base64.encodebytes(raw))
        ),
        lambda raw: PLAIN_BOUNCE + b"--- Below this line is a copy of the message.\r\n\r\n" + raw,
        lambda raw: PLAIN_BOUNCE + b"> " + raw.replace(b"\r\n", b"\r\n> "),
        lambda raw: (REPORT % (b"message/rfc822", raw)).replace(
            b"delivery-status", b"feedback-report"
        ),
    ],
    ids=["whole", "truncated", "header", "base64", "inline", "quoted", "abuse report"],
)
def test_bounce_is_verified_only_with_the_loop_tokens(forward, make_bounce):
    assert list_verified_kinds(forward, make_bounce(forward)) == ["bounce"]
    assert list_verified_kinds(forward, make_bounce(forward.replace(b"abc123", b""))) == []


def test_message_that_attaches_the_forward_is_no_copy_and_neither_is_its_bounce(forward):
    attaching = b"Message-ID: <own@example.org>\r\nContent-Type: message/rfc822\r\n\r\n" + forward
    for raw in (attaching, REPORT % (b"message/rfc822", attaching), PLAIN_BOUNCE + attaching):
        assert list_verified_kinds(forward, raw) == []
