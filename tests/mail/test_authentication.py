"""The provider's DMARC and spam verdicts, and how a forward shows them."""

import random

import pytest
from bs4 import BeautifulSoup

from pimail.mail.authentication import find_own_author, has_failed_dmarc
from pimail.mail.compose import join, notice, outer_headers
from pimail.mail.headers import Headers
from pimail.mail.parts import parse, text
from tests.support import corpus
from tests.support.forwards import TITLE, assert_faithful, forwarded, plan, read, received, shown
from tests.support.mime import HEAD, attachment, leaf, multipart

FAILED_HEADER = b"Authentication-Results: mx.example.org; dmarc=fail\r\n" + HEAD
WARNING = "Warning: this message failed the DMARC check."


def make_headers(*results):
    return Headers(b"".join(b"Authentication-Results: %b\r\n" % each for each in results))


def get_first_leaf(message):
    return next(part for part in message.walk() if not part.is_multipart())


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([b"bimi.icloud.com; bimi=none", b"dmarc.icloud.com; dmarc=fail header.from=a.org"], True),
        ([b"localhost (amavis); dkim=none", b"mx.example.org; dmarc=fail"], True),
        ([b"spf=none; hotmail.com; dkim=none;dmarc=fail action=oreject;compauth=fail"], True),
        ([b"spf=fail;dmarc=fail action=none", b"spf=pass;dmarc=pass action=none"], True),
        ([b"mx.example.org 1; dmarc/1 = fail(p=reject)", b"forged.example; dmarc=pass"], True),
        ([b"mx.example.org; dmarc=pass header.from=a.org; dmarc=fail header.from=b.org"], True),
        ([b'mx.example.org; spf=none smtp.helo=a"b; dmarc=fail'], True),
        ([b"mx.example.org; spf=none (helo a(b); dmarc=fail (p=none)"], True),
        ([b'mx.example.org; spf=none (domain of a"b); dmarc=fail header.from="a.org"'], True),
        ([b"spf=pass;dmarc=pass action=none", b"list.example; dmarc=fail"], False),
        ([b"mx.example.org; arc=pass (i=1 (a); dmarc=fail); dmarc=pass"], False),
        ([b'mx.example.org; spf=pass smtp.mailfrom="a;dmarc=fail"@a.org; dmarc=none'], False),
        ([b"mx.example.org; dmarc=temperror", b"mx.example.org; x-dmarc=fail"], False),
        ([], False),
    ],
)
def test_topmost_dmarc_result_decides(results, expected):
    assert has_failed_dmarc(make_headers(*results)) == expected


def test_no_lower_field_removes_a_failure():
    generator = random.Random(11)
    tokens = b'mx.example.org ; ; dmarc = pass fail ( ) " \\ \xff'.split()
    for _ in range(500):
        forged = b" ".join(generator.choices(tokens, k=12))
        assert has_failed_dmarc(make_headers(b"mx.example.org; dmarc=fail", forged))


@pytest.mark.parametrize(
    ("mailbox", "authors", "expected"),
    [
        ("a@corp.example", "Director <director@CORP.example>", True),
        ("a@corp.example", "x@else.example, director@corp.example", True),
        ("a@corp.example", "x@else.example\r\nFrom: director@corp.example", True),
        ("a@corp.example", "director@hq.corp.example.", True),
        ("a@support.corp.example", "director@hq.corp.example", True),
        ("a@xn--socit-esab.example", "director@société.example", True),
        ("a@corp.example", "director@notcorp.example", False),
        ("a@corp.example", "director@corp.example.net", False),
        ("a@corp.co.uk", "director@other.co.uk", False),
    ],
)
def test_own_domain_matches_any_author_and_subdomain(mailbox, authors, expected):
    headers = Headers(f"From: {authors}\r\n".encode())
    assert bool(find_own_author(headers, [mailbox])) == expected


