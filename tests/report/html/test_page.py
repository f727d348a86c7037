import base64
import csv
import io
import json
import shlex
import shutil
import subprocess
from html.parser import HTMLParser
from unittest import mock

import pytest

from llmrl.cli.main import main
from llmrl.llm.replay import Replay
from llmrl.report.html.timeline import exchange
from tests.support.chat_server import KEY
from tests.support.own import FEW, NOISY, corridor, script, write
from tests.support.studies import GOOD, ROOT, contents, run, scripted, stop, summary_of, tune

HOSTILE = '=1+1 </pre></details><script>alert(1)</script><img src=x onerror="alert(2)"> {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.commands = [], "", []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data
        if self.tags and self.tags[-1][1].pop("class", "") == "command":
            self.commands.append(data)

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    replies = scripted(folder, tune(GOOD, explanation=HOSTILE), stop(HOSTILE))
    run(folder / "study", *replies, "ablation_seeds=4", "variants=1", "task=Go <b>far</b>.")
    return folder / "study"


def report(*folders, out):
    assert main(["report", *map(str, folders), "--out", str(out)]) == 0
    return Page(out)


@pytest.mark.pictures
def test_a_report_holds_the_whole_study_and_changes_none_of_it(study, tmp_path):
    before, page = contents(study), report(study, out=tmp_path / "r.html")
    gain = summary_of(study)["gain"]
    assert contents(study) == before and f"{gain['mean']:+.3f}" in page.text
    for part in (
        "95% interval",
        "agent.learning_rate0.10.5Higher learns faster but more noisily.",
        "trap_ratemay rise by at most 0.05",
        "Settings that you may change",
        "Cycle 1 accepted",
        "need not add up",
        "2 calls",
    ):
        assert part in page.text
    assert len(page.values("src")) == 4
    assert all(
        address.startswith(("data:", "#")) for address in page.values("src") + page.values("href")
    )


def test_a_models_words_stay_text_on_the_page_and_in_its_csv(study, tmp_path):
    page = report(study, out=tmp_path / "r.html")
    assert page.text.count(HOSTILE) >= 2 and "Go <b>far</b>." in page.text
    assert "script" not in {tag for tag, _ in page.tags} and not page.values("onerror")
    (link,) = (address for address in page.values("href") if "text/csv" in address)
    rows = list(
        csv.reader(io.StringIO(base64.b64decode(link.partition(",")[2]).decode("utf-8-sig")))
    )
    assert len(rows) == 2 and not any(cell.startswith(("=", "+", "@")) for cell in rows[1])


PROJECT = """
    defaults:
      - override /agent: script
      - override /gate: mine
    agent:
      command: "{python} -S train.py {x} {seed} --token {env:MY_TOKEN}"
      knobs:
        x: {value: 0.1, low: -1, high: 1, meaning: How far to lean.}
    objective: {bounds: [-2, 2]}
"""


def test_every_command_works_from_the_file_in_another_copy_of_the_project(tmp_path, monkeypatch):
    mine, theirs = tmp_path / "mine", tmp_path / "theirs"
    for project in (mine, theirs):
        write(project / "train.py", NOISY)
    write(mine / "conf/project.yaml", PROJECT)
    write(mine / "conf/gate/mine.yaml", "defaults:\n  - few\n")
    write(mine / "conf/gate/few.yaml", "defaults:\n  - sequential\nscreen_seeds: 1\nlooks: [2]\n")
    write(mine / "conf/llm/unused.yaml", "api_key: open-sesame\n")
    monkeypatch.setenv("MY_TOKEN", KEY)
    monkeypatch.chdir(mine)
    replies = scripted(tmp_path, tune({"agent.x": 0.9}, explanation=f"Lean, {KEY}."))
    small = [
        "variants=1",
        "budget.cycles=1",
        "test_seeds=2",
        "tracking.uri=null",
        "ablation_seeds=0",
    ]
    assert main(["--config-dir", "conf", *replies, *small, "hydra.run.dir=out"]) == 0
    gain, page = summary_of(mine / "out")["gain"], report("out", out=theirs / "r.html")
    shutil.rmtree(mine)
    (tmp_path / "replies.json").unlink()

    monkeypatch.chdir(theirs)
    printed = ""
    for number, line in enumerate(page.commands):
        assert str(tmp_path) not in line
        if line.startswith("llmrl "):
            folder = [] if "unpack" in line else [f"hydra.run.dir=outputs/{number}"]
            assert main([*shlex.split(line)[1:], *folder]) == 0
        else:
            printed = subprocess.run(line, shell=True, check=True, capture_output=True).stdout
    replayed, measured = (summary_of(folder) for folder in sorted(theirs.glob("outputs/*")))
    assert replayed["gain"] == gain and measured["baseline"]["values"] == {"agent.x": 0.9}
    assert json.loads(printed)["score"] == pytest.approx(0.9, abs=0.1)
    assert "How far to lean." in page.text and '--token "$MY_TOKEN"' in page.text
    carried = page.text + "".join(p.read_text() for p in theirs.glob("study-*/**/*.*"))
    assert "Lean, [redacted]." in carried and KEY not in carried and "sesame" not in carried


