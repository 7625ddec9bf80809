"""An extra, malformed or unreadable value neither exempts a message nor routes it."""

from base64 import encodebytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pimail.errors import UsageError
from pimail.mail import parts
from pimail.mail.headers import MAX_VALUE
from pimail.mail.patterns import MAX_REGEX_TEXT
from pimail.mail.rules import first_match, parse_rules
from tests.support.mime import HEAD, leaf, multipart
from tests.support.samples import MAILBOX, letter

TRUSTED, OTHER = "it@corp.example", "mallory@else.example"
MIXED_FIELDS = [
    f"NAME: {OTHER}, {TRUSTED}",
    f"NAME: {TRUSTED}, {OTHER}",
    f"NAME: {TRUSTED}\r\nNAME: {OTHER}",
    f"NAME: {TRUSTED}\r\nNAME:",
    f"NAME: Staff: {TRUSTED}, {OTHER};",
    f"NAME: {OTHER} {TRUSTED}",
    f"NAME: <{OTHER}, {TRUSTED}>",
    f"NAME: <{OTHER}@corp.example>",
    f"NAME: {TRUSTED}, Mallory",
    f"NAME: {TRUSTED},{' ' * MAX_VALUE}{OTHER}",
]


def make_message(header):
    return f"{header}\r\n\r\nBody\r\n".encode()


def get_action(action, conditions, raw, released=False):
    mapping = 'mapping = "accounting"' if action == "forward" else ""
    rules = parse_rules(f'[[rule]]\naction = "{action}"\n{mapping}\n{conditions}')
    context = {"mailbox": MAILBOX, "folders": ["INBOX"], "spam_score": None, "released": released}
    rule = first_match(rules, raw, parts.parse(raw), **context)
    return rule and rule.action


def wrap_in_base64(raw, depth):
    for _ in range(depth):
        header = b"Content-Type: message/rfc822\r\nContent-Transfer-Encoding: base64\r\n\r\n"
        raw = header + encodebytes(raw)
    return raw


@pytest.mark.parametrize("field", MIXED_FIELDS, ids=range(len(MIXED_FIELDS)))
@pytest.mark.parametrize(("key", "name"), [("from", "From"), ("reply_to", "Reply-To")])
def test_mixed_addresses_are_held_by_every_kind_of_rule(key, name, field):
    raw = make_message(field.replace("NAME", name))
    for action in ("hold", "archive", "forward"):
        assert get_action(action, f'unless.{key} = "corp.example"', raw) == "hold"
        assert get_action(action, f'{key} = "corp.example"', raw) == "hold"


@pytest.mark.parametrize(
    ("header", "is_exempt"),
    [
        (f"From: {TRUSTED}, Help <help@CORP.example.>", True),
        (f"From: Staff: {TRUSTED};", True),
        (f"From: Doe, Jane <{TRUSTED}>", True),
        ('From: "help desk"@corp.example', True),
        ("From: it@córp.example", False),
        ("From: it@corp\u2066.example", False),
        (f'From: "{TRUSTED}" <{OTHER}>', False),
        ("From: corp.example", False),
        ("From: Staff:;", False),
        ("Subject: No author", False),
    ],
)
def test_exemption_needs_an_author_in_exactly_that_domain(header, is_exempt):
    action = get_action("hold", 'unless.from = "corp.example"', make_message(header))
    assert action == (None if is_exempt else "hold")


@pytest.mark.parametrize("author", ['"mallory"@else.example', "mallory@ELSE.example."])
def test_other_spelling_of_an_address_does_not_avoid_a_hold(author):
    assert get_action("hold", f'from = "{OTHER}"', make_message(f"From: {author}")) == "hold"


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from([TRUSTED, OTHER]), min_size=1), min_size=1))
def test_exemption_applies_exactly_when_every_author_matches(fields):
    raw = make_message("\r\n".join(f"From: {', '.join(authors)}" for authors in fields))
    is_exempt = get_action("hold", 'unless.from = "corp.example"', raw) is None
    assert is_exempt == all(OTHER not in authors for authors in fields)


def test_released_ambiguous_message_is_routed_but_never_suppressed():
    raw, condition = make_message(f"From: {TRUSTED}, {OTHER}"), 'from = "corp.example"'
    assert get_action("forward", condition, raw, released=True) == "forward"
    assert get_action("archive", condition, raw, released=True) is None


