//! What edits of Stacks and instances would change: the controller's own pass, with dry runs for its writes.

mod definitions;
mod packages;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Context;
use atoll_api::{InstanceForecast, ObjectChange, ObjectRef, Proposal, ResourceState, Stack, Tenant};
use atoll_render::stack::{Blueprint, Evaluation};
use atoll_service::sample;
use futures::{StreamExt, stream};
use kube::ResourceExt;
pub use packages::Unpacked;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Stacks,
    instance::{self, Pass, stamp},
    live::{Live, key_of},
    stack::rollout::{News, news},
    view::Mode,
};

const CONCURRENT_INSTANCES: usize = 8;

/// What an application's needs would do.
#[derive(Clone)]
pub enum NeedChange {
    /// As [`Stacks::provide`] takes it.
    Provide(Value),
    Discard(Arc<Value>),
}

/// An instance to look at.
struct Subject {
    instance: Arc<Live>,
    /// It would be deleted.
    goes: bool,
    /// It is among the edits, and is answered for even if nothing would change.
    is_named: bool,
}

struct Preview<'a> {
    stacks: &'a Stacks,
    tenants: Vec<Arc<Tenant>>,
    /// By `Kind.group`.
    proposed: BTreeMap<String, Arc<Blueprint>>,
    /// The instances that would get an edit from those.
    behind: Vec<Arc<Live>>,
}

impl Stacks {
    /// `instances` are as the API server would store them. It is for the caller to see that whoever asks may edit them.
    pub async fn foresee(
        &self,
        stacks: &[Stack],
        crossplane: &[Value],
        instances: Vec<Value>,
        needs: &[NeedChange],
    ) -> anyhow::Result<Vec<InstanceForecast>> {
        let tenants = self.host.upgrade().and_then(|host| host.tenants()).context("the Tenants cannot be read")?;
        for view in [&self.stacks, &self.versions, &self.definitions, &self.secrets] {
            view.ready().await?;
        }
        self.functions.settle().await;
        let (mut preview, mut forecasts) =
            (Preview { stacks: self, tenants, proposed: BTreeMap::new(), behind: Vec::new() }, Vec::new());
        let mut subjects = BTreeMap::new();
        let mut add = |instance: Arc<Live>, is_named| {
            subjects.insert(instance.reference().identity(), Subject { instance, goes: false, is_named })
        };
        for stack in stacks {
            forecasts.push(preview.stack(stack).await);
        }
        forecasts.extend(preview.crossplane(crossplane).await?);
        std::mem::take(&mut preview.behind).into_iter().for_each(|instance| drop(add(instance, false)));
        let (managed, instances): (Vec<_>, Vec<_>) =
            instances.into_iter().partition(|object| ObjectRef::of(object).provider().is_some());
        let named: Vec<_> = managed.iter().map(ObjectRef::of).collect();
        let proposals =
            managed.into_iter().map(|object| Proposal { object, open: Vec::new(), open_secrets: Vec::new() });
        let mut prospects = self.consult(proposals.collect()).await;
        for object in named {
            let changes = Vec::from_iter(prospects.remove(&object.identity()).and_then(|prospect| prospect.change));
            forecasts.push(InstanceForecast { changes, ..blank(&object) });
        }
        for instance in instances {
            add(Arc::new(Live::deserialize(instance)?), true);
        }
        let mut going = Vec::new();
        for need in needs {
            match need {
                NeedChange::Provide(manifest) => match self.write_need(manifest, Mode::DryRun).await {
                    Ok(written) => written.into_iter().for_each(|instance| drop(add(instance, true))),
                    Err(why) => {
                        forecasts.push(InstanceForecast { error: Some(why), ..blank(&ObjectRef::of(manifest)) })
                    }
                },
                NeedChange::Discard(instance) => going.push(Arc::new(Live::deserialize(&**instance)?)),
            }
        }
        subjects.extend(
            going
                .into_iter()
                .map(|instance| (instance.reference().identity(), Subject { instance, goes: true, is_named: true })),
        );
        // A nested instance is looked at again with what its parent would make of it.
        let mut answers = BTreeMap::new();
        while !subjects.is_empty() {
            let round: Vec<_> = std::mem::take(&mut subjects)
                .into_iter()
                .map(|(identity, subject)| async { (identity, preview.instance(subject).await) })
                .collect();
            for (identity, (forecast, nested)) in
                stream::iter(round).buffered(CONCURRENT_INSTANCES).collect::<Vec<_>>().await
            {
                answers.insert(identity, forecast);
                subjects.extend(nested.into_iter().map(|subject| (subject.instance.reference().identity(), subject)));
            }
        }
        forecasts.extend(answers.into_values().flatten());
        Ok(forecasts)
    }
}

