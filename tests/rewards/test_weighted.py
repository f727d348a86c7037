from llmrl.core.learning import Transition
from llmrl.rewards.basic import Weighted


def test_each_weighted_signal_is_a_term():
    reward = Weighted(per_signal=True, settings={"goal": 3.0, "move": -0.5, "sense": -1.0}).make()
    step = Transition(0, 1, 2, 99.0, {"goal": 0.0, "move": 2.0, "unweighted": 1.0}, False)
    assert reward(step) == {"goal": 0.0, "move": -1.0}
