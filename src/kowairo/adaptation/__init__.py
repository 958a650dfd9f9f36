"""Adapting an acoustic model to a speaker: align, take statistics, update.

The mathematics works on `model.AcousticModel`. Only `sphinx` and `htk` know of files.
"""
