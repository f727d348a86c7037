"""Bradley-Terry regression, from each of several starting points."""

import numpy as np

from llmrl.core.arrays import Floats

# The standard deviation of a score before any comparison, in log-odds.
PRIOR = 4.0


def fitted(features: Floats, shares: Floats, wins: Floats, anchors: Floats) -> Floats:
    """The likeliest weights near each anchor (Pearce et al., 2020).

    `features` has a row for each item. `shares` says, for each comparison, how much more of each
    item the first side holds. `wins` is 1 if that side won, 0 if it lost and 0.5 for a tie.
    Where the comparisons say nothing, the weights keep their anchors, and so disagree.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    if not len(wins):
        return anchors
    # Weights move only within the span of the items, which is far smaller than their own space.
    left, sizes, basis = np.linalg.svd(features, full_matrices=False)
    design = shares @ (left * sizes)

    def loss(shift: Floats, offset: Floats) -> tuple[float, Floats]:
        margins = offset + design @ shift
        surprise = (np.logaddexp(0, margins) - wins * margins).sum()
        slope = design.T @ (expit(margins) - wins) + shift / PRIOR**2
        return surprise + shift @ shift / (2 * PRIOR**2), slope

    shifts = [
        minimize(loss, np.zeros(len(sizes)), (offset,), "L-BFGS-B", jac=True, tol=1e-12).x
        for offset in anchors @ features.T @ shares.T
    ]
    weights: Floats = anchors + np.array(shifts) @ basis
    return weights
