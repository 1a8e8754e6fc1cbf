"""The control group, a share of threads with every saving off, and intervals to compare it by."""

import math

Z = 1.96  # standard errors on each side of a 95% interval


def share_interval(hits: int, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    middle = (hits + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return max(middle - half, 0), min(middle + half, 1)


def mean_interval(total: float, squares: float, count: int) -> tuple[float, float]:
    """The 95% interval for the mean of amounts, from their sum and the sum of their squares."""
    mean = total / count
    half = Z * math.sqrt(max(squares / count - mean**2, 0) / (count - 1))
    return max(mean - half, 0), mean + half
