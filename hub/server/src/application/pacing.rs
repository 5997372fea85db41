//! When a status that has changed is written. However many clusters have news, it costs few writes.

use std::time::Duration;

use tokio::time::Instant;

/// A change that is through within this time is never shown as under way.
const SETTLE: Duration = Duration::from_millis(500);
/// The time between two writes of details starts at the first, and doubles toward the second while there are more.
const GAPS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(8)];
/// And it is at least this much for each Delivery, so that writing them all keeps no API server busy.
const GAP_PER_SLICE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum News {
    /// It cannot wait, as when it has become ready or stalled.
    Outcome,
    /// A condition has turned, and the application is on its way.
    UnderWay,
    /// Only counts and words differ.
    Details,
}

#[derive(Debug, Default)]
pub(super) struct Pacing {
    /// Since when there has been news that is not written.
    unwritten_since: Option<Instant>,
    /// When the last write was, and the gap that follows it.
    written: Option<(Instant, Duration)>,
}

impl Pacing {
    /// When to write news that a pass which began at `seen` has found.
    pub(super) fn due(&mut self, news: News, seen: Instant, slices: usize) -> Instant {
        let settled = *self.unwritten_since.get_or_insert(seen) + SETTLE;
        let least = GAP_PER_SLICE.saturating_mul(slices.try_into().unwrap_or(u32::MAX));
        match (news, self.written) {
            (News::Outcome, _) => seen,
            (News::Details, Some((at, gap))) => settled.max(at + gap.max(least)),
            _ => settled,
        }
    }

    pub(super) fn wrote(&mut self, news: News, now: Instant) {
        let gap = match self.written.zip(self.unwritten_since.take()) {
            Some(((at, gap), since)) if news == News::Details && since < at + gap => (gap * 2).min(GAPS[1]),
            _ => GAPS[0],
        };
        self.written = Some((now, gap));
    }

    /// What is stored is right again.
    pub(super) fn caught_up(&mut self) {
        self.unwritten_since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds at which each is written, where each comes as soon as the one before it is.
    fn writes(pacing: &mut Pacing, start: Instant, slices: usize, news: &[News]) -> Vec<u128> {
        let mut now = start;
        let write = |news: &News| {
            now = pacing.due(*news, now, slices);
            pacing.wrote(*news, now);
            (now - start).as_millis()
        };
        news.iter().map(write).collect()
    }

    #[test]
    fn details_come_ever_more_slowly_and_an_outcome_at_once() {
        use News::*;
        let (mut pacing, start) = (Pacing::default(), Instant::now());
        let story = [UnderWay, Details, Details, Details, Details, Outcome];
        assert_eq!(writes(&mut pacing, start, 1, &story), [500, 2500, 6500, 14_500, 22_500, 22_500]);
        assert_eq!(writes(&mut pacing, start + Duration::from_secs(60), 1, &[Details; 2]), [500, 2500]);
        assert_eq!(writes(&mut Pacing::default(), start, 200, &story[..3]), [500, 100_500, 200_500]);
    }

    #[test]
    fn more_news_does_not_put_a_write_off_and_news_that_passes_needs_none() {
        let (mut pacing, start) = (Pacing::default(), Instant::now());
        assert_eq!(pacing.due(News::UnderWay, start, 1), start + SETTLE);
        assert_eq!(pacing.due(News::UnderWay, start + SETTLE / 2, 1), start + SETTLE);
        pacing.caught_up();
        assert_eq!(pacing.due(News::UnderWay, start + SETTLE, 1), start + SETTLE * 2);
    }
}
