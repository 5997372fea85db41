//! An application's `needs`: how the instances that its clusters want stand, making them, and letting go of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use atoll_api::{
    Application, ClusterName, Conditions, DeletionPolicy, ObjectRef, OnMove, READY,
    ResourceState::{self, Failed, Progressing, Ready, Waiting},
    STALLED, Standing, Tenant, Verdict, mark,
};
use atoll_gateway::Heard;
use atoll_render::{Needs, Wish};
use atoll_scheduler::{Placement, Request, Want, Wants};
use atoll_service::{counted, sample};
use atoll_stacks::{Lookup, NeedChange};
use futures::{StreamExt, stream};
use kube::{Resource, runtime::events::EventType};
use serde::Deserialize;
use serde_json::Value;

use super::ledger::Ledger;
use crate::{cache::Key, hub::Hub};

const CONCURRENT_WRITES: usize = 8;
/// For an instance that the API server has refused.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// For clusters to be done with one.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Survey {
    pub(super) wants: Wants,
    pub(super) standbys: BTreeSet<ObjectRef>,
    /// One for each need and instance.
    entries: BTreeMap<(String, Option<ObjectRef>), Entry>,
    /// What the scheduler then said: the instances that are to exist, and the clusters that wait for theirs.
    pub(super) due: BTreeSet<ObjectRef>,
    pub(super) lacking: BTreeSet<ClusterName>,
}

struct Entry {
    manifest: Option<Value>,
    state: ResourceState,
    message: String,
    /// It is a standby that no chosen cluster wants.
    is_spare: bool,
}

/// For the application's status.
#[derive(Default)]
pub(super) struct Account {
    /// How its needs stand, if it has any.
    pub(super) standing: Option<Verdict>,
    /// That keeps it from being ready.
    pub(super) holds_back: bool,
    pub(super) kept: Vec<String>,
    pub(super) again: Option<Duration>,
}

impl Survey {
    pub(super) fn take(
        hub: &Hub,
        app: &Application,
        tenant: &Tenant,
        request: &Request<'_>,
        placement: &Placement,
    ) -> Result<Self, Verdict> {
        let invalid = |flaw| Standing::Stalled.because("InvalidNeed", format!("nothing changes: {flaw}"));
        let needs = Needs::check(app).map_err(invalid)?;
        let (mut survey, mut domains) = (Self::default(), BTreeMap::<_, Arc<[Want]>>::new());
        if needs.has_standby() {
            let look = |wish: &Wish<'_>| examine(hub, tenant, &scoped(hub, wish)).1;
            for wish in needs.standbys(&request.tiers().map_err(invalid)?, look) {
                let wish = scoped(hub, &wish);
                let entry = Entry { is_spare: true, ..examine(hub, tenant, &wish).0 };
                survey.standbys.extend(wish.instance.clone());
                survey.entries.insert((wish.need.name.clone(), wish.instance), entry);
            }
        }
        let bindings = || request.standing.values().flat_map(|decision| &decision.needs);
        let fleet = request.fleet.iter().take_while(|_| !app.spec.needs.is_empty());
        for member in fleet.filter(|member| placement.targets.contains_key(member.name)) {
            let wants = domains.entry(needs.domain(member.cluster)).or_insert_with(|| {
                let mut wants = Vec::new();
                needs.wishes(member.cluster, |wish| {
                    let wish = scoped(hub, wish);
                    let (entry, found) = examine(hub, tenant, &wish);
                    let (need, is_guarded) = (wish.need.name.clone(), wish.need.on_move != Some(OnMove::Create));
                    wants.push(Want {
                        need: need.clone(),
                        instance: wish.instance.clone(),
                        is_ready: entry.state == Ready,
                        is_guarded,
                    });
                    survey.entries.insert((need, wish.instance), entry);
                    found
                });
                // What a standby copies may be lost with its region. That is no reason to keep the application there.
                let is_standby = |want: &Want| want.instance.as_ref().is_some_and(|own| survey.standbys.contains(own));
                if wants.iter().any(is_standby) {
                    for want in wants.iter_mut().filter(|want| !want.is_ready) {
                        want.is_ready =
                            bindings().any(|binding| want.instance.iter().any(|own| own.is(&binding.instance)));
                    }
                }
                wants.into()
            });
            survey.wants.insert(member.name.clone(), wants.clone());
        }
        Ok(survey)
    }

