"""Measuring: error rates, the papers' studies, and their reports."""
