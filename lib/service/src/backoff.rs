//! Delays between attempts.

use std::{sync::LazyLock, time::Duration};

use tokio::time::Instant;

/// A delay that doubles up to a ceiling. Each is drawn from the upper half of its span, so that a fleet that
/// lost the hub at one moment does not come back at one moment.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    ceiling: Duration,
    attempts: u32,
}

impl Backoff {
    pub const fn new(first: Duration, ceiling: Duration) -> Self {
        Self { first, ceiling, attempts: 0 }
    }

    pub fn next_delay(&mut self) -> Duration {
        let span = self.first.saturating_mul(2u32.saturating_pow(self.attempts)).min(self.ceiling);
        self.attempts = self.attempts.saturating_add(1);
        span.mul_f64(rand::random_range(0.5..=1.0))
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub fn reset(&mut self) {
        self.attempts = 0;
    }
}

/// When a quiet stream speaks next. It is up to an eighth early, so that streams which began at one moment do not all
/// speak at one moment for ever. And it falls on one of a few instants, since waking a thread costs as much as speaking.
pub fn next_beat(period: Duration) -> Instant {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    let due = ORIGIN.elapsed() + period.mul_f64(rand::random_range(0.9..=1.0));
    let past_tick = due.as_nanos().checked_rem((period / 40).as_nanos()).unwrap_or(0);
    *ORIGIN + due.saturating_sub(Duration::from_nanos_u128(past_tick))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn beats_are_spread_over_a_few_instants_and_never_late() {
        let (period, start) = (Duration::from_secs(40_000), Instant::now());
        let beats: BTreeSet<_> = (0..1000).map(|_| next_beat(period)).collect();
        assert!((4..=5).contains(&beats.len()), "{beats:?}");
        assert!(beats.iter().all(|beat| (start + period * 7 / 8..=Instant::now() + period).contains(beat)));
    }

    #[test]
    fn delays_grow_to_the_ceiling_and_differ() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
        let delays: Vec<_> = (0..100).map(|_| backoff.next_delay()).collect();
        assert!(delays[0] <= Duration::from_secs(1));
        assert!(delays[5..].iter().all(|delay| (15.0..=30.0).contains(&delay.as_secs_f64())));
        assert!(delays.iter().collect::<BTreeSet<_>>().len() > 90);
        backoff.reset();
        assert!(backoff.next_delay() <= Duration::from_secs(1));
    }
}
