//! Finding the best set of clusters under rules of spread.
//!
//! Rules that cross, such as one by region and one by label, make a greedy choice miss valid sets. So clusters that are
//! in the same domains form a class, and a branch-and-bound search asks only how many to take of each class. It settles
//! the count, then the domains covered, then the sum of [`Merit`]s, with wishes ranking above scores. It counts its steps,
//! and stops at a fixed number with the best that it has.

mod bound;
mod dive;
mod model;
mod store;

use std::cmp::{Ordering, Reverse};

use self::{
    dive::{Aim, Effort},
    model::Model,
};
use crate::{domain::Membership, screen::LAST_RESORT};

/// The most that one search may take to find the count and the domains, and then again to improve on its first answer.
/// A step is one term of one constraint, looked at once.
pub(crate) const STEPS_TO_FIND: u64 = 20_000_000;
pub(crate) const STEPS_TO_IMPROVE: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kept {
    Placed,
    /// It still has a copy, on its way out.
    Present,
    No,
}

/// Why one cluster is better than another, in order. The better sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Merit {
    pub(crate) kept: Kept,
    pub(crate) tier: usize,
    pub(crate) score: i64,
}

impl Ord for Merit {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.kept, self.tier, Reverse(self.score)).cmp(&(other.kept, other.tier, Reverse(other.score)))
    }
}

impl PartialOrd for Merit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The merits of a set, added up. The greater is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    placed: u32,
    present: u32,
    by_tier: [u32; LAST_RESORT + 1],
    score: i64,
}

impl Worth {
    fn add(&mut self, merit: Merit) {
        self.placed += u32::from(merit.kept == Kept::Placed);
        self.present += u32::from(merit.kept != Kept::No);
        self.by_tier[merit.tier] += 1;
        self.score += merit.score;
    }

