"""The query parser and the command-line arguments: the meant tree, or an error with the cause."""

import re
import shlex
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pimail.errors import UsageError
from pimail.mail.literal_patterns import build_literal_pattern
from pimail.mail.query import MatchPurpose, parse_query
from pimail.mail.query_arguments import build_query_text
from pimail.mail.query_description import describe_query
from pimail.mail.query_format import format_query
from pimail.mail.query_tree import (
    AddressTerm,
    AllOf,
    AnyOf,
    Fact,
    Not,
    Words,
    combine_terms,
    has_selecting_term,
)

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def build_from_shell(command_line, **options):
    return build_query_text(shlex.split(command_line), {"apply", "json"}, **options)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ('from:"Jean Martin"', 'from:"Jean Martin"'),
        ('a -from:"Jean Martin"', 'a -from:"Jean Martin"'),
        ('\\(from:"Jean Martin" OR to:"Jean Martin"\\)', 'from:"Jean Martin" OR to:"Jean Martin"'),
        ("from:“Jean Martin”", 'from:"Jean Martin"'),
        ("from:«\u202fJean Martin\u202f»", 'from:"Jean Martin"'),
        ("from:「Jean Martin」", 'from:"Jean Martin"'),
        ("from:″Jean Martin″", 'from:"Jean Martin"'),
        ("「会議」の件", "「会議」の件"),
        ("from:Jean\xa0Martin", 'from:"Jean Martin"'),
        ('from:"Jean Mar*"', 'from:"Jean Mar"*'),
        ('from:"Doe, Jane"', 'from:"Doe, Jane"'),
        ('subject:"Re: Invoice (copy) - March"', 'subject:"Re: Invoice (copy) - March"'),
        ('subject:"to be or not to be"', 'subject:"to be or not to be"'),
        ('filename:"scan(1).pdf"', 'filename:"scan(1).pdf"'),
        ('folder:"Sent Items"', 'folder:"Sent Items"'),
        ('"purchase order" from:acme', '"purchase order" from:acme'),
        ('from:acme -"purchase order"', 'from:acme -"purchase order"'),
        ("‘purchase order’", '"purchase order"'),
        ("‘l’été indien’", '"l’été indien"'),
        ("'facture from:acme after:2024'", "facture from:acme after:2024-01-01"),
        ("'from:\"Jean Martin\" -draft'", 'from:"Jean Martin" -draft'),
        ("'from:a@x.org invoice'", "from:a@x.org invoice"),
        ("'from:a OR to:a'", "from:a OR to:a"),
        ("'subject:lease -draft'", "subject:lease -draft"),
        ("'after:2024 invoice'", "after:2024-01-01 invoice"),
        ("'(a b)' OR c", "(a b) OR c"),
        ("a -draft -cv NOT y", "a -draft -cv -y"),
        ("a \u2212draft", "a -draft"),
        ("larger:5 Mo", "larger:5M"),
        ("'larger:5\u202fMo' smaller:1,5 GB", "larger:5M smaller:1500M"),
        ("larger:2 mégaoctets", "larger:2M"),
        ("larger:1KiB 42", "larger:1024B 42"),
        ("after:2024\u201303\u201131", "after:2024-03-31"),
        ("ｆｒｏｍ：ａ＠ｘ．ｏｒｇ", "from:a@x.org"),
        ("\u200efrom:\u202aa@x.org\u200b\u202c", "from:a@x.org"),
        ('from:"Doe, Jane <A@x.org>"', "from:a@x.org"),
        ('from:"<a@x.org>;"', "from:a@x.org"),
        ("from:mailto:a@x.org", "from:a@x.org"),
        ("\"from:'a@x.org'\"", "from:a@x.org"),
        ("from:‘a@x.org’", "from:a@x.org"),
        ('"from:o\'brien@x.org"', "from:o'brien@x.org"),
        ("'from:*@x.org'", "from:@x.org"),
        ("from:ann@", "from:ann@*"),
        ("with:Bücher.Example.", "with:@xn--bcher-kva.example"),
        ("'with:*.x.org'", "with:@x.org"),
        ("ann@x.org.", "ann@x.org"),
        ("'12 13' 14,", "12 13 14"),
        ("'(1042)'", "(1042)"),
    ],
)
def test_arguments_give_the_meant_query(command_line, expected, strict):
    assert build_from_shell(command_line, strict=strict) == expected


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        *((f"a {o}", "unknown option") for o in ("-y", "-f", "-n", "-rf", "-yes", "-dry-run")),
        ("a -apply", "Did you mean --apply"),
        ("'a\xa0-y'", "unknown option"),
        ("a —apply", "long dash"),
        ("a –apply", "long dash"),
        ("'a\xa0--apply'", "neither an option"),
        ("a \u2010\u2010apply", "neither an option"),
        *((f"from:a {word} from:b", "Write OR") for word in ("or", "Or", "OU", "ou", "'|'")),
        ("'from:a or b'", "one phrase or several terms"),
        ("from:a and from:b", "Write AND"),
        ("from:a not draft", "Write NOT"),
        ("a SAUF b", "Write NOT"),
        ("'!draft'", "no operator"),
        ("from: x", "no space after the colon"),
        ("'from: x'", "no space after the colon"),
        ("from\xa0: x", "no space around the colon"),
        ("from=a@x.org", "contains a field name"),
        ("from:a,from:b", "contains a field name"),
        ("'from:a; b'", "list"),
        ("'from:a;' b", "list"),
        ("from:a@x.org, b@x.org", "list"),
        ("from:a@x.org,b@x.org", "list"),
        ("'from:A <a@x.org>, B <b@x.org>'", "list"),
        ("a@x.org, b@x.org", "list"),
        *((f"with:a@x.org{s} with:b@x.org", "list") for s in (",", "';'", " /", " +", " '&'")),
        ("'with:a@x.org, with:b@x.org'", "list"),
        ('from:"Jean Martin", from:Paul', "list"),
        ("subject:a , subject:b", "list"),
        ("a@x.org, to:b@x.org", "list"),
        ("from:a@x.org from:b@x.org", "both authors"),
        ("after:2024 before:2024", "after:2024 before:2025"),
        ("before:2020 a after:2024", "after:2020 before:2025"),
        ("after:2024 -after:2023", "never match"),
        ("after:2024 a OR before:2023", "never match"),
        ("a '-(after:2024 before:2024)'", "never match"),
        ("larger:5M smaller:1M", "never match"),
        ("id:2 id:3", "never match"),
        ("mailbox:a@x.org mailbox:b@x.org", "never match"),
        ("from:ann -from:ann", "never match"),
        ("'from:A <a@x.org> invoice'", "neither one address"),
        ("with:lemoine", "neither one address"),
        ("from:@", "neither one address"),
        ("reply-to:a@x.org", "no search field"),
        ("a '*'", "may only end a word"),
        ("'from:a *'", "may only end a word"),
        ("'from:Jean Martin OR from:Paul'", "one phrase or two terms"),
        ("'from:*'", "no letter"),
        ("larger:5 000", "could be one size"),
        ("larger:5 megs2", "could be one size"),
        ("larger:1,500k", "not a size"),
        ("before:2024 03 31", "could be one date"),
        ("before:2024-03-31 12:00", "could be one date"),
        ('subject:"DO NOT REPLY"', "one phrase or several terms"),
        ('subject:"Sale -20%"', "one phrase or several terms"),
        ("'from:a subject:b' OR from:c", "all of it or to one term"),
        ("“from:a OR from:b”", "a query or a phrase"),
        ("‘open", "do not pair up"),
        ("'' before:2020", "is empty"),
        ("caf\udce9", "encoding"),
    ],
)
def test_ambiguous_arguments_are_rejected_with_the_cause(command_line, cause):
    with pytest.raises(UsageError, match=cause):
        build_from_shell(command_line)


