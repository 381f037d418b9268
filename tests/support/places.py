from pathlib import Path

PROJECT = Path(__file__).parents[2]
SHARED = PROJECT.parent / "shared"
"""Other people's files. A test that reads one skips where it is absent."""
