//! The search itself: it fixes the windows, and then takes or refuses the best cluster that is left, again and again.

use std::ops::RangeInclusive;

use super::{Item, Worth, model::Model};

/// What a set must reach.
#[derive(Clone, Debug)]
pub(super) struct Aim {
    pub(super) count: RangeInclusive<usize>,
    pub(super) cover: usize,
    pub(super) unmet: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effort {
    /// Only whether the store can rule the aim out; an empty set stands for "no, it cannot".
    Glance,
    /// Any set.
    First,
    /// The best of the first sets in each window.
    Survey,
    Best,
}

struct Hunt {
    effort: Effort,
    /// What a set must be worth more than.
    floor: Option<Worth>,
    found: Option<Vec<Item>>,
}

/// A cluster that was taken, and can still be refused instead.
struct Choice {
    mark: usize,
    class: usize,
    taken: i64,
    cursor: usize,
}

impl Model<'_> {
    /// Grants this many steps from now.
    pub(super) fn allow(&mut self, steps: u64) {
        self.deadline = self.store.steps + steps;
    }

    /// Whether any work so far has been cut short.
    pub(super) fn was_cut(&self) -> bool {
        self.cut
    }

    /// The best set that is worth more than `floor`. Each window gets one try before any gets a thorough one.
    pub(super) fn improve(&mut self, aim: &Aim, floor: Worth) -> Option<Vec<Item>> {
        let cut = self.cut;
        let mut hunt = Hunt { effort: Effort::Survey, floor: Some(floor), found: None };
        self.pursue(aim, &mut hunt);
        (self.cut, hunt.effort) = (cut, Effort::Best);
        self.pursue(aim, &mut hunt);
        hunt.found
    }

    pub(super) fn seek(&mut self, aim: &Aim, effort: Effort, floor: Option<Worth>) -> Option<Vec<Item>> {
        // One hard question must leave steps for the easier ones after it.
        let (deadline, cut) = (self.deadline, self.cut);
        self.deadline -= deadline.saturating_sub(self.store.steps) / 2;
        let mut hunt = Hunt { effort, floor, found: None };
        self.pursue(aim, &mut hunt);
        self.deadline = deadline;
        // A window that was given up matters only if no other had a set.
        self.cut = cut || (self.cut && hunt.found.is_none());
        hunt.found
    }

    fn pursue(&mut self, aim: &Aim, hunt: &mut Hunt) {
        let mark = self.store.mark();
        if self.store.narrow(self.count, *aim.count.start() as i64, *aim.count.end() as i64)
            && self.store.narrow(self.cover, aim.cover as i64, i64::MAX)
            && self.store.narrow(self.unmet, 0, aim.unmet.map_or(i64::MAX, |unmet| unmet as i64))
        {
            self.frame(hunt);
        }
        self.store.undo(mark);
    }

    /// Tries each setting of the windows, halving their ranges.
    fn frame(&mut self, hunt: &mut Hunt) {
        let is_over = hunt.found.is_some() && matches!(hunt.effort, Effort::Glance | Effort::First);
        if is_over || !self.could_beat(hunt.floor) || self.is_past(self.deadline) {
            return;
        }
        let Some(window) = self.windows.iter().copied().find(|window| self.store.is_open(*window)) else {
            return if hunt.effort == Effort::Glance { hunt.found = Some(Vec::new()) } else { self.dive(hunt) };
        };
        let (low, high) = (self.store.low(window), self.store.high(window));
        for (low, high) in [(low, low.midpoint(high)), (low.midpoint(high) + 1, high)] {
            let mark = self.store.mark();
            if self.store.narrow(window, low, high) {
                self.frame(hunt);
            }
            self.store.undo(mark);
        }
    }

    fn dive(&mut self, hunt: &mut Hunt) {
        // Likewise, one hard window must leave steps for the others.
        let share = if hunt.effort == Effort::Best { 1 } else { 2 };
        let deadline = self.store.steps + self.deadline.saturating_sub(self.store.steps) / share;
        let (start, ceiling) = (self.store.mark(), (hunt.effort == Effort::Best).then(|| self.ceiling()));
        let (mut choices, mut cursor, mut alive) = (Vec::<Choice>::new(), 0, true);
        // The class that could be neither taken nor refused. Trying it first after each retreat finds the choice at fault.
        let mut sore = None;
        while !self.is_past(deadline) {
            if !alive {
                let Some(choice) = choices.pop() else { break };
                self.store.undo(choice.mark);
                cursor = choice.cursor;
                alive = self.store.narrow(self.classes[choice.class], 0, choice.taken);
                sore = if alive { sore.filter(|sore| *sore != choice.class) } else { sore.or(Some(choice.class)) };
                alive = alive && self.could_beat(hunt.floor);
                continue;
            }
            let Some(class) =
                sore.filter(|class| self.store.is_open(self.classes[*class])).or_else(|| self.next_class(&mut cursor))
            else {
                let (items, worth) = self.taken();
                if hunt.floor.is_none_or(|floor| worth > floor) {
                    (hunt.found, hunt.floor) = (Some(items), Some(worth));
                    if ceiling.is_none_or(|ceiling| worth >= ceiling) {
                        break;
                    }
                }
                if hunt.effort == Effort::Survey {
                    break;
                }
                alive = false;
                continue;
            };
            let taken = self.store.low(self.classes[class]);
            choices.push(Choice { mark: self.store.mark(), class, taken, cursor });
            alive = self.store.narrow(self.classes[class], taken + 1, i64::MAX);
            sore = sore.filter(|sore| !alive || *sore != class);
        }
        self.store.undo(start);
    }

    /// The class of the best cluster that is neither taken nor refused.
    fn next_class(&mut self, cursor: &mut usize) -> Option<usize> {
        while let Some(pick) = self.picks.get(*cursor) {
            let class = self.classes[pick.class];
            if (self.store.low(class)..self.store.high(class)).contains(&pick.rank) {
                return Some(pick.class);
            }
            *cursor += 1;
            self.store.steps += 1;
        }
        None
    }

    fn taken(&mut self) -> (Vec<Item>, Worth) {
        self.store.steps += self.picks.len() as u64;
        let taken = self.picks.iter().filter(|pick| pick.rank < self.store.low(self.classes[pick.class]));
        let (items, mut worth): (Vec<_>, _) = (taken.map(|pick| *pick.item).collect(), Worth::default());
        items.iter().for_each(|item| worth.add(item.merit));
        (items, worth)
    }

    fn is_past(&mut self, deadline: u64) -> bool {
        self.cut |= self.store.steps > deadline;
        self.store.steps > deadline
    }
}
