import tracemalloc
from datetime import UTC, datetime
from hashlib import sha256

import pytest

from pimail.mail import identity, packing, parts
from pimail.mail.loopmark import write_loop_mark
from pimail.mail.message import Address, Packed, Summary
from pimail.mail.scan import opaque, scan
from tests.support.mime import HEAD, attachment, leaf, multipart

MAILBOX = "contact@example.org"
INVOICE = HEAD + multipart(leaf(b"Hello"), attachment("a.pdf", b"%PDF"), attachment("empty", b""))


def nested(depth):
    return HEAD + b"Content-Type: message/rfc822\r\n\r\n" * depth + b"\r\nHello"


def test_a_scan_holds_the_summary_and_the_attachments():
    thread = b"References: <1@example.org>\r\n <2@example.org>\r\nIn-Reply-To: <2@example.org>\r\n"
    raw = write_loop_mark(["ab"], "c" * 32) + thread + INVOICE
    result = scan(raw, MAILBOX)

    assert result.summary == Summary(
        subject="Invoice 12",
        sender=Address("Accounts", "accounts@example.org"),
        to=(Address("", MAILBOX),),
        message_id="12@example.org",
        references=("1@example.org", "2@example.org"),
        sent_at=datetime(2027, 1, 5, 9, tzinfo=UTC),
        addresses=("accounts@example.org", MAILBOX),
    )
    files = [(one.name, one.size, result.packed.blobs[one.blob]) for one in result.attachments]
    assert files == [("a.pdf", 4, b"%PDF"), ("empty", 0, b"")]
    assert (result.sha256, result.size) == (sha256(raw).digest(), len(raw))
    assert [claim.key for claim in result.forward_claims] == ["c" * 32]
    assert (result.anonymous, result.problem) == (False, None)


def test_long_trace_lines_and_a_bom_do_not_hide_the_header():
    trace = b"Received: " + b"x" * 90_000 + b"\r\nARC-Seal: " + b"y" * 90_000 + b"\r\n"
    for raw in (trace + INVOICE, b"\xef\xbb\xbf" + INVOICE):
        result = scan(raw, MAILBOX)
        assert result.code == scan(INVOICE, MAILBOX).code
        assert packing.unpack(result.packed) == raw


def test_the_summary_is_bounded_and_a_long_name_keeps_its_extension():
    head = b"Message-ID: <%b>\nSubject: %b\nTo: %b\nReferences: %b\n" % (
        "😀".encode() * 5000,
        b"s" * 50_000,
        b"a@example.org," * 5000,
        b"".join(b"<%d@x>" % number for number in range(500)),
    )
    result = scan(head + attachment("n" * 5000 + ".exe", b"MZ"), MAILBOX)
    summary, name = result.summary, result.attachments[0].name

    assert len(summary.message_id.encode()) <= 2000
    assert (len(summary.subject), len(summary.to), len(summary.references)) == (2000, 1000, 100)
    assert (summary.references[0], summary.references[-1]) == ("0@x", "499@x")
    assert (len(name), name[-4:]) == (500, ".exe")


@pytest.mark.parametrize(
    ("build", "allowed", "reason"),
    [
        (nested, parts.MAX_DEPTH, "nested more than 100 deep"),
        (lambda n: HEAD + multipart(*[b"\r\nx"] * n), parts.MAX_PARTS - 1, "10,000 parts"),
        (lambda n: HEAD + b"X: " + b"x" * (n << 19) + b"\r\n\r\n", 1, "a header of more than"),
        (lambda n: HEAD + multipart(*[b"X: " + b"x" * 10**6] * n), 8, "headers add up"),
    ],
)
def test_past_a_limit_a_message_is_kept_whole_under_the_same_code(build, allowed, reason):
    raw = build(allowed + 1)
    within, past = scan(build(allowed), MAILBOX), scan(raw, MAILBOX)

    assert within.problem is None
    assert reason in past.problem
    assert (past.code, past.summary, past.packed) == (within.code, within.summary, Packed(raw))
    assert parts.parse(raw).broken


def test_an_opaque_scan_keeps_the_code_and_a_storable_reason():
    result = opaque(INVOICE, MAILBOX, "it crashed\0\ud800")
    assert (result.code, result.packed) == (scan(INVOICE, MAILBOX).code, Packed(INVOICE))
    assert result.problem == "it crashed\ufffd\ufffd"
    assert result.content != opaque(INVOICE.replace(b"Hello", b"Bye"), MAILBOX, "x").content


@pytest.mark.parametrize(("module", "step"), [(identity, "content_digest"), (parts, "Headers")])
def test_a_fault_in_reading_does_not_keep_a_message_out(monkeypatch, module, step):
    monkeypatch.setattr(module, step, lambda *_: 1 / 0)
    result = scan(INVOICE, MAILBOX)
    assert "ZeroDivisionError" in result.problem
    assert result.packed == Packed(INVOICE)


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable", "8bit"])
def test_a_scan_takes_little_more_memory_than_the_message(encoding):
    data = b"A line of a very long report.\r\n" * 300_000
    raw = HEAD + multipart(leaf(b"Hello"), leaf(data, "text/plain", encoding, "report.txt"))
    tracemalloc.start()
    try:
        result = scan(raw, MAILBOX)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.attachments[0].size == len(data)
    assert peak < 1.4 * len(raw)


@pytest.mark.parametrize(
    "field",
    [
        b"To: Jean [mailto:jean@acme.example]",
        b"To: =?utf-8?q?Jean_=3Cjean=40acme=2Eexample=3E?=",
        b'Bcc: "Jean"@ACME.example.',
        b"Resent-To: Team: jean@acme.example, roux@acme.example;",
    ],
)
def test_addresses_include_malformed_values(field):
    assert "jean@acme.example" in scan(field + b"\r\n\r\n", MAILBOX).summary.addresses


def test_addresses_exclude_display_name_that_imitates_address():
    raw = b'From: "jean@acme.example" <other@example.com>\r\n\r\n'
    assert scan(raw, MAILBOX).summary.addresses == ("other@example.com",)
