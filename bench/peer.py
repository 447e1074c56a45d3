"""The peer: a minimal kopf operator that removes the finalizer from pods that have exited."""

import kopf

FINALIZER = "kueue.x-k8s.io/managed"


@kopf.on.login()
def login(**arguments):
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False


@kopf.on.event("v1", "pods")
async def release(type, meta, status, patch, **_):
    finalizers = meta.get("finalizers", [])
    exited = meta.get("deletionGracePeriodSeconds") == 0 and status.get("phase") == "Succeeded"
    if type != "DELETED" and exited and FINALIZER in finalizers:
        patch.metadata["finalizers"] = [name for name in finalizers if name != FINALIZER]
