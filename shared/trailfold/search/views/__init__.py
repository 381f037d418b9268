"""Views: documents that are joined from the row indexes. docs/guarantee.md has the protocol."""
