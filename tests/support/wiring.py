"""The real handlers, queue, reconciler and worker's loop, around a server that a test plays."""

from podfinalizer.controller import workers
from podfinalizer.controller.confirm import Confirmer
from podfinalizer.controller.handlers import Handlers
from podfinalizer.controller.helpers import IdleWorkers
from podfinalizer.controller.podlists import PodLists
from podfinalizer.controller.reconcile import Reconciler
from podfinalizer.controller.settings import Settings
from podfinalizer.kube.errors import ApiError
from podfinalizer.kueue.cache import Cache
from podfinalizer.monitoring.progress import Setbacks


class Bug(BaseException):
    """Gets past `reconcile`, which takes any Exception for a failed request."""


class Wiring:
    """`server` has the direct reads, `kueue`, `start`, and all that `reconcile.Server` asks for."""

    def __init__(self, server, limiter, policy, head_start, clock, server_clock, size=(8, 0)):
        self.cache, self.queue = Cache(), workers.new_queue(*size, clock)
        self.cache.kueue = server.kueue
        self.handlers = Handlers(self.cache, self.queue, clock, server_clock)
        self.setbacks, self.results = Setbacks(clock), []
        self.lists = PodLists(self.queue.add, clock)
        self.reconciler = Reconciler(
            handlers=self.handlers,
            confirmer=Confirmer(server, self.lists, clock),
            server=server,
            helpers=IdleWorkers(self.queue, server.start),
            limiter=limiter,
            settings=Settings(
                kubeconfig=None, context=None, namespaces=(), policy=policy, head_start=head_start
            ),
            clock=clock,
        )

    def work(self, key):
        workers.process(self.queue, self.reconciler.reconcile, self._report, key)

    def remembers(self):
        """Whatever it keeps of any group, the cache aside."""
        handlers, reconciler, queue = self.handlers, self.reconciler, self.queue
        kept = (handlers._running, reconciler.memos, self.lists.namespaces, self.setbacks)
        return [each for each in (*kept, queue._retries, queue._busy) if each]

    def _report(self, key, result):
        for error in (result.read_error, *(each.error for each in result.sent)):
            if error and not isinstance(error, ApiError):
                raise Bug from error
        self.results.append(result)
        if not result.postponed:
            self.setbacks.note(key, result.tried, result.landed, failing=result.retry is not None)
