"""Types the commands of the researchers' page beside a real Kueue, under its role batch-user."""

import re
from concurrent.futures import ThreadPoolExecutor

from podfinalizer.sandbox.objects import IMAGE, KUEUE
from tests.campaign import submissions
from tests.campaign.futures import Future, prepare
from tests.campaign.mirror import holds
from tests.campaign.worlds import Work, World
from tests.support import shipped
from tests.support.command import ROOT
from tests.support.stage import await_access

_PAGE = (ROOT / "docs/researchers.md").read_text()
_GPU = "nvidia.com/gpu"
# What each command of the page says without the role podfinalizer-viewer, and with it.
_EXPECTED = (
    ("train: unknown", "train: waits"),
    ("fine", "fine"),
    ("Kueue has admitted it", "Kueue has admitted it"),
    ("HELD BY", "NOMINAL"),
)


def _world(title):
    flavor = {"name": "any", "resources": [{"name": _GPU, "nominalQuota": 4}]}
    spec = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": [_GPU], "flavors": [flavor]}],
    }
    queue = {"kind": "ClusterQueue", "metadata": {"name": title}, "spec": spec}
    local = {"kind": "LocalQueue", "metadata": {"name": "team"}, "spec": {"clusterQueue": title}}
    pod = {"containers": [{"name": "main", "image": IMAGE, "resources": {"limits": {_GPU: 4}}}]}
    [earlier] = submissions.manifest("job", "earlier", {KUEUE + "queue-name": "team"}, pod, 1)
    queues = [("clusterqueues", "", queue), ("localqueues", title, local)]
    return World(title, [title], queues, [Work(title, "earlier", "job", [earlier])])


def _account(arena, namespace, is_a_viewer):
    """The sandbox does not aggregate roles, so this gathers the rules of batch-user itself."""
    rendered = shipped.render(f"{arena.kueue.config}/default")
    parts = [
        o for o in rendered if "rbac.kueue.x-k8s.io/batch-user" in o["metadata"].get("labels", ())
    ]
    about = {"metadata": {"name": "researcher"}}
    subjects = [{"kind": "ServiceAccount", "name": "researcher", "namespace": namespace}]
    arena.client.create("serviceaccounts", namespace, about)
    arena.client.create(
        "roles", namespace, about | {"rules": [r for o in parts for r in o["rules"]]}
    )
    binding = {"roleRef": {"kind": "Role", "name": "researcher"}, "subjects": subjects}
    arena.client.create("rolebindings", namespace, about | binding)
    user = f"system:serviceaccount:{namespace}:researcher"
    await_access(arena.client, user, namespace, "batch", "jobs", "create", True)
    if is_a_viewer:
        shipped.kubectl(arena.kubeconfig, "apply", "--kustomize", ROOT / "manifests/rbac/viewer")
        binding["roleRef"] = {"kind": "ClusterRole", "name": "podfinalizer-viewer"}
        arena.client.create("clusterrolebindings", "", about | binding)
        await_access(arena.client, user, "", "kueue.x-k8s.io", "cohorts", "list", True)
    return arena.kubeconfig_of(namespace, "researcher")


def _types_the_page(arena, is_a_viewer):
    title = "viewer" if is_a_viewer else "batch-user"
    folder = arena.directory / title
    folder.mkdir()
    (folder / "job.yaml").write_text(re.search(r"```yaml\n(.*?)```", _PAGE, re.S)[1])
    commands = re.findall(r"```sh\n(.*?)\n```", _PAGE)
    holds_throughout = True
    with Future(arena, _world(title)) as future, ThreadPoolExecutor(1) as pool:
        kubeconfig = _account(arena, title, is_a_viewer)
        future.submit()
        future.rest()
        [earlier] = future.world.work
        for command, expected in zip(commands, _EXPECTED, strict=True):
            output = folder / "output"
            output.write_text("")
            typed = f"cd {folder} && {{ {command}; }} > output 2>&1"
            running = pool.submit(shipped.run_printed, kubeconfig, typed)
            if "--watch" in command:
                assert future.until(lambda file=output: "queued" in file.read_text(), 60)
                future.remove(earlier)
                future.rest(until=running.done, quiet=60)
            running.result()
            text = output.read_text()
            print(f"{title}$ {command}\n{text}")
            holds_throughout &= expected[is_a_viewer] in text and text.count("warning:") <= 1
        holds_throughout &= any(
            holds(w, "Admitted") for w in future.mirror.items("workloads", title)
        )
    print(f"{title}: {'holds' if holds_throughout else 'FAILS'}")
    return holds_throughout


def tell(arena):
    prepare(arena)
    return _types_the_page(arena, is_a_viewer=False) & _types_the_page(arena, is_a_viewer=True)
