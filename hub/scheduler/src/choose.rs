//! Which of the eligible clusters are to be used.

use std::cmp::Reverse;

use crate::{
    domain::Membership,
    screen::{Candidate, LAST_RESORT},
    search::{Item, Kept, Merit, Rule, Selection, last_where, select},
};

/// The candidates, and the rules over them.
#[derive(Clone, Copy)]
pub(crate) struct Pool<'a> {
    pub(crate) candidates: &'a [Candidate],
    pub(crate) rules: &'a [Rule<'a>],
}

/// Places in the list of candidates, each list in order.
#[derive(Debug, Default)]
pub(crate) struct Choice {
    pub(crate) chosen: Vec<usize>,
    /// Tier by tier, those that take the replicas that the chosen have no room for.
    pub(crate) reserves: Vec<Vec<usize>>,
    /// The best by merit had too little room, so room was put first.
    pub(crate) for_room: bool,
    pub(crate) bounded: bool,
}

/// How a fallback comes in, where every match is chosen and `minDomains` needs more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Promotion {
    /// It stays a reserve, and gets a replica set aside.
    None,
    Clusters,
    /// For equal shares. Picking single clusters would depend on which have overflow, and so differ the next time.
    Tiers,
}

impl Pool<'_> {
    /// All of the first tier that has any, and of the later ones what `minDomains` needs.
    pub(crate) fn every_match(self, promotion: Promotion) -> Choice {
        let mut tiers = vec![Vec::new(); LAST_RESORT + 1];
        self.candidates.iter().enumerate().for_each(|(id, candidate)| tiers[candidate.merit.tier].push(id));
        tiers.retain(|tier| !tier.is_empty());
        let mut chosen = if tiers.is_empty() { Vec::new() } else { tiers.remove(0) };
        while promotion == Promotion::Tiers && !tiers.is_empty() && !self.is_covered_by(&chosen) {
            chosen.extend(tiers.remove(0));
            chosen.sort_unstable();
        }
        if promotion == Promotion::Clusters && !tiers.is_empty() && !self.is_covered_by(&chosen) {
            let mut counts: Vec<_> = self
                .floors()
                .map(|(membership, wanted)| (membership, wanted, membership.counts(chosen.iter().copied())))
                .collect();
            let mut others = tiers.concat();
            others.sort_by_key(|id| self.candidates[*id].merit);
            for id in others {
                let helps = |(membership, wanted, counts): &(&Membership, usize, Vec<usize>)| {
                    membership.get(id).iter().any(|domain| counts[*domain] == 0)
                        && counts.iter().filter(|count| **count > 0).count() < *wanted
                };
                if counts.iter().any(helps) {
                    counts.iter_mut().for_each(|(membership, _, counts)| {
                        membership.get(id).iter().for_each(|domain| counts[*domain] += 1)
                    });
                    chosen.push(id);
                }
            }
            chosen.sort_unstable();
            tiers.iter_mut().for_each(|tier| tier.retain(|id| chosen.binary_search(id).is_err()));
        }
        Choice { chosen, reserves: tiers, ..Choice::default() }
    }

    /// The best `count` clusters, with room among them for the first number of `replicas` that any valid set has room for.
    pub(crate) fn so_many(self, count: usize, replicas: [u32; 2]) -> Choice {
        let mut best: Option<Selection> = None;
        let mut bounded = false;
        // A fallback's domains count toward skew only if it is used, so each tier is tried without those after it.
        for limit in self.tiers() {
            let next = select(self.items(limit, |_, merit| merit), self.rules, count);
            bounded |= next.bounded;
            let better = best.take().filter(|best| best.quality >= next.quality).unwrap_or(next);
            let best = best.insert(better);
            let holds_later = self
                .candidates
                .iter()
                .any(|candidate| candidate.merit.tier > limit && candidate.merit.kept != Kept::No);
            if best.quality.count == count && self.is_covered_by(&ids(best)) && !holds_later {
                break;
            }
        }
        let Some(best) = best else { return Choice::default() };
        let roomier = replicas
            .into_iter()
            .take_while(|wanted| self.room(&best) < (*wanted).into())
            .find_map(|wanted| self.roomier(&best, wanted));
        Choice {
            for_room: roomier.is_some(),
            bounded,
            chosen: ids(roomier.as_ref().unwrap_or(&best)),
            reserves: Vec::new(),
        }
    }

    /// As good a set that has the room, from the earliest tiers, keeping as many of the placed clusters as that allows.
    fn roomier(self, cramped: &Selection, replicas: u32) -> Option<Selection> {
        let mut placed: Vec<_> =
            (0..self.candidates.len()).filter(|id| self.candidates[*id].merit.kept == Kept::Placed).collect();
        placed.sort_by_key(|id| Reverse(self.candidates[*id].cap));
        let mut seniority = vec![usize::MAX; self.candidates.len()];
        placed.iter().enumerate().for_each(|(rank, id)| seniority[*id] = rank);
        // Room is sought as a score, which a wish would outrank.
        let required: Vec<_> = self.rules.iter().copied().filter(|rule| rule.required).collect();
        let attempt = |limit, keep| {
            let by_room = |id: usize, _| Merit {
                kept: if seniority[id] < keep { Kept::Placed } else { Kept::No },
                tier: 0,
                score: self.candidates[id].cap.into(),
            };
            let found = select(self.items(limit, by_room), &required, cramped.quality.count);
            let is_as_good =
                (found.quality.count, found.quality.cover) >= (cramped.quality.count, cramped.quality.cover);
            (is_as_good && self.room(&found) >= replicas.into()).then_some(found)
        };
        let (limit, mut best) = self.tiers().find_map(|limit| Some((limit, attempt(limit, 0)?)))?;
        last_where(0, placed.len(), |keep| attempt(limit, keep).map(|better| best = better).is_some());
        Some(best)
    }

    /// No more than `most` clusters that cover the required domains as far as they can be: the fewest of the chosen that
    /// do, or else with as little of the reserves as will do. Also says whether a search stopped at its bound.
    pub(crate) fn covering(self, choice: &Choice, most: usize, merit: impl Fn(usize) -> Merit) -> (Vec<usize>, bool) {
        let rules: Vec<_> =
            self.rules.iter().filter(|rule| rule.required).map(|rule| Rule { max_skew: None, ..*rule }).collect();
        let most = most.min(self.floors().map(|(_, wanted)| wanted).sum());
        let items = |ids: &[usize]| {
            ids.iter()
                .filter(|id| self.candidates[**id].cap > 0)
                .map(|id| Item { id: *id, merit: merit(*id) })
                .collect::<Vec<_>>()
        };
        let mut best = select(items(&choice.chosen), &rules, most);
        if !self.is_covered_by(&ids(&best)) && !choice.reserves.is_empty() {
            let mut all = items(&[choice.chosen.clone(), choice.reserves.concat()].concat());
            // Here the tier comes before being placed, or a reserve would keep a replica that it is not needed for.
            all.iter_mut().for_each(|item| {
                item.merit =
                    Merit { kept: Kept::No, score: item.merit.score - ((item.merit.kept as i64) << 32), ..item.merit }
            });
            let wide = select(all, &rules, most);
            let cover = |ids: &[usize]| {
                self.floors()
                    .map(|(membership, wanted)| membership.covered(ids.iter().copied()).min(wanted))
                    .sum::<usize>()
            };
            let mut needed = ids(&wide);
            for worst in wide.items.iter().rev() {
                let without: Vec<_> = needed.iter().copied().filter(|id| *id != worst.id).collect();
                if cover(&without) == wide.quality.cover {
                    needed = without;
                }
            }
            return (needed, wide.bounded);
        }
        let cover = best.quality.cover;
        last_where(0, most, |fewer| {
            Some(select(items(&choice.chosen), &rules, most - fewer))
                .filter(|found| found.quality.cover >= cover)
                .map(|found| best = found)
                .is_some()
        });
        (ids(&best), best.bounded)
    }

    pub(crate) fn is_covered_by(self, ids: &[usize]) -> bool {
        self.floors().all(|(membership, wanted)| membership.covered(ids.iter().copied()) >= wanted)
    }

    /// Each required `minDomains`.
    fn floors(&self) -> impl Iterator<Item = (&Membership, usize)> {
        self.rules
            .iter()
            .filter(|rule| rule.required && rule.min_domains > 0)
            .map(|rule| (rule.membership, rule.min_domains))
    }

    fn tiers(self) -> impl Iterator<Item = usize> {
        (0..=LAST_RESORT).filter(move |tier| self.candidates.iter().any(|candidate| candidate.merit.tier == *tier))
    }

    fn items(self, last_tier: usize, merit: impl Fn(usize, Merit) -> Merit) -> Vec<Item> {
        let within = self.candidates.iter().enumerate().filter(|(_, candidate)| candidate.merit.tier <= last_tier);
        within.map(|(id, candidate)| Item { id, merit: merit(id, candidate.merit) }).collect()
    }

    fn room(self, selection: &Selection) -> u64 {
        selection.items.iter().map(|item| u64::from(self.candidates[item.id].cap)).sum()
    }
}

fn ids(selection: &Selection) -> Vec<usize> {
    let mut ids: Vec<_> = selection.items.iter().map(|item| item.id).collect();
    ids.sort_unstable();
    ids
}
