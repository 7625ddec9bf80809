from tests.support.samples import letter
from tests.support.troubles import TEAM


def test_overview_counts_suppressed_mail(office, open_tray):
    office.account.append(letter("Away", from_=TEAM, auto_submitted="auto-replied"))
    office.open().run_once()
    open_tray().sees("Suppressed in 24 hours: 1")
