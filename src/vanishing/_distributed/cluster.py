"""Work on an existing Dask cluster. Nothing here starts one, or listens on any port."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from vanishing._blocks import Part, Reduction
from vanishing._distributed.graph import call, constant, reduction_tree, sending_models
from vanishing._errors import InputError, import_extra, warn
from vanishing._progress import track

T = TypeVar("T")
U = TypeVar("U")

_CONNECT_SECONDS = 3
_ADDRESS = re.compile(r"((tcp|tls|wss?)://)?([\w.-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})")
_TASKS_PER_THREAD = 2


@dataclass(frozen=True)
class Cluster:
    """Workers that read and reduce in place of this process."""

    client: Any

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        """Like the built-in, with only as many results under way as keep the workers busy."""
        client = self.client
        window = _TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
        with sending_models():
            shared = client.compute(constant(function))
        pending: deque[Any] = deque()
        for item in items:
            task = partial(lambda own, work: call(work, own), item)  # Dask must not look into it.
            pending.append(client.submit(task, shared, pure=False))
            if len(pending) > window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def reduce(self, reduction: Reduction[T], parts: Sequence[Part]) -> list[T]:
        """As `Reduction.of_parts`, with the parts read and their summaries merged by workers."""
        from dask import delayed
        from distributed import as_completed

        sources = ((constant(part),) for part in parts)
        leaves, root = reduction_tree(reduction.of_part, reduction.merged, sources)
        # A future keeps its result alive, so progress is told by empty tasks, not by the leaves.
        signals = [delayed(lambda _: None)(leaf) for leaf in leaves]
        with sending_models():
            result, *signalled = self.client.compute([root, *signals])
        try:
            finished = as_completed(signalled, loop=self.client.loop)
            for signal in track(finished, "Reading rows", len(signalled)):
                if signal.status != "finished":
                    signal.result()
                signal.release()
            return result.result()
        finally:
            for future in (result, *signalled):
                future.release()


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """The cluster whose scheduler is at `address`. Its failures become one-line errors."""
    # Given no address, a client would start a cluster of its own, open to the network.
    parsed = _ADDRESS.fullmatch(address)
    if parsed is None or not 0 < int(parsed["port"]) < 2**16:
        raise InputError(f"{address!r} is not a scheduler's address. Give it as tcp://HOST:PORT.")
    distributed = import_extra("distributed", "dask")
    import asyncio

    with ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()  # Dask logs a traceback for each failure that it also raises.
        try:
            asyncio.run(asyncio.wait_for(_greet(address), _CONNECT_SECONDS))
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # Another service's reply can fail in any way.
            raise InputError(
                f"Cannot reach a Dask scheduler at {address}. Check the address and that the "
                "scheduler is running, or leave it out to work on this machine."
            ) from error
        with client, _explaining_failures(address):
            if not client.nthreads():
                warn(f"The scheduler at {address} has no workers yet. Waiting for one to join.")
            yield Cluster(client)


async def _greet(address: str) -> None:
    """A client's own timeout does not cover a port that accepts and then never answers."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as scheduler:
        await scheduler.identity()


@contextmanager
def _explaining_failures(address: str) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise InputError(
            f"Workers of {address} kept dying on one task. Check that they have enough memory and "
            "the same version of vanishing; their logs will tell."
        ) from error
    except Exception as error:
        # Early releases of Dask have no type for the error of a closed client.
        is_closed = "ClosedClient" in type(error).__name__ or "message after closing" in str(error)
        if is_closed or isinstance(error, CancelledError | CommClosedError):
            raise InputError(
                f"Lost the Dask scheduler at {address}. Check that it is running, and try again."
            ) from error
        lacks_us = isinstance(error, ModuleNotFoundError) and "vanishing" in str(error.name)
        if not lacks_us and "deserialization of the task graph" not in str(error):
            raise
        raise InputError(
            f"The cluster at {address} cannot load the work. Install the same version of vanishing "
            "on its scheduler and on every worker."
        ) from error
