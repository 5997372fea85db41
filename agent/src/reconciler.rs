//! Carrying out one application's assignments.

use std::{pin::pin, sync::Arc, time::Duration};

use atoll_apply::{Conduct, Disposal, Health, Inventory, Managed, Manifest, Proposal, Reading, Share, Tenancy};
use atoll_proto::wire::{self, AppKey, Output, Run, State, order::Action, output::Outcome};
use atoll_service::{Backoff, describe};

use tokio::{sync::watch, time::timeout};

use crate::{
    link::{Assignment, Remarks, Reports},
    store::Store,
};

/// How long applying may go on before the record is begun, where it need not wait for that.
const HEAD_START: Duration = Duration::from_millis(50);

/// An assignment whose content has been read, so that one that cannot be read never replaces one that could.
#[derive(Clone)]
pub(crate) struct Task {
    pub(crate) assignment: Assignment,
    manifests: Arc<[Arc<Manifest>]>,
    conduct: Option<Arc<Conduct>>,
}

impl Task {
    pub(crate) fn new(assignment: Assignment) -> Result<Self, String> {
        let (manifests, conduct): (Vec<Arc<Manifest>>, _) = match &assignment {
            Assignment::Run(Run { tailoring: Some(tailoring), target_namespace, .. }, bundle) => {
                let (mut objects, conduct) = bundle.unpack().map_err(|error| describe(&error))?;
                tailoring.share.iter().try_for_each(|share| share.check(&objects, target_namespace))?;
                tailoring.apply(&mut objects, target_namespace);
                (serde_json::from_value(objects.into()).map_err(|error| describe(&error))?, conduct)
            }
            Assignment::Run(_, bundle) => bundle.unpack().map_err(|error| describe(&error))?,
            Assignment::Delete(_) | Assignment::Orphan(_) => {
                return Ok(Self { assignment, manifests: Arc::default(), conduct: None });
            }
        };
        let mut conduct = conduct;
        if let Some(drift) = assignment.run().and_then(|run| run.tailoring.as_ref()?.drift.clone()) {
            conduct.get_or_insert_default()["drift"] = drift.into();
        }
        let conduct = conduct.map(serde_json::from_value::<Conduct>).transpose();
        let conduct =
            conduct.map_err(|error| format!("the agent does not understand how to treat it ({error}); upgrade it"))?;
        Ok(Self { assignment, manifests: manifests.into(), conduct: Some(Arc::new(conduct.unwrap_or_default())) })
    }

    pub(crate) fn proposal<'a>(&'a self, owner: &'a str) -> Proposal<'a> {
        Proposal {
            owner,
            tenancy: self.assignment.run().and_then(|run| run.tenancy.clone()).map(tenancy),
            manifests: &self.manifests,
            default_namespace: self.assignment.run().map_or("", |run| &run.target_namespace),
            conduct: self.conduct.as_deref(),
            disposal: disposal(&self.assignment),
        }
    }
}

pub(crate) fn tenancy(sent: wire::Tenancy) -> Tenancy {
    let wire::Tenancy { tenant, namespaces, cluster_role, cluster_wide } = sent;
    Tenancy { tenant, namespaces, cluster_role, cluster_wide }
}

fn share(assignment: &Assignment) -> Option<Share<'_>> {
    let wire::Share { kind, namespace, name, replicas, .. } = assignment.run()?.share()?;
    Some(Share { kind, namespace, name, replicas: *replicas })
}

fn output((name, reading): (&str, Reading)) -> Output {
    let outcome = match reading {
        Reading::Value(value) => Outcome::Value(value),
        Reading::Awaited(why) => Outcome::Awaited(why),
        Reading::Failure(why) => Outcome::Failure(why),
    };
    Output { name: name.to_owned(), outcome: Some(outcome) }
}

fn disposal(assignment: &Assignment) -> Disposal {
    if matches!(assignment, Assignment::Orphan(_)) { Disposal::Release } else { Disposal::Delete }
}

pub(crate) struct Reconciler {
    app: AppKey,
    reports: Arc<Reports>,
    managed: Managed,
    inventory: Inventory,
    record: Record,
}

/// The application's record in the cluster.
struct Record {
    store: Store,
    /// What it says, where that is known.
    says: Option<(Assignment, Inventory)>,
}

impl Reconciler {
    pub(crate) fn new(
        app: AppKey,
        store: Store,
        reports: Arc<Reports>,
        managed: Managed,
        inventory: Inventory,
        stored: Option<Assignment>,
    ) -> Self {
        let record = Record { store, says: stored.map(|assignment| (assignment, inventory.clone())) };
        Self { app, reports, managed, inventory, record }
    }

