"""Rows that a view joins into one document."""

import pytest

from tests.support.records import insert, update
from tests.support.views import FAMILY, SiteView


@pytest.fixture
def view(search):
    view = SiteView(search)
    view.declare(FAMILY)
    view.apply(OWNERS=[insert(1, 1, NAME="a"), insert(2, 2, NAME="b")])
    return view


def test_a_child_that_comes_late_joins_its_newer_sibling(view):
    view.apply(PETS=[insert(9, 11, OWNER=1)])
    view.apply(PETS=[insert(3, 10, OWNER=1)])
    assert view.family() == {1: {10: [], 11: []}, 2: {}}


def test_a_grandchild_that_moves_leaves_one_document_and_enters_the_other(view):
    pets = [insert(3, 10, OWNER=1), insert(4, 20, OWNER=2)]
    view.apply(PETS=pets, VISITS=[insert(5, 100, PET=10)])
    assert view.family() == {1: {10: [100]}, 2: {20: []}}
    view.apply(VISITS=[update(6, 100, PET=20)])
    assert view.family() == {1: {10: []}, 2: {20: [100]}}
