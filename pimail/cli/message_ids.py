"""Message ids as the legal-hold and erase commands read and print them."""

from collections.abc import Sequence

MAX_LISTED = 20  # messages, or ids


def parse_ids(query: str) -> list[int]:
    """The query's numbers, or an empty list if it holds anything else."""
    words = query.replace(",", " ").split()
    return [*map(int, words)] if all(word.isdecimal() and len(word) < 19 for word in words) else []


def format_ids(ids: Sequence[int]) -> str:
    omitted_count = len(ids) - MAX_LISTED
    listed = " ".join(map(str, ids[:MAX_LISTED]))
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed
