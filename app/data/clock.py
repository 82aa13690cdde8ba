"""The clock that return times are measured on: time in which a user could have come back.

It runs faster in the platform's busy hours and averages 1 over a week. It stops while the whole
platform is implausibly silent, and for each user while their visit lasts.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from app import times
from app.arrays import Floats, Ints, distinct, offsets_of, owners_of
from app.data.visits import Visits, moments

LIVE_FOR = 7 * times.DAY  # a log with no event for longer stands still at its last
HOURS_A_WEEK, _WEEK = 168, 7 * times.DAY
SLOWEST_SPEED = 0.03
CLEAR_RHYTHM = 2.5  # variance between hours, over what chance gives
# An outage is this many times as long as the longer silences around it, and lasts at least 2 hours.
OUTAGE_FACTOR, SHORTEST_OUTAGE_DAYS, SILENCES_COMPARED = 10, 2 / 24, 200


@dataclass(frozen=True)
class Clock:
    speeds: Floats = field(default_factory=lambda: np.ones(HOURS_A_WEEK))  # from Thursday 00:00 UTC
    outages: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # starts and ends
    newest: int = 0  # the last visit that it has seen
    longest_silence: float = np.inf  # days; a longer one after `newest` is an outage
    visit_gap: int = -1  # negative if it runs on during visits

    @property
    def horizon(self) -> int:
        """Observation ends with the log's newest event, and never after the present."""
        return min(self.newest, times.now())

    def read(self, instants: Ints) -> Floats:  # days
        days = self.rhythm_days(instants)
        if len(self.outages):
            edges = self.rhythm_days(self.outages)
            lost = np.cumsum(edges[:, 1] - edges[:, 0])
            lost_by_edge = np.column_stack([np.append(0, lost[:-1]), lost])
            days -= np.interp(days, edges.ravel(), lost_by_edge.ravel())
        return days

    def rhythm_days(self, instants: Ints) -> Floats:
        hour = instants // times.HOUR % HOURS_A_WEEK
        into_week = instants % times.HOUR / times.HOUR * self.speeds[hour]
        into_week += (np.cumsum(self.speeds) - self.speeds)[hour]
        return into_week / 24 + instants // _WEEK * 7

    def extended(self, visit_starts: Ints) -> "Clock":
        """The clock after later visits, with any outage between them."""
        later = distinct(np.append(visit_starts[visit_starts > self.newest], self.newest))
        silent = np.diff(self.rhythm_days(later)) > self.longest_silence
        outages = np.concatenate([self.outages, _between(later, silent)])
        return replace(self, outages=outages, newest=int(later[-1]))

    def user_times(self, visits: Visits, horizon: int) -> tuple[Floats, Floats]:
        """On each user's own clock: visit times and horizons."""
        starts = self.read(visits.starts)
        firsts = visits.offsets[:-1]
        lasts = visits.offsets[1:] - 1
        end = self.read(np.array([horizon]))
        if self.visit_gap < 0:
            return starts, np.maximum(starts[lasts], end)
        users = owners_of(visits.offsets)
        free_at = self.read(visits.ends + self.visit_gap * ~visits.posted)
        free_at = np.maximum.accumulate(moments(users, free_at)).imag
        waits = (starts - np.roll(free_at, 1)).clip(min=0)
        waits[firsts] = 0
        elapsed = np.cumsum(waits)
        user_days = elapsed + (starts[firsts] - elapsed[firsts])[users]
        horizons = user_days[lasts] + (end - free_at[lasts]).clip(min=0)
        return user_days, horizons


