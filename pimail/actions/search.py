"""Search, for the command line, the tray, and every command that takes a query.

It only reads, and needs no key. Mail that is not indexed yet is found by everything but its text.
"""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from pimail.errors import UsageError
from pimail.home import Home
from pimail.mail.excerpts import Excerpt, Highlighter
from pimail.mail.query import parse_query
from pimail.mail.query_tree import Query, wanted_words
from pimail.store import search as store
from pimail.store.conditions import needs_index
from pimail.store.database import Connection
from pimail.store.index import IndexHealth, index_health


class Hit(store.Row, frozen=True):
    matched_attachments: list[str]  # by name or content; a file in a zip is "a.zip/b.pdf"
    excerpt: Excerpt
    excerpt_from: str | None  # one of matched_attachments, or None for the message's own text


class Page(Struct, frozen=True):
    hits: list[Hit]
    next: str | None  # the cursor of the next page, if there is one
    unindexed: IndexHealth | None  # on a first page that may lack matches for that reason


def matching_ids(db: Connection, text: str) -> list[int]:
    """Every match, in the order of archiving. Mail that is not indexed may be missing."""
    return store.all_matches(db, parse_query(text))


def search(
    db: Connection,
    home: Home,
    text: str,
    limit: int = 20,
    page: str | None = None,
    *,
    meaning: bool = False,
) -> Page:
    """One page of matches, newest first. By `meaning` there is one page, best first."""
    query = parse_query(text)
    openings: dict[int, store.Passage] = {}
    if meaning:
        from pimail.actions.meaning import nearest_matches

        ids, openings = nearest_matches(db, home, query, limit)
    else:
        ids = store.page_of_matches(db, query, limit + 1, _position(page) if page else None)
    hits = _describe(db, query, ids[:limit], openings)
    following = f"{hits[-1].date.isoformat()}_{hits[-1].id}" if hits and ids[limit:] else None
    health = index_health(db) if needs_index(query) and not page else None
    return Page(hits, following, health if health != IndexHealth() else None)


def _position(cursor: str) -> store.Position:
    moment, _, id = cursor.partition("_")
    try:
        return datetime.fromisoformat(moment), int(id)
    except ValueError:
        raise UsageError(f"{cursor} is not a page that a search gave.") from None


def _describe(
    db: Connection, query: Query, ids: list[int], openings: dict[int, store.Passage]
) -> list[Hit]:
    terms = wanted_words(query, "")
    in_text, in_names = Highlighter(terms), Highlighter(wanted_words(query, "", "filename"))
    passages = store.load_passages(db, ids, terms)
    hits = []
    for row in store.load_rows(db, ids):
        found = passages[row.id]
        # The message's own piece may match by its header alone, which the text does not show.
        shown = (
            openings.get(row.id)
            or next((one for one in found if one.terms and in_text.finds(one.text)), None)
            or next((one for one in found if one.file is None), None)
        )
        matched = [path for one in filter(None, [shown, *found]) if (path := _path(one))]
        matched += filter(in_names.finds, row.attachments)
        excerpt = in_text.excerpt(shown.text if shown else "")
        hits.append(
            Hit(
                **asdict(row),
                matched_attachments=list(dict.fromkeys(matched)),
                excerpt=excerpt,
                excerpt_from=_path(shown) if shown else None,
            )
        )
    return hits


def _path(passage: store.Passage) -> str | None:
    if passage.file is None:
        return None
    return "/".join(filter(None, [passage.file or "(no name)", passage.inside]))
