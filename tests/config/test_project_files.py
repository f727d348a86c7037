"""agent.edit and agent.show, from the command line to knobs and texts."""

import pytest

from llmrl.core.errors import BadInput
from llmrl.driver.building import space_of
from tests.support.studies import spec_of

KEY = "sk-" + "a1B2c3D4" * 6
SCRIPT = [
    "agent=script",
    "agent.command='python train.py {seed}'",
    "agent.evaluate='python score.py {trained}'",
    "llm=manual",
]
TUNED = '\ufeffKNOBS = {"cost": {"value": 1e-1, "low": 0, "high": 1}}\r\nx = 1'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    files = {
        "train.py": "print(1)\n",
        "score.py": "print(2)\n",
        "agent.py": TUNED,
        "env.yaml": "a: [\n",
        "envs/dock.py": "y = 2\n",
        "outputs/one/spec.json": "{}",
        "outputs/one/journal.jsonl": "",
        "outputs/one/snapshot/dock.py": "y = 2\n",
        "login.py": f'KEY = "{KEY}"\n',
        "broken.py": "def f(:\n",
        ".env": "A=1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "link.py").symlink_to("train.py")
    monkeypatch.chdir(tmp_path)


def test_each_edited_file_is_a_knob_with_its_exact_text():
    spec = spec_of(*SCRIPT, "agent.edit=[agent.py,env.yaml,**/dock.py]", "agent.show=login.py")
    texts = {"agent.py": TUNED, "./env.yaml": "a: [\n", "envs/dock.py": "y = 2\n"}
    assert spec.setup.edited_files(spec.baseline) == spec.edited == texts
    assert spec.baseline.of_group("agent") == {}
    assert KEY not in spec.shown["login.py"] and "KEY = " in spec.shown["login.py"]
    patch = space_of(spec).patch(spec.baseline, {"agent.py:cost": 0.5}, explanation="", author="")
    assert spec.setup.edited_files(patch.candidate)["agent.py"] == TUNED.replace("1e-1", "0.5")


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("agent.evaluate=null", "needs agent.evaluate"),
        ("agent.edit=[nothing*.py]", "no file in"),
        ("agent.edit=[../x.py]", "outside the project"),
        ("agent.edit=envs", "is a folder"),
        ("agent.edit=link.py", "by a link"),
        ("agent.edit=login.py", "holds a key"),
        ("agent.edit=broken.py", "line 1"),
        ("agent.show=.env", "file for keys"),
    ],
)
def test_what_cannot_be_edited_or_shown_is_refused(override, words):
    with pytest.raises(BadInput, match=words):
        spec_of(*SCRIPT, "agent.edit=train.py", override)


def test_edited_code_cannot_guess_the_default_seed():
    first, second = (spec_of(*SCRIPT, "agent.edit=[train.py]") for _ in range(2))
    assert first.seed != second.seed and f"seed={first.seed}" in first.overrides
    assert spec_of(*SCRIPT, "agent.edit=[train.py]", "seed=0").seed == 0
