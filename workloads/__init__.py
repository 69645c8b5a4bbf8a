"""Ops and their inputs, which the benchmark times and the tests check."""
