"""The top level of the state bucket."""

DEAD_LETTERS = "dead-letters/"
HISTORY = "history/"
"""By source table, what earlier chunks showed."""
PENDING = "pending/"
RECEIPTS = "receipts/v1/"
TABLES = "tables/"
"""By warehouse table, its schema, ledger and stage files."""
TIMER = "timer/v1/"
"""What one tick leaves for the next."""

STATE_PREFIXES = (DEAD_LETTERS, HISTORY, PENDING, RECEIPTS, TABLES, TIMER)