    /// Where it would end, whatever has to wait.
    pub(super) async fn changes(
        &self,
        hub: &Hub,
        app: &Application,
        ledger: &Ledger,
    ) -> anyhow::Result<Vec<NeedChange>> {
        let manifests = self.entries.values().filter_map(|entry| entry.manifest.clone());
        let (mut changes, wanted) = (Vec::from_iter(manifests.map(NeedChange::Provide)), self.wanted());
        for dropped in bound(ledger).iter().filter(|named| !wanted.contains(&named.identity())) {
            let made = hub.stacks.find_made_for(&ledger.key, dropped).await?;
            changes.extend(made.filter(|instance| may_prune(app, instance)).map(NeedChange::Discard));
        }
        Ok(changes)
    }

    fn wanted(&self) -> BTreeSet<String> {
        identities(self.entries.keys().flat_map(|(_, instance)| instance))
    }

    /// The worst that is wrong with a need, if anything is. Standbys come last.
    fn worst(&self) -> Option<(&(String, Option<ObjectRef>), &Entry)> {
        let troubled = self.entries.iter().filter(|(_, entry)| entry.state != Ready);
        troubled.min_by_key(|(_, entry)| (entry.is_spare, entry.state))
    }

    pub(super) fn trouble(&self) -> Option<(ResourceState, String)> {
        let ((need, instance), worst) = self.worst()?;
        let about = instance.as_ref().map_or_else(|| need.clone(), |instance| format!("{need} ({instance})"));
        Some((worst.state, format!("{about}{}: {}", if worst.is_spare { ", on standby" } else { "" }, worst.message)))
    }

    /// Says whether none was refused.
    async fn provide(&mut self, hub: &Hub) -> bool {
        let due = self.entries.iter_mut().filter(|((_, instance), _)| {
            instance.as_ref().is_some_and(|instance| self.due.contains(instance) || self.standbys.contains(instance))
        });
        let writes: Vec<_> = due
            .map(|(_, entry)| async move {
                let refusal = hub.stacks.provide(entry.manifest.as_ref()?).await.err()?;
                (entry.state, entry.message) = (Failed, refusal);
                Some(())
            })
            .collect();
        stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await.iter().all(Option::is_none)
    }

    fn verdict(&self) -> Verdict {
        let Some((state, words)) = self.trouble() else {
            return Standing::Ready.because("Ready", counted(self.entries.len(), "instance"));
        };
        let waiting = if self.lacking.is_empty() {
            String::new()
        } else {
            format!("; nothing new goes to {} meanwhile", sample(&self.lacking, ", "))
        };
        match state {
            Failed => Standing::Stalled.because("NeedFailed", format!("the need {words}{waiting}")),
            _ => Standing::Reconciling.because("NeedNotReady", format!("the need {words}{waiting}")),
        }
    }
}

/// The same, with no namespace for an instance of a kind that has none.
fn scoped<'a>(hub: &Hub, wish: &Wish<'a>) -> Wish<'a> {
    let mut wish = wish.clone();
    wish.instance
        .iter_mut()
        .filter(|named| hub.stacks.is_cluster_scoped(named))
        .for_each(|named| named.namespace.clear());
    wish
}

