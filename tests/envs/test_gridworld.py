from collections import Counter

import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from llmrl.core.errors import BadInput, BadValue
from llmrl.envs.gridworld import SENSE
from llmrl.envs.layout import DOWN, LEFT, RIGHT, UP, parse_layout
from llmrl.envs.table import optimum
from llmrl.runtime.components import build, with_values
from tests.support.setups import make

quick = settings(derandomize=True, max_examples=60, deadline=None)


def grid(name="gridworld", **changes):
    setup, baseline = make(name, {f"env.{key}": value for key, value in changes.items()})
    return build(with_values(setup.env, "env", baseline))


def started(**changes):
    env = grid(**{"slip": 0.0, **changes}).world().make()
    env.reset(seed=100)
    return env


def solvable(layout):
    """Checked by growing a set of (row, column) pairs, apart from the code under test."""
    safe = set(range(layout.cells)) - layout.traps - layout.walls
    open_cells = {divmod(cell, layout.columns) for cell in safe}
    reached, edge = set(), {divmod(layout.goal, layout.columns)}
    while edge:
        reached |= edge
        around = {(r + i, c + j) for r, c in edge for i, j in [(0, 1), (1, 0), (0, -1), (-1, 0)]}
        edge = (around & open_cells) - reached
    return all(divmod(start, layout.columns) in reached for start in layout.starts)


@pytest.mark.parametrize("redraw", [False, True])
def test_gymnasiums_checker_passes(redraw):
    check_env(grid(redraw_traps=redraw).world().make(), skip_render_check=True)


@quick
@given(size=st.integers(2, 10), share=st.floats(0, 0.59), seed=st.integers(0, 999))
def test_every_start_reaches_the_goal(size, share, seed):
    traps = int(share * size**2)
    layout = grid(size=size, traps=traps, layout_seed=seed).world().layout
    assert len(layout.traps) == traps
    assert len(layout.starts) == size**2 - traps - 1
    assert solvable(layout)


def test_a_layout_seed_always_gives_the_same_grid():
    drawn = grid("gridworld_small").world().layout.draw(lambda cell: ".")
    assert drawn.replace(" ", "").split() == [
        "..XX..", ".....G", ".X....", "..XX..", "......", "......",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("action", "cell", "reward", "signal", "ends"),
    [
        (UP, 1, 3.0, "goal", True),
        (RIGHT, 5, -2.0, "trap", True),
        (LEFT, 3, -0.05, "move", False),
        (DOWN, 4, -0.05, "move", False),
        (SENSE, 4 + 9 * (1 + 2), -0.01, "sense", False),
    ],
)
def test_each_action_pays_the_original_reward(action, cell, reward, signal, ends):
    *result, info = started(layout=".G./.SX/.#.").step(action)
    assert result == [cell, reward, ends, False]
    assert {name for name, value in info["signals"].items() if value} == {signal}


def test_a_reading_lasts_until_the_next_move():
    env = started(layout="XS./.X./..G")
    assert env.step(SENSE)[0] == 1 + 9 * (1 + 4 + 8)
    assert env.step(RIGHT)[0] == 2


def test_the_step_limit_truncates_and_does_not_terminate():
    env = started(layout="S.G", step_limit=2)
    assert [env.step(LEFT)[2:4] for _ in range(2)] == [(False, False), (False, True)]


def test_a_slip_goes_to_either_side():
    env, landed = started(layout="G../.S./...", slip=0.3), Counter()
    for _ in range(4000):
        env.reset()
        landed[env.step(DOWN)[0]] += 1 / 4000
    assert landed == pytest.approx({7: 0.7, 3: 0.15, 5: 0.15}, abs=0.025)


@pytest.mark.parametrize(("redraw", "layouts"), [(False, 1), (True, 10)])
def test_traps_move_only_when_asked(redraw, layouts):
    env, seen = started(size=6, traps=12, redraw_traps=redraw), set()
    for _ in range(10):
        start, _ = env.reset()
        assert start in env.layout.starts and len(env.layout.traps) == 12 and solvable(env.layout)
        seen.add(env.layout)
    assert len(seen) == layouts


@pytest.mark.parametrize(("steps", "best"), [(3, 2.9), (2, -0.02)])
def test_the_optimum_respects_the_step_limit(steps, best):
    world = grid(layout="S..G", slip=0.0).world()
    assert optimum(world.table, steps) == pytest.approx(best)


