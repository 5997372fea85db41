//! When an Application's sources are looked at. Those that have to be fetched are looked at beside its passes, so that a
//! server that hangs holds up no failover.

use std::{sync::Arc, time::Duration};

use atoll_api::{Application, Provenance, Revision, Source, Standing, ValuesKind, Verdict};
use atoll_proto::Digest;
use atoll_service::{Lane, describe};
use kube::ResourceExt;
use tokio::{sync::oneshot, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Edits, Setback, settle,
    sources::{self, EMPTY, Found, INVALID, UNREADABLE, UPLOAD_UNREADABLE},
    trial,
};
use crate::{cache::Key, hub::Hub};

/// It doubles, up to the interval between polls.
const FIRST_RETRY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Polling {
    asked: Option<(Generation, Digest)>,
    running: Option<Look>,
    last: Option<Last>,
    /// The latest that a look has found.
    found: Option<Found>,
}

/// With the UID, since generations start again when an object is deleted and made anew.
type Generation = (Option<String>, Option<i64>);

/// Whatever calls for a look at once when it changes.
#[derive(Clone, PartialEq)]
struct Question {
    asked: Digest,
    refresh: Option<String>,
    /// The versions of the Secrets that have values.
    secrets: Vec<Option<String>>,
    tenant: Option<(Option<String>, Option<i64>)>,
}

struct Look {
    question: Question,
    answer: oneshot::Receiver<Result<Found, Verdict>>,
    _task: AbortOnDropHandle<()>,
}

struct Last {
    question: Question,
    at: Instant,
    failure: Option<Verdict>,
    /// How many have failed in a row.
    failures: u32,
}

/// For an application's status.
pub(super) struct Report {
    pub(super) failure: Option<Verdict>,
    /// `None` if no look of this hub's has got so far.
    pub(super) provenance: Option<Vec<Provenance>>,
    pub(super) refreshed: Option<String>,
}

/// What the sources give, if that is not `intact`: the newest Revision, where its content is stored.
pub(super) async fn latest(
    hub: &Arc<Hub>,
    app: &Arc<Application>,
    intact: Option<&Revision>,
) -> Result<Option<Found>, Setback> {
    let (key, recorded) = (Key::of(&app.metadata), intact.and_then(found_in));
    let question = question(hub, &key, app);
    let (is_due, known) = with(hub, &key, |polling| {
        polling.collect();
        polling.compare(recorded.as_ref());
        (polling.is_due(hub, app, &question), polling.found.clone().or(recorded.clone()))
    });
    if is_due && is_fetched(app) {
        let look = start(hub.clone(), app.clone(), question.clone(), known);
        with(hub, &key, |polling| polling.running = Some(look));
    } else if is_due {
        let answer = settle(sources::look(hub, app, question.asked, known, &**hub, &Edits::default()).await)?;
        with(hub, &key, |polling| {
            polling.take(question.clone(), answer);
            polling.compare(recorded.as_ref());
        });
    }
    let answer = with(hub, &key, |polling| {
        let last = polling.last.as_ref().filter(|last| last.question.asked == question.asked)?;
        Some(last.failure.clone().map_or_else(|| Ok(polling.found.clone().filter(|found| found.built.is_some())), Err))
    });
    answer.unwrap_or_else(|| as_before(app, recorded.is_some()).map(|()| None)).map_err(Setback::Verdict)
}

/// `None` until a look has ended.
pub(super) fn report(hub: &Hub, key: &Key) -> Option<Report> {
    with(hub, key, |polling| {
        let asked = polling.asked.as_ref()?.1;
        let last = polling.last.as_ref().filter(|last| last.question.asked == asked)?;
        let provenance = polling.found.as_ref().map(|found| found.provenance.clone());
        Some(Report { failure: last.failure.clone(), provenance, refreshed: last.question.refresh.clone() })
    })
}

/// How long it is until the next look, if one is to come by itself.
pub(super) fn next_look(hub: &Hub, app: &Application) -> Option<Duration> {
    with(hub, &Key::of(&app.metadata), |polling| {
        let last = polling.last.as_ref().filter(|_| polling.running.is_none() && is_fetched(app))?;
        Some(last.wait(hub, app).saturating_sub(last.at.elapsed()))
    })
}

/// Ends a look that is under way.
pub(super) fn stop(hub: &Hub, key: &Key) {
    with(hub, key, |polling| polling.running = None);
}

pub(super) fn is_fetched(app: &Application) -> bool {
    app.spec.sources.iter().any(Source::is_fetched)
}

impl Polling {
    fn collect(&mut self) {
        let Some(mut look) = self.running.take() else { return };
        match look.answer.try_recv() {
            Ok(answer) => self.take(look.question, answer),
            Err(oneshot::error::TryRecvError::Empty) => self.running = Some(look),
            Err(oneshot::error::TryRecvError::Closed) => {}
        }
    }

