"""The top level of the state bucket."""

DEAD_LETTERS = "dead-letters/"
HISTORY = "history/"
"""By source table, what earlier chunks showed."""
PAUSES = f"{HISTORY}@pauses.json"
STATS = f"{HISTORY}@stats/"
PENDING = "pending/"
RECEIPTS = "receipts/v1/"
TABLES = "tables/"
"""By warehouse table, its schema, ledger and stage files."""
TIMER = "timer/v1/"
"""What one tick leaves for the next."""

EXTERNAL_STAGE = "trailfold-stage/"
"""What a remote engine reads. It is here only if no other bucket is named for it."""

STATE_PREFIXES = (DEAD_LETTERS, HISTORY, PENDING, RECEIPTS, TABLES, TIMER)
