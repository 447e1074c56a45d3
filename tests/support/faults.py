"""What every fault test checks at its end: no wrong release, no restart, no flood."""

from collections import Counter


def add_bystanders(stage):
    """Pods that would be released if a fault were taken for an absence. Returns their names."""
    names = {"counted", "awaiting", "live"}
    stage.add_group(*names, group="bystanders", serving=False)
    stage.exit("counted")
    stage.fail_and_delete("awaiting")
    return names


def assert_unharmed(stage, controller, bystanders):
    assert bystanders <= stage.held()
    assert controller.process.poll() is None
    assert controller.get("/healthz")[0] == 200
    kinds = Counter(
        (entry["event"], entry.get("resource"), entry.get("code"))
        for entry in controller.entries()
        if entry["level"] != "info"
    )
    assert max(kinds.values(), default=0) <= 2
