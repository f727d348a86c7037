import re

from llmrl.config.options import CONFIG_DIR, GROUPS
from scripts.reference import PAGE, reference


def test_the_config_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run python scripts/reference.py."


def test_it_links_to_every_option_and_to_nothing_that_is_missing():
    links = re.findall(r"\]\(([^)#]+)", PAGE.read_text(encoding="utf-8"))
    files = {(PAGE.parent / link).resolve() for link in links}
    assert files >= {path for group in GROUPS for path in (CONFIG_DIR / group).glob("*.yaml")}
    assert [file for file in files if not file.exists()] == []
