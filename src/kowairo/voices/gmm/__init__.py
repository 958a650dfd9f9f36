"""Voices as Gaussian mixtures: the front end, the UBM, MAP, the paper's recipe and MCE."""
