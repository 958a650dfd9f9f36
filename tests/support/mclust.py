"""R's mclust, as an oracle and for its tables."""

import subprocess

import numpy as np

MCLUST = "/usr/lib/R/site-library/mclust"  # Debian's r-cran-mclust


def in_r(code):
    """The lines that the code prints, each split into words."""
    script = f"suppressMessages(library(mclust)); options(digits=17); {code}"
    done = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True)
    return [line.split() for line in done.stdout.splitlines()]


def table_in_r(expression):
    return np.array(in_r(f"write.table({expression}, row.names=F, col.names=F)"), float)
