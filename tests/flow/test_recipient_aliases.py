"""The encryption rule applies to every alias of a recipient who has a certificate."""

import pytest

from pimail.store.certificates import find_recipient
from tests.support import pki
from tests.support.accounts import succeeded
from tests.support.forwards import read
from tests.support.samples import letter

SAFE, INVOICES, ORDERS = "safe@example.org", "safe+invoices@example.org", "safe+orders@example.org"


@pytest.fixture
def add_certificate(pimail, tmp_path):
    def add_certificate(address, *options):
        identity = pki.identity(address)
        succeeded(pimail("cert", "add", identity.write(tmp_path), *options))
        return identity

    return add_certificate


def decrypt_subjects(office, address, identity):
    return [read(identity.decrypt(each.data))["Subject"] for each in office.relay.to(address)]


@pytest.mark.parametrize(
    ("certified", "address", "is_alias"),
    [
        (SAFE, INVOICES, True),
        (INVOICES, SAFE, True),
        (INVOICES, ORDERS, True),
        (SAFE, "safe+a+b@example.org", True),
        ("Jane.Doe@GMail.com", "janedoe+x@googlemail.com", True),
        ("janedoe@googlemail.com", "j.a.n.e.doe@gmail.com", True),
        ("jane.doe@example.org", "janedoe@example.org", False),
        (SAFE, "safe@sub.example.org", False),
        (SAFE, "safer@example.org", False),
        ("+15550100@fax.example", "+15550199@fax.example", False),
    ],
)
def test_find_recipient_resolves_aliases(db, add_certificate, certified, address, is_alias):
    add_certificate(certified)
    record = find_recipient(db, address)
    assert (record and record.address) == (certified.lower() if is_alias else None)


def test_own_record_has_priority_even_without_a_valid_certificate(db, pimail, add_certificate):
    for address in (SAFE, INVOICES):
        add_certificate(address)
    assert find_recipient(db, ORDERS).address == SAFE

    succeeded(pimail("cert", "remove", INVOICES))
    assert find_recipient(db, INVOICES).der is None

    assert "still gets no plaintext" in succeeded(pimail("cert", "forget", INVOICES))
    assert find_recipient(db, INVOICES).address == SAFE


def test_forwards_trials_and_alerts_to_an_alias_are_encrypted(office, add_certificate):
    base, alias = "safe@xn--socit-esab.example", "safe+invoices@xn--socit-esab.example"
    identity = add_certificate(base, "--for", alias)
    office.account.append(letter("Payroll"))
    office.open(to=None)
    recipients = "--to=Safe+Invoices@SOCIÉTÉ.example", "--cc", base
    output = office.do("mapping", "add", office.address, *recipients, "--since=all", "--apply")
    assert f"{alias} is encrypted to the certificate of {base}" in output

    office.run_once()
    office.do("cert", "test", alias)
    office.run_once()
    office.do("alert", "add", "--mail", alias)

    forward, trial, alert = decrypt_subjects(office, alias, identity)
    assert (forward, trial) == ("Payroll", "Trial of encrypted mail")
    assert "This is a test" in alert


def test_queued_plaintext_for_an_alias_is_composed_again(office, pimail, tmp_path):
    office.account.append(letter("Payroll"))
    office.open(to=INVOICES).do("queue", "pause")
    office.run_once(75)
    identity = pki.identity(SAFE)

    output = office.do("cert", "add", identity.write(tmp_path))
    office.do("queue", "resume")
    office.run_once()

    assert "1 unsent forward will leave encrypted" in output
    assert "No mapping" not in output
    assert decrypt_subjects(office, INVOICES, identity) == ["Payroll"]


def test_alias_waits_visibly_when_the_certificate_has_expired(office, add_certificate):
    add_certificate(SAFE)
    office.db.execute("UPDATE pimail.t_certificate SET c_not_after = now() - interval '1 second'")
    office.account.append(letter("Payroll"))
    office.open(to=INVOICES).run_once(75)

    assert f"{INVOICES} has no valid certificate" in office.pimail("status").output
    assert f"{INVOICES} has no valid one" in office.pimail("doctor").output
    assert "no-certificate" in office.do("queue", "list", "--json")
    for command in ("forget", "remove"):
        assert f"cert {command} {SAFE}" in office.pimail("cert", command, INVOICES).stderr
    assert "1 unsent forward" in office.do("cert", "forget", SAFE)
    office.run_once(75)
    assert not office.relay.received

    office.do("cert", "forget", SAFE, "--apply")
    office.run_once()
    assert office.relay.to(INVOICES)[0].message["Subject"] == "Payroll"


def test_cert_new_for_an_alias_needs_renew(pimail, add_certificate, tmp_path):
    add_certificate(SAFE)
    result = pimail("cert", "new", INVOICES, "--out", tmp_path / "new.p12")
    assert f"that of {SAFE}" in result.stderr