    fn take(&mut self, question: Question, answer: Result<Found, Verdict>) {
        let before = self.last.as_ref().filter(|last| last.question == question).map_or(0, |last| last.failures);
        let failure = answer.map(|found| self.found = Some(found)).err();
        let failures = if failure.is_some() { before + 1 } else { 0 };
        (self.last, self.running) = (Some(Last { question, at: Instant::now(), failure, failures }), None);
    }

    /// Lets go of content that a Revision has. Content that none has any more must be built again.
    fn compare(&mut self, recorded: Option<&Found>) {
        let Some(found) = &mut self.found else { return };
        if recorded.is_some_and(|recorded| recorded.content == found.content) {
            found.built = None;
        } else if found.built.is_none() {
            (self.found, self.running) = (None, None);
            self.last.take_if(|last| last.failure.is_none());
        }
    }

    fn is_due(&self, hub: &Hub, app: &Application, question: &Question) -> bool {
        match (&self.running, &self.last) {
            (Some(look), _) => look.question != *question,
            (None, Some(last)) if last.question == *question => match is_fetched(app) {
                true => last.at.elapsed() >= last.wait(hub, app),
                false => last.failure.as_ref().is_some_and(|failure| ![INVALID, EMPTY].contains(&failure.reason)),
            },
            (None, _) => true,
        }
    }
}

impl Last {
    fn wait(&self, hub: &Hub, app: &Application) -> Duration {
        let interval = app.spec.poll_interval.map_or(hub.settings.poll_interval, Duration::from);
        let retry =
            self.failures.checked_sub(1).map(|doublings| FIRST_RETRY.saturating_mul(2u32.saturating_pow(doublings)));
        retry.map_or(interval, |retry| retry.min(interval))
    }
}

fn with<T>(hub: &Hub, key: &Key, work: impl FnOnce(&mut Polling) -> T) -> T {
    hub.memos.with(key, |memo| work(&mut memo.polling))
}

fn question(hub: &Hub, key: &Key, app: &Application) -> Question {
    let generation = (app.uid(), app.metadata.generation);
    let known = with(hub, key, |polling| polling.asked.clone()).filter(|(of, _)| *of == generation);
    let asked = known.map_or_else(|| sources::asked(app), |(_, asked)| asked);
    with(hub, key, |polling| polling.asked = Some((generation, asked)));
    let secrets = app.spec.sources.iter().flat_map(Source::values_from).filter(|from| from.kind == ValuesKind::Secret);
    Question {
        asked,
        tenant: crate::tenant::of(hub, &key.namespace).ok().map(|tenant| (tenant.uid(), tenant.metadata.generation)),
        refresh: app.annotations().get(Application::REFRESH_ANNOTATION).cloned(),
        secrets: secrets.map(|from| hub.secrets.get(&key.sibling(&from.name))?.ok()?.resource_version()).collect(),
    }
}

fn start(hub: Arc<Hub>, app: Arc<Application>, question: Question, known: Option<Found>) -> Look {
    let ((sender, answer), asked) = (oneshot::channel(), question.asked);
    let task = tokio::spawn(async move {
        let answer =
            settle(sources::look(&hub, &app, asked, known, &*hub, &Edits::default()).await).unwrap_or_else(|error| {
                Err(Standing::Unknown.because("HubError", format!("the hub will try again: {}", describe(&*error))))
            });
        sender.send(answer).ok();
        hub.queues.applications.post(Lane::Urgent, [Key::of(&app.metadata)]);
    });
    Look { question, answer, _task: AbortOnDropHandle::new(task) }
}

fn found_in(revision: &Revision) -> Option<Found> {
    let (inputs, content) = (revision.spec.inputs.parse().ok()?, revision.spec.content.digest.parse().ok()?);
    Some(Found { inputs, content, provenance: revision.spec.sources.clone(), built: None })
}

/// Until its first look has ended, a hub says what the hub before it did, and so writes nothing.
fn as_before(app: &Application, is_recorded: bool) -> Result<(), Verdict> {
    let said = app.status.as_ref().and_then(|status| status.conditions.get(Application::SOURCES_READ));
    let said = said.filter(|said| said.observed_generation == app.metadata.generation);
    let stall = said.and_then(|said| {
        let reason = [INVALID, EMPTY, UNREADABLE, UPLOAD_UNREADABLE, trial::FAILED]
            .into_iter()
            .find(|reason| *reason == said.reason)?;
        Some(Standing::Stalled.because(reason, &said.message))
    });
    match stall {
        None if is_recorded && said.is_some_and(|said| said.status == "True") => Ok(()),
        stall => {
            Err(stall.unwrap_or_else(|| Standing::Reconciling.because("ReadingSources", "the sources are being read")))
        }
    }
}
