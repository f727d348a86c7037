import pytest

from llmrl.cli.main import main
from llmrl.config.api import sweep_specs
from llmrl.core.errors import BadInput

PROJECT = "env: frozenlake\n"
OPTION = {"conf/proposer/mine.yaml": "defaults: [random]\n"}
PROMPT = '{% extends "llmrl/tune.jinja" %}'


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def saved(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return saved


def spec_in(folder, *overrides):
    return sweep_specs(overrides or ["proposer=none"], folder)[0]


@pytest.mark.parametrize("beside", [{}, OPTION], ids=["alone", "beside an option"])
@pytest.mark.parametrize(
    "name",
    [
        "Project.yaml",
        "project.YAML",
        "project.yaml.txt",
        "project",
        "project.json",
        "config.yaml",
        "projects.yaml",
        "dock.yml",
    ],
)
def test_a_misnamed_project_file_is_refused(saved, name, beside):
    saved({f"conf/{name}": PROJECT, **beside})
    with pytest.raises(
        BadInput, match=f"conf/{name} would not be read.\nName it conf/project.yaml"
    ):
        spec_in("conf")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"conf/project.yaml": ""}, "holds no settings"),
        ({"conf/project.yml": "# env: frozenlake\n---\n"}, "holds no settings"),
        ({"conf/project.yaml": "defaults:\n# - env: frozenlake\n"}, "holds no settings"),
        ({"conf/project.yaml": PROJECT, "conf/project.yml": PROJECT}, "Keep one"),
        ({"conf/notes.md": "", "conf/agents/mine.yaml": "a: 1"}, "nothing that llmrl reads"),
        ({"conf/dock/project.yaml": PROJECT}, "Use --config-dir conf/dock"),
        ({"conf/agent/q_learning.yaml": "discount: 0.5"}, "llmrl has an option of that name"),
        ({"conf/prompts/Tune.jinja": PROMPT}, "Name it .*prompts/tune.jinja"),
        ({"conf/prompts/tune.j2": PROMPT, **OPTION}, "Name it .*prompts/tune.jinja"),
        ({"conf/prompt/tune.jinja": PROMPT, **OPTION}, "Name it .*prompts/tune.jinja"),
        ({"conf/prompts/mine.jinja": PROMPT}, "none of yours includes it"),
    ],
)
def test_files_that_would_do_nothing_are_refused(saved, files, said):
    saved(files)
    with pytest.raises(BadInput, match=said):
        spec_in("conf")


def test_the_projects_root_or_an_unset_shell_variable_is_not_its_config_folder(saved):
    saved({"conf/project.yaml": PROJECT, "env/maps.yaml": "a: 1"})
    with pytest.raises(BadInput, match="Use --config-dir conf"):
        spec_in(".")
    with pytest.raises(BadInput, match="'' is not a folder"):
        spec_in("")


def test_options_or_prompts_alone_are_enough(saved):
    saved({**OPTION, "conf/ppo.yml": "CartPole-v1: {n_envs: 8}"})
    assert spec_in("conf", "proposer=mine").choices["proposer"] == "mine"
    saved(
        {"words/prompts/tune.jinja": '{% include "part.jinja" %}', "words/prompts/part.jinja": ""}
    )
    assert spec_in("words").prompts.keys() == {"tune.jinja", "part.jinja"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--out results", "hydra.run.dir"),
        ("--port 1", "belongs to llmrl ui"),
        ("init env a.py:A --config-dir mine", "--out DIR"),
        ("-cd a --config-dir b", "given twice"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(saved, capsys, arguments, said):
    assert main(arguments.split()) == 2 and said in capsys.readouterr().err
