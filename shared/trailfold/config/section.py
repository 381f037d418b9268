"""What all parts of the settings model share."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

Text: TypeAlias = Annotated[str, Meta(min_length=1)]
Count: TypeAlias = Annotated[int, Meta(ge=1)]
Seconds: TypeAlias = Annotated[float, Meta(gt=0, le=31_536_000)]
Secret: TypeAlias = str
"""The value itself, or a reference that `config.secrets` follows when the value is needed."""


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    def __repr__(self) -> str:
        """Without the values, some of which are passwords."""
        return f"{type(self).__name__}(...)"
