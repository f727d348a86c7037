import base64
import csv
import io
import re
import shlex
from html.parser import HTMLParser

import pytest

from llmrl.cli.main import main
from tests.support.own import FEW, corridor, script
from tests.support.studies import GOOD, ROOT, contents, run, scripted, stop, summary_of, tune

HOSTILE = '=1+1 </pre></details><script>alert(1)</script><img src=x onerror="alert(2)"> {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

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
        "+ agent.learning_rate: 0.5",
        "Settings that you may change",
        "Cycle 1 accepted",
        "it alone is undone",
        "2 LLM calls",
    ):
        assert part in page.text
    assert len(page.values("src")) == 2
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


def test_its_command_repeats_the_study_from_the_tape(study, tmp_path):
    (line,) = re.findall(r"llmrl (.*llm=replay.*)", report(study, out=tmp_path / "r.html").text)
    assert main([*shlex.split(line), f"hydra.run.dir='{tmp_path / 'again'}'"]) == 0
    assert summary_of(tmp_path / "again")["gain"] == summary_of(study)["gain"]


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
    assert "llmrl " in report(stored, out=tmp_path / "r.html").text.partition("epeat")[2]


def test_only_an_earlier_report_is_overwritten(study, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    assert main(["report", str(study), "--out", str(tmp_path / "mine.html")]) == 2
    assert (tmp_path / "mine.html").read_text() == "mine"
    assert (
        report(study, out=tmp_path / "r.html").text == report(study, out=tmp_path / "r.html").text
    )
