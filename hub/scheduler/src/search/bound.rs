//! The most that the choices so far could still be worth.
//!
//! Under one chain of nested rules, or one `min_domains`, taking the best cluster that still fits is the best that can be
//! done. Each such greedy answer is a ceiling for all the rules together, and where only one chain binds it is exact.

use super::{Worth, model::Model};

impl Model<'_> {
    pub(super) fn could_beat(&mut self, floor: Option<Worth>) -> bool {
        floor.is_none_or(|floor| self.ceiling() > floor)
    }

    /// The count must be fixed.
    pub(super) fn ceiling(&mut self) -> Worth {
        let (mut ceiling, mut steps) = self.greedy(|_| true);
        for (index, layer) in self.layers.iter().enumerate().filter(|(_, layer)| layer.is_partition) {
            let chain = (!self.layers.iter().any(|other| other.nests_in(index))).then(|| self.under_chain(index));
            let cover = layer.covered.map(|covered| self.under_cover(index, self.store.low(covered)));
            for (worth, more) in chain.into_iter().chain(cover) {
                ceiling = ceiling.min(worth);
                steps += more;
            }
        }
        self.store.steps += steps;
        ceiling
    }

    fn under_chain(&self, finest: usize) -> (Worth, u64) {
        let chain: Vec<_> =
            std::iter::successors(Some(&self.layers[finest]), |layer| Some(&self.layers[layer.parent.as_ref()?.0]))
                .collect();
        // For each domain: how many it must still get that nothing inside it has asked for, and how many more it may get.
        let mut owed: Vec<Vec<_>> =
            chain.iter().map(|layer| layer.sums.iter().map(|sum| self.store.low(*sum)).collect()).collect();
        let mut room: Vec<Vec<_>> = chain
            .iter()
            .map(|layer| layer.sums.iter().map(|sum| self.store.high(*sum) - self.store.low(*sum)).collect())
            .collect();
        let mut unclaimed = self.store.low(self.count);
        self.classes
            .iter()
            .zip(&chain[0].domains)
            .for_each(|(class, domains)| owed[0][domains[0]] -= self.store.low(*class));
        for (level, layer) in chain.iter().enumerate() {
            for (domain, sum) in layer.sums.iter().enumerate() {
                *layer.parent.as_ref().map_or(&mut unclaimed, |(_, holders)| &mut owed[level + 1][holders[domain]]) -=
                    self.store.low(*sum);
            }
        }
        self.greedy(|class| {
            let domain = |level: usize| chain[level].domains[class][0];
            let debtor = (0..chain.len()).find(|level| owed[*level][domain(*level)] > 0);
            let below = 0..debtor.unwrap_or(chain.len());
            if (debtor.is_none() && unclaimed == 0) || below.clone().any(|level| room[level][domain(level)] == 0) {
                return false;
            }
            below.for_each(|level| room[level][domain(level)] -= 1);
            *debtor.map_or(&mut unclaimed, |level| &mut owed[level][domain(level)]) -= 1;
            true
        })
    }

    fn under_cover(&self, layer: usize, wanted: i64) -> (Worth, u64) {
        let layer = &self.layers[layer];
        let mut is_covered = vec![false; layer.sums.len()];
        self.classes
            .iter()
            .zip(&layer.domains)
            .for_each(|(class, domains)| is_covered[domains[0]] |= self.store.low(*class) > 0);
        let mut missing = (wanted - is_covered.iter().filter(|covered| **covered).count() as i64).max(0);
        let mut spare = self.untaken() - missing;
        self.greedy(|class| {
            let is_new = !std::mem::replace(&mut is_covered[layer.domains[class][0]], true);
            let purse = if is_new && missing > 0 { &mut missing } else { &mut spare };
            *purse -= 1;
            *purse >= 0
        })
    }

    /// What is taken, and the best of the rest that `admit` lets in by class; and the steps that this took.
    fn greedy(&self, mut admit: impl FnMut(usize) -> bool) -> (Worth, u64) {
        let (mut worth, mut open, mut wanted, mut steps) =
            (Worth::default(), self.untaken(), self.store.low(self.count), self.classes.len() as u64);
        for pick in &self.picks {
            let class = self.classes[pick.class];
            let is_taken = pick.rank < self.store.low(class);
            if is_taken || (open > 0 && pick.rank < self.store.high(class) && admit(pick.class)) {
                worth.add(pick.item.merit);
                open -= i64::from(!is_taken);
                wanted -= 1;
            }
            steps += 1;
            if wanted <= 0 {
                break;
            }
        }
        (worth, steps)
    }

    fn untaken(&self) -> i64 {
        self.store.low(self.count) - self.classes.iter().map(|class| self.store.low(*class)).sum::<i64>()
    }
}