@pytest.mark.parametrize(
    ("command_line", "search_reading"),
    [
        ('"Jean Martin"', "Jean Martin"),
        ("'from:Jean Martin larger:1k'", "from:Jean Martin larger:1K"),
        ("from:a - draft", "from:a draft"),
        ("payment not received", "payment (not) received"),
        ('a subject:"Invoice -March"', "a subject:Invoice -March"),
    ],
)
def test_strict_mode_rejects_what_search_reads_widely(command_line, search_reading):
    assert build_from_shell(command_line) == search_reading
    with pytest.raises(UsageError):
        build_from_shell(command_line, strict=True)


@pytest.mark.parametrize(
    "command_line",
    [
        *("2-4", "'#2'", "2..4", "2 - 4", "'2;3'", "2 to 4", "1 5-7", "id 2", "n°2", "2 OR 3"),
        *("id:2 3", "Martin, Dupont", "Martin,Dupont", "x.org, y.org", "Martin / Dupont"),
    ],
)
def test_hold_rejects_id_notation_and_word_lists_that_search_accepts(command_line):
    assert build_from_shell(command_line)
    with pytest.raises(UsageError, match=r"could be message ids|looks like a list"):
        build_from_shell(command_line, takes_ids=True)


@pytest.mark.parametrize(
    "command_line",
    [
        *("2, 3", "'\"2-4\"'", "id:2 OR id:3", "FA-2024-117", "invoice 1,500", "'(1042)'"),
        *("with:a@x.org with:b@x.org", "with:a@x.org, OR with:b@x.org", "from:a@x.org from:@x.org"),
        *("from:a@x.org AND from:b@x.org", "before:2020 OR after:2024", "folder:A folder:B"),
        *("after:2024-03-31 before:2024-04-01", 'from:"Doe, Jane" subject:"Hello Ann," a'),
    ],
)
def test_hold_accepts_unambiguous_lists_and_ranges(command_line):
    assert build_from_shell(command_line, takes_ids=True) == build_from_shell(command_line)


def test_natural_language_query_drops_connectives():
    assert build_query_text(["car or bike"], ignore_connectives=True) == "car bike"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, False) for text in ("", "-a", "-a -b", "a OR -b", "-(a -b)", "folder:* -a")),
        *((text, True) for text in ("a -b", "a (b OR -c)", "-(a OR -b)", "(a -b) OR c")),
    ],
)
def test_has_selecting_term(text, expected):
    assert has_selecting_term(parse_query(text)) is expected


