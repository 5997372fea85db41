//! What a controller has yet to look at.
//!
//! A fleet makes far more news than people do, so there are two lanes. What a person changed goes first. The rest takes
//! turns, on at most half a core, which leaves the gateway its share and lets news pile up into fewer passes. An object
//! waits once however often it is posted, so the queue is never longer than there are objects.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    future::poll_fn,
    pin::pin,
    sync::LazyLock,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use crate::{
    Key, Throttle,
    metrics::{self, IntGauge, IntGaugeVec},
};

/// Routine passes rest only once they have been busy for about this long.
const BURST: Duration = Duration::from_millis(50);
/// The routine lane gets one turn in this many while both have some waiting, so that edits cannot hold up a failover.
const ROUTINE_TURN: u64 = 4;
/// News that never lets up gets its pass after this many times the lull that was waited for.
const PATIENCE: u32 = 50;

static DEPTH: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    metrics::gauges(&metrics::own("queue_depth"), "Objects that wait for a pass, or are in one.", &["kind"])
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Urgent,
    Routine,
}

pub struct Queue {
    /// For metrics and logs.
    pub(crate) kind: &'static str,
    state: Mutex<State>,
    changed: Notify,
    depth: IntGauge,
}

struct State {
    /// Each one's lane, and its ticket there.
    waiting: HashMap<Key, (Lane, u64)>,
    /// By ticket: those that wait and are not in a pass.
    lanes: [BTreeMap<u64, Key>; 2],
    running: HashSet<Key>,
    gathering: HashMap<Key, Gathering>,
    alarms: BTreeSet<(Instant, Key)>,
    alarm_of: HashMap<Key, Instant>,
    tickets: u64,
    turns: u64,
    routine: Throttle,
    /// How many of the next routine passes are not charged.
    allowance: usize,
}

/// News that is not posted yet, as more may follow.
struct Gathering {
    until: Instant,
    at_the_latest: Instant,
}

impl Queue {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, state: Mutex::new(State::new()), changed: Notify::new(), depth: DEPTH.with_label_values(&[kind]) }
    }

    /// Whether any urgent pass has yet to begin.
    pub fn is_behind(&self) -> bool {
        !self.state.lock().lanes[Lane::Urgent as usize].is_empty()
    }

    pub fn post(&self, lane: Lane, keys: impl IntoIterator<Item = Key>) {
        for key in keys {
            if self.edit(|state| state.post(lane, key)) {
                self.changed.notify_one();
            }
        }
    }

    /// Posts a routine pass once there has been a `lull` in these calls, so that a flood of news costs few passes.
    pub fn gather(&self, key: Key, lull: Duration) {
        if self.edit(|state| state.gather(key, lull, Instant::now())) {
            self.changed.notify_one();
        }
    }

    /// Posts routine passes that do not rest. There is one for each object, so resting would make for none fewer.
    pub fn catch_up(&self, keys: impl IntoIterator<Item = Key>) {
        self.post(Lane::Routine, keys);
        self.edit(|state| state.allowance = state.waiting.len());
    }

    /// Waits for an object's turn. It gets no other until [`Self::done`]. There is one caller at a time.
    pub(crate) async fn next(&self) -> (Lane, Key) {
        loop {
            match self.edit(|state| state.next(Instant::now())) {
                Ok(turn) => return turn,
                Err(wait) => drop(timeout(wait, self.changed.notified()).await),
            }
        }
    }

    /// Runs a pass, and charges a routine one twice the time for which it kept a thread busy.
    pub async fn meter<T>(&self, lane: Lane, pass: impl Future<Output = T>) -> T {
        let (mut pass, is_charged) = (pin!(pass), self.state.lock().begin(lane));
        let metered = poll_fn(|context| {
            let begun = Instant::now();
            let progress = pass.as_mut().poll(context);
            if is_charged {
                self.state.lock().routine.charge(begun.elapsed() * 2, begun);
            }
            progress
        });
        metered.await
    }

    /// `again` is when to look again, if nothing is posted before then.
    pub(crate) fn done(&self, key: Key, again: Option<Duration>) {
        self.edit(|state| state.done(key, again.and_then(|again| Instant::now().checked_add(again))));
        self.changed.notify_one();
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = edit(&mut state);
        let depth = state.gathering.len() + state.waiting.len() + state.running.len();
        self.depth.set(depth.try_into().unwrap_or(i64::MAX));
        outcome
    }
}

