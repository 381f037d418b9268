"""From a Replicat's files to settings that give the same data, or to the lines that prevent it."""

import re
from collections.abc import Sequence

from trailfold.config.load import read_text, validated
from trailfold.errors import SettingsError
from trailfold.replicat.file_writer import read_file_writer
from trailfold.replicat.parameters import Parameters
from trailfold.replicat.properties import Properties
from trailfold.replicat.search_handler import read_search_handler
from trailfold.replicat.selection import select_tables
from trailfold.replicat.statements import read_statements
from trailfold.replicat.translation import Translation
from trailfold.replicat.warehouse_handlers import read_aidp_handler, read_bigquery_handler

_FILE_WRITER = "filewriter"
_PROPERTY = re.compile(r"^\s*(gg|goldengate|javawriter)\.[\w.-]+\s*[=:]", re.MULTILINE | re.I)
_REWRITES_DATA = re.compile(r"(content|schema)replaceregex\d*|format\.timestamp.*")


def translate(files: Sequence[str]) -> Translation:
    """For at most one parameter file, and any number of properties files."""
    out = Translation()
    texts = {file: read_text(file) for file in files}
    scripts = [file for file, text in texts.items() if _holds_parameters(file, text)]
    if len(scripts) > 1:
        raise SettingsError(
            f"{' and '.join(scripts)} are each a parameter file",
            "Give the one whose MAPs say what the targets hold, and all the properties files",
        )
    parameters = Parameters(
        (s for file in scripts for s in read_statements(file, texts[file])), out
    )
    handlers = set()
    for file, text in texts.items():
        if file not in scripts:
            handlers |= _read_properties(Properties.read(file, text, out), parameters.group)
    if not (parameters.maps or handlers or out.refusals):
        raise SettingsError(
            f"{', '.join(files)}: no MAP and no handler", "Give a Replicat's .prm and .properties"
        )
    select_tables(
        parameters.maps, parameters.excluded, out, writes_files=handlers == {_FILE_WRITER}
    )
    if not out.refusals:
        validated(out.document, ", ".join(files))
    return out


def _holds_parameters(file: str, text: str) -> bool:
    name = file.lower()
    return name.endswith(".prm") or not (
        name.endswith((".properties", ".props")) or _PROPERTY.search(text)
    )


def _read_properties(properties: Properties, group: str | None) -> set[str]:
    """Gives the types of its handlers."""
    out, gg = properties.out, properties.under("gg")
    kinds = set()
    listed = gg.take("handlerlist")
    typed = [name.split(".")[0] for name in gg.under("handler").names() if name.endswith(".type")]
    names = [name.strip() for name in listed.value.split(",")] if listed else typed
    chosen = [(name, gg.take(f"handler.{name}.type")) for name in names if name]
    if target := gg.take("target"):
        chosen.append((target.value, target))
    for name, given in chosen:
        if given is None:
            if listed and not target:
                out.refuse(listed.line, f"names {name}, which has no type. Add one")
            continue
        kinds.add(kind := given.value.lower())
        if kind == _FILE_WRITER:
            read_file_writer(gg, name, given.line, group)
        elif kind in ("opensearch", "elasticsearch"):
            read_search_handler(gg.under(f"handler.{name}"), given.line)
        elif kind == "aidp":
            read_aidp_handler(gg, given.line)
        elif kind == "bigquery":
            read_bigquery_handler(gg.under(f"handler.{name}"), given.line)
        else:
            out.skip(given.line, "trailfold has no such target")
    _report_rest(properties, is_upstream=kinds == {_FILE_WRITER})
    return kinds


def _report_rest(properties: Properties, *, is_upstream: bool) -> None:
    for line, _ in properties.rest():
        if _REWRITES_DATA.fullmatch(line.name.lower().removeprefix("gg.")) and not is_upstream:
            properties.out.refuse_change(line)
        elif is_upstream:
            properties.out.skip(line, "it stays with the File Writer")
        else:
            properties.out.skip(line)
