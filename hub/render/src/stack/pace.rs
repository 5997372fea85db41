//! Which instances get an edit of their Stack, or of their Composition, next.

use atoll_api::Portion;
use serde_json::Value;

use super::{Blueprint, Program};

/// What some instances of a kind have in common, and get edits of together: a Stack, or one Composition.
pub struct Line {
    /// That of the Composition, if it is one.
    pub name: String,
    /// Of all that bears on those instances.
    pub digest: String,
    max_unavailable: Portion,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// It has been given the version that is served.
    pub is_updated: bool,
    /// It was ready when it was given a version, and has not been since.
    pub is_on_trial: bool,
    pub readiness: Readiness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    Unready,
    /// Its status is not about what it now is.
    Unjudged,
}

impl Blueprint {
    /// `None` if no Composition is for the instance.
    pub fn line(&self, instance: &Value) -> Option<&Line> {
        match &self.program {
            Program::Graph { line, .. } | Program::Claim(_, line) => Some(line),
            Program::Composite(composite) => composite.choose(instance).ok().map(|choice| &choice.line),
        }
    }
}

impl Line {
    pub(super) const USUAL_PACE: Portion = Portion::Percent(25);

    pub(super) fn new(name: &str, digest: &str, max_unavailable: Option<Portion>) -> Self {
        let max_unavailable = max_unavailable.unwrap_or(Self::USUAL_PACE);
        Self { name: name.to_owned(), digest: digest.to_owned(), max_unavailable }
    }

    /// How many of so many instances may be on trial.
    pub fn budget(&self, instances: usize) -> usize {
        self.max_unavailable.of(instances).max(1)
    }

    /// The places of those to update now, each with whether it is then on trial.
    ///
    /// Those that an earlier edit broke get the next one first, and the rest only as they recover. One that is broken for
    /// reasons of its own uses no budget, or it would hold up every edit.
    pub fn next_to_update(&self, members: &[Member]) -> Vec<(usize, bool)> {
        let mut left =
            self.budget(members.len()).saturating_sub(members.iter().filter(|member| member.is_on_trial).count());
        let is_halted = left == 0;
        let turn = |(index, member): (usize, &Member)| match member.readiness {
            _ if member.is_updated => None,
            _ if member.is_on_trial => Some((index, true)),
            Readiness::Unready if !is_halted => Some((index, false)),
            Readiness::Ready => {
                left = left.checked_sub(1)?;
                Some((index, true))
            }
            _ => None,
        };
        members.iter().enumerate().filter_map(turn).collect()
    }
}
