"""Hands one alert to one channel, directly: never through the outbox, which may be the fault."""

from contextlib import closing
from datetime import UTC, datetime
from email import policy
from email.message import EmailMessage
from email.utils import make_msgid

from pimail.actions.logins import format_plaintext_remedy, login_from
from pimail.actions.shell import run_shell
from pimail.errors import PimailError, TemporaryError
from pimail.home import Home
from pimail.mail import smime
from pimail.net.endpoint import parse_endpoint
from pimail.net.smtp import Envelope, Smtp, SmtpError
from pimail.ops.channels import Channel, Command, Mail, Webhook
from pimail.ops.news import Alert
from pimail.ops.routes import Route, find_route
from pimail.ops.web import TIMEOUT_SECONDS, call
from pimail.store.secrets import unseal

_SEVEN_BIT = policy.SMTP.clone(cte_type="7bit")


def deliver(home: Home, channel: Channel, alert: Alert) -> None:
    match channel:
        case Mail():
            _mail(home, channel, alert)
        case Webhook():
            call(unseal(home, channel.sealed_url).decode(), alert.json)
        case Command():
            _run(home, channel.command, alert)


def _mail(home: Home, channel: Mail, alert: Alert) -> None:
    route = find_route(home, channel)
    data = _compose(alert, channel.to, route, home.settings.sending.generic_subject)
    login = login_from(route.credential, home) if route.credential else None
    envelope = Envelope(route.sender, (channel.to,), len(data), False)
    with closing(Smtp(parse_endpoint(route.smtp, "smtp", route.ca), TIMEOUT_SECONDS)) as relay:
        try:
            relay.connect(login)
            for refusal in relay.begin(envelope).values():
                raise SmtpError(refusal)
            relay.finish(data)
        except SmtpError as error:
            if channel.via and error.failure.needs_withheld_login:
                raise TemporaryError(f"{error} {format_plaintext_remedy(channel.via)}") from error
            raise


def _compose(alert: Alert, to: str, route: Route, generic_subject: str) -> bytes:
    message = EmailMessage(_SEVEN_BIT)
    message["From"], message["To"] = f"pimail <{route.sender}>", to
    message["Date"] = datetime.now(UTC)
    message["Message-ID"] = make_msgid(domain=route.sender.rpartition("@")[2])
    message["Auto-Submitted"] = "auto-generated"  # RFC 3834 §5: no automatic reply comes back
    outer = message.as_bytes().removesuffix(b"\r\n") + _SEVEN_BIT.fold_binary(
        *_SEVEN_BIT.header_store_parse("Subject", generic_subject)
    )
    message["Subject"] = alert.subject
    message.set_content(alert.text)
    if not route.must_encrypt:
        return message.as_bytes()
    if route.certificate is None:
        raise PimailError(f"{to} gets only encrypted mail, and has no valid certificate.")
    recipient = smime.Recipient(route.certificate, route.oaep)
    return smime.encrypt([message.as_bytes()], outer, [recipient], None)


def _run(home: Home, command: str, alert: Alert) -> None:
    """The alert goes by standard input and the environment, so none of it is read as a command."""
    variables = {"PIMAIL_SUBJECT": alert.subject}
    run_shell(home, "The command", command, TIMEOUT_SECONDS, alert.text.encode(), variables)