impl State {
    fn new() -> Self {
        Self {
            waiting: HashMap::new(),
            lanes: Default::default(),
            running: HashSet::new(),
            gathering: HashMap::new(),
            alarms: BTreeSet::new(),
            alarm_of: HashMap::new(),
            tickets: 0,
            turns: 0,
            routine: Throttle::new(BURST),
            allowance: 0,
        }
    }

    /// Says whether that changed anything.
    fn post(&mut self, lane: Lane, key: Key) -> bool {
        match self.waiting.get(&key) {
            Some((present, _)) if *present <= lane => return false,
            Some((present, ticket)) => drop(self.lanes[*present as usize].remove(ticket)),
            None => {}
        }
        self.gathering.remove(&key);
        self.tickets += 1;
        if !self.running.contains(&key) {
            self.lanes[lane as usize].insert(self.tickets, key.clone());
        }
        self.waiting.insert(key, (lane, self.tickets));
        true
    }

    /// Says whether it is the first news to be gathered.
    fn gather(&mut self, key: Key, lull: Duration, now: Instant) -> bool {
        if let Some(gathering) = self.gathering.get_mut(&key) {
            gathering.until = gathering.at_the_latest.min(now + lull);
            return false;
        }
        let is_first = !self.waiting.contains_key(&key);
        if is_first {
            self.gathering.insert(key, Gathering { until: now + lull, at_the_latest: now + lull * PATIENCE });
        }
        is_first
    }

