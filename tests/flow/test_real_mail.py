"""The public mail in ../shared/mail, from a real mailbox to a real relay."""

from collections import Counter

import pytest

from pimail.mail.loopmark import forward_keys
from tests.support import corpus
from tests.support.forwards import assert_faithful, assert_valid

pytestmark = corpus.needs_corpus

# Each is a variant of an earlier sample: it differs in white space, or in a header that is not
# part of a message's identity.
COPIES = {
    "mimekit/messages/delivery-status.eml",
    "zbateson-mail-mime-parser/github-102-01.eml",
    "zbateson-mail-mime-parser/m0009.eml",
}


def fill(account):
    """Each sample as the server gives it, by name."""
    account.fill(map(corpus.read, corpus.names()))
    with account.client() as client:
        client.select_folder("INBOX", readonly=True)
        fetched = client.fetch(client.search(), "BODY.PEEK[]")
    served = (fetched[uid][b"BODY[]"] for uid in sorted(fetched))
    return dict(zip(corpus.names(), served, strict=True))


@pytest.mark.parametrize("eight_bit", [True, False], ids=["8BITMIME", "7-bit relay"])
def test_all_of_it_is_archived_exactly_and_forwarded_faithfully(office, eight_bit):
    office.relay.eight_bit = eight_bit
    served = fill(office.account)

    office.open().run_once()

    assert set(office.column("SELECT eml FROM pimail.v_variant")) == set(served.values())
    assert sorted(office.archived()) == sorted(served[name] for name in served.keys() - COPIES)
    owed = dict(office.db.execute("SELECT c_key, pimail.eml(c_archive) FROM pimail.t_redirected"))
    assert len(owed) == len(served) - len(COPIES)
    for each in office.relay.received:
        (key,) = forward_keys(each.message["Message-ID"].encode())
        assert_valid(each.data, seven_bit="BODY=8BITMIME" not in each.options or not eight_bit)
        assert_faithful(owed.pop(key), each.data)
    assert not owed


def test_the_views_show_the_expected_subjects_and_file_names(office):
    served = fill(office.account)

    office.open(to=None).run_once()

    query = "SELECT pimail.eml(id), id, subject FROM pimail.v_message"
    archived = {raw: (id, subject) for raw, id, subject in office.db.execute(query)}
    for name, expected in corpus.answers().items():
        if name not in COPIES:
            id, subject = archived[served[name]]
            query = "SELECT name FROM pimail.v_attachment WHERE message_id = %s"
            names = Counter(one["name"] for one in expected["attachments"])
            assert subject == expected["subject"], name
            assert names <= Counter(office.column(query, id)), name
