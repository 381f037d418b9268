"""The warehouse target: staging, merge plans and their SQL."""
