"""Mail that was purged or erased stays gone, though the server still has it."""

from datetime import UTC, datetime, timedelta

from tests.support.office import eventually
from tests.support.samples import letter


def test_erased_mail_is_neither_sent_nor_read_again(office):
    kept = letter("Kept")
    office.account.fill([letter("Erased", from_="someone@example.com"), kept])
    office.open().do("queue", "pause")
    office.run_once(None)

    erased = office.do("erase", "from:someone@example.com", "--apply")
    assert "1 unsent forward" in erased
    office.do("queue", "resume")
    office.account.renumber()
    office.run_once()

    assert office.archived() == [kept]
    assert len(office.relay.received) == 1
    assert "1 archived, 1 purged" in office.do("verify", "--source")


def test_the_daemon_purges_expired_mail_but_not_under_a_hold(office):
    arrived = datetime.now(UTC) - timedelta(800)
    held, recent = letter("Held", date=arrived), letter("Recent")
    office.account.fill([letter("Expired", date=arrived), held], arrived=arrived)
    office.account.fill([recent])
    office.open(to=None).run_once()
    office.do("legal-hold", "subject:Held")
    office.mailbox.edit("--keep", "1y", "--apply")

    daemon = office.start()
    eventually(lambda: len(office.ids()) == 2)
    assert daemon.stop() == 0
    office.account.renumber()
    office.run_once()
    assert set(office.archived()) == {held, recent}


def test_running_daemon_evaluates_new_mail_against_a_standing_hold(office):
    office.open(to=None).do("legal-hold", "subject:lease")
    office.start().wait_for_log("started")
    office.account.fill([letter("Lease"), letter("Lunch")])

    eventually(lambda: len(office.ids()) == 2)
    eventually(lambda: not office.column("SELECT 1 FROM pimail.v_hold_pending"))
    held_subjects = (
        "SELECT subject FROM pimail.t_legal_hold JOIN pimail.v_message ON id = c_archive"
    )
    assert office.column(held_subjects) == ["Lease"]
