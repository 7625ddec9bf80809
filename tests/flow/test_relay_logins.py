"""A relay without TLS is sent a login only if the user gave one for that relay."""

import pytest

from tests.support.accounts import succeeded
from tests.support.samples import letter
from tests.support.smtp import Relay

TEAM, PARTNER, ADMIN = "team@example.org", "partner@example.com", "admin@example.org"
OWN_LOGIN = ("--smtp-user=relay", "--smtp-password-command=echo secret")


def offer_auth(office, relay, *, required=False):
    relay.logins = {office.address: office.account.password, "relay": "secret"}
    relay.requires_login = required


def use_every_smtp_client(office):
    """Connect from `mailbox edit`, the daemon, `doctor` and an alert."""
    office.mailbox.edit("--password-stdin", input=office.account.password)
    office.account.append(letter())
    office.run_once()
    office.do("doctor")
    office.do("alert", "add", "--mail", ADMIN)


@pytest.mark.parametrize("options", [(), ("--smtp-login=none",)])
def test_optional_auth_without_tls_gets_no_credentials(office, options):
    offer_auth(office, office.relay)
    office.open(*options)

    use_every_smtp_client(office)

    assert office.relay.login_attempts == []
    assert [each.recipients for each in office.relay.received] == [(TEAM,), (ADMIN,)]
    assert "with no login" in office.do("mailbox", "list", office.address)


@pytest.mark.parametrize("options", [("--smtp-login=same",), OWN_LOGIN])
def test_explicit_login_is_sent_without_tls(office, options):
    offer_auth(office, office.relay, required=True)
    office.open(*options)

    use_every_smtp_client(office)

    expected_user = "relay" if options == OWN_LOGIN else office.address
    assert [each.user for each in office.relay.received] == [expected_user] * 2


def test_smtp_login_none_sends_no_auth_over_tls(office):
    with Relay("tls") as relay:
        offer_auth(office, relay)
        office.open("--smtp", relay.url, "--ca-file", office.account.ca_file, "--smtp-login=none")
        use_every_smtp_client(office)
    assert (relay.login_attempts, len(relay.received)) == ([], 2)


def test_oauth_token_is_not_sent_without_tls(oauth_mailbox, tokens):
    servers = "--imap", oauth_mailbox.account.url, "--smtp", oauth_mailbox.relay.url
    output = succeeded(oauth_mailbox.run("add", *servers, *tokens.options("device")))
    assert "--smtp-login same" in output
    assert oauth_mailbox.relay.login_attempts == []


@pytest.mark.parametrize("options", [("--smtp-login=same",), OWN_LOGIN])
@pytest.mark.parametrize("security", ["plain", "tls"])
def test_consent_does_not_follow_the_mailbox_to_another_plain_relay(office, security, options):
    with Relay(security) as first_relay:
        offer_auth(office, first_relay)
        office.open("--smtp", first_relay.url, "--ca-file", office.account.ca_file, *options)
    assert first_relay.login_attempts
    offer_auth(office, office.relay)

    office.mailbox.edit("--smtp", office.relay.url)
    office.do("mailbox", "login", office.address, "--password-stdin", input=office.account.password)
    use_every_smtp_client(office)

    assert office.relay.login_attempts == []


@pytest.mark.parametrize(
    ("hook", "reply"),
    [
        ("refuse_sender", "530 5.7.0 Authentication required"),
        ("refuse_recipient", "554 5.7.1 Relay access denied"),
        ("refuse_recipient", "550 5.7.1 Client does not have permission"),
        ("refuse_recipient", "553 Sorry, log in first"),
    ],
)
def test_demand_for_a_withheld_login_pauses_sending_with_a_remedy(office, hook, reply):
    office.configure(sending={"max_tries": 1})
    offer_auth(office, office.relay)
    setattr(office.relay, hook, reply)
    office.account.append(letter())
    assert "--smtp-login same" in office.mailbox.add()
    office.do("mapping", "add", office.address, "--to", TEAM, "--since=all", "--apply")

    for _ in range(2):
        office.make_due()
        office.run_once(75)

    assert "--smtp-login same" in office.pimail("status").output
    assert "--smtp-login same" in office.pimail("doctor").output
    assert "--smtp-login same" in office.pimail("alert", "add", "--mail", ADMIN).output
    assert office.relay.login_attempts == []
    setattr(office.relay, hook, None)
    office.mailbox.edit("--smtp-login=same")
    office.run_once()
    assert [each.user for each in office.relay.received] == [office.address]


def test_external_recipient_is_not_given_up_when_only_local_ones_need_no_login(office):
    offer_auth(office, office.relay)
    office.relay.refuse_recipient = {PARTNER: "554 5.7.1 Relay access denied"}.get
    office.account.append(letter())
    office.open(mapping=["--cc", PARTNER]).run_once(75)
    assert "--smtp-login same" in office.pimail("status").output

    office.relay.refuse_recipient = None
    office.mailbox.edit("--smtp-login=same")
    office.make_due()
    office.run_once()

    assert [each.recipients for each in office.relay.received] == [(TEAM,), (PARTNER,)]


def test_unknown_recipient_does_not_pause_a_relay_with_optional_auth(office):
    offer_auth(office, office.relay)
    office.relay.refuse_recipient = {PARTNER: "550 5.1.1 No such user"}.get
    office.account.fill([letter(), letter()])
    office.open(mapping=["--cc", PARTNER]).run_once(None)

    assert len(office.relay.to(TEAM)) == 2
    assert office.column("SELECT c_paused_until FROM pimail.t_relay") == [None]
