//! The Provider and ProviderConfig controllers. They run a host for each Provider, and keep either from going while it is in use.

mod manifests;

use std::{sync::Arc, time::Duration};

use atoll_api::{Provider, ProviderConfig, ProviderStatus, Standing, Verdict};
use atoll_apply::{Health, Served};
use atoll_service::{describe, sample, tolerate};
use k8s_openapi::{apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams},
    core::Status,
};
pub(crate) use manifests::{DEFAULT_IMAGE, provider_of};
use serde_json::Value;

use crate::{
    cache::Key,
    controller::{self, Outcome},
    hub::Hub,
    status,
};

/// The hub does not watch what a deletion waits for, nor a host's roles.
const WHILE_IN_USE: Duration = Duration::from_secs(2);
const RECHECK: Duration = Duration::from_secs(600);

pub(crate) async fn reconcile(hub: Arc<Hub>, provider: Arc<Provider>) -> Outcome {
    let is_going = provider.metadata.deletion_timestamp.is_some();
    let provider = if is_going { provider } else { controller::add_finalizer(&hub, &hub.providers, provider).await? };
    let mut users = Vec::new();
    if is_going {
        if !controller::has_finalizer(&*provider) || controller::is_being_uninstalled::<Provider>(&hub).await? {
            return Ok(controller::remove_finalizer(&hub, &hub.providers, &provider).await.map(|()| None)?);
        }
        users = self::users(&hub, &provider.name_any(), |_| true).await?;
        if users.is_empty() {
            return remove(&hub, &provider).await;
        }
    }
    let verdict = match run_host(&hub, &provider).await {
        _ if is_going => in_use(&users),
        Ok(health) => judge(&provider, health),
        Err(error) => Standing::Stalled.because("Refused", format!("its host cannot be run: {}", describe(&error))),
    };
    let mut next: ProviderStatus = provider.status.clone().unwrap_or_default();
    let failure = Some(&verdict).filter(|verdict| verdict.standing != Standing::Ready);
    next.conditions.judge_sync(provider.metadata.generation, &verdict, failure, Timestamp::now());
    status::write(&hub, &hub.providers, &provider, provider.status.as_ref(), &next).await?;
    Ok(Some(if is_going || verdict.reason == "Refused" { WHILE_IN_USE } else { RECHECK }))
}

/// Its host says whether it works.
pub(crate) async fn reconcile_config(hub: Arc<Hub>, config: Arc<ProviderConfig>) -> Outcome {
    let (name, provider) = (config.name_any(), &config.spec.provider);
    if config.metadata.deletion_timestamp.is_none() {
        let config = controller::add_finalizer(&hub, &hub.provider_configs, config.clone()).await?;
        if hub.providers.health().is_ok() && hub.providers.get(&Key::global(provider)).is_none() {
            judge_config(
                &hub,
                &config,
                Standing::Stalled.because("NoProvider", format!("there is no Provider {provider}")),
            )
            .await?;
        }
        return Ok(None);
    }
    let uses_it =
        |object: &DynamicObject| object.data["spec"]["providerConfigRef"]["name"].as_str().unwrap_or(provider) == name;
    let users = match controller::is_being_uninstalled::<ProviderConfig>(&hub).await? {
        true => Vec::new(),
        false => users(&hub, provider, uses_it).await?,
    };
    if users.is_empty() {
        return Ok(controller::remove_finalizer(&hub, &hub.provider_configs, &config).await.map(|()| None)?);
    }
    judge_config(&hub, &config, in_use(&users)).await?;
    Ok(Some(WHILE_IN_USE))
}

async fn judge_config(hub: &Hub, config: &ProviderConfig, failure: Verdict) -> kube::Result<()> {
    let mut next = config.status.clone().unwrap_or_default();
    next.judge_sync(config.metadata.generation, &failure, Some(&failure), Timestamp::now());
    status::write(hub, &hub.provider_configs, config, config.status.as_ref(), &next).await
}

fn in_use(users: &[String]) -> Verdict {
    Standing::Stalled.because("InUse", format!("its deletion waits while it is used by {}", sample(users, ", ")))
}

fn judge(provider: &Provider, host: Health) -> Verdict {
    let plugin = provider.status.as_ref().and_then(|status| status.plugin.as_ref());
    match (host, plugin.filter(|plugin| Some(plugin.generation) == provider.metadata.generation)) {
        (Health::Failed(why), _) => Standing::Stalled.because("HostFailed", format!("its Deployment: {why}")),
        (Health::Progressing(why), _) => Standing::Reconciling.because("Starting", format!("its Deployment: {why}")),
        (_, None) => Standing::Reconciling.because("Starting", "its host is loading the plugin"),
        (_, Some(plugin)) if !plugin.problem.is_empty() => Standing::Stalled.because("PluginFailed", &plugin.problem),
        (_, Some(plugin)) if plugin.kinds.is_empty() => {
            Standing::Ready.because("Serving", "spec.resources asks for no kinds")
        }
        (_, Some(plugin)) => Standing::Ready.because("Serving", format!("it serves {}", sample(&plugin.kinds, ", "))),
    }
}

