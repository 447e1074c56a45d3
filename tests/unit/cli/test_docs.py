"""The manual's outputs are what `explain` prints, and its links lead somewhere."""

import os
import re
from datetime import datetime

import pytest

from podfinalizer.commands import explain as looking
from tests.support.command import ROOT

PAGE = ROOT / "docs/troubleshooting.md"
SHOWN = re.compile(
    r"(<!-- from (.*?) -->\n```console\n\$ podfinalizer explain (.*?)\n)(.*?)```", re.S
)
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_each_output_is_what_explain_prints_an_hour_after_its_dump(explain, monkeypatch):
    def printed(block):
        files = [ROOT / name for name in block[2].split()]
        times = re.findall(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "".join(f.read_text() for f in files))
        now = datetime.fromisoformat(max(times)).timestamp() + 3600
        monkeypatch.setattr(looking.time, "time", lambda: now)
        result = explain(*block[3].split(), "--no-workloads", *(f"-f{file}" for file in files))
        assert result.exit_code == 0, result.stderr
        return f"{block[1]}{result.stdout}```"

    fresh, count = SHOWN.subn(printed, PAGE.read_text())
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(fresh)
    assert count == PAGE.read_text().count("```console") > 0
    assert PAGE.read_text() == fresh


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_has_its_file_and_its_heading(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in (re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)
