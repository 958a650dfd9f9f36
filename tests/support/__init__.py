"""Oracles and generated data that the tests share."""