def test_a_policy_search_is_replayed_with_its_users_comments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = ROOT / "tests/fixtures/format_1_policy_search/study"
    with mock.patch("llmrl.cli.report._animations", return_value=([], {})):
        unpack, replay, _ = report(stored, out=tmp_path / "r.html").commands
    for line in (unpack, f"{replay} engine=generic hydra.run.dir=again"):
        assert main(shlex.split(line)[1:]) == 0
    comments = summary_of(tmp_path / "again")["comments"]
    assert comments and comments == summary_of(stored)["comments"]


def test_the_prompts_of_an_inexact_replay_are_marked_as_the_originals():
    recorded = ROOT / "tests/fixtures/requests_1"
    exact, inexact = (
        exchange([Replay(tape=recorded, exact=each).recorded(0)]) for each in (True, False)
    )
    assert "The prompt" in exact and "The prompt of the study that was replayed" in inexact


def test_unpacking_writes_only_new_files_in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def unpack(path, content="aGk="):
        write(tmp_path / "r.html", f'<a href="data:;base64,{content}" data-path="{path}">')
        return main(["unpack", "r.html"])

    for path in ("train.py", "study-abc123/../train.py", str(tmp_path / "train.py"), ""):
        assert unpack(path) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["r.html"]
    own = "study-abc123/conf/a.yaml"
    assert [unpack(own), unpack(own), unpack(own, "bm8="), unpack(own, "a")] == [0, 0, 2, 2]
    assert (tmp_path / own).read_text() == "hi"


def test_several_studies_of_any_kind_share_a_page(study, tmp_path):
    run(tmp_path / "script", *script(tmp_path), "proposer=random", *FEW)
    run(tmp_path / "own", *corridor(tmp_path), "proposer=none", *FEW, "training.episodes=5")
    run(
        tmp_path / "pole",
        "experiment=policy_search",
        "proposer=none",
        "test_seeds=2",
        "engine=generic",
    )
    page = report(
        study, *(tmp_path / name for name in ("script", "own", "pole")), out=tmp_path / "r.html"
    )
    for part in ("4 studies", "self-reported", '{"score": 0.', "draws no picture"):
        assert part in page.text
    assert sum(address.startswith("data:image/gif") for address in page.values("src")) == 1


@pytest.mark.pictures
@pytest.mark.parametrize(
    "stored",
    sorted(path.parent for path in ROOT.glob("tests/fixtures/*/*/spec.json")),
    ids=lambda path: path.parent.name,
)
def test_a_study_of_any_release_has_a_report(stored, tmp_path):
    assert any(
        line.startswith("llmrl ") for line in report(stored, out=tmp_path / "r.html").commands
    )


def test_only_an_earlier_report_is_overwritten(study, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    assert main(["report", str(study), "--out", str(tmp_path / "mine.html")]) == 2
    assert (tmp_path / "mine.html").read_text() == "mine"
    assert (
        report(study, out=tmp_path / "r.html").text == report(study, out=tmp_path / "r.html").text
    )
