//! One pass over a managed resource: read it, plan, and carry the plan out or say why not.

mod connection;
mod creation;
mod deletion;
mod gate;
mod report;
mod subject;
mod upkeep;
mod wish;

use std::{sync::Arc, time::Duration};

use atoll_api::{Approval, ManagementPolicy, Provider, Standing, Verdict, Waiting};
use atoll_service::{Backoff, Key, Outcome};
use serde_json::Value;
pub(crate) use subject::{Course, Subject};
use tokio::time::Instant;
pub(crate) use wish::Foresight;

use crate::{host::Host, kinds::Kind, plugin::Failure};

const FINALIZER: &str = "atoll.dev/provider";
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

/// What is worth knowing from one pass to the next, and may be lost.
#[derive(Clone)]
pub(crate) struct Memory {
    generation: Option<i64>,
    backoff: Backoff,
    /// The fields that the last passes have all had to change, how many those were, and when the last was.
    repeats: Option<(Vec<String>, u32, Instant)>,
    has_failed_to_delete: bool,
    is_deletion_approved: bool,
}

/// Why a pass gets no further.
pub(crate) enum Halt {
    /// It is not as its object says.
    Stalls(Verdict),
    /// It cannot be looked at. If it was ready, it is taken to be so still.
    Blind(Verdict),
    /// The API server did not do as it was asked.
    Api(anyhow::Error),
}

type Step<T = ()> = Result<T, Halt>;

struct Pass<'a> {
    subject: Subject<'a>,
    kind: &'a Kind,
    provider: &'a Provider,
    memory: Memory,
    /// Those for it that have yet to be judged.
    approvals: Vec<Arc<Approval>>,
    waiting: Option<Waiting>,
    /// What it was found or made to be.
    seen: Option<Value>,
    has_applied: bool,
}

impl From<kube::Error> for Halt {
    fn from(error: kube::Error) -> Self {
        Self::Api(error.into())
    }
}

fn stalls(reason: &'static str, message: impl ToString) -> Halt {
    Halt::Stalls(Standing::Stalled.because(reason, message.to_string()))
}

fn blind(reason: &'static str, message: impl ToString) -> Halt {
    Halt::Blind(Standing::Stalled.because(reason, message.to_string()))
}

fn waits(reason: &'static str, message: impl ToString) -> Halt {
    Halt::Blind(Standing::Reconciling.because(reason, message.to_string()))
}

fn unread(failure: Failure) -> Halt {
    blind("ReadFailed", format!("it cannot be read: {failure}"))
}

pub(crate) async fn reconcile(host: Arc<Host>, ticket: Key) -> Outcome {
    let Some((release, provider)) = host.footing() else { return Ok(None) };
    let (kind, name) = ticket.name.split_once('/').unwrap_or_default();
    let (is_defined, kind) = (|| crate::release::is_defined(&host, kind), host.kinds.read().get(kind).cloned());
    if kind.as_ref().map_or_else(is_defined, |kind| kind.objects.health().is_err()) {
        return Ok(Some(Duration::from_millis(250)));
    }
    let approvals = host.approvals.starting_with(&ticket.sibling("")).into_iter().filter_map(|(_, entry)| entry.ok());
    let approvals: Vec<_> = approvals.filter(|approval| host.subject_of(approval).as_ref() == Some(&ticket)).collect();
    let (kind, object) = match kind.as_ref().and_then(|kind| Some((kind, kind.objects.get(&ticket.sibling(name))?))) {
        Some((kind, Ok(object))) => (kind, object),
        Some((_, Err(invalid))) => anyhow::bail!("it cannot be read, and is left as it is: {}", invalid.error),
        None => {
            host.memories.lock().remove(&ticket);
            host.interests.forget(&ticket);
            gate::turn_down(&host, &approvals, "NoSubject", &format!("there is no {} in this namespace", ticket.name))
                .await?;
            return Ok(None);
        }
    };
    let generation = object.metadata.generation;
    let mut memory = host.memories.lock().remove(&ticket).unwrap_or(Memory {
        generation,
        backoff: RETRY,
        repeats: None,
        has_failed_to_delete: false,
        is_deletion_approved: false,
    });
    if memory.generation != generation {
        memory = Memory { generation, backoff: RETRY, repeats: None, ..memory };
    }
    let subject = Subject::new(&host, &release, &kind.resource, object);
    let mut pass =
        Pass { subject, kind, provider: &provider, memory, approvals, waiting: None, seen: None, has_applied: false };
    let outcome = if pass.subject.object.metadata.deletion_timestamp.is_some() {
        pass.delete().await.map(|()| None)
    } else {
        pass.keep().await.map(Some)
    };
    let again = pass.conclude(outcome).await;
    host.memories.lock().insert(ticket, pass.memory);
    again
}

impl Pass<'_> {
    fn heed_pause(&self) -> Step {
        let pause =
            Standing::Idle.because("Paused", "nothing is read, changed or deleted while managementPolicies is empty");
        if self.subject.is_paused() { Err(Halt::Stalls(pause)) } else { Ok(()) }
    }

    async fn keep(&mut self) -> Step<Verdict> {
        self.heed_pause()?;
        let session = self.subject.session(self.subject.config_name()).await?;
        let config = self.subject.wish(None).await?;
        if self.subject.type_()?.is_data {
            self.hold().await?;
            self.seen = Some(self.subject.look_up(&session.plugin, &config).await?);
        } else {
            self.converge(&session, &config).await?;
        }
        self.publish().await?;
        let is_managed = !self.subject.type_()?.is_data && self.subject.object.spec.allows(ManagementPolicy::Update);
        Ok(match is_managed {
            true => Standing::Ready.because("Available", "it is as its spec says"),
            false => Standing::Ready.because("Observed", "it is read, and not changed"),
        })
    }
}
