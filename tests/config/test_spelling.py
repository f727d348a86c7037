import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from llmrl.config.api import sweep_specs
from llmrl.config.verbatim import Spelling
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob
from llmrl.storage.yaml_files import parse_yaml, read_yaml
from llmrl.trainers.script.command import fill

TYPED = "on off Yes NO True FALSE true 010 08 0x1F 1:30 1_000 1.10 1.1 1e-3 1e3 +5 .5 64 0.25 None"
AGENT = """\
  command: ["{python}", -c, pass, "{mode}", 010, no]
  seeded: no
  variables: {FLAG: on, NO: true, VERSION: 1.10}
  knobs:
    mode: {value: VALUE, choices: [CHOICES], meaning: A mode.}
"""


@pytest.fixture
def specs(tmp_path):
    def specs(*overrides, value="off", choices="on, off", file="project.yaml"):
        agent = AGENT.replace("VALUE", value).replace("CHOICES", choices)
        (tmp_path / file).parent.mkdir(exist_ok=True)
        head = (
            "defaults: [{agent: script}]\nagent:\n"
            if file == "project.yaml"
            else "  defaults: [script, _self_]\n"
        )
        (tmp_path / file).write_text(head + agent)
        return sweep_specs(["proposer=random", *overrides], str(tmp_path))

    return specs


def argument(value):
    return fill("{it}", {"it": value})


def test_choices_arguments_and_variables_reach_a_script_as_typed(specs):
    (spec,) = specs(value="1.10", choices=TYPED.replace(" ", ", "))
    (knob,), agent = spec.knobs, spec.setup.agent
    assert [argument(choice) for choice in knob.choices] == TYPED.split()
    assert {64, 0.25, True} < set(knob.choices)
    assert spec.baseline.values == {"agent.mode": "1.10"}
    assert agent["variables"] == {"FLAG": "on", "NO": "true", "VERSION": "1.10"}
    assert agent["command"][-2:] == ["010", "no"] and agent["seeded"] is False


def test_so_they_do_from_an_option(specs):
    (spec,) = specs("agent=mine", file="agent/mine.yaml")
    assert spec.knobs[0].choices == ("on", "off") and spec.setup.agent["variables"]["FLAG"] == "on"


def test_and_from_the_command_line_of_a_sweep(specs):
    found = specs(
        "agent.knobs.mode.choices=[True, 1.10, 1.1, 1_000]",
        "agent.mode=True,1.10,1.1,1_000",
        "+agent.variables.DEBUG=true",
        "tracking.experiment=2.10",
    )
    values = [argument(spec.baseline.values["agent.mode"]) for spec in found]
    assert values == ["True", "1.10", "1.1", "1_000"]
    assert found[0].setup.agent["variables"]["DEBUG"] == "true"
    assert found[0].tracking.experiment == "2.10"


@given(
    st.lists(
        st.from_regex(r"[-+]?[0-9][0-9_.e]{0,4}|TRUE|false|Null|inf", fullmatch=True), max_size=4
    )
)
def test_any_word_in_an_override_can_stay_as_typed(words):
    quoted = Spelling(arguments=("a.b.*",)).quoted(f"a={{b: [{' , '.join(words)}], c: 1.10}}")
    assert OverridesParser.create().parse_override(quoted).value() == {"b": words, "c": 1.1}


def test_a_choice_may_be_named_in_another_spelling_unless_that_is_ambiguous():
    def chosen(value, *choices):
        return Knob("agent.mode", "", "choice", choices=choices).check(value)

    assert chosen(0.001, "1e-3", "1e-4") == "1e-3" and chosen("1e-3", 0.001, 0.01) == 0.001
    assert chosen(False, "True", "False") == "False"
    for value, choices in ((1.1, ("1.10", "1.100")), (True, ("01", "02")), ("1.1", ("1.10",))):
        with pytest.raises(BadValue):
            chosen(value, *choices)


def test_settings_have_no_octal_or_base_60_and_the_zoos_files_do(tmp_path):
    (tmp_path / "f.yml").write_text(text := "a: [010, 16:9, 1_000, no]")
    assert parse_yaml(text, "f.yml") == {"a": ["010", "16:9", 1000, False]}
    assert read_yaml(tmp_path / "f.yml", "it") == {"a": [8, 969, 1000, False]}


def test_an_alias_is_read_as_each_of_its_places_needs():
    text = "a: &a {x: on}\nb: *a\nc: {<<: *a}\nd: {<<: [*a]}"
    data = parse_yaml(text, "f.yaml", lambda key, _: key in ("b.x", "c.x", "d.x"))
    assert data == {"a": {"x": True}, **{key: {"x": "on"} for key in "bcd"}}
