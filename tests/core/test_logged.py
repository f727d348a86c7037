import math

import pytest

from llmrl.core.logged import MOST_SERIES, averaged, kind_of, summarized


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("train/entropy_loss", "entropy"),
        ("losses/approx_kl", "kl"),
        ("losses/clipfrac", "clip_fraction"),
        ("losses/qf1_loss", "value_loss"),
        ("Loss/Value", "value_loss"),
        ("rollout/ep_rew_mean", "return"),
        ("charts/episodic_length", "length"),
        ("eval/successRate", "success"),
        ("Episode_Reward/track_velocity", "reward_term"),
        ("reward_ctrl", "reward_term"),
        ("eval/mean_reward", "return"),
        ("train/ent_coef", None),
    ],
)
def test_a_series_is_known_by_its_usual_names(name, kind):
    assert kind_of(name) == kind


def test_a_summary_is_small_finite_and_has_the_telling_series_first():
    rising = [(step, step / 7) for step in range(1, 1001)]
    logs = {f"other_{n}": rising for n in range(50)}
    logs |= {"charts/SPS": rising, "lr": [(1, 0.1), (2, 0.1)], "entropy": [(1, 0.0), (2, math.nan)]}
    found = summarized(logs)
    assert len(found) == MOST_SERIES and not {"charts/SPS", "lr"} & found.keys()
    assert next(iter(found.items())) == ("entropy", (0.0,))
    assert len(found["other_0"]) == 10 and found["other_0"][0] == 7.21


def test_parts_are_equal_in_steps_however_often_each_was_logged():
    points = [(step, 0.0) for step in range(1, 101)] + [(step, 1.0) for step in (200, 700, 1000)]
    assert summarized({"x": points})["x"] == (0.0, *[1.0] * 9)


def test_seeds_are_averaged_where_they_line_up():
    assert averaged([{"x": (1.0, 2.0)}, {"x": (3.0, 4.0)}, {"x": (9.0,)}, {}]) == {"x": (2.0, 3.0)}


def test_a_counter_is_not_a_series():
    names = ("episodes", "train/total_episodes", "num_updates", "failed_episodes", "entropy")
    rising = [(step, float(step)) for step in range(20)]
    assert set(summarized(dict.fromkeys(names, rising))) == {"failed_episodes", "entropy"}
