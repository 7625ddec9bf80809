"""Whatever the relay does, nothing is lost, and one fault holds up nothing else."""

import json
from collections import Counter

import pytest

from tests.support.office import eventually
from tests.support.samples import letter
from tests.support.smtp import HANG_UP, SILENCE
from tests.support.troubles import NO_SUCH_USER, refuse

TEAM, BOSS, AUDIT = "team@example.org", "boss@example.org", "audit@example.org"
DENIED = "554 5.7.1 Relay access denied"


def receive(office, *subjects):
    office.account.fill([letter(subject) for subject in subjects])


def orders(count):
    return [f"Order {number}" for number in range(count)]


def subjects(office, recipient=TEAM):
    return sorted(each.message["Subject"] for each in office.relay.to(recipient))


def run_again(office, status=0):
    office.make_due()
    return office.run_once(status)


def tries(office):
    return office.column("SELECT c_try FROM pimail.t_redirected ORDER BY c_id")


def faults(office):
    return {each["kind"] for each in json.loads(office.pimail("status", "--json").stdout)["faults"]}


def refuse_messages(office, word, reply):
    office.relay.refuse_message = lambda m: reply if word in m.message["Subject"] else None


@pytest.mark.parametrize(
    ("hook", "fault"),
    [
        ("refuse_connection", "421 4.3.2 Shutting down"),
        ("refuse_connection", HANG_UP),
        ("refuse_sender", "553 5.7.1 Sender address rejected: not owned by user"),
        ("refuse_recipient", DENIED),
        ("refuse_message", "550 5.4.5 Daily user sending limit exceeded"),
    ],
)
def test_a_relays_own_fault_pauses_sending_and_costs_no_tries(office, hook, fault):
    office.configure(sending={"max_tries": 1})
    receive(office, *orders(3))
    office.open(mapping=["--cc", BOSS])
    setattr(office.relay, hook, fault)

    office.run_once(75)
    run_again(office, 75)
    assert "relay_paused" in faults(office)
    assert tries(office) == [0, 0, 0]

    setattr(office.relay, hook, None)
    run_again(office)
    assert subjects(office) == subjects(office, BOSS) == orders(3)
    assert "relay_paused" not in faults(office)


def test_a_refused_login_is_tried_once_and_says_what_to_do(office):
    office.relay.logins = {office.address: office.account.password}
    receive(office, *orders(30))
    office.open("--smtp-login=same")
    office.relay.logins, office.relay.connections = {}, 0

    assert "pimail mailbox" in office.run_once(75).stdout

    assert office.relay.connections == 1
    assert not any(tries(office))


def test_a_daemon_waits_for_a_relay_that_is_down_and_for_no_other(office, dovecot):
    office.configure(sending={"min_backoff_seconds": 0.1, "poll_seconds": 0.1})
    other = dovecot.account()
    receive(office, "Late")
    other.fill([letter("On time")])
    office.open()
    with type(office.relay)() as working:
        servers = "--imap", other.url, "--smtp", working.url
        office.do("mailbox", "add", other.user, *servers, "--password-stdin", input=other.password)
        office.do("mapping", "add", other.user, "--to", TEAM, "--since=all", "--apply")
        office.relay.stop()

        daemon = office.start()
        daemon.wait_for_log("sending paused")
        working.wait_for(1)

    office.relay.start()
    daemon.wait_for_log("sending again")
    assert subjects(office) == ["Late"]


def test_only_the_recipient_who_was_deferred_is_tried_again(office):
    receive(office, "Order")
    office.open(mapping=["--cc", BOSS, "--bcc", AUDIT])
    refuse(office, BOSS, "450 4.2.1 Busy")

    office.run_once(75)
    office.relay.refuse_recipient = None
    office.run_once(75)  # too early
    assert office.column("SELECT c_sent FROM pimail.t_redirected") == [None]
    run_again(office)

    first, second = office.relay.received
    assert (set(first.recipients), second.recipients) == ({TEAM, AUDIT}, (BOSS,))
    assert first.data == second.data


def test_a_refused_recipient_is_given_up_once_and_the_reset_sends_to_them_alone(office):
    receive(office, "Order")
    office.open(mapping=["--cc", BOSS])
    refuse(office, BOSS)

    log = office.run_once(1).stderr + run_again(office, 1).stderr
    assert log.count("given up") == 1
    assert NO_SUCH_USER in office.do("queue", "list")

    office.relay.refuse_recipient = None
    office.db.execute("UPDATE pimail.t_redirected SET c_try = 0, c_signaled = false")
    office.run_once()
    assert [each.recipients for each in office.relay.received] == [(TEAM,), (BOSS,)]


def test_a_deferred_message_waits_longer_each_time_until_its_tries_run_out(office):
    office.configure(sending={"max_tries": 3})
    receive(office, "Order")
    office.open()
    office.relay.refuse_message = "451 4.3.0 Try later"
    wait = "SELECT extract(epoch FROM c_due - c_tried)::integer FROM pimail.t_redirected"

    for seconds in 300, 600:
        run_again(office, 75)
        assert office.column(wait) == [seconds]
    log = run_again(office, 1).stderr + run_again(office, 1).stderr
    assert log.count("given up") == 1
    assert tries(office) == [3]

    office.relay.refuse_message = None
    office.db.execute("UPDATE pimail.t_redirected SET c_try = 0, c_signaled = false")
    office.run_once()
    assert subjects(office) == ["Order"]


