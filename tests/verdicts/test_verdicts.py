import math
import random
from statistics import quantiles

import pytest
from hypothesis import given
from hypothesis import strategies as st
from invented import CASE, result, steady, timed
from scipy.stats import binom, norm

from layerlab.report.model.summary import detail
from layerlab.results.history import History
from layerlab.results.records import FAILING, Build, Machine
from layerlab.verdicts.findings import compare
from layerlab.verdicts.metrics import DEVICE_TIME
from layerlab.verdicts.model import Side
from layerlab.verdicts.series import CaseSeries
from layerlab.verdicts.statistics import (
    CONFIDENCE,
    LOOKS,
    SCREEN_SHARE,
    SMALLEST_SUSPECT,
    estimate,
    is_suspect,
    quantile,
)
from layerlab.worker.timing.stopping import reason_to_stop

US = 1e-6
TRIALS = 300


def only(old, new):
    (finding,) = compare(CASE, old, new)
    return finding


@pytest.mark.parametrize("status", FAILING)
def test_any_failing_status_is_a_break_or_a_fix(status):
    good, bad = steady("a", "pass"), steady("b", status)
    findings = only(good, bad), only(bad, good), only(bad, steady("c", status))
    assert [(f.verdict, f.is_regression) for f in findings] == [
        ("broke", True),
        ("fixed", False),
        ("still_failing", False),
    ]


def test_a_change_of_status_counts_only_once_both_sides_have_repeated():
    finding = only(timed("a", US), steady("b", "crash"))
    assert (finding.verdict, finding.need.purpose) == ("unclear", "repeat")


def test_flaky_is_a_regression_only_after_steady_passes():
    moody = Side("b", History(result("wrong"), [result(purpose="repeat")] * 3))
    assert (only(steady("a", "pass"), moody).verdict, only(steady("a", "pass"), moody).is_regression) == ("flaky", True)
    assert not only(moody, moody).is_regression and not only(moody, steady("c", "pass")).is_regression


def test_different_machines_are_never_compared():
    finding = only(timed("a", 100 * US), timed("b", 900 * US, machine=Machine(cpu="a CPU", gpu="a GPU", driver="2")))
    assert (finding.verdict, finding.compared, finding.need) == ("unclear", False, None)


def test_a_screening_alone_never_makes_a_timing_finding():
    finding = only(timed("a", 100 * US), timed("b", 900 * US))
    assert (finding.verdict, finding.need.purpose) == ("unclear", "round")
    assert only(timed("a", 100 * US, [100 * US] * 3), timed("b", 900 * US, [101 * US] * 3)).verdict == "same"


def test_a_change_must_be_large_in_ratio_and_in_time():
    assert only(timed("a", 100 * US), timed("b", 102 * US)).verdict == "same"
    assert only(timed("a", 4 * US), timed("b", 4.5 * US)).verdict == "same"
    slower = only(timed("a", 100 * US, [100 * US] * 3), timed("b", 110 * US, [110 * US] * 3))
    assert (slower.verdict, slower.change.ratio) == ("slower", pytest.approx(1.1))


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ({"disturbed": ["a neighbour"]}, "a neighbour"),
        ({"card": "B"}, "different cards"),
        ({"timer": "profiler"}, "timers"),
    ],
)
def test_flawed_rounds_give_unclear_never_slower(flaw, reason):
    finding = only(timed("a", 100 * US, [100 * US] * 3), timed("b", 250 * US, [250 * US] * 3, **flaw))
    assert (finding.verdict, finding.need) == ("unclear", None)
    assert reason in finding.reason


@pytest.mark.parametrize(("last", "verdict"), [(900, "slower"), (250, "unclear")])
def test_a_slowdown_that_every_disturbed_round_shows_plainly_counts(last, verdict):
    rounds = [one * US for one in (900, 2000, 700, 1500, 950, last)]
    busy = {"disturbed": ["a neighbour"]}
    assert only(timed("a", 100 * US, [100 * US] * 6, **busy), timed("b", 900 * US, rounds, **busy)).verdict == verdict


def test_sides_that_were_timed_in_different_ways_are_timed_again_in_one():
    assert only(timed("a", 100 * US), timed("b", 100 * US, timer="profiler")).need.by_profiler


def test_first_call_time_counts_only_from_cold_starts():
    def sides(cold):
        return (timed(name, US, [US] * 3, first_call_time=first, cold=cold) for name, first in (("a", 0.1), ("b", 1)))

    assert only(*sides(cold=False)).need.is_alone
    assert (only(*sides(cold=True)).verdict, only(*sides(cold=True)).metric) == ("slower", "first_call_time")


