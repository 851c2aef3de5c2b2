"""A real scheduler and two worker processes, all on loopback."""

import os
import platform
import resource
import signal
import socket
import time
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from tables import part_rows

from vanishing import VCA
from vanishing._blocks import Block
from vanishing._distributed import cluster as cluster_module
from vanishing._distributed.cluster import connect
from vanishing._errors import FitWarning, InputError

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")

# If another scheduler holds Dask's usual status port, Dask says so and drops a socket unclosed.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Port 8787 is already in use", "ignore:unclosed <socket:ResourceWarning"
)

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as running:
        yield running


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2400, 3))
    return points / np.linalg.norm(points, axis=1)[:, None] + rng.normal(0, 1e-3, points.shape)


def fit(rows):
    return VCA(tol=3e-3, max_degree=3).fit(rows)


def assert_same_span(found, expected):
    probes = np.random.default_rng(1).normal(size=(50, 3))
    assert found.degrees_.tolist() == expected.degrees_.tolist() == [2]
    assert subspace_angles(found.transform(probes), expected.transform(probes)).max() < 1e-8


def parts_of(X, before_reading=lambda number: None):
    """Closures, because the workers cannot import this file."""

    def read(number, piece):
        before_reading(number)
        return [Block(piece)]

    return [partial(read, *each) for each in enumerate([X[:0], *np.split(X, 12)])]


def test_a_scheduler_without_workers_that_then_goes_away(X):
    def fit_after_closing(idle):
        with connect(idle.scheduler_address) as workers:
            idle.close()
            fit(part_rows(parts_of(X), 3, X.dtype, reduce=workers.reduce))

    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as idle,
        pytest.warns(FitWarning, match="no workers"),
        pytest.raises(InputError, match="Lost the Dask scheduler"),
    ):
        fit_after_closing(idle)


def test_a_dask_array_is_fitted_and_transformed_by_the_workers(cluster, X):
    here = os.getpid()

    def elsewhere(block):
        assert os.getpid() != here
        return block

    remote = da.from_array(X, chunks=(500, 3)).map_blocks(elsewhere, meta=X[:0])
    with distributed.Client(cluster):
        found = fit(remote)
        np.testing.assert_allclose(
            found.transform(remote).compute(), found.transform(X), atol=1e-12
        )
    assert_same_span(found, fit(X))


def test_a_worker_killed_mid_fit_changes_nothing(cluster, X, tmp_path):
    log = tmp_path / "reads"

    def die_in_the_third_pass(number):
        if number == 7:
            with log.open("a") as file:
                print(os.getpid(), file=file)
            if len(log.read_text().split()) == 3:
                os.kill(os.getpid(), signal.SIGKILL)

    with connect(cluster.scheduler_address) as workers:
        calm = fit(part_rows(parts_of(X), 3, X.dtype, reduce=workers.reduce))
        shaken = fit(
            part_rows(parts_of(X, die_in_the_third_pass), 3, X.dtype, reduce=workers.reduce)
        )
        workers.client.wait_for_workers(2, timeout=60)
        alive = workers.client.run(os.getpid).values()
    assert int(log.read_text().split()[2]) not in alive
    np.testing.assert_array_equal(shaken.transform(X), calm.transform(X))
    assert_same_span(shaken, fit(X))


def test_a_parts_error_reaches_the_caller(cluster, X):
    def refuse(number):
        if number == 5:
            raise InputError("line 9 is bad")

    with pytest.raises(InputError, match="line 9"), connect(cluster.scheduler_address) as workers:
        fit(part_rows(parts_of(X, refuse), 3, X.dtype, reduce=workers.reduce))


def test_a_task_that_kills_every_worker(cluster, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    with (
        pytest.raises(InputError, match="kept dying"),
        connect(cluster.scheduler_address) as workers,
    ):
        fit(part_rows([partial(os._exit, 1)], 3, float, reduce=workers.reduce))
    with connect(cluster.scheduler_address) as workers:
        workers.client.wait_for_workers(2, timeout=60)


def test_a_cluster_with_another_version(cluster):
    class FromALaterVersion:
        def __reduce__(self):
            return import_module, ("vanishing._later",)

    with (
        pytest.raises(InputError, match="same version"),
        connect(cluster.scheduler_address) as workers,
    ):
        fit(part_rows([FromALaterVersion()], 3, float, reduce=workers.reduce))


def test_map_keeps_order_and_reads_only_a_little_ahead(cluster):
    items = iter(range(30))
    with connect(cluster.scheduler_address) as workers:
        results = workers.map(lambda pair: pair[1] ** 2, ((abs, item) for item in items))
        assert [next(results) for _ in range(10)] == [item**2 for item in range(10)]
        assert next(items) <= 15


def test_a_client_listens_on_no_port_and_the_cluster_on_loopback_alone(cluster):
    psutil = pytest.importorskip("psutil")

    def listening():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [each for process in processes for each in process.net_connections()]
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    before = listening()
    with connect(cluster.scheduler_address):
        assert listening() == before
    assert {address.ip for address in before} == {"127.0.0.1"}


@pytest.mark.parametrize("listens", [False, True], ids=["refused", "silent"])
def test_an_unreachable_scheduler(monkeypatch, listens):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))  # So it is no one else's.
        if listens:
            port.listen()  # The system then accepts connections, and nothing answers them.
        address, started = f"tcp://127.0.0.1:{port.getsockname()[1]}", time.monotonic()
        with pytest.raises(InputError, match=f"Cannot reach.*{address}"), connect(address):
            pass
    assert time.monotonic() - started < 10


@pytest.mark.parametrize("address", ["", "8786", "tcp://127.0.0.1", "127.0.0.1:99999"])
def test_what_is_no_address_never_reaches_dask(address, monkeypatch):
    monkeypatch.delattr(distributed, "Client")
    with pytest.raises(InputError, match="tcp://HOST:PORT"), connect(address):
        pass


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="concerns glibc's allocator")
def test_a_task_reuses_its_memory_and_leaves_the_worker_as_it_was(cluster):
    def page_faults(_=None):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(20):
            np.sum([np.ones(2**17) for _ in range(8)])
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    with connect(cluster.scheduler_address) as workers:
        [inside] = workers.map(page_faults, [None])
        afterwards = min(workers.client.run(page_faults).values())
    assert inside < afterwards / 3
