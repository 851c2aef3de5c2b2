"""Fit a table on disk: time against rows, memory, what each pass moves, and one worker against two.

The table has 8 columns of float64 and lies near one quadric. 50 million rows take 3.2 GB of disk.
"""

import argparse
import os
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import cloudpickle
import dask.array as da
import numpy as np
from common import print_table, seconds
from distributed import Client, LocalCluster
from scipy.linalg import subspace_angles
from threadpoolctl import threadpool_limits

from vanishing import VCA
from vanishing._blocks import ArrayRows, ColumnSummary
from vanishing._fitting.sample import SAMPLE_ROWS

N_COLUMNS, NOISE = 8, 1e-3
PARTITION_ROWS = 1_000_000


def write_table(path, n_rows):
    rng = np.random.default_rng(0)
    table = np.lib.format.open_memmap(path, "w+", np.float64, (n_rows, N_COLUMNS))
    for start in range(0, n_rows, PARTITION_ROWS):
        points = rng.normal(size=table[start : start + PARTITION_ROWS].shape)
        points /= np.linalg.norm(points, axis=1)[:, None]
        table[start : start + PARTITION_ROWS] = rng.normal(points, NOISE)
    table.flush()


def evict(path):
    """Drop the file from the page cache, where the system allows it, so that the disk is read."""
    if hasattr(os, "posix_fadvise"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def fit(X):
    model = VCA(max_degree=2).fit(X)
    if model.degrees_.tolist() != [2]:
        raise RuntimeError(f"Expected one quadric, but found degrees {model.degrees_}.")
    return model


class MeteredRows(ArrayRows):
    """Notes each pass's time, the bytes that a cluster would send to a worker, and its result."""

    def __init__(self, X):
        super().__init__(X)
        self.passes = []

    def reduce(self, summarise, combine, *, width=0):
        start = time.perf_counter()
        summary = super().reduce(summarise, combine, width=width)
        elapsed = time.perf_counter() - start
        self.passes.append((elapsed, len(cloudpickle.dumps((summarise, combine))), summary))
        return summary


def time_against_rows(path, n_rows):
    """Prints the times, and returns the passes of the largest fit."""
    lines = []
    for count in [n_rows // 10, n_rows // 5, n_rows // 2, n_rows]:
        evict(path)
        rows = MeteredRows(np.load(path, mmap_mode="r")[:count])
        elapsed = seconds(partial(fit, rows))
        lines.append([f"{count:,}", f"{elapsed:.1f}", f"{elapsed / count * 1e9:.0f}"])
        del rows.X  # Pages that are still mapped cannot be evicted.
    print_table(["rows", "seconds", "ns per row"], lines)
    print(f"\nOutside the passes: {elapsed - sum(each[0] for each in rows.passes):.2f} s.\n")
    return rows.passes


def compare_with_cost_model(passes, n_rows):
    lines = []
    for elapsed, sent, summary in passes:
        if isinstance(summary, np.ndarray):
            m = len(summary)
            name, size = f"{m} terms", 8 * m**2
            flops = m**2 + 2 * N_COLUMNS**2
            work = [f"{flops:,}", f"{flops * n_rows / elapsed / 1e9:.1f}"]
        elif isinstance(summary, ColumnSummary):
            name, size, work = "columns", 32 * N_COLUMNS, ["", ""]
        else:
            name, size, work = "sample", 2 * SAMPLE_ROWS * (8 * N_COLUMNS + 17), ["", ""]
        sizes = [f"{each:,}" for each in (sent, len(cloudpickle.dumps(summary)), size)]
        lines.append([name, f"{elapsed / n_rows * 1e9:.0f}", *work, *sizes])
    header = ["pass", "ns per row", "flops per row (model)", "GFLOP/s", "bytes to a worker"]
    print_table([*header, "bytes per summary", "the same (model; for the sample, a bound)"], lines)


def traced_fit(path):
    tracemalloc.start()
    model = fit(np.load(path, mmap_mode="r"))
    print(f"\nMost memory allocated at once: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB.\n")
    tracemalloc.stop()
    return model


def partition(path, block_info):
    start, stop = block_info[None]["array-location"][0]
    return np.asarray(np.load(path, mmap_mode="r")[start:stop])


def lazy_table(path, n_rows, partition_rows):
    chunks = da.core.normalize_chunks((partition_rows, -1), (n_rows, N_COLUMNS))
    return da.map_blocks(partition, path, chunks=chunks, meta=np.empty((0, 0)))


def time_against_workers(path, n_rows, expected):
    """Prints the times. Returns one worker's seconds per row, and the scheduler's per partition."""
    X = lazy_table(path, n_rows, PARTITION_ROWS)
    probes = np.random.default_rng(1).normal(size=(100, N_COLUMNS))
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    times, lines = [], []
    for n_workers in (1, 2):
        cluster = LocalCluster(n_workers=n_workers, threads_per_worker=1, **loopback)
        with cluster, Client(cluster) as client:
            fit(X[: 4 * PARTITION_ROWS])  # The workers import their modules.
            start, busy = time.perf_counter(), cpu_seconds(client)
            model = fit(X)
            times.append(time.perf_counter() - start)
            busy = cpu_seconds(client) - busy
            scheduling = scheduling_seconds(path) if n_workers == 2 else None
        angle = subspace_angles(model.transform(probes), expected.transform(probes)).max()
        speed_up = times[0] / times[-1]
        lines.append(
            [n_workers, f"{times[-1]:.1f}", f"{speed_up:.2f}", f"{busy:.1f}", f"{angle:.0e}"]
        )
    print_table(["workers", "seconds", "speed-up", "their CPU seconds", "angle of spans"], lines)
    return times[0] / n_rows, scheduling


def scheduling_seconds(path, n_partitions=200):
    """The CPU time per partition of a fit in this process, which holds client and scheduler."""
    start = time.process_time()
    # The same passes as the default fit, without its search for the tolerance.
    VCA(tol=3 * NOISE, max_degree=2).fit(lazy_table(path, 50 * n_partitions, 50))
    return (time.process_time() - start) / n_partitions


def predict(per_row, per_partition, n_rows=10**9, n_workers=100):
    print(f"\nScheduling: {per_partition * 1e3:.1f} ms per partition and fit.")
    print(f"Predicted, not measured, for {n_rows:,} rows on {n_workers} workers:\n")
    computing, lines = per_row * n_rows / n_workers, []
    for size in (PARTITION_ROWS, 5 * PARTITION_ROWS):
        parts = [computing, per_partition * n_rows / size]
        lines.append([f"{size:,}", *(f"{each:.0f}" for each in (*parts, sum(parts)))])
    print_table(["rows per partition", "computing, s", "scheduling, s", "both, s"], lines)


def cpu_seconds(client):
    return sum(client.run(time.process_time).values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--folder", help="where to write the table, which is deleted afterwards")
    arguments = parser.parse_args()
    n_rows = arguments.rows
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder, threadpool_limits(1):
        path = str(Path(folder).resolve() / "table.npy")
        write_table(path, n_rows)
        compare_with_cost_model(time_against_rows(path, n_rows), n_rows)
        predict(*time_against_workers(path, n_rows, traced_fit(path)))


if __name__ == "__main__":
    main()
