"""What a query matches for each purpose, and what export prints about it."""

import json
from datetime import UTC, datetime

import pytest

from pimail.actions.index import run_index
from pimail.actions.search import search
from pimail.actions.selection import find_matches
from pimail.errors import UsageError
from pimail.mail.query import MatchPurpose, parse_query
from pimail.store.database import connect
from pimail.store.search import match_query
from tests.support.postgres import make_home
from tests.support.samples import archive, letter

SEARCH, PRESERVE, DESTROY = MatchPurpose


def make_message(subject="Note", body="Text.", *, header="", **fields):
    """header is a raw line, for spellings that the email package would rewrite."""
    return (f"{header}\r\n" if header else "").encode() + letter(subject, body, **fields)


MESSAGES = {
    "martine": make_message("Facture", "Bonjour Martine, ref 4471.", From="René <ann@ann.example>"),
    "martin": make_message(
        "Factures", "ref AB4471 drafts", From="Paul Martin <jo.ann@ann.example>"
    ),
    "jean": make_message(
        body="ref AB-4471",
        From="Jean Martin <ann@ann.example.uk>",
        attachments={"a.zip": b"", "notes.txt": "Le marché".encode()},
    ),
    "dupont": make_message(
        "For jo.ann@ann.example",
        "Saint-Martin, la marche",
        From="Jean Dupont <rene@lemoine.example.org>",
        attachments={"zip codes.txt": b"1"},
    ),
    "apex": make_message(From=None, header="From: a@LEMOINE.example."),
    "subdomain": make_message(To="b@paris.lemoine.example"),
    "bcc": make_message(Bcc="c@lemoine.example"),
    "reply": make_message(Reply_To="c+shop@lemoine.example"),
    "coauthor": make_message(From="x@not-lemoine.example, d@lemoine.example"),
    "unicode": make_message(From=None, header="From: e@BÜCHER.example"),
    "punycode": make_message(From="e@xn--bcher-kva.example"),
    "ascii": make_message(From="e@bucher.example"),
}


@pytest.fixture(scope="module")
def indexed_archive(postgres, tmp_path_factory):
    home = make_home(tmp_path_factory.mktemp("query") / "home", postgres.migrated_database())
    with connect(home) as db:
        names = {archive(db, raw): name for name, raw in MESSAGES.items()}
        run_index(home)
        yield home, db, names


@pytest.mark.parametrize(
    ("query", "searched", "destroyed"),
    [
        ("Martine", "martine martin jean dupont", "martine"),
        ("Martin", "martine martin jean dupont", "martin jean"),
        ('from:"Jean Martin"', "jean", "jean"),
        ("subject:facture", "martine martin", "martine"),
        ("4471", "martine martin jean", "martine"),
        ("AB-4471", "martin jean", "jean"),
        ("marché", "jean dupont", "jean"),
        ("from:René", "martine dupont", "martine"),
        ("factur*", "martine martin", "martine martin"),
        ("ref -draft", "martine jean", "martine jean"),
        ("filename:*.zip", "jean", "jean"),
        ("ann@ann.example", "martine", "martine"),
        ("ann@ann.example.", "martine", "martine"),
        ("from:ann@ann.example", "martine", "martine"),
        ("from:ann@", "martine jean", "martine jean"),
        ("from:jo.ann", "martin", "martin"),
        ("subject:ann@ann.example", "", ""),
        *(
            (f"with:{domain}", *["apex subdomain bcc reply coauthor"] * 2)
            for domain in ("lemoine.example", "@Lemoine.Example.")
        ),
        ("with:c@lemoine.example", "bcc reply", "bcc"),
        ("with:c+shop@lemoine.example", "reply", "reply"),
        ("from:@lemoine.example", "apex coauthor", "apex coauthor"),
        ("from:lemoine.example", "apex coauthor", "apex coauthor"),
        ("to:lemoine.example.", "subdomain bcc", "bcc"),
        ("to:c@lemoine.example", "bcc", "bcc"),
        ("bcc:@lemoine.example", "bcc", "bcc"),
        ("cc:@lemoine.example", "", ""),
        *(
            (f"{field}:{address}", "unicode punycode", "unicode punycode")
            for field in ("from", "with")
            for address in ("e@bücher.example", "@XN--BCHER-KVA.example", "BÜCHER.example.")
        ),
        ("from:@bucher.example", "ascii", "ascii"),
    ],
)
def test_query_matches_for_each_purpose(indexed_archive, query, searched, destroyed):
    home, db, names = indexed_archive

    def get_names(ids):
        return " ".join(names[id] for id in sorted(ids))

    page_ids = [hit.id for hit in search(db, home, query).hits]
    assert get_names(page_ids) == get_names(find_matches(db, query, SEARCH).ids) == searched
    assert set(find_matches(db, query, PRESERVE).ids) >= set(page_ids)
    matches = find_matches(db, query, DESTROY)
    assert get_names(matches.ids) == destroyed
    assert get_names(matches.ids + matches.inexact_ids) == searched
    assert find_matches(db, query, DESTROY, among_ids=list(names)).ids == matches.ids


def test_hold_excludes_only_the_literal_word(indexed_archive):
    _, db, names = indexed_archive
    held_ids = find_matches(db, "ref -Martine", PRESERVE).ids
    assert [names[id] for id in held_ids] == ["martin", "jean"]


