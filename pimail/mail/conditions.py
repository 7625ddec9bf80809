"""The conditions that a rule may set. Each turns a TOML value into a test on a message's facts.

A value that is wrong, or that could never match, raises ValueError with what to write instead.
"""

import math
import re
from collections.abc import Callable, Iterable
from enum import IntEnum

from pimail.mail import patterns
from pimail.mail.facts import Facts
from pimail.mail.patterns import Pattern, containing, fold, wildcard


class Match(IntEnum):
    """The result of a test. That of several tests together is their minimum."""

    NONE = 0
    AMBIGUOUS = 1  # its values disagree, as two authors can, or it could not be read completely
    SOME = 2  # some attachments match: enough for a condition, but not for an exception
    ALL = 3


Test = Callable[[Facts], Match]
Condition = Callable[[object], Test]

_SIZE = re.compile(r"(\d{1,12}(?:\.\d{1,6})?)\s*(?:([kmg])(i?))?(?:b|o|bytes?)?", re.IGNORECASE)
_FIELD_NAME = re.compile(r"[!-9;-~]+")
# Each hop or recipient adds one of these, so their values are expected to differ.
_REPEATED_FIELDS = frozenset(
    {"received", "delivered-to", "x-original-to", "envelope-to", "x-envelope-to", "to", "cc", "bcc"}
)


def _texts(
    read: Callable[[Facts], Iterable[bytes | None]],
    plain: Callable[[str], Pattern],
    if_mixed: Match = Match.ALL,
) -> Condition:
    """Match the texts that `read` returns. `if_mixed` is the result when only some match."""

    def condition(value: object) -> Test:
        expected = [_pattern(item, plain) for item in one_or_more(value)]

        def test(facts: Facts) -> Match:
            results = {_match_text(expected, text) for text in read(facts)}
            if Match.ALL in results and len(results) > 1:
                return if_mixed
            return max(results, default=Match.NONE)

        return test

    return condition


def _match_text(expected: Iterable[Pattern], text: bytes | None) -> Match:
    results = set() if text is None else {pattern(text) for pattern in expected}
    return (
        Match.AMBIGUOUS if None in results and True not in results else _to_match(True in results)
    )


def _to_match(is_true: bool) -> Match:
    return Match.ALL if is_true else Match.NONE


def _guard(
    is_complete: Callable[[Facts], bool], condition: Condition, if_matched: Match
) -> Condition:
    """Wrap `condition` for input that may be incomplete.

    The unread remainder might match too, so NONE becomes AMBIGUOUS. Other results are capped at
    `if_matched`.
    """

    def guarded_condition(value: object) -> Test:
        test = condition(value)

        def guarded_test(facts: Facts) -> Match:
            result = test(facts)
            return result if is_complete(facts) else max(min(result, if_matched), Match.AMBIGUOUS)

        return guarded_test

    return guarded_condition


def _guard_header(condition: Condition) -> Condition:
    return _guard(lambda facts: facts.is_header_complete, condition, Match.AMBIGUOUS)


def _match_addresses(*names: str, if_mixed: Match = Match.ALL) -> Condition:
    return _guard_header(_texts(lambda facts: facts.addresses(*names), _address, if_mixed))


def _match_attachments(
    read: Callable[[Facts], Iterable[bytes | None]], plain: Callable[[str], Pattern]
) -> Condition:
    condition = _texts(read, plain, Match.SOME)
    return _guard(lambda facts: facts.are_attachments_complete, condition, Match.SOME)


def _switch(read: Callable[[Facts], bool]) -> Condition:
    def condition(value: object) -> Test:
        if not isinstance(value, bool):
            raise ValueError("write true or false, without quotes")
        return lambda facts: _to_match(read(facts) == value)

    return _guard_header(condition)


def _header(value: object) -> Test:
    if not isinstance(value, dict) or not value:
        raise ValueError('name the field, as in header.X-Priority = "1"')
    tests = [_field(name, wanted) for name, wanted in value.items()]
    return lambda facts: min(test(facts) for test in tests)


def _field(name: str, value: object) -> Test:
    if not _FIELD_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a field's name, which has no space or colon")
    if isinstance(value, bool):
        return lambda facts: _to_match((name in facts.root.headers) == value)
    if_mixed = Match.ALL if name.lower() in _REPEATED_FIELDS else Match.AMBIGUOUS
    return _texts(lambda facts: facts.header(name), containing, if_mixed)(value)