    /// Follows the tasks until a removal is complete, and gives that removal.
    pub(crate) async fn run_until_removed(&mut self, tasks: &mut watch::Receiver<Task>) -> Action {
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
        // The lowest share that may have been applied since the pods were last counted.
        let mut lowest = i32::MAX;
        loop {
            let Task { assignment, manifests, conduct } = tasks.borrow_and_update().clone();
            let action = assignment.action();
            let (running, namespace) =
                if let Action::Run(run) = &action { (true, &*run.target_namespace) } else { (false, "") };
            assignment
                .run()
                .into_iter()
                .for_each(|run| self.managed.act_as(run.tenancy.clone().map(tenancy), &mut self.inventory));
            self.managed.want(&manifests, namespace, conduct, &mut self.inventory);
            loop {
                let outcome = self.pass(&assignment).await;
                let stored = outcome.is_ok();
                let health = outcome.unwrap_or_else(|error| {
                    let why = format!("the agent cannot keep its record: {}", describe(&*error));
                    tracing::warn!(app = %self.app, "{why}");
                    Health::Progressing(why)
                });
                let share = share(&assignment);
                let remarks = Remarks {
                    drift: self.managed.drift(),
                    kept: self.inventory.kept(),
                    outputs: self.managed.outputs().map(output).collect(),
                    unschedulable: self.managed.unschedulable(share),
                };
                self.reports.remark(&self.app, &action, remarks);
                let state = match (running, &health) {
                    (true, Health::Ready) => State::Ready,
                    (true, Health::Progressing(_)) => State::Progressing,
                    (true, Health::Failed(_)) => State::Failed,
                    (false, Health::Ready) => return action,
                    (false, _) => State::Removing,
                };
                lowest = match share {
                    Some(share) if self.managed.has_counted(share) => share.replicas,
                    Some(share) => lowest.min(share.replicas),
                    None => i32::MAX,
                };
                let ready = self.managed.ready_replicas(share);
                let ready = if share.is_some_and(|share| lowest < share.replicas) { ready.min(lowest) } else { ready };
                self.reports.progress(&self.app, &action, state, health.reason().unwrap_or_default(), ready);
                if stored {
                    backoff.reset();
                }
                tokio::select! {
                    biased;
                    Ok(()) = tasks.changed() => break,
                    () = self.managed.changed(), if stored => {}
                    () = async { backoff.wait().await }, if !stored => {}
                }
            }
        }
    }

    async fn pass(&mut self, assignment: &Assignment) -> anyhow::Result<Health> {
        // A removal must not be acknowledged just because the record of what to remove is gone.
        if self.record.says.is_none() && self.inventory.is_empty() && !matches!(assignment, Assignment::Run(..)) {
            let mut found = Inventory::default();
            self.managed.recover(&mut found).await?;
            self.inventory = found;
        }
        self.managed.resolve(&mut self.inventory).await;
        // An agent that is killed before its record lands comes back at the revision before, which it never said that it
        // had left, until the hub tells it again. That is acceptable only for what starts and stops nothing.
        let covering = self.record.covering(assignment, &self.inventory);
        if let Some(inventory) = covering.filter(|_| self.managed.is_only_data_due()) {
            {
                let mut applying = pin!(self.managed.apply(&mut self.inventory));
                if timeout(HEAD_START, &mut applying).await.is_err() {
                    tokio::join!(applying, self.record.keep(&self.app, assignment, &inventory)).1?;
                }
            }
            self.record.keep(&self.app, assignment, &self.inventory).await?;
        } else {
            self.record.keep(&self.app, assignment, &self.inventory).await?;
            self.managed.apply(&mut self.inventory).await;
        }
        self.managed.prune(&mut self.inventory, disposal(assignment)).await;
        if self.inventory.is_empty() && !matches!(assignment, Assignment::Run(..)) {
            self.record.says = None;
            self.record.store.forget(&self.app).await?;
            tracing::info!(app = %self.app, "removed");
        } else {
            self.record.keep(&self.app, assignment, &self.inventory).await?;
        }
        Ok(self.managed.health(share(assignment)).await)
    }
}

impl Record {
    /// The recorded inventory, if a new order to run needs no other. A crash between applying and recording
    /// can then leave no object that nothing remembers.
    fn covering(&self, assignment: &Assignment, inventory: &Inventory) -> Option<Inventory> {
        match (self.says.as_ref()?, assignment) {
            ((Assignment::Run(old, _), recorded), Assignment::Run(new, _)) if old != new && recorded == inventory => {
                Some(recorded.clone())
            }
            _ => None,
        }
    }

    async fn keep(&mut self, app: &AppKey, assignment: &Assignment, inventory: &Inventory) -> anyhow::Result<()> {
        let ran = self.says.as_ref().map(|(recorded, _)| recorded.action());
        let is_new = ran != Some(assignment.action());
        if is_new || self.says.as_ref().is_some_and(|(_, recorded)| recorded != inventory) {
            // A write that fails may still have landed, so until one succeeds nothing is known of the record.
            let previous = self.says.take().map(|(previous, _)| previous);
            self.store.save(app, assignment, inventory, previous.as_ref()).await?;
            self.says = Some((assignment.clone(), inventory.clone()));
        }
        if let Assignment::Run(run, _) = assignment
            && !matches!(ran, Some(Action::Run(ran)) if ran.is_like(run))
        {
            tracing::info!(%app, revision = run.revision, "took a revision");
        }
        Ok(())
    }
}
