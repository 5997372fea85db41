//! The agent's real link, over a cluster that is only memory.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use atoll_agent::link::{Assignment, Identity, Invitation, Link, Membership, Reports, Settings, Site};
use atoll_expr::Resources;
use atoll_proto::{
    Bundle,
    wire::{AppKey, Facts, Inspection, Run, State, Topology},
};
use serde_json::Value;
use tokio::{runtime::Handle, sync::watch, task::AbortHandle};

use super::{RUNTIME, until};

/// With one of these as an object's `data.value`, an application fails on any simulated cluster; and ends its link too.
pub(crate) const FAILS: &str = "fail";
pub(crate) const CUTS_OFF: &str = "cuts off";

/// What sort of cluster it is.
#[derive(Clone)]
pub(crate) struct Profile {
    pub(crate) name: Option<String>,
    pub(crate) region: String,
    pub(crate) cpu_millis: i64,
    /// Why every object fails there. Otherwise each is ready at once.
    pub(crate) fault: Option<String>,
    pub(crate) max_reconnect_delay: Duration,
    /// A crowd that keeps its threads busy needs its own, or other agents would seem to fall silent.
    pub(crate) runtime: Handle,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: None,
            region: "simulated".into(),
            cpu_millis: 1_000_000,
            fault: None,
            max_reconnect_delay: Duration::from_secs(1),
            runtime: RUNTIME.handle().clone(),
        }
    }
}

/// It runs until it is dropped.
pub(crate) struct SimulatedAgent {
    site: Arc<Memory>,
    joined: watch::Receiver<Result<(), String>>,
    link: AbortHandle,
}

struct Memory {
    profile: Profile,
    invitation: Invitation,
    identity: Mutex<Option<Identity>>,
    facts: watch::Sender<Option<Facts>>,
    reports: Reports,
    /// Each application's content, and what its pods request.
    running: Mutex<BTreeMap<AppKey, (Bundle, Resources)>>,
    /// Every order that was taken, with its revision if it has one.
    assigned: Mutex<Vec<(AppKey, i64)>>,
    link: Mutex<Option<AbortHandle>>,
}

impl SimulatedAgent {
    /// With an identity, it is an agent that restarts.
    pub(crate) fn start(invitation: &Invitation, name: Option<&str>, identity: Option<Identity>) -> Self {
        Self::of(Profile { name: name.map(str::to_owned), ..Profile::default() }, invitation, identity)
    }

    pub(crate) fn of(profile: Profile, invitation: &Invitation, identity: Option<Identity>) -> Self {
        Self::link(Arc::new(Memory {
            invitation: invitation.clone(),
            identity: Mutex::new(identity),
            facts: watch::Sender::new(Some(profile.facts(Resources::default()))),
            reports: Reports::default(),
            running: Mutex::default(),
            assigned: Mutex::default(),
            link: Mutex::default(),
            profile,
        }))
    }

    fn link(site: Arc<Memory>) -> Self {
        let Profile { name, max_reconnect_delay, runtime, .. } = site.profile.clone();
        let link = Link::new(site.clone(), Settings { cluster_name: name, max_reconnect_delay });
        let (joined, link) = (link.joined(), runtime.spawn(link.run()).abort_handle());
        *site.link.lock().unwrap() = Some(link.clone());
        Self { site, joined, link }
    }

    /// Ends its link. The cluster keeps what it has.
    pub(crate) fn stop(&self) {
        self.link.abort();
    }

    pub(crate) fn resume(&mut self) {
        self.stop();
        *self = Self::link(self.site.clone());
    }

    /// Waits until it has joined.
    #[track_caller]
    pub(crate) fn identity(&self) -> Identity {
        until(|| self.joined.borrow().clone(), Result::is_ok).unwrap();
        self.site.identity.lock().unwrap().clone().unwrap()
    }

    /// What it has stored of the hub, once it has joined.
    #[track_caller]
    pub(crate) fn membership(&self) -> Membership {
        self.identity().membership.unwrap()
    }

    /// Waits until it has been refused for this reason.
    #[track_caller]
    pub(crate) fn is_refused(&self, saying: &str) {
        until(|| self.joined.borrow().clone().expect_err("it joined"), |why| why.contains(saying));
    }

    /// Waits until it has joined, or has been refused for this reason.
    pub(crate) fn is_let_in(&self, unless: &str) -> bool {
        until(|| self.joined.borrow().clone().err(), |why| why.as_ref().is_none_or(|why| why.contains(unless)))
            .is_none()
    }

