"""Every link of the manual, and every page that the code names, leads somewhere."""

import re

from tests.support.studies import ROOT


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links():
    for pattern in ("*.md", "docs/*.md", "examples/README.md"):
        for page in ROOT.glob(pattern):
            for link in re.findall(r"\]\(([^):\s]+)\)", page.read_text(encoding="utf-8")):
                path, _, anchor = link.partition("#")
                yield page, page.parent / path if path else page, anchor
    for pattern in ("llmrl/**/*.py", "llmrl/**/*.yaml", "conf/**/*.yaml", "scripts/**/*.py"):
        for file in ROOT.glob(pattern):
            named = re.findall(r"(docs/[\w-]+\.md)#?([\w-]*)", file.read_text(encoding="utf-8"))
            yield from ((file, ROOT / path, anchor) for path, anchor in named)


def test_no_link_is_broken():
    found = list(links())
    broken = [
        f"{source.relative_to(ROOT)}: {target.name}#{anchor}"
        for source, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert len(found) > 100 and broken == []
