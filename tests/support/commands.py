"""Running the command line in this process."""

import contextlib
import io
import json
from typing import NamedTuple

from kowairo.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


def kowairo(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as done:
            return Run(done.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")
