"""Stories in which a hasty release leaves a group worse off, each in both ways."""

from collections import Counter

from tests.campaign import batches
from tests.campaign.lives import Life
from tests.campaign.stories import PLAIN

_KEEPS = ("lost-workload", "down", "unevictable", "restarted")
_SERVES = {"serving": True, "events": ("evict-group",)}
_FAILS = _SERVES | {"exit_codes": (143,)}
_ONE_BY_ONE = {"events": ("delete-each",), "ordered": True}
_AWAY = {"late": "manager-away"}

# For each: its shape, how it differs from a plain life, and the faults that it must not have.
PITFALLS = {
    "a launcher takes 25 s": ("gang", _FAILS | {"launch_delay": 25}, _KEEPS),
    "a ResourceQuota refuses pods for 330 s": ("deployment", _FAILS | {"refused_for": 330}, _KEEPS),
    "the manager leaves in mid-rollout": (
        "deployment",
        _FAILS | _AWAY | {"size": 1, "events": ("half-a-rollout",)},
        _KEEPS,
    ),
    "a Deployment is scaled to 0 and back": (
        "deployment",
        _FAILS | {"events": ("pause",)},
        _KEEPS,
    ),
    "eleven succeed, and the last fails": (
        "statefulset",
        _ONE_BY_ONE | {"size": 12, "exit_codes": (0,) * 11 + (143,)},
        ("unevictable",),
    ),
    "a replacement comes as an unretriable group ends": (
        "same-name",
        {"seed": 3001, "retriable": False, "exit_codes": (143,), "final_delays": (11,)}
        | {"events": ("force-delete", "delete", "deactivate"), "undone": False},
        ("down",),
    ),
    "ordinals 9 and 10": ("statefulset", _FAILS | _ONE_BY_ONE | {"first_ordinal": 9}, _KEEPS),
    "a Deployment and a StatefulSet of one": (
        "several",
        _SERVES | _AWAY | {"names": ("web", "api"), "ordered": True},
        _KEEPS,
    ),
    "a batch StatefulSet exits 143, 0 and 0": (
        "statefulset",
        {"size": 3, "exit_codes": (143, 0, 0), "events": ("evict-group",)},
        _KEEPS,
    ),
    "a StatefulSet of one, with no group name": (
        "single-statefulset",
        {"size": 1, "events": ("delete",), "late": "collector-late"},
        _KEEPS,
    ),
    # No release can end these well. They are here for their figures, and for what `explain` says.
    "a running serving group's Workload is deleted": (
        "deployment",
        {"serving": True, "size": 3, "final_delays": (7,), "events": ("delete-workload",)},
        (),
    ),
    "a group loses its Workload, and runs on in part": (
        "gang",
        {"serving": True, "size": 3, "launch_delay": 5, "events": ("lose-workload",)},
        (),
    ),
    "a serving StatefulSet of one": (
        "statefulset",
        _SERVES | {"size": 1, "late": "collector-late"},
        (),
    ),
}


def tell(arenas, ways, times):
    """Prints the table. Gives whether podfinalizer avoids them all."""
    lives = {
        Life(**{"seed": number, "shape": shape} | PLAIN | fields): story
        for number, (story, (shape, fields, _)) in enumerate(PITFALLS.items(), 1)
    }

    def play(arena, batch):
        count, ours = len(batch), "podfinalizer"
        return {way: batches.play_batch(arena, batch, way, count, way == ours) for way in ways}

    played, failed = batches.in_batches(arenas, list(lives) * times, play), False
    for life, story in lives.items():
        print(story)
        for way in ways:
            endings = [each for batch in played for each in batch[way] if each.life == life]
            faults = Counter(fault for each in endings for fault in each.faults | each.misadvice)
            wrong = any(each.misadvice for each in endings) or faults.keys() & PITFALLS[story][2]
            failed |= (fails := way == "podfinalizer" and bool(wrong))
            print(f"  {way:12} of {len(endings)}: {dict(faults) or 'all well'}{' FAILED' * fails}")
    return not failed
