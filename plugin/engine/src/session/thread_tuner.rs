//! Chooses whether a session's short runs use its threads.
//!
//! What sharing a small layer costs depends on which cores the threads have, and on a virtual machine that changes from
//! second to second. So a session tries the other way now and then, and keeps the faster. Its answers are the same.

use std::time::Duration;

/// Longer runs always gain from threads.
const SHORT_RUN: Duration = Duration::from_millis(1);
/// The runs that are timed for each way. The first of them also wakes a thread, or warms a cache.
const TRIAL_RUNS: u32 = 3;
/// The runs between trials double from the first to the second, for as long as the other way loses clearly.
const PAUSES: [u32; 2] = [16, 1024];

pub(crate) struct ThreadTuner {
    /// Of the next run.
    is_shared: bool,
    /// The runs before the next change of `is_shared`, or before the end of a trial.
    left: u32,
    fastest: Duration,
    /// During a trial, the time to beat.
    rival: Option<Duration>,
    pause: u32,
}

impl Default for ThreadTuner {
    fn default() -> Self {
        Self { is_shared: true, left: PAUSES[0], fastest: Duration::MAX, rival: None, pause: PAUSES[0] }
    }
}

impl ThreadTuner {
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn record(&mut self, run: Duration) {
        if !self.is_shared && run > 2 * SHORT_RUN {
            *self = Self::default();
            return;
        }
        self.left -= 1;
        if self.left < TRIAL_RUNS {
            self.fastest = self.fastest.min(run);
        }
        if self.left > 0 {
            return;
        }
        let fastest = std::mem::replace(&mut self.fastest, Duration::MAX);
        (self.is_shared, self.left) = match self.rival.take() {
            Some(rival) => {
                let lost_clearly = fastest > rival + rival / 4;
                self.pause = if lost_clearly { PAUSES[1].min(2 * self.pause) } else { PAUSES[0] };
                (self.is_shared == (fastest < rival), self.pause)
            }
            None if fastest > SHORT_RUN && self.is_shared => (true, self.pause),
            None => {
                self.rival = Some(fastest);
                (!self.is_shared, TRIAL_RUNS)
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a thousand runs are shared, if they take these microseconds alone and shared.
    fn shared_runs(tuner: &mut ThreadTuner, micros: [u64; 2]) -> usize {
        let run = |_: &u32| {
            let is_shared = tuner.is_shared();
            tuner.record(Duration::from_micros(micros[usize::from(is_shared)]));
            is_shared
        };
        (0..1000).filter(run).count()
    }

    #[test]
    fn the_faster_way_takes_over_and_the_slower_is_seldom_tried() {
        let tuner = &mut ThreadTuner::default();
        assert!(shared_runs(tuner, [300, 200]) > 980);
        shared_runs(tuner, [200, 300]);
        assert!(shared_runs(tuner, [200, 300]) < 20);
    }

    #[test]
    fn long_runs_are_all_shared() {
        let tuner = &mut ThreadTuner::default();
        assert_eq!(shared_runs(tuner, [1100, 1200]), 1000);
        shared_runs(tuner, [200, 300]);
        assert!(shared_runs(tuner, [9000, 5000]) >= 999);
    }
}
