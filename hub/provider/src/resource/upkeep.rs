//! Finding the resource that an object stands for, and bringing it to its config.

use atoll_api::{DeletionPolicy, FieldChange, GateKind, ManagementPolicy, ReplacePolicy};
use atoll_service::sample;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Course, Pass, Step, Subject, blind, stalls, waits};
use crate::{
    metrics,
    plugin::{Planned, Snapshot},
    session::Session,
    state::{History, State},
    value::digest,
};

/// After this many changes in a row of the same fields, they are taken not to last.
const MAX_REPEATS: u32 = 3;

pub(super) enum Found {
    There(Snapshot, History),
    /// It has a state, and the plugin says that it no longer exists.
    Gone(State),
    /// Nothing has been made, or else nothing is known of what was.
    Nothing,
}

fn names(changes: &[FieldChange], test: impl Fn(&FieldChange) -> bool) -> Vec<String> {
    changes.iter().filter(|change| test(change)).map(|change| change.path[1..].replace('/', ".")).collect()
}

impl Subject<'_> {
    /// `Ok(true)` if that takes an Approval. What must outlast its object is not replaced without one.
    pub(crate) fn may_replace(&self) -> Result<bool, &'static str> {
        let spec = &self.object.spec;
        match spec.replace_policy.unwrap_or_default() {
            ReplacePolicy::Never => Err("replacePolicy is Never"),
            _ if !(spec.allows(ManagementPolicy::Create) && spec.allows(ManagementPolicy::Delete)) => {
                Err("managementPolicies does not have both Create and Delete")
            }
            policy => Ok(policy == ReplacePolicy::Approve
                || self.is_protected()
                || spec.deletion_policy == Some(DeletionPolicy::Orphan)),
        }
    }

    /// The id that has yet to be imported. An object that changes nothing may be pointed at another resource.
    pub(crate) fn due_import(&self) -> Step<Option<String>> {
        let spec = &self.object.spec;
        match (spec.import_id.as_ref(), self.store.state()) {
            (Some(id), Some(state)) if state.history.import_id.as_ref() == Some(id) || state.value["id"] == *id => {
                Ok(None)
            }
            (Some(_), Some(state)) if self.has_a_say() => Err(stalls(
                "Invalid",
                format!(
                    "spec.importId: the object stands for {} already; take this out, or make another object",
                    state.value["id"]
                ),
            )),
            (id, _) => Ok(id.cloned()),
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.object.spec.management_policies.as_ref().is_some_and(Vec::is_empty)
    }

    pub(super) fn has_a_say(&self) -> bool {
        [ManagementPolicy::Create, ManagementPolicy::Update, ManagementPolicy::Delete]
            .into_iter()
            .any(|action| self.object.spec.allows(action))
    }
}

