"""Sending jobs to a Dask cluster. Dask schedules them, and reruns those of a worker that dies."""

import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from kowairo.errors import UsageError, WorkerError
from kowairo.runtime import workers

_PATIENCE = 20  # seconds, for the scheduler and for its first worker


@contextmanager
def on_cluster(scheduler: Any) -> Iterator[None]:
    """Within the block, work goes to the cluster of this address, or of this Dask `Client`.

    Its workers need the same kowairo, and must see the recordings and models at the same paths.
    """
    if scheduler is None or not str(scheduler).strip():
        raise UsageError("The scheduler's address is empty.")
    if not find_spec("distributed"):
        raise UsageError("A cluster needs more packages: pip install 'kowairo[dask]'")
    from distributed import Client

    with ExitStack() as stack:
        client = scheduler
        try:
            if not isinstance(client, Client):
                client = Client(scheduler, timeout=_PATIENCE, set_as_default=False)
                stack.callback(client.close, timeout=5)
            client.wait_for_workers(1, timeout=_PATIENCE)
        except (OSError, ValueError) as error:
            cause = "no worker has joined it" if isinstance(client, Client) else error
            raise WorkerError(f"{scheduler}: the cluster cannot be used: {cause}") from None
        token = workers.cluster.set(_Cluster(client, sum(client.nthreads().values()) or 1))
        stack.callback(workers.cluster.reset, token)
        yield


@dataclass(frozen=True)
class _Cluster:
    client: Any
    size: int

    def shared(self, value: object) -> Any:
        """A task's result, and not scattered data, which would be lost with its worker."""
        _allow_large_graphs()
        return self.client.submit(_same, value, pure=False)

    @contextmanager
    def lent(self) -> Iterator[Executor]:
        from distributed import KilledWorker

        _allow_large_graphs()
        executor = self.client.get_executor(pure=False)
        try:
            yield executor
        except KilledWorker:
            raise WorkerError(
                "One job killed several workers, perhaps for want of memory."
            ) from None
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise WorkerError("The cluster's scheduler was lost.") from None
        finally:
            if self.client.status == "running":
                executor.shutdown(wait=False)


def _allow_large_graphs() -> None:
    """They carry the models, so that a job can be run again when its worker dies."""
    warnings.filterwarnings("ignore", "Sending large graph", module="distributed")


def _same(value: object) -> object:
    return value
