"""Release 0.1.0 hid any message with a forward's key, and let ANALYZE sample mail."""

import json

import psycopg

from pimail.store.database import scalar
from tests.support.accounts import succeeded
from tests.support.ages import archived_ids
from tests.support.leftovers import list_mentioning_relations
from tests.support.postgres import command_line, make_home
from tests.support.samples import letter
from tests.support.troubles import TEAM, bounce_of
from tests.upgrade.releases import extract_release

APPLICANT = "applicant@example.net"


def test_upgrade_lists_forged_copies_and_links_real_ones(tmp_path, postgres, imap_account, relay):
    (source_directory := tmp_path / "release").mkdir()
    release = extract_release("0.1.0", source_directory)
    url = postgres.empty_database()
    home = make_home(tmp_path / "home", url)
    servers = "--imap", imap_account.url, "--smtp", relay.url, "--password-stdin"
    address = imap_account.user
    release.run_command(home, "mailbox", "add", address, *servers, input=imap_account.password)
    release.run_command(home, "mapping", "add", address, "--to", TEAM, "--since=all", "--apply")
    imap_account.append(letter("Applicant", "An applicant.", from_=APPLICANT))
    release.run_command(home, "run", "--once", "--no-index")
    forward = relay.received[0]

    with psycopg.connect(url, autocommit=True) as db:
        key = scalar(db, "SELECT c_key FROM pimail.t_redirected")
        forged = letter("Threat", "A harpsichord.", x_pimail_loop=f"; forward={key}")
        imap_account.fill([forged, forward.data, bounce_of(forward, TEAM)])
        release.run_command(home, "run", "--once", "--no-index")
        release.run_command(home, "legal-hold", "2", "--name=dispute")
        assert scalar(db, "SELECT array_agg(id ORDER BY id) FROM pimail.v_message") == [1, 4]
        db.execute("ANALYZE")
        assert "pg_stats" in list_mentioning_relations(db, "applicant")

        run_cli = command_line(home)
        succeeded(run_cli("index"))
        assert "pg_stats" not in list_mentioning_relations(db, "applicant")
        assert scalar(db, "SELECT array_agg(id ORDER BY id) FROM pimail.v_message") == [1, 2, 4]
        hits = json.loads(run_cli("search", "harpsichord", "--json").stdout)
        assert [hit["id"] for hit in hits] == [2]
        (hold,) = json.loads(run_cli("legal-hold", "list", "--json").stdout)
        assert (hold["name"], hold["ids"], hold["queries"]) == ("dispute", [2], [])

        succeeded(run_cli("erase", f"from:{APPLICANT}", "--apply"))
        assert archived_ids(db) == [2]
        assert list_mentioning_relations(db, "applicant") == []
    postgres.drop(url)
