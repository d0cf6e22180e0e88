"""Compiled code that the kernels of several boosters use."""
