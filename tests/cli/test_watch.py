import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from llmrl.cli.main import main
from llmrl.core.candidates import Candidate
from llmrl.core.spec import Sides
from llmrl.report.viewer.episodes import GREEN, RED, EpisodeGrid
from llmrl.report.viewer.graphics import graphics
from llmrl.report.viewer.playing import show_policy
from llmrl.search.folder import read_spec, write_spec, write_sweep
from llmrl.trainers.playback import player, world_of
from tests.support.studies import (
    GOOD,
    WORSE,
    contents,
    run,
    scripted,
    spec_of,
    start,
    stop,
    tune,
    wait_until,
)
from tests.support.tasks import TASKS, policy_spec, random_params

SOLVED = "agent.params=[1,0,0,1,0,0,2,2,0]"


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maze")
    run(folder, "experiment=policy_search", "proposer=none", "env=maze", SOLVED)
    return folder


def watch(capsys, *arguments, status=0):
    capsys.readouterr()
    assert main(["watch", *map(str, arguments)]) == status
    return "".join(capsys.readouterr())


def under_pointer():
    """The title of the window under the mouse, which gets the keys."""
    place = subprocess.check_output(["xdotool", "getmouselocation"], text=True)
    asking = ["xdotool", "getwindowname", place.rpartition(":")[2].strip()]
    return subprocess.run(asking, capture_output=True, text=True).stdout


def label_colours(gif, frame):
    """Whether the first label is green, and whether it is red."""
    with Image.open(gif) as image:
        image.seek(frame % image.n_frames)
        pixel = np.array(image.convert("RGB").getpixel((10, 64)))
    return [bool(abs(pixel - ImageColor.getrgb(colour)).max() < 20) for colour in (GREEN, RED)]


def test_with_no_screen_it_gives_the_numbers_and_offers_a_gif(maze, capsys):
    before = contents(maze)
    printed = watch(capsys, maze, "--envs", 3)
    assert "mean reward 0.97" in printed and "3 of 3 succeeded" in printed
    assert "no screen" in printed and "--envs=3 --gif policy.gif" in printed
    assert "no screen" not in watch(capsys, maze, "--stats")
    assert contents(maze) == before


@pytest.mark.parametrize(("steps", "ending"), [(4, [True, False]), (3, [False, True])])
def test_a_gif_ends_green_or_red(maze, tmp_path, capsys, steps, ending):
    gif = tmp_path / "new" / "maze.gif"
    watch(capsys, maze, "--gif", gif, "--steps", steps, "--fps", 5)
    assert label_colours(gif, 0) == [False, False] and label_colours(gif, -1) == ending
    with Image.open(gif) as image:
        assert (image.n_frames, image.info["duration"]) == (steps + 1, 200)


def test_any_iteration_of_a_trained_agent_is_trained_again(tmp_path, capsys):
    replies = scripted(tmp_path, tune(WORSE, {**GOOD, "agent.replay": 4}), stop())
    summary = run(tmp_path / "study", *replies, "training.episodes=200", "budget.cycles=1")
    baseline, first = (
        watch(capsys, tmp_path / "study", "--stats", "--envs", 101, "--iteration", number)
        for number in (0, 1)
    )
    assert summary["baseline"]["id"] in baseline
    assert summary["cycles"][0]["variants"][1]["id"] in first
    means = [float(re.search(r"mean reward (\S+),", text)[1]) for text in (baseline, first)]
    assert means[0] < means[1]
    assert summary["best"]["id"] in watch(capsys, tmp_path / "study", "--stats")


def test_code_is_watched_from_inside_its_sandbox(tmp_path, capsys, monkeypatch):
    (tmp_path / "agent.py").write_text(
        "import os\n"
        "class Agent:\n"
        "    def __init__(self, observation_space, action_space, seed): pass\n"
        "    def act(self, observation): return 0\n"
        "    def observe(self, observation, action, reward, after, terminated, truncated): pass\n"
        "    def learned(self): return 0\n"
        "def best_action(learned, seen):\n"
        "    return int('WATCHERS_API_KEY' in os.environ or seen[2] + 0.2 * seen[3] > 0)\n"
    )
    settings = ["env=cartpole", "env.step_limit=30", "training.episodes=1", "test_seeds=2"]
    code = ["agent=code", f"agent.file='{tmp_path / 'agent.py'}'", "training.eval_episodes=1"]
    run(tmp_path / "study", "proposer=none", *settings, *code)
    monkeypatch.setenv("WATCHERS_API_KEY", "sk-made-up-key")
    printed = watch(capsys, tmp_path / "study", "--envs", 2, "--gif", tmp_path / "code.gif")
    assert "2 of 2 succeeded" in printed


