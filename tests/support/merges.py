"""A hand in the embedded engine's work."""

from trailfold.local.sail import SailEngine


def before_next_merge(monkeypatch, action):
    take = SailEngine.take

    def intercept(self, step, until):
        if step.text.startswith("MERGE"):
            monkeypatch.setattr(SailEngine, "take", take)
            action()
        take(self, step, until)

    monkeypatch.setattr(SailEngine, "take", intercept)
