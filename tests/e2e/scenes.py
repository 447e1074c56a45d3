"""Steps that several stories share."""

from podfinalizer.sandbox import objects
from podfinalizer.sandbox.objects import pod_template


def run_group(tenant, *names, group="g", **template):
    for name in names:
        tenant.submit(name, pod_template(group, len(names), **template))
    return tenant.await_running(group, len(names))


def run_under(tenant, parent, replicas, **template):
    """A serving group g whose queue is named on the pod template only, so it has the finalizer."""
    pods = tenant.kueue.submitted(pod_template("g", replicas, **{"serving": True, **template}))
    tenant.client.create(
        f"{parent}s", tenant.namespace, getattr(objects, parent)("g", pods, replicas)
    )
    return tenant.await_running("g", replicas)


def delete_and_stop(tenant, name):
    tenant.delete(name)
    tenant.kubelet.stop(tenant.namespace, name)


def outwait_podfinalizer(tenant):
    """Returns once it has released a later pod after a whole head start, so it had its chance."""
    uids = run_group(tenant, "canary", group="canary", serving=True)
    delete_and_stop(tenant, "canary")
    tenant.await_release("canary", uids["canary"], "serving-gone")
    return uids["canary"]
