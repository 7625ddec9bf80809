"""The SMTP client against a real relay."""

import threading
from contextlib import closing, contextmanager

import pytest
from msgspec.structs import replace

from pimail.mail.retry import Reach, Step, reach
from pimail.net import smtp as smtp_module
from pimail.net.endpoint import Login, parse_endpoint
from pimail.net.smtp import Envelope, Smtp, SmtpError
from tests.support.proxy import Proxy
from tests.support.smtp import HANG_UP, SILENCE, Relay

SENDER, SALES, LEGAL = "contact@example.org", "sales@example.org", "legal@example.org"
MAIL = b"Subject: hello\r\n\r\nHello.\r\n"


def envelope(*recipients, sender=SENDER, size=100, eight_bit=False):
    return Envelope(sender, recipients or (SALES,), size, eight_bit)


@contextmanager
def connected(relay, login=None, url=None, timeout=30):
    with closing(Smtp(parse_endpoint(url or relay.url, "smtp", relay.ca), timeout)) as smtp:
        smtp.connect(login and replace(login, plaintext_url=relay.url))
        yield smtp


def send(smtp, to=None, data=MAIL):
    refused = smtp.begin(to or envelope())
    smtp.finish(data, None)
    return refused


def failure_of(call, *arguments):
    with pytest.raises(SmtpError) as raised:
        call(*arguments)
    return raised.value.failure


@pytest.fixture(params=[True, False], ids=["pipelined", "in turn"])
def relay(request):
    with Relay(pipelining=request.param) as relay:
        yield relay


@pytest.fixture
def smtp(relay):
    with connected(relay) as smtp:
        yield smtp


@pytest.mark.parametrize("security", ["plain", "starttls", "tls"])
@pytest.mark.parametrize(
    ("mechanism", "secret"),
    [("PLAIN", "mot de passe é€"), ("LOGIN", "é"), ("XOAUTH2", "token"), ("XOAUTH2", "t" * 2500)],
    ids=["PLAIN", "LOGIN", "XOAUTH2", "long token"],
)
def test_a_message_arrives_after_a_login(security, mechanism, secret):
    login = Login(SENDER, secret, oauth=mechanism == "XOAUTH2")
    relay = Relay(security, logins={SENDER: secret}, mechanisms=[mechanism])
    with relay, connected(relay, login) as smtp:
        assert send(smtp, envelope(SALES, LEGAL)) == {}
    [got] = relay.received
    assert (got.user, got.sender, got.recipients, got.data) == (
        SENDER,
        SENDER,
        (SALES, LEGAL),
        MAIL,
    )


@pytest.mark.parametrize("oauth", [False, True])
def test_a_wrong_secret_is_the_relays_fault(oauth):
    with Relay(logins={SENDER: "right"}) as relay:
        failure = failure_of(connected(relay, Login(SENDER, "hunter2", oauth)).__enter__)
    assert (failure.step, failure.code, reach(failure)) == (Step.LOGIN, 535, Reach.RELAY)
    assert str(failure).startswith("The relay refused the login: 535 5.7.8")


def test_a_relay_that_takes_no_token_says_what_it_takes():
    with Relay(logins={}, mechanisms=["PLAIN"]) as relay:
        failure = failure_of(connected(relay, Login(SENDER, "token", oauth=True)).__enter__)
    assert "takes no OAuth2 token; it offers PLAIN" in str(failure)


def test_no_login_is_tried_where_none_is_offered(relay):
    with connected(relay, Login(SENDER, "unused")) as smtp:
        send(smtp)
    assert relay.received[0].user is None


def test_a_backlog_costs_one_round_trip_a_message():
    relay = Relay()
    with relay, Proxy(relay.port, imap=False) as proxy:
        with connected(relay, url=proxy.url("smtp+plain")) as smtp:
            smtp.begin(envelope())
            smtp.finish(MAIL, envelope(LEGAL))
            relay.wait_for(1)
            sent = proxy.bytes_up
            assert smtp.begin(envelope(LEGAL)) == {}
            assert proxy.bytes_up == sent
            smtp.finish(MAIL, None)
        assert [each.recipients for each in relay.received] == [(SALES,), (LEGAL,)]


@pytest.mark.parametrize(
    ("data", "delivered"),
    [
        (b".first\r\n.\r\n..\r\nRSET\r\na.b\r\n", None),
        (b"\0\xff" * 2000 + b"\r\n", None),
        ((b"." * 998 + b"\r\n") * 2500, None),
        (b"no line end", b"no line end\r\n"),
        (b"\nbare\n.\nends\n", b"\r\nbare\r\n.\r\nends\r\n"),
    ],
    ids=["dots", "binary", "several blocks", "no line end", "bare LF"],
)
def test_content_cannot_end_the_message(relay, smtp, data, delivered):
    send(smtp, data=data)
    assert [each.data for each in relay.received] == [delivered or data]


def test_one_refused_recipient_does_not_stop_the_others(relay, smtp):
    relay.refuse_recipient = lambda address: "450 4.2.1 Busy" if address == LEGAL else None
    refused = send(smtp, envelope(LEGAL, SALES))
    assert [(who, why.code, why.permanent) for who, why in refused.items()] == [(LEGAL, 450, False)]
    assert relay.received[0].recipients == (SALES,)


