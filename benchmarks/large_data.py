"""Fit a table on disk: time against rows, memory, what each pass moves, and one worker against two.

The table has 8 columns of float64 and lies near one quadric. 50 million rows take 3.2 GB of disk.
"""

import argparse
import os
import tempfile
import time
import tracemalloc
from pathlib import Path

import cloudpickle
import dask.array as da
import numpy as np
from common import print_table, seconds
from distributed import Client, LocalCluster
from scipy.linalg import subspace_angles
from threadpoolctl import threadpool_limits

from vanishing import VCA
from vanishing._blocks import ArrayRows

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
    """Notes each pass: its work, its time, and the bytes that a cluster would send out and back."""

    def __init__(self, X):
        super().__init__(X)
        self.passes = []

    def reduce(self, summarise, combine, *, width=0):
        start = time.perf_counter()
        summary = super().reduce(summarise, combine, width=width)
        elapsed = time.perf_counter() - start
        name = getattr(summarise, "func", summarise).__qualname__
        sizes = (len(cloudpickle.dumps(each)) for each in ((summarise, combine), summary))
        self.passes.append((name, elapsed, *sizes))
        return summary


def time_against_rows(path, n_rows):
    lines = []
    for count in [n_rows // 10, n_rows // 5, n_rows // 2, n_rows]:
        evict(path)
        rows = MeteredRows(np.load(path, mmap_mode="r")[:count])
        elapsed = seconds(lambda rows=rows: fit(rows))
        lines.append([f"{count:,}", f"{elapsed:.1f}", f"{elapsed / count * 1e9:.0f}"])
        del rows.X  # Pages that are still mapped cannot be evicted.
    print_table(["rows", "seconds", "ns per row"], lines)
    print()
    print_table(
        ["pass", "ns per row", "bytes to a worker", "bytes per summary"],
        [[name, f"{t / n_rows * 1e9:.0f}", out, back] for name, t, out, back in rows.passes],
    )
    print(f"\nOutside the passes: {elapsed - sum(each[1] for each in rows.passes):.2f} s.")


def traced_fit(path):
    tracemalloc.start()
    model = fit(np.load(path, mmap_mode="r"))
    print(f"Most memory allocated at once: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB.\n")
    tracemalloc.stop()
    return model


def partition(path, block_info):
    start, stop = block_info[None]["array-location"][0]
    return np.asarray(np.load(path, mmap_mode="r")[start:stop])


def time_against_workers(path, n_rows, expected):
    chunks = da.core.normalize_chunks((PARTITION_ROWS, -1), (n_rows, N_COLUMNS))
    X = da.map_blocks(partition, path, chunks=chunks, meta=np.empty((0, 0)))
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
        angle = subspace_angles(model.transform(probes), expected.transform(probes)).max()
        speed_up = times[0] / times[-1]
        lines.append(
            [n_workers, f"{times[-1]:.1f}", f"{speed_up:.2f}", f"{busy:.1f}", f"{angle:.0e}"]
        )
    print_table(["workers", "seconds", "speed-up", "their CPU seconds", "angle of spans"], lines)


def cpu_seconds(client):
    return sum(client.run(time.process_time).values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--folder", help="where to write the table, which is deleted afterwards")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder, threadpool_limits(1):
        path = str(Path(folder).resolve() / "table.npy")
        write_table(path, arguments.rows)
        time_against_rows(path, arguments.rows)
        time_against_workers(path, arguments.rows, traced_fit(path))


if __name__ == "__main__":
    main()
