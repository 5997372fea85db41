//! Stacks and their instances, in the management cluster.
//!
//! Each spec of a Stack that is accepted is stored as a version, in a Secret, and kinds are served from those alone. So a
//! Stack that is wrong, or gone, changes nothing. An instance names the version that it has. The objects that it stands
//! for, its parts, name the instance, and are found again by watching their kinds: no list of them is stored.
//!
//! A CompositeResourceDefinition with its Compositions is stored as a version in the same way, and from there on is a Stack.
//! A Package writes such objects as a person would, from an artifact in a registry.

mod crossplane;
mod function;
mod instance;
mod live;
mod needs;
mod package;
mod preview;
mod providers;
mod stack;
mod triggers;
mod versions;
mod view;
mod views;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use atoll_api::{Approval, ObjectRef, Stack, Tenant};
use atoll_apply::Served;
use atoll_service::{Inbox, Key, Lane, Queue};
pub use instance::observe;
use k8s_openapi::{
    api::{
        core::v1::{ObjectReference, Secret},
        rbac::v1::ClusterRole,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Client, api::ApiResource, runtime::events::EventType};
pub use needs::Lookup;
pub use preview::{NeedChange, Unpacked};

use self::{
    crossplane::Crossplane,
    function::Functions,
    instance::Memories,
    package::Packages,
    versions::Registry,
    view::{Scope, View},
    views::Views,
};

const CONCURRENT_INSTANCES: usize = 32;
/// The least time between two looks that a Stack takes at all its instances.
const CENSUS_EVERY: Duration = Duration::from_millis(250);
/// While new or edited instances wait for a pass, a look is put off this many times. Its counts would be out of date at once.
const CENSUS_DELAYS: usize = 12;

/// What the rest of the hub does for stacks.
pub trait Host: Send + Sync {
    /// `None` while they, or the Approvals, cannot be read.
    fn tenants(&self) -> Option<Vec<Arc<Tenant>>>;

    fn approvals(&self, namespace: &str) -> Vec<Arc<Approval>>;

    fn announce(&self, about: ObjectReference, type_: EventType, reason: &str, note: &str);

    /// An instance or its connection Secret has changed; or with `None`, any may have.
    fn changed(&self, instance: Option<&ObjectRef>);
}

pub struct Settings<'a> {
    /// The hub's own namespace.
    pub home: &'a str,
    pub serves_crossplane: bool,
    pub function_timeout: Duration,
}

pub struct Stacks {
    client: Client,
    /// The hub's own namespace.
    home: String,
    host: Weak<dyn Host>,
    views: Views,
    registry: Registry,
    memories: Memories,
    functions: Functions,
    packages: Packages,
    crossplane: Option<Crossplane>,
    /// By the value of [`Stack::LABEL`], which for a Stack is its name.
    stack_queue: Queue,
    /// By [`ObjectRef::identity`].
    instance_queue: Queue,
    /// The Stacks with news of their instances.
    census: Inbox<String>,

    stacks: Arc<View>,
    versions: Arc<View>,
    definitions: Arc<View>,
    roles: Arc<View>,
    /// Those that are parts, which the connection Secrets are.
    secrets: Arc<View>,
}

