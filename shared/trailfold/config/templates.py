"""GoldenGate's `${keyword}` templates, which the settings take as they are."""

import re
from functools import cache

_ITEM = re.compile(r"\s*\$\{([\w.]+)(?:\[([^\]]+)\])?\}\s*")
_IN_FILE_NAME = {
    "fullyqualifiedtablename": r"(?P<table>[^/]+?)",
    "catalogname": r"(?P<catalog>[^/.]*?)",
    "schemaname": r"(?P<schema>[^/.]+?)",
    "tablename": r"(?P<name>[^/.]+?)",
    "groupname": r"[^/_]+",
    "currenttimestamp": r"(?:\d{4}-\d\d-\d\d[\d_.:T -]*|\d{8}[\d_.:T -]*)",
}


@cache
def template_fields(template: str) -> dict[str, str]:
    """By keyword, the name of each field of a metaColumnsTemplate, in order."""
    items = [_ITEM.fullmatch(item) for item in template.split(",")]
    fields = {item[1].lower(): item[2] or item[1] for item in items if item}
    if len(set(fields.values())) < len(items):
        raise ValueError("the template is not a list of distinct ${keyword} or ${keyword[name]}")
    return fields


@cache
def file_name_pattern(template: str) -> re.Pattern[str]:
    """Finds the parts of a table's name at the end of a location that `template` produced."""
    pattern, used = "", set()
    for number, piece in enumerate(re.split(r"\$\{(\w+)(?:\[[^\]]*\])?\}", template)):
        group = _IN_FILE_NAME.get(piece.lower(), r"[^/]*?")
        if number % 2 == 0:
            pattern += re.escape(piece)
        elif (name := re.match(r"\(\?P<(\w+)>", group)) and name[1] in used:
            pattern += f"(?P={name[1]})"
        else:
            pattern += group
            used.add(name[1] if name else "")
    if not used & {"table", "name"}:
        raise ValueError("file_name has neither ${fullyQualifiedTableName} nor ${tableName}")
    return re.compile(rf"(?:^|/){pattern}(?:\.gz)?\Z")
