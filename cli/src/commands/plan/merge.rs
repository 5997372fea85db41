//! What the hub's API server would store of some files, by a dry run: with its defaults and its refusals, and with the
//! fields that others have set.

use anyhow::{Context, ensure};
use atoll_api::{Application, Cluster, ObjectRef, Package, PlacementPolicy, Scope, Stack};
use atoll_apply::{LAST_APPLIED, Served};
use atoll_render::{
    Manifest,
    stack::{
        Source,
        crossplane::{Definition, Kind},
    },
};
use atoll_service::{Key, escape_for_yaml, tolerate};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    core::{Request, Status},
};
use serde_json::{Value, json};

use crate::{
    connection::object_name,
    kinds::InstanceKinds,
    offline::{self, Objects},
};

pub(super) async fn as_stored(client: &Client, manifests: &[Manifest]) -> anyhow::Result<Vec<Value>> {
    // It names the file and the line of a misspelt key.
    Objects::from(manifests, client.default_namespace())?;
    offline::of_kind::<Package>(manifests, "")?;
    let kinds = [
        (ApiResource::erase::<Application>(&()), true),
        (ApiResource::erase::<PlacementPolicy>(&()), true),
        (ApiResource::erase::<Cluster>(&()), false),
        (ApiResource::erase::<Stack>(&()), false),
        (ApiResource::erase::<Package>(&()), false),
    ];
    let (served, mut stored) = (InstanceKinds::discover(client).await?, Vec::new());
    let stacks = offline::of_kind::<Stack>(manifests, "")?.into_values().map(|found| Source::Stack(found.object.spec));
    let mut proposed: Vec<_> = stacks.collect();
    for Manifest { origin, value } in
        manifests.iter().filter(|manifest| Kind::of(&manifest.value) == Some(Kind::Definition))
    {
        proposed.extend(Definition::read(value).context(origin.clone())?.read.sources(Default::default()));
    }
    for Manifest { origin, value } in manifests {
        let object = ObjectRef::of(value);
        let own = kinds
            .iter()
            .find(|(kind, _)| (&kind.api_version, &kind.kind) == (&object.api_version, &object.kind))
            .cloned();
        let known = own.or(served.of(&object).map(|served| (served.resource().clone(), served.is_namespaced())));
        match (proposed.iter().find(|source| source.kind() == object.qualified_kind()), known) {
            (Some(source), known) => stored.push(
                with_new_schema(client, source.names().scope, known, value.clone()).await.context(origin.clone())?,
            ),
            (None, None) if matches!(Kind::of(value), Some(Kind::Definition | Kind::Composition)) => {
                let (group, version) = object.api_version.split_once('/').unwrap_or_default();
                let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &object.kind));
                let is_served = client.list_api_group_resources(&object.api_version).await;
                ensure!(
                    tolerate(is_served, Status::is_not_found)?.is_some(),
                    "{origin}: the hub does not serve {}; start it with --crossplane-apis",
                    object.api_version
                );
                stored.push(rehearse(client, &kind, false, value.clone()).await.context(origin.clone())?)
            }
            (None, Some((kind, is_namespaced))) => {
                stored.push(rehearse(client, &kind, is_namespaced, value.clone()).await.context(origin.clone())?)
            }
            (None, None) if object.api_version == kinds[0].0.api_version || Kind::of(value).is_some() => {
                eprintln!("warning: {origin}: the plan leaves out this {}, and goes by what the hub has", value["kind"])
            }
            (None, None) if let Some(provider) = object.provider() => {
                anyhow::bail!(
                    "{origin}: the hub does not serve {}; apply the Provider {provider} first, with this type among its resources",
                    object.qualified_kind()
                )
            }
            (None, None) => {}
        }
    }
    ensure!(
        !stored.is_empty(),
        "the files have no Application, PlacementPolicy or Cluster of atoll.dev, and no Package, Stack, Composition, instance or managed resource; for an application's own manifests, run `atoll plan NAME -f ...`"
    );
    Ok(stored)
}

