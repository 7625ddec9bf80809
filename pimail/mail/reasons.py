"""The stable codes for why the Redactor suppresses or holds a message. See docs/outcomes.md."""

from enum import StrEnum, auto

# The reason of a manual delivery that a scanner's hold has cancelled, and that a release restores.
# v_current_outcome compares with this text.
HELD_DELIVERY_REASON = "held by a scanner"


class ReasonCode(StrEnum):
    # Suppressed.
    LOOP = auto()
    BOUNCE = auto()
    AUTOMATIC_REPLY = auto()
    NO_RULE = auto()
    RECIPIENTS_SKIPPED = auto()
    # Suppressed or held, as the rule says.
    RULE = auto()
    # Held.
    SCANNER = auto()
    FORGED_AUTHOR = auto()
    POSSIBLE_LOOP = auto()
    POSSIBLE_REPORT = auto()
    OLD_MAIL = auto()
