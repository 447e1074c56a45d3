"""Breaks each guard in a copy of the source, and fails unless the named tests go red.

Those under SIMULATION also show that each of its checks can fail.
"""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.command import ROOT

RULES = "tests/unit/test_rules.py"
RECONCILER = "tests/unit/test_reconciler.py"
KUBE = "tests/unit/kube"
SIMULATION = "tests/simulation"
DIRECT_READ = (
    "tests/integration/test_faults.py::test_a_direct_read_that_fails_is_no_proof_of_absence"
)

# The tests that must notice, then the file, then the guard and what it becomes.
MUTANTS = {
    SIMULATION: {
        "kube/cluster.py": [
            ('"uid": pod.uid, ', ""),
            ('"$deleteFromPrimitiveList/finalizers": [FINALIZER]', '"finalizers": None'),
        ],
        "model.py": [("return not self.deleting and not self.terminated", "return False")],
        "rules.py": [
            ("pod.serving and evicted and", "evicted and"),
            ("rule is Rule.REPLACED or ", ""),
            ("(deactivated and not given_up)", "False"),
            ("return pod.of_statefulset\n", "return False\n"),
        ],
        "reconciler.py": [
            ("if ready and key.group:", "if False:"),
            ("self._ledger.forget(old.uid)", "pass"),
            ("self._wake(workload.key, outdated=not foreseen)", "pass"),
            ("self._ledger.sending(release.verdict.pod.uid)", "pass"),
        ],
    },
    RULES: {
        "model.py": [
            ("return self.deleting and not self.node", "return self.deleting"),
            ("(self.deleting and self.terminated)", "self.terminated"),
            ("(self.serving and self.gone)", "self.gone"),
            (" or (self.serving and self.gone)", ""),
            ("self.finished or self.deleting or", "self.deleting or"),
            ("self.deleting or self.has_other_owners", "self.has_other_owners"),
            (" or self.has_other_owners", ""),
            ("self.looked_up and (", "("),
            ("self.namesake.readable", "True"),
            ("None if foreign else found", "found"),
            ("found.has_controller", "True"),
            ("not found.made_for_group", "True"),
            ("not any(pod.prebuilt for pod in self.pods)", "True"),
            (" and pod.uid not in self.patched", ""),
            (" and pod.uid not in self.maybe_patched", ""),
        ],
        "rules.py": [
            ("pod.live or not facts", "not facts"),
            (" or not facts.group.workload_known", ""),
            ("pod.marked_evicted or ", ""),
            ("and facts.workload.evicted", "and False"),
            ("evicted and pod.deleting", "evicted"),
            ("pod.deleting and pod.terminated", "pod.deleting"),
            ("not pod.group and pod.deleting", "pod.deleting"),
            ("not pod.group and pod.deleting", "not pod.group"),
            ("_RULES if group.key.group else _RULES_FOR_ANY_POD", "_RULES"),
            (" and facts.workload.finished", ""),
            ("facts.workload.deleting and pod.deleting", "facts.workload.deleting"),
            (" and (pod.failed or pod.gone)", ""),
            ("pod.serving and pod.gone and", "pod.gone and"),
            ("pod.serving and pod.gone and", "pod.serving and"),
            (" and (pod.succeeded or pod.has_controller)", ""),
            ("all(pod.withdrawn", "any(pod.withdrawn"),
            (" and not pod.termination_target", ""),
            (" or not all(pod.gone for pod in group.pods)", ""),
            ("return max((pod.deleted_at", "return min((pod.deleted_at"),
            (" if name not in policy.disabled", ""),
            ("if role and size", "if size"),
            ("[: len(pods) - size]", ""),
            ("return stays, ", "return "),
            ("untried, stopped", "stopped"),
            ("stopped, -pod.created_at", "-pod.created_at"),
            ("-pod.created_at", "pod.created_at"),
            ("(sure(pod), pod.name)", "pod.name"),
            ("return max(leaving", "return min(leaving"),
            (" and not given_up", ""),
            ("if pod.in_grace_period and not pod.of_statefulset:", "if False:"),
            ("if last_owner:", "if False:"),
            ("if not pod.deleting:", "if False:"),
        ],
    },
    RECONCILER: {
        "cache.py": [(" if synced else None", ""), (", workloads.synced)", ")")],
        "reconciler.py": [
            ("if verdict.waits_for:", "if False:"),
            ("progress.due_since.get(v.pod.uid, now)", "now"),
            ("progress.outdated |= outdated", "pass"),
            ("if owner and not self._still_has_finalizer(owner):", "if False:"),
            (" and found.uid == pod.uid", ""),
        ],
    },
    KUBE: {
        "kube/decode.py": [
            ("notes.group or labels.group", "labels.group or notes.group"),
            ('.startswith("WorkloadEvicted")', ' != ""'),
            (' and owner.api_version[:5] == "apps/"', ""),
        ],
        "kube/errors.py": [
            (" and about == (resource, name)", ""),
            (' and "metadata.uid" in fields', ""),
        ],
    },
    DIRECT_READ: {
        "kube/cluster.py": [('error.says_missing("workloads", key.group)', "error.code == 404")],
    },
}


def pytest_status(tests, file=None, guard="", broken=""):
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory)
        for part in ("podfinalizer", "tests"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        if file:
            source = copy / "podfinalizer" / file
            text = source.read_text()
            assert text.count(guard) == 1, f"{file} has {guard!r} {text.count(guard)} times"
            source.write_text(text.replace(guard, broken))
        command = [sys.executable, "-m", "pytest", "--exitfirst", "--tb=no", tests]
        return subprocess.run(command, cwd=copy, capture_output=True, timeout=600).returncode


def main():
    mutants = [
        (tests, file, *change)
        for tests, files in MUTANTS.items()
        for file, changes in files.items()
        for change in changes
    ]
    with ThreadPoolExecutor(2) as pool:
        assert not any(pool.map(pytest_status, MUTANTS)), "the tests fail with nothing broken"
        statuses = list(pool.map(lambda mutant: pytest_status(*mutant), mutants))
    # 1 is a failed test; any other status means that the mutant did not even run.
    survivors = [mutant for mutant, status in zip(mutants, statuses, strict=True) if status != 1]
    for tests, file, guard, broken in survivors:
        print(f"{tests} did not notice {guard!r} becoming {broken!r} in {file}")
    print(f"{len(mutants) - len(survivors)} of {len(mutants)} broken guards were noticed")
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main())
