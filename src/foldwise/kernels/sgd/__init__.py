"""Stochastic gradient descent for four candidates at once, one in each lane of a vector register."""

from foldwise.kernels.sgd.epochs import N_SCALARS, SCALE, run_epoch, shuffling
from foldwise.kernels.sgd.lanes import LANE, LOSSES, SCHEDULES
from foldwise.kernels.sgd.quads import WIDTH

__all__ = ["LANE", "LOSSES", "N_SCALARS", "SCALE", "SCHEDULES", "WIDTH", "run_epoch", "shuffling"]
