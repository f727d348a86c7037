"""Edits of a project's files, in the forms in which models write them."""

import difflib
import json
import random
import re
import subprocess
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from llmrl.core.diffs import file_patch
from llmrl.core.errors import BadReply
from llmrl.core.knobs import Knob
from llmrl.llm.tape import read_calls
from llmrl.proposers.edits.excerpt import choose_excerpt
from llmrl.proposers.replies import parse_excerpt, parse_reply
from tests.support.toy_study import KNOBS, VALUES, option, scripted, start, tune

DOCK = '''\
"""A dock."""

import math

FUEL = 2.0


def clip(x):
    return max(x, -1)


class Dock:
    size = 3

    def reset(self):
        self.x = 0
        return self.x

    @property
    def far(self):
        return abs(self.x) > self.size

    def step(self, action):
        self.x += action
        reward = -FUEL * abs(action)
        if self.far:
            reward -= math.pi
        return clip(reward)


class Pier:
    def reset(self):
        self.x = 0
        return self.x
'''
TRAIN = (
    'from envs.dock import Dock\n\nSTEPS = 10\n\nif __name__ == "__main__":\n    print(Dock())\n'
)
OLD, NEW = "        reward = -FUEL * abs(action)\n", "        reward = -0.1 * abs(action)\n"
CHEAP = DOCK.replace(OLD, NEW)
STEP = CHEAP[CHEAP.index("    def step") : CHEAP.index("\n\nclass Pier")]
KNOB = 'KNOBS = {"fuel": {"value": 0.1, "low": 0, "high": 1}}\n'


def study(dock=DOCK, **others):
    files = {"envs/dock.py": dock, "train.py": TRAIN, **others}
    return start([*KNOBS, *(Knob(name, "", "code") for name in files)], VALUES | files)


def changes(reply, dock=DOCK, **others):
    text = reply if isinstance(reply, str) else json.dumps(tune(reply, action="rewrite"))
    return [dict(patch.changes) for patch in parse_reply(text, study(dock, **others), 3).patches]


def fenced(code, info="python"):
    return f"```{info}\n{code}```\n"


def search(old, new):
    return f"<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


def find(old, new):
    return {"edits": [{"find": old, "replace": new}]}


HUNK = f"@@ -70,9 +70,2 @@\n         self.x += action\n-{OLD}+{NEW}"
DIFF = f"--- a/envs/dock.py\n+++ b/envs/dock.py\n{HUNK}"
CHEAPER_FUEL = [
    {"envs/dock.py": find("-FUEL *", "-0.1 *")},
    {"dock.py": find(f"self.x += action  \n{OLD.lstrip()}", f"self.x += action\n{NEW.lstrip()}")},
    [
        {"set": "envs/dock.py", "to": find("-FUEL", "-9")},
        {"set": "dock.py", "to": find("-9", "-0.1")},
    ],
    {"envs/dock.py": CHEAP},
    {"envs/dock.py": STEP},
    {"envs/dock.py": {"diff": DIFF}},
    json.dumps(tune({"envs/dock.py": {"block": 1}})) + "\n" + fenced(search(OLD, NEW)),
    "Fuel costs too much.\n\nenvs/dock.py\n" + fenced(search(OLD, NEW)),
    fenced("envs/dock.py\n" + search(OLD.lstrip(), NEW.lstrip()), ""),
    "<think>\n" + search(OLD, "") + "</think>\n" + search(OLD, NEW),
    fenced(f"diff --git a/envs/dock.py b/envs/dock.py\nindex 12ab..34cd\n{DIFF}", "diff"),
    f"Here:\n{DIFF}\nThat should help.",
    fenced(HUNK.replace("         self", "        self"), "diff"),
    fenced(f"-{OLD}+{NEW}", "diff"),
    fenced(STEP),
    "Use this: " + fenced(textwrap.dedent(STEP)),
    fenced(f"class Dock:\n    # ... as before\n{STEP}"),
    fenced(f"import math\n\n{textwrap.dedent(STEP)}"),
    "Before:\n" + fenced(STEP.replace(NEW, OLD)) + "After:\n" + fenced(STEP),
    fenced(CHEAP, "python title=envs/dock.py"),
    '{"action": "rewrite", "explanation": "Fuel."}\n' + fenced(STEP),
]
SAVED = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace("    ", "\t").rstrip("\n"),
}


