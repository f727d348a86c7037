import re

import pytest

from llmrl.config.options import CONFIG_DIR, GROUPS
from scripts.reference import DOCS, PAGES, docstring, page


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_up_to_date(name):
    stored = (DOCS / f"{name}.md").read_text(encoding="utf-8")
    assert stored == page(name), f"Run python scripts/reference.py {name}."


def test_the_config_page_links_to_every_option_and_to_nothing_that_is_missing():
    links = re.findall(r"\]\(([^)#]+)", (DOCS / "config.md").read_text(encoding="utf-8"))
    files = {(DOCS / link).resolve() for link in links}
    assert files >= {path for group in GROUPS for path in (CONFIG_DIR / group).glob("*.yaml")}
    assert [file for file in files if not file.exists()] == []


def test_a_section_whose_class_is_gone_is_an_error():
    with pytest.raises(LookupError, match="has no Labyrinth"):
        docstring("envs/puzzles.py:Labyrinth")
