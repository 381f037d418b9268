"""One view of a site, declared in TOML and read back with plain requests."""

import tomllib

from tests.support.records import of
from trailfold.config.load import validated

FAMILY = """
table = "S.OWNERS"
columns = ["ID", "NAME"]
[children.pets]
table = "S.PETS"
on.OWNER = "ID"
columns = ["ID"]
children.visits = { table = "S.VISITS", on.PET = "ID", columns = ["ID"] }
"""


class SiteView:
    def __init__(self, site):
        self.site = site
        self.name = f"{site.schema.lower()}-view"

    def declare(self, text):
        """`S.` stands for the site's schema."""
        view = tomllib.loads(text.replace('"S.', f'"{self.site.schema}.'))
        self.site.settings.views = validated({"views": {self.name: view}}, "the test").views

    def chunk(self, **by_table):
        tables = ((f"{self.site.schema}.{name}", own) for name, own in by_table.items())
        return self.site.upload([r for table, own in tables for r in of(table, *own)])

    def apply(self, **by_table):
        return self.site.apply(self.chunk(**by_table))

    def hits(self, query=None):
        """Of all its indexes."""
        self.site.request("POST", f"/{self.name}*/_refresh")
        body = {"size": 10_000, "query": query or {"match_all": {}}, "version": True}
        hits = self.site.request("POST", f"/{self.name}*/_search", body)["hits"]["hits"]
        by_id = {hit["_id"]: hit for hit in hits}
        assert len(by_id) == len(hits), "a copy stayed behind"
        return by_id

    def documents(self):
        hits = self.hits().items()
        return {id_: {k: v for k, v in h["_source"].items() if k != "_trail"} for id_, h in hits}

    def found(self, query):
        return sorted(self.hits(query))

    def family(self):
        """Of FAMILY: by owner and pet, the visits."""
        return {
            owner["ID"]: {pet["ID"]: [v["ID"] for v in pet["visits"]] for pet in owner["pets"]}
            for owner in self.documents().values()
        }

    def notes(self):
        self.site.request("POST", "/.trailfold-views/_refresh")
        body = {"query": {"term": {"view": self.name}}}
        return self.site.request("POST", "/.trailfold-views/_count", body)["count"]