def learn_clock(visits: Visits, gap: int) -> Clock:
    # Every event counts as a sign of life, but only the start of a visit says when people come.
    active = (
        distinct(np.concatenate([visits.starts, visits.item_times]) // times.SECOND) * times.SECOND
    )
    if len(active) < 2:
        return Clock(newest=visits.newest, longest_silence=30.0, visit_gap=gap)
    starts = np.sort(visits.starts)
    # Quiet nights and weekends are rhythm, so only longer outages are found before it is known.
    rough = _with_outages(Clock(visit_gap=gap), starts, active, shortest=3.0)
    clock = replace(rough, speeds=_weekly_speeds(starts, rough), newest=visits.newest)
    return _with_outages(clock, starts, active, SHORTEST_OUTAGE_DAYS)


def _between(instants: Ints, chosen: np.ndarray) -> Ints:
    """The chosen silences, less a moment at each end so that the visits around them stay apart."""
    spans = np.column_stack([instants[:-1][chosen], instants[1:][chosen]])
    return spans + np.array([times.HOUR // 2, -times.HOUR // 2]) * (np.diff(spans) > times.HOUR)


def _with_outages(clock: Clock, starts: Ints, active: Ints, shortest: float) -> Clock:
    starts = distinct(starts)
    if len(starts) < 3:
        return replace(clock, longest_silence=30.0)
    since, limits = _longest_usual_silences(clock, starts)
    limits, silences = limits.clip(min=shortest), np.diff(clock.rhythm_days(active))
    long = np.flatnonzero(silences > shortest)
    blocks = (np.searchsorted(since, active[long], "right") - 1).clip(min=0)
    silent = long[silences[long] > limits[blocks]]
    return replace(clock, outages=_between(active, silent), longest_silence=float(limits[-1]))


def _longest_usual_silences(clock: Clock, starts: Ints) -> tuple[Ints, Floats]:
    """For each block of visits: when it begins, and the days past which silence is an outage."""
    silences = np.diff(clock.rhythm_days(starts))
    blocks = np.array_split(silences, max(len(silences) // SILENCES_COMPARED, 1))
    longer = np.array([np.sort(block)[int(0.9 * (len(block) - 1))] for block in blocks])
    # A handful of silences says little about how long one can be.
    factor = OUTAGE_FACTOR * (1 + 20 / len(silences))
    firsts = offsets_of(np.array(list(map(len, blocks))))[:-1]
    return starts[firsts], factor * np.maximum(longer, np.append(0, longer[:-1]))


def _weekly_speeds(starts: Ints, flat: Clock) -> Floats:
    """A daily shape, and then each day's departure from it in blocks of four hours."""
    edges = distinct(starts // _WEEK)[:, None] * _WEEK + np.arange(HOURS_A_WEEK + 1) * times.HOUR
    counts = np.diff(np.searchsorted(starts, edges))  # (weeks, hours)
    open_for = np.diff(flat.read(edges.clip(starts[0], starts[-1]))).clip(min=0)

    speeds = np.tile(_shape(counts.reshape(-1, 24), open_for.reshape(-1, 24)), 7)
    by_block = (part.reshape(len(edges), -1, 4).sum(axis=2) for part in (counts, open_for * speeds))
    speeds = (speeds * np.repeat(_shape(*by_block), 4)).clip(min=SLOWEST_SPEED)
    return speeds / speeds.mean()


def _shape(counts: Ints, exposure: Floats) -> Floats:  # both (cycles, bins)
    """How busy each bin is against its exposure, or all ones if the cycles do not agree."""
    totals = counts.sum(axis=1, keepdims=True)
    expected = totals * exposure / np.maximum(exposure.sum(axis=1, keepdims=True), 1e-12)
    n_cycles, due = np.count_nonzero(totals), np.maximum(expected.sum(axis=0), 1e-9)
    if n_cycles < 3:
        return np.ones(counts.shape[1])
    ratios = np.where(due > 1e-6, counts.sum(axis=0) / due, 1)
    # Visits come in bursts, so the noise is measured between cycles; Poisson's is the least.
    scatter = ((counts - ratios * expected) ** 2).sum(axis=0) * n_cycles / (n_cycles - 1)
    noise = np.maximum(scatter, due) / due**2
    signal, typical_noise = np.average([(ratios - 1) ** 2, noise], axis=1, weights=due)
    if signal < CLEAR_RHYTHM * typical_noise:
        return np.ones(counts.shape[1])
    return 1 + (ratios - 1) * (signal - typical_noise) / (signal - typical_noise + noise)


def present(newest_event: int, now: int) -> int:
    """The moment that models count from. With no event, `newest_event` is 0."""
    return now if newest_event == 0 or now - newest_event < LIVE_FOR else newest_event