def test_the_session_goes_on_after_each_kind_of_refusal(relay, smtp):
    relay.refuse_sender = "553 5.7.1 Not yours"
    assert failure_of(smtp.begin, envelope()).step is Step.MAIL
    relay.refuse_sender, relay.refuse_recipient = None, "550-5.1.1 No such\r\n550 5.1.1 user"
    assert smtp.begin(envelope())[SALES].text == "5.1.1 No such 5.1.1 user"
    relay.refuse_recipient, relay.refuse_message = None, "554 5.6.0 No"
    smtp.begin(envelope())
    assert failure_of(smtp.finish, MAIL, envelope(LEGAL)).permanent
    relay.refuse_message = None
    send(smtp, envelope(LEGAL))
    assert ([each.recipients for each in relay.received], relay.connections) == ([(LEGAL,)], 1)


def test_an_announced_message_that_is_withdrawn_is_not_sent(relay, smtp):
    smtp.begin(envelope())
    smtp.finish(MAIL, envelope(LEGAL))
    smtp.begin(envelope())
    smtp.finish(MAIL, envelope(LEGAL))
    smtp.close()
    assert [each.recipients for each in relay.received] == [(SALES,), (SALES,)]


def test_a_hang_up_after_the_body_is_uncertain(relay, smtp):
    relay.refuse_message = HANG_UP
    failure = failure_of(send, smtp)
    assert failure.uncertain and not failure.permanent and not smtp.connected
    assert len(relay.received) == 1


@pytest.mark.parametrize(
    "garbage", ["2500 OK", "what?", "550 " + "x" * 9000, "250-on\r\n" * 2000 + "250 OK"], ids=len
)
def test_a_garbled_final_reply_is_neither_success_nor_refusal(relay, smtp, garbage):
    relay.refuse_message = garbage
    assert failure_of(send, smtp).uncertain and not smtp.connected


def test_a_connection_lost_before_the_dot_is_not_uncertain(relay, smtp):
    smtp.begin(envelope())
    relay.cut()
    failure = failure_of(smtp.finish, MAIL * 200_000, None)
    assert (failure.step, failure.lost, failure.uncertain) == (Step.BODY, True, False)


def test_421_closes_the_session(relay, smtp):
    relay.refuse_recipient = "421 4.3.2 Shutting down"
    assert reach(failure_of(smtp.begin, envelope())) is Reach.MESSAGE
    assert not smtp.connected


def test_a_refused_connection_says_why(relay):
    relay.refuse_connection = "432 4.3.2 Concurrent connections limit exceeded"
    assert failure_of(connected(relay).__enter__).too_many_connections


def test_the_final_reply_is_awaited_longer_than_any_other(relay, monkeypatch):
    monkeypatch.setattr(smtp_module, "FINAL_DOT_TIMEOUT", 0.3)
    relay.refuse_message = SILENCE
    with connected(relay) as smtp:
        smtp.begin(envelope())
        smtp._timeout = 0.1
        assert "did not answer within 0.3 s" in str(failure_of(smtp.finish, MAIL, None))


def test_abort_ends_the_wait_for_the_final_reply(relay, smtp):
    relay.refuse_message = SILENCE
    stopper = threading.Thread(target=lambda: (relay.wait_for(1), smtp.abort()))
    stopper.start()
    assert failure_of(send, smtp).uncertain
    stopper.join()


def test_size_and_eight_bit_follow_the_relay():
    with Relay(max_size=1000) as relay, connected(relay) as smtp:
        assert (smtp.max_size, smtp.eight_bit) == (1000, True)
        assert failure_of(smtp.begin, envelope(size=1001)).too_large
        assert failure_of(send, smtp, envelope(), MAIL * 100).too_large
        send(smtp, envelope(eight_bit=True))
        assert relay.received[0].options == ("SIZE=100", "BODY=8BITMIME")
    with Relay(eight_bit=False) as relay, connected(relay) as smtp:
        assert (smtp.max_size, smtp.eight_bit) == (None, False)


def test_smtputf8_is_used_only_where_needed():
    with Relay(utf8=True) as relay, connected(relay) as smtp:
        send(smtp, envelope("info@straße.example"))
        send(smtp, envelope("secrétariat@example.org"))
    assert [(each.recipients, each.options) for each in relay.received] == [
        (("info@xn--strae-oqa.example",), ()),
        (("secrétariat@example.org",), ("SMTPUTF8",)),
    ]


@pytest.mark.parametrize(
    "address",
    [
        "secrétariat@example.org",
        f"{LEGAL}>\r\nRCPT TO:<{LEGAL}",
        f"{LEGAL}> NOTIFY=SUCCESS",
        '"a\r\nb"@example.org',
        "a\ud800@example.org",
        "legal",
    ],
    ids=ascii,
)
def test_an_address_that_cannot_be_sent_fails_alone(relay, smtp, address):
    assert smtp.begin(envelope(address))[address].permanent
    assert failure_of(smtp.begin, envelope(sender=address)).step is Step.MAIL
    assert send(smtp, envelope(address, SALES)).keys() == {address}
    assert [each.recipients for each in relay.received] == [(SALES,)]
