"""A Replicat's parameter and properties files, as settings."""
