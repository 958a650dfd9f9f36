"""Prints the seconds that torchgmm takes to start and run 20 iterations.

    PEERS/bin/python -m benchmarks.torchgmm_fit ROWS.npy COMPONENTS diag|full DEVICE

It runs in the peers' environment, since torchgmm needs a Python before 3.14.
"""

import logging
import sys
from functools import partial

import numpy as np
import torch
from torchgmm.bayes import GaussianMixture

from benchmarks.timing import best_time

logging.disable(logging.WARNING)
file, m, kind, device = sys.argv[1:]
X = torch.tensor(np.load(file), device=device)
trainer = {"max_epochs": 20, "enable_progress_bar": False, "accelerator": X.device.type}
peer = GaussianMixture(
    int(m), covariance_type=kind, convergence_tolerance=0, trainer_params=trainer
)
GaussianMixture(2, trainer_params=trainer).fit(X[:1000])  # its first fit loads more
try:
    print(best_time(partial(peer.fit, X))[0])
except RuntimeError:  # a singular covariance
    print("inf")