@pytest.mark.parametrize(("hinted", "is_followed_up"), [(0.1, False), (1, True)])
def test_first_calls_beside_other_workers_can_clear_a_case_but_never_convict_it(hinted, is_followed_up):
    old, new = (timed(name, US, [US] * 3, first_call_time=first, cold=True) for name, first in (("a", 0.1), ("b", 1)))
    for side, first in ((old, 0.1), (new, hinted)):
        for one in side.history.later:
            one.workers, one.first_call_time = 6, first
    found = only(old, new)
    assert found.verdict == ("unclear" if is_followed_up else "same") and bool(found.need) == is_followed_up


@pytest.mark.parametrize(
    ("samples", "is_suspect"), [([110, 220, 240], False), ([200, 220, 240], True), ([110, 500, 520], True)]
)
def test_host_time_is_followed_up_if_its_fastest_sample_grew_too_or_it_grew_a_lot(samples, is_suspect):
    old, new = (timed(name, US) for name in "ab")
    old.history.screen.timing.host_samples = [100e-6] * 3
    new.history.screen.timing.host_samples = [sample * 1e-6 for sample in samples]
    assert bool(only(old, new).need) == is_suspect


def test_a_ratio_to_almost_nothing_has_only_a_bound_for_its_interval():
    def shown(old, new):
        return detail(only(*(timed("s", US, [US] * 3, first_call_time=first, cold=True) for first in (old, new))))

    assert "5.00 ms → 1.00 s, about 200x (at least 50x, 3 rounds)" in shown(0.005 + US, 1 + US)
    assert "about 0.005x (at most 0.02x" in shown(1 + US, 0.005) and "1.00 s, 10.00x" in shown(0.1 + US, 1 + US)


def built(name, seconds=1.0, rounds=0):
    fields = {"phase": "build", "build": Build(passed=True, seconds=seconds), "cold": True}
    later = [result("skipped", purpose="round", round=str(n), **fields) for n in range(rounds)]
    return Side(
        name, History(result("skipped", **fields), [*later, *[result("skipped", purpose="repeat", **fields)] * 2])
    )


def test_a_build_alone_fixes_a_failed_build_but_not_a_failed_run():
    assert only(steady("a", "crash", phase="build"), built("b")).verdict == "fixed"
    finding = only(steady("a", "wrong", phase="check"), built("b"))
    assert (finding.verdict, finding.compared) == ("unclear", False)


def test_a_slower_build_is_confirmed_by_building_again():
    assert only(built("a"), built("b", 3)).need.is_alone
    finding = only(built("a", 1, rounds=3), built("b", 3, rounds=3))
    assert (finding.verdict, finding.metric) == ("slower", "build_time")


def settle(rng, slowdown, noise):
    """Adds noisy rounds until the finding asks for no more."""
    old, new = ([100 * US * factor * rng.lognormvariate(0, noise) for _ in range(20)] for factor in (1, slowdown))
    for rounds in range(20):
        finding = only(timed("a", old[0], old[1 : 1 + rounds]), timed("b", new[0], new[1 : 1 + rounds]))
        if not finding.need:
            return finding.verdict
    raise AssertionError("it never settled")


def most_by_chance(rate):
    """The count that TRIALS events of this probability exceed for only one seed in 1,000."""
    return binom.ppf(0.999, TRIALS, rate)


def miss_rate(slowdown, noise):
    """The chance that the screening falls short of its share of the threshold, or three rounds short of all of it."""
    limit, seen = math.log(DEVICE_TIME.factor["cuda"]), math.log(slowdown)
    return norm.cdf(SCREEN_SHARE * limit, seen, noise * 2**0.5) + norm.cdf(limit, seen, noise * (2 / LOOKS[0]) ** 0.5)


def test_noise_is_not_a_finding_and_a_ten_percent_slowdown_is():
    rng = random.Random(0)
    assert {settle(rng, 1, 0.02) for _ in range(TRIALS)} <= {"same", "unclear"}
    false_rate = len(LOOKS) * (1 - CONFIDENCE) / 2  # at each look, the interval may lie wholly above the true ratio
    assert [settle(rng, 1, 0.3) for _ in range(TRIALS)].count("slower") <= most_by_chance(false_rate)
    found = [settle(rng, 1.1, 0.01) for _ in range(TRIALS)].count("slower")
    assert TRIALS - found <= most_by_chance(miss_rate(1.1, 0.01))


def test_a_suspicion_that_rounds_do_not_bear_out_is_dropped_but_a_noisy_slowdown_is_not():
    rounds = [99 * US, 102 * US, 100 * US]
    assert only(timed("a", 100 * US, [100 * US] * 3), timed("b", 110 * US, rounds)).verdict == "same"
    rng = random.Random(1)
    assert [settle(rng, 1.1, 0.02) for _ in range(TRIALS)].count("same") <= most_by_chance(miss_rate(1.1, 0.02))


