"""The stock script: `json` and `helpers.bulk`, one action per change. Takes a URL and a folder."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opensearchpy import OpenSearch, helpers


def actions(folder: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.iterdir()):
        with path.open() as lines:
            for change in map(json.loads, lines):
                image = change.get("after") or change["before"]
                action = {
                    "_index": change["table"].lower().replace(".", "_"),
                    "_id": "_".join(str(image[column]) for column in change["primary_keys"]),
                }
                if change["op_type"] == "I":
                    yield {**action, "_source": image}
                elif change["op_type"] == "U":
                    yield {**action, "_op_type": "update", "doc": image, "doc_as_upsert": True}
                else:
                    yield {**action, "_op_type": "delete"}


if __name__ == "__main__":
    helpers.bulk(OpenSearch(sys.argv[1]), actions(Path(sys.argv[2])))