def test_a_relay_that_never_confirms_gets_three_copies_with_one_message_id(office):
    receive(office, "Order")
    office.open()
    office.relay.refuse_message = HANG_UP

    for status in 75, 75, 1, 1:
        run_again(office, status)

    assert len(office.relay.received) == 3
    assert len({each.data for each in office.relay.received}) == 1
    assert "may have been sent" in office.do("queue", "list")

    office.relay.refuse_message = None
    office.do("queue", "retry", *office.ids())
    assert "possibly a second time" in office.run_once().stderr
    assert "maybe_twice" in faults(office)


@pytest.mark.parametrize("reply", [HANG_UP, "451 4.3.0 Filter error", "421 4.3.0 Filter error"])
def test_three_messages_that_always_fail_do_not_hold_up_46_others(office, reply):
    office.open("--connections=1").do("queue", "pause")
    receive(office, "Bad 1", "Bad 2", "Bad 3")
    office.run_once(75)
    receive(office, *orders(46))
    refuse_messages(office, "Bad", reply)
    office.do("queue", "resume")

    for _ in range(4):
        run_again(office, None)

    assert [each for each in subjects(office) if "Bad" not in each] == sorted(orders(46))
    hangs_up = reply != "451 4.3.0 Filter error"  # three times in a row, which pauses briefly
    assert "relay_paused" not in faults(office) or hangs_up


def test_a_message_that_keeps_drawing_a_421_does_not_make_later_mail_wait(office):
    receive(office, "Bad")
    refuse_messages(office, "Bad", "421 4.3.0 Filter error")
    office.open().run_once(75)
    office.make_due()
    office.start().wait_for_log("deferred")

    office.account.append(letter("Good"))

    eventually(lambda: "Good" in subjects(office))
    assert "relay_paused" not in faults(office)


def test_a_recipient_whom_the_relay_will_not_serve_holds_up_no_other(office):
    receive(office, *orders(5))
    office.open(to=BOSS).do(
        "mapping", "add", office.address, "--to", TEAM, "--since=all", "--apply"
    )
    refuse(office, BOSS, DENIED)

    office.run_once(75)
    assert subjects(office) == orders(5)
    assert not faults(office) & {"relay_paused", "given_up"}

    refuse(office, BOSS, None)
    run_again(office)
    assert subjects(office, BOSS) == orders(5)


def test_relaying_denied_to_the_recipients_of_every_mapping_pauses_sending(office):
    receive(office, *orders(3))
    office.open(to=BOSS).do(
        "mapping", "add", office.address, "--to", TEAM, "--since=all", "--apply"
    )
    office.relay.refuse_recipient = DENIED

    office.run_once(75)

    assert faults(office) & {"relay_paused", "given_up"} == {"relay_paused"}


@pytest.mark.parametrize("reply", [HANG_UP, "421 4.7.0 Too many messages", "452 4.5.3 No more"])
def test_a_relay_that_takes_few_messages_on_a_connection_gets_more_connections(office, reply):
    receive(office, *orders(7))
    office.open("--connections=1")
    begun = Counter()

    def two_each(sender):
        begun[office.relay.connections] += 1
        return reply if begun[office.relay.connections] > 2 else None

    office.relay.refuse_sender = two_each

    office.run_once()
    assert subjects(office) == orders(7)


@pytest.mark.parametrize("hook", ["refuse_connection", "refuse_message"])
def test_a_relay_that_allows_one_connection_is_not_paused(office, hook):
    receive(office, *orders(40))
    office.open()
    reply = "432 4.3.2 Concurrent connections limit exceeded"
    setattr(office.relay, hook, lambda _: reply if len(office.relay.sessions) > 1 else None)

    office.run_once()

    assert subjects(office) == sorted(orders(40))


def test_a_relay_that_takes_one_recipient_at_a_time_gets_each_in_turn(office):
    receive(office, "Order")
    office.open(mapping=["--cc", BOSS, "--bcc", AUDIT])
    named = []
    office.relay.refuse_sender = lambda _: named.clear()

    def only_one(address):
        named.append(address)
        return "452 4.5.3 Too many recipients" if len(named) > 1 else None

    office.relay.refuse_recipient = only_one

    office.run_once()
    assert sorted(each.recipients for each in office.relay.received) == [(AUDIT,), (BOSS,), (TEAM,)]


def test_a_connection_that_was_closed_while_idle_costs_nothing(office):
    office.open().start()
    office.account.append(letter("First"))
    eventually(lambda: tries(office) == [1])

    office.relay.cut()
    office.account.append(letter("Second"))

    eventually(lambda: tries(office) == [1, 1])
    assert subjects(office) == ["First", "Second"]


def test_a_message_that_the_relay_sits_on_holds_up_neither_others_nor_the_stop(office):
    receive(office, *orders(3))
    office.open()
    office.relay.refuse_message = lambda _: None if office.relay.received else SILENCE
    daemon = office.start()

    office.relay.wait_for(3)
    assert daemon.stop() == 0

    assert run_again(office).stderr.count("possibly a second time") == 1
    assert len(office.relay.received) == 4
    assert office.relay.received[0].data == office.relay.received[3].data
