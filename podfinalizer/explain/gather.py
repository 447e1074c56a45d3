"""Gathers the objects of a cluster snapshot into jobs."""

from collections.abc import Sequence

from podfinalizer.explain.index import Index
from podfinalizer.explain.job import Job
from podfinalizer.explain.of_owners import jobs_of_owners
from podfinalizer.explain.of_pods import jobs_of_pods
from podfinalizer.objects.snapshot import ClusterSnapshot


def jobs_in(
    snapshot: ClusterSnapshot, settled_before: float, asked: Sequence[str] = ()
) -> list[Job]:
    """Return every job. A Workload that changed after `settled_before` is not taken for leaked.

    Its pod may have been created after the pods were listed. If some namespaces were `asked`
    about, another has jobs only if its pods were read.
    """
    index = Index(snapshot)
    of_pods = jobs_of_pods(index, settled_before)
    return [*of_pods, *jobs_of_owners(index, of_pods, asked)]
