"""Changes that arrive late, twice or together."""

import time

import pytest

from tests.support.merges import before_next_merge
from tests.support.records import delete, insert, update
from trailfold.pipeline.merge import merge_tick


def test_a_row_stays_deleted_once_the_index_has_forgotten_and_days_have_passed(both, monkeypatch):
    both.deliver([insert(1, 1, A=1)], [delete(4, 1)])
    # Reopened shards recover from disk, as after a restart. The tests' indexes remember no delete.
    for action in ("_flush", "_close", "_open?wait_for_active_shards=1"):
        both.request("POST", f"/{both.index}/{action}")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 40 * 86_400)
    both.deliver([update(3, 1, A=3)])
    both.assert_holds()


def test_an_insert_outlives_an_older_delete_that_comes_after_it(both):
    both.deliver([insert(3, 1, A=1)], [delete(2, 1)])
    both.assert_holds({"ID": 1, "A": 1})


def test_an_insert_that_is_merged_after_its_delete_leaves_no_row(both):
    both.deliver([delete(3, 1)], [insert(1, 1, A=1)])
    both.assert_holds()


def test_an_update_keeps_the_columns_that_it_lacks_and_clears_those_that_are_null(both):
    both.deliver([insert(1, 1, A=1, B=2), update(2, 1, A=3)])
    both.assert_holds({"ID": 1, "A": 3, "B": 2})
    both.deliver([update(3, 1, B=None)])
    both.assert_holds({"ID": 1, "A": 3})


def test_each_column_takes_its_own_newest_value(both):
    both.deliver([update(9, 1, A=9)], [update(7, 1, A=7, B=7)])
    both.assert_holds({"ID": 1, "A": 9, "B": 7})


@pytest.mark.parametrize("is_split", [False, True], ids=["together", "apart and backwards"])
def test_a_row_that_comes_and_goes_in_one_commit_is_gone(both, is_split):
    commit = [insert(1, 1), update(2, 1, A=1), delete(3, 1)]
    assert len({change["op_ts"] for change in commit}) == 1
    both.deliver(*([[change] for change in reversed(commit)] if is_split else [commit]))
    both.assert_holds()


def test_a_rejected_insert_does_not_undo_the_delete_before_it(site):
    site.deliver([insert(1, 1, A=1)], [delete(3, 1), insert(4, 1, A="x")], [update(2, 1, A=2)])
    site.assert_holds()
    assert len(site.letters()) == 1


def test_a_merge_that_hangs_and_commits_late_is_put_right_by_the_next_tick(warehouse, monkeypatch):
    warehouse.settings.warehouse.lease_seconds = 0.001
    warehouse.deliver([insert(1, 9)])
    warehouse.apply([insert(2, 1, A=1), insert(3, 2, A=1)])
    before_next_merge(monkeypatch, lambda: warehouse.deliver([update(4, 1, A=4)], [delete(5, 2)]))

    merge_tick(warehouse.settings)
    warehouse.assert_holds({"ID": 9}, {"ID": 1, "A": 1}, {"ID": 2, "A": 1})

    warehouse.merge()
    warehouse.assert_holds({"ID": 9}, {"ID": 1, "A": 4})
    assert warehouse.merge().merged == {}
