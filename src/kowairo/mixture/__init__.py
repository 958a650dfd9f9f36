"""Mixtures of Gaussians and of factor analyzers: model, statistics, update.

Import the modules by name. `estep` and those that use it load Numba, which the rest avoid.
"""
