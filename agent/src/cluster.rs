//! The real cluster, as the link's [`Site`].

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use atoll_apply::{
    Applier, Inventory, Managed,
    inspection::{Focus, LogRun},
};
use atoll_proto::{
    Bundle,
    wire::{AppKey, Facts, Inspection, Logs, State},
};
use atoll_service::{
    Backoff, describe,
    metrics::{self, IntGauge},
};
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use crate::{
    link::{Assignment, Identity, Invitation, Reports, Site},
    reconciler::{Reconciler, Task, tenancy},
    store::{Store, Stored},
    topology::Survey,
};

/// An agent that restarts looks at its applications before it dials, for this long at most. Otherwise the hub would hear
/// that each is under way and then that it is ready, and write both.
const FIRST_LOOK: Duration = Duration::from_secs(5);
/// How long an inspection may wait for its turn and for the inventory. Its other parts have limits of their own.
const INSPECTION_STARTS_WITHIN: Duration = Duration::from_secs(4);

static APPLICATIONS: LazyLock<IntGauge> =
    LazyLock::new(|| metrics::gauge("atoll_agent_applications", "Applications that the agent keeps running."));

pub(crate) struct Cluster {
    /// As the admin gave it.
    id: Option<String>,
    store: Store,
    applier: Arc<Applier>,
    survey: Arc<Survey>,
    reports: Arc<Reports>,
    /// Each holds a whole application in memory.
    previews: Semaphore,
    inspections: Semaphore,
    applications: Arc<Mutex<BTreeMap<AppKey, Slot>>>,
}

enum Slot {
    Active(watch::Sender<Task>),
    /// The inventory is known, and the content has to come from the hub again.
    Waiting(Box<Inventory>),
    /// Writing over this record would lose its inventory.
    Unreadable(String),
}

impl Cluster {
    /// Takes up every stored application, waiting for the API server if need be.
    pub(crate) async fn open(client: Client, namespace: &str, id: Option<String>, survey: Arc<Survey>) -> Self {
        let store = Store::new(client.clone(), namespace);
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
        let stored = loop {
            match store.load().await {
                Ok(stored) => break stored,
                Err(error) => tracing::warn!("cannot read the agent's state: {}", describe(&error)),
            }
            backoff.wait().await;
        };
        APPLICATIONS.set(0);
        let applier = Applier::new(client, namespace);
        for (app, stored) in &stored {
            stored.iter().for_each(|stored| applier.expect(&app.to_string(), &stored.inventory));
        }
        let cluster = Self {
            id,
            store,
            applier,
            survey,
            reports: Arc::default(),
            previews: Semaphore::new(2),
            inspections: Semaphore::new(4),
            applications: Arc::default(),
        };
        for (app, stored) in stored {
            let mut applications = cluster.applications.lock();
            let slot = match stored {
                Ok(Stored { assignment: None, inventory }) => Slot::Waiting(inventory.into()),
                Ok(Stored { assignment: Some(assignment), inventory }) => match Task::new(assignment.clone()) {
                    Ok(task) => cluster.start(&app, task, inventory, Some(assignment)),
                    Err(why) => {
                        tracing::error!(%app, "its objects are left as they are: {why}");
                        Slot::Waiting(inventory.into())
                    }
                },
                Err(why) => {
                    tracing::error!(%app, "{why}");
                    Slot::Unreadable(why)
                }
            };
            applications.insert(app, slot);
        }
        tokio::time::timeout(FIRST_LOOK, cluster.reports.all_looked_at()).await.ok();
        cluster
    }

    fn start(&self, app: &AppKey, task: Task, inventory: Inventory, stored: Option<Assignment>) -> Slot {
        self.reports.take(app, task.assignment.action());
        let (sender, mut tasks) = watch::channel(task);
        let managed = Managed::new(self.applier.clone(), &app.to_string());
        let mut reconciler =
            Reconciler::new(app.clone(), self.store.clone(), self.reports.clone(), managed, inventory, stored);
        let (app, applications, reports) = (app.clone(), self.applications.clone(), self.reports.clone());
        tokio::spawn(async move {
            APPLICATIONS.inc();
            loop {
                let removal = reconciler.run_until_removed(&mut tasks).await;
                // Under the lock, so that an order either reaches this reconciler or starts a new one.
                let mut applications = applications.lock();
                if !tasks.has_changed().unwrap_or(false) {
                    applications.remove(&app);
                    reports.progress(&app, &removal, State::Removed, "", 0);
                    break;
                }
            }
            APPLICATIONS.dec();
        });
        Slot::Active(sender)
    }
}