    fn unscored(self) -> Self {
        Self { score: i64::MIN, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Item {
    /// Its place in the rules' memberships.
    pub(crate) id: usize,
    pub(crate) merit: Merit,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule<'a> {
    pub(crate) membership: &'a Membership,
    pub(crate) required: bool,
    pub(crate) min_domains: usize,
    /// Over the domains that the items are in.
    pub(crate) max_skew: Option<usize>,
}

/// How good a set is. The greater is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quality {
    pub(crate) count: usize,
    /// Over the required rules, the domains covered, up to each one's `min_domains`.
    pub(crate) cover: usize,
    unscored: Worth,
    /// Over the wishes, the domains missing and the skew in excess.
    unmet: Reverse<usize>,
    score: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub(crate) items: Vec<Item>,
    pub(crate) quality: Quality,
    /// The search ran out of steps, so there may be a better set.
    pub(crate) bounded: bool,
}

/// Up to `count` of the items, within every required `max_skew`. Among equals, the earlier items are tried first.
pub(crate) fn select(mut items: Vec<Item>, rules: &[Rule<'_>], count: usize) -> Selection {
    items.sort_by_key(|item| item.merit);
    let judge = Judge::new(&items, rules);
    let count = count.min(items.len());

    // The best items are the answer if they are within the rules, as they are whenever nothing has changed.
    let (best, is_valid) = judge.assess(items[..count].to_vec());
    let has_rivals = count > 0
        && items.get(count).is_some_and(|next| {
            (next.merit.kept, next.merit.tier) == (items[count - 1].merit.kept, items[count - 1].merit.tier)
        });
    if is_valid && best.quality.cover == judge.full_cover && (best.quality.unmet.0 == 0 || !has_rivals) {
        return best;
    }
    let required: Vec<_> = rules.iter().copied().filter(|rule| rule.required).collect();
    let mut model = Model::new(&items, &required, count);
    let found = find(&mut model, &judge, count);
    // Only a search that was cut short can do worse than what is placed.
    let (placed, is_valid) =
        judge.assess(items[..count].iter().copied().filter(|item| item.merit.kept == Kept::Placed).collect());
    let mut best = match found {
        Some(found) if !is_valid || found.quality >= placed.quality => found,
        None if !is_valid && !model.was_cut() => judge.assess(Vec::new()).0,
        _ => placed,
    };
    let aim = Aim { count: best.quality.count..=best.quality.count, cover: best.quality.cover, unmet: None };
    model.allow(STEPS_TO_IMPROVE);
    if let Some(better) = model.improve(&aim, best.worth()) {
        best = judge.assess(better).0;
    }
    best.bounded = model.was_cut();
    if best.quality.unmet.0 > 0 {
        best = grant_wishes(Model::new(&items, rules, best.quality.count), &judge, aim, best);
    }
    best
}

/// A set with the greatest count and, for that count, the greatest cover.
fn find(model: &mut Model<'_>, judge: &Judge<'_>, most: usize) -> Option<Selection> {
    model.allow(STEPS_TO_FIND);
    let mut attempt = |count, cover, effort| {
        model
            .seek(&Aim { count, cover, unmet: None }, effort, None)
            .map(|items| (judge.assess(items).0, model.was_cut()))
            .ok_or(model.was_cut())
    };
    let (mut count, mut stride) = (last_where(0, most, |least| attempt(least..=most, 0, Effort::Glance).is_ok()), 1);
    while count > 0 {
        match attempt(count..=count, judge.full_cover, Effort::First)
            .or_else(|cut| if judge.full_cover > 0 { attempt(count..=count, 0, Effort::First) } else { Err(cut) })
        {
            Ok((mut best, _)) => {
                last_where(best.quality.cover, judge.full_cover.saturating_sub(1), |cover| {
                    attempt(count..=count, cover, Effort::First).map(|(better, _)| best = better).is_ok()
                });
                return Some(best);
            }
            // Where counts are hard to rule out, the steps that are left are better spent on much smaller ones.
            Err(cut) => {
                count = count.saturating_sub(stride);
                stride *= if cut { 2 } else { 1 };
            }
        }
    }
    None
}

/// Gives up score, and nothing else, to come closer to the wishes.
fn grant_wishes(mut model: Model<'_>, judge: &Judge<'_>, aim: Aim, mut best: Selection) -> Selection {
    model.allow(STEPS_TO_FIND / 4);
    let (floor, unmet, bounded) = (best.quality.unscored, best.quality.unmet.0, best.bounded);
    let mut attempt = |granted| {
        let found = model.seek(&Aim { unmet: Some(unmet - granted), ..aim.clone() }, Effort::First, Some(floor));
        found.map(|items| best = judge.assess(items).0).is_some()
    };
    if attempt(unmet) || last_where(0, unmet - 1, attempt) > 0 {
        model.allow(STEPS_TO_IMPROVE);
        if let Some(better) = model.improve(&Aim { unmet: Some(best.quality.unmet.0), ..aim }, best.worth()) {
            best = judge.assess(better).0;
        }
    }
    Selection { bounded: bounded || model.was_cut(), ..best }
}

/// The greatest number in `known..=most` for which something holds that holds for `known`, and for all below any that
/// it holds for. The last call that gives true is for that number.
pub(crate) fn last_where(mut known: usize, mut most: usize, mut holds: impl FnMut(usize) -> bool) -> usize {
    let mut probe = most;
    while known < most {
        if holds(probe) {
            known = probe
        } else {
            most = probe - 1
        }
        probe = (known + most).div_ceil(2);
    }
    known
}

impl Selection {
    fn worth(&self) -> Worth {
        Worth { score: self.quality.score, ..self.quality.unscored }
    }
}

/// Measures a set against the rules directly.
struct Judge<'a> {
    /// Each with the domains that have an item.
    rules: Vec<(Rule<'a>, Vec<usize>)>,
    full_cover: usize,
}

impl<'a> Judge<'a> {
    fn new(items: &[Item], rules: &[Rule<'a>]) -> Self {
        let inhabited = |rule: &Rule<'_>| {
            let counts = rule.membership.counts(items.iter().map(|item| item.id));
            (0..counts.len()).filter(|domain| counts[*domain] > 0).collect::<Vec<_>>()
        };
        let rules: Vec<_> = rules.iter().map(|rule| (*rule, inhabited(rule))).collect();
        let full_cover = rules
            .iter()
            .filter(|(rule, _)| rule.required)
            .map(|(rule, domains)| rule.min_domains.min(domains.len()))
            .sum();
        Self { rules, full_cover }
    }

    /// Also says whether the set is within every required `max_skew`.
    fn assess(&self, items: Vec<Item>) -> (Selection, bool) {
        let (mut cover, mut unmet, mut is_valid, mut worth) = (0, 0, true, Worth::default());
        items.iter().for_each(|item| worth.add(item.merit));
        for (rule, domains) in &self.rules {
            let counts = rule.membership.counts(items.iter().map(|item| item.id));
            let counts = || domains.iter().map(|domain| counts[*domain]);
            let covered = counts().filter(|count| *count > 0).count().min(rule.min_domains);
            let excess = rule
                .max_skew
                .map_or(0, |skew| (counts().max().unwrap_or(0) - counts().min().unwrap_or(0)).saturating_sub(skew));
            if rule.required {
                cover += covered;
                is_valid &= excess == 0;
            } else {
                unmet += rule.min_domains - covered + excess;
            }
        }
        let quality = Quality {
            count: items.len(),
            cover,
            unscored: worth.unscored(),
            unmet: Reverse(unmet),
            score: worth.score,
        };
        (Selection { items, quality, bounded: false }, is_valid)
    }
}