    /// The applications that it has taken orders for.
    pub(crate) fn assigned(&self) -> Vec<String> {
        self.site.assigned.lock().unwrap().iter().map(|(app, _)| app.to_string()).collect()
    }

    /// The revisions of one application that it has taken, in order.
    pub(crate) fn revisions(&self, name: &str) -> Vec<i64> {
        let assigned = self.site.assigned.lock().unwrap();
        assigned.iter().filter(|(app, _)| app.name == name).map(|(_, revision)| *revision).collect()
    }

    /// What it runs of one application.
    pub(crate) fn objects(&self, name: &str) -> Vec<Value> {
        self.site.content(&AppKey::new("default", name)).unwrap().objects().unwrap()
    }

    /// How many applications it runs, and the thousandths of a CPU that their pods request.
    pub(crate) fn load(&self) -> (usize, i64) {
        let running = self.site.running.lock().unwrap();
        (running.len(), running.values().map(|(_, requests)| requests.cpu_millis).sum())
    }
}

impl Drop for SimulatedAgent {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Profile {
    fn facts(&self, used: Resources) -> Facts {
        let zones = vec![format!("{}-a", self.region)];
        let all = Resources { cpu_millis: self.cpu_millis, memory_bytes: 1 << 42, pods: 11_000 };
        Facts {
            agent_version: env!("CARGO_PKG_VERSION").into(),
            kubernetes_version: "v1.34.3".into(),
            topology: Some(Topology { provider: "nowhere".into(), region: self.region.clone(), zones }),
            nodes: 100,
            allocatable: Some(all.into()),
            free: Some((all - used).into()),
            problem: String::new(),
            apis: "apps/v1\napps/v1/Deployment\nv1\nv1/ConfigMap\n".into(),
        }
    }
}

impl Memory {
    /// Unpacks the objects, and gives what their pods request and what is wrong with them.
    fn apply(&self, run: &Run, bundle: &Bundle) -> (Resources, Option<String>) {
        let mut objects: Vec<Value> = bundle.objects().unwrap();
        run.tailoring.iter().for_each(|tailoring| tailoring.apply(&mut objects, &run.target_namespace));
        let requests =
            atoll_render::outline(&objects, &run.target_namespace).unwrap().requests.or(Resources::default());
        let has = |word: &str| objects.iter().any(|object| object["data"]["value"] == word);
        if has(CUTS_OFF) {
            self.link.lock().unwrap().iter().for_each(AbortHandle::abort);
        }
        let failures =
            self.profile.fault.as_deref().or((has(FAILS) || has(CUTS_OFF)).then_some("it is bad")).map(|fault| {
                objects.iter().map(|object| format!("{}: {fault}; ", object["metadata"]["name"])).collect()
            });
        (requests, failures)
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

    fn content(&self, app: &AppKey) -> Option<Bundle> {
        self.running.lock().unwrap().get(app).map(|(bundle, _)| bundle.clone())
    }

    async fn preview(&self, _: &AppKey, _: Assignment) -> Result<Vec<u8>, String> {
        Err("the cluster is simulated".to_owned())
    }

    async fn inspect(&self, _: Inspection) -> Result<Vec<u8>, String> {
        Err("the cluster is simulated".to_owned())
    }

    fn assign(&self, app: &AppKey, assignment: Assignment) -> Result<(), String> {
        let (action, mut running) = (assignment.action(), self.running.lock().unwrap());
        self.reports.take(app, action.clone());
        let (revision, state, failures, ready) = match assignment {
            Assignment::Run(run, bundle) => {
                let (requests, failures) = self.apply(&run, &bundle);
                running.insert(app.clone(), (bundle, requests));
                let ready = run.share().filter(|_| failures.is_none()).map_or(0, |share| share.replicas);
                (run.revision, if failures.is_some() { State::Failed } else { State::Ready }, failures, ready)
            }
            Assignment::Delete(_) | Assignment::Orphan(_) => {
                running.remove(app);
                (0, State::Removed, None, 0)
            }
        };
        let facts = Some(self.profile.facts(running.values().map(|(_, requests)| *requests).sum()));
        self.facts.send_if_modified(|known| std::mem::replace(known, facts) != *known);
        self.assigned.lock().unwrap().push((app.clone(), revision));
        self.reports.progress(app, &action, state, &failures.unwrap_or_default(), ready);
        Ok(())
    }
}
