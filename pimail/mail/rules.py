"""The user's filter: ordered rules, written in TOML. The first that matches a message decides.

Every mistake that can be seen in the file is refused as it is read, with its place.
"""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Literal, get_args

from msgspec import Struct, structs

from pimail.errors import UsageError
from pimail.mail import parts
from pimail.mail.conditions import CONDITIONS, Match, Test, one_or_more
from pimail.mail.facts import Facts
from pimail.mail.parts import Part
from pimail.mail.rule_values import check_value

Action = Literal["hold", "archive", "forward"]

ACTIONS: tuple[Action, ...] = get_args(Action)
RULE_KEYS = ("name", "action", "mapping", "unless", *CONDITIONS)

_RULE_HEADING = re.compile(r"^[ \t]*\[\[[ \t]*rule[ \t]*\]\]", re.MULTILINE)
_CURLY_QUOTE = re.compile(r"[=,\[]\s*[“”‘’«„]")


class Rule(Struct, frozen=True):
    name: str
    action: Action
    mappings: tuple[str, ...]  # by name, for "forward"
    conditions: Mapping[str, Test]  # all must hold
    exceptions: Mapping[str, Test]  # the rule is passed over when all of these hold
    place: str  # in the file, for errors

    def evaluate(self, facts: Facts) -> tuple[bool, str | None]:
        """Return whether the rule may apply, and the key that leaves this in doubt, if any."""
        ambiguous_key = None
        for key, test in self.conditions.items():
            if (match := test(facts)) is Match.NONE:
                return False, None
            if match is Match.AMBIGUOUS:
                ambiguous_key = key
        if not self.exceptions:
            return True, ambiguous_key
        match, key = min((test(facts), key) for key, test in self.exceptions.items())
        if match is Match.ALL:
            return False, None
        return True, ambiguous_key if match is Match.NONE else f"unless.{key}"

    def covers(self, mailbox: str) -> bool:
        """Whether any mail of this mailbox could match."""
        test = self.conditions.get("mailbox")
        return not test or test(Facts(b"", parts.parse(b""), mailbox, (), None)) is Match.ALL


def first_match(
    rules: Sequence[Rule],
    raw: bytes,
    root: Part,
    *,
    mailbox: str,
    folders: Sequence[str],
    spam_score: float | None,
    released: bool,
) -> Rule | None:
    """The rule that decides. `spam_score` is rspamd's; without it the provider's counts.

    A rule whose match is in doubt holds the message. After a release, only a "forward" rule
    applies in doubt.
    """
    if not rules:
        return None
    facts = Facts(raw, root, mailbox, folders, spam_score)
    for rule in rules:
        if released and rule.action == "hold":
            continue
        may_apply, ambiguous_key = rule.evaluate(facts)
        if may_apply and (not ambiguous_key or rule.action == "hold"):
            return rule
        if may_apply and not released:
            name = f"{rule.name} ({ambiguous_key}: only some values match, or not all were read)"
            return structs.replace(rule, name=name, action="hold", mappings=())
        if may_apply and rule.action == "forward":
            return rule
    return None


def for_mailbox(rules: Sequence[Rule], mappings: Collection[str]) -> tuple[Rule, ...]:
    """The rules for a mailbox that has these mappings.

    A rule whose mapping is gone holds its mail, which is then neither lost nor sent to the others.
    """

    def adapt(rule: Rule) -> Rule:
        if missing := [name for name in rule.mappings if name not in mappings]:
            name = f"{rule.name} (there is no mapping {missing[0]} to forward by)"
            return structs.replace(rule, name=name, action="hold", mappings=())
        return rule

    return tuple(map(adapt, rules))


