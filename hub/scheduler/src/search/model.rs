//! The rules of spread as linear constraints on how many clusters are taken of each class.
//!
//! Many constraints here follow from the others. They are stated anyway, since they let the store see a dead end at the
//! choice that makes it, and not many choices later.

use std::cmp::Reverse;

use ahash::AHashMap;

use super::{
    Item, Rule,
    store::{Store, Var},
};

pub(super) struct Model<'a> {
    pub(super) store: Store,
    /// The items that could be taken, best first.
    pub(super) picks: Vec<Pick<'a>>,
    /// For each class, how many are taken: always its best.
    pub(super) classes: Vec<Var>,
    /// One for each rule, the finest first.
    pub(super) layers: Vec<Layer>,
    pub(super) count: Var,
    pub(super) cover: Var,
    pub(super) unmet: Var,
    /// The least and the greatest count that each `max_skew` allows a domain. The search fixes these first.
    pub(super) windows: Vec<Var>,
    /// The step at which the present work stops.
    pub(super) deadline: u64,
    pub(super) cut: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Pick<'a> {
    pub(super) item: &'a Item,
    pub(super) class: usize,
    /// How many of its class are better.
    pub(super) rank: i64,
}

/// One rule's domains.
pub(super) struct Layer {
    /// For each domain, how many clusters are taken in it.
    pub(super) sums: Vec<Var>,
    /// For each class, its domains.
    pub(super) domains: Vec<Vec<usize>>,
    /// Whether each class is in exactly one.
    pub(super) is_partition: bool,
    /// The finest later partition that this one nests in, and for each domain here the one that holds it there.
    pub(super) parent: Option<(usize, Vec<usize>)>,
    /// How many of its domains are covered, up to `min_domains`.
    pub(super) covered: Option<Var>,
}

impl<'a> Model<'a> {
    /// `items` are sorted, best first.
    pub(super) fn new(items: &'a [Item], rules: &[Rule<'_>], most: usize) -> Self {
        let (most, mut store) = (most as i64, Store::default());
        let (picks, sizes, examples) = classify(items, rules, most);
        let classes: Vec<_> = sizes.iter().map(|size| store.var(0, *size)).collect();
        let mut layers: Vec<_> =
            rules.iter().map(|rule| (rule, Layer::new(&mut store, rule, &examples, most))).collect();
        layers.sort_by_key(|(_, layer)| (layer.is_partition, Reverse(layer.sums.len())));
        let (rules, mut layers): (Vec<&Rule<'_>>, Vec<_>) = layers.into_iter().unzip();
        for index in 0..layers.len() {
            layers[index].parent =
                (index + 1..layers.len()).find_map(|later| Some((later, layers[index].nesting_in(&layers[later])?)));
        }
        let plenty = rules.iter().map(|rule| rule.min_domains as i64 + most).sum();
        let [count, cover, unmet] = [most, plenty, plenty].map(|high| store.var(0, high));
        let mut model =
            Self { store, picks, classes, layers, count, cover, unmet, windows: Vec::new(), deadline: 0, cut: false };

        let (mut covers, mut shortfalls) = (Vec::new(), Vec::new());
        for (index, rule) in rules.iter().enumerate() {
            let total = model.add_up(index);
            let covered = model.spread_over(index, total, rule.min_domains as i64, most);
            let excess = rule
                .max_skew
                .and_then(|skew| model.even_out(index, total, skew as i64, if rule.required { 0 } else { most }, most));
            if rule.required {
                covers.extend(covered.map(|covered| (1, covered)));
            } else {
                let wanted = model.store.var(rule.min_domains as i64, rule.min_domains as i64);
                shortfalls.extend(
                    [(1, wanted)]
                        .into_iter()
                        .chain(covered.map(|covered| (-1, covered)))
                        .chain(excess.map(|excess| (1, excess))),
                );
            }
        }
        if !model.layers.iter().any(|layer| layer.is_partition) {
            model.store.define(count, model.classes.iter().map(|class| (1, *class)));
        }
        model.store.define(cover, covers);
        model.store.define(unmet, shortfalls);
        let is_consistent = model.store.propagate();
        debug_assert!(is_consistent, "taking nothing breaks no rule");
        model
    }

    /// Ties a layer's sums to the classes and to its parent's, and gives their total.
    fn add_up(&mut self, index: usize) -> Var {
        let Self { store, layers, classes, count, .. } = self;
        let layer = &layers[index];
        if !layers.iter().any(|other| other.nests_in(index)) {
            let mut terms = vec![Vec::new(); layer.sums.len()];
            classes
                .iter()
                .zip(&layer.domains)
                .for_each(|(class, domains)| domains.iter().for_each(|domain| terms[*domain].push((1, *class))));
            layer.sums.iter().zip(terms).for_each(|(sum, terms)| store.define(*sum, terms));
        }
        let all_sums = || layer.sums.iter().map(|sum| (1, *sum));
        let total =
            if layer.is_partition { *count } else { store.var(0, store.high(*count) * layer.sums.len() as i64) };
        if !layer.is_partition || layer.parent.is_none() {
            store.define(total, all_sums());
        }
        if !layer.is_partition {
            weigh(
                store,
                vec![(1, total)],
                *count,
                classes.iter().zip(&layer.domains).map(|(class, domains)| (domains.len() as i64, *class)).collect(),
            );
        }
        if let Some((parent, holders)) = &layer.parent {
            let parent = &layers[*parent];
            let mut groups = vec![(Vec::new(), Vec::new()); parent.sums.len()];
            all_sums().zip(holders).for_each(|(term, holder)| groups[*holder].0.push(term));
            for (class, var) in classes.iter().enumerate() {
                groups[parent.domains[class][0]].1.push((layer.domains[class].len() as i64, *var));
            }
            for (holder, (sums, members)) in parent.sums.iter().zip(groups) {
                if layer.is_partition {
                    store.define(*holder, sums);
                } else {
                    sums.iter().for_each(|term| store.at_most([*term, (-1, *holder)], 0));
                    weigh(store, sums, *holder, members);
                }
            }
        }
        total
    }

    fn spread_over(&mut self, index: usize, total: Var, wanted: i64, most: i64) -> Option<Var> {
        let (store, layer) = (&mut self.store, &mut self.layers[index]);
        let covered = (wanted > 0).then(|| store.var(0, wanted))?;
        // Each sum is a first cluster, which covers the domain, and repeats, which use up the total without covering more.
        let (mut firsts, mut repeats) = (vec![(1, covered)], vec![(1, covered), (-1, total)]);
        for sum in &layer.sums {
            let (first, repeat) = (store.var(0, 1), store.var(0, most));
            store.define(*sum, [(1, first), (1, repeat)]);
            store.at_most([(1, *sum), (-most, first)], 0);
            firsts.push((-1, first));
            repeats.push((1, repeat));
        }
        store.at_most(firsts, 0);
        store.at_most(repeats, 0);
        layer.covered = Some(covered);
        layer.covered
    }

    /// Keeps the sums within `skew` of each other, or up to `leeway` more, and gives that excess.
    fn even_out(&mut self, index: usize, total: Var, skew: i64, leeway: i64, most: i64) -> Option<Var> {
        let (store, sums) = (&mut self.store, &self.layers[index].sums);
        if skew >= most || sums.len() < 2 {
            return None;
        }
        let [least, greatest, excess, allowed] =
            [(0, most), (0, 2 * most + skew), (0, leeway), (skew, skew)].map(|(low, high)| store.var(low, high));
        store.define(greatest, [(1, least), (1, allowed), (1, excess)]);
        for sum in sums {
            store.at_most([(1, least), (-1, *sum)], 0);
            store.at_most([(1, *sum), (-1, greatest)], 0);
        }
        store.at_most([(sums.len() as i64, least), (-1, total)], 0);
        store.at_most([(1, total), (-(sums.len() as i64), greatest)], 0);
        self.windows.extend([excess, least]);
        Some(excess)
    }
}

