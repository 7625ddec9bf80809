"""Every message in a mapped folder is forwarded, held, or suppressed for a stored reason."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.support.outcomes import get_forwarded_subjects, get_outcomes, get_suppressed_count
from tests.support.samples import letter
from tests.support.troubles import AUDIT, TEAM, hold_offers

YEAR_2000 = datetime(2000, 1, 1, tzinfo=UTC)
SENT, OLD_MAIL = ("forwarded", "sent"), ("held", "old_mail")
BEFORE_START = ("suppressed", "before_start")


def run_mapping_command(office, command, *options):
    return office.do("mapping", command, office.address, *options)


def add_mapping(office, *options):
    office.open(to=None)
    run_mapping_command(office, "add", "--to", TEAM, *options)


def shift_start(office, interval):
    """Simulate a database clock that was wrong by interval when the mapping was added."""
    for table in ("t_mapping", "t_mapping_folder"):
        office.db.execute(f"UPDATE pimail.{table} SET c_start = now() + %s::interval", [interval])


@pytest.mark.parametrize("options", [(), ("--since", "2020-01-01", "--apply")])
@pytest.mark.parametrize("is_renumbered", [False, True])
def test_mail_rescued_from_junk_is_held_and_can_be_released(office, options, is_renumbered):
    office.account.fill([letter("before")], arrived=YEAR_2000)
    office.account.fill([letter("rescued")], "Junk", arrived=YEAR_2000)
    add_mapping(office, *options)
    office.run_once()

    office.account.move([1], "INBOX", "Junk")
    office.account.append(letter("new"))
    if is_renumbered:
        office.account.renumber()
    office.run_once()

    assert get_outcomes(office) == {"before": BEFORE_START, "rescued": OLD_MAIL, "new": SENT}
    assert get_suppressed_count(office) == 0
    assert office.column("SELECT validated FROM pimail.v_message WHERE held") == [True]
    office.do("held", "release", "--apply")
    office.run_once()
    assert get_forwarded_subjects(office) == ["new", "rescued"]


def test_received_field_outranks_a_wrong_internaldate(office):
    add_mapping(office)
    received = f"by mx.example.org; {format_datetime(datetime.now(UTC))}"
    office.account.append(letter("confirmed", received=received), arrived=YEAR_2000)
    office.account.append(letter("unconfirmed"), arrived=YEAR_2000)
    office.run_once()
    assert get_outcomes(office) == {"confirmed": SENT, "unconfirmed": OLD_MAIL}


@pytest.mark.parametrize("clock_error", ["1 year", "-1 year"])
def test_wrong_database_clock_changes_no_outcome(office, clock_error):
    office.account.append(letter("before"))
    add_mapping(office)
    shift_start(office, clock_error)
    office.account.append(letter("new"))
    office.run_once()
    assert get_outcomes(office) == {"before": BEFORE_START, "new": SENT}


def test_preexisting_mail_stays_suppressed_under_new_uids(office, dovecot):
    office.account.create("Filed")
    office.account.append(raw := letter("before"), arrived=datetime.now(UTC) + timedelta(hours=2))
    office.open(to=None).run_once()
    run_mapping_command(office, "add", "--to", TEAM, "--folder", "INBOX", "--folder", "Filed")
    assert get_outcomes(office) == {"before": BEFORE_START}

    office.account.renumber()
    office.run_once()
    office.account.move([1], "Filed")
    office.run_once()
    new_account = dovecot.account()
    new_account.fill([letter("new"), raw])
    new_account.fill([letter("migrated")], "Filed", arrived=YEAR_2000)
    office.mailbox.edit("--user", new_account.user)
    office.run_once()

    assert get_outcomes(office) == {"before": BEFORE_START, "new": SENT, "migrated": OLD_MAIL}
    assert get_forwarded_subjects(office) == ["new"]


def test_renumbering_before_the_first_read_holds_old_mail(office):
    office.account.append(letter("unknown"), arrived=datetime.now(UTC) - timedelta(minutes=5))
    add_mapping(office)
    office.account.renumber()
    office.run_once()
    assert get_outcomes(office) == {"unknown": OLD_MAIL}


def test_folder_added_later_does_not_suppress_mail_of_an_earlier_folder(office):
    office.account.create("Orders")
    add_mapping(office)
    office.account.append(letter("filed"), "Orders")
    office.account.append(raw := letter("in both"), "Orders")
    office.run_once()
    run_mapping_command(office, "edit", "--folder", "INBOX", "--folder", "Orders")

    office.account.append(raw)
    office.run_once()
    assert get_outcomes(office) == {"filed": BEFORE_START, "in both": SENT}


def test_old_mail_is_held_only_for_the_mapping_that_it_predates(office):
    office.open()
    run_mapping_command(office, "add", "--to", AUDIT)
    office.account.append(letter("old"), arrived=YEAR_2000)
    office.run_once()
    assert (get_outcomes(office, TEAM), get_outcomes(office, AUDIT)) == (
        {"old": SENT},
        {"old": OLD_MAIL},
    )

    office.do("held", "dismiss", "--apply")
    office.account.renumber()
    office.run_once()
    assert office.column("SELECT c_dismissed FROM pimail.t_archive") == [True]
    assert len(office.column("SELECT 1 FROM pimail.t_event WHERE c_text LIKE 'held:%'")) == 1

    run_mapping_command(office, "edit", AUDIT, "--since", "all", "--apply")
    office.run_once()
    assert [each.recipients for each in office.relay.received] == [(TEAM,), (AUDIT,)]
    assert office.column("SELECT held FROM pimail.v_message") == [False]


def test_restored_mail_has_a_stored_reason(office, tmp_path):
    add_mapping(office)
    (path := tmp_path / "old.eml").write_bytes(letter("restored"))
    office.do("import", path, "--mailbox", office.address)
    office.run_once()
    office.do("restore", f"mailbox:{office.address}", "--folder", "INBOX", "--apply")
    office.run_once()
    assert get_outcomes(office) == {"restored": ("suppressed", "restored")}


def test_status_counts_and_show_explains_suppressed_mail(office, tmp_path):
    office.account.append(letter("before"))
    add_mapping(office)
    run_mapping_command(office, "add", "--to", AUDIT, "--by-rule")
    (rules := tmp_path / "rules.toml").write_text(
        '[[rule]]\nname = "News"\nsubject = "news"\naction = "archive"\n'
    )
    office.do("rule", "load", rules)
    office.account.fill([letter("order"), letter("news")])
    office.run_once()

    (message_id,) = office.column("SELECT id FROM pimail.v_message WHERE subject = 'news'")
    assert get_outcomes(office, AUDIT)["order"] == ("suppressed", "no_rule")
    assert get_suppressed_count(office) == 1
    assert f"1 message suppressed in the last day. The latest: pimail show {message_id}" in (
        office.do("status")
    )
    outcomes = json.loads(office.do("show", message_id, "--json"))["outcomes"]
    assert {(each["reason_code"], each["reason"]) for each in outcomes} == {
        ("rule", "the rule “News” matched")
    }
    assert " suppressed " in office.do("show", message_id)

    office.db.execute("UPDATE pimail.t_suppression SET c_decided = now() - interval '25 hours'")
    assert get_suppressed_count(office) == 0


def test_cancelled_forward_is_suppressed_with_its_reason(office):
    add_mapping(office)
    office.account.append(letter("order"))
    office.relay.refuse_message = "451 4.3.0 Later"
    office.run_once(75)
    assert get_outcomes(office) == {"order": ("pending", "queued")}
    office.do("queue", "cancel", *office.ids())
    assert get_outcomes(office) == {"order": ("suppressed", "cancelled")}


@pytest.mark.parametrize(
    ("removal", "addition"),
    [
        (("remove",), ("add", "--to", TEAM)),
        (("edit", "--folder", "Other"), ("edit", "--folder", "INBOX")),
    ],
    ids=["mapping", "folder"],
)
def test_removal_and_addition_keep_outcomes_and_hold_undecided_mail(office, removal, addition):
    office.account.create("Other")
    office.account.append(letter("before"))
    add_mapping(office)
    hold_offers(office)
    office.account.append(letter("old"), arrived=YEAR_2000)
    office.account.fill(
        [letter("sent"), letter("offer"), letter("away", from_=TEAM, x_autoreply="yes")]
    )
    office.run_once()
    expected = get_outcomes(office)

    for subject in ("first", "second"):
        office.account.append(letter(f"{subject} unread"))
        run_mapping_command(office, *removal)
        office.account.append(letter(f"{subject} unmapped"))
        run_mapping_command(office, *addition)
        office.run_once()
        expected |= {f"{subject} unread": OLD_MAIL, f"{subject} unmapped": OLD_MAIL}
        assert get_outcomes(office) == expected

    assert len(office.column("SELECT 1 FROM pimail.v_outcome")) == len(expected)
    assert "6 messages, to be validated and forwarded" in office.do("held", "release", "--apply")
    office.run_once()
    assert get_forwarded_subjects(office) == sorted(expected.keys() - {"before", "away"})


def test_hold_outlives_its_mapping_and_release_reports_no_forward(office):
    add_mapping(office)
    office.account.append(letter("old"), arrived=YEAR_2000)
    office.account.append(letter("sent"))
    office.run_once()
    run_mapping_command(office, "add", "--to", AUDIT)
    run_mapping_command(office, "remove", TEAM)
    office.db.execute("SELECT pimail.wake(%s::bigint[])", [office.ids()])
    office.run_once()

    assert get_outcomes(office) == {"sent": SENT}
    (message_id,) = office.column("SELECT id FROM pimail.v_message WHERE held")
    output = office.do("held", "release", message_id)
    assert "validated and not forwarded" in output
    assert f"pimail forward {message_id}" in output


def test_hold_ends_when_the_message_is_found_below_the_position(office):
    office.account.create("Filed")
    office.account.append(raw := letter("old"), "Filed", arrived=YEAR_2000)
    add_mapping(office, "--folder", "INBOX", "--folder", "Filed")
    office.db.execute("UPDATE pimail.t_folder SET c_watched = false WHERE c_name = 'Filed'")
    office.account.append(raw, arrived=YEAR_2000)
    office.run_once()
    office.db.execute("UPDATE pimail.t_folder SET c_watched = true")
    office.run_once()
    assert get_outcomes(office) == {"old": BEFORE_START}
    assert office.column("SELECT held FROM pimail.v_message") == [False]
