"""Reads what happened to an office's mail."""

import json

from tests.support.troubles import TEAM


def get_outcomes(office, mapping=TEAM):
    """(outcome, reason_code) by subject."""
    rows = office.db.execute(
        "SELECT c_subject, outcome, reason_code FROM pimail.v_outcome"
        " JOIN pimail.t_archive ON c_id = message_id WHERE mapping = %s ORDER BY c_id",
        [mapping],
    )
    return {subject: (outcome, code) for subject, outcome, code in rows}


def get_forwarded_subjects(office):
    return sorted(each.message["Subject"] for each in office.relay.received)


def get_suppressed_count(office):
    status = json.loads(office.pimail("status", "--json").stdout)
    return sum(mailbox["suppressed"] for mailbox in status["mailboxes"])
