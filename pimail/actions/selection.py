"""Chooses messages by a query, for commands that must not act on half an answer."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from pimail.errors import TemporaryError, UsageError
from pimail.mail.query import MatchPurpose, parse_query
from pimail.mail.query_description import describe_query
from pimail.mail.query_tree import Fact, Leaf, has_selecting_term, map_leaves
from pimail.store.database import Connection
from pimail.store.folder_terms import OmittedSubfolders, list_omitted_subfolders
from pimail.store.search import MatchResult, all_matches, match_query
from pimail.text import count


class QueryMatches(MatchResult, frozen=True):
    query: str
    description: str
    inexact_ids: list[int]  # DESTROY only: a search finds them, by another spelling of a term
    omitted_subfolders: list[OmittedSubfolders]


def find_matches(
    db: Connection,
    query_text: str,
    purpose: MatchPurpose,
    *,
    among_ids: Sequence[int] | None = None,
) -> QueryMatches:
    """Evaluate query_text on the whole archive, or only on among_ids."""
    query = parse_query(query_text)
    is_destructive = purpose is MatchPurpose.DESTROY
    if is_destructive and not has_selecting_term(query):
        raise UsageError(
            f"The query '{query_text}', or one side of an OR in it, is empty or only excludes, so "
            "it matches almost the whole archive. Add a term that selects messages, such as "
            "from:ADDRESS, mailbox:ADDRESS or before:DATE"
        )
    result = match_query(db, query, purpose, among_ids=among_ids)
    inexact_ids: set[int] = set()
    if is_destructive and among_ids is None:
        explained_ids = {*result.ids, *result.unindexed_ids, *result.date_conflict_ids}
        explained_ids.update(result.folder_conflict_ids)
        inexact_ids = set(all_matches(db, map_leaves(query, _exclude_subfolders))) - explained_ids
    return QueryMatches(
        **asdict(result),
        query=query_text,
        description=describe_query(query, purpose),
        inexact_ids=sorted(inexact_ids),
        omitted_subfolders=list_omitted_subfolders(db, query, purpose) if among_ids is None else [],
    )


def _exclude_subfolders(leaf: Leaf, is_positive: bool) -> Leaf:
    """Make a search exclude the same folders as an erasure."""
    is_excluded_folder = isinstance(leaf, Fact) and leaf.name == "folder" and not is_positive
    return replace(leaf, name="folder_tree") if is_excluded_folder else leaf


def require_complete_index(matches: QueryMatches) -> None:
    """Raise TemporaryError (exit status 75) if the index cannot decide some messages.

    An unsupported format is permanent, so it is only reported.
    """
    if pending_count := matches.pending_count:
        raise TemporaryError(
            f"The query may miss {count(pending_count, 'message')} whose text is not all indexed. "
            "Run: pimail index\n"
            "If some files cannot be read, `pimail search is:unindexed` lists their messages, "
            "and adding -is:unindexed to the query leaves them out."
        )
