"""Shows where a query's words stand in a text."""

import re
from collections.abc import Iterator, Sequence
from heapq import merge

from msgspec import Struct

from pimail.mail.matching import LETTER, is_stemmed, pattern, spelling
from pimail.mail.query_tree import Words
from pimail.mail.words import IGNORED, lexeme, relatives, split_words, variants

LENGTH = 160
LEAD = 40  # characters shown before the first match

Span = tuple[int, int]

_REST_OF_WORD = f"[{LETTER}{IGNORED}]*"


class Excerpt(Struct, frozen=True):
    """One line of plain text, and the ranges in it to highlight."""

    text: str = ""
    marks: tuple[Span, ...] = ()


class Highlighter:
    def __init__(self, terms: Sequence[Words]) -> None:
        self._finders = [_Finder(term) for term in terms]

    def finds(self, text: str) -> bool:
        return next(self._spans(text), None) is not None

    def excerpt(self, text: str) -> Excerpt:
        """The line around the first match, or else the text's opening."""
        first, _ = next(self._spans(text), (0, 0))
        start = max(first - LEAD, 0)
        if start and (space := text.find(" ", start, first)) >= 0:
            start = space
        stop = start + LENGTH * 10  # enough, even after runs of white space are closed up
        line = " ".join(text[start:stop].split())
        if len(line) > LENGTH:
            line = line[: max(line.rfind(" ", 0, LENGTH), LENGTH - 20)] + "…"
        line = "…" + line if start else line
        marks: list[Span] = []
        for begin, end in self._spans(line):
            if marks and begin <= marks[-1][1]:
                begin, end = marks[-1][0], max(marks.pop()[1], end)
            marks.append((begin, end))
        return Excerpt(line, tuple(marks))

    def _spans(self, text: str) -> Iterator[Span]:
        return iter(merge(*(finder.spans(text) for finder in self._finders)))


class _Finder:
    def __init__(self, term: Words) -> None:
        word, *_ = split_words(term.text)
        self._relatives: set[str] | None = None
        if term.field or not is_stemmed(term):
            expression = pattern(term) + (_REST_OF_WORD if term.prefix else "")
        elif not re.fullmatch(_REST_OF_WORD, word) or not word.isalpha():
            expression = f"(?<![0-9])({spelling(lexeme(word))})(?![0-9])"
        else:  # whatever starts like the word is a candidate, and its stems decide
            self._relatives = relatives(word)
            starts = "|".join({spelling(form.lstrip("~")[:3]) for form in self._relatives})
            expression = f"(?<![{LETTER}])({starts}){_REST_OF_WORD}"
        self._expression = re.compile(expression)

    def spans(self, text: str) -> Iterator[Span]:
        for match in self._expression.finditer(text):
            start, end = match.start(1), match.end()
            if self._relatives is None or any(
                self._relatives & {lexeme(word), *variants(word)}
                for word in split_words(text[start:end])
            ):
                yield start, end
