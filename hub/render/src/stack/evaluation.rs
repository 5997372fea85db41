//! What an instance stands for just now, and what follows for its status and for what it no longer has a use for.

use std::{collections::BTreeSet, time::Duration};

use atoll_api::{Conditions, Makeup, ObjectRef, ResourceState, ResourceStatus, Standing, Verdict, Waiting, printable};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value};

use super::{Blueprint, CONNECTION, Source};
use crate::function::{Remark, Report};

const MAX_LISTED: usize = 100;
const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_OWN_CONDITIONS: usize = 24;
/// The conditions that no Function can set.
pub(super) const RESERVED: [&str; 4] =
    [atoll_api::READY, atoll_api::RECONCILING, atoll_api::STALLED, atoll_api::SYNCED];

/// One object that an instance should have.
#[derive(Clone, Debug)]
pub struct Part {
    pub id: String,
    pub object: ObjectRef,
    pub manifest: Value,
    /// It is made after those of a lower rank that it reads, and deleted before all of a lower rank.
    pub rank: usize,
    pub protect: bool,
    /// The expressions in it whose values are yet to come. Only an eager evaluation leaves any.
    pub open: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Evaluation {
    pub variant: Option<String>,
    /// All that can be worked out so far, in order.
    pub parts: Vec<Part>,
    pub resources: Vec<ResourceStatus>,
    /// The Stack's own fields of the status.
    pub status: Map<String, Value>,
    pub connection_secret: Option<String>,
    /// What is wrong, and is not about one resource.
    pub failure: Option<String>,
    /// A Function's word on whether it is ready, which counts over its resources'.
    pub ready: Option<bool>,
    pub conditions: Vec<Report>,
    pub remarks: Vec<Remark>,
    /// How soon a Function wants to be asked again.
    pub ttl: Option<Duration>,
}

impl Blueprint {
    /// Records a verdict, and the conditions that Functions have given.
    pub fn judge(
        &self,
        conditions: &mut Conditions,
        generation: Option<i64>,
        evaluation: &Evaluation,
        verdict: &Verdict,
        now: Timestamp,
    ) {
        match self.source {
            Source::Stack(_) => conditions.judge(generation, verdict, now),
            _ => conditions.judge_sync(
                generation,
                verdict,
                Some(verdict).filter(|it| it.standing == Standing::Stalled),
                now,
            ),
        }
        let is_given = |kind: &str| evaluation.conditions.iter().any(|report| report.kind == kind);
        conditions
            .conditions
            .retain(|old| RESERVED.contains(&&*old.type_) || is_given(&old.type_) || !evaluation.is_whole());
        for (index, Report { kind, holds, reason, message, .. }) in evaluation.conditions.iter().enumerate() {
            let is_last = evaluation.conditions[index + 1..].iter().all(|later| later.kind != *kind);
            if is_last
                && (conditions.get(kind).is_some() || conditions.conditions.len() < RESERVED.len() + MAX_OWN_CONDITIONS)
            {
                conditions.set(kind, *holds, reason, message, now);
            }
        }
    }
}

impl Part {
    /// The manifest as it is read back: a Secret has no `stringData`.
    pub fn stored(&self) -> Value {
        let mut manifest = self.manifest.clone();
        let texts = manifest["stringData"].as_object().filter(|texts| texts.values().all(Value::is_string)).cloned();
        let has_room = manifest["data"].is_null() || manifest["data"].is_object();
        if let Some(texts) = texts.filter(|_| self.object.qualified_kind() == "Secret" && has_room) {
            manifest.as_object_mut().map(|fields| fields.remove("stringData"));
            for (key, text) in texts {
                manifest["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into();
            }
        }
        manifest
    }
}

impl Evaluation {
    pub(super) fn note(&mut self, id: &str, object: Option<&ObjectRef>, state: ResourceState, message: &str) {
        let message = printable(&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]);
        self.resources.push(ResourceStatus { id: id.to_owned(), object: object.cloned(), state, message });
    }