/// An instance whose Stack is among the files too. The API server would judge its spec by the old schema, so the hub does.
async fn with_new_schema(
    client: &Client,
    scope: Scope,
    served: Option<(ApiResource, bool)>,
    written: Value,
) -> anyhow::Result<Value> {
    let object = ObjectRef::of(&written);
    object_name(&object.name).map_err(anyhow::Error::msg).context("metadata.name")?;
    let namespace = if object.namespace.is_empty() { client.default_namespace() } else { &object.namespace };
    let live = match served {
        Some((kind, is_namespaced)) => {
            Served::known(client.clone(), kind, is_namespaced).get(&Key::new(namespace, &object.name)).await?
        }
        None => None,
    };
    let mut instance = live.unwrap_or(json!({}));
    instance["spec"].take();
    json_patch::merge(&mut instance, &written);
    let metadata = json!({"managedFields": null, "namespace": (scope == Scope::Namespaced).then_some(namespace)});
    json_patch::merge(&mut instance["metadata"], &metadata);
    Ok(instance)
}

async fn rehearse(
    client: &Client,
    kind: &ApiResource,
    is_namespaced: bool,
    mut object: Value,
) -> anyhow::Result<Value> {
    let text = |key: &str| object["metadata"][key].as_str().map(object_name).transpose().map_err(anyhow::Error::msg);
    let (name, namespace) =
        (text("name").context("metadata.name")?.unwrap_or_default(), text("namespace").context("metadata.namespace")?);
    let api = match is_namespaced {
        false => Api::<DynamicObject>::all_with(client.clone(), kind),
        true => Api::namespaced_with(client.clone(), namespace.as_deref().unwrap_or(client.default_namespace()), kind),
    };
    let is_written = |key: &String| ["name", "labels", "annotations"].contains(&key.as_str());
    object["metadata"].as_object_mut().into_iter().for_each(|metadata| metadata.retain(|key, _| is_written(key)));
    object.as_object_mut().into_iter().for_each(|fields| drop(fields.remove("status")));

    // A field that the file has dropped goes only if whoever applies the file had set it, so this does as they would.
    let live = api.get_opt(&name).await?;
    let recorded =
        live.as_ref().and_then(|live| serde_json::from_str::<Value>(live.annotations().get(LAST_APPLIED)?).ok());
    let entries = live.iter().flat_map(|live| live.managed_fields());
    let mut appliers =
        entries.filter(|entry| entry.operation.as_deref() == Some("Apply") && entry.subresource.is_none());
    let params = PatchParams::default().dry_run().validation_strict();
    let mut after = match (appliers.next().and_then(|entry| entry.manager.clone()), recorded) {
        (None, Some(recorded)) => {
            strike(&mut object["spec"], &recorded["spec"]);
            ["labels", "annotations"]
                .iter()
                .for_each(|key| strike(&mut object["metadata"][key], &recorded["metadata"][key]));
            api.patch(&name, &params, &Patch::Merge(object)).await?
        }
        (manager, _) => {
            let params = PatchParams { field_manager: manager.or(Some("kubectl".to_owned())), force: true, ..params };
            let mut request = Request::new(api.resource_url()).patch(&name, &params, &Patch::Apply(()))?;
            *request.body_mut() = escape_for_yaml(object.to_string()).into_bytes();
            client.request(request).await?
        }
    };
    after.metadata.managed_fields = None;
    after.annotations_mut().remove(LAST_APPLIED);
    Ok(json!(after))
}

/// Makes a mapping a merge patch that also removes the keys which only the recorded one has.
fn strike(patch: &mut Value, recorded: &Value) {
    if patch.is_null() {
        *patch = json!({});
    }
    let Some(fields) = patch.as_object_mut() else { return };
    for (key, before) in recorded.as_object().into_iter().flatten() {
        let now = fields.entry(key).or_insert(Value::Null);
        if now.is_object() {
            strike(now, before);
        }
    }
}
