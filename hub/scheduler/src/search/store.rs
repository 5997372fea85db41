//! Whole numbers within bounds, linear constraints that narrow those bounds, and a way back.

use std::collections::VecDeque;

pub(super) type Var = usize;

#[derive(Default)]
pub(super) struct Store {
    bounds: Vec<(i64, i64)>,
    /// For each variable, the rows to look at again when its low bound rises, and when its high bound falls.
    watchers: Vec<[Vec<usize>; 2]>,
    rows: Vec<Row>,
    queue: VecDeque<usize>,
    trail: Vec<(Var, (i64, i64))>,
    pub(super) steps: u64,
}

/// The sum of the terms is at most the limit.
struct Row {
    terms: Vec<(i64, Var)>,
    limit: i64,
    queued: bool,
}

impl Store {
    pub(super) fn var(&mut self, low: i64, high: i64) -> Var {
        self.bounds.push((low, high));
        self.watchers.push(Default::default());
        self.bounds.len() - 1
    }

    pub(super) fn at_most(&mut self, terms: impl IntoIterator<Item = (i64, Var)>, limit: i64) {
        let terms: Vec<_> = terms.into_iter().filter(|(factor, _)| *factor != 0).collect();
        terms.iter().for_each(|(factor, var)| self.watchers[*var][usize::from(*factor < 0)].push(self.rows.len()));
        self.queue.push_back(self.rows.len());
        self.rows.push(Row { terms, limit, queued: true });
    }

    /// `total` is the sum of the terms.
    pub(super) fn define(&mut self, total: Var, terms: impl IntoIterator<Item = (i64, Var)>) {
        let terms: Vec<_> = terms.into_iter().chain([(-1, total)]).collect();
        self.at_most(terms.iter().map(|(factor, var)| (-factor, *var)), 0);
        self.at_most(terms, 0);
    }

    pub(super) fn low(&self, var: Var) -> i64 {
        self.bounds[var].0
    }

    pub(super) fn high(&self, var: Var) -> i64 {
        self.bounds[var].1
    }

    pub(super) fn is_open(&self, var: Var) -> bool {
        self.low(var) < self.high(var)
    }

    /// Narrows a variable, and all that follows from that. After `false`, the store is good only for [`Self::undo`].
    pub(super) fn narrow(&mut self, var: Var, low: i64, high: i64) -> bool {
        let (low, high) = (low.max(self.low(var)), high.min(self.high(var)));
        low <= high && {
            self.set(var, (low, high), usize::MAX);
            self.propagate()
        }
    }

    pub(super) fn mark(&self) -> usize {
        self.trail.len()
    }

    pub(super) fn undo(&mut self, mark: usize) {
        self.trail.drain(mark..).rev().for_each(|(var, bounds)| self.bounds[var] = bounds);
    }

    pub(super) fn propagate(&mut self) -> bool {
        while let Some(index) = self.queue.pop_front() {
            self.rows[index].queued = false;
            if !self.enforce(index) {
                self.queue.drain(..).for_each(|index| self.rows[index].queued = false);
                return false;
            }
        }
        true
    }

    fn enforce(&mut self, index: usize) -> bool {
        let row = &self.rows[index];
        self.steps += row.terms.len() as u64 + 2;
        let (mut slack, mut widest) = (row.limit, 0);
        for (factor, var) in &row.terms {
            let (low, high) = self.bounds[*var];
            slack -= factor * if *factor > 0 { low } else { high };
            widest = widest.max(factor.abs() * (high - low));
        }
        if slack < 0 || widest <= slack {
            return slack >= 0;
        }
        for term in 0..row.terms.len() {
            let (factor, var) = self.rows[index].terms[term];
            let (low, high) = self.bounds[var];
            if factor.abs() * (high - low) > slack {
                let reach = slack / factor.abs();
                self.set(var, if factor > 0 { (low, low + reach) } else { (high - reach, high) }, index);
            }
        }
        true
    }

    fn set(&mut self, var: Var, bounds: (i64, i64), cause: usize) {
        let old = std::mem::replace(&mut self.bounds[var], bounds);
        self.trail.push((var, old));
        for (moved, watchers) in [bounds.0 != old.0, bounds.1 != old.1].into_iter().zip(&self.watchers[var]) {
            for index in watchers.iter().filter(|index| moved && **index != cause) {
                if !std::mem::replace(&mut self.rows[*index].queued, true) {
                    self.queue.push_back(*index);
                }
            }
        }
    }
}