def scattered(ratio, count):
    """Rounds that lie 7% above and below the ratio in turn."""
    rounds = [100 * US * ratio * 1.07 ** (-1) ** number for number in range(count)]
    return only(timed("a", 100 * US, [100 * US] * count), timed("b", 110 * US, rounds))


def test_a_seeming_slowdown_on_a_gpu_gets_eight_more_rounds():
    assert all(scattered(1.11, count).need for count in range(10, 18))
    assert (scattered(1.11, 18).verdict, scattered(1.11, 18).change.rounds) == ("slower", 18)
    assert (scattered(1.06, 18).verdict, scattered(1.06, 18).need) == ("unclear", None)


@pytest.mark.parametrize("ratio", [0.9, 1.02])
def test_other_noisy_cases_stop_at_ten_rounds(ratio):
    assert (scattered(ratio, 10).verdict, scattered(ratio, 10).need) == ("unclear", None)


def case_series(letters):
    """A stack for each letter. `r` is wrong in 2 runs of 8, and `o` fails as rarely in another way."""
    statuses, rare = {"p": "pass", "x": "wrong", "s": "skipped"}, {"r": "wrong", "o": "timeout"}

    def side(name, letter):
        if letter in statuses:
            return steady(name, statuses[letter])
        repeats = [result(status, purpose="repeat") for status in [rare[letter]] + ["pass"] * 6]
        return Side(name, History(result(rare[letter]), repeats))

    return CaseSeries(CASE, [side(f"v{n}", letter) for n, letter in enumerate(letters)])


def test_a_series_gives_every_range():
    assert list(map(str, case_series("xpsxxppx").ranges)) == [
        "already failing in v0, fixed in v1",
        "works on v1, fails on v3; fixed in v5",
        "broke in v7; no newer release was tried",
    ]


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("xr", "already failing in v0; still failing in v1; no newer release was tried"),
        ("pxrrx", "broke in v1; still failing in v4; no newer release was tried"),
        ("pxsrp", "broke in v1, fixed in v4"),
        ("rxp", "broke in v1, fixed in v2"),
        ("pxo", "broke in v1, fixed in v2"),
    ],
)
def test_a_bug_that_has_only_become_rare_is_not_fixed(letters, expected):
    assert list(map(str, case_series(letters).ranges)) == [expected]


@given(st.text("px", min_size=1, max_size=10))
def test_ranges_cover_just_the_failing_stacks(letters):
    ranges = case_series(letters).ranges
    covered = [n for r in ranges for n in range(int(r.first_bad[1:]), int((r.fixed_in or f"v{len(letters)}")[1:]))]
    assert covered == [n for n, letter in enumerate(letters) if letter == "x"]


def test_times_are_compared_across_a_failing_stretch():
    before, after = timed("a", 100 * US, [100 * US] * 3), timed("c", 200 * US, [200 * US] * 3)
    findings = CaseSeries(CASE, [before, steady("b", "crash"), after]).findings
    assert [(f.old.stack, f.new.stack) for f in findings if f.verdict == "slower"] == [("a", "c")]


def test_sampling_stops_with_its_reason():
    noisy = [1.0, 2.0] * 10
    assert reason_to_stop([1.0] * 9, 0, 1) is None
    assert reason_to_stop([1.0] * 10, 0, 1) == "tight"
    assert reason_to_stop(noisy, 0.5, 1) is None
    assert reason_to_stop(noisy, 1, 1) == "budget"
    assert reason_to_stop(noisy * 5, 0, 1) == "limit"
    assert reason_to_stop([1.0, 2.0], 100, 1) is None


@given(st.lists(st.floats(1e-6, 1), min_size=2))
def test_quartiles_are_the_standard_librarys(samples):
    ours = [quantile(sorted(samples), share) for share in (0.25, 0.5, 0.75)]
    assert ours == pytest.approx(quantiles(samples, method="inclusive"))


@given(st.floats(0, 3), st.floats(0, SMALLEST_SUSPECT))
def test_the_shortcut_for_small_differences_passes_over_no_suspect(old, difference):
    assert not is_suspect(old, old + difference, error=1e-12, factor=1.0001, least=1)


@given(st.lists(st.tuples(st.floats(1e-3, 1), st.floats(1e-3, 1)), min_size=3, max_size=10))
def test_a_change_s_ratio_is_the_quotient_of_its_two_figures(rounds):
    change = estimate(rounds, 1e-6)
    assert change.new / change.old == pytest.approx(change.ratio)
