//! Delays between attempts.

use std::time::Duration;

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

/// Up to a tenth less, so that streams which began at one moment do not all speak at one moment for ever.
pub fn jitter(period: Duration) -> Duration {
    period.mul_f64(rand::random_range(0.9..=1.0))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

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