impl Site for Cluster {
    async fn invitation(&self) -> anyhow::Result<Option<Invitation>> {
        self.store.invitation().await
    }

    async fn id(&self) -> anyhow::Result<Option<String>> {
        if self.id.is_some() { Ok(self.id.clone()) } else { Ok(self.store.cluster_id().await?) }
    }

    async fn load_identity(&self) -> anyhow::Result<Option<Identity>> {
        self.store.load_identity().await
    }

    async fn store_identity(&self, identity: &Identity) -> anyhow::Result<()> {
        self.store.store_identity(identity).await
    }

    fn facts(&self) -> watch::Receiver<Option<Facts>> {
        self.survey.facts()
    }

    fn recount(&self) {
        self.survey.recount();
    }

    fn reports(&self) -> &Reports {
        &self.reports
    }

    fn content(&self, app: &AppKey) -> Option<Bundle> {
        let applications = self.applications.lock();
        let Slot::Active(tasks) = applications.get(app)? else { return None };
        if let Assignment::Run(_, bundle) = &tasks.borrow().assignment { Some(bundle.clone()) } else { None }
    }

    async fn preview(&self, app: &AppKey, assignment: Assignment) -> Result<Vec<u8>, String> {
        let _turn = self.previews.acquire().await;
        let (task, owner) = (Task::new(assignment)?, app.to_string());
        let inventory = self.store.inventory(app).await.map_err(|error| describe(&*error))?;
        let changes = self.applier.preview(&task.proposal(&owner), inventory).await?;
        serde_json::to_vec(&changes).map_err(|error| error.to_string())
    }

    async fn inspect(&self, inspection: Inspection) -> Result<Vec<u8>, String> {
        let logs = match inspection.logs() {
            Logs::Unspecified => None,
            Logs::Current => Some(LogRun::Current),
            Logs::Previous => Some(LogRun::Previous),
        };
        let tenancy = inspection.tenancy.map(tenancy).ok_or("the hub did not say as which Tenant to look")?;
        let focus = Focus { tenancy, pod: &inspection.pod, logs };
        let app = inspection.app.unwrap_or_default();
        let task = match self.applications.lock().get(&app) {
            Some(Slot::Active(tasks)) => tasks.borrow().clone(),
            Some(Slot::Unreadable(why)) => return Err(why.clone()),
            Some(Slot::Waiting(_)) | None => {
                return Err("its agent does not hold the application just now; `atoll status` says why".to_owned());
            }
        };
        let starting = async { (self.inspections.acquire().await, self.store.inventory(&app).await) };
        let (_turn, inventory) = tokio::time::timeout(INSPECTION_STARTS_WITHIN, starting)
            .await
            .map_err(|_| "its agent is busy, or its API server is slow; try again")?;
        let (inventory, owner) = (inventory.map_err(|error| describe(&*error))?, app.to_string());
        let mut findings = self.applier.inspect(&task.proposal(&owner), &inventory, &focus).await;
        findings.revision = task.assignment.run().map(|run| run.revision);
        serde_json::to_vec(&findings).map_err(|error| error.to_string())
    }

    fn assign(&self, app: &AppKey, assignment: Assignment) -> Result<(), String> {
        let task = Task::new(assignment)?;
        let mut applications = self.applications.lock();
        let inventory = match applications.get_mut(app) {
            Some(Slot::Unreadable(why)) => return Err(why.clone()),
            Some(Slot::Active(tasks)) => {
                self.reports.take(app, task.assignment.action());
                tasks.send_replace(task);
                return Ok(());
            }
            Some(Slot::Waiting(inventory)) => std::mem::take(&mut **inventory),
            None => Inventory::default(),
        };
        applications.insert(app.clone(), self.start(app, task, inventory, None));
        Ok(())
    }
}