@lru_cache(maxsize=4)
def parse_rules(text: str, strict: bool = False) -> tuple[Rule, ...]:
    """Parse a rule file. `strict` adds the checks of rule_values, for a file not yet stored."""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not valid TOML: {_describe_toml_error(error, text)}") from error
    tables = document.pop("rule", [])
    if document or not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
        key = next(iter(document), "rule")
        line = _line_of(key, text, 0, len(text))
        raise UsageError(f"line {line}: {key}: begin each rule with the line [[rule]]")
    starts = [heading.start() for heading in _RULE_HEADING.finditer(text)]
    if len(starts) == len(tables):
        spans = list(zip(starts, [*starts[1:], len(text)], strict=False))
    else:  # written as an inline array
        spans = [(0, len(text))] * len(tables)
    return tuple(
        _RuleReader(text, span, number, table, strict).read()
        for number, (span, table) in enumerate(zip(spans, tables, strict=True), 1)
    )


class _RuleReader(Struct, frozen=True):
    text: str
    span: tuple[int, int]
    number: int
    table: dict[str, object]
    strict: bool

    def read(self) -> Rule:
        conditions = self._tests(self.table, RULE_KEYS)
        with self._at("name"):
            name = self.table.get("name", f"rule {self.number}")
            if not isinstance(name, str) or not name.strip():
                raise ValueError("write it as text between quotes")
        with self._at("unless"):
            unless = self.table.get("unless", {})
            if not isinstance(unless, dict):
                raise ValueError('name a condition, as in unless.from = "example.org"')
        exceptions = self._tests(unless, CONDITIONS)
        action = self._action()
        place = self._place("mapping")
        return Rule(name.strip(), action, self._mappings(action), conditions, exceptions, place)

    def _tests(self, table: dict[str, object], allowed: Collection[str]) -> dict[str, Test]:
        for key in table:
            if key not in allowed:
                raise UsageError(f"{self._place(key)}: unknown key {key!r}. {hint(key, allowed)}")
        tests = {}
        for key in filter(table.__contains__, CONDITIONS):
            with self._at(key):
                tests[key] = CONDITIONS[key](table[key])
                if self.strict:
                    check_value(key, table[key])
        return tests

    def _action(self) -> Action:
        with self._at("action"):
            for action in ACTIONS:
                if action == str(self.table.get("action")).strip().lower():
                    return action
            raise ValueError('write action = "hold", "archive" or "forward"')

    def _mappings(self, action: Action) -> tuple[str, ...]:
        with self._at("mapping"):
            if action != "forward":
                if "mapping" in self.table:
                    raise ValueError('it goes only with action = "forward"')
                return ()
            names = one_or_more(self.table.get("mapping"))
            if not all(isinstance(name, str) for name in names):
                raise ValueError('say by which one to forward, as in mapping = "accounting"')
            return tuple(dict.fromkeys(str(name).strip() for name in names))

    @contextmanager
    def _at(self, key: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise UsageError(f"{self._place(key)}: {key}: {error}") from error

    def _place(self, key: str) -> str:
        name = f' ("{self.table["name"]}")' if "name" in self.table else ""
        return f"line {_line_of(key, self.text, *self.span)}, rule {self.number}{name}"


def _describe_toml_error(error: Exception, text: str) -> str:
    """Add the offending line to `error`, escaped so that a no-break space or a CR is visible."""
    position = re.search(r"at line (\d+)", str(error))
    lines = text.rstrip().split("\n")
    line = lines[min(int(position[1]), len(lines)) - 1 if position else -1].strip("\r")
    remedy = '. Use straight quotes (") around values' if _CURLY_QUOTE.search(line) else ""
    return f"{error}: {line[:80]!r}{remedy}"


def hint(word: str, known: Collection[str]) -> str:
    """What to write instead of a word that is not known."""
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}"


def _line_of(key: str, text: str, start: int, end: int) -> int:
    """The line of a key's first use in text[start:end], else of `start`. tomllib keeps none."""
    use = re.compile(
        rf"""^[^#\n]*?(?<![\w-])["']?{re.escape(key)}["']?[ \t]*[=.\]]""", re.MULTILINE
    )
    found = use.search(text, start, end)
    return text.count("\n", 0, found.start() if found else start) + 1
