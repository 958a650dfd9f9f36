"""Running the command line as a process of its own."""

import os
import subprocess
import sys

from support.commands import Run

# It says when it has loaded, so that a fault can be timed to fall within the work.
_LOADED = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
{before}
import kowairo.cli, {module}
print("loaded", file=sys.stderr, flush=True)
kowairo.cli.main()
"""


def start(*arguments, module="kowairo.library.speaker_library", before="", **options):
    """`before` is Python, to run first."""
    code = _LOADED.format(before=before, module=module)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    command = [sys.executable, "-c", code, *map(str, arguments)]
    process = subprocess.Popen(command, start_new_session=True, **pipes)
    assert process.stderr.readline() == "loaded\n", process.stderr.read()
    return process


def finish(process, seconds=120):
    try:
        out, err = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, 9)
        raise
    assert "Traceback" not in err, err
    assert "Exception ignored" not in err, err
    return Run(process.returncode, out, err)


def limit(name, value):
    """For `before`."""
    return f"import resource; resource.setrlimit(resource.RLIMIT_{name}, ({value}, {value}))"
