"""Detection of reused UIDs when the server does not return the last message's header."""

import pytest

from tests.support.samples import letter


@pytest.mark.parametrize("reply", [b"NO Cannot read the header", b"OK Done"])
def test_reused_uid_of_another_size_is_archived_without_its_header(office, imap_proxy, reply):
    snapshot = office.account.snapshot()
    office.account.append(first := letter("First"))
    office.open("--imap", imap_proxy.url(), to=None).run_once()
    office.account.restore(snapshot)
    assert office.account.append(second := letter("Delivered after the restore")) == 1

    imap_proxy.answer(rb"HEADER\.FIELDS", reply)
    office.run_once()
    assert office.archived() == [first, second]
