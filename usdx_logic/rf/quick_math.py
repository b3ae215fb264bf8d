"""A logarithm and an exponential for kernels. Being plain arithmetic, they let a loop be vectorised."""

from usdx_logic.compute.language import multiply_add

DB_PER_DOUBLING = 3.010299957
_LEAST_DOUBLINGS = -24.0
_LEAST = 2.0**_LEAST_DOUBLINGS
_ROOT_TWO = 1.414213562


def quick_log2(x: float) -> float:
    """Within 1e-5. x is held between 2^-24 and 2^40."""
    x = min(max(1.0, x * (1.0 / _LEAST)), 1.8e19)
    whole = _LEAST_DOUBLINGS + 0.5
    # A binary search for the exponent, which leaves x between 1 and 2.
    whole = whole + 32.0 if x >= 4294967296.0 else whole
    x = x * (1.0 / 4294967296.0) if x >= 4294967296.0 else x
    for turn in range(5):
        doublings = 16 >> turn
        factor = float(1 << doublings)
        whole = whole + float(doublings) if x >= factor else whole
        x = x * (1.0 / factor) if x >= factor else x
    ratio = (x - _ROOT_TWO) / (x + _ROOT_TWO)
    square = ratio * ratio
    return multiply_add(ratio, multiply_add(square, multiply_add(square, 0.5894, 0.96179669), 2.88539008), whole)


def quick_decay(x: float) -> float:
    """exp(-x) for x of 0 or more, within 1e-6: the sixteenth power of a polynomial fitted to exp(-x / 16)."""
    y = min(x * 0.0625, 1.25)
    root = multiply_add(y, multiply_add(y, -0.0057948307, 0.0399838193), -0.1662400015)
    root = multiply_add(y, multiply_add(y, multiply_add(y, root, 0.4999600698), -0.9999989458), 1.0)
    for _squaring in range(4):
        root *= root
    return root
