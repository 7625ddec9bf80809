"""Which mail a mapping covers, as mappings and mailboxes come, change and go."""

from datetime import UTC, datetime, timedelta

from tests.support.office import eventually
from tests.support.samples import letter

TEAM, SALES, AUDIT = "team@example.org", "sales@example.org", "audit@example.org"
LONG_AGO = datetime(2015, 6, 1, tzinfo=UTC)


def mapping(office, command, *options):
    return office.do("mapping", command, office.address, *options)


def subjects(office, recipient=TEAM):
    return sorted(each.message["Subject"] for each in office.relay.to(recipient))


def test_a_new_mapping_sends_only_new_mail_even_if_the_servers_clock_is_slow(office):
    account = office.account
    account.create("Old")
    account.append(letter("years before"), arrived=LONG_AGO)
    account.append(letter("just before"))
    filed = account.append(letter("moved in"), "Old", arrived=LONG_AGO)
    office.open(to=None)
    mapping(office, "add", "--to", TEAM)

    account.append(letter("new"), arrived=datetime.now(UTC) - timedelta(minutes=10))
    account.move([filed], "INBOX", "Old")
    office.run_once()
    assert (len(office.ids()), subjects(office)) == (4, ["new"])


def test_an_earlier_start_sends_archived_mail_and_nothing_twice(office):
    for year in (2015, 2021):
        office.account.append(letter(str(year)), arrived=LONG_AGO.replace(year=year))
    office.open(to=None)
    office.run_once()

    mapping(office, "add", "--to", TEAM, "--since", "2020-01-01", "--apply")
    office.run_once()
    assert subjects(office) == ["2021"]
    assert "would send 1 message" in mapping(office, "edit", "--since", "all").replace("up to ", "")
    mapping(office, "edit", "--since", "all", "--apply")
    office.run_once()
    assert subjects(office) == ["2015", "2021"]


def test_each_mapping_sends_its_own_folders_once_wherever_the_mail_was_first(office):
    office.account.create("Invoices")
    office.open()
    mapping(office, "add", "--to", SALES, "--bcc", AUDIT, "--folder", "Invoices")
    uid = office.account.append(letter("invoice"))
    office.run_once()
    assert subjects(office, SALES) == []

    office.account.move([uid], "Invoices")
    office.account.copy([1], "INBOX", "Invoices")
    office.run_once()
    assert [subjects(office, each) for each in (TEAM, SALES, AUDIT)] == 3 * [["invoice"]]
    assert not [each for each in office.relay.received if AUDIT.encode() in each.data]


def test_a_recipient_or_folder_that_joins_gets_no_old_mail(office):
    office.account.create("Orders")
    office.account.append(letter("old"))
    office.account.append(letter("old order"), "Orders")
    office.open()
    office.run_once()

    mapping(office, "edit", "--cc", SALES, "--folder", "INBOX", "--folder", "Orders")
    office.account.append(letter("new order"), "Orders")
    office.run_once()
    assert (subjects(office), subjects(office, SALES)) == (["new order", "old"], ["new order"])


def test_whoever_is_taken_off_gets_none_of_the_mail_that_waits(office):
    office.open(mapping=["--cc", SALES])
    mapping(office, "add", "--to", AUDIT)
    office.account.append(letter("waiting"))
    office.relay.refuse_message = "451 4.3.0 Later"
    office.run_once(75)

    assert "Cancelled 1 forward" in mapping(office, "edit", TEAM, "--drop", SALES)
    assert "Cancelled 1 forward" in mapping(office, "remove", AUDIT)
    office.relay.refuse_message = None
    office.make_due()
    office.run_once()
    assert [each.recipients for each in office.relay.received] == [(TEAM,)]


def test_a_running_daemon_follows_a_mailbox_that_is_added_removed_and_added_again(office):
    office.start()
    office.open()
    office.account.append(letter("first"))
    office.relay.wait_for(1)

    office.do("mailbox", "remove", office.address)
    eventually(lambda: not office.account.connections())
    office.account.append(letter("meanwhile"))
    office.open(to=None)
    office.relay.wait_for(2)
    assert subjects(office) == ["first", "meanwhile"]


def test_a_mailbox_that_moves_to_another_server_sends_nothing_again(office, dovecot):
    office.account.append(raw := letter("before"))
    office.open()
    office.run_once()

    moved = dovecot.account()
    moved.append(letter("after"))
    moved.append(raw)
    office.mailbox.edit("--user", moved.user)
    office.run_once()
    assert (len(office.ids()), subjects(office)) == (2, ["after", "before"])


def test_adding_a_folder_does_not_claim_that_old_mail_is_included(office):
    office.account.create("Orders")
    output = mapping(office.open(), "edit", "--folder", "INBOX", "--folder", "Orders")
    assert "only new mail is sent" in output
    assert "old mail included" not in output
