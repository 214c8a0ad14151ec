"""Stand-ins for `map` that run on a Dask cluster, or overlap in threads."""

import logging
import os
import pickle
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from agnboost.errors import AGNBoostError, require
from agnboost.parallel import cores

CONNECT_SECONDS = 10
SCHEDULER_HELP = "run on Dask: 'local' starts a worker process for each core; or a scheduler's address, tcp://HOST:8786"


@contextmanager
def cluster_map(scheduler: Any = None) -> Iterator[Callable[..., Iterator[Any]]]:
    """A lazy `map` that keeps its order, and keeps only a few items for each worker in memory.

    `scheduler` is None for this process, "local" for a cluster that lasts as long as the block, the address of a
    Dask scheduler, or a `distributed.Client`. Work that a dying worker loses is run again on another.
    """
    if scheduler is None:
        yield map
        return
    require("dask")
    from distributed import Client

    with ExitStack() as stack:
        if not isinstance(scheduler, str):
            client = scheduler
        elif scheduler == "local":
            client = stack.enter_context(Client(stack.enter_context(local_cluster()), set_as_default=False))
        else:
            try:
                client = stack.enter_context(Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise AGNBoostError(
                    f"cannot reach a Dask scheduler at {scheduler!r} ({error}): give 'local', or tcp://HOST:PORT"
                ) from error
        yield partial(_map, client)


@contextmanager
def overlapping_map() -> Iterator[Callable[..., Iterator[Any]]]:
    """A lazy `map` with two items in hand at once, so that no core idles while a chunk is read or written."""
    if cores() == 1:
        yield map
        return
    # The work limits BLAS's threads too, and two such limits that overlap would not restore the right number.
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        yield lambda function, items: _in_order((pool.submit(function, item) for item in items), lambda: 1)


def _in_order(futures: Iterable[Any], ahead: Callable[[], int]) -> Iterator[Any]:
    """The results of futures that are submitted as they are asked for, `ahead()` beyond the one that is awaited."""
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        while len(pending) > ahead():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextmanager
def local_cluster(workers: int | None = None) -> Iterator[Any]:
    """Worker processes of one thread, which listen on this machine alone."""
    from distributed import LocalCluster

    environment = dict(os.environ)
    try:
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            LocalCluster(
                n_workers=workers or cores(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                local_directory=scratch,
                silence_logs=logging.CRITICAL,
                # Ctrl-C reaches every process. This one then closes the workers, which would each print a traceback.
                preload=["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
            ) as cluster,
        ):
            yield cluster
    finally:
        # Dask sets OMP_NUM_THREADS=1 and the like for its workers by changing this process's environment.
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


def _map(client: Any, function: Callable[..., Any], *iterables: Iterable[Any]) -> Iterator[Any]:
    """Inputs travel inside their tasks, which the scheduler keeps. Scattered ones would die with their worker."""
    import cloudpickle
    from distributed import KilledWorker

    def submit(*task: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(*task, pure=False)

    def threads() -> int:
        return sum(client.nthreads().values())

    if not threads():
        logging.getLogger("agnboost").warning("Waiting for a worker to join the Dask cluster")
    shared = submit(pickle.loads, cloudpickle.dumps(function))  # a model is sent once, not with each chunk
    futures = (submit(_call, shared, cloudpickle.dumps(arguments)) for arguments in zip(*iterables, strict=False))
    try:
        yield from _in_order(futures, lambda: 2 * max(threads(), 1))
    except KilledWorker as error:
        raise AGNBoostError(
            "one chunk killed every Dask worker that took it: give the workers more memory, or use smaller chunks"
        ) from error
    except CancelledError as error:
        raise AGNBoostError(
            "the Dask scheduler was lost before the work was done: restart it, and run again"
        ) from error


def _call(function: Callable[..., Any], arguments: bytes) -> Any:
    return function(*pickle.loads(arguments))
