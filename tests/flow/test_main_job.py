"""The main job, by the real daemon between real servers."""

import random
import signal
from email import message_from_bytes, policy
from html import unescape

import pytest

from tests.support.office import PATIENCE, eventually
from tests.support.pki import identity
from tests.support.samples import letter
from tests.support.smtp import Relay


def test_a_run_archives_and_forwards_each_message_once(office):
    mail = [letter(f"Order {number}") for number in range(3)]
    office.account.fill(mail)
    flags = office.account.flags()
    office.open(mapping=["--cc", "boss@example.org", "--bcc", "audit@example.org"])

    run = office.start("--once")  # `python -m pimail` itself, where run_once() forks
    assert run.process.wait(PATIENCE) == 0
    assert "Archived 3 messages, sent 3 forwards." in run.log

    assert sorted(office.archived()) == sorted(mail)
    for recipient in "team@example.org", "boss@example.org", "audit@example.org":
        subjects = [each.message["Subject"] for each in office.relay.to(recipient)]
        assert sorted(subjects) == ["Order 0", "Order 1", "Order 2"]
    assert office.account.flags() == flags
    assert "Archived 0 messages, sent 0 forwards." in office.run_once().stdout
    assert len(office.relay.received) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_daemon_hears_of_new_mail_and_stops_on_a_signal(office, number):
    office.configure(reading={"poll_seconds": 3600})
    daemon = office.open().start()
    eventually(lambda: office.column("SELECT c_read FROM pimail.t_health WHERE c_read IS NOT NULL"))

    office.account.append(letter())

    office.relay.wait_for(1)
    assert daemon.stop(number) == 0
    assert office.column("SELECT c_sent IS NOT NULL FROM pimail.t_redirected") == [True]
    assert not office.column("SELECT c_id FROM pimail.v_live_daemon")


@pytest.mark.parametrize("security", ["plain", "starttls", "tls"])
def test_mail_flows_whole_with_and_without_tls(office, security, tmp_path):
    account = office.account
    imap = {"plain": account.url, "starttls": account.starttls_url, "tls": account.tls_url}
    attachment = ("scan.pdf", random.Random(1).randbytes(300_000))
    raw = letter("Devis n° 7", html="<p>Voilà.</p>", attachments=[attachment])
    account.append(raw)
    reader = identity("secure@example.org")
    office.do("cert", "add", reader.write(tmp_path))
    with Relay(security, logins={account.user: account.password}) as relay:
        servers = "--imap", imap[security], "--smtp", relay.url
        trust = ("--smtp-login=same",) if security == "plain" else ("--ca-file", account.ca_file)
        office.open(*servers, *trust, mapping=["--to", "secure@example.org"]).run_once()

    assert office.archived() == [raw]
    office.do("export", tmp_path / "out", "--format", "eml")
    assert [file.read_bytes() for file in (tmp_path / "out").rglob("*.eml")] == [raw]
    (clear,), (sealed,) = relay.to("team@example.org"), relay.to("secure@example.org")
    assert sealed.message["Subject"] == "[...]"
    opened = message_from_bytes(reader.decrypt(sealed.data), policy=policy.default)
    for forward in clear.message, opened:
        assert next(forward.iter_attachments()).get_content() == attachment[1]
        for kind in "plain", "html":
            assert "Devis n° 7" in unescape(forward.get_body((kind,)).get_content())


def test_the_statements_of_the_specification_run_as_written(office):
    office.account.append(letter())
    office.open().run_once()
    (id,) = office.ids()
    old = "SELECT c_id FROM pimail.t_archive WHERE c_received < CURRENT_TIMESTAMP - INTERVAL '{}'"

    assert office.column(old.format("0 days")) == [id]
    assert office.column(old.format("1 days")) == []
    assert office.db.execute(
        f"UPDATE pimail.t_archive SET c_validated=TRUE WHERE c_id={id}"
    ).rowcount
    assert office.column(
        "SELECT * FROM pimail.t_mailbox mbx JOIN pimail.t_folder fld ON fld.c_mailbox=mbx.c_id"
    )
    assert office.column(
        "SELECT * FROM pimail.t_mapping WHERE c_oldfrom IN "
        f"(SELECT c_id FROM pimail.t_mailbox WHERE c_email='{office.address}')"
    )


def test_a_running_daemon_follows_the_command_line(office):
    daemon = office.start()
    daemon.wait_for_log("started")
    office.account.append(letter("First"))

    office.open()
    office.relay.wait_for(1)
    office.mailbox.edit("--imap", office.account.tls_url, "--ca-file", office.account.ca_file)
    office.account.append(letter("Second"))
    office.relay.wait_for(2)
    office.do("mailbox", "remove", office.address)

    eventually(lambda: not office.account.connections())
    assert daemon.stop() == 0
    assert len(office.archived()) == len(office.relay.received) == 2


def test_a_second_daemon_on_the_same_home_is_refused(office):
    office.open().start().wait_for_log("started")

    assert "running already" in office.run_once(75).stderr

    office.account.append(letter())
    office.relay.wait_for(1)
