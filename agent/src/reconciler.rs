//! Carrying out one application's assignments.

use std::{sync::Arc, time::Duration};

use atoll_apply::{Disposal, Health, Inventory, Managed, Manifest};
use atoll_proto::wire::{AppKey, Run, State, order::Action};
use atoll_service::{Backoff, describe};
use tokio::sync::watch;

use crate::{
    link::{Assignment, Reports},
    store::Store,
};

/// An assignment whose content has been read, so that one that cannot be read never replaces one that could.
#[derive(Clone)]
pub(crate) struct Task {
    pub(crate) assignment: Assignment,
    manifests: Arc<[Arc<Manifest>]>,
}

impl Task {
    pub(crate) fn new(assignment: Assignment) -> Result<Self, String> {
        let manifests: Vec<Arc<Manifest>> = match &assignment {
            Assignment::Run(Run { tailoring: Some(tailoring), target_namespace, .. }, bundle) => {
                let mut objects = bundle.objects().map_err(|error| describe(&error))?;
                tailoring.apply(&mut objects, target_namespace);
                serde_json::from_value(objects.into()).map_err(|error| describe(&error))?
            }
            Assignment::Run(_, bundle) => bundle.objects().map_err(|error| describe(&error))?,
            Assignment::Delete(_) | Assignment::Orphan(_) => Vec::new(),
        };
        Ok(Self { assignment, manifests: manifests.into() })
    }
}

pub(crate) struct Reconciler {
    app: AppKey,
    store: Store,
    reports: Arc<Reports>,
    managed: Managed,
    inventory: Inventory,
    /// What the cluster's record says.
    recorded: Option<(Assignment, Inventory)>,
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
        Self {
            recorded: stored.map(|assignment| (assignment, inventory.clone())),
            app,
            store,
            reports,
            managed,
            inventory,
        }
    }

    /// Follows the tasks until a removal is complete, and gives that removal.
    pub(crate) async fn run_until_removed(&mut self, tasks: &mut watch::Receiver<Task>) -> Action {
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
        loop {
            let Task { assignment, manifests } = tasks.borrow_and_update().clone();
            let action = assignment.action();
            let (running, namespace) =
                if let Action::Run(run) = &action { (true, &*run.target_namespace) } else { (false, "") };
            self.managed.want(&manifests, namespace);
            loop {
                let outcome = self.pass(&assignment).await;
                let stored = outcome.is_ok();
                let health = outcome.unwrap_or_else(|error| {
                    let why = format!("the agent cannot keep its record: {}", describe(&*error));
                    tracing::warn!(app = %self.app, "{why}");
                    Health::Progressing(why)
                });
                let state = match (running, &health) {
                    (true, Health::Ready) => State::Ready,
                    (true, Health::Progressing(_)) => State::Progressing,
                    (true, Health::Failed(_)) => State::Failed,
                    (false, Health::Ready) => return action,
                    (false, _) => State::Removing,
                };
                let share = if let Action::Run(run) = &action { run.share() } else { None };
                let ready = share.map_or(0, |share| {
                    self.managed.ready_replicas(&share.kind, &share.namespace, &share.name, share.replicas)
                });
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
        if self.recorded.is_none() && self.inventory.is_empty() && !matches!(assignment, Assignment::Run(..)) {
            let mut found = Inventory::default();
            self.managed.recover(&mut found).await?;
            self.inventory = found;
        }
        self.managed.resolve(&mut self.inventory).await;
        self.record(assignment).await?;
        self.managed.apply(&mut self.inventory).await;
        let disposal = if matches!(assignment, Assignment::Orphan(_)) { Disposal::Release } else { Disposal::Delete };
        self.managed.prune(&mut self.inventory, disposal).await;
        if self.inventory.is_empty() && !matches!(assignment, Assignment::Run(..)) {
            self.recorded = None;
            self.store.forget(&self.app).await?;
            tracing::info!(app = %self.app, "removed");
        } else {
            self.record(assignment).await?;
        }
        Ok(self.managed.health())
    }

    async fn record(&mut self, assignment: &Assignment) -> anyhow::Result<()> {
        let is_new = self.recorded.as_ref().is_none_or(|(recorded, _)| recorded.action() != assignment.action());
        if is_new || self.recorded.as_ref().is_some_and(|(_, inventory)| *inventory != self.inventory) {
            // A write that fails may still have landed, so until one succeeds nothing is known of the record.
            let previous = self.recorded.take().map(|(previous, _)| previous);
            self.store.save(&self.app, assignment, &self.inventory, previous.as_ref()).await?;
            self.recorded = Some((assignment.clone(), self.inventory.clone()));
        }
        if is_new && let Assignment::Run(run, _) = assignment {
            tracing::info!(app = %self.app, revision = run.revision, "took a revision");
        }
        Ok(())
    }
}
