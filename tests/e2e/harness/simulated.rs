//! The agent's real link, over a cluster that is only memory.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use atoll_agent::link::{Assignment, Identity, Invitation, Link, Reports, Settings, Site};
use atoll_proto::{
    Bundle,
    wire::{AppKey, Facts, State, Topology},
};
use tokio::{sync::watch, task::AbortHandle};

use super::{RUNTIME, until};

/// It runs until it is dropped.
pub(crate) struct SimulatedAgent {
    site: Arc<Memory>,
    joined: watch::Receiver<Result<(), String>>,
    link: AbortHandle,
}

struct Memory {
    invitation: Invitation,
    identity: Mutex<Option<Identity>>,
    facts: watch::Sender<Option<Facts>>,
    reports: Reports,
    assigned: Mutex<Vec<AppKey>>,
}

impl SimulatedAgent {
    /// With an identity, it is an agent that restarts.
    pub(crate) fn start(invitation: &Invitation, name: Option<&str>, identity: Option<Identity>) -> Self {
        let topology =
            Topology { provider: "nowhere".into(), region: "simulated".into(), zones: vec!["simulated-a".into()] };
        let site = Arc::new(Memory {
            invitation: invitation.clone(),
            identity: Mutex::new(identity),
            facts: watch::Sender::new(Some(Facts { topology: Some(topology), ..Facts::default() })),
            reports: Reports::default(),
            assigned: Mutex::default(),
        });
        let link = Link::new(
            site.clone(),
            Settings { cluster_name: name.map(str::to_owned), max_reconnect_delay: Duration::from_secs(1) },
        );
        Self { site, joined: link.joined(), link: RUNTIME.spawn(link.run()).abort_handle() }
    }

    /// Waits until it has joined.
    #[track_caller]
    pub(crate) fn identity(&self) -> Identity {
        until(|| self.joined.borrow().clone(), Result::is_ok).unwrap();
        self.site.identity.lock().unwrap().clone().unwrap()
    }

    /// Waits until it has been refused for this reason.
    #[track_caller]
    pub(crate) fn is_refused(&self, saying: &str) {
        until(|| self.joined.borrow().clone().expect_err("it joined"), |why| why.contains(saying));
    }

    /// The applications that it has taken orders for.
    pub(crate) fn assigned(&self) -> Vec<String> {
        self.site.assigned.lock().unwrap().iter().map(AppKey::to_string).collect()
    }
}

impl Drop for SimulatedAgent {
    fn drop(&mut self) {
        self.link.abort();
    }
}

impl Site for Memory {
    async fn invitation(&self) -> anyhow::Result<Option<Invitation>> {
        Ok(Some(self.invitation.clone()))
    }

    async fn load_identity(&self) -> anyhow::Result<Option<Identity>> {
        Ok(self.identity.lock().unwrap().clone())
    }

    async fn store_identity(&self, identity: &Identity) -> anyhow::Result<()> {
        *self.identity.lock().unwrap() = Some(identity.clone());
        Ok(())
    }

    fn facts(&self) -> watch::Receiver<Option<Facts>> {
        self.facts.subscribe()
    }

    fn reports(&self) -> &Reports {
        &self.reports
    }

    fn content(&self, _: &AppKey) -> Option<Bundle> {
        None
    }

    fn assign(&self, app: &AppKey, assignment: Assignment) -> Result<(), String> {
        let state = if matches!(assignment, Assignment::Run(..)) { State::Ready } else { State::Removed };
        self.assigned.lock().unwrap().push(app.clone());
        self.reports.take(app, assignment.action());
        self.reports.progress(app, &assignment.action(), state, "", 0);
        Ok(())
    }
}