def _larger_than(value: object) -> Test:
    limit = _size(value)
    return lambda facts: _to_match(len(facts.raw) > limit)


def _smaller_than(value: object) -> Test:
    limit = _size(value)
    return lambda facts: _to_match(len(facts.raw) < limit)


def _spam_score_above(value: object) -> Test:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError("write a number, without quotes")
    return lambda facts: _to_match(facts.spam_score is not None and facts.spam_score > value)


def one_or_more(value: object) -> list[object]:
    if value == []:
        raise ValueError("the list is empty")
    return value if isinstance(value, list) else [value]


def _pattern(value: object, plain: Callable[[str], Pattern]) -> Pattern:
    match value:
        case str() if not fold(value):
            raise ValueError("the text is empty")
        case str():
            return plain(value)
        case {"regex": str(expression), **others} if expression and not others:
            if "\b" in expression:
                raise ValueError(r"between double quotes \b is a backspace: use single quotes")
            try:
                return patterns.regex(expression)
            except ValueError as error:
                raise ValueError(f"bad pattern '{expression}': {error}") from None
    raise ValueError("""write "text", { regex = 'pattern' }, or a list of those""")


def _address(text: str) -> Pattern:
    """A whole address, never a display name or a part of a domain, which anyone can imitate."""
    text = text.strip()
    if not re.fullmatch(r"[^\s<>,;]*[@.*][^\s<>,;]*", text):
        raise ValueError(
            f"{text!r} is not one address or domain. Write several as a list; "
            "to match a person's name, use header.From"
        )
    local, _, domain = text.rpartition("@")
    ascii_domain = ".".join(map(_punycode, domain.split("."))).rstrip(".")
    return wildcard(f"{local or '*'}@{ascii_domain or '*'}")


def _punycode(label: str) -> str:
    import idna

    return label if label.isascii() else idna.encode(label, uts46=True).decode()


def _file_name(text: str) -> Pattern:
    text = text.strip()
    if text.isalnum() and len(text) <= len("docx"):
        raise ValueError(f'{text!r} would have to be the whole name. Write "*.{text}"')
    return wildcard("*" + text if text.startswith(".") else text)


def _media_type(text: str) -> Pattern:
    if "/" not in text and "*" not in text:
        raise ValueError(f'{text!r} is not a media type, such as "application/pdf" or "image/*"')
    return wildcard(text)


def _size(value: object) -> float:
    size = _SIZE.fullmatch(str(value).strip())
    if not size:
        raise ValueError('write a size, such as "500 kB" or "2.5 MB"')
    power = " kmg".index((size[2] or " ").lower())
    return float(size[1]) * math.pow(1024 if size[3] else 1000, power)


# Cheapest first, which is the order in which a rule tries them.
CONDITIONS: dict[str, Condition] = {
    "mailbox": _texts(lambda facts: [fold(facts.mailbox)], _address),
    "folder": _texts(lambda facts: map(fold, facts.folders), wildcard),
    "larger_than": _larger_than,
    "smaller_than": _smaller_than,
    "subject": _guard_header(
        _texts(lambda facts: facts.header("subject") or [b""], containing, Match.AMBIGUOUS)
    ),
    "header": _guard_header(_header),
    "from": _match_addresses("from", if_mixed=Match.AMBIGUOUS),
    "to": _match_addresses("to", "cc", "bcc"),
    "cc": _match_addresses("cc"),
    "reply_to": _match_addresses("reply-to", if_mixed=Match.AMBIGUOUS),
    "list": _switch(lambda facts: facts.signs.bulk),
    "automatic": _switch(lambda facts: facts.signs.automatic or facts.signs.generated),
    "spam": _switch(lambda facts: facts.signs.spam_flag),
    "spam_score_above": _spam_score_above,
    "attachment_name": _match_attachments(lambda facts: facts.attachment_names, _file_name),
    "attachment_type": _match_attachments(lambda facts: facts.attachment_types, _media_type),
    "body": _guard(
        lambda facts: facts.is_body_complete,
        _texts(lambda facts: [facts.body], containing),
        Match.ALL,
    ),
}
