"""Steps that several stories share."""

from podfinalizer.sandbox import objects
from podfinalizer.sandbox.objects import pod_template


def run_group(cast, *names, group="g", **template):
    for name in names:
        cast.submit(name, pod_template(group, len(names), **template))
    return cast.await_running(group, len(names))


def run_under(cast, parent, replicas, **template):
    """A serving group g whose queue is named on the pod template only, so it has the finalizer."""
    pods = cast.kueue.submitted(pod_template("g", replicas, **{"serving": True, **template}))
    cast.client.create(f"{parent}s", cast.namespace, getattr(objects, parent)("g", pods, replicas))
    return cast.await_running("g", replicas)


def delete_and_stop(cast, name):
    cast.delete(name)
    cast.kubelet.stop(cast.namespace, name)


def outwait_podfinalizer(cast):
    """Returns once it has released a later pod after a whole head start, so it had its chance."""
    uids = run_group(cast, "canary", group="canary", serving=True)
    delete_and_stop(cast, "canary")
    cast.await_release("canary", uids["canary"], "serving-gone")
    return uids["canary"]
