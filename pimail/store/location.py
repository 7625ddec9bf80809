"""Where a home's database is: at the URL that `pimail init --database` saved, or in the home.

The URL may hold a password, so it is kept in a file of mode 0600 and never quoted in an error. It
is not sealed: reaching the mail must not depend on the key.
"""

from pathlib import Path

from pimail.errors import UsageError
from pimail.home import Home
from pimail.private_files import replace_file
from pimail.store.cluster import Cluster


def database_url(home: Home) -> str:
    """The URL to connect to. Starts the private cluster if it is down."""
    try:
        if url := external_url(home):
            return url
        require_set_up(home)
        cluster = private_cluster(home)
        cluster.start()
        return cluster.url()
    except PermissionError as error:
        raise UsageError(
            f"{error.filename}: permission denied. Run pimail as the user who owns {home.path}."
        ) from None


def is_private(home: Home) -> bool:
    return not url_file(home).exists()


def is_set_up(home: Home) -> bool:
    return url_file(home).exists() or private_cluster(home).exists()


def require_set_up(home: Home) -> None:
    if not is_set_up(home):
        raise UsageError(f"pimail is not set up in {home.path}. Run: pimail init")


def private_cluster(home: Home) -> Cluster:
    return Cluster(home.path / "postgres")


def get_bin_directories(home: Home) -> list[Path]:
    """Return the directories to search for PostgreSQL's clients, besides the machine's own."""
    return [private_cluster(home).folder / "bin"]


def url_file(home: Home) -> Path:
    return home.path / "database-url"


def external_url(home: Home) -> str | None:
    try:
        return url_file(home).read_text(encoding="utf-8-sig").strip()
    except FileNotFoundError:
        return None


def save_external_url(home: Home, url: str) -> None:
    replace_file(url_file(home), f"{url}\n".encode())
