//! Putting an Application's question to the scheduler, about the fleet as it is.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use atoll_api::{
    Application, Ceiling, Cluster, ClusterName, Course, Decision, Explain, Explanation, Flaw, Hold, Outline, Per,
    PlacementPolicy, PlacementPolicySpec, Standing, Tenant, Verdict,
};
use atoll_scheduler::{Bounds, Demand, Member, Placement, Request, Rules};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, core::DeserializeGuard};

use super::{Edits, Promises, Setback, ledger::Ledger, settle, stall};
use crate::{
    cache::{Entry, Key},
    controller,
    hub::Hub,
    tenant,
};

/// All of the question that has to be looked up.
pub(super) struct Brief {
    policy: PlacementPolicySpec,
    /// Where the policy is written.
    path: String,
    pub(super) demand: Demand,
    pub(super) has_volumes: bool,
    pub(super) tenant: Arc<Tenant>,
    holds: Vec<Arc<Hold>>,
    /// Of the revisions that they pin, those that exist.
    pinnable: BTreeSet<i64>,
    ceilings: Vec<Ceiling>,
    data_per: Per,
    app: String,
    installing: bool,
}

/// How a question differs from the one about the fleet as it is.
#[derive(Default)]
pub(super) struct Twist<'a> {
    pub(super) lifts_brake: bool,
    /// These count instead of the stored ones.
    pub(super) clusters: Option<&'a BTreeMap<ClusterName, Cluster>>,
}

impl Brief {
    pub(super) async fn gather(hub: &Hub, app: &Application, ledger: &Ledger) -> Result<Self, Setback> {
        let revision = ledger.aimed_revision(hub);
        Self::with(hub, app, ledger, None, revision.as_ref().map(|revision| &revision.spec.outline)).await
    }

    /// `named` counts instead of the stored policy that the application names.
    pub(super) async fn with(
        hub: &Hub,
        app: &Application,
        ledger: &Ledger,
        named: Option<&PlacementPolicySpec>,
        outline: Option<&Outline>,
    ) -> Result<Self, Setback> {
        let tenant = tenant::of(hub, &ledger.key.namespace).map_err(Setback::Verdict)?;
        let name = app.spec.placement_policy.as_deref().unwrap_or_default();
        let (policy, path) = match (&app.spec.placement, named) {
            (Some(inline), _) => (inline.clone(), "spec.placement".to_owned()),
            (None, Some(named)) => (named.clone(), format!("PlacementPolicy {name}: spec")),
            (None, None) => {
                let missing = || {
                    stall(
                        "PolicyMissing",
                        format!("there is no PlacementPolicy {name:?} in the namespace {}", ledger.key.namespace),
                    )
                };
                let unreadable = |why: &str| {
                    stall("InvalidPolicy", format!("the hub cannot read the PlacementPolicy {name}: {why}"))
                };
                let named = find(hub, ledger, name)
                    .await?
                    .ok_or_else(missing)?
                    .map_err(|invalid| unreadable(&invalid.error))?;
                (named.spec.clone(), format!("PlacementPolicy {name}: spec"))
            }
        };
        let outline = outline
            .ok_or_else(|| stall("NoRevision", "there is nothing to place until the sources give a revision"))?;
        let demand = Demand::of(&app.spec, outline).map_err(|flaw| stall("InvalidWorkload", flaw.to_string()))?;
        let holds = holds(hub, ledger).await?;
        let pinnable = holds
            .iter()
            .filter_map(|hold| hold.spec.revision)
            .filter(|number| ledger.content(*number).is_some())
            .collect();
        Ok(Self {
            policy,
            path,
            demand,
            has_volumes: outline.volumes,
            tenant,
            holds,
            pinnable,
            ceilings: ledger.journal.ceilings.clone(),
            data_per: app.data_per(outline.volumes),
            app: ledger.key.to_string(),
            installing: ledger.journal.rollout.as_ref().is_some_and(Course::is_first_install),
        })
    }

