"""Stochastic gradient descent for four candidates at once, one in each lane of a vector register."""

from foldwise.families.linear_model.kernels.epochs import N_SCALARS, SCALE, run_epoch, shuffling
from foldwise.families.linear_model.kernels.lanes import LANE, LOSSES, SCHEDULES
from foldwise.families.linear_model.kernels.quads import WIDTH

__all__ = ["LANE", "LOSSES", "N_SCALARS", "SCALE", "SCHEDULES", "WIDTH", "run_epoch", "shuffling"]
