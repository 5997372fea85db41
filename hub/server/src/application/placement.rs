//! Putting an Application's question to the scheduler, about the fleet as it is.

use std::sync::Arc;

use atoll_api::{
    Application, Cluster, ClusterName, Explain, Explanation, Flaw, PlacementPolicy, PlacementPolicySpec, Standing,
    Verdict,
};
use atoll_scheduler::{Demand, Member, Placement, Request, Rules};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, core::DeserializeGuard};

use super::{Promises, Setback, ledger::Ledger, settle, stall};
use crate::{
    cache::{Entry, Key},
    hub::Hub,
};

/// All of the question that has to be looked up.
pub(super) struct Brief {
    policy: PlacementPolicySpec,
    /// Where the policy is written.
    path: String,
    pub(super) demand: Demand,
}

impl Brief {
    pub(super) async fn gather(hub: &Hub, app: &Application, ledger: &Ledger) -> Result<Self, Setback> {
        let (policy, path) = match (&app.spec.placement, &app.spec.placement_policy) {
            (Some(inline), _) => (inline.clone(), "spec.placement".to_owned()),
            (None, name) => {
                let name = name.as_deref().unwrap_or_default();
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
        let revision = ledger
            .newest_revision(hub)
            .ok_or_else(|| stall("NoRevision", "there is nothing to place until the sources give a revision"))?;
        let demand =
            Demand::of(&app.spec, &revision.spec.outline).map_err(|flaw| stall("InvalidWorkload", flaw.to_string()))?;
        Ok(Self { policy, path, demand })
    }

    /// Decides, and hands the question and the answer to `read`.
    pub(super) fn place<T>(
        &self,
        hub: &Hub,
        ledger: &Ledger,
        promises: &Promises,
        read: impl FnOnce(&Request<'_>, Placement) -> T,
    ) -> Result<T, Verdict> {
        let invalid = |flaw: Flaw| Standing::Stalled.because("InvalidPolicy", flaw.to_string());
        let rules = Rules::check(&self.policy, &self.path).map_err(invalid)?;
        let roster = hub.roster.read();
        let roster = &roster.members;
        let fleet =
            roster.iter().zip(hub.fleet.capacities(roster.keys())).map(|((name, (cluster, presence)), reported)| {
                Member { name, cluster, presence: *presence, free: cluster.free(reported) - promises.on(name) }
            });
        let request = Request {
            app: &ledger.key.to_string(),
            rules: &rules,
            demand: &self.demand,
            fleet: &fleet.collect::<Vec<_>>(),
            standing: &ledger.decisions,
            now: Timestamp::now(),
            settled_at: hub.settled_at.get().copied().unwrap_or(Timestamp::MAX),
        };
        Ok(read(&request, atoll_scheduler::place(&request).map_err(invalid)?))
    }
}

/// The clusters that an application's policy could choose, as far as that can be told before it has a revision.
pub(super) fn candidates(hub: &Hub, app: &Application) -> Vec<(ClusterName, Arc<Cluster>)> {
    let named = app
        .spec
        .placement_policy
        .as_ref()
        .and_then(|name| hub.policies.get(&Key::of(&app.metadata).sibling(name))?.ok());
    let policy = app.spec.placement.as_ref().or(named.as_ref().map(|policy| &policy.spec));
    let Some(rules) = policy.and_then(|policy| Rules::check(policy, "spec").ok()) else { return Vec::new() };
    let roster = hub.roster.read();
    let eligible = roster.members.iter().filter(|(_, (cluster, _))| rules.can_choose(cluster).unwrap_or(false));
    eligible.map(|(name, (cluster, _))| (name.clone(), cluster.clone())).collect()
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
            let explained = brief.place(hub, &ledger, &hub.promises.lock(), |request, placement| {
                let is_asked = |name: &ClusterName| {
                    question.cluster.as_ref().is_none_or(|only| only == name) && Some(name) > question.after.as_ref()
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
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    if known.is_some() || !is_name(name) {
        return Ok(known);
    }
    let policies = Api::<DeserializeGuard<PlacementPolicy>>::namespaced(hub.client.clone(), &ledger.key.namespace);
    Ok(policies.get_opt(name).await?.map(|found| found.0.map(|policy| hub.policies.note(policy)).map_err(Into::into)))
}