/// Also gives the instance, if the application may read it.
fn examine(hub: &Hub, tenant: &Tenant, wish: &Wish<'_>) -> (Entry, Option<Arc<Value>>) {
    let refused =
        |state, message: &str| (Entry { manifest: None, state, message: message.to_owned(), is_spare: false }, None);
    let Some(named) = &wish.instance else {
        return wish.hitch.as_ref().map_or_else(|| refused(Waiting, ""), |(state, why)| refused(*state, why));
    };
    if let Err(why) = tenant.may_need(named, wish.claim.is_some()) {
        return refused(Failed, &why);
    }
    let (found, (state, message)) = match hub.stacks.look_up(named) {
        Lookup::Unknown => return refused(Waiting, "the hub has yet to read it"),
        Lookup::Unserved => {
            return refused(
                Failed,
                &format!(
                    "no Stack defines {} in {}; `kubectl get atollstacks` lists them",
                    named.kind, named.api_version
                ),
            );
        }
        Lookup::Absent if wish.claim.is_none() => {
            return refused(Failed, &format!("there is none in the namespace {}", named.namespace));
        }
        Lookup::Absent => (None, (Waiting, "it is yet to be made".to_owned())),
        Lookup::Found { instance, .. }
            if wish.claim.is_some()
                && instance["metadata"]["annotations"][mark::NEED].as_str() != wish.claim.as_deref() =>
        {
            (None, (Failed, "it exists already, and is not this application's".to_owned()))
        }
        Lookup::Found { instance, connection } => {
            let conditions = Conditions::deserialize(&instance["status"]).unwrap_or_default();
            let words = conditions.get(READY).map(|ready| ready.message.clone()).unwrap_or_default();
            let standing = match conditions.observed_generation == instance["metadata"]["generation"].as_i64() {
                false => (Progressing, "the hub has yet to look at it".to_owned()),
                true if conditions.is(STALLED) => (Failed, words),
                true if !conditions.is(READY) => (Progressing, words),
                true if wish.need.secret.is_some() && connection.is_none() => {
                    (Failed, atoll_api::Need::NO_CONNECTION.to_owned())
                }
                true => (Ready, String::new()),
            };
            (Some(instance), standing)
        }
    };
    let (state, message) = wish.hitch.clone().unwrap_or((state, message));
    (Entry { manifest: wish.manifest.clone(), state, message, is_spare: false }, found)
}

/// The instances that serve any cluster, or are about to.
pub(super) fn bound(ledger: &Ledger) -> BTreeSet<ObjectRef> {
    let bindings = ledger.decisions.values().flat_map(|decision| &decision.needs);
    let all: BTreeSet<_> = bindings.flat_map(|binding| binding.successor.iter().chain([&binding.instance])).collect();
    all.into_iter().cloned().collect()
}

/// A need, a binding and the hub's view may each have one instance at another version of its kind.
fn identities<'a>(instances: impl IntoIterator<Item = &'a ObjectRef>) -> BTreeSet<String> {
    instances.into_iter().map(ObjectRef::identity).collect()
}

fn is_prunable(instance: &Value) -> bool {
    instance["metadata"]["annotations"][mark::PRUNE] == "true"
}

fn kept(instance: &Value) -> String {
    format!("{} on the hub: it was made for a need, and is not annotated {}", ObjectRef::of(instance), mark::PRUNE)
}

/// The instances that are to be deleted once they serve no cluster.
fn prunable(hub: &Hub, app: &Application) -> Option<Vec<Arc<Value>>> {
    let made = hub.stacks.made_for(&Key::of(&app.metadata))?.into_iter();
    Some(made.filter(|instance| may_prune(app, instance)).collect())
}

fn may_prune(app: &Application, instance: &Value) -> bool {
    app.departure(DeletionPolicy::Delete) == DeletionPolicy::Delete && is_prunable(instance)
}

/// Notes the instances that served a cluster `before` and no longer do. Only that is a reason to delete one: the clusters
/// that want it may just be missing, as during a restore.
pub(super) fn release(hub: &Hub, app: &Application, ledger: &mut Ledger, mut before: BTreeSet<ObjectRef>) {
    before.extend(ledger.journal.released.drain(..));
    if !before.is_empty() {
        let (bound, prunable) = (identities(&bound(ledger)), prunable(hub, app));
        let may_go = |named: &ObjectRef| {
            !bound.contains(&named.identity())
                && prunable.as_ref().is_none_or(|all| all.iter().any(|instance| ObjectRef::of(instance).is(named)))
        };
        ledger.journal.released = before.into_iter().filter(may_go).collect();
    }
}

