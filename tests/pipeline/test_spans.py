from hypothesis import given
from hypothesis import strategies as st

from trailfold.pipeline.spans import Span, gaps

SPANS = st.tuples(st.integers(0, 15), st.integers(1, 8)).map(lambda s: Span(s[0], sum(s)))


@given(SPANS, st.fixed_dictionaries({"a": st.lists(SPANS), "b": st.lists(SPANS)}))
def test_the_gaps_are_exactly_what_each_target_lacks(wanted, finished):
    found = [
        (at, t) for gap in gaps(wanted, finished) for at in range(*gap.span) for t in gap.targets
    ]
    lacking = [
        (at, target)
        for at in range(*wanted)
        for target, spans in finished.items()
        if not any(at in range(*span) for span in spans)
    ]
    assert sorted(found) == sorted(lacking)