def test_description_shows_grouping_and_matching_rules():
    query = parse_query("from:a@x.org Martine OR with:x.org -draft before:2020")
    assert describe_query(query, MatchPurpose.DESTROY) == (
        'From has the address a@x.org AND [any text has exactly "Martine" OR any address header '
        'has an address at x.org or a subdomain] AND NOT [any text has "draft" in any form] AND '
        "dated before 2020-01-01; where a message's dates conflict, all of them must match"
    )


@pytest.mark.parametrize(
    ("term", "matching_texts", "other_texts"),
    [
        ("Martin", ["MARTIN,", "--Martin", "Mar\xadtin"], ["Saint-Martin", "Martin\xade"]),
        ("René", ["RENÉ", "Rene\u0301"], ["Rene", "Renée"]),
        ("Rene", ["rene\u200b."], ["René", "Rene\u0301"]),
        ("4471", ["n° 4471."], ["AB4471", "AB-4471", "4471.50", "2024/4471"]),
        ("FA-117", ["fa\u2011117", "ＦＡ-１１７"], ["FA117", "FA 117", "FA-117-2"]),
        ("C++", ["c++"], ["c"]),
        ('"Jean Martin"', ["Jean\r\n Martin"], ["Jean, Martin", "Marie-Jean Martin"]),
        ("ann@x.org", ["'ann@x.org'.", "mailto:Ann@X.org"], ["o'ann@x.org", "ann@x.org.uk"]),
        ("ann@bücher.example", ["ann@xn--bcher-kva.example"], ["ann@bucher.example"]),
    ],
)
def test_literal_pattern_matches_only_the_typed_text(term, matching_texts, other_texts):
    regex = re.compile(build_literal_pattern(parse_query(term)))
    assert [text for text in matching_texts + other_texts if regex.search(text)] == matching_texts


WORDS = st.sampled_from(["Jean", "été", "or", "not", "Mo", "12", "y", "o'brien", "FA-117", "会議"])
PHRASES = st.lists(WORDS | st.sampled_from(["OR", "-x", "(a)", "Re:"]), min_size=2, max_size=3).map(
    " ".join
)
FIELDS = st.sampled_from(["", "from", "to", "bcc", "subject", "filename"])
LEAVES = st.one_of(
    st.builds(Words, WORDS, FIELDS, st.booleans(), st.booleans()),
    st.builds(Words, PHRASES, FIELDS, st.just(True), st.booleans()),
    st.builds(
        AddressTerm,
        st.sampled_from(["from", "with"]),
        st.sampled_from(["", "ann+tag", "o'brien"]),
        st.sampled_from(["x.org", "xn--bcher-kva.example"]),
        st.booleans(),
    ),
    st.builds(Fact, st.just("folder"), PHRASES | st.just('5" disks*')),
    st.builds(Fact, st.just("after"), st.dates(date(1000, 1, 1), date(2999, 1, 1))),
    st.builds(Fact, st.sampled_from(["larger", "id"]), st.integers(0, 10**10)),
    st.sampled_from([Fact("is_held"), Fact("message_id", "a(b)@x")]),
)
TREES = st.recursive(
    LEAVES,
    lambda terms: (
        terms.filter(lambda term: not isinstance(term, Not)).map(Not)
        | st.builds(
            combine_terms, st.sampled_from([AllOf, AnyOf]), st.lists(terms, min_size=2, max_size=3)
        )
    ),
    max_leaves=6,
)
FRAGMENTS = [*" \xa0\u200e-–\"'‘’“”«»()*,;:@<>.", "  ", "from:", "larger:", "after:", "folder:"]
FRAGMENTS += ["with:", "id:", " OR ", " NOT ", " or ", "a", "b@x.org", "5", "2024", "Mo"]


@SEEDED
@given(TREES)
def test_formatted_tree_parses_to_the_same_tree(tree):
    assert parse_query(format_query(tree)) == tree


@SEEDED
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join), max_size=3))
def test_any_arguments_give_a_stable_query_or_a_usage_error(arguments):
    with suppress(UsageError):
        query = parse_query(build_query_text(arguments))
        assert parse_query(format_query(query)) == query
        assert all(describe_query(query, purpose) for purpose in MatchPurpose)


@SEEDED
@given(st.lists(st.tuples(st.sampled_from(["", "-"]), FIELDS, PHRASES), min_size=2, max_size=3))
def test_shell_quote_removal_never_changes_a_destructive_query(terms):
    """An argument without a field is exempt if it has operators: it is then a whole query."""
    terms = [term for term in terms if term[1] or not re.search(r"OR|-x|^\(", term[2])]
    typed = " ".join(f'{minus}{field and f"{field}:"}"{phrase}"' for minus, field, phrase in terms)
    typed = f"is:held {typed}"
    with suppress(UsageError):
        assert parse_query(build_from_shell(typed, strict=True)) == parse_query(typed)
