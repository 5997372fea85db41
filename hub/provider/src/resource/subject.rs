//! Looking at a resource, and planning. None of it writes, so a pass and a preview go by the same steps.

use std::sync::Arc;

use atoll_api::{FieldChange, ObjectRef, Tenant, mark};
use atoll_service::Key;
use kube::{ResourceExt, api::ApiResource};
use serde_json::{Map, Value, json};

use super::{Step, blind, stalls, unread};
use crate::{
    host::Host,
    kinds::{Managed, ticket},
    plugin::{Planned, Plugin, Snapshot, Type},
    release::Release,
    session::Session,
    state::{State, Store},
    value::{Redactor, differences, part_at},
};

pub(crate) struct Subject<'a> {
    pub(super) host: &'a Host,
    pub(super) release: &'a Release,
    pub(crate) object: Arc<Managed>,
    pub(crate) reference: ObjectRef,
    pub(crate) store: Store,
    /// Its own secrets.
    pub(super) secrets: Redactor,
    /// Its ProviderConfig's, which are kept out of messages only: a value such as a user's name may be in an id by right.
    credentials: Redactor,
}

/// What it takes to make a resource as a config says.
pub(crate) enum Course {
    Rest,
    Update(Planned),
    /// The plan is for the new one. `forced` are the fields that cannot be changed in place.
    Replace {
        planned: Planned,
        forced: Vec<String>,
    },
}

impl<'a> Subject<'a> {
    pub(crate) fn new(host: &'a Host, release: &'a Release, resource: &ApiResource, object: Arc<Managed>) -> Self {
        let Key { namespace, name } = Key::of(&object.metadata);
        let reference =
            ObjectRef { api_version: resource.api_version.clone(), kind: resource.kind.clone(), namespace, name };
        let store = Store::of(host, &reference);
        Self { host, release, object, reference, store, secrets: Redactor::default(), credentials: Redactor::default() }
    }

    pub(crate) fn ticket(&self) -> Key {
        ticket(&self.reference.kind, &Key::of(&self.object.metadata))
    }

    pub(crate) fn type_(&self) -> Step<&'a Type> {
        let Release { source, version, types, .. } = self.release;
        let missing = || {
            stalls("UnknownType", format!("{source} {version} does not have this type; see the status of the Provider"))
        };
        types.get(&self.reference.kind).map(|type_| &**type_).ok_or_else(missing)
    }

    pub(crate) fn config_name(&self) -> String {
        self.object.spec.config(&self.host.settings.provider).to_owned()
    }

    pub(crate) fn is_protected(&self) -> bool {
        self.object.labels().get(mark::PROTECT).is_some_and(|value| value == "true")
    }

    pub(crate) fn permit(&self, config: &str) -> Step {
        let tenants: Vec<_> = self.host.tenants.all().into_iter().flatten().collect();
        let own = Tenant::of(&self.reference.namespace, tenants.iter().map(|tenant| &**tenant));
        own.and_then(|own| own.may_use(config)).map_err(|why| stalls("Forbidden", why))
    }

    pub(crate) async fn session(&mut self, config: String) -> Step<Arc<Session>> {
        self.permit(&config)?;
        let opened = self.host.sessions.open(self.host, self.release, &config).await;
        let session = opened.map_err(|why| blind("ConfigFailed", format!("the ProviderConfig {config}: {why}")))?;
        self.credentials.join(&session.redactor);
        Ok(session)
    }

    pub(crate) async fn load(&mut self) -> Step {
        self.store.load().await?.map_err(|why| blind("StateUnreadable", why))?;
        let shape = &self.type_()?.shape;
        self.store.state().iter().for_each(|state| self.secrets.learn(shape, &state.value));
        Ok(())
    }

    pub(crate) async fn validate(&self, plugin: &Plugin, config: &Value) -> Step {
        plugin.validate(self.type_()?, config).await.map_err(|failure| stalls("Invalid", failure))
    }

    pub(crate) async fn look_up(&mut self, plugin: &Plugin, config: &Value) -> Step<Value> {
        self.validate(plugin, config).await?;
        let value = plugin.read_data(self.type_()?, config).await.map_err(unread)?;
        self.secrets.learn(&self.type_()?.shape, &value);
        Ok(value)
    }

    /// What it is now, which is null only if the plugin says that it is gone.
    pub(crate) async fn refresh(&mut self, plugin: &Plugin, state: &State) -> Step<Snapshot> {
        let (type_, mut known) = (self.type_()?, state.snapshot());
        if state.schema_version > type_.version {
            let why = format!(
                "its state was written by {} {}, and an older version cannot read it",
                state.source, state.version
            );
            return Err(blind("StateUnreadable", why));
        } else if (&state.source, &state.version) != (&self.release.source, &self.release.version) {
            let upgraded = plugin.upgrade(type_, state.schema_version, &state.value).await;
            known.value = upgraded
                .map_err(|failure| blind("StateUnreadable", format!("its state cannot be upgraded: {failure}")))?;
            self.secrets.learn(&type_.shape, &known.value);
        }
        let found = plugin.read(type_, &known).await.map_err(unread)?;
        self.secrets.learn(&type_.shape, &found.value);
        Ok(found)
    }

    pub(crate) async fn import(&mut self, plugin: &Plugin, id: &str) -> Step<Snapshot> {
        let failed = |why: &dyn std::fmt::Display| stalls("ImportFailed", format!("spec.importId: {why}"));
        let found = plugin.import(self.type_()?, id).await.map_err(|failure| failed(&failure))?;
        self.secrets.learn(&self.type_()?.shape, &found.value);
        if found.value.is_null() {
            Err(failed(&format!("there is no {} with the id {id:?}", self.type_()?.name)))
        } else {
            Ok(found)
        }
    }

    pub(crate) async fn plan(&mut self, plugin: &Plugin, prior: &Snapshot, config: &Value) -> Step<Planned> {
        let planned =
            plugin.plan(self.type_()?, prior, config).await.map_err(|failure| stalls("PlanFailed", failure))?;
        self.secrets.learn(&self.type_()?.shape, &planned.value);
        Ok(planned)
    }

    /// The new resource of a replacement is planned here, so that one which cannot be made costs nothing.
    pub(crate) async fn course(&mut self, plugin: &Plugin, prior: &Snapshot, config: &Value) -> Step<Course> {
        self.validate(plugin, config).await?;
        let planned = self.plan(plugin, prior, config).await?;
        let shape = &self.type_()?.shape;
        let changes = |path: &&String| part_at(shape, &prior.value, path) != part_at(shape, &planned.value, path);
        let forced: Vec<_> = planned.fixed.iter().filter(changes).cloned().collect();
        Ok(match forced.is_empty() {
            true if planned.value == prior.value => Course::Rest,
            true => Course::Update(planned),
            false => Course::Replace { planned: self.plan(plugin, &Snapshot::default(), config).await?, forced },
        })
    }

    fn redactor(&self) -> Redactor {
        self.secrets.except(&json!(self.object.spec.for_provider))
    }

    pub(crate) fn differences(&self, before: &Value, after: &Value, forced: &[String]) -> Step<Vec<FieldChange>> {
        Ok(differences(&self.type_()?.shape, [before, after], forced, &self.redactor()))
    }

    /// For `status.atProvider`.
    pub(crate) fn public(&self, value: &Value) -> Map<String, Value> {
        self.type_().map(|type_| self.redactor().public(&type_.shape, value)).unwrap_or_default()
    }

    pub(crate) fn redact(&self, message: &str) -> String {
        let mut all = self.secrets.clone();
        all.join(&self.credentials);
        all.text(message)
    }
}
