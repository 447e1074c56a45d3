import json

import pytest


@pytest.fixture
def ask(explain, tmp_path):
    def ask(items, *flags):
        (dump := tmp_path / "dump").write_text(json.dumps({"kind": "List", "items": items}))
        return explain("-f", dump, "--no-workloads", *flags).stdout

    return ask
