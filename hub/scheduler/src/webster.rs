//! Webster's (Sainte-Laguë) method: each next seat goes to the party with the highest `weight / (2 × seats + 1)`.
//!
//! The seats are not dealt one by one. A multiplier is sought at which rounding gives nearly the total, and only the few
//! seats around it are compared, so a million cost no more than ten. All is in integers.

/// The multiplier's fractional bits: enough that one step of it gives no party more than one seat.
const FRACTION: u32 = 48;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Party {
    pub(crate) weight: u32,
    /// Seats that it has before any is dealt.
    pub(crate) floor: u32,
    pub(crate) cap: u32,
    /// The seats that it has now. It wins a tie for one of them; other ties go to the earlier party.
    pub(crate) held: u32,
}

impl Party {
    /// Its seats when each unit of weight earns `multiplier` half seats.
    fn seats(self, multiplier: u128) -> u32 {
        let halves = (multiplier * u128::from(self.weight)) >> FRACTION;
        (halves.div_ceil(2).min(self.cap.into()) as u32).max(self.floor)
    }
}

/// The seats of each party. They fall short of the total only where the caps do, and exceed it only where the floors do.
pub(crate) fn apportion(total: u32, parties: &[Party]) -> Vec<u32> {
    let (total, slack) = (u64::from(total), parties.len() as u64);
    let sum = |multiplier| parties.iter().map(|party| u64::from(party.seats(multiplier))).sum::<u64>();
    let at = |multiplier| parties.iter().map(|party| party.seats(multiplier)).collect::<Vec<_>>();
    let (mut low, mut high) = ((0, sum(0)), (1 << (FRACTION + 34), sum(1 << (FRACTION + 34))));
    if low.1 >= total {
        return at(low.0);
    }
    if high.1 <= total {
        return at(high.0);
    }
    // Rounding moves each party by less than a seat, so where no floor or cap binds, these two guesses end the search.
    let weight: u128 = parties.iter().map(|party| u128::from(party.weight)).sum();
    let guess = |seats: u64| (u128::from(seats) << (FRACTION + 1)) / weight;
    let mut guesses = [guess(total + slack / 2 + 1), guess(total.saturating_sub(slack / 2 + 1))].into_iter();
    while high.1 - low.1 > 2 * slack + 4 {
        let inside = |probe: &u128| (low.0 + 1..high.0).contains(probe);
        let probe = guesses.find(inside).or(Some(2 * low.0).filter(|doubled| *doubled < high.0 / 2).filter(inside));
        let probe = probe.unwrap_or(low.0.midpoint(high.0));
        match sum(probe) {
            seats if seats <= total => low = (probe, seats),
            seats => high = (probe, seats),
        }
    }

    let mut seats = at(low.0);
    let contested = parties
        .iter()
        .enumerate()
        .flat_map(|(index, party)| (seats[index]..party.seats(high.0)).map(move |seat| (index, seat)));
    let mut contested: Vec<_> = contested.collect();
    let left = (total - low.1) as usize;
    contested.select_nth_unstable_by(left, |(a, a_seat), (b, b_seat)| {
        let claim =
            |party: &usize, rival_seat: &u32| u128::from(parties[*party].weight) * (2 * u128::from(*rival_seat) + 1);
        let is_new = |party: &usize, seat: &u32| *seat >= parties[*party].held;
        claim(b, a_seat).cmp(&claim(a, b_seat)).then(is_new(a, a_seat).cmp(&is_new(b, b_seat))).then(a.cmp(b))
    });
    contested[..left].iter().for_each(|(party, _)| seats[*party] += 1);
    seats
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn one_by_one(total: u32, parties: &[Party]) -> Vec<u32> {
        let mut seats: Vec<_> = parties.iter().map(|party| party.floor).collect();
        for _ in seats.iter().sum()..total {
            let claim = |index: &usize| {
                (
                    f64::from(parties[*index].weight) / f64::from(2 * seats[*index] + 1),
                    seats[*index] < parties[*index].held,
                )
            };
            let open = (0..parties.len())
                .rev()
                .filter(|index| parties[*index].weight > 0 && seats[*index] < parties[*index].cap);
            let Some(winner) = open.max_by(|a, b| claim(a).partial_cmp(&claim(b)).unwrap()) else { break };
            seats[winner] += 1;
        }
        seats
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn it_gives_what_dealing_one_by_one_gives(
            total in 0..400u32,
            parties in prop::collection::vec((prop_oneof![0..5u32, 0..1000u32], 0..3u32, prop_oneof![0..9u32, Just(1000)], 0..9u32), 0..9),
        ) {
            let parties: Vec<_> = parties.into_iter().map(|(weight, floor, more, held)| Party { weight, floor, cap: floor + more, held }).collect();
            prop_assert_eq!(apportion(total, &parties), one_by_one(total, &parties));
        }
    }

    #[test]
    fn the_largest_numbers_neither_overflow_nor_take_long() {
        let party = |weight, cap| Party { weight, floor: 0, cap, held: 0 };
        assert_eq!(
            apportion(2_100_000_000, &[party(4, u32::MAX), party(2, u32::MAX), party(1, u32::MAX)]),
            [1_200_000_000, 600_000_000, 300_000_000]
        );
        assert_eq!(apportion(u32::MAX, &[party(u32::MAX, 5), party(1, u32::MAX)]), [5, u32::MAX - 5]);
    }
}
