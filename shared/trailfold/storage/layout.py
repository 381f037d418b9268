"""The top level of the state bucket."""

DEAD_LETTERS = "dead-letters/"
HISTORY = "history/"
"""By source table, what earlier chunks showed."""
PENDING = "pending/"
TABLES = "tables/"
"""By warehouse table, its schema, ledger and stage files."""

STATE_PREFIXES = (DEAD_LETTERS, HISTORY, PENDING, TABLES)
