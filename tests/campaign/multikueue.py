"""Stories across a MultiKueue manager and its worker, with podfinalizer on neither, one or both."""

import base64
import itertools
import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.campaign import events, operator
from tests.campaign.harms import REPLAYS
from tests.campaign.lives import Life
from tests.campaign.mirror import held, runs
from tests.campaign.play import Play
from tests.campaign.stories import PLAIN

_SIDES = {"neither": (), "manager": (0,), "worker": (1,), "both": (0, 1)}
_SHAPES = {"gang": {}, "deployment": {"serving": True, "exit_codes": (0,)}, "single": {"size": 1}}
_numbers = itertools.count()


def _link(manager, worker, name, token):
    """An admission check of this name, which sends Workloads to the worker."""
    config = json.loads(worker.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    authority = worker.kubeconfig.with_name("apiserver.crt").read_bytes()
    del cluster["certificate-authority"]
    cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
    config["users"][0]["user"] |= {} if token else {"token": "revoked"}
    secret = {"metadata": {"name": name}, "stringData": {"kubeconfig": json.dumps(config)}}
    client = manager.client
    client.roots["secrets"] = client.roots["pods"]
    if client.get("secrets", "kueue-system", name):
        return client.patch("secrets", "kueue-system", name, secret)
    client.create("secrets", "kueue-system", secret)
    source = {"kubeConfig": {"locationType": "Secret", "location": name}}
    check = {"apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": name}
    for kind, spec in {
        "MultiKueueCluster": {"clusterSource": source},
        "MultiKueueConfig": {"clusters": [name]},
        "AdmissionCheck": {"controllerName": "kueue.x-k8s.io/multikueue", "parameters": check},
    }.items():
        client.roots[resource := f"{kind.lower()}s"] = client.roots["workloads"]
        client.create(resource, "", {"kind": kind, "metadata": {"name": name}, "spec": spec})
    return None


def _run(here):
    here.start()
    assert here.until(here.judge.runs_whole, 90), here.story


def _remove(here, there):
    here.removed = True
    here.remove()
    return here.until(lambda: not (here.pods() or there.pods() or there.workloads()), 40)


def _recovers(here, there):
    here.until(lambda: not here.judge.is_well(), 10)

    def whole():
        return here.judge.is_well() and sum(map(runs, there.pods())) == here.life.size

    return here.until(whole, 60) and here.settle() and whole()


def finishes(here, there):
    _run(here)
    there.finishing = here.finishing = True
    here.kubelet.end = lambda pod, code: None  # only the worker has a kubelet
    return here.until(lambda: not any(held(p) or runs(p) for p in here.pods() + there.pods()), 40)


def fails(here, there):
    _run(here)
    there.kubelet.end(there.pods()[0], 1)
    return _recovers(here, there)


def evicted_by_the_manager(here, there):
    _run(here)
    events.stop_queue(here, Random(0))
    return _recovers(here, there)


def evicted_by_the_worker(here, there):
    _run(here)
    events.stop_queue(there, Random(0))
    return _recovers(here, there)


def drained_on_the_worker(here, there):
    _run(here)
    events.evict(there, there.pods()[0])
    return _recovers(here, there)


def waits_for_the_worker(here, there):
    there.do(there.client.create, "pods", there.namespace, events.rival("rival"))
    assert there.until(
        lambda: "Admitted" in str(there.mirror.items("workloads", there.namespace)), 30
    )
    here.start()
    return there.until(lambda: "insufficient unused" in str(there.workloads()), 90)


def deleted_while_queued(here, there):
    there.do(
        there.client.patch,
        "clusterqueues",
        "",
        there.namespace,
        {"spec": {"resourceGroups": there.quota("5m")}},
    )
    here.start()
    assert there.until(there.workloads, 60)
    return _remove(here, there)


def deleted_as_it_starts(here, there):
    step, there.kubelet.step = there.kubelet.step, lambda pod: None
    here.start()
    assert there.until(lambda: len(there.pods()) == here.life.size, 60)
    here.removed = True
    here.remove()
    there.kubelet.step = step
    return _remove(here, there)


def deleted_while_running(here, there):
    _run(here)
    return _remove(here, there)


def loses_its_worker(here, there):
    _run(here)
    _link(here.arena, there.arena, here.namespace, token=False)
    assert here.until(lambda: "Evicted" in " ".join(here.story), 90), here.story
    _link(here.arena, there.arena, here.namespace, token=True)
    return _recovers(here, there)


_OF_BATCH = (finishes, fails)
_OF_ANY = (evicted_by_the_manager, evicted_by_the_worker, drained_on_the_worker, loses_its_worker)
_OF_ANY += (waits_for_the_worker, deleted_while_queued, deleted_as_it_starts, deleted_while_running)


def _play(manager, worker, namespace, story, shape):
    """Whether it ends well, the troubles that each side names, and what was wrongly cancelled."""
    life = Life(1, shape, **PLAIN | {"exit_codes": (143,)} | _SHAPES[shape])
    with Play(manager, life, namespace) as here, Play(worker, life, namespace) as there:
        check = namespace if story is loses_its_worker else "steady"
        _link(manager, worker, check, token=True)
        strategy = {"admissionChecksStrategy": {"admissionChecks": [{"name": check}]}}
        here.do(here.client.patch, "clusterqueues", "", namespace, {"spec": strategy})
        assert here.until(lambda: check in str(here.client.get("clusterqueues", "", namespace)), 9)
        here.until(lambda: False, 3)  # for Kueue to have seen it too
        there.launcher, there.owners = None, []
        there.start()
        well = story(here, there)

        def troubles():
            return [
                {t for r in operator.glance(p, 3600) for t in r.troubles} for p in (here, there)
            ]

        here.until(lambda: well != any(troubles()), 20)
        named, sent = troubles(), " ".join(there.story)
        if not (well or any(named) or here.removed):  # it may have recovered in the meantime
            well = here.judge.runs_whole()
        cancelled = [
            each["pod"]
            for each in manager.releases(namespace)
            if each["rule"] == "cancelled" and each["pod"] in sent
        ]
        for play in (here, there):
            operator.save(play, namespace)
            (play.arena.directory / f"{namespace}.txt").write_text("\n".join(play.story))
    return well, named, cancelled


def _play_all(manager, worker, side, told):
    for number, arena in enumerate((manager, worker)):
        arena.prepare("podfinalizer" if number in _SIDES[side] else "alone")
    _link(manager, worker, "steady", token=True)
    names = [f"{side}-{s.__name__.replace('_', '-')}-{shape}-{next(_numbers)}" for s, shape in told]
    with ThreadPoolExecutor(len(told)) as pool:
        endings = pool.map(lambda name, each: _play(manager, worker, name, *each), names, told)
    return list(zip(told, names, endings, strict=True))


def _harms(manager, worker, suspects):
    """Replays what ended badly with podfinalizer and well without. Prints how often it is stuck."""
    harms, times = 0, sum(REPLAYS)
    for (story, shape), sides in suspects.items():
        stuck = {}
        for side in ("neither", *sides):
            endings = _play_all(manager, worker, side, [(story, shape)] * times)
            stuck[side] = sum(not well for _, _, (well, *_) in endings)
        harms += not stuck["neither"]
        verdict = "Kueue's own" if stuck["neither"] else "HARM"
        print(f"{story.__name__} {shape}: {verdict}; stuck, of {times}: {stuck}")
    return harms


def tell(manager, worker):
    """Prints the table. Gives whether podfinalizer did no harm, and `explain` was right."""
    manager.kueue.settings = {"multiKueue": {"workerLostTimeout": "5s", "gcInterval": "10s"}}
    told = list(itertools.product(_OF_ANY, _SHAPES))
    told += itertools.product(_OF_BATCH, ("gang", "single"))
    alone, suspects, faults = {}, defaultdict(list), 0
    for side in _SIDES:
        for each, namespace, (well, named, cancelled) in _play_all(manager, worker, side, told):
            if alone.setdefault(each, well) and not well:
                suspects[each].append(side)
            wrong = {
                "CANCELLED": cancelled,
                "MISNAMED": well == any(named) or "unexplained" in str(named),
            }
            wrong = [fault for fault, found in wrong.items() if found]
            faults += len(wrong)
            print(f"{namespace:50} {'well' if well else 'stuck':6}", *map(sorted, named), *wrong)
    # The one story that is known to end either way is always replayed.
    suspects[evicted_by_the_manager, "deployment"] = list(_SIDES)[1:]
    return not (_harms(manager, worker, suspects) + faults)
