"""What is added to a joined document: the work of the user's function, and the `search` field."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from inspect import iscoroutinefunction
from pkgutil import resolve_name
from threading import Lock
from typing import Any, TypeAlias

from trailfold.changes.values import Value, as_text, decode_json, encode_json
from trailfold.config.view import SEARCH_FIELD
from trailfold.errors import SettingsError
from trailfold.search.views.shape import View

Document: TypeAlias = dict[str, Any]

# The user's code need not be safe for threads.
_ONE_AT_A_TIME = Lock()


class EnrichmentError(Exception):
    """Its text may quote a value."""


def enriched(body: bytes, view: View) -> Document:
    document: Document = decode_json(body)
    if name := view.settings.enrich:
        with _ONE_AT_A_TIME:
            document = _call(load_function(name, view.settings.python_path), name, document)
    if view.search_paths:
        values = [value for path in view.search_paths for value in values_at(document, path)]
        document[SEARCH_FIELD] = list(dict.fromkeys(_texts(values)))
    return document


@cache
def load_function(name: str, folder: str | None) -> Callable[[Document], object]:
    """Once in a process. A class is made an instance of, and that is called."""
    if folder and folder not in sys.path:
        sys.path.append(folder)
    try:
        found = resolve_name(name)
        function: Callable[[Document], object] = found() if isinstance(found, type) else found
    except (Exception, SystemExit) as error:
        # Only these are sure to quote no secret.
        is_about_names = isinstance(error, ImportError | AttributeError | SyntaxError)
        detail = f": {error}" if is_about_names else ""
        raise SettingsError(
            f"`enrich`, {name}, cannot be set up ({type(error).__name__}{detail})",
            "Check that it imports. Its module can lie beside the settings, or in `python_path`",
        ) from None
    if not callable(function) or iscoroutinefunction(function):
        raise SettingsError(
            f"`enrich`, {name}, cannot be called", "Name a class, or a function that is not async"
        )
    return function


def values_at(document: Document, path: Sequence[str]) -> list[Value]:
    """Through any lists on the way, and at the end. Names match in any letter case."""
    values: list[Value] = [document]
    for name in path:
        holders, values = values, []
        for holder in holders:
            if type(holder) is dict:
                value = holder[name] if name in holder else _in_any_case(holder, name)
                if type(value) is list:
                    values += value
                elif value is not None:
                    values.append(value)
    return values


def _call(function: Callable[[Document], object], name: str, document: Document) -> Document:
    try:
        result = function(document)
        # As the server will see it, and apart from anything that the function keeps.
        result = decode_json(encode_json(document if result is None else result))
    except (Exception, SystemExit) as error:
        raise EnrichmentError(f"{name} raised {type(error).__name__}: {error}") from None
    if not isinstance(result, dict):
        raise EnrichmentError(f"{name} returned neither a dict nor None")
    return result


def _texts(values: Iterable[Value]) -> list[str]:
    texts = []
    for value in values:
        if type(value) is str:
            texts.append(value)
        elif isinstance(value, list | dict):
            texts += _texts(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            texts.append(as_text(value))
    return texts


def _in_any_case(holder: Document, name: str) -> Value:
    return next((value for own, value in holder.items() if own.lower() == name.lower()), None)