impl Stacks {
    pub fn new(client: Client, settings: &Settings<'_>, host: Weak<dyn Host>) -> Arc<Self> {
        let home = settings.home;
        Arc::new_cyclic(|this| {
            let views = Views::new(client.clone(), this.clone());
            let view =
                |resource, namespaced, scope| views.of(Served::known(client.clone(), resource, namespaced), scope);
            Self {
                stacks: view(ApiResource::erase::<Stack>(&()), false, Scope::Stacks),
                versions: view(ApiResource::erase::<Secret>(&()), true, Scope::Versions(home.to_owned())),
                definitions: view(ApiResource::erase::<CustomResourceDefinition>(&()), false, Scope::Served),
                roles: view(ApiResource::erase::<ClusterRole>(&()), false, Scope::Served),
                secrets: view(ApiResource::erase::<Secret>(&()), true, Scope::Parts),
                functions: Functions::new(&view, settings),
                packages: Packages::new(&view),
                crossplane: settings.serves_crossplane.then(|| Crossplane::new(&view)),
                client: client.clone(),
                home: home.to_owned(),
                host,
                views,
                registry: Registry::default(),
                memories: Memories::default(),
                stack_queue: Queue::new("Stack"),
                instance_queue: Queue::new("Instance"),
                census: Inbox::default(),
            }
        })
    }

    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        [&self.stacks, &self.versions, &self.definitions, &self.roles, &self.secrets]
            .iter()
            .for_each(|view| view.start());
        if let Some(crossplane) = &self.crossplane {
            crossplane.start(&self).await?;
        }
        self.functions.views().chain([&self.packages.view]).for_each(|view| view.start());
        // One at a time, so that two Stacks cannot both take a kind.
        let stacks = self.stack_queue.serve(1, |lane, key| {
            let this = self.clone();
            async move {
                match crossplane::is_owner(&key.name) {
                    true => this.stack_queue.meter(lane, crossplane::reconcile(&this, &key.name)).await,
                    false => this.stack_queue.meter(lane, stack::reconcile(&this, &key)).await,
                }
            }
        });
        let functions = self.functions.queue.serve(1, |lane, key| {
            let this = self.clone();
            async move { this.functions.queue.meter(lane, function::reconcile(&this, &key.name)).await }
        });
        let packages = self.packages.queue.serve(1, |lane, key| {
            let this = self.clone();
            async move { this.packages.queue.meter(lane, package::reconcile(&this, &key.name)).await }
        });
        let instances = self.instance_queue.serve(CONCURRENT_INSTANCES, |lane, key| {
            let this = self.clone();
            async move { this.instance_queue.meter(lane, instance::reconcile(&this, &key.name)).await }
        });
        let census = async {
            loop {
                self.stack_queue.post(Lane::Routine, self.census.take().await.into_iter().map(Key::global));
                for _ in 0..CENSUS_DELAYS {
                    tokio::time::sleep(CENSUS_EVERY).await;
                    if !self.instance_queue.is_behind() {
                        break;
                    }
                }
            }
        };
        tokio::select! {
            ended = stacks => ended,
            ended = instances => ended,
            ended = functions => ended,
            ended = packages => ended,
            ended = census => ended,
        }
    }

    /// For when a Tenant has changed.
    pub fn review_all(&self) {
        let instances = self.registry.all().into_iter().flat_map(|api| api.instances.all());
        self.instance_queue.post(Lane::Routine, instances.map(|instance| Key::global(instance.reference().identity())));
    }

    /// Hands an open Approval to the instance that it names. `Some(false)` if there is none; `None` if that is not known yet.
    pub fn consider(&self, approval: &Approval) -> Option<bool> {
        self.versions.health().ok()?;
        let (subject, namespace) = (&approval.spec.subject, approval.metadata.namespace.as_deref()?);
        let mut is_found = false;
        for api in self.registry.all().iter().filter(|api| instance::is_kind(&api.newest().blueprint, &subject.kind)) {
            api.instances.health().ok()?;
            let is_namespaced = api.newest().blueprint.is_namespaced();
            let key = Key::new(if is_namespaced { namespace } else { "" }, &subject.name);
            if let Some(instance) = api.instances.get(&key).filter(|_| is_namespaced || namespace == self.home) {
                self.instance_queue.post(Lane::Urgent, [Key::global(instance.reference().identity())]);
                is_found = true;
            }
        }
        Some(is_found)
    }

    /// The object that a value of [`Stack::LABEL`] stands for, if it exists.
    fn definer(&self, owner: &str) -> Option<Arc<live::Live>> {
        self.stacks
            .get(&Key::global(owner))
            .or_else(|| self.crossplane.as_ref()?.definitions_of(owner).into_iter().next())
    }

    fn announce(&self, about: &live::Live, type_: EventType, reason: &str, note: &str) {
        self.host.upgrade().iter().for_each(|host| host.announce(about.for_event(), type_, reason, note));
    }

    async fn is_being_uninstalled(&self, definition: &str) -> kube::Result<bool> {
        atoll_service::is_going::<CustomResourceDefinition>(&self.client, definition).await
    }

    fn tell_host(&self, instance: Option<&ObjectRef>) {
        self.host.upgrade().iter().for_each(|host| host.changed(instance));
    }
}