@pytest.mark.parametrize("reply", CHEAPER_FUEL, ids=range(len(CHEAPER_FUEL)))
def test_every_form_gives_the_same_file(reply):
    for saved in SAVED.values():
        if saved is not SAVED["tabs"] or json.dumps(CHEAP)[1:-1] not in json.dumps(reply):
            assert changes(reply, saved(DOCK)) == [{"envs/dock.py": saved(CHEAP)}]


def test_several_variants_of_several_files_and_knobs():
    longer = search("STEPS = 10\n", "STEPS = 11\n")
    reply = (
        f"Two ideas.\n### Variant 1: cheaper fuel\n{fenced(STEP)}{fenced(longer)}"
        f'{{"discount": 0.5}}\n**Variant 2**\n{fenced("FUEL = 0.5" + chr(10))}'
    )
    first, second = parse_reply(reply, study(), 3).patches
    train = TRAIN.replace("10", "11")
    assert first.changes == {"envs/dock.py": CHEAP, "train.py": train, "agent.discount": 0.5}
    assert second.changes == {"envs/dock.py": DOCK.replace("2.0", "0.5")}
    assert (first.explanation, second.explanation) == ("cheaper fuel", "Two ideas.")


def test_a_block_brings_its_imports_helpers_and_knobs():
    step = textwrap.dedent(STEP).replace("0.1", 'self.price() * KNOBS["fuel"]["value"]')
    more = (
        "def price(self):\n    return half(os.sep.count('/'))\n\ndef half(x):\n    return x / 2\n"
    )
    (changed,) = changes(fenced(f"import os\n{KNOB}{step}{more}"))
    names = {}
    exec(changed["envs/dock.py"], names)
    dock = names["Dock"]()
    assert (dock.reset(), dock.step(1), changed["envs/dock.py:fuel"]) == (0, -0.05, 0.1)


def test_a_file_with_a_list_in_its_docstring_is_no_diff():
    listed = CHEAP.replace("A dock.", "A dock.\n+ docking\n- fuel\n")
    assert changes(fenced(listed)) == [{"envs/dock.py": listed}]


def test_a_method_keeps_its_decorator_and_lines_keep_their_indentation():
    (changed,) = changes(fenced("def far(self):\n    return False\n"))
    assert changed["envs/dock.py"] == DOCK.replace("abs(self.x) > self.size", "False")
    (changed,) = changes({"dock.py": find("self.x += action", "action /= 2\nself.x += action")})
    assert "        action /= 2\n        self.x += action\n" in changed["envs/dock.py"]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (search("        self.x = 0\n", "        self.x = 1\n"), "on lines 16 and 33"),
        (fenced("@@ -1 +1 @@\n-self.x = 0\n+self.x = 1\n", "diff"), "on lines 16 and 33"),
        (fenced("def reset(self):\n    return 1\n"), "reset is defined more than once"),
        (fenced(STEP) + fenced(STEP.replace("0.1", "0.2")), "Two blocks rewrite step"),
        (
            search("Dock\n", "Dock  # the env\n").replace("Dock", "import"),
            "fits envs/dock.py and tr",
        ),
        ("score.py\n" + search(OLD, NEW), "score.py may not be changed"),
        (fenced(DIFF.replace("a/envs/dock.py", "/dev/null"), "diff"), "not add or delete"),
        (fenced(STEP.replace("self.x += action", "# ... rest of the code")), "leaves code out"),
        (fenced(STEP.replace("0.1", "np.e")), "uses np, which it neither defines nor imports"),
        (fenced(STEP.replace("step", "move")), "replaces no function"),
        (fenced("reward = 0\n"), "replaces no function"),
        (search(OLD, "        reward = (\n"), "envs/dock.py, line 2"),
        (search(OLD.replace("abs", "sum"), NEW), "nearest line is '        reward = -FUEL"),
        (f"<<<<<<< SEARCH\n{OLD}{NEW}>>>>>>> REPLACE\n", "each once"),
        (search("", NEW), "no old lines"),
        ({"train.py": DIFF}, "are for b/envs/dock.py"),
        ({"score.py": find("a", "b")}, "score.py is not a knob"),
        ('{"variants": [{"dock.py": {"block": 1}]}\n' + fenced(STEP), "JSON is not valid"),
    ],
)
def test_what_is_unclear_or_cannot_run_goes_back(reply, words):
    with pytest.raises(BadReply, match=words):
        changes(reply)


