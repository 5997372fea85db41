//! The pace of one object's repairs, so that a tug of war with another controller cannot swamp the cluster.

use std::time::Duration;

use tokio::time::Instant;

/// So many in a row are made at once. Any more are a fight.
const BURST: u32 = 10;
/// The wait then doubles from a second up to this.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A repair that holds this long ends the row.
const CALM: Duration = Duration::from_secs(30);

pub(crate) struct Repairs {
    in_a_row: u32,
    last: Instant,
    is_undone: bool,
    pub(crate) rival: Option<String>,
}

impl Repairs {
    pub(crate) fn new(now: Instant) -> Self {
        Self { in_a_row: 0, last: now, is_undone: false, rival: None }
    }

    pub(crate) fn observe(&mut self, is_drifted: bool, now: Instant) {
        if !self.is_undone && now >= self.last + CALM {
            *self = Self::new(now);
        }
        self.is_undone = is_drifted;
    }

    pub(crate) fn count(&mut self, now: Instant) {
        (self.in_a_row, self.last, self.is_undone) = (self.in_a_row.saturating_add(1), now, false);
    }

    pub(crate) fn is_fight(&self) -> bool {
        self.in_a_row >= BURST
    }

    /// Whether the next repair would be part of a fight.
    pub(crate) fn wants_rival(&self) -> bool {
        self.in_a_row >= BURST - 1
    }

    pub(crate) fn next_at(&self) -> Instant {
        let wait = self.in_a_row.checked_sub(BURST).map(|over| Duration::from_secs(2u64.saturating_pow(over)));
        self.last + wait.unwrap_or_default().min(LONGEST_WAIT)
    }

    /// When a fight is over, if the last repair holds.
    pub(crate) fn calm_at(&self) -> Option<Instant> {
        self.is_fight().then(|| self.last + CALM)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_slows_down_for_as_long_as_it_lasts_and_is_forgotten_once_a_repair_holds() {
        let mut now = Instant::now();
        let mut repairs = Repairs::new(now);
        let waits = [(); 22].map(|()| {
            repairs.observe(true, now);
            let wait = repairs.next_at() - now;
            now += wait;
            repairs.observe(true, now);
            repairs.count(now);
            wait.as_secs()
        });
        assert_eq!(waits[9..], [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 300]);
        repairs.observe(false, now + CALM / 2);
        assert!(repairs.is_fight());
        repairs.observe(true, now + CALM);
        assert!(!repairs.is_fight());
    }
}
