//! The page of an instance or a managed resource.

use atoll_api::{InstanceStatus, Makeup, ObjectRef, Stack, qualified};
use atoll_render::stack::{Blueprint, Source};
use atoll_service::Key;
use axum::extract::{Path, State};
use maud::{Markup, html};
use serde_json::Value;

use super::{With, approvals, catalog, graph, parts};
use crate::{
    commands::{
        catalog::Instance,
        ui::{
            Dashboard,
            frame::{Page, Shown, Trouble},
            pulse::Offers,
        },
    },
    page::{self, link},
};

pub(in crate::commands::ui) async fn show(
    State(dashboard): With,
    Path((kind, namespace, name)): Path<(String, String, String)>,
) -> Shown {
    let offers = dashboard.offers();
    let served = offers.kinds.qualified(&kind).ok_or_else(|| catalog::no_such(&kind))?;
    let key = Key::new(if served.is_namespaced() { parts::namespace(&namespace)? } else { String::new() }, &name);
    let mirror = dashboard.mirrors.instances(served, Some(&key.namespace)).await?;
    let mirror =
        mirror.ok_or_else(|| Trouble::forbidden(&format!("{} there", served.resource().plural), "atoll-viewer"))?;
    let short = &served.resource().kind;
    let missing =
        || Trouble::missing(format!("There is no {short} {key}"), "It may have been deleted. Try the search.");
    let object = mirror.get(&key)?.ok_or_else(missing)?;

    let instance = Instance::of(&object);
    let (makeup, (tone, word)) = (&instance.status.stack, instance.standing());
    let is_offered = offers.all.iter().any(|offer| offer.name == kind);
    let maker = instance.made_by.as_ref();
    let facts = [
        ("API", html! { @if is_offered { a href=(link::api(&kind)) { (kind) } } @else { (kind) } }),
        ("Namespace", html! { (key.namespace) }),
        ("Owner", parts::text(instance.owner.as_ref())),
        ("Made by", html! { @if let Some(maker) = maker { a href=(maker.address()) { (maker.label()) } } }),
        ("Variant", parts::text(makeup.variant.as_ref())),
        ("Connection", parts::text(makeup.connection_secret.as_ref().map(|name| format!("Secret {name}")))),
        ("Made", html! { @if let Some(created) = &instance.created { (page::time(created.0)) } }),
    ];
    let outputs = InstanceStatus::outputs(&object.data["status"]);
    let reads = dependencies(&dashboard, &kind, makeup).await?;
    let address = |object: &ObjectRef| address(&offers, object);
    let root = graph::Node::root(short, &name, tone, &word);
    let body = html! {
        h1 { span.quiet { (short) } " " (name) " " (tone.badge(word)) }
        p.lead { (instance.message) }
        (approvals::waiting(&kind, &key, &instance.status.approvals, html! {}))
        @if is_offered {
            section #resources {
                h2 { "Resources" }
                @if makeup.resources.is_empty() { p.empty { "It has none just now. The message above says why." } }
                @else {
                    (graph::draw(root, &makeup.resources, &reads, &address))
                    (resources(makeup, &address))
                }
            }
        }
        div.split {
            section { h2 { "Spec" } (yaml(&object.data["spec"])) @if !outputs.is_empty() { h2 { "Outputs" } (yaml(&outputs.into())) } }
            section { h2 { "About" } div.card { (parts::facts(facts)) } }
        }
        (parts::conditions(&instance.status.conditions))
    };
    Ok(Page { title: format!("{short} {name}"), body })
}

/// That of an object's page, if it has one.
pub(super) fn address(offers: &Offers, object: &ObjectRef) -> Option<String> {
    let kind = object.qualified_kind();
    (kind == link::APPLICATION || offers.kinds.qualified(&kind).is_some())
        .then(|| link::object(&kind, Some(&object.namespace), &object.name))
}

/// Pairs of ids, of which the second reads the first. They are known to whoever may read the Stack.
async fn dependencies(dashboard: &Dashboard, kind: &str, makeup: &Makeup) -> anyhow::Result<Vec<(String, String)>> {
    let stacks = dashboard.mirrors.global::<Stack>().await?.map(|stacks| stacks.all()).unwrap_or_default();
    let stack = stacks.iter().find(|stack| {
        let schema = &stack.spec.schema;
        qualified(&format!("{}/{}", schema.group, schema.api_version), &schema.kind) == kind
    });
    let blueprint = stack.and_then(|stack| Blueprint::compile(Source::Stack(stack.spec.clone())).ok());
    let pairs = blueprint.iter().flat_map(|blueprint| blueprint.dependencies(makeup.variant.as_deref()));
    Ok(pairs.map(|(read, reader)| (read.to_owned(), reader.to_owned())).collect())
}

fn resources(makeup: &Makeup, address: &dyn Fn(&ObjectRef) -> Option<String>) -> Markup {
    let mut all = Vec::from_iter(&makeup.resources);
    all.sort_by_key(|resource| resource.state);
    let rows = all.iter().map(|resource| {
        let object = resource.object.as_ref();
        [
            html! { (resource.id) },
            match object.and_then(address) {
                Some(address) => html! { a href=(address) data-row { (parts::text(object)) } },
                None => parts::text(object),
            },
            page::state(resource.state),
            html! { (resource.message) },
        ]
    });
    html! {
        (page::table(["Resource", "Object", "State", "Message"], rows))
        @if makeup.more > 0 { p.quiet { "And " (makeup.more) " more, which are no worse than these." } }
    }
}

fn yaml(value: &Value) -> Markup {
    html! { pre tabindex="0" { (serde_saphyr::to_string(value).unwrap_or_else(|_| value.to_string())) } }
}
