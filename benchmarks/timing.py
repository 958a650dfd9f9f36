"""Clocks and tables."""

import os
import subprocess
import sys
import time
from pathlib import Path

KOWAIRO = [Path(sys.executable).with_name("kowairo")]

# A small go-between, since a child's peak memory starts from its parent's
_WATCHER = """
import resource, subprocess, sys
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
assert done.returncode in (0, 1) and b"Error" not in done.stderr, done.stderr[-2000:]
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def corpus(name):
    if "KOWAIRO_CORPORA" not in os.environ:
        sys.exit("This benchmark needs real speech: set KOWAIRO_CORPORA.")
    return Path(os.environ["KOWAIRO_CORPORA"], name).resolve()


def best_time(work, budget=1.5, most=5):
    """The least time that `work` takes, in as many runs as fit the budget, and its result."""
    times = []
    while sum(times) < budget and len(times) < most:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def run(*command, threads=None):
    """A whole process: its wall time, the CPU time of it and its children, and its output."""
    limit = {"OMP_NUM_THREADS": str(threads)} if threads else {}
    before, began = os.times(), time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, env=os.environ | limit)
    wall, after = time.perf_counter() - began, os.times()
    if done.returncode not in (0, 1) or b"Traceback" in done.stderr:
        sys.exit(done.stderr.decode())
    return wall, sum(after[2:4]) - sum(before[2:4]), done.stdout.decode()


def watched(*command, threads=None):
    """As `run`, with the most MB that one of its processes held in place of the output."""
    wall, cpu, output = run(sys.executable, "-c", _WATCHER, *command, threads=threads)
    return wall, cpu, int(output)


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells):
    texts = (
        f"{cell:.3g}"
        if isinstance(cell, float) and cell < 1000
        else f"{cell:,.0f}"
        if isinstance(cell, float | int)
        else cell
        for cell in cells
    )
    print("|", " | ".join(texts), "|", flush=True)
