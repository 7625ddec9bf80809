"""A refused login is not tried at every start, and is tried at once when it has been mended."""

import pytest

from tests.support.samples import letter

MENDS = {
    "login": lambda office: office.do(
        "mailbox", "login", office.address, "--password-stdin", input=office.account.password
    ),
    "edit": lambda office: office.do("mailbox", "edit", office.address, "--connections=2"),
    "doctor": lambda office: office.do("doctor"),
    "resume": lambda office: office.do("queue", "resume"),
}


def refuse_imap(office, proxy):
    office.open("--imap", proxy.url()).account.append(letter())
    proxy.answer(rb"^\S+ (LOGIN|AUTHENTICATE) ", b"NO [AUTHENTICATIONFAILED] Wrong password")
    proxy.reset_counts()


@pytest.mark.parametrize("mend", MENDS)
def test_an_imap_login_waits_across_runs_until_it_is_mended(office, imap_proxy, mend):
    refuse_imap(office, imap_proxy)
    office.run_once(75)
    assert f"The IMAP login of {office.address} was refused" in office.run_once(75).stdout
    assert imap_proxy.connections == 1

    imap_proxy.heal()
    MENDS[mend](office)
    assert "sent 1 forward" in office.run_once().stdout


@pytest.mark.parametrize("mend", MENDS)
def test_an_smtp_login_waits_across_runs_until_it_is_mended(office, mend):
    office.relay.logins = logins = {office.address: office.account.password}
    office.open("--smtp-login=same").account.append(letter())
    office.relay.logins, office.relay.connections = {}, 0
    office.run_once(75)
    assert f"The SMTP login of {office.address} was refused" in office.run_once(75).stdout
    assert office.relay.connections == 1

    office.relay.logins = logins
    MENDS[mend](office)
    assert "sent 1 forward" in office.run_once().stdout


def test_the_wait_grows_from_run_to_run_and_a_daemon_keeps_to_it(office, imap_proxy):
    refuse_imap(office, imap_proxy)
    wait = "SELECT extract(epoch FROM c_login_due - c_checked)::integer FROM pimail.t_health"
    for seconds in 900, 1800:
        office.db.execute("UPDATE pimail.t_health SET c_login_due = now()")
        office.run_once(75)
        assert office.column(wait) == [seconds]

    office.start().wait_for_log("waiting after a refused login")
    assert imap_proxy.connections == 2
    imap_proxy.heal()
    office.do("doctor")
    office.relay.wait_for(1)
