"""Breaks each guard in a copy of the source, and fails unless the named tests go red.

Those under SIMULATION also show that each of its checks can fail.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.command import ROOT

RULES = "tests/unit/core/test_rules.py"
DIAGNOSES = "tests/unit/core/test_diagnoses.py"
WORKERS = "tests/unit/controller/test_workers.py"
DECODING = "tests/unit/kueue/test_decode.py"
KUBE = "tests/unit/kube"
SIMULATION = "tests/simulation"
DIRECT_READ = (
    "tests/integration/test_faults.py::test_a_direct_read_that_fails_is_no_proof_of_absence"
)

# The tests that must notice, then the file, then the guard and what it becomes.
MUTANTS = {
    SIMULATION: {
        "kueue/cluster.py": [
            ('"uid": pod.uid, ', ""),
            ('"$deleteFromPrimitiveList/finalizers": [FINALIZER]', '"finalizers": None'),
        ],
        "core/model.py": [
            ("return not self.deleting and not self.terminated", "return False"),
            ("if any(pod.uid in owners for pod in self.pods) else None", ""),
            (" and (self.traits.serving or not self.succeeded)", ""),
        ],
        "core/rules.py": [
            ("pod.traits.serving and evicted and", "evicted and"),
            ("(Rule.REPLACED, Rule.DRAINED)", "(Rule.DRAINED,)"),
            ("(Rule.REPLACED, Rule.DRAINED)", "(Rule.REPLACED,)"),
            ("(deactivated and not given_up)", "False"),
            ("return pod.traits.of_statefulset\n", "return False\n"),
            (" and not pod.started", ""),
            (" and not needed", ""),
            ("facts.group.namespace_deleting and pod.deleting", "pod.deleting"),
            ("pod.gone and same_name(pod, facts.group)", "pod.gone"),
        ],
        "core/confirm.py": [
            ("if Fact.WORKLOAD not in known:", "if False:"),
            ("if reads_namespace and", "if False and"),
            ("        return Fact.EVERY_POD\n", "        pass\n"),
        ],
        "controller/planner.py": [("if verdict.last_owner and (", "if False and (")],
        "controller/tracker.py": [
            ("self._ledger.forget(old.uid)", "pass"),
            ("self._ledger.sending(uid)", "pass"),
            ("plan.generation != state.generation or ", ""),
            ("state.changed.update(changed)", "pass"),
        ],
    },
    RULES: {
        "core/model.py": [
            ("return self.deleting and not self.node", "return self.deleting"),
            ("(self.deleting and self.terminated)", "self.terminated"),
            ("(self.traits.serving and self.gone)", "self.gone"),
            (" or (self.traits.serving and self.gone)", ""),
            ("self.finished or self.deleting or", "self.deleting or"),
            ("self.deleting or self.has_other_owners", "self.has_other_owners"),
            (" or self.has_other_owners", ""),
            ("self.looked_up and (", "("),
            ("self.namesake.readable", "True"),
            ("found.made_for_group or ", ""),
            (" or any(pod.traits.prebuilt for pod in self.pods)", ""),
            ("any(pod.uid in owners for pod in self.pods)", "False"),
            (" and pod.uid not in self.patched", ""),
            (" and pod.uid not in self.maybe_patched", ""),
            ("pod.live and not pod.traits.retriable", "not pod.traits.retriable"),
        ],
        "core/policy.py": [
            (
                "(pod.traits.abandoned_after, of_namespace,",
                "(of_namespace, pod.traits.abandoned_after,",
            ),
            ("of_namespace, policy.abandoned_after)", "policy.abandoned_after, of_namespace)"),
            ("return max(map(of", "return min(map(of"),
            ("if pod.traits.same_name is not None:", "if pod.traits.same_name:"),
        ],
        "core/rules.py": [
            ("pod.live or not facts", "not facts"),
            (" or not facts.group.workload_known", ""),
            ("if not group.namespace_known:", "if False:"),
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
            ("pod.traits.serving and pod.gone and", "pod.gone and"),
            ("pod.traits.serving and pod.gone and", "pod.traits.serving and"),
            (" and (pod.succeeded or pod.traits.has_controller)", ""),
            ("return all(\n", "return any(\n"),
            (" and pod.termination_reason is None", ""),
            ("if not all(pod.gone for pod in group.pods):", "if False:"),
            ("latest = max(", "latest = min("),
            ("namespace_deleting and pod.deleting", "namespace_deleting"),
            ("pod.gone and same_name(", "same_name("),
            ("pod.drained and pod.failed", "pod.failed"),
            ("pod.drained and pod.failed", "pod.drained"),
            ("pod.failed and pod.deleting", "pod.failed"),
            (" if name not in policy.disabled", ""),
            ("if role and size", "if size"),
            ("[: len(pods) - size]", ""),
            ("return stays, ", "return "),
            ("1 if rule else 2", "2"),
            ("untried, stopped", "stopped"),
            ("stopped, -pod.created_at", "-pod.created_at"),
            ("-pod.created_at", "pod.created_at"),
            (" or group.namespace_deleting:", ":"),
            ("(sure(pod), pod.name)", "pod.name"),
            ("return max(leaving", "return min(leaving"),
            (" and not given_up", ""),
            ("(last_owner or may_be_last)", "last_owner"),
            ("if pod.in_grace_period and not pod.traits.of_statefulset:", "if False:"),
            ("if last_owner:", "if False:"),
            ("if not pod.deleting:", "if False:"),
        ],
    },
    WORKERS: {
        "kueue/cache.py": [
            (" if self._scope(key.namespace).pods.synced else None", ""),
            ("looked_up=scope.workloads.synced,", ""),
        ],
        "kueue/release.py": [
            ("if _still_has_finalizer(reader, vital_keeper(due)):", "if True:"),
            (" and found.uid == pod.uid", ""),
        ],
        "core/confirm.py": [
            ("if thinned and", "if False and"),
            ("if self.rests_on_all:", "if False:"),
            ("(self.keeper and self.keeper.uid in changed)", "False"),
        ],
        "controller/planner.py": [
            ("if verdict.waits_for and", "if False and"),
            ("snapshot.due_since.get(uid, now)", "now"),
            ("min(now + LIFETIME, snapshot.acts_until)", "now + LIFETIME"),
            ("snapshot.may_retry and ", ""),
        ],
        "controller/tracker.py": [
            (" or self._clock() >= plan.expires_at", ""),
            ("self._closed = True", "pass"),
            ("scope.namespaces.on_change = self._namespace_changed", "pass"),
            ("for uid in gained | lost if", "for uid in () if"),
        ],
    },
    DIAGNOSES: {
        "core/diagnoses.py": [(" or facts.workload.remote", ""), ("gated = fits and ", "gated = ")],
    },
    DECODING: {
        "kueue/decode.py": [
            ("notes.group or labels.group", "labels.group or notes.group"),
            ('owner.api_version[:5] != "apps/"', "False"),
            ('== "EvictionByEvictionAPI"', "is not None"),
            ("            after = math.inf\n", ""),
            ('_SPACE.sub("?", clipped(uid))', "clipped(uid)"),
        ],
        "core/model.py": [('.startswith("WorkloadEvicted")', ' != ""')],
    },
    KUBE: {
        "kube/errors.py": [
            (" and about == (resource, name)", ""),
            (' and "metadata.uid" in fields', ""),
        ],
    },
    DIRECT_READ: {
        "kueue/cluster.py": [('error.says_missing("workloads", key.group)', "error.code == 404")],
    },
}


def pytest_status(tests, file=None, guard="", broken=""):
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory)
        for part in ("podfinalizer", "tests", "docs"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "Dockerfile", copy)
        if file:
            source = copy / "podfinalizer" / file
            text = source.read_text()
            assert text.count(guard) == 1, f"{file} has {guard!r} {text.count(guard)} times"
            source.write_text(text.replace(guard, broken))
        command = [sys.executable, "-m", "pytest", "--exitfirst", "--tb=no", tests]
        # The simulation stops at its first failure, so a long run costs little and finds more.
        variables = os.environ | {"STEPS": "3000000"} if file else None
        options = {"cwd": copy, "env": variables, "capture_output": True, "timeout": 600}
        return subprocess.run(command, **options).returncode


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
