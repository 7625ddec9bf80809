"""Commands that cancel or remove mail take only what was selected, and say what they took."""

import pytest

from pimail.actions import queue
from pimail.store.queue import Selection, State, load_entries
from tests.support.samples import letter
from tests.support.troubles import AUDIT, TEAM, put_aside, refuse


@pytest.mark.parametrize("options", [["--include", "HR"], ["--folder", "HR"], ["--all-folders"]])
def test_extending_after_delete_to_more_folders_needs_apply(mailbox, options):
    mailbox.account.create("HR")
    mailbox.add("--folder", "INBOX", "--after", "delete", "--apply")
    before = mailbox.saved
    assert "--after delete is set, and would also apply" in mailbox.edit(*options)
    assert mailbox.saved == before
    mailbox.edit(*options, "--apply")
    assert mailbox.saved != before


def test_cancel_names_message_with_smtp_transaction_in_progress(office):
    office.open().do("queue", "pause")
    office.account.fill([letter("First"), letter("Second")])
    office.run_once(75)
    office.db.execute("UPDATE pimail.t_redirected SET c_sending = true WHERE c_archive = 2")
    output = office.do("queue", "cancel", 1, 2)
    assert "Message 2 was already being sent" in output
    assert "Message 1" not in output


def test_exact_selection_excludes_unselected_entry_of_same_message(office):
    refuse(office.open(), TEAM)
    office.account.fill([letter("First"), letter("Second")])
    office.run_once(1)
    for message_id in (1, 2):
        put_aside(office, message_id)
    selected_keys = {(1, State.GIVEN_UP), (2, State.SET_ASIDE)}
    selected = [e for e in load_entries(office.db, Selection()) if (e.id, e.state) in selected_keys]

    queue.cancel(office.db, queue.exactly(selected))

    remaining = {(entry.id, entry.state) for entry in load_entries(office.db, Selection())}
    assert remaining == {(1, State.SET_ASIDE), (2, State.GIVEN_UP)}


def test_mapping_change_lists_messages_whose_forwards_it_cancelled(office):
    office.open(mapping=["--cc", AUDIT]).do("queue", "pause")
    office.account.fill([letter("First"), letter("Second")])
    office.run_once(75)
    assert "pimail forward 1 2\n" in office.do("mapping", "edit", office.address, "--drop", AUDIT)
    office.do("queue", "cancel", 1)
    assert "pimail forward 2\n" in office.do("mapping", "remove", office.address)