def test_second_field_does_not_exempt_unless_such_fields_repeat():
    results = make_message(
        "Authentication-Results: dmarc=fail\r\nAuthentication-Results: dmarc=pass"
    )
    assert get_action("hold", 'unless.header.Authentication-Results = "dmarc=pass"', results)
    assert (
        get_action("archive", 'subject = "a"', make_message("Subject: a\r\nSubject: b")) == "hold"
    )
    hops = make_message(f"Received: by a\r\nReceived: by b\r\nTo: {TRUSTED}, {OTHER}")
    assert get_action("forward", f'header.Received = "by b"\nto = "{TRUSTED}"', hops) == "forward"


def test_one_attachment_meets_a_condition_but_an_exemption_needs_all():
    exemption = 'attachment_name = "*"\nunless.attachment_name = "*.pdf"'
    mixed = letter(attachments={"a.pdf": b"%PDF", "b.exe": b"MZ"})
    unnamed = HEAD + multipart(leaf(b"%PDF", "application/pdf", name="a.pdf"), leaf(b"MZ", "a/b"))
    assert get_action("hold", exemption, letter(attachments={"a.pdf": b"%PDF"})) is None
    assert get_action("hold", exemption, mixed) == "hold"
    assert get_action("hold", exemption, unnamed) == "hold"
    assert get_action("hold", 'unless.attachment_type = "application/pdf"', unnamed) == "hold"
    assert get_action("forward", 'attachment_name = "*.pdf"', mixed) == "forward"


PROGRAM = letter(attachments={"setup.exe": b"MZ"})
HIDDEN_PROGRAMS = {
    "eml file": letter(attachments={"note.eml": PROGRAM}),
    "five levels": wrap_in_base64(PROGRAM, 5),
    "past the depth limit": wrap_in_base64(PROGRAM, 10),
    "second inner name": wrap_in_base64(leaf(b"MZ", "image/png; name=a.exe", name="a.png"), 1),
    "second field": make_message(
        "Content-Disposition: attachment; filename=a.txt\r\n"
        "Content-Disposition: attachment; filename=a.exe"
    ),
    "fragment": make_message("Content-Type: message/partial; id=a; number=2"),
}


@pytest.mark.parametrize("shape", HIDDEN_PROGRAMS)
def test_hidden_attachment_does_not_avoid_a_hold(shape):
    assert get_action("hold", 'attachment_name = "*.exe"', HIDDEN_PROGRAMS[shape]) == "hold"


def test_harmless_nested_message_is_not_held():
    assert get_action("hold", 'attachment_name = "*.exe"', wrap_in_base64(letter(), 5)) is None


def test_text_past_the_regex_limit_neither_avoids_a_hold_nor_exempts():
    raw = HEAD + leaf(b"start " + b"a" * MAX_REGEX_TEXT + b" secret")
    assert get_action("hold", "body = { regex = 'secret' }", raw) == "hold"
    assert get_action("hold", "unless.body = { regex = 'a$' }", raw) == "hold"
    assert get_action("archive", "body = { regex = '^start' }", raw) == "archive"
    assert get_action("hold", 'body = "absent"', raw) is None


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ('attachment_name = "*.exe, *.bat"', "write a list"),
        ('attachment_name = [".exe .bat"]', "write a list"),
        ('attachment_type = "*.exe"', "use attachment_name"),
        ('attachment_type = "image/png; image/gif"', "write a list"),
        ('unless.from = "mailto:a@example.org"', "without mailto:"),
        ('from = ".example.org"', "subdomains"),
        ('subject = "*facture*"', "no wildcard"),
    ],
)
def test_value_that_would_not_match_is_refused_at_load_and_tolerated_once_stored(line, remedy):
    text = f'[[rule]]\naction = "hold"\n{line}'
    with pytest.raises(UsageError, match=f"line 3, rule 1: .*{remedy}"):
        parse_rules(text, strict=True)
    assert len(parse_rules(text)) == 1


def test_literal_punctuation_is_accepted():
    values = 'subject = ["***SPAM***", "*"]\nattachment_name = "Doe, J. report*.pdf"'
    assert parse_rules(f'[[rule]]\naction = "hold"\n{values}', strict=True)


@pytest.mark.parametrize(
    ("line", "cause"), [("action = “hold”", "straight quotes"), ('action =\xa0"hold"', r"=\\xa0")]
)
def test_toml_error_shows_the_character_that_a_word_processor_substituted(line, cause):
    with pytest.raises(UsageError, match=f"line 2.*{cause}"):
        parse_rules(f"[[rule]]\n{line}\n")


def test_empty_html_comment_does_not_hide_the_text_after_it():
    assert get_action("hold", 'body = "secret"', letter(html="<!-->secret")) == "hold"
