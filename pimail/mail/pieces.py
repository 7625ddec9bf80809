"""Cuts text into pieces that each fit one tsvector, and writes those vectors.

PostgreSQL silently drops the places past its limits, and with them phrases. A piece stays within
them, and repeats the end of the one before, so that a phrase across the cut is still found.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from msgspec import Struct

from pimail.mail.words import MAX_WORD, addresses, lexeme, split_words, variants
from pimail.text import storable

LENGTH = 24_000  # characters
OVERLAP = 300
REMEMBERED = 200_000
MAX_PLACE = 16_383
MAX_PLACES_OF_WORD = 255

_PLACES = [str(place) for place in range(1, MAX_PLACE + 1)]


class Piece(Struct, frozen=True):
    inside: str  # the path within a zip or an attached message
    text: str
    words: str  # a tsvector


class Addressee(Struct, frozen=True):
    address: str
    cc: bool
    name: str


class File(Struct, frozen=True):
    blob: bytes
    name: str
    content_type: str
    charset: str


class Entry(Struct, frozen=True):
    """All that the index keeps of one message."""

    id: int
    pieces: list[Piece]
    addressees: list[Addressee]
    files: list[File]
    has_unsupported_part: bool  # some of its content is in neither pieces nor files


def cut(text: str, *, heading: str = "", inside: str = "") -> Iterator[Piece]:
    """The heading's words are indexed too, but are no part of any piece's text."""
    whole = storable(f"{heading}\n{text}".rstrip())
    text_start = len(heading) + 1
    start, length = 0, LENGTH
    while start < len(whole):
        stop = _word_end(whole, start + length, length // 10)
        if (vector := _vector(whole[start:stop])) is None:
            length //= 2
            continue
        if vector:
            yield Piece(storable(inside), whole[max(start, text_start) : stop], vector)
        if stop == len(whole):
            return
        overlap = min(OVERLAP, length // 5)
        start, length = _word_end(whole, stop - overlap, length // 10), min(length * 2, LENGTH)


def _word_end(text: str, position: int, reach: int) -> int:
    """The last white space up to `position`, if there is any within reach."""
    if position >= len(text):
        return len(text)
    found = max(text.rfind(space, position - reach, position + 1) for space in " \n\t")
    return position if found < 0 else found


class _Lexemes(dict[str, tuple[str, ...]]):
    """Remembers the lexemes of each run between spaces, at half the cost of an lru_cache."""

    def __init__(self, find: Callable[[str], Iterable[str]]) -> None:
        self._find = find

    def __missing__(self, run: str) -> tuple[str, ...]:
        found = tuple(map(sys.intern, self._find(run)))
        if len(self) >= REMEMBERED:
            self.clear()
        if len(run) <= MAX_WORD // 2:
            self[run] = found
        return found


_PLACED = _Lexemes(lambda run: map(lexeme, split_words(run)))
_UNPLACED = _Lexemes(lambda run: addresses(run).union(*map(variants, split_words(run))))


def _vector(text: str) -> str | None:
    """None when the text does not fit. Most of indexing's time is spent here."""
    runs = text.split()
    words = list(chain.from_iterable(map(_PLACED.__getitem__, runs)))
    places: defaultdict[str, list[str]] = defaultdict(list)
    for word, place in zip(words, _PLACES, strict=False):
        places[word].append(place)
    if len(words) > MAX_PLACE or max(map(len, places.values()), default=0) > MAX_PLACES_OF_WORD:
        return None
    placed = map(":".join, zip(places, map(",".join, places.values()), strict=True))
    return " ".join([*placed, *set(chain.from_iterable(map(_UNPLACED.__getitem__, set(runs))))])