impl Pass<'_> {
    pub(super) async fn converge(&mut self, session: &Session, config: &Value) -> Step {
        self.subject.load().await?;
        match self.find(session).await? {
            Found::There(snapshot, history) => self.update(session, config, snapshot, history).await,
            _ if !self.subject.object.spec.allows(ManagementPolicy::Create) => Err(stalls(
                "NotFound",
                "it does not exist, and managementPolicies does not have Create; name one in spec.importId",
            )),
            Found::Gone(state) => self.restore(session, config, state).await,
            Found::Nothing => self.create_first(session, config).await,
        }
    }

    pub(super) async fn find(&mut self, session: &Session) -> Step<Found> {
        if let Some(id) = self.subject.due_import()? {
            let found = self.subject.import(&session.plugin, &id).await?;
            let history =
                History { import_id: Some(id.clone()), is_shared: !self.subject.has_a_say(), ..History::default() };
            self.adopt(session, &found, &history).await?;
            self.announce(EventType::Normal, "Imported", &format!("it stands for {id}"));
            return Ok(Found::There(found, history));
        }
        let Some(state) = self.subject.store.state().cloned() else { return self.recover(session).await };
        let found = self.subject.refresh(&session.plugin, &state).await?;
        let age = state.history.created_at.map(|made| Timestamp::now().duration_since(made).unsigned_abs());
        match found.value.is_null() {
            false if state.history.is_shared && self.subject.has_a_say() => {
                let history = History { is_shared: false, ..state.history };
                self.adopt(session, &found, &history).await?;
                Ok(Found::There(found, history))
            }
            false => {
                let history = History { is_unseen: false, is_shared: !self.subject.has_a_say(), ..state.history };
                Ok(Found::There(found, history))
            }
            true if age.is_some_and(|age| age < self.subject.host.settings.settle_time) => {
                Err(waits("Settling", "it has just been made, and does not show yet"))
            }
            true => Ok(Found::Gone(state)),
        }
    }

    /// Two objects that both change a resource would fight over it, and either could delete it.
    pub(super) async fn adopt(&mut self, session: &Session, found: &Snapshot, history: &History) -> Step {
        let (subject, kind) = (&self.subject, self.kind);
        for rival in
            subject.store.rivals(&self.state_of(session, found, history)?).await?.iter().filter(|_| subject.has_a_say())
        {
            let mut steps = rival.split('/').skip(1);
            let key = atoll_service::Key::new(steps.next().unwrap_or_default(), steps.next().unwrap_or_default());
            let other = kind.objects.get(&key).and_then(Result::ok);
            let other = other.map(|other| Subject::new(subject.host, subject.release, &kind.resource, other));
            // A pause gives nothing up.
            if other.is_some_and(|other| other.has_a_say() || other.is_paused()) {
                return Err(stalls(
                    "ImportFailed",
                    format!("the {} {key} stands for that resource already", kind.resource.kind),
                ));
            }
        }
        self.hold().await?;
        self.record(session, found, history).await
    }

    fn state_of(&self, session: &Session, snapshot: &Snapshot, history: &History) -> Step<State> {
        let subject = &self.subject;
        Ok(State::new(subject.release, subject.type_()?, snapshot, (&session.config, &session.digest), history.clone()))
    }

    pub(super) async fn record(&mut self, session: &Session, snapshot: &Snapshot, history: &History) -> Step {
        self.subject.secrets.learn(&self.subject.type_()?.shape, &snapshot.value);
        self.seen = Some(snapshot.value.clone());
        let state = self.state_of(session, snapshot, history)?;
        self.subject
            .store
            .save(state)
            .await
            .map_err(|why| stalls("StateUnstorable", format!("its state cannot be stored: {why}")))
    }

    async fn update(&mut self, session: &Session, config: &Value, found: Snapshot, mut history: History) -> Step {
        self.hold().await?;
        self.seen = Some(found.value.clone());
        let course = match self.subject.object.spec.allows(ManagementPolicy::Update) {
            true => self.subject.course(&session.plugin, &found, config).await,
            false => return self.record(session, &found, &history).await,
        };
        if matches!(course, Ok(Course::Rest)) {
            (history.applied, self.memory.repeats) = (digest(config), None);
        }
        self.record(session, &found, &history).await?;
        match course? {
            Course::Rest => Ok(()),
            Course::Update(planned) => {
                let changes = self.subject.differences(&found.value, &planned.value, &[])?;
                self.count_repeat(names(&changes, |_| true), digest(config) == history.applied)?;
                if digest(config) == history.applied {
                    metrics::DRIFT.with_label_values(&["changed"]).inc();
                    let fields = sample(names(&changes, |change| !change.unknown), ", ");
                    self.announce(
                        EventType::Warning,
                        "Drifted",
                        &format!("it is put right, as it differed in {fields}"),
                    );
                }
                self.change(session, config, planned, history).await
            }
            Course::Replace { planned, forced } => {
                let changes = self.subject.differences(&found.value, &planned.value, &forced)?;
                let fields = names(&changes, |change| change.forces_replacement);
                let (what, is_again) = (sample(&fields, ", "), digest(config) == history.applied);
                let refusal =
                    |why| stalls("ReplacementRefused", format!("a change of {what} takes a replacement, and {why}"));
                // One that did not help the last time is not made again unasked.
                if self.subject.may_replace().map_err(refusal)? || (is_again && self.memory.repeats.is_some()) {
                    let message =
                        format!("deleting {} and making it again (for a change of {what})", self.subject.reference);
                    self.pass_gate(GateKind::Replace, &json!([config, found.value["id"], forced]), message).await?;
                }
                self.memory.repeats = Some((fields, 0, Instant::now()));
                self.announce(
                    EventType::Normal,
                    "Replacing",
                    &format!("it is deleted and made again, for a change of {what}"),
                );
                self.destroy(session, &found).await?;
                self.create(session, config, planned, history.import_id).await
            }
        }
    }

    pub(super) async fn change(
        &mut self,
        session: &Session,
        config: &Value,
        planned: Planned,
        mut history: History,
    ) -> Step {
        session.plugin.turn().await;
        let (result, outcome) = self.apply(session, planned, "Updating").await?;
        if outcome.is_ok() {
            history.applied = digest(config);
        }
        // The older SDK answers a failed change with all that was asked for, and some of that no read would correct.
        if !result.value.is_null() && outcome.is_ok() {
            self.record(session, &result, &history).await?;
        }
        outcome.map_err(|failure| stalls("UpdateFailed", format!("it cannot be changed: {failure}")))
    }

    /// A difference that every change leaves would be changed for ever. It is then tried ever more rarely.
    fn count_repeat(&mut self, fields: Vec<String>, is_same_config: bool) -> Step {
        let earlier = self.memory.repeats.as_ref().filter(|(earlier, ..)| is_same_config && *earlier == fields);
        let (count, since) = earlier.map_or((0, Default::default()), |(_, count, last)| (*count, last.elapsed()));
        let poll = std::time::Duration::from(self.provider.spec.poll_interval);
        if count >= MAX_REPEATS && since < poll * 2u32.pow(count.min(8)) {
            let what = sample(&fields, ", ");
            return Err(blind(
                "KeepsDiffering",
                format!(
                    "{what} still differed after {count} changes; write it as status.atProvider has it, or find what changes it"
                ),
            ));
        }
        self.memory.repeats = Some((fields, count + 1, Instant::now()));
        Ok(())
    }

    /// Other settings may simply not see it, and an empty copy of what is protected would hide a loss.
    async fn restore(&mut self, session: &Session, config: &Value, state: State) -> Step {
        let planned = self.plan_creation(session, config).await?;
        let doubt = match state.seen_with == session.digest {
            false => Some("the ProviderConfig has changed since it was last seen"),
            true if state.history.is_unseen => Some("it has not been seen since it was made"),
            true => self.subject.is_protected().then_some("it is protected"),
        };
        if let Some(doubt) = doubt {
            let message = format!("making {} again (it cannot be found, and {doubt})", self.subject.reference);
            self.pass_gate(GateKind::Create, &json!([config, session.digest]), message).await?;
        }
        metrics::DRIFT.with_label_values(&["gone"]).inc();
        self.announce(EventType::Warning, "Drifted", "it had gone, and is made again");
        self.create(session, config, planned, state.history.import_id).await
    }
}
