import os
from pathlib import Path

from llmrl.execution.inventory import Inventory, Sources

REACHES_UP = """
import sys
from pathlib import Path
ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
import common
# The notes on proc, sys and my private letters are not paths.
maps = ROOT / "maps"
print("notes")
"""


def inventory_of(tmp_path, files, *arguments):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    project = tmp_path / "project"
    return Inventory(Sources(project, (project / "train.py",), arguments), tmp_path / "study")


def test_around_the_project_only_what_is_named_exactly_is_touched(tmp_path):
    files = {
        "project/train.py": REACHES_UP,
        "common/__init__.py": "",
        "maps/one.txt": "S.G",
        "table.csv": "1",
        "private_letters/one.txt": "Dear",
        "notes/todo.py": "",
        ".netrc": "machine a password b",
    }
    found = inventory_of(tmp_path, files, "--table", "../table.csv")
    assert set(found.copies) == {tmp_path / "project/train.py", tmp_path / "common/__init__.py"}
    assert found.watched == {tmp_path / "maps", tmp_path / "table.csv"}
    assert not found.key_files


def test_a_link_out_of_the_project_is_not_followed_upwards_or_into_the_kernel(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/up").symlink_to(tmp_path)
    (tmp_path / "project/sink.txt").symlink_to(Path("/dev/null"))
    found = inventory_of(tmp_path, {"project/train.py": "up, sink", "other.py": ""})
    assert set(found.copies) == {tmp_path / "project/train.py"}
    assert not found.watched


def test_a_pipe_that_the_command_names_is_not_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "simulator")
    files = {"project/train.py": "", "table.csv": "1"}
    found = inventory_of(tmp_path, files, "--sim", str(pipe), "--table", f"{tmp_path}/table.csv")
    assert found.watched == {tmp_path / "table.csv"}


def test_a_script_outside_the_project_does_not_bring_its_whole_folder(tmp_path):
    script = tmp_path / "downloads/run.py"
    script.parent.mkdir()
    script.write_text("import helper")
    inventory_of(tmp_path, {"downloads/helper.py": "", "downloads/tax.txt": "", "project/a": ""})
    found = Inventory(Sources(tmp_path / "project", (script,), ()), tmp_path / "study")
    assert set(found.copies) == {script, script.with_name("helper.py")}


def test_data_that_only_a_variable_names_is_fixed_too(tmp_path, monkeypatch):
    for name, value in {"WORLDS": "hard", "UNREAD": "other", "TABLE": tmp_path / "t.csv"}.items():
        monkeypatch.setenv(name, str(value))
    files = {
        "project/train.py": "import os\nos.environ['WORLDS'], os.environ['TABLE']",
        "project/.env": "DEMOS=expert\nSAVE_DIR=models",
        "t.csv": "1",
    }
    files |= {f"project/{name}/a.map": "" for name in ("hard", "expert", "other", "models")}
    found = inventory_of(tmp_path, files)
    assert {path.parent.name for path in found.copies if path.name == "a.map"} == {"hard", "expert"}
    assert tmp_path / "t.csv" in found.watched