@pytest.mark.parametrize("env", [*TASKS, "gridworld_small"])
def test_every_task_is_drawn_and_replays_what_was_recorded(env):
    spec, notices = policy_spec(env), []
    world = world_of(spec.setup, steps=6)
    candidate = Candidate({**spec.baseline.values, "agent.params": random_params(spec, 3)})
    with graphics(), player(spec.setup, candidate, 100, world) as episode:
        episodes = [episode(0), episode(1)]
        grid = EpisodeGrid(world, env, notices.append)
        grid.begin(episodes)
        grid.advance(6)
        frame = np.array(grid.frame())
        grid.close()
    if notices and "needs OpenGL" in notices[0]:
        pytest.skip("MuJoCo cannot draw on this machine")
    assert not notices and np.ptp(frame[90:-10, 12:400], axis=(0, 1)).max() > 30
    replayed = world.make()
    replayed.reset(seed=episodes[1].seed)
    assert tuple(replayed.step(action)[1] for action in episodes[1].actions) == episodes[1].rewards


def test_a_study_gets_an_animation_where_there_is_no_screen(tmp_path):
    spec, before = policy_spec("maze", SOLVED), dict(os.environ)
    assert show_policy(spec, spec.baseline, tmp_path / "feedback" / "1.gif") is False
    assert label_colours(tmp_path / "feedback" / "1.gif", -1) == [True, False]
    assert dict(os.environ) == before


def test_an_environment_that_fails_to_draw_still_shows_its_rewards(
    maze, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("llmrl.envs.puzzles.Maze.render", lambda env: 1 / 0)
    printed = watch(capsys, maze, "--gif", tmp_path / "plain.gif")
    assert printed.count("could not be drawn") == 1
    assert label_colours(tmp_path / "plain.gif", -1) == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--iteration 1", "0 to 0"),
        ("--envs 0", "1 to 100"),
        ("--steps -1", "--steps"),
        ("--fps nan", "--fps"),
        ("--fps quick", "--fps"),
        ("--gif film.mp4", "not a GIF"),
        ("--gif {study}/spec.json/a.gif", "cannot be written"),
        ("--gif a.gif --stats", "Keep one"),
        ("iteration=1", "as flags"),
    ],
)
def test_bad_options_are_refused(maze, capsys, arguments, message):
    words = [word.format(study=maze) for word in arguments.split()]
    assert message in watch(capsys, maze, *words, status=2)


@pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
def test_the_spacebar_plays_new_episodes_and_escape_closes_the_window(maze, monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER")
    server = [
        "Xvfb",
        "-displayfd",
        "1",
        "-screen",
        "0",
        "1280x800x24",
        "-nolisten",
        "tcp",
        "-noreset",
    ]
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True) as screen:
        try:
            monkeypatch.setenv("DISPLAY", f":{screen.stdout.readline().strip()}")
            with start("watch", maze, cwd=maze) as viewer:
                try:
                    wait_until(lambda: viewer.poll() is not None or "llmrl" in under_pointer(), 60)
                    subprocess.run(["xdotool", "key", "space", "Escape"], check=True)
                    printed = viewer.communicate(timeout=60)[0]
                finally:
                    viewer.kill()
        finally:
            screen.terminate()
    assert viewer.returncode == 0 and printed.count("10 of 10 succeeded") == 2, printed


def test_a_sweep_of_one_study_stands_for_that_study(maze, tmp_path, capsys):
    spec = read_spec(maze)
    shutil.copytree(maze, tmp_path / "0")
    write_sweep(tmp_path, [], {"0": spec})
    assert watch(capsys, tmp_path, "--stats") == watch(capsys, maze, "--stats")
    again = ["experiment=policy_search", "proposer=none", "env=maze", f"start='{tmp_path}'"]
    assert spec_of(*again).baseline == spec.baseline

    write_sweep(tmp_path, [], {"0": spec, "1": spec})
    assert "holds several studies" in watch(capsys, tmp_path, "--stats", status=2)


def test_b_of_an_ab_test_is_not_played_in_the_code_of_a(maze, tmp_path, capsys):
    spec = read_spec(maze)
    sides = Sides("main", ".", spec.setup, spec.baseline, files=("maze.py",))
    write_spec(tmp_path, replace(spec, sides=sides))
    assert "B would play in A's" in watch(capsys, tmp_path, "--stats", status=2)