@pytest.mark.parametrize(
    "saved",
    [
        b"S.X\n#.G\n",
        b"\xef\xbb\xbfS . X\r\n# . G\r\n\r\n",
        b'"s";".";"x"\r"#";".";"g"',
        "SFH\n#FG".encode("utf-8-sig"),
    ],
)
def test_a_map_file_is_read_as_people_save_it_and_can_be_embedded(tmp_path, saved):
    (tmp_path / "map.txt").write_bytes(saved)
    option = grid(layout_file=str(tmp_path / "map.txt"))
    assert option.embedded() == {"layout": "S.X/#.G", "layout_file": None}
    assert grid(**option.embedded()).world() == option.world()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layout": "S.X/.G"}, "2 cells in row 2 and 3 in row 1"),
        ({"layout": "S.?G"}, r"'\?' in row 1"),
        ({"layout": "S.."}, "0 goals"),
        ({"layout": ""}, "0 goals"),
        ({"layout": "GG."}, "2 goals"),
        ({"layout": "GX"}, "no cell to start"),
        ({"layout": "G.X."}, "row 1, column 4 has no way"),
        ({"layout": "G" + "." * 40}, "limit of 40"),
        ({"layout": "SG", "layout_file": "map.txt"}, "both give a map"),
        ({"layout_file": "no-such-map.txt"}, "env.layout_file: cannot read"),
        ({"size": 1}, "env.size=1 is outside"),
        ({"size": 3}, "env.traps=20 is outside its range, 0 to 5 with env.size=3"),
        ({"slip": float("nan")}, "env.slip=nan"),
        ({"step_limit": 0}, "env.step_limit=0"),
        ({"layout_seed": -1}, "env.layout_seed=-1"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(BadInput, match=message):
        grid(**changes)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.text("..SX#G/ \n?", max_size=12) | st.from_regex(r"G[.X#]{2}(/[.X#S]{3}){2}", fullmatch=True)
)
def test_any_text_is_a_solvable_map_or_a_clear_error(text):
    try:
        layout = parse_layout(text, "the map")
    except BadValue as error:
        assert error.problem.startswith("the map ")
    else:
        assert layout.starts and solvable(layout)


@pytest.mark.parametrize("changes", [{}, {"slip": 0.2, "traps": 3}, {"layout": "S.X/#.G"}])
def test_the_training_grid_starts_as_the_real_one(changes):
    option = grid(**changes)
    assert option.training_world() == option.world()


@quick
@given(extra=st.integers(-10, 10), seed=st.integers(0, 9), slip=st.floats(-0.3, 0.3))
def test_an_evolved_grid_is_solvable_and_leaves_the_real_one_alone(extra, seed, slip):
    option = grid(train_extra_traps=extra, train_layout_seed=seed, train_extra_slip=slip)
    real, training = option.world(), option.training_world()
    assert real == grid().world()
    assert solvable(training.layout) and training.layout.goal == real.layout.goal
    assert len(training.layout.traps) == len(real.layout.traps) + extra
    assert training.slip == max(real.slip + slip, 0)
    fewer, more = sorted([real.layout.traps, training.layout.traps], key=len)
    assert (fewer <= more) == (seed == 0)


def test_a_start_radius_keeps_training_near_the_goal():
    env = grid(layout="G........", train_start_radius=0.25).training_world().make()
    assert {env.reset(seed=seed)[0] for seed in range(30)} == {1, 2}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_layout": "SX./XXG"}, "cannot be solved"),
        ({"train_layout": "S.G"}, "must have 2 rows of 3 cells"),
        ({"train_extra_traps": 4}, "4 traps do not fit"),
    ],
)
def test_a_bad_training_grid_is_a_problem_that_a_model_can_read(changes, message):
    with pytest.raises(BadValue, match=message):
        grid(layout="S../..G", **changes)


@pytest.mark.parametrize(("redrawn", "drawn"), [(False, "⇓ X\n⇒ G"), (True, "⇒ ⇒\n⇒ G")])
def test_the_move_after_sensing_is_drawn(redrawn, drawn):
    world = grid(layout=".X/.G", redraw_traps=redrawn).world()
    after_reading = [SENSE, RIGHT, *[DOWN] * 15]
    assert world.draw(lambda state: after_reading[state // 4]) == drawn
    assert set(world.draw(lambda state: SENSE).split()) <= {"?", "X", "G"}