/// For domains that overlap, as zones do: their `sums` count each of `holder`'s clusters by the weight of its class.
/// Stated from the lightest weight and from the heaviest, that bounds what the clusters yet to be taken can add.
fn weigh(store: &mut Store, sums: Vec<(i64, Var)>, holder: Var, members: Vec<(i64, Var)>) {
    let weights = || members.iter().map(|(weight, _)| *weight);
    let mut bases: Vec<_> = weights().min().into_iter().chain(weights().max()).collect();
    bases.dedup();
    for base in bases {
        let zero = store.var(0, 0);
        store.define(
            zero,
            sums.iter()
                .copied()
                .chain([(-base, holder)])
                .chain(members.iter().map(|(weight, class)| (base - weight, *class))),
        );
    }
}

/// The picks, and for each class its size and the id of one of its items. No class keeps more than could be taken.
fn classify<'a>(items: &'a [Item], rules: &[Rule<'_>], most: i64) -> (Vec<Pick<'a>>, Vec<i64>, Vec<usize>) {
    let (mut known, mut picks, mut sizes, mut examples) =
        (AHashMap::<Vec<usize>, usize>::new(), Vec::new(), Vec::new(), Vec::new());
    let mut signature = Vec::new();
    for item in items {
        signature.clear();
        for rule in rules {
            let start = signature.len();
            signature.extend(rule.membership.get(item.id));
            signature[start..].sort_unstable();
            signature.push(usize::MAX);
        }
        let class = known.get(&signature).copied().unwrap_or_else(|| {
            known.insert(signature.clone(), sizes.len());
            sizes.push(0);
            examples.push(item.id);
            sizes.len() - 1
        });
        if sizes[class] < most {
            picks.push(Pick { item, class, rank: sizes[class] });
            sizes[class] += 1;
        }
    }
    (picks, sizes, examples)
}

impl Layer {
    /// Whether it is a partition, and the layer of this index is its parent.
    pub(super) fn nests_in(&self, index: usize) -> bool {
        self.is_partition && self.parent.as_ref().is_some_and(|(parent, _)| *parent == index)
    }

    /// It has only the domains that have a class.
    fn new(store: &mut Store, rule: &Rule<'_>, examples: &[usize], most: i64) -> Self {
        let (mut numbers, mut sums) = (vec![None; rule.membership.domains], Vec::new());
        let mut renumber = |domain: &usize| {
            *numbers[*domain].get_or_insert_with(|| {
                sums.push(store.var(0, most));
                sums.len() - 1
            })
        };
        let domains: Vec<Vec<_>> =
            examples.iter().map(|id| rule.membership.get(*id).iter().map(&mut renumber).collect()).collect();
        Self {
            is_partition: domains.iter().all(|domains| domains.len() == 1),
            sums,
            domains,
            parent: None,
            covered: None,
        }
    }

    /// For each domain, the one of `outer` that holds all of it; or `None` if one straddles two.
    fn nesting_in(&self, outer: &Self) -> Option<Vec<usize>> {
        let mut holders = vec![None; self.sums.len()];
        for (domains, holder) in self.domains.iter().zip(&outer.domains) {
            if !outer.is_partition
                || domains.iter().any(|domain| *holders[*domain].get_or_insert(holder[0]) != holder[0])
            {
                return None;
            }
        }
        holders.into_iter().collect()
    }
}
