//! What an application's `needs` ask of instances.

use std::sync::Arc;

use atoll_api::{APPLICATION_LABEL, Need, ObjectRef, mark};
use atoll_service::Key;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Stacks,
    instance::stamp,
    live::{Live, key_of},
    versions::Api,
    view::{Body, Mode},
};

pub enum Lookup {
    /// The hub has yet to read it, or cannot just now.
    Unknown,
    /// No Stack defines its kind.
    Unserved,
    Absent,
    Found {
        instance: Arc<Value>,
        connection: Option<Arc<Secret>>,
    },
}

impl Stacks {
    fn api_of(&self, object: &ObjectRef) -> Option<Arc<Api>> {
        self.registry.get(&object.qualified_kind()).filter(|api| api.newest().blueprint.serves(&object.api_version))
    }

    /// Whether the instances of a kind have no namespace.
    pub fn is_cluster_scoped(&self, object: &ObjectRef) -> bool {
        self.api_of(object).is_some_and(|api| !api.newest().blueprint.is_namespaced())
    }

    pub fn look_up(&self, object: &ObjectRef) -> Lookup {
        let api = match self.api_of(object) {
            _ if self.versions.health().and(self.secrets.health()).is_err() => return Lookup::Unknown,
            Some(api) if api.instances.health().is_err() => return Lookup::Unknown,
            Some(api) => api,
            None => return Lookup::Unserved,
        };
        let Some(instance) = api.instances.get(&key_of(object)) else { return Lookup::Absent };
        let key = Key::new(instance.metadata.namespace.as_deref().unwrap_or(&self.home), object.connection_secret());
        let secret = self.secrets.get(&key).filter(|secret| stamp::owner(secret) == Some(&object.identity()));
        let connection = secret.and_then(|secret| Secret::deserialize(&*secret.json).ok()).map(Arc::new);
        Lookup::Found { instance: instance.json.clone(), connection }
    }

    /// Makes or updates the instance of a need, unless it is as the manifest says.
    pub async fn provide(&self, manifest: &Value) -> Result<(), String> {
        self.write_need(manifest, Mode::Real).await.map(drop)
    }

    /// Gives the instance, if it had to be written.
    pub(crate) async fn write_need(&self, manifest: &Value, mode: Mode) -> Result<Option<Arc<Live>>, String> {
        let (object, mut body) = (ObjectRef::of(manifest), manifest.clone());
        let Some(api) = self.api_of(&object).filter(|api| api.instances.health().is_ok()) else { return Ok(None) };
        // A kind's versions differ only in name, and the view is of the one that is stored.
        body["apiVersion"] = api.newest().blueprint.api_version().into();
        let body = Body::new(body);
        let (key, claim) = (key_of(&object), manifest["metadata"]["annotations"][mark::NEED].as_str());
        if api.instances.get(&key).is_some_and(|live| live.is_deleted() || api.instances.is_current(&live, &body)) {
            return Ok(None);
        }
        let is_own = |live: &Live| match live.annotation(mark::NEED) == claim {
            true => Ok(()),
            false => Err(format!(
                "it exists already; rename the need, or hand it over with the annotation {}={}",
                mark::NEED,
                claim.unwrap_or_default()
            )),
        };
        match api.instances.write(&key, &body, mode, is_own).await {
            Err(refusal) if refusal.has_code(409) => Ok(None),
            written => written.map(Some).map_err(|refusal| refusal.to_string()),
        }
    }

    /// The instances that an application's needs have made. `None` while that is not known.
    pub fn made_for(&self, app: &Key) -> Option<Vec<Arc<Value>>> {
        self.versions.health().ok()?;
        let start = app.sibling(Need::start_of_names(&app.name));
        let mut made = Vec::new();
        for api in self.registry.all() {
            api.instances.health().ok()?;
            let is_own = |instance: &Arc<Live>| is_made_for(app, instance);
            made.extend(
                api.instances.starting_with(&start).into_iter().filter(is_own).map(|instance| instance.json.clone()),
            );
        }
        Some(made)
    }

    /// One of [`Self::made_for`]. It waits for that instance's kind to be read, and depends on no other.
    pub async fn find_made_for(&self, app: &Key, object: &ObjectRef) -> anyhow::Result<Option<Arc<Value>>> {
        self.versions.ready().await?;
        let Some(api) = self.registry.get(&object.qualified_kind()) else { return Ok(None) };
        api.instances.ready().await?;
        let found = api.instances.get(&key_of(object));
        Ok(found.filter(|instance| is_made_for(app, instance)).map(|instance| instance.json.clone()))
    }

    pub async fn discard(&self, object: &ObjectRef) -> kube::Result<()> {
        match self.api_of(object).and_then(|api| Some((api.instances.get(&key_of(object))?, api))) {
            Some((instance, api)) => api.instances.delete(&instance).await,
            None => Ok(()),
        }
    }
}

fn is_made_for(app: &Key, instance: &Live) -> bool {
    let Key { namespace, name } = instance.key();
    namespace == app.namespace
        && name.starts_with(Need::start_of_names(&app.name))
        && instance.label(APPLICATION_LABEL) == Some(&app.name)
        && instance.annotation(mark::NEED).is_some()
}
