"""Searches a whole database for text that an erasure should have removed."""

from pimail.store.database import scalar


def list_mentioning_relations(db, word):
    """The tables, and pg_stats, that have `word` in any column, as text or as bytes."""
    tables = db.execute("SELECT 'pimail.' || tablename FROM pg_tables WHERE schemaname = 'pimail'")
    pattern = f"{word}|{word.encode().hex()}"
    return [
        name
        for name in [*(name for (name,) in tables.fetchall()), "pg_stats"]
        if scalar(db, f"SELECT count(*) FROM {name} t WHERE t::text ~* %s", [pattern])
    ]
