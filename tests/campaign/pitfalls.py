"""Stories in which a hasty release leaves a group worse off."""

from collections import Counter

from tests.campaign.lives import Life
from tests.campaign.stories import PLAIN

_KEEPS = ("lost-workload", "down", "unevictable", "restarted")
_SERVES = {"serving": True, "events": ("evict-group",)}
_FAILS = _SERVES | {"exit_codes": (143,)}
_EXITS = {"serving": True, "events": ("delete-each",)}
_ONE_BY_ONE = {"events": ("delete-each",), "ordered": True}
_AWAY = {"late": "manager-away"}

# Beside any Kueue, no story may fare worse than with that Kueue alone. Beside this one, each must
# also avoid the faults that are listed with it, even where Kueue alone has them.
_REFERENCE = "v0.19.2"

# For each: its shape, how it differs from a plain life, and those faults.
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
    "the same, and its queue resumes as the kubelet finishes": (
        "statefulset",
        {"size": 3, "exit_codes": (143, 0, 0), "events": ("drain-queue",)},
        ("unevictable",),
    ),
    "the same, and its queue resumes two seconds after the pods stop": (
        "statefulset",
        {"size": 3, "exit_codes": (143, 0, 0), "events": ("drain-queue-briefly",)}
        | {"final_delays": (1.8,)},
        ("unevictable",),
    ),
    "a StatefulSet of one, with no group name": (
        "single-statefulset",
        {"size": 1, "events": ("delete",), "late": "collector-late"},
        _KEEPS,
    ),
    # Only a Kueue that replaces serving pods which exit 0 keeps these Workloads by itself.
    "a launcher takes 25 s to replace pods that exit 0": (
        "gang",
        _EXITS | {"launch_delay": 25},
        (),
    ),
    "a Deployment's only pod exits 0, and the next is refused for 20 s": (
        "deployment",
        _EXITS | {"size": 1, "refused_for": 20},
        (),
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


STORY_OF = {
    Life(**{"seed": number, "shape": shape} | PLAIN | fields): story
    for number, (story, (shape, fields, _)) in enumerate(PITFALLS.items(), 1)
}


def report(endings_by_way, kueue_tag):
    """Prints the table. Gives whether podfinalizer has avoided the faults that are listed."""
    failed = False
    for life, story in STORY_OF.items():
        print(story)
        forbidden = PITFALLS[story][2] if kueue_tag == _REFERENCE else ()
        for way, all_endings in endings_by_way.items():
            endings = [each for each in all_endings if each.life == life]
            faults = Counter(fault for each in endings for fault in each.faults | each.misadvice)
            fails = way == "podfinalizer" and bool(faults.keys() & forbidden)
            failed |= fails
            print(f"  {way:12} of {len(endings)}: {dict(faults) or 'all well'}{' FAILED' * fails}")
    return not failed
