import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import det_curve

from kowairo.evaluation.metrics import Detection, sign_test
from kowairo.records.rates import Rate


@pytest.mark.parametrize("errors", [0, 7, 40])
def test_one_group_gives_the_interval_of_wilson(errors):
    rate = Rate.of(np.arange(40) < errors, np.zeros(40))
    assert (rate.low, rate.high) == pytest.approx(
        binomtest(errors, 40).proportion_ci(method="wilson"), abs=1e-6
    )


def test_the_interval_covers_the_truth_when_errors_come_by_speaker(rng):
    speakers = np.arange(40).repeat(30)
    rates = [Rate.of(rng.random(1200) < rng.beta(1, 4, 40)[speakers], speakers) for _ in range(400)]
    assert 0.92 < np.mean([rate.low < 0.2 < rate.high for rate in rates]) < 0.98


def test_detection_by_hand():
    curve = Detection.of(np.array([1.0, 3, 4, 5]), np.array([-1.0, 0, 0.5, 2]))
    assert (curve.equal_error, curve.least_cost) == (0.25, 0.25)


def test_detection_agrees_with_scikit_learn(rng):
    targets, others = rng.normal(2, 1, 300).round(1), rng.normal(0, 1, 900).round(1)
    accepts, misses, _ = det_curve(np.arange(1200) < 300, np.r_[targets, others])
    curve = Detection.of(targets, others)
    assert curve.least_cost == pytest.approx((misses + 99 * accepts).min())
    assert curve.equal_error == pytest.approx(np.maximum(accepts, misses).min(), abs=0.02)


def test_the_sign_test_is_the_binomial_one():
    first, second = np.array([1] * 12 + [0] * 3 + [1] * 5), np.array([0] * 12 + [1] * 3 + [1] * 5)
    assert sign_test(first, second) == pytest.approx(binomtest(3, 15).pvalue)
    assert sign_test(first, first) == 1