    /// Whether it is known which objects the instance should have, and nothing has failed. Until then, none is surplus.
    pub fn is_whole(&self) -> bool {
        let is_open =
            |resource: &ResourceStatus| matches!(resource.state, ResourceState::Failed | ResourceState::Waiting);
        self.failure.is_none() && !self.resources.iter().any(is_open)
    }

    /// The identities of the objects that it should have, or reads.
    pub fn wanted(&self) -> BTreeSet<String> {
        let read = self.resources.iter().flat_map(|resource| &resource.object);
        self.parts.iter().map(|part| &part.object).chain(read).map(ObjectRef::identity).collect()
    }

    /// Whether what is surplus may go. Any resource could be its successor, and one that has lost its status in a restore
    /// could be why it seems surplus.
    pub fn is_settled(&self) -> bool {
        let is_busy = |resource: &ResourceStatus| resource.state == ResourceState::Progressing;
        self.is_whole() && self.ready != Some(false) && !self.resources.iter().any(is_busy)
    }

    /// How the worst of its resources stands, and why, unless all are ready. A failure is worse than a wait for an Approval.
    pub fn trouble(&self) -> Option<(ResourceState, String)> {
        if let Some(failure) = &self.failure {
            return Some((ResourceState::Failed, failure.clone()));
        }
        let worst = self
            .resources
            .iter()
            .filter(|resource| resource.state != ResourceState::Progressing || self.ready != Some(true))
            .min_by_key(|resource| (resource.state, Waiting::is_told_in(&resource.message)))
            .filter(|worst| worst.state < ResourceState::Ready)?;
        let about = worst.object.as_ref().map_or_else(|| worst.id.clone(), |object| format!("{} ({object})", worst.id));
        Some((worst.state, format!("{about}: {}", worst.message)))
    }

    pub fn verdict(&self) -> Verdict {
        let is_counted = |resource: &&ResourceStatus| {
            resource.id != CONNECTION && !matches!(resource.state, ResourceState::Leaving | ResourceState::Excluded)
        };
        let counted = || self.resources.iter().filter(is_counted);
        let ready = counted().filter(|resource| resource.state == ResourceState::Ready).count();
        let summary = format!("{ready} of {} resources ready", counted().count());
        match self.trouble() {
            None | Some((ResourceState::Leaving, _)) if self.ready == Some(false) => {
                Standing::Reconciling.because("Progressing", format!("{summary}; a Function says that it is not ready"))
            }
            None => Standing::Ready.because("Healthy", summary),
            Some((_, words)) if self.failure.is_some() => Standing::Stalled.because("EvaluationFailed", words),
            Some((ResourceState::Failed, words)) => {
                Standing::Stalled.because("ResourceFailed", format!("{summary}; {words}"))
            }
            Some((ResourceState::Leaving, words)) => {
                Standing::Settling.because("Pruning", format!("{summary}; {words}"))
            }
            Some((_, words)) => Standing::Reconciling.because("Progressing", format!("{summary}; {words}")),
        }
    }

    pub fn makeup(&self, version: &str) -> Makeup {
        let mut resources = self.resources.clone();
        if resources.len() > MAX_LISTED {
            resources.sort_by_key(|resource| resource.state);
        }
        let more = resources.drain(resources.len().min(MAX_LISTED)..).count().try_into().unwrap_or(i32::MAX);
        Makeup {
            version: version.to_owned(),
            variant: self.variant.clone(),
            connection_secret: self.connection_secret.clone(),
            resources,
            more,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_part_is_told_before_one_that_waits_for_an_approval() {
        let failed = |id: &str, message: &str| ResourceStatus {
            id: id.to_owned(),
            object: None,
            state: ResourceState::Failed,
            message: message.to_owned(),
        };
        let resources = vec![failed("safe", "a deletion waits for `atoll approve safe/a`"), failed("web", "broken")];
        let evaluation = Evaluation { resources, ..Evaluation::default() };
        assert_eq!(evaluation.trouble(), Some((ResourceState::Failed, "web: broken".to_owned())));
    }
}
