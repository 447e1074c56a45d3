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
DIAGNOSES = "tests/unit/explain/test_diagnoses.py"
MANUAL = "tests/unit/core/test_manual.py"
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
            (" and not pod.started", ""),
            (" and not needed", ""),
            ("facts.group.namespace_deleting and pod.deleting", "pod.deleting"),
            ("pod.gone and same_name(pod, facts.group)", "pod.gone"),
            (
                "_its_successors,\n    may_cost=MayCost.NOTHING",
                "_its_successors,\n    may_cost=MayCost.WORKLOAD",
            ),
            (
                "_unretriable_heir,\n    may_cost=MayCost.NOTHING",
                "_unretriable_heir,\n    may_cost=MayCost.WORKLOAD",
            ),
            ("return pod.traits.of_statefulset and", "return False and"),
            ("of_statefulset and not facts.is_reclaimable(pod)", "of_statefulset"),
            ("facts.group) and not facts.is_reclaimable(pod)", "facts.group)"),
            ("not (self.workload and self.workload.remote) and ", ""),
            ("applies and safe and", "applies and"),
        ],
        "controller/tracker.py": [
            ("self._ledger.forget(old.uid)", "pass"),
            ("self._ledger.sending(uid)", "pass"),
            ("plan.generation != state.generation or ", ""),
            ("state.changed.update(changed)", "pass"),
        ],
        "core/verdicts.py": [
            (" if active else MayCost.DEACTIVATED_WORKLOAD", ""),
            ("(pod.deleted_at or 0.0) + KUBELET_PATIENCE if awaited else 0.0", "0.0"),
            ("(pod.group and pod.started) or ", ""),
            ("(is_last or _could_become_reclaimable(pod, facts))", "is_last"),
            ("if owners - {pod.uid for pod in group.pods}:", "if False:"),
            (
                "return any(pod.uid in newcomers and",
                "return False and any(pod.uid in newcomers and",
            ),
            ("under_way = behind or ", "under_way = "),
            ("for each in gone if each.started]", "for each in ()]"),
            ("if workload and not (", "if False and not ("),
            (" or (pod.traits.role in facts.crowded_roles and not pod.succeeded)", ""),
            ("if at_risk else", "if False else"),
            ("max(map(_place_free_at, group.pods))", "0.0"),
            (" or _may_revive(group)", ""),
            (" or facts.doomed", ""),
            ("begins_at = max(begins_at, free_at)", "pass"),
            ("if released and _kueue_could_keep_others(kept, facts):", "if False:"),
        ],
        "core/releases.py": [
            ("Fact.WORKLOAD: True", "Fact.WORKLOAD: False"),
            ("group.namespace_deleting or any(r.grounds.reads_namespace for r in due)", "False"),
            ("any(release.grounds.lists_pods for release in due)", "False"),
        ],
    },
    RULES: {
        "core/model.py": [
            ("return self.deleting and not self.node", "return self.deleting"),
            ("(self.deleting and self.terminated)", "self.terminated"),
            ("(self.traits.serving and self.gone)", "self.gone"),
            (" or (self.traits.serving and self.gone)", ""),
            ("self.looked_up and (", "("),
            ("self.namesake.readable", "True"),
            ("found.made_for_group or ", ""),
            (" or any(pod.traits.prebuilt for pod in self.pods)", ""),
            ("any(pod.uid in owners for pod in self.pods)", "False"),
            (" and pod.uid not in self.patched", ""),
            (" and pod.uid not in self.maybe_patched", ""),
            ("not (self.finished or self.deleting)", "not self.deleting"),
            ("not (self.finished or self.deleting)", "not self.finished"),
            (" and not self.has_other_owners", ""),
        ],
        "core/policy.py": [
            (
                "(pod.traits.abandoned_after, of_namespace,",
                "(of_namespace, pod.traits.abandoned_after,",
            ),
            ("of_namespace, policy.abandoned_after)", "policy.abandoned_after, of_namespace)"),
            ("return max(map(of", "return min(map(of"),
            ("if pod.traits.same_name is not None:", "if pod.traits.same_name:"),
            ("if not all(pod.gone for pod in group.pods):", "if False:"),
            ("latest = max(", "latest = min("),
        ],
        "core/rules.py": [
            ("pod.marked_evicted or ", ""),
            ("and facts.workload.evicted", "and False"),
            ("evicted and pod.deleting", "evicted"),
            ("pod.deleting and pod.terminated", "pod.deleting"),
            ("not pod.group and pod.deleting", "pod.deleting"),
            ("not pod.group and pod.deleting", "not pod.group"),
            (" and facts.workload.finished", ""),
            ("facts.workload.deleting and pod.deleting", "facts.workload.deleting"),
            (" and (pod.failed or pod.gone)", ""),
            ("pod.traits.serving and pod.gone and", "pod.gone and"),
            ("pod.traits.serving and pod.gone and", "pod.traits.serving and"),
            (" and (pod.succeeded or pod.traits.has_controller)", ""),
            (" and pod.termination_reason is None", ""),
            ("namespace_deleting and pod.deleting", "namespace_deleting"),
            ("pod.gone and same_name(", "same_name("),
            ("pod.drained and pod.failed", "pod.failed"),
            ("pod.drained and pod.failed", "pod.drained"),
            ("pod.failed and pod.deleting", "pod.failed"),
            ("return stays, ", "return "),
            ("untried, stopped", "stopped"),
            ("stopped, -pod.created_at", "-pod.created_at"),
            ("pod.live and not pod.traits.retriable", "not pod.traits.retriable"),
            ("if pod.live or not group", "if not group"),
            (" or not group.workload_known", ""),
            ("group.namespace_known or not", "True or not"),
            ("group.key.group or not rule.groups_only", "True"),
            (" and all(\n", " and any(\n"),
            ("not (self.workload and self.workload.remote) and ", ""),
            ("(rule.name in self.policy.disabled) == disabled", "not disabled"),
            ("if role and (size", "if (size"),
            ("inactive[:spare]", "inactive"),
            ("applies and safe and", "applies and"),
            ("1 if self.other_match(pod) else 2", "2"),
            ("stopped, -pod.created_at,", "stopped, pod.created_at,"),
        ],
        "core/verdicts.py": [
            (" or group.namespace_deleting:\n        return None", ":\n        return None"),
            ("(sure(pod), pod.name)", "pod.name"),
            ("return max(leaving", "return min(leaving"),
            ("(is_last or may_be_last)", "is_last"),
            ("if could_stall_kueue(pod, facts):", "if False:"),
            ("started) or pod.traits.role in facts.crowded_roles", "started)"),
            ("not (spent or workload.reclaimed)", "not spent"),
            ("not (spent or workload.reclaimed)", "not workload.reclaimed"),
            ("elif adoption:", "elif False:"),
            ("elif not pod.deleting or", "elif"),
            ("if workload and not (", "if False and not ("),
            (" or _kueue_could_mistake_its_successor(pod, facts):", ":"),
            ("if at_risk else", "if False else"),
        ],
    },
    WORKERS: {
        "controller/planner.py": [
            ("snapshot.due_since.get(uid, math.inf)", "math.inf"),
            ("snapshot.may_retry and ", ""),
            (" and found.uid == pod.uid", ""),
            ("bool(self.head_start and verdict.waits_for)", "False"),
        ],
        "controller/tracker.py": [
            ("self._closed = True", "pass"),
            ("scope.namespaces.on_change = self._namespace_changed", "pass"),
            ("for uid in gained | lost if", "for uid in () if"),
            ("min(plan.expires_at, self._acts_until())", "plan.expires_at"),
            (" or self._clock() >= send_by", ""),
        ],
        "kueue/cache.py": [(' if self.knows("pods", key.namespace) else None', "")],
        "core/model.py": [
            ('looked_up=source.knows("workloads", key.namespace),', ""),
            ('namespace_known=source.knows("namespaces", key.namespace),', ""),
        ],
        "core/rules.py": [
            ("EVERY_POD if facts.is_reclaimed(pod) else ITSELF", "ITSELF"),
            ("rests_on=_unretriable_heir", "rests_on=ITSELF"),
        ],
        "core/verdicts.py": [
            ("max(map(_place_free_at, group.pods))", "0.0"),
            (" and not alone\n    begins", "\n    begins"),
        ],
        "core/releases.py": [
            ("any(r.needs_keeper for r in due)", "False"),
            ("return not changed", "return True"),
            ("(self.keeper and self.keeper.uid in changed)", "False"),
            (" and witnesses.isdisjoint(released)", ""),
            ("if unmarked and not", "if False and not"),
        ],
        "controller/ledger.py": [("if attempt.landed:", "if True:")],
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
        ]
    },
    DIRECT_READ: {
        "kueue/cluster.py": [('error.says_missing("workloads", key.group)', "error.code == 404")]
    },
    MANUAL: {"core/manual.py": [(" and not p.live", "")]},
    DIAGNOSES: {
        "explain/census.py": [
            ("self.prebuilt or any(each.group", "any(each.group"),
            ("not any(each.controlled for each in objects)", "True"),
        ],
        "explain/report.py": [("(each.symptom and troubled)", "False")],
        "explain/stages/leaving.py": [('node.ready != "True"', "True")],
        "explain/stages/start.py": [(" and not workload.remote", "")],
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