    /// Warns of what the policy lists and no cluster has, which is most likely a slip.
    pub(super) fn misspelling(&self, hub: &Hub, edited: &BTreeMap<ClusterName, Cluster>) -> Option<String> {
        let roster = hub.roster.read();
        let clusters = roster.members.values().map(|(cluster, _)| &**cluster).chain(edited.values());
        let strangers = self.policy.match_.strangers(clusters);
        (!strangers.is_empty()).then(|| {
            format!("its policy lists what no cluster has; is it misspelt? {}", atoll_service::sample(strangers, ", "))
        })
    }

    /// Tells the clusters that the Tenant may use.
    pub(super) fn choosable<'a>(&'a self, hub: &'a Hub) -> impl Fn(&ClusterName) -> bool {
        let bounds = Bounds::of(Some(&self.tenant)).ok();
        move |name| {
            let cluster = super::ledger::cluster(hub, name);
            bounds.as_ref().zip(cluster).is_some_and(|(bounds, cluster)| bounds.allows(&cluster).unwrap_or(false))
        }
    }

    /// Decides, and hands the question and the answer to `read`.
    pub(super) fn place<T>(
        &self,
        hub: &Hub,
        standing: &BTreeMap<ClusterName, Decision>,
        promises: &Promises,
        twist: &Twist<'_>,
        read: impl FnOnce(&Request<'_>, Placement) -> T,
    ) -> Result<T, Verdict> {
        let invalid = |reason| move |flaw: Flaw| Standing::Stalled.because(reason, flaw.to_string());
        let rules = Rules::check(&self.policy, &self.path).map_err(invalid("InvalidPolicy"))?;
        let (roster, now) = (hub.roster.read(), Timestamp::now());
        let edited = |name: &ClusterName| twist.clusters?.get(name);
        let members = roster.members.iter().zip(hub.fleet.capacities(roster.members.keys()));
        let fleet = members.map(|((name, (cluster, presence)), reported)| {
            let cluster = edited(name).unwrap_or(cluster);
            Member { name, cluster, presence: *presence, free: cluster.free(reported) - promises.on(name) }
        });
        let fleet: Vec<_> = fleet.collect();

        let mut bounds = Bounds::of(Some(&self.tenant)).map_err(invalid("InvalidTenant"))?;
        let (holds, clusters) =
            (self.holds.iter().map(|hold| &**hold), fleet.iter().map(|member| (member.name, member.cluster)));
        bounds
            .hold(holds.collect(), clusters, |number| self.pinnable.contains(&number), now)
            .map_err(invalid("InvalidHold"))?;
        let proposed =
            twist.clusters.into_iter().flatten().filter(|(_, cluster)| cluster.is_held()).map(|(name, _)| name);
        roster.held.iter().filter(|name| edited(name).is_none()).chain(proposed).for_each(|name| bounds.freeze(name));
        bounds.cap(&self.ceilings, self.data_per);
        bounds.lifts_brake = twist.lifts_brake;

        let settled_at = hub.settled_at.get().copied().unwrap_or(Timestamp::MAX);
        let request = Request {
            app: &self.app,
            rules: &rules,
            demand: &self.demand,
            bounds: &bounds,
            fleet: &fleet,
            standing,
            installing: self.installing,
            now,
            settled_at,
        };
        Ok(read(&request, atoll_scheduler::place(&request).map_err(invalid("InvalidPolicy"))?))
    }
}

/// The application's Holds.
pub(super) async fn holds(hub: &Hub, ledger: &Ledger) -> Result<Vec<Arc<Hold>>, Setback> {
    let mut own = Vec::new();
    for (key, entry) in hub.holds.starting_with(&ledger.key.sibling("")) {
        match entry {
            Ok(hold) => own.extend((hold.spec.application == ledger.key.name).then_some(hold)),
            Err(invalid) if subject_of(hub, &key).await? == ledger.key.name => {
                let (name, why) = (&key.name, &invalid.error);
                let message = format!("nothing changes while the hub cannot read the Hold {name}: {why}");
                return Err(stall("InvalidHold", message));
            }
            Err(_) => {}
        }
    }
    let is_gone = |name: &String| !own.iter().any(|hold| hold.metadata.name.as_ref() == Some(name));
    if ledger.journal.holds.iter().any(is_gone) && controller::is_being_uninstalled::<Hold>(hub).await? {
        return Err(stall(
            "HoldsUninstalled",
            "nothing changes, as its Holds went with their definition; install that again",
        ));
    }
    Ok(own)
}

