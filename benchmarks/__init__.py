"""Kowairo beside its peers, on this machine. Run `python -m benchmarks --help`."""
