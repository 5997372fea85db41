//! Dealing decisions into Deliveries.

use std::collections::BTreeMap;

use atoll_api::{ClusterName, Decision, Delivery};

/// The decisions by slice number. A cluster keeps the slice that `current` gives it, so that no change needs two
/// slices written at once; a new one takes the first with room.
pub fn slice(
    decisions: &BTreeMap<ClusterName, Decision>,
    current: impl Fn(&ClusterName) -> Option<u32>,
) -> BTreeMap<u32, Vec<Decision>> {
    let mut slices = BTreeMap::<u32, Vec<Decision>>::new();
    let mut arrivals = Vec::new();
    for (name, decision) in decisions {
        match current(name) {
            Some(number) => slices.entry(number).or_default().push(decision.clone()),
            None => arrivals.push(decision.clone()),
        }
    }
    let mut number = 0;
    for decision in arrivals {
        while slices.get(&number).is_some_and(|slice| slice.len() >= Delivery::MAX_CLUSTERS) {
            number += 1;
        }
        slices.entry(number).or_default().push(decision);
    }
    slices.values_mut().for_each(|slice| slice.sort_by(|a, b| a.name.cmp(&b.name)));
    slices
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decisions(numbers: impl Iterator<Item = u32>) -> BTreeMap<ClusterName, Decision> {
        let names = numbers.map(|number| format!("c{number:04}").parse::<ClusterName>().unwrap());
        names.map(|name| (name.clone(), Decision::to_run(name, 1, Default::default()))).collect()
    }

    #[test]
    fn a_cluster_never_changes_slice_and_arrivals_fill_the_gaps() {
        let first = slice(&decisions(100..1300), |_| None);
        assert_eq!(first.values().map(Vec::len).collect::<Vec<_>>(), [500, 500, 200]);
        let home = |slices: &BTreeMap<u32, Vec<Decision>>, name: &ClusterName| {
            slices
                .iter()
                .find(|(_, slice)| slice.iter().any(|decision| decision.name == *name))
                .map(|(number, _)| *number)
        };

        let second = slice(&decisions((0..50).chain(130..1300)), |name| home(&first, name));
        assert_eq!(second.values().map(Vec::len).collect::<Vec<_>>(), [500, 500, 220]);
        assert_eq!(second[&1], first[&1]);
        assert!(decisions(130..1300).keys().all(|name| home(&first, name) == home(&second, name)));
    }
}
