"""Sets of UIDs as ascending, disjoint, half-open spans, like PostgreSQL's multiranges."""

from collections.abc import Iterable

Spans = tuple[tuple[int, int], ...]


def spans_of(uids: Iterable[int]) -> Spans:
    spans: list[tuple[int, int]] = []
    for uid in sorted(uids):
        start = spans.pop()[0] if spans and spans[-1][1] >= uid else uid
        spans.append((start, uid + 1))
    return tuple(spans)


def subtract(spans: Spans, holes: Spans) -> Spans:
    left = []
    first = 0
    for start, stop in spans:
        while first < len(holes) and holes[first][1] <= start:
            first += 1
        index = first
        while index < len(holes) and holes[index][0] < stop:
            if holes[index][0] > start:
                left.append((start, holes[index][0]))
            start = holes[index][1]
            index += 1
        if start < stop:
            left.append((start, stop))
    return tuple(left)


def clip(spans: Spans, start: int, stop: int) -> Spans:
    clipped = ((max(low, start), min(high, stop)) for low, high in spans)
    return tuple((low, high) for low, high in clipped if low < high)


def as_ranges(spans: Spans) -> list[range]:
    return [range(*span) for span in spans]


def intersect(left: Spans, right: Spans) -> Spans:
    return subtract(left, subtract(left, right))


def format_multirange(spans: Spans) -> str:
    """The text form of an int8multirange."""
    return "{" + ",".join(f"[{start},{stop})" for start, stop in spans) + "}"