/// Whether every cluster has said that it runs what it has been given, and none was given anything of an instance.
fn is_out_of_use(hub: &Hub, ledger: &Ledger, instance: &ObjectRef) -> bool {
    let app = ledger.app_key();
    let has_caught_up = |(name, heard): (ClusterName, Heard)| {
        let Heard::Report { report, .. } = heard else { return matches!(heard, Heard::HoldsNothing) };
        let decided = ledger.decisions[&name].revision;
        let given = hub.fleet.rendered(&name, &app).and_then(|given| given.outcome.clone().ok());
        let held = report.held.as_ref().filter(|run| run.revision == decided);
        held.is_some_and(|run| !ledger.varies(decided) || given.is_some_and(|given| given.to_string() == run.digest))
    };
    let is_rendered = ledger.decisions.values().any(|decision| ledger.varies(decision.revision));
    (!is_rendered || hub.renderings.has_done_without(&ledger.key, instance))
        && hub.fleet.heard(&app, ledger.decisions.keys()).into_iter().all(has_caught_up)
}

/// Makes the instances that are due, and deletes those that are released and out of use.
pub(super) async fn carry_out(
    hub: &Hub,
    app: &Application,
    ledger: &Ledger,
    survey: Option<Survey>,
) -> kube::Result<Account> {
    let Some(mut survey) = survey.or_else(|| app.spec.needs.is_empty().then(Survey::default)) else {
        return Ok(Account::default());
    };
    let mut account = Account { again: (!survey.provide(hub).await).then_some(RETRY_AFTER), ..Account::default() };
    account.standing = (!app.spec.needs.is_empty()).then(|| survey.verdict());
    account.holds_back = survey
        .worst()
        .is_some_and(|(_, worst)| !worst.is_spare && (worst.state == Failed || !survey.lacking.is_empty()));
    let (used, released) = (&identities(&bound(ledger)) | &survey.wanted(), identities(&ledger.journal.released));
    for instance in hub.stacks.made_for(&ledger.key).unwrap_or_default() {
        match ObjectRef::of(&instance) {
            named if used.contains(&named.identity()) || !instance["metadata"]["deletionTimestamp"].is_null() => {}
            // It may have been released while the instances could not be read.
            named if released.contains(&named.identity()) && may_prune(app, &instance) => {
                match is_out_of_use(hub, ledger, &named) {
                    true => hub.stacks.discard(&named).await?,
                    false => account.again = Some(LOOK_AGAIN_AFTER),
                }
            }
            named if is_prunable(&instance) => account.kept.push(format!("{named} on the hub: it serves no cluster")),
            _ => account.kept.push(kept(&instance)),
        }
    }
    Ok(account)
}

/// For an application that has left its last cluster. Says whether it could be done.
pub(super) async fn let_go(hub: &Hub, app: &Application, ledger: &Ledger, may_prune: bool) -> kube::Result<bool> {
    let Some(made) = hub.stacks.made_for(&ledger.key) else { return Ok(app.spec.needs.is_empty()) };
    let (pruned, left): (Vec<_>, Vec<_>) = made.iter().partition(|instance| may_prune && is_prunable(instance));
    for instance in pruned {
        hub.stacks.discard(&ObjectRef::of(instance)).await?;
    }
    if !left.is_empty() {
        let note = format!(
            "left on the hub: {}",
            Vec::from_iter(left.iter().map(|instance| ObjectRef::of(instance).to_string())).join("; ")
        );
        hub.events.announce(app.object_ref(&()), EventType::Normal, "Kept", &note);
    }
    Ok(true)
}
