"""Search by meaning, merged with the ranking by words.

A query's plain words say what is meant. All its other terms, phrases included, must still match.
"""

from pimail.errors import UsageError
from pimail.home import Home
from pimail.index.meaning import load_model, require_meaning
from pimail.mail.query_tree import AllOf, Query, Words, required, wanted_words
from pimail.store import meaning, search
from pimail.store.database import Connection

WORD_MATCHES = 200  # the newest that are ranked
DAMPING = 60  # of reciprocal rank fusion: a place in both lists beats the top of one


def nearest_matches(
    db: Connection, home: Home, query: Query, limit: int
) -> tuple[list[int], dict[int, search.Passage]]:
    """The best messages, and the nearest passage of those that do not have the words."""
    require_meaning(db)
    if not (model := meaning.current_model(db)):
        raise UsageError(
            f"Search by meaning is off. Set meaning = true under [index] in {home.settings_file}, "
            "then run: pimail index"
        )
    if not (words := wanted_words(query, "")):
        raise UsageError("Search by meaning needs a few words that say what to look for.")
    (vector,) = load_model(home, model.name).query_embed(" ".join(word.text for word in words))
    filters = AllOf(tuple(term for term in required(query) if not _is_plain(term)))
    near = meaning.nearest(db, vector.tolist(), filters, limit)
    worded = search.by_rank(db, search.page_of_matches(db, query, WORD_MATCHES, None), words)
    scores: dict[int, float] = dict.fromkeys([*worded, *near], 0)
    for ranking in (worded, near):
        for place, id in enumerate(ranking):
            scores[id] += 1 / (DAMPING + place)
    best = sorted(scores, key=lambda id: -scores[id])[:limit]
    return best, {id: near[id] for id in best if id not in worded}


def _is_plain(term: Query) -> bool:
    return isinstance(term, Words) and not (term.field or term.exact or term.prefix)
