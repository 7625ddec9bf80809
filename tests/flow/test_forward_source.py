"""A forward is judged and composed from the variant in the mapped folder, with its verdicts."""

import json
from hashlib import sha256

import pytest

from tests.support import pki
from tests.support.forwards import read, shown
from tests.support.outcomes import get_outcomes
from tests.support.samples import letter
from tests.support.troubles import AUDIT, TEAM

DMARC_FAILURE = b"Authentication-Results: mx.example.org; dmarc=fail\r\n"
BCC_FIELD = b"Bcc: lawyer@example.net\r\n"
WARNING = "Warning: this message failed the DMARC check."


def test_dmarc_failure_is_held_for_the_own_domain_and_never_signed(office, tmp_path):
    office.open()
    (path := tmp_path / "own.p12").write_bytes(pki.identity(office.address).p12("secret"))
    office.do("cert", "add", "--sign", office.address, path, "--password-stdin", input="secret")
    director = f"director@{office.address.partition('@')[2]}"
    header = DMARC_FAILURE + b"X-Spam-Flag: YES\r\n"
    office.account.append(header + letter("Own", "Pay." + "\n" * 300, from_=director))
    office.account.append(header + letter("Other", from_="director@else.example"))
    office.account.append(letter("Genuine", from_=director))
    office.run_once()
    assert get_outcomes(office)["Own"] == ("held", "forged_author")

    office.do("held", "release", "--apply")
    office.run_once()

    forwards = {each.message["Subject"]: read(each.data) for each in office.relay.received}
    assert forwards.pop("Genuine").get_content_type() == "multipart/signed"
    assert forwards.keys() == {"Own", "Other"}
    for message in forwards.values():
        assert (message.get_content_type(), message["X-Spam-Flag"]) == ("text/plain", "YES")
        assert shown(message).startswith(WARNING)


@pytest.mark.parametrize("is_deferred", [False, True], ids=["from memory", "from the archive"])
def test_each_mapping_forwards_the_variant_in_its_folder(office, is_deferred):
    raw = letter(attachments={"order.pdf": b"%PDF" * 1000})
    office.account.fill([BCC_FIELD + raw], "Sent")
    office.open(to=None).run_once()
    office.account.append(DMARC_FAILURE + raw)
    office.run_once()
    for recipient, folders in (TEAM, ["Sent", "INBOX"]), (AUDIT, ["Sent"]):
        options = [f"--folder={folder}" for folder in folders]
        office.do(
            "mapping", "add", office.address, "--to", recipient, *options, "--since=all", "--apply"
        )
    if is_deferred:
        office.relay.refuse_message = "451 4.3.0 Later"
        office.run_once(75)
        office.relay.refuse_message = None
        office.make_due()

    office.run_once()

    (received_copy,), (sent_copy,) = (office.relay.to(each) for each in (TEAM, AUDIT))
    assert shown(read(received_copy.data)).startswith(WARNING)
    assert b"lawyer" not in received_copy.data
    assert shown(read(sent_copy.data)).startswith("Please confirm.")
    assert "Bcc: lawyer@example.net" in shown(read(sent_copy.data))
    for forward in received_copy, sent_copy:
        assert next(read(forward.data).iter_attachments()).get_content() == b"%PDF" * 1000


def test_copy_of_a_forward_is_verified_against_its_variant(office):
    office.account.fill([BCC_FIELD + (raw := letter())], "Sent")
    office.open().run_once()
    office.account.append(raw)
    office.run_once()
    office.account.append(office.relay.received[0].data)
    office.run_once()
    assert get_outcomes(office) == {"Order 1042": ("suppressed", "loop")}


def test_show_gives_the_date_the_bcc_and_each_variant(office):
    raw = letter(date="Sat, 1 Jan 2000 09:00:00 +0000")
    office.account.append(raw)
    office.open(to=None).run_once()
    office.account.fill([BCC_FIELD + raw], "Sent")
    office.run_once()
    (message_id,) = office.ids()
    digest = sha256(BCC_FIELD + raw).hexdigest()

    details = json.loads(office.do("show", message_id, "--json"))
    text = office.do("show", message_id)

    assert details["message"]["bcc"] == ["lawyer@example.net"]
    assert details["message"]["sent_at"].startswith("2000-")
    assert details["conversation"][0]["date"] == details["message"]["date"] > "2020"
    assert [each["folders"] for each in details["variants"]] == [["INBOX"], ["Sent"]]
    assert digest in text
    assert "Bcc         lawyer@example.net" in text
    for selector, expected in ("1", raw), ("2", BCC_FIELD + raw), (digest[:8], BCC_FIELD + raw):
        assert (
            office.pimail("show", message_id, "--raw", "--variant", selector).stdout_bytes
            == expected
        )
    for options in ("--raw", "--variant", "3"), ("--raw", "--variant", ""), ("--variant", "1"):
        assert office.pimail("show", message_id, *options).exit_code == 2
