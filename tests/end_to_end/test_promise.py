"""Any order, any repetition, many at once: both targets equal an independent SQL database."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from trailfold.local.file_writer import shop_chunks
from trailfold.local.shop import TABLES, Shop
from trailfold.pipeline.merge import merge_tick

MERGES = 4


@pytest.mark.parametrize(("seed", "ids"), [(1, 6), (2, 15), (3, 40), (4, 40), (5, 300)])
def test_shuffled_repeated_concurrent_chunks_leave_both_targets_equal_to_sqlite(both, seed, ids):
    shop = Shop(seed, ids)
    shop.trade(1500, truncates=3)
    log = [{**change, "table": f"{both.schema}.{change['table']}"} for change in shop.log]
    assert_log_is_hard(log)

    # Cut twice, so that a repeat is not always of the same chunk, as after a Replicat's restart.
    chance = random.Random(seed)
    first, second = (list(shop_chunks(log, 20, seed + cut).values()) for cut in (0, 100))
    events = first + chance.sample(first, len(first) // 3) + chance.sample(second, len(second) // 3)
    chance.shuffle(events)

    with ThreadPoolExecutor(5) as pool:
        for tick in range(MERGES):
            timers = [pool.submit(merge_tick, both.settings) for _ in range(2)]
            list(pool.map(both.apply, events[tick::MERGES]))
            assert [timer.result().errors for timer in timers] == [[], []]
    both.merge()

    for name in TABLES:
        both.assert_holds(*shop.rows(name), table=f"{both.schema}.{name}")
    assert sum(len(shop.rows(name)) for name in TABLES) > 5
    assert both.letters() == []


def assert_log_is_hard(log):
    orders = [change for change in log if change["table"].endswith("ORDERS")]
    updates = [change for change in orders if change["op_type"] == "U"]
    inserts = Counter(change["after"]["ID"] for change in orders if change["op_type"] == "I")
    assert {change["op_type"] for change in log} == set("IUDT")
    assert any(len(change["after"]) < 5 and None in change["after"].values() for change in updates)
    assert any(change["before"] for change in updates), "no key change"
    assert max(inserts.values()) > 1, "no key is inserted again"
