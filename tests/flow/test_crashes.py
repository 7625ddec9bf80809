"""kill -9 at each step loses nothing, and repeats at most the one message in flight."""

import re
import shutil
import signal
from collections import Counter
from contextlib import contextmanager
from functools import partial

import psycopg
import pytest

from pimail.home import Home
from pimail.store.database import connect
from pimail.store.location import save_external_url
from tests.support import pki
from tests.support.crashes import REPORT_WRITES, die_after, fail_to_compose, steps_of
from tests.support.forked import run_once
from tests.support.samples import letter
from tests.support.troubles import hold_offers

BOSS, AUDIT = "boss@example.org", "audit@example.org"
KILLED = -signal.SIGKILL

STATE = """
SELECT pimail.eml(a.c_id), c_validated, c_held,
       (SELECT count(*) FROM pimail.t_location WHERE c_identity = a.c_id),
       (SELECT count(*) FROM pimail.t_attachment WHERE c_archive = a.c_id),
       (SELECT count(*) FROM pimail.t_job WHERE c_archive = a.c_id),
       ARRAY(SELECT (c_address, c_state)::text
             FROM pimail.t_delivery WHERE c_archive = a.c_id ORDER BY 1),
       ARRAY(SELECT (c_key, c_encrypted, c_sent IS NULL, c_signaled, c_sending)::text
             FROM pimail.t_redirected WHERE c_archive = a.c_id ORDER BY 1)
FROM pimail.t_archive a ORDER BY 1
"""
FLAGGED = """
SELECT c_key, c_address FROM pimail.t_redirected r JOIN pimail.t_delivery ON c_redirected = r.c_id
WHERE c_uncertain > 0
"""
IN_FLIGHT = "SELECT c_key FROM pimail.t_redirected WHERE c_sending"
VALIDATED_TOO_EARLY = """
SELECT c_id FROM pimail.t_archive a
WHERE c_validated AND NOT EXISTS (SELECT FROM pimail.t_redirected WHERE c_archive = a.c_id)
"""


@contextmanager
def copy_of(office, postgres, template):
    """The same home and database, as they were before the run."""
    home = Home(office.home.path.with_name("copy"))
    shutil.copytree(office.home.path, home.path)
    url = postgres.empty_database(f"TEMPLATE {template} STRATEGY FILE_COPY")
    save_external_url(home, url)
    office.relay.received.clear()
    with connect(home) as db:
        yield home, db
    postgres.drop(url)
    shutil.rmtree(home.path)


def copies(relay):
    """How often each forward's key reached each recipient."""
    return Counter(
        (re.match(r"<pimail\.(\w+)@", each.message["Message-ID"])[1], recipient)
        for each in relay.received
        for recipient in each.recipients
    )


def test_a_run_that_is_killed_at_any_step_ends_like_an_undisturbed_one(office, postgres, tmp_path):
    invoice = letter("Invoice", attachments={"invoice.pdf": bytes(range(256)) * 100})
    office.account.fill([letter("Earlier")])
    run_once(office.open("--connections=1", mapping=["--cc", BOSS, "--cc", AUDIT]).home)
    office.account.fill([invoice, letter("Order"), letter("Special offer")])
    office.do("cert", "add", pki.identity(BOSS).write(tmp_path))
    hold_offers(office)
    office.relay.refuse_message = lambda m: "554 5.6.0 No" if b"Order" in m.data else None
    office.db.execute(REPORT_WRITES)
    template = office.db.info.dbname
    office.db.close()

    with copy_of(office, postgres, template) as (home, db):
        steps = steps_of(run_once(home, 1, prepare=partial(die_after, None)))
        expected, delivered = db.execute(STATE).fetchall(), copies(office.relay)
    assert len(expected) == 4
    assert list(delivered.values()) == [1] * 4
    assert "send #3" in steps
    assert any(re.match("commit t_archive .*t_redirected", step) for step in steps)

    for step in steps:
        print(step)
        with copy_of(office, postgres, template) as (home, db):
            run_once(home, KILLED, prepare=partial(die_after, step))
            assert not db.execute(VALIDATED_TOO_EARLY).fetchall()
            in_flight_keys = {key for (key,) in db.execute(IN_FLIGHT)}
            assert "re-scanning" not in run_once(home, 1).stderr  # which would hide a gap

            assert db.execute(STATE).fetchall() == expected
            assert copies(office.relay).keys() == delivered.keys()
            again = list((copies(office.relay) - delivered).elements())
            repeated_keys = {key for key, _ in again}
            # Another thread's step, such as giving up a forward, may coincide with a send.
            assert repeated_keys <= in_flight_keys
            assert step.startswith("send") <= len(repeated_keys) <= 1
            assert len(again) == len(set(again) & set(db.execute(FLAGGED)))


@pytest.mark.parametrize("fatally", [False, True], ids=["raises", "kills"])
def test_a_message_that_cannot_be_composed_is_set_aside_and_the_rest_flows(office, fatally):
    mail = [letter("First"), letter("Poison"), letter("Last")]
    office.account.fill(mail)
    office.open()
    bug = partial(fail_to_compose, b"Poison", fatally)

    for _ in range(4 * fatally):  # once among the others, and three times alone
        office.run_once(KILLED, prepare=bug)
    ran = office.run_once(1, prepare=bug, bugs=not fatally)

    assert ("crashed 3 times" if fatally else "a bug") in ran.stdout
    assert sorted(office.archived()) == sorted(mail)
    assert {each.message["Subject"] for each in office.relay.received} == {"First", "Last"}
    (poison,) = office.column("SELECT id FROM pimail.v_message WHERE NOT validated")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        office.db.execute("DELETE FROM pimail.t_archive WHERE c_id = %s", [poison])

    office.do("queue", "retry", poison)
    office.run_once()
    assert office.relay.received[-1].message["Subject"] == "Poison"


def test_a_message_whose_sending_kills_the_process_is_sent_three_times_at_most(office):
    office.account.fill([letter()])
    office.open()

    for _ in range(3):
        office.run_once(KILLED, prepare=partial(die_after, "send #1"))

    assert "may have arrived" in office.run_once(1).stdout
    assert list(copies(office.relay).values()) == [3]