@pytest.mark.parametrize("empty", ["", '"""Docks."""\n', "import math\n"])
def test_a_block_with_no_path_never_becomes_a_file_that_defines_nothing(empty):
    package = {"envs/__init__.py": empty}
    (changed,) = changes(fenced(f"import math\n\n{KNOB}\n{textwrap.dedent(STEP)}"), **package)
    assert NEW in changed["envs/dock.py"] and "envs/__init__.py" not in changed
    misspelt = "def steps(self, action):\n    return 0\n"
    for reply in (fenced(misspelt), fenced(f"FUEL = 1\n{misspelt}")):
        with pytest.raises(BadReply, match="Is steps meant to be step"):
            changes(reply, **package)
    for reply in (fenced("import math\nBONUS = 1\n"), f"envs/__init__.py\n{fenced(misspelt)}"):
        with pytest.raises(BadReply, match="replaces no function"):
            changes(reply, **package)
    named = "envs/__init__.py\n" + fenced("import math\nBONUS = 1\n")
    assert changes(named, **package) == [{"envs/__init__.py": "import math\nBONUS = 1\n"}]


def test_a_syntax_error_in_a_block_with_no_path_is_told_once():
    with pytest.raises(BadReply) as caught:
        changes(fenced("def step(self:\n    return 0\n"))
    assert str(caught.value).count("line 1") == 1


def test_shared_imports_do_not_make_a_block_the_whole_file():
    train = "import os\nimport sys\n\n\ndef main():\n    return os, sys\n"
    with pytest.raises(BadReply, match="neither the whole file"):
        changes("run.py\n" + fenced("import os\nimport sys\nprint(os, sys)\n"), **{"run.py": train})


def test_markers_narrow_a_file():
    marked = DOCK.replace(OLD, f"        # llmrl: begin\n{OLD}        # llmrl: end\n")
    assert changes(search(OLD, NEW), marked) == [{"envs/dock.py": marked.replace(OLD, NEW)}]
    with pytest.raises(BadReply, match="only between"):
        changes(fenced("FUEL = 0.5\n"), marked)
    excerpt = choose_excerpt({"envs/dock.py": marked}, turn=1)
    assert excerpt.text == OLD.strip()
    assert excerpt.rewritten([NEW.lstrip()]) == marked.replace(OLD, NEW)


def random_pair(rng):
    """A text with unique lines as some editor saved it, and that text after some edits."""
    lines = [f"{'  ' * rng.randrange(3)}key{n}: é\f{n}" for n in range(rng.randrange(6, 30))]
    new = lines.copy()
    for n in sorted(rng.sample(range(len(lines)), rng.randrange(1, 4)), reverse=True):
        new[n : n + 1] = rng.choice([[], [f"other{n}: 1"], [lines[n], f"  more{n}: 2"]])
    bom, ending = rng.choice(["", "\ufeff"]), rng.choice(["\n", "\r\n"])
    last = rng.choice(["", ending])
    return lines, new, *(bom + ending.join(each) + last for each in (lines, new))


def test_a_diff_with_wrong_numbers_gives_its_file_byte_for_byte():
    rng = random.Random(0)
    for _ in range(150):
        lines, new, before, after = random_pair(rng)
        diff = difflib.unified_diff(
            lines, new, "a/a.yaml", "b/a.yaml", lineterm="", n=rng.randint(1, 4)
        )
        diff = [f"@@ -{rng.randrange(40)},1 +3,7 @@" if d[:2] == "@@" else d for d in diff]
        reply = fenced("\n".join(diff) + "\n", "diff")
        assert changes(reply, **{"a.yaml": before}) == [{"a.yaml": after}], reply


def test_a_damaged_reply_is_used_or_goes_back():
    rng, outcomes = random.Random(0), set()
    texts = [each if isinstance(each, str) else json.dumps(tune(each)) for each in CHEAPER_FUEL]
    evidence, excerpt = study(), choose_excerpt({"envs/dock.py": DOCK}, turn=0)
    for number in range(400):
        lines = rng.choice(texts).split("\n")
        for _ in range(rng.randint(1, 3)):
            n = rng.randrange(len(lines))
            other = rng.choice(rng.choice(texts).split("\n"))
            lines[n] = rng.choice(["", other, lines[n][1:], f"{other}\n{lines[n]}"])
        try:
            if number % 4:
                proposal = parse_reply("\n".join(lines), evidence, 3)
            else:
                proposal = parse_excerpt("\n".join(lines), evidence, excerpt)
            compile(proposal.patches[0].candidate.values["envs/dock.py"], "dock.py", "exec")
            outcomes.add("used")
        except BadReply:
            outcomes.add("sent back")
    assert outcomes == {"used", "sent back"}


