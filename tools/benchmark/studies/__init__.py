"""Measurements of ISAAC against itself or of the host's time, where the suites race it with its peers."""
