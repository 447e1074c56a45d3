"""The guards that are in no record, each with what it becomes when it is broken."""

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
GUARDS = {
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
            (" and not pod.started", ""),
            ("not (self.workload and self.workload.remote) and ", ""),
            ("applies and safe and", "applies and"),
        ],
        "controller/tracker.py": [
            ("self._ledger.forget(old.uid)", "pass"),
            ("self._ledger.sending(uid)", "pass"),
            ("plan.generation != state.generation or ", ""),
            ("state.changed.update(changed)", "pass"),
            ("server_now = self._server_clock()", "server_now = now"),
        ],
        "core/verdicts.py": [
            (" if active else MayCost.DEACTIVATED_WORKLOAD", ""),
            ("if asks and _has_lost_its_maker(pod, group):", "if False:"),
            ("return not controller.exists and not (", "return True or not ("),
        ],
        "controller/planner.py": [
            ("        needed |= grounds.reads\n", ""),
            ("{Fact.CONTROLLER} if group.unread_maker(plan.asks) else set()", "set()"),
        ],
        "core/waits.py": [("if _waits_for_this_pod(maker, pod, group):", "if True:")],
    },
    RULES: {
        "core/model.py": [
            ("return self.deleting and not self.node", "return self.deleting"),
            ("(self.deleting and self.terminated)", "self.terminated"),
            ("(self.traits.serving and self.gone)", "self.gone"),
            (" or (self.traits.serving and self.gone)", ""),
            ("self.looked_up and (", "("),
            ("self.workload_by_name.readable", "True"),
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
            (" and pod.termination_reason is None", ""),
            ("return stays, ", "return "),
            ("untried, stopped", "stopped"),
            ("stopped, -pod.created_at", "-pod.created_at"),
            ("pod.live and not pod.traits.retriable", "not pod.traits.retriable"),
            ("if pod.live or not group", "if not group"),
            (" or not group.workload_known", ""),
            ("group.key.group or not rule.groups_only", "True"),
            ("remote) and all(", "remote) and any("),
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
            ("sure(pod),  #", "True,  #"),
            ("return max((pod for", "return min((pod for"),
            (" and not any(each.live for each in group.pods)", ""),
            ("if abandoned := decision", "if abandoned := None and decision"),
            ("may_be_last = facts.workload.owners ", "pass "),
        ],
    },
    WORKERS: {
        "controller/planner.py": [
            ("snapshot.may_retry and ", ""),
            (" and found.uid == pod.uid", ""),
            ("snapshot.timers.get(verdict.pod.uid, _NOT_YET_DUE)", "_NOT_YET_DUE"),
            ("verdict.waits if self.head_start else ()", "()"),
            ("known.discard(Fact.WORKLOAD)", "pass"),
            (
                "{Fact.WORKLOAD, Fact.NAMESPACE} if group.namespace_deleting else {Fact.WORKLOAD}",
                "set()",
            ),
        ],
        "controller/tracker.py": [
            ("self._closed = True", "pass"),
            ("for uid in gained | lost if", "for uid in () if"),
            ("min(plan.expires_at, self._acts_until())", "plan.expires_at"),
            (" or self._clock() >= send_by", ""),
            ("scope.namespaces.listeners.append(self._namespace_changed)", "pass"),
        ],
        "kueue/cache.py": [(' if self.knows("pods", key.namespace) else None', "")],
        "core/model.py": [
            ('looked_up=source.knows("workloads", key.namespace),', ""),
            ('namespace_known=source.knows("namespaces", key.namespace),', ""),
        ],
        "core/releases.py": [
            ("if unmarked and not", "if False and not"),
            ("surely_kept if must_keep_workload(rule, workload.active) else kept", "kept"),
            ("if rule and workload and pod.uid in owners and pod is not last:", "if False:"),
            ("workload, pod is last)", "workload, verdict.last_owner)"),
        ],
        "controller/ledger.py": [("if attempt.landed:", "if True:")],
        "core/grounds.py": [
            ("self.whole_group and changed", "False"),
            (" and self.witnesses.isdisjoint(released)", ""),
        ],
        "core/timers.py": [
            ("Timer(began, math.inf, ends_at,", "Timer(began, unblocked_at, ends_at,")
        ],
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
    MANUAL: {
        "core/manual.py": [(" and not p.live", "")],
    },
    DIAGNOSES: {
        "explain/census.py": [
            ("self.prebuilt or any(each.group", "any(each.group"),
            ("not any(each.controlled for each in objects)", "True"),
        ],
        "explain/stages/leaving.py": [('node.ready != "True"', "True")],
        "explain/stages/start.py": [(" and not workload.remote", "")],
    },
}


def mutants():
    for tests, files in GUARDS.items():
        for file, changes in files.items():
            text = (ROOT / "podfinalizer" / file).read_text()
            for guard, broken in changes:
                assert text.count(guard) == 1, f"{file} has {guard!r} {text.count(guard)} times"
                yield tests, file, f"{guard!r} as {broken!r}", text.replace(guard, broken)
