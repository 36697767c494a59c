"""Every code block in the README and docs runs, and every link leads somewhere."""

import re
from pathlib import Path

import pytest
from pages import BLOCK, pages_of, run_page

ROOT = Path(__file__).parents[2]
PAGES = pages_of(ROOT)
SLOW = ("comparing", "extending", "leaping", "measures")
MARKED = [pytest.param(page, marks=[pytest.mark.slow] if page.stem in SLOW else []) for page in PAGES]


@pytest.mark.parametrize("page", MARKED, ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path):
    run_page(page, ROOT, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
