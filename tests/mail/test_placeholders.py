import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pimail.mail.placeholders import has_truncated_structure, is_placeholder, is_undersized
from tests.support.placeholders import EXCHANGE_PLACEHOLDER, EXCHANGE_SUBJECT
from tests.support.samples import letter

MULTIPART = letter(attachments={"plan.bin": bytes(range(256))})


@pytest.mark.parametrize(
    "subject",
    [
        "Retrieval using the IMAP4 protocol failed for the following\r\n message: 20004",
        "=?utf-8?Q?=C3=89chec_du_protocole_IMAP4?= : 7",
        "Fehler mit dem IMAP4-Protokoll: 7",
    ],
)
@pytest.mark.parametrize("line_ending", [b"\r\n", b"\n"])
def test_placeholder_is_detected_in_any_language_and_folding(subject, line_ending):
    raw = EXCHANGE_PLACEHOLDER.replace(EXCHANGE_SUBJECT.encode(), subject.encode())
    assert is_placeholder(raw.replace(b"\r\n", line_ending))


@pytest.mark.parametrize(
    "raw",
    [
        b"Received: by mx.example.org\r\n" + EXCHANGE_PLACEHOLDER,
        b"Message-ID: <1@example.org>\r\n" + EXCHANGE_PLACEHOLDER,
        EXCHANGE_PLACEHOLDER.replace(b"From: ", b"From: ann@example.org\r\nX-Mailer: "),
        EXCHANGE_PLACEHOLDER.replace(EXCHANGE_SUBJECT.encode(), b"Your mailbox is full"),
        b"Subject: What is this?\r\n\r\n" + EXCHANGE_PLACEHOLDER,
    ],
)
def test_similar_message_is_not_a_placeholder(raw):
    assert not is_placeholder(raw)


@settings(deadline=None, database=None, derandomize=True)
@given(st.integers(1, len(MULTIPART.rstrip()) - 1))
def test_every_prefix_of_a_multipart_message_is_truncated(length):
    assert is_undersized(MULTIPART[:length], len(MULTIPART))
    assert has_truncated_structure(MULTIPART[:length])


def test_whole_message_with_lf_line_endings_is_not_truncated():
    raw = MULTIPART.replace(b"\r\n", b"\n")
    assert not is_undersized(raw, len(MULTIPART))
    assert not has_truncated_structure(raw)