fn blank(object: &ObjectRef) -> InstanceForecast {
    let namespace = Some(object.namespace.clone()).filter(|namespace| !namespace.is_empty());
    InstanceForecast {
        kind: object.qualified_kind(),
        namespace,
        name: object.name.clone(),
        ..InstanceForecast::default()
    }
}

pub(crate) fn change(action: &str, object: &ObjectRef, note: &str) -> ObjectChange {
    let InstanceForecast { namespace, name, .. } = blank(object);
    ObjectChange {
        action: action.to_owned(),
        kind: object.kind.clone(),
        namespace,
        name,
        note: note.to_owned(),
        fields: Vec::new(),
    }
}

/// A creation or an update, if anything differs.
fn difference(before: Option<&Value>, after: &Value, note: &str) -> Option<ObjectChange> {
    let object = ObjectRef::of(after);
    let nothing = json!({"apiVersion": object.api_version, "kind": object.kind});
    let fields = atoll_apply::changed_fields(
        &object.kind,
        stamp::unstamped(before.unwrap_or(&nothing)),
        stamp::unstamped(after),
    );
    let fields: Vec<_> = serde_json::from_value(json!(fields)).unwrap_or_default();
    let action = if before.is_some() { "Update" } else { "Create" };
    (before.is_none() || !fields.is_empty()).then(|| ObjectChange { fields, ..change(action, &object, note) })
}

