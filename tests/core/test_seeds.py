from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from llmrl.core.seeds import MAX_CYCLES, MAX_REPLICATES, Seeds, Stage


@given(st.integers(0, 2**64), st.sets(st.integers(0, MAX_CYCLES), min_size=1, max_size=3))
def test_no_two_stages_or_cycles_share_a_seed(master, cycles):
    drawn = [
        seed
        for stage in get_args(Stage)
        for cycle in {*cycles, 0, 1}
        for seed in Seeds(master).draw(stage, cycle, MAX_REPLICATES if cycle < 2 else 64)
    ]
    assert len(set(drawn)) == len(drawn)
    assert min(drawn) >= 0 and max(drawn) < 2**31


def test_more_seeds_extend_fewer():
    assert Seeds(0).draw("confirm", 3, 16)[:8] == Seeds(0).draw("confirm", 3, 8)


def test_another_master_or_lineage_has_other_seeds():
    first, *others = (set(s.draw("test", 0, 50)) for s in (Seeds(0), Seeds(1), Seeds(0, "child")))
    assert all(first.isdisjoint(other) for other in others)
