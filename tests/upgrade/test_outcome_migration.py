"""Mail that an earlier release archived gets a stored outcome, and none is forwarded by it."""

from datetime import UTC, datetime

import psycopg
import pytest

from tests.support.samples import letter
from tests.upgrade.deployment import OLD_DATE

pytestmark = pytest.mark.timeout(600)  # The first setup runs the release's commands.

MAPPING = "later@example.org"


def read_outcomes(deployment, mapping):
    with psycopg.connect(deployment.run_command("db", "url").strip()) as db:
        rows = db.execute(
            "SELECT subject, outcome, reason_code FROM pimail.v_outcome"
            " JOIN pimail.v_message ON id = message_id WHERE mapping = %s",
            [mapping],
        )
        return {subject: (outcome, code) for subject, outcome, code in rows}


def test_existing_mail_has_outcomes_and_skipped_mail_is_held(deployment):
    account = deployment.main_account
    account.fill([letter("before")], "Orders", arrived=OLD_DATE)
    deployment.run_release("mapping", "add", account.user, "--to", MAPPING, "--folder=Orders")
    account.append(letter("rescued"), "Orders", arrived=OLD_DATE)
    account.append(letter("away", from_=MAPPING, auto_submitted="auto-replied"), "Orders")
    account.append(letter("sent"), "Orders", arrived=datetime.now(UTC))
    deployment.run_release("run", "--once", "--no-index", expected_status=75)
    deployment.relay.received.clear()
    expected = {
        "before": ("suppressed", "before_start"),
        "rescued": ("held", "skipped_before_upgrade"),
        "away": ("suppressed", "automatic_reply"),
        "sent": ("forwarded", "sent"),
    }

    deployment.run_once()
    assert read_outcomes(deployment, MAPPING) == expected
    dated_outcomes = read_outcomes(deployment, "team@example.org")
    assert dated_outcomes["before-mapping"] == ("suppressed", "before_start")
    assert dated_outcomes["held"] == ("held", "filter")
    assert dated_outcomes["cancelled"] == ("suppressed", "cancelled")

    account.renumber("Orders")
    deployment.run_once()
    assert read_outcomes(deployment, MAPPING) == expected
    assert deployment.list_forwards() == []

    deployment.run_command("held", "release", "--reason", "earlier version", "--apply")
    deployment.run_once()
    assert deployment.list_forwards() == [("rescued", MAPPING)]
