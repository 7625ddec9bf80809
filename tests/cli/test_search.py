"""`pimail search`, as it is typed."""

import json

import pytest

from pimail.actions.index import run_index
from pimail.cli.search import _highlighted
from pimail.mail.excerpts import Excerpt
from pimail.mail.headers import Headers
from pimail.store import search as store
from pimail.store.database import connect
from tests.support.documents import zipped
from tests.support.postgres import command_line, make_home
from tests.support.samples import archive, letter

MAIL = {
    "invoice": letter(
        "Factures de l'été",
        "La facture FA-2024-00117 est payée. Écrivez à compta@fournisseur.example. Notre cœur.",
        From="Hélène Müller <helene@fournisseur.example>",
        Cc="Zoé Legal <legal@example.org>",
        Date="Fri, 15 Mar 2024 12:00:00 +0000",
        attachments={"relevé mars.csv": "client;état\nDupont;impayé\n".encode("cp1252")},
    ),
    "meeting": letter(
        "Board meeting",
        "See the HTML version.",
        html="<style>p{color:teal}</style><p>We are <b>sched</b>uling the purchase</p><p>order</p>",
        Date="Sat, 15 Jun 2024 12:00:00 +0000",
    ),
    "tokyo": letter(
        "請求書の送付",
        "東京都の会議について。Order the purchase, says ПРИВЕТ. Code AB4471.",
        From='"helene@fournisseur.example" <other@example.net>',
        Date="Wed, 15 Jan 2025 12:00:00 +0000",
        attachments={
            "all.zip": zipped({"notes/plan.txt": "a confidential roadmap"}),
            "large": b"\0" * 9000,
        },
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def library(postgres, tmp_path_factory):
    home = make_home(tmp_path_factory.mktemp("search") / "home", postgres.migrated_database())
    with connect(home) as db:
        names = {}
        for name, raw in MAIL.items():
            location = {"mailbox": "asia@example.org", "folder": "Reçus"} if name == "tokyo" else {}
            names[archive(db, raw, arrived=Headers(raw).date("date"), **location)] = name
        db.execute("UPDATE pimail.t_archive SET c_held = true, c_reason = 'x' WHERE c_id = 2")
    run_index(home)
    return command_line(home), names


def hits(pimail, *query):
    done = pimail("search", "--json", *query)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "tokyo meeting invoice"),
        ("PAYEE", "invoice"),
        ("payer", "invoice"),
        ("coeur ete", "invoice"),
        ("schedules", "meeting"),
        ("teal", ""),
        ("purchase order", "tokyo meeting"),
        ('"purchase order"', "meeting"),
        ("« purchase order »", "meeting"),
        ("order -board", "tokyo"),
        ("-order", "invoice"),
        ("board OR dupont", "meeting invoice"),
        ("(board OR dupont) -has:attachment", "meeting"),
        ("confid*", "tokyo"),
        ("FA-2024-00117", "invoice"),
        ("00117", "invoice"),
        ("FA-2024-00118", ""),
        ("4471", "tokyo"),
        ("AB-4471", "tokyo"),
        ("compta@fournisseur.example", "invoice"),
        ("pta@fournisseur.example", ""),
        ("会議", "tokyo"),
        ("請求書", "tokyo"),
        ("議会", ""),
        ("привет", "tokyo"),
        ("impaye facture", "invoice"),
        ("from:muller", "invoice"),
        ("from:helene@fournisseur.example", "invoice"),
        ("from:@example.net", "tokyo"),
        ("to:zoe", "invoice"),
        ("to:contact@example.org", "tokyo meeting invoice"),
        ("subject:facture", "invoice"),
        ("subject:order", ""),
        ("mailbox:asia@example.org", "tokyo"),
        ("folder:recus", "tokyo"),
        ("filename:releve", "invoice"),
        ("filename:*.zip", "tokyo"),
        ("after:2024-06 before:2025", "meeting"),
        ("larger:9k", "tokyo"),
        ("is:held", "meeting"),
        ("is:unindexed", ""),
        ("o'brien {x} %s \\ a&b|c!", ""),
    ],
)
def test_each_plan_gives_the_same_answer(library, monkeypatch, query, expected):
    pimail, names = library
    for few in (3000, 1):
        monkeypatch.setattr(store, "FEW", few)
        assert [names[hit["id"]] for hit in hits(pimail, query)] == expected.split()
    every = hits(pimail, "--ids", query)
    assert sorted(names[id] for id in every) == sorted(expected.split())


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ('"open', "quotation marks"),
        ("(open", "brackets"),
        ("a OR", "each side"),
        ("form:ann", "no search field form:"),
        ("after:01/02/2024", "year first"),
        ("larger:big", "not a size"),
        ("folder:nowhere", "The folders are: Imported, Reçus"),
        ("--page=x", "not a page"),
    ],
)
def test_a_doubtful_query_is_refused(library, query, error):
    done = library[0]("search", query)
    assert (done.exit_code, error in done.stderr) == (2, True), done.output


def test_a_result_marks_the_words_and_names_the_file(library):
    pimail, _ = library
    assert (
        "in all.zip/notes/plan.txt: a confidential roadmap" in pimail("search", "roadmaps").stdout
    )
    (hit,) = hits(pimail, "payer")
    assert [hit["excerpt"]["text"][a:b] for a, b in hit["excerpt"]["marks"]] == ["payée"]


def test_pages_follow_each_other(library):
    pimail, names = library
    first = pimail("search", "order", "--limit", 1)
    cursor = first.stderr.split("--page ")[1].split(",")[0]
    assert [names[hit["id"]] for hit in hits(pimail, "order", "--page", cursor)] == ["meeting"]


def test_a_page_is_the_same_however_thinly_its_matches_are_spread(pimail, db, monkeypatch):
    bodies = {2: "red wine", 9: "red wine", 30: "red wine", 39: "red wine"}
    ids = [archive(db, letter(body=bodies.get(place, "wine, red"))) for place in range(40)]
    pimail("index")
    for name, value in {"WINDOW": 1, "FEW": 1}.items():
        monkeypatch.setattr(store, name, value)
    for wider, widest in ((8, 1), (1, 50), (1, 1)):
        monkeypatch.setattr(store, "WIDER", wider)
        monkeypatch.setattr(store, "WIDEST", widest)
        page = hits(pimail, '"red wine"', "--limit", 2)
        assert [hit["id"] for hit in page] == [ids[39], ids[30]]


def test_it_says_when_mail_is_not_indexed(pimail, db):
    archive(db, letter("Quarterly", "Dividend"))
    assert "Not indexed yet: 1 message" in pimail("search", "dividend").stderr
    assert len(hits(pimail, "subject:quarterly")) == 1
    pimail("index")
    assert pimail("search", "dividend", "--count").output == "1\n"


def test_mail_cannot_drive_the_terminal():
    assert "\x1b]" not in _highlighted(Excerpt("a \x1b]0;title\x07", ((0, 1),)))
