//! Holding work to a rate.

use std::time::Duration;

use tokio::time::Instant;

/// Each piece of work costs some time, and work may run ahead of the clock by no more than the burst.
#[derive(Clone, Debug)]
pub struct Throttle {
    paid_until: Instant,
    burst: Duration,
}

impl Throttle {
    pub fn new(burst: Duration) -> Self {
        Self { paid_until: Instant::now(), burst }
    }

    pub fn charge(&mut self, cost: Duration, begun: Instant) {
        self.paid_until = self.paid_until.max(begun) + cost;
    }

    /// How long the next piece has to wait.
    pub fn wait(&self, now: Instant) -> Duration {
        self.paid_until.saturating_duration_since(now + self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_at_once_the_rest_at_the_rate_and_idleness_saves_up_nothing_more() {
        let (mut throttle, cost) = (Throttle::new(Duration::from_millis(100)), Duration::from_millis(10));
        let idle = Instant::now() + Duration::from_secs(3600);
        let mut now = idle;
        let starts = [(); 111].map(|()| {
            now += throttle.wait(now);
            throttle.charge(cost, now);
            (now - idle).as_millis()
        });
        assert_eq!([starts[10], starts[11], starts[110]], [0, 10, 1000]);
    }
}
