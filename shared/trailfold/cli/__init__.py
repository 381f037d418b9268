"""The trailfold command."""