@pytest.mark.parametrize("repository", [None, ".", "..", "autocrlf"])
def test_git_applies_the_patch_in_the_projects_folder(tmp_path, monkeypatch, repository):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    rng, project = random.Random(1), tmp_path / "project"
    names = ["./env.yaml", "my dir/é.py", 'a"b.py', *(f"envs/{n}.py" for n in range(12))]
    old, new = {}, {}
    for name in names:
        *_, old[name], new[name] = random_pair(rng)
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(old[name].encode())
    (tmp_path / "best.patch").write_bytes(file_patch(old, new).encode())
    if repository:
        subprocess.run(["git", "init", "-q", project / repository.strip("autocrlf")], check=True)
    options = ["-c", "core.autocrlf=input"] * (repository == "autocrlf")
    subprocess.run(["git", *options, "apply", tmp_path / "best.patch"], cwd=project, check=True)
    assert {name: (project / name).read_bytes().decode() for name in names} == new


def ask(folder, form, evidence, *replies):
    proposer = option("proposer", "llm", scripted(folder, *replies), prompt=form)
    proposal = proposer.propose(evidence, 3, np.random.default_rng(0))
    return proposal, [call.messages[-1].content for call in read_calls(folder)]


def test_a_strong_model_sees_whole_files(tmp_path):
    evidence = replace(study(SAVED["windows"](DOCK)), shown={"ppo.py": "CLIP = 0.2\n"})
    proposal, (prompt,) = ask(tmp_path, "full", evidence, fenced(STEP))
    assert all(fenced(text) in prompt + "\n" for text in (DOCK, TRAIN, "CLIP = 0.2\n"))
    assert len(proposal.patches) == 1


def test_a_small_model_writes_one_function_in_a_fenced_block(tmp_path):
    same = STEP.replace(NEW, OLD.replace("\n", "  # better\n"))
    chatty = f"Fuel.\n{fenced(textwrap.dedent(STEP) + 'dock = Dock()' + chr(10))}{fenced('x(')}"
    replies = "Lower it.", fenced(NEW), fenced(same), chatty
    proposal, (prompt, *repairs) = ask(tmp_path, "short", study(), *replies)
    assert "def step" in prompt and "FUEL = 2.0" in prompt
    assert "def reset" not in prompt and "JSON" not in prompt
    for words, repair in zip(("no code", "whole function", "same as"), repairs, strict=True):
        assert words in repair
    assert [patch.changes for patch in proposal.patches] == [{"envs/dock.py": CHEAP}]


def test_a_small_model_gets_every_part_in_turn():
    loop = "".join(f"    x{n} = {n}\n" for n in range(50))
    sources = {"envs/dock.py": DOCK, "train.py": f"for step in range(9):\n{loop}"}
    excerpts = {choose_excerpt(sources, turn) for turn in range(40)}
    shown = "\n".join(each.text for each in excerpts)
    assert all(line.strip() in shown for line in [*loop.splitlines(), OLD, "FUEL = 2.0"])
    pier = next(each for each in excerpts if each.function == "Pier.reset")
    text = pier.rewritten(["def reset(self):\n    return 7\n"])
    assert text == DOCK[: DOCK.rindex("self.x = 0")] + "return 7\n"


def test_a_diff_of_one_line_replaces_only_its_own_statement():
    source = "cost = 1\nreward = (\n    2 - cost\n)\nif cost < 3: cost = 0\ntotal[0] += reward\n"
    excerpt = choose_excerpt({"envs/dock.py": source}, 0)
    text = excerpt.rewritten(["- reward = 2 - cost\n+ reward = 3"])
    assert text == "cost = 1\nreward = 3\nif cost < 3: cost = 0\ntotal[0] += reward\n"
    said = "```diff\n- %s\n+ %s\n```\nIt pays twice over."
    assert re.fullmatch(excerpt.pattern, said % ("total[0] += reward", "total[0] += 2 * reward"))
    assert not re.fullmatch(excerpt.pattern, said % ("cost = 1", "other = 2"))
    assert not re.fullmatch(excerpt.pattern, said % ("cost = 0", "cost = 2"))