    /// Whose turn it is, or how long it will be nobody's.
    fn next(&mut self, now: Instant) -> Result<(Lane, Key), Duration> {
        while self.alarms.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, key)) = self.alarms.pop_first()
        {
            self.alarm_of.remove(&key);
            self.post(Lane::Routine, key);
        }
        for (key, _) in Vec::from_iter(self.gathering.extract_if(|_, gathering| gathering.until <= now)) {
            self.post(Lane::Routine, key);
        }
        let rest = (!self.lanes[Lane::Routine as usize].is_empty()).then(|| self.routine.wait(now));
        let is_routines_turn =
            self.lanes[Lane::Urgent as usize].is_empty() || self.turns % ROUTINE_TURN == ROUTINE_TURN - 1;
        let lane = if is_routines_turn && rest == Some(Duration::ZERO) { Lane::Routine } else { Lane::Urgent };
        let Some((_, key)) = self.lanes[lane as usize].pop_first() else {
            let alarm = self.alarms.first().map(|(at, _)| *at - now);
            let lulls = self.gathering.values().map(|gathering| gathering.until - now);
            return Err(rest.into_iter().chain(alarm).chain(lulls).min().unwrap_or(Duration::MAX));
        };
        self.turns += 1;
        self.waiting.remove(&key);
        if let Some(at) = self.alarm_of.remove(&key) {
            self.alarms.remove(&(at, key.clone()));
        }
        self.running.insert(key.clone());
        Ok((lane, key))
    }

    /// Says whether the pass is to be charged.
    fn begin(&mut self, lane: Lane) -> bool {
        if lane == Lane::Urgent {
            return false;
        }
        let is_free = self.allowance > 0;
        self.allowance -= usize::from(is_free);
        !is_free
    }

    fn done(&mut self, key: Key, again: Option<Instant>) {
        self.running.remove(&key);
        if let Some((lane, ticket)) = self.waiting.get(&key) {
            self.lanes[*lane as usize].insert(*ticket, key);
        } else if let Some(at) = again {
            self.alarm_of.insert(key.clone(), at);
            self.alarms.insert((at, key));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn post(state: &mut State, lane: Lane, names: &str) {
        for name in names.split(' ') {
            state.post(lane, Key::global(name));
        }
    }

    fn turns(state: &mut State, now: Instant) -> String {
        std::iter::from_fn(|| state.next(now).ok()).map(|(_, key)| key.name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_edit_goes_before_the_fleets_news_and_does_not_starve_it() {
        let mut state = State::new();
        post(&mut state, Lane::Routine, "x y z x y z");
        post(&mut state, Lane::Urgent, "a z b c d a");
        post(&mut state, Lane::Routine, "a");
        assert_eq!(turns(&mut state, Instant::now()), "a z b x c d y");
    }

    #[test]
    fn news_during_a_pass_brings_one_more_after_it() {
        let (mut state, now) = (State::new(), Instant::now());
        post(&mut state, Lane::Routine, "a");
        assert_eq!(turns(&mut state, now), "a");
        post(&mut state, Lane::Routine, "a a");
        post(&mut state, Lane::Urgent, "a");
        assert_eq!(turns(&mut state, now), "");
        state.done(Key::global("a"), None);
        assert_eq!(state.next(now), Ok((Lane::Urgent, Key::global("a"))));
        state.done(Key::global("a"), None);
        assert_eq!(state.next(now), Err(Duration::MAX));
    }

    #[test]
    fn gathered_news_gets_one_pass_when_it_lets_up_or_patience_ends_or_a_pass_comes_anyway() {
        let (mut state, start) = (State::new(), Instant::now());
        let mut passes = |news: std::ops::Range<u32>, until: u32| {
            let is_pass = |second: &u32| {
                let now = start + SECOND * *second;
                if news.contains(second) {
                    state.gather(Key::global("a"), SECOND * 2, now);
                }
                state.next(now).map(|(_, key)| state.done(key, None)).is_ok()
            };
            Vec::from_iter((news.start..until).filter(is_pass))
        };
        assert_eq!(passes(0..10, 100), [11]);
        assert_eq!(passes(100..250, 400), [200, 251]);

        let now = start + SECOND * 400;
        state.gather(Key::global("a"), SECOND, now);
        assert_eq!(state.next(now), Err(SECOND));
        post(&mut state, Lane::Urgent, "a");
        state.gather(Key::global("a"), SECOND, now);
        assert_eq!(turns(&mut state, now), "a");
        state.done(Key::global("a"), None);
        assert_eq!(state.next(now), Err(Duration::MAX));
    }

    #[test]
    fn only_routine_passes_rest_after_a_costly_one() {
        let (mut state, now) = (State::new(), Instant::now());
        state.routine.charge(SECOND + BURST, now);
        post(&mut state, Lane::Routine, "x");
        post(&mut state, Lane::Urgent, "a b c d e");
        assert_eq!(turns(&mut state, now), "a b c d e");
        assert_eq!(state.next(now), Err(SECOND));
        assert_eq!(turns(&mut state, now + SECOND), "x");
    }

    #[test]
    fn catching_up_is_free_for_one_routine_pass_of_each_object() {
        let queue = Queue::new("Test");
        queue.catch_up(["x", "y"].map(Key::global));
        let lanes = [Lane::Routine, Lane::Urgent, Lane::Routine, Lane::Routine, Lane::Urgent];
        assert_eq!(lanes.map(|lane| queue.state.lock().begin(lane)), [false, false, false, true, false]);
    }

    #[test]
    fn an_alarm_rings_once_unless_a_pass_comes_first() {
        let (mut state, now) = (State::new(), Instant::now());
        ["a", "b"].into_iter().for_each(|name| state.done(Key::global(name), Some(now + SECOND)));
        assert_eq!(state.next(now), Err(SECOND));
        post(&mut state, Lane::Urgent, "b");
        assert_eq!(turns(&mut state, now), "b");
        state.done(Key::global("b"), None);
        assert_eq!(turns(&mut state, now + SECOND), "a");
        assert!(state.alarms.is_empty() && state.alarm_of.is_empty() && state.waiting.is_empty());
    }
}
