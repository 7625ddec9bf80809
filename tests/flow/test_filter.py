"""Rules and scanners in the real daemon, and the release of what they hold."""

import json

import pytest

from tests.support import scanners
from tests.support.office import eventually
from tests.support.outcomes import get_outcomes
from tests.support.samples import letter

ROUTING = """
[[rule]]
name = "Invoices"
subject = "facture reglee"
attachment_name = "*.pdf"
action = "forward"
mapping = "accounting"

[[rule]]
name = "Newsletters"
list = true
action = "archive"
"""


@pytest.fixture
def load(office, tmp_path):
    def load(rules):
        (tmp_path / "rules.toml").write_text(rules)
        office.do("rule", "load", tmp_path / "rules.toml")

    return load


def subjects(office, recipient="team@example.org"):
    return sorted(each.message["Subject"] for each in office.relay.to(recipient))


def held(office):
    return {each["subject"]: each for each in json.loads(office.do("held", "list", "--json"))}


def unvalidated(office):
    return office.column("SELECT subject FROM pimail.v_message WHERE NOT validated ORDER BY 1")


def test_rules_route_mail_or_keep_it_in_the_archive(office, load):
    invoice = letter("FACTURE réglée", attachments={"F1042.PDF": b"%PDF"})
    office.account.fill([invoice, letter("News", list_id="<news.example.com>"), letter("Order")])
    office.open()
    by_rule = ["--name=accounting", "--by-rule", "--since=all", "--apply"]
    office.do("mapping", "add", office.address, "--to=accounts@example.org", *by_rule)
    load(ROUTING)

    office.run_once()

    assert subjects(office) == ["Order"]
    assert subjects(office, "accounts@example.org") == ["FACTURE réglée"]
    assert len(office.archived()) == 3
    assert not unvalidated(office)


def test_the_example_holds_spam_and_programs_until_each_is_released(office, load):
    program = letter("Program", attachments={"invoice.pdf.EXE": b"MZ"})
    office.account.fill([letter("Offer", x_spam_flag="YES"), program, letter("Order")])
    office.open()
    load(office.do("rule", "dump", "--example"))

    office.run_once()

    assert subjects(office) == ["Order"]
    assert sorted(held(office)) == unvalidated(office) == ["Offer", "Program"]

    office.do("held", "release", held(office)["Offer"]["id"])
    office.run_once()

    assert subjects(office) == ["Offer", "Order"]
    assert list(held(office)) == unvalidated(office) == ["Program"]


def test_a_running_daemon_follows_new_rules_and_a_release(office, load):
    office.configure(reading={"poll_seconds": 3600}, sending={"poll_seconds": 3600})
    office.account.append(letter("Offer 1"))
    office.open().start()
    office.relay.wait_for(1)

    load('[[rule]]\nname = "Offers"\nsubject = "offer"\naction = "hold"')
    office.account.append(letter("Offer 2"))
    offer = eventually(lambda: held(office).get("Offer 2"))

    assert "Offers" in offer["reason"]
    assert subjects(office) == ["Offer 1"]
    office.do("held", "release", offer["id"])
    assert office.relay.wait_for(2)[1].message["Subject"] == "Offer 2"


@pytest.mark.parametrize(
    ("setting", "scanner", "bad", "reason"),
    [
        ("clamav", scanners.clamd, letter("Bad", attachments={"a.bin": scanners.VIRUS}), "Pimail"),
        ("rspamd", scanners.rspamd, letter("Bad: cheap pills"), "rspamd"),
    ],
    ids=["clamav", "rspamd"],
)
def test_mail_waits_for_its_scanner_and_is_then_judged(office, setting, scanner, bad, reason):
    office.account.fill([bad, letter("Order")])
    with scanners.short_folder() as folder:
        office.configure(scanners={setting: str(folder / "socket")})
        office.open().run_once(75)

        assert not office.relay.received
        assert not held(office)
        assert len(unvalidated(office)) == 2
        assert setting in office.pimail("status").output.lower()

        with scanner(folder):
            office.run_once()

    assert subjects(office) == ["Order"]
    (refused,) = held(office).values()
    assert reason in refused["reason"]

    office.do("held", "release", refused["id"])
    office.run_once()

    assert subjects(office) == [refused["subject"], "Order"]


def test_clamd_without_limit_alerts_fails_doctor_and_passes_no_mail(office):
    office.account.append(letter("Order"))
    with scanners.short_folder() as directory, scanners.clamd(directory, settings="") as address:
        office.configure(scanners={"clamav": address})
        office.open().run_once(75)
        doctor = office.pimail("doctor")

    assert not office.relay.received
    assert doctor.exit_code == 1
    assert "AlertExceedsMax yes" in doctor.output
    assert "AlertExceedsMax yes" in office.pimail("status").output


def test_greylisted_mail_waits_visibly_and_delays_no_other_mail(office):
    deferred = ["action greylist", "action soft reject"]
    office.account.fill([*map(letter, deferred), letter("Order")])
    with scanners.short_folder() as directory, scanners.rspamd(directory) as address:
        office.configure(scanners={"rspamd": address})
        office.open().run_once(None)

        assert subjects(office) == ["Order"]
        assert unvalidated(office) == deferred
        status = office.pimail("status").output
        assert "Greylisted" in status
        assert "unavailable" not in status
        assert "wait as greylisted 2" in office.do("rule", "test")

        office.make_due()
        office.run_once(None)
        assert subjects(office) == ["Order", "action greylist"]
        assert not held(office)

        office.db.execute("UPDATE pimail.t_job SET c_failures = 50")
        office.db.execute("UPDATE pimail.t_identity SET c_arrived = now() - interval '5 hours'")
        office.make_due()
        office.run_once(None)

    assert "soft reject" in held(office)["action soft reject"]["reason"]


def test_manual_forward_is_scanned_and_a_release_sends_it(office, tmp_path):
    infected = {"attachments": {"a.bin": scanners.VIRUS}}
    office.account.fill([letter("Before start", **infected), letter("Clean")])
    (path := tmp_path / "imported.eml").write_bytes(letter("Imported", **infected))
    with scanners.short_folder() as directory:
        office.configure(scanners={"clamav": str(directory / "socket")})
        office.open(to=None).do("mapping", "add", office.address, "--to=team@example.org")
        office.do("import", path, "--mailbox", office.address)
        office.account.append(letter("Cancelled", **infected))
        office.run_once(75)
        office.do("queue", "cancel", "--apply")
        office.do("forward", *office.ids())
        office.run_once(75)
        assert not office.relay.received

        office.make_due()
        with scanners.clamd(directory):
            office.run_once()

    assert subjects(office) == ["Clean"]
    assert sorted(held(office)) == ["Before start", "Cancelled", "Imported"]
    outcomes = get_outcomes(office)
    assert outcomes["Before start"] == outcomes["Cancelled"] == ("held", "scanner")

    assert "3 messages, to be validated and forwarded" in office.do("held", "release", "--apply")
    office.run_once()
    assert subjects(office) == ["Before start", "Cancelled", "Clean", "Imported"]