@pytest.mark.parametrize("query", ["", "-draft", "from:ann OR -draft", "-is:unindexed"])
def test_destroy_rejects_a_query_that_only_excludes(indexed_archive, query):
    with pytest.raises(UsageError, match="only excludes"):
        find_matches(indexed_archive[1], query, DESTROY)


def test_stored_query_tolerates_a_missing_folder(indexed_archive):
    _, db, names = indexed_archive
    matches = find_matches(db, "folder:Gone OR from:jo.ann", PRESERVE, among_ids=list(names))
    assert [names[id] for id in matches.ids] == ["martin"]


@pytest.mark.parametrize(
    ("query", "is_found", "is_held", "is_destroyed"),
    [
        ("after:2026", True, True, False),
        ("before:2015", False, True, False),
        ("larger:1 -after:2015", False, True, False),
        ("larger:1 -before:2015", True, True, False),
        ("after:1999", True, True, True),
        ("after:2010 before:2020", False, False, False),
        ("before:2015 OR after:2020", True, True, True),
    ],
)
def test_hold_needs_any_date_and_erasure_needs_all(db, query, is_found, is_held, is_destroyed):
    id = archive(db, make_message())
    dates = [datetime(2000, 6, 1, tzinfo=UTC), datetime(2026, 6, 1, tzinfo=UTC)]
    db.execute("UPDATE pimail.t_archive SET c_dates = %s, c_date = %s", [dates, dates[1]])
    results = [find_matches(db, query, purpose) for purpose in MatchPurpose]
    assert [result.ids == [id] for result in results] == [is_found, is_held, is_destroyed]
    assert results[2].date_conflict_ids == [id] * (is_held and not is_destroyed)


def test_bcc_of_a_later_variant_is_on_the_first_page(home, db):
    raw = make_message()
    id = archive(db, raw)
    run_index(home)
    assert archive(db, b"Bcc: hidden@else.example\r\n" + raw, folder="Sent") == id
    for field in ("to", "bcc", "with"):
        assert [hit.id for hit in search(db, home, f"{field}:hidden@else.example").hits] == [id]
    assert find_matches(db, "hidden@else.example", PRESERVE).ids == [id]


@pytest.mark.parametrize(
    ("query", "is_certain", "is_undecided"),
    [
        ("from:ann OR word", True, False),
        ("from:ann word", False, True),
        ("from:ann -word", False, True),
        ("from:bob word", False, False),
        ("word -is:unindexed", False, False),
    ],
)
def test_unindexed_message_is_undecided_only_if_its_text_matters(
    db, query, is_certain, is_undecided
):
    id = archive(db, make_message(From="ann@x.example"))
    matches = find_matches(db, query, DESTROY)
    assert (matches.ids, matches.unindexed_ids) == ([id] * is_certain, [id] * is_undecided)
    db.execute("UPDATE pimail.t_archive SET c_copy_of = 999")
    assert match_query(db, parse_query(query), PRESERVE, copies=True).ids == [id] * is_certain


def test_export_prints_the_parsed_query_and_the_count_first(pimail, db, tmp_path):
    for name in ("jean", "dupont"):
        archive(db, MESSAGES[name])
    lines = pimail("export", tmp_path / "a", "from:Jean Martin").stdout.splitlines()
    assert lines[:2] == ['Query: From has "Jean Martin"', "Matches: 1 message"]
    report = json.loads(pimail("export", tmp_path / "b", "from:Jean Martin", "--json").stdout)
    assert (report["query"], report["match_count"]) == ('from:"Jean Martin"', 1)
    assert report["messages"] == 1
    assert pimail("export", tmp_path / "c", "-y").exit_code == 2
    assert pimail("export", tmp_path / "c", "Martin").exit_code == 75


@pytest.mark.parametrize(
    ("arguments", "exit_status", "erased_names"),
    [
        (["from:Jean Martin"], 0, ["jean"]),
        (["Martine"], 0, ["martine"]),
        (["larger:5", "Mo"], 0, []),
        (["-y"], 2, []),
        (["-draft"], 2, []),
        (["from:Jean", "OR", "-draft"], 2, []),
    ],
)
def test_erase_removes_only_the_meant_messages(pimail, db, arguments, exit_status, erased_names):
    names = {archive(db, MESSAGES[name]): name for name in ("martine", "martin", "jean", "dupont")}
    names[archive(db, make_message(body="The scan is 2 Mo."))] = "size"
    pimail("index")
    assert pimail("erase", *arguments, "--apply").exit_code == exit_status
    remaining_ids = find_matches(db, "", SEARCH).ids
    assert [name for id, name in names.items() if id not in remaining_ids] == erased_names


def test_erasure_by_bare_address_covers_every_header_and_reports_tags(pimail, db, home):
    resent_id = archive(db, make_message(header="Resent-To: jean@acme.example"))
    tagged_id = archive(db, make_message(To="jean+shop@acme.example"))
    archive(db, make_message(header="Resent-To: paul.jean@acme.example"))
    run_index(home)
    preview = json.loads(pimail("erase", "jean@acme.example", "--json").stdout)
    assert (preview["messages"], preview["mentions"]["ids"]) == ([resent_id], [tagged_id])


def test_with_matches_a_domain_that_has_no_ascii_form(db):
    message_id = archive(db, make_message(header="Cc: a@☃.\uff41cme.example"))
    assert find_matches(db, "with:acme.example", PRESERVE).ids == [message_id]
