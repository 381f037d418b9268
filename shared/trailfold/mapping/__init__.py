"""From records to changes, as the settings say: which tables, under which names and keys."""