fn served(hub: &Hub, resource: ApiResource, manifest: &Value) -> (Served, Key) {
    let object = atoll_api::ObjectRef::of(manifest);
    (Served::known(hub.client.clone(), resource, !object.namespace.is_empty()), Key::new(object.namespace, object.name))
}

/// Writes what differs, and says how the Deployment stands.
async fn run_host(hub: &Hub, provider: &Provider) -> kube::Result<Health> {
    let (mut last, former) = (Value::Null, former_accounts(hub, provider).await?);
    for (resource, manifest) in manifests::of(provider, &hub.settings, &former) {
        let (kind, key) = served(hub, resource, &manifest);
        last = match kind.get::<Value>(&key).await? {
            Some(live) if manifests::is_current(&live, &manifest) => live,
            _ => kind.apply(&key, "atoll-hub", &manifest, false).await?,
        };
    }
    Ok(if last["spec"]["replicas"] == 0 {
        Health::Failed("it is scaled to zero".to_owned())
    } else {
        Health::of_object(&last)
    })
}

/// A host that is being replaced keeps its rights, to store the state of what it is still making.
async fn former_accounts(hub: &Hub, provider: &Provider) -> kube::Result<Vec<String>> {
    let mut last_first = manifests::of(provider, &hub.settings, &[]).into_iter().rev();
    let mut look = async || {
        let Some((resource, manifest)) = last_first.next() else { return Ok(None) };
        let (kind, key) = served(hub, resource, &manifest);
        Ok::<_, kube::Error>(kind.get::<Value>(&key).await?.map(|live| (live, manifest)))
    };
    let is_rolling = |(live, manifest): (Value, Value)| {
        !manifests::is_current(&live, &manifest) || Health::of_object(&live) != Health::Ready
    };
    let binding = if look().await?.is_some_and(is_rolling) { look().await? } else { None };
    let subjects = binding.iter().filter_map(|(live, _)| live["subjects"].as_array()).flatten();
    let own = subjects.filter(|subject| subject["namespace"] == hub.settings.namespace);
    Ok(own.filter_map(|subject| subject["name"].as_str().map(str::to_owned)).collect())
}

async fn definitions(hub: &Hub, provider: &str) -> kube::Result<Vec<String>> {
    let own = ListParams::default().labels(&format!("{}={provider}", Provider::LABEL));
    let listed = Api::<CustomResourceDefinition>::all(hub.client.clone()).list_metadata(&own).await?;
    Ok(listed.iter().map(ResourceExt::name_any).collect())
}

/// A Provider's managed resources that pass a test, as the API server has them now.
async fn users(hub: &Hub, provider: &str, test: impl Fn(&DynamicObject) -> bool) -> kube::Result<Vec<String>> {
    let mut users = Vec::new();
    for name in definitions(hub, provider).await? {
        let (plural, group) = name.split_once('.').unwrap_or_default();
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, atoll_api::MANAGED_VERSION, ""), plural);
        let objects = Api::<DynamicObject>::all_with(hub.client.clone(), &resource);
        let listed = tolerate(objects.list(&ListParams::default()).await, Status::is_not_found)?;
        let name = |object: &DynamicObject| {
            let kind = object.types.as_ref().map_or(plural, |types| &types.kind);
            format!("{kind} {}", Key::of(&object.metadata))
        };
        users.extend(listed.iter().flatten().filter(|object| test(object)).map(name));
    }
    Ok(users)
}

/// The host goes last, to let go of any object that was made just before its kind went.
async fn remove(hub: &Hub, provider: &Provider) -> Outcome {
    let names = definitions(hub, &provider.name_any()).await?;
    for name in &names {
        let definitions = Api::<CustomResourceDefinition>::all(hub.client.clone());
        tolerate(definitions.delete(name, &DeleteParams::default()).await, Status::is_not_found)?;
    }
    if !names.is_empty() {
        return Ok(Some(WHILE_IN_USE / 4));
    }
    for (resource, manifest) in manifests::of(provider, &hub.settings, &[]).into_iter().rev() {
        let (kind, key) = served(hub, resource, &manifest);
        kind.delete(&key, None).await?;
    }
    controller::remove_finalizer(hub, &hub.providers, provider).await?;
    Ok(None)
}
