"""Each kind of fault that is known from similar tools has its tests, and each of those exists."""

import re

import pytest

from tests.support.places import PROJECT, SHARED

KNOWN = SHARED / "faults.md"
# In the order of that table's rows.
TESTS = [
    ["test_a_row_stays_deleted_once_the_index_has_forgotten_and_days_have_passed"],
    ["test_an_insert_outlives_an_older_delete_that_comes_after_it"],
    ["test_an_insert_that_is_merged_after_its_delete_leaves_no_row"],
    ["test_an_update_keeps_the_columns_that_it_lacks_and_clears_those_that_are_null"],
    ["test_each_column_takes_its_own_newest_value"],
    ["test_a_row_that_comes_and_goes_in_one_commit_is_gone"],
    ["test_a_second_trail_is_refused_by_name_until_it_has_its_own_epoch"],
    ["test_a_key_change_that_lacks_a_column_lands_and_is_listed"],
    ["test_a_row_that_moves_onto_a_key_still_in_use_is_not_lost_in_silence"],
    ["test_a_rejected_insert_does_not_undo_the_delete_before_it"],
    ["test_a_merge_that_hangs_and_commits_late_is_put_right_by_the_next_tick"],
    ["test_the_after_image_gives_the_key_where_the_before_image_cannot"],
    ["test_composite_keys_that_look_alike_are_distinct_rows"],
    ["test_keys_too_long_for_an_id_land_beside_the_others"],
    ["test_two_spellings_of_a_key_are_one_row"],
    ["test_each_number_is_found_by_its_own_value"],
    ["test_a_wide_decimal_keeps_its_digits_when_another_column_changes"],
    ["test_awkward_column_names_are_all_kept_and_distinct"],
    ["test_times_in_any_spelling_answer_ranges"],
    ["test_text_in_a_column_that_began_with_a_date_lands_as_it_is"],
    ["test_a_column_that_is_new_and_null_is_added_and_takes_its_first_values_type"],
    [
        "test_a_value_that_does_not_fit_its_field_is_a_dead_letter",
        "test_a_value_that_does_not_fit_its_column_is_a_dead_letter",
    ],
    [
        "test_two_tables_that_would_share_an_index_are_refused_by_name",
        "test_two_tables_that_would_share_a_delta_table_are_refused_by_name",
    ],
    ["test_only_the_item_that_got_429_is_sent_again_after_growing_pauses"],
    ["test_413_splits_a_request_and_only_the_oversized_row_is_a_dead_letter"],
    [
        "test_a_write_whose_reply_is_lost_leaves_the_index_the_same",
        "test_a_merge_whose_reply_is_lost_leaves_the_table_the_same",
    ],
    ["test_a_replayed_letter_that_fails_again_is_still_a_letter"],
    ["test_an_oddly_named_object_is_read_and_read_again_when_it_is_replaced"],
    ["test_a_stalled_call_that_a_second_worker_overtakes_changes_nothing"],
    ["test_a_child_that_comes_late_joins_its_newer_sibling"],
    ["test_a_grandchild_that_moves_leaves_one_document_and_enters_the_other"],
    ["test_thousands_of_children_on_several_shards_are_all_there_or_refused_by_name"],
]


def test_each_listed_test_exists_once():
    text = "".join(path.read_text() for path in (PROJECT / "tests").rglob("test_*.py"))
    defined = re.findall(r"^def (test_\w+)", text, re.MULTILINE)
    assert [name for row in TESTS for name in row if defined.count(name) != 1] == []


@pytest.mark.skipif(not KNOWN.exists(), reason="the table of faults is not beside the project")
def test_each_row_of_the_table_has_its_tests():
    _heading, _rule, *rows = re.findall(r"^\|.*", KNOWN.read_text(), re.MULTILINE)
    assert len(rows) == len({tuple(row) for row in TESTS if row})