/// The application of a Hold that does not decode, of which the cache has only the metadata.
async fn subject_of(hub: &Hub, hold: &Key) -> kube::Result<serde_json::Value> {
    let kind = kube::api::ApiResource::erase::<Hold>(&());
    let holds = Api::<kube::api::DynamicObject>::namespaced_with(hub.client.clone(), &hold.namespace, &kind);
    Ok(holds.get(&hold.name).await?.data["spec"]["application"].take())
}

/// The clusters that an application's policy could choose and its Tenant may use, as far as that can be told before it has
/// a revision.
pub(super) fn candidates(
    hub: &Hub,
    app: &Application,
    tenant: &Tenant,
    edits: &Edits,
) -> Vec<(ClusterName, Arc<Cluster>)> {
    let stored = app
        .spec
        .placement_policy
        .as_ref()
        .and_then(|name| hub.policies.get(&Key::of(&app.metadata).sibling(name))?.ok());
    let policy = app.spec.placement.as_ref().or(edits.policy_of(app)).or(stored.as_ref().map(|policy| &policy.spec));
    let (Some(Ok(rules)), Ok(bounds)) = (policy.map(|policy| Rules::check(policy, "spec")), Bounds::of(Some(tenant)))
    else {
        return Vec::new();
    };
    let roster = hub.roster.read();
    let fleet = roster.members.iter().map(|(name, (stored, _))| {
        (name.clone(), edits.cluster(name).map_or_else(|| stored.clone(), |edited| Arc::new(edited.clone())))
    });
    fleet.filter(|(_, cluster)| bounds.allows(cluster) == Ok(true) && rules.can_choose(cluster) == Ok(true)).collect()
}

/// Asks just what the controller asks, and changes nothing.
pub(crate) async fn explain(
    hub: &Hub,
    app: Arc<Application>,
    question: &Explain,
) -> anyhow::Result<Result<Explanation, Verdict>> {
    settle(
        async {
            let ledger = Ledger::open(hub, &app)?;
            let brief = Brief::gather(hub, &app, &ledger).await?;
            let explained =
                brief.place(hub, &ledger.decisions, &hub.promises.lock(), &Twist::default(), |request, placement| {
                    let is_asked = |name: &ClusterName| {
                        question.cluster.as_ref().is_none_or(|only| only == name)
                            && Some(name) > question.after.as_ref()
                    };
                    let mut rows = placement.explain(request).filter(|row| is_asked(&row.name));
                    let clusters = rows.by_ref().take(Explanation::PAGE).collect();
                    let suspended =
                        if app.spec.suspend { "; the application is suspended, so this is not acted on" } else { "" };
                    Explanation {
                        satisfied: placement.shortfall.is_none(),
                        message: placement.summary() + suspended,
                        clusters,
                        more: rows.next().is_some(),
                    }
                });
            explained.map_err(Setback::Verdict)
        }
        .await,
    )
}

/// A policy that was applied together with its Application may reach the cache after it, so a miss is checked.
async fn find(hub: &Hub, ledger: &Ledger, name: &str) -> kube::Result<Option<Entry<PlacementPolicy>>> {
    let known = hub.policies.get(&ledger.key.sibling(name));
    if known.is_some() || !controller::is_name(name) {
        return Ok(known);
    }
    let policies = Api::<DeserializeGuard<PlacementPolicy>>::namespaced(hub.client.clone(), &ledger.key.namespace);
    Ok(policies.get_opt(name).await?.map(|found| found.0.map(|policy| hub.policies.note(policy)).map_err(Into::into)))
}
