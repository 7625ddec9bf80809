"""Search by meaning, with a small English model on a server that has pgvector."""

import json
import subprocess
import sys

import pytest

from pimail.errors import UsageError
from pimail.home import Home
from pimail.index.meaning import HUB_TIMEOUT_VARIABLES, load_model
from pimail.store.database import connect
from tests.support.conda_forge import CACHE
from tests.support.postgres import command_line, make_home
from tests.support.samples import archive, letter

SETTINGS = '[index]\nmeaning = true\nmodel = "Xenova/all-MiniLM-L6-v2"\n'


def test_other_words_are_found_and_filters_hold(vector_postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("FASTEMBED_CACHE_PATH", str(CACHE / "pimail" / "models"))
    home = make_home(tmp_path / "home", vector_postgres.migrated_database())
    pimail = command_line(home)
    with connect(home) as db:
        car = archive(db, letter("Garage", "My car broke down and the engine needs repair."))
        file = archive(db, letter("Hello", attachments={"a.txt": b"The doctor prescribed pills."}))
        lunch = archive(db, letter("Lunch", "Pizza on Friday? Ref ZX81.", From="a@example.net"))
    assert "meaning = true" in pimail("search", "--meaning", "car").stderr
    home.settings_file.write_text(SETTINGS)
    assert pimail("index").exit_code == 0

    def best(query):
        return json.loads(pimail("search", "--meaning", "--json", query).stdout)

    assert best("automobile mechanic")[0]["id"] == car
    assert [best("medication")[0][key] for key in ("id", "excerpt_from")] == [file, "a.txt"]
    assert best("zx81")[0]["id"] == lunch
    assert [hit["id"] for hit in best("automobile from:a@example.net")] == [lunch]


def test_it_says_what_to_install(pimail, db, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    has_vectors = db.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'").rowcount
    done = pimail("search", "--meaning", "anything")
    assert done.exit_code == 2
    assert "pip install fastembed" in done.stderr
    assert ("pgvector" in done.stderr) != bool(has_vectors)


# huggingface_hub reads its variables at import, so this runs in a new interpreter.
HUB_REQUEST_SCRIPT = """
import sys
from contextlib import suppress
from pimail.home import Home
from pimail.index.meaning import load_model

sys.modules["fastembed"] = None  # Stops load_model before it downloads a model.
with suppress(ImportError):
    load_model(Home.locate(None), "unused")

from huggingface_hub import constants, get_session
get_session().get(sys.argv[1], timeout=getattr(constants, sys.argv[2])).raise_for_status()
"""


@pytest.mark.parametrize("variable", HUB_TIMEOUT_VARIABLES)
def test_hub_timeout_above_the_epoll_limit_does_not_fail_requests(hook, monkeypatch, variable):
    monkeypatch.setenv(variable, "1500000000")
    subprocess.run([sys.executable, "-c", HUB_REQUEST_SCRIPT, hook.url, variable], check=True)
    assert hook.beats == 1


def test_non_integer_hub_timeout_is_a_usage_error(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "30s")
    with pytest.raises(UsageError, match="HF_HUB_ETAG_TIMEOUT must be an integer"):
        load_model(Home(tmp_path), "unused")