impl Preview<'_> {
    /// Also gives the instances among its parts that would change.
    async fn instance(
        &self,
        Subject { instance, goes, is_named }: Subject,
    ) -> (Option<InstanceForecast>, Vec<Subject>) {
        let (stacks, object) = (self.stacks, instance.reference());
        let (api, mut forecast) = (stacks.registry.get(&object.qualified_kind()), blank(&object));
        let stored = api.as_ref().map(|api| instance::blueprint_of(api, &instance));
        let is_given =
            |new: &&Arc<Blueprint>| api.as_ref().is_none_or(|api| news(api, new, &instance) != News::Withheld);
        let Some(blueprint) = self.proposed.get(&forecast.kind).filter(is_given).or(stored) else {
            return (
                Some(InstanceForecast { error: Some(format!("no Stack defines {}", forecast.kind)), ..forecast }),
                Vec::new(),
            );
        };
        if blueprint.is_namespaced() == object.namespace.is_empty() {
            let scope = blueprint.names.scope;
            return (
                Some(InstanceForecast {
                    error: Some(format!("metadata.namespace: the scope is {scope:?}")),
                    ..forecast
                }),
                Vec::new(),
            );
        }
        if let Err(flaw) = blueprint.admit(&instance.json["spec"], api.as_ref().map(|api| &*api.newest().blueprint)) {
            return (Some(InstanceForecast { error: Some(flaw.to_string()), ..forecast }), Vec::new());
        }
        if is_named && goes {
            forecast.changes.push(change("Delete", &object, ""));
        } else if is_named {
            let before = api.as_ref().and_then(|api| api.instances.get(&key_of(&object)));
            forecast.changes.extend(difference(before.as_ref().map(|before| &*before.json), &instance.json, ""));
        }
        let mut named = (*instance).clone();
        if named.uid().is_none() {
            Arc::make_mut(&mut named.json)["metadata"]["uid"] = "00000000-0000-0000-0000-000000000000".into();
        }
        let footprint = api.as_ref().map(|api| api.newest().footprint.clone()).unwrap_or_default();
        let mut pass = Pass::open(stacks, &named, blueprint, &footprint, &self.tenants, Mode::DryRun).await;
        (pass.proposed, pass.consults_on_all) = (Some(&self.proposed), is_named);
        let (mut wanted, mut nested, mut is_certain) = (BTreeSet::new(), Vec::new(), true);
        let is_instance = |part: &ObjectRef| {
            self.proposed.contains_key(&part.qualified_kind()) || stacks.registry.get(&part.qualified_kind()).is_some()
        };
        if blueprint.is_paused(&named.json) {
            forecast.notes.push("it is paused, so nothing would be done for it".to_owned());
            is_certain = false;
        } else if !goes {
            let evaluation = pass.converge().await.unwrap_or_else(|| Evaluation {
                failure: Some("a Function could not be asked".to_owned()),
                ..Evaluation::default()
            });
            for part in &evaluation.parts {
                let note = if part.open.is_empty() {
                    String::new()
                } else {
                    format!("not checked by the server, as this is yet to be known: {}", sample(&part.open, ", "))
                };
                match pass.written.get(&part.object.identity()) {
                    Some(Ok(Some(after))) if let Some(prospect) = pass.prospects.get(&part.object.identity()) => {
                        // The provider's own plan says it all, unless only Atoll's fields would change.
                        let own = || {
                            difference(
                                Some(&pass.live(&part.object)?.json),
                                after,
                                "the resource itself stays as it is",
                            )
                        };
                        let is_read_only = pass
                            .live(&part.object)
                            .is_none()
                            .then(|| change("Create", &part.object, "it is only read"));
                        forecast.changes.extend(prospect.change.clone().or_else(own).or(is_read_only));
                    }
                    Some(Ok(Some(after))) => {
                        let found = difference(pass.live(&part.object).as_ref().map(|live| &*live.json), after, &note);
                        let inner = Live::deserialize(&**after)
                            .ok()
                            .filter(|_| found.is_some() && part.open.is_empty() && is_instance(&part.object));
                        nested.extend(inner.map(|inner| Subject {
                            instance: Arc::new(inner),
                            goes: false,
                            is_named: false,
                        }));
                        forecast.changes.extend(found);
                    }
                    Some(Err(why)) => forecast.changes.push(change("Fail", &part.object, why)),
                    _ => {}
                }
            }
            for resource in evaluation.resources.iter().filter(|resource| resource.object.is_none()) {
                match resource.state {
                    ResourceState::Failed => {
                        forecast.error = forecast.error.or(Some(format!("{}: {}", resource.id, resource.message)))
                    }
                    ResourceState::Waiting => {
                        forecast.notes.push(format!("{} cannot be worked out yet: {}", resource.id, resource.message))
                    }
                    _ => {}
                }
            }
            forecast.error = evaluation.failure.clone().or(forecast.error);
            is_certain = forecast.error.is_none() && forecast.notes.is_empty();
            wanted = evaluation.wanted();
            let warnings = evaluation.remarks.iter().filter(|remark| remark.is_warning);
            forecast.notes.extend(warnings.map(|remark| remark.message.clone()));
        }
        for (_, (_, part)) in pass.held().into_iter().filter(|(identity, _)| is_certain && !wanted.contains(identity)) {
            let note =
                if instance::is_protected(&part) { "it is protected, so this would wait for an Approval" } else { "" };
            forecast.changes.push(change("Delete", &part.reference(), note));
            nested.extend(is_instance(&part.reference()).then_some(Subject {
                instance: part,
                goes: true,
                is_named: false,
            }));
        }
        let has_news = forecast.error.is_some() || !forecast.changes.is_empty() || !forecast.notes.is_empty();
        ((is_named || has_news).then_some(forecast), nested)
    }
}