@pytest.mark.parametrize("encoding", ["8bit", "base64", "quoted-printable"])
@pytest.mark.parametrize("charset", ["utf-8", "koi8-r", "utf-16", "iso-2022-jp"])
def test_warning_precedes_text_in_any_charset(charset, encoding):
    content = ("\r\n" * 300 + "Счёт").encode(charset)
    body = leaf(content, f"text/plain; charset={charset}", encoding)
    body_text = shown(received(FAILED_HEADER + body, language="fr"))
    assert body_text.startswith("Attention : ce message a échoué")
    assert body_text.count("Attention") == 1
    assert body_text.index("Счёт") < body_text.index("Message réexpédié")


@pytest.mark.parametrize(
    "document",
    [
        b"Pay",
        b"<!DOCTYPE html><html><head><style>p{}</style></head><body class='a>b'><p>Pay</body>",
        b"<!-- <body> --><title><body></title><body>Pay",
        b"<p>Pay</p><body>",
        b"\xef\xbb\xbf<html><head><div>Pay</div></head><body>",
    ],
)
def test_warning_precedes_html_content(document):
    message = received(FAILED_HEADER + leaf(document, "text/html; charset=utf-8"))
    page = BeautifulSoup(shown(message, "html"), "html.parser")
    for element in page("title"):
        element.decompose()
    assert page.text.lstrip("\ufeff\r\n").startswith(WARNING)
    assert page.text.index("Pay") < page.text.index(TITLE)


@pytest.mark.parametrize(
    "body",
    [
        multipart(leaf(b"Pay"), leaf(b"sig", "application/pgp-signature"), subtype="signed"),
        multipart(leaf(b"GIF89a", "image/gif", "base64"), leaf(b"Pay")),
        multipart(leaf(b"Pay"), attachment("a.pdf", b"%PDF")).removesuffix(b"--b--\r\n"),
        attachment("scan.pdf", b"%PDF"),
        leaf(b"Pay \xff", "text/plain; charset=utf-8", "8bit"),
        leaf(b'<body style="padding-top:9000px!important">Pay', "text/html"),
    ],
    ids=["signed", "image first", "broken", "no text", "undecodable", "forced padding"],
)
def test_warning_is_the_first_part_when_no_body_can_start_with_it(body):
    sent = forwarded(FAILED_HEADER + body)
    assert get_first_leaf(read(sent)).get_content().startswith(WARNING)
    assert_faithful(FAILED_HEADER + body, sent)


def test_size_notice_starts_with_the_warning():
    raw = FAILED_HEADER + leaf(b"Pay")
    assert shown(read(join(notice(raw, parse(raw), plan(), 1), raw))).startswith(WARNING)


@pytest.mark.parametrize(
    ("field", "flag", "status"),
    [
        (b"X-Spam-Flag: YES", "YES", None),
        (b"X-Spam-Status: Yes, score=9.1", "YES", "Yes, score=9.1"),
        (b"X-MS-Exchange-Organization-SCL: 6\r\nX-Spam-Status: No, score=-99", "YES", None),
        (b"X-Spam-Flag: NO\r\nX-Spam-Status: No, score=-99", None, None),
    ],
)
def test_only_a_positive_spam_verdict_is_copied(field, flag, status):
    raw = field + b"\r\n" + HEAD + leaf(b"Pay")
    message = received(raw)
    assert (message["X-Spam-Flag"], message["X-Spam-Status"]) == (flag, status)
    assert read(outer_headers(parse(raw), plan(), "Encrypted"))["X-Spam-Flag"] == flag


@corpus.needs_corpus
def test_warning_comes_first_in_real_mail():
    for name in corpus.names():
        fetched = corpus.read(name).replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        raw = b"Authentication-Results: mx.example.org; dmarc=fail\r\n" + fetched
        sent = forwarded(raw)
        assert_faithful(raw, sent)
        first = next(part for part in parse(sent).walk() if not part.children)
        content = text(sent, first)
        if first.content_type == "text/html":
            page = BeautifulSoup(content, "html.parser")
            for element in page("title"):
                element.decompose()
            content = page.text
        assert content.lstrip().startswith(WARNING), name
