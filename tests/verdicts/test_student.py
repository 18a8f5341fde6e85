import math

import pytest
from scipy.special import stdtrit

from layerlab.verdicts.student import t_quantile

# As printed in tables of t. The probability 0.9975 is that of the lab's intervals.
TABLE = {
    0.975: {1: 12.706, 2: 4.303, 3: 3.182, 5: 2.571, 10: 2.228, 30: 2.042, 120: 1.980},
    0.9975: {2: 14.089, 3: 7.453, 4: 5.598, 7: 4.029, 15: 3.286, 30: 3.030},
}


def test_quantiles_are_those_of_the_tables():
    assert {p: {degrees: round(t_quantile(degrees, p), 3) for degrees in row} for p, row in TABLE.items()} == TABLE


@pytest.mark.parametrize("p", [0.0025, 0.3, 0.5, 0.9, 0.975, 0.9975, 0.9999])
def test_quantiles_agree_with_the_closed_forms_and_with_scipy_to_eleven_digits(p):
    expected = {degrees: stdtrit(degrees, p) for degrees in (*range(3, 41), 100, 1001)}
    expected |= {1: math.tan(math.pi * (p - 0.5)), 2: (2 * p - 1) / math.sqrt(2 * p * (1 - p))}
    assert {degrees: t_quantile(degrees, p) for degrees in expected} == pytest.approx(expected, rel=1e-11, abs=1e-15)
