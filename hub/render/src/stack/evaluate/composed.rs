//! The two ends of a pipeline: what it is told of an instance's objects, and making those that it asks for.

use std::{collections::BTreeMap, sync::Arc};

use atoll_api::{
    InstanceStatus, ObjectRef,
    ResourceState::{self, Failed, Progressing, Ready, Waiting},
    SYNCED, mark,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{
    Stop, UNSEEN, UNWRITTEN, Walk, as_seen, failed, is_behind,
    objects::details_of,
    pipeline::{Outcome, unread},
    says,
};
use crate::{
    function::{Details, Remark, Resource, State},
    stack::{CONNECTION, Observed, Part, World, crossplane::CLAIM_CONDITIONS, graph::NO_OWNERS, kind_of, step::Step},
};

const MAX_NAME: usize = 63;
pub(super) const CLAIM_LABELS: [&str; 2] = ["crossplane.io/claim-name", "crossplane.io/claim-namespace"];

/// One run of a pipeline.
#[derive(Default)]
pub(super) struct Order {
    /// The instance, as Functions see it.
    pub(super) composite: Value,
    /// What a Stack's graph has worked out, by the names that Functions know, each with how it stands.
    pub(super) drafts: BTreeMap<String, (Part, ResourceState, String)>,
    pub(super) start: State,
    /// Names and namespaces stay as they are observed, and only a Function's word makes a resource ready.
    pub(super) is_crossplane: bool,
    pub(super) protects_all: bool,
    pub(super) allows_empty: bool,
}

/// The same for the same instance, through a restore too.
pub(super) fn generated_name(prefix: &str, uid: &str, resource: &str) -> String {
    let suffix = hex::encode(&digest(&SHA256, format!("{uid}{resource}").as_bytes()).as_ref()[..6]);
    let prefix = &prefix[..prefix.floor_char_boundary(MAX_NAME - 1 - suffix.len())];
    format!("{}-{suffix}", prefix.trim_end_matches(['-', '.']))
}

/// The outputs in an object's status, without their nulls.
pub(super) fn own_status(object: &Value) -> serde_json::Map<String, Value> {
    let mut status = json!({});
    json_patch::merge(&mut status, &object["status"]);
    InstanceStatus::outputs(&status)
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

impl<W: World> Walk<'_, W> {
    /// Gives what a Stack's graph has worked out to its pipeline.
    pub(super) fn hand_on(&mut self, steps: &[Step]) -> Result<(), Stop> {
        let mut order = Order { composite: self.as_composite(), ..Order::default() };
        order.start.composite.object = json!({"status": std::mem::take(&mut self.result.status)});
        let parts = std::mem::take(&mut self.result.parts);
        let (mut has_secret, mut open) = (false, Vec::new());
        self.identities.clear();
        for part in &parts {
            let place = self.result.resources.iter().position(|noted| noted.object.as_ref() == Some(&part.object));
            let Some(noted) = place.map(|place| self.result.resources.remove(place)) else { continue };
            if part.id == CONNECTION {
                (order.start.composite.details, has_secret, open) =
                    (details_of(&part.stored()), true, part.open.clone());
                continue;
            }
            let is_collection = self.collections.contains(&*part.id);
            let name = if is_collection { format!("{}-{}", part.id, part.object.name) } else { part.id.clone() };
            let resource = Resource {
                object: part.manifest.clone(),
                ready: (noted.state == Ready).then_some(true),
                ..Resource::default()
            };
            order.start.resources.insert(name.clone(), resource);
            order.drafts.insert(name, (part.clone(), noted.state, noted.message));
        }
        let is_pending = self.unusable.contains_key(CONNECTION) && !has_secret;
        let (details, _) = self.compose(steps, order)?;
        if !is_pending && (has_secret || !details.is_empty()) {
            self.publish_details(&details, None, open);
        }
        Ok(())
    }

    pub(super) fn as_composite(&self) -> Value {
        let mut composite = (*self.values["schema"]).clone();
        let labels = &composite["metadata"]["labels"];
        let own = &self.instance.name[..self.instance.name.floor_char_boundary(MAX_NAME)];
        let outermost = labels[mark::COMPOSITE].as_str().unwrap_or(own.trim_end_matches(['-', '.'])).to_owned();
        let mut status = own_status(self.stored);
        status.extend(self.stored["status"].get("conditions").map(|all| ("conditions".to_owned(), all.clone())));
        json_patch::merge(
            &mut composite,
            &json!({"metadata": {"labels": {mark::COMPOSITE: outermost}}, "status": status}),
        );
        composite
    }

    /// Until there is a new one, the status stays as it is.
    pub(super) fn keep_status(&mut self) {
        self.result.status = own_status(self.stored);
        self.result.connection_secret = self.stored["status"]["stack"]["connectionSecret"].as_str().map(str::to_owned);
    }

    /// Runs the steps and makes what they ask for. Gives the connection details, and those that are published already.
    pub(super) fn compose(&mut self, steps: &[Step], mut order: Order) -> Result<(Details, Details), Stop> {
        self.keep_status();
        let had = self.world.composed(self.stored).map_err(failed)?;
        let present = self.present(&had);
        let ran = self.observe(&order, &had, &present).map(Arc::new).and_then(|observed| {
            let outcome = self.settle(steps, std::mem::take(&mut order.start), observed.clone())?;
            self.doubt(&order, &outcome, &present).map(|()| (outcome, observed))
        });
        let (outcome, observed) = ran.inspect_err(|_| {
            for (name, object) in &present {
                self.result.note(name, Some(&ObjectRef::of(object)), Waiting, "it is left as it is");
            }
        })?;
        outcome.waiting.iter().for_each(|(name, why)| self.result.note(name, None, Waiting, why));
        for (name, resource) in &outcome.desired.resources {
            let built = self.part(&order, name, resource, outcome.origins.get(name), &had);
            match built.and_then(|part| self.enrol(std::slice::from_ref(&part)).map(|()| part)) {
                Ok(part) => {
                    self.place(part, |now| standing(&order, name, resource, present.get(&**name).copied(), now))
                }
                Err(Stop(state, why)) => self.result.note(name, None, state, &why),
            }
        }
        let Resource { object, details, ready } = outcome.desired.composite;
        (self.result.status, self.result.ready, self.result.connection_secret) = (own_status(&object), ready, None);
        Ok((details, observed.composite.details.clone()))
    }

    /// By name. While one takes another's place, it is the one that the status lists as wanted, or else the newer.
    fn present<'h>(&self, had: &'h [Arc<Value>]) -> BTreeMap<&'h str, &'h Arc<Value>> {
        let listed = self.stored["status"]["stack"]["resources"].as_array().into_iter().flatten();
        let wanted: Vec<_> = listed.filter(|noted| noted["state"] != "Leaving").map(|noted| &noted["object"]).collect();
        let mut all: Vec<_> =
            had.iter().filter_map(|object| Some((annotation(object, mark::RESOURCE_NAME)?, object))).collect();
        all.sort_by_cached_key(|(_, object)| {
            (wanted.contains(&&json!(ObjectRef::of(object))), object["metadata"]["creationTimestamp"].as_str())
        });
        all.into_iter().collect()
    }

    fn observe(
        &mut self,
        order: &Order,
        had: &[Arc<Value>],
        present: &BTreeMap<&str, &Arc<Value>>,
    ) -> Result<State, Stop> {
        let own = self.secret(&self.instance.namespace, &self.instance.connection_secret());
        let published = had.iter().find(|object| ObjectRef::of(object) == own).map(|secret| details_of(secret));
        let composite =
            Resource { object: order.composite.clone(), details: published.unwrap_or_default(), ready: None };
        let (mut observed, mut is_read) = (State { composite, resources: BTreeMap::new() }, true);
        for (name, object) in present {
            // Refusing here would keep the edit that mends it from being made.
            let secret = self.connection_secret(object).unwrap_or_else(|Stop(_, why)| {
                self.result
                    .remarks
                    .push(Remark::warning(format!("{name}: its connection details are not read: {why}")));
                None
            });
            let found = secret.map_or(Ok(Some(Vec::new())), |secret| self.world.read(&secret)).map_err(failed)?;
            is_read &= found.is_some();
            let details = found.iter().flatten().flat_map(|secret| details_of(secret)).collect();
            let resource = Resource { object: Arc::unwrap_or_clone(as_seen(object)), details, ready: None };
            observed.resources.insert((*name).to_owned(), resource);
        }
        if is_read { Ok(observed) } else { Err(unread()) }
    }

    /// A restore loses the status, and what is patched from it would go back to its base. So with none, a first run may
    /// only work it out again.
    fn settle(&mut self, steps: &[Step], start: State, mut observed: Arc<State>) -> Result<Outcome, Stop> {
        let remarks = self.result.remarks.len();
        let is_lost =
            own_status(self.stored).keys().all(|key| key == CLAIM_CONDITIONS) && !observed.resources.is_empty();
        let again = is_lost.then(|| start.clone());
        let outcome = self.run_steps(steps, &observed, start)?;
        let status = own_status(&outcome.desired.composite.object);
        let Some(start) = again.filter(|_| !status.is_empty()) else { return Ok(outcome) };
        json_patch::merge(&mut Arc::make_mut(&mut observed).composite.object["status"], &status.into());
        self.result.remarks.truncate(remarks);
        self.run_steps(steps, &observed, start)
    }

    /// Refuses a result from which all is missing that the pipeline, or one of its Functions, has made.
    fn doubt(&self, order: &Order, outcome: &Outcome, present: &BTreeMap<&str, &Arc<Value>>) -> Result<(), Stop> {
        if order.allows_empty
            || says(self.stored, mark::ALLOW_EMPTY)
            || !self.result.is_whole()
            || !outcome.waiting.is_empty()
        {
            return Ok(());
        }
        let desired = &outcome.desired.resources;
        let lost: Vec<_> = present
            .iter()
            .filter(|(name, object)| !desired.contains_key(**name) && object["metadata"]["deletionTimestamp"].is_null())
            .collect();
        let is_mute = |step: &&String| {
            lost.iter().any(|(_, object)| annotation(object, mark::STEP) == Some(step))
                && !desired.keys().any(|name| outcome.origins.get(name) == Some(step))
        };
        let who = match outcome.called.iter().find(is_mute).or(outcome.emptier.as_ref().filter(|_| !lost.is_empty())) {
            Some(step) => format!("the step {step}"),
            None if desired.is_empty() && !lost.is_empty() => "the pipeline".to_owned(),
            None => return Ok(()),
        };
        Err(failed(format!(
            "{who} now returns no resources, so nothing is changed; if that is meant, annotate this object with {}=true",
            mark::ALLOW_EMPTY
        )))
    }

    fn part(
        &self,
        order: &Order,
        name: &str,
        resource: &Resource,
        step: Option<&String>,
        had: &[Arc<Value>],
    ) -> Result<Part, Stop> {
        let (mut value, written) = (resource.object.clone(), ObjectRef::of(&resource.object));
        if written.api_version.is_empty() || written.kind.is_empty() {
            return Err(failed("it needs an apiVersion and a kind"));
        } else if !value["metadata"]["ownerReferences"][0].is_null() {
            return Err(failed(format!("metadata.ownerReferences: {NO_OWNERS}")));
        }
        let (own, labels) = (&order.composite["metadata"], &order.composite["metadata"]["labels"]);
        let mut metadata = json!({
            "annotations": {mark::RESOURCE_NAME: name, mark::STEP: step},
            "labels": Value::from_iter([mark::COMPOSITE].iter().chain(&CLAIM_LABELS).map(|key| (*key, labels[key].clone()))),
            "generateName": null, "uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null,
        });
        let is_it = |object: &&Arc<Value>| {
            annotation(object, mark::RESOURCE_NAME) == Some(name)
                && ObjectRef::of(object).qualified_kind() == written.qualified_kind()
        };
        let is_homed = order.is_crossplane && !self.instance.namespace.is_empty();
        let live = had.iter().find(is_it).filter(|_| order.is_crossplane || written.name.is_empty());
        match live.map(|live| ObjectRef::of(live)) {
            Some(live)
                if !is_homed
                    && ![&*live.namespace, ""].contains(&&*written.namespace)
                    && !live.namespace.is_empty() =>
            {
                let advice = "to move it, give the resource a new name";
                return Err(failed(format!(
                    "it is in the namespace {}, and not in {}; {advice}",
                    live.namespace, written.namespace
                )));
            }
            Some(live) => (metadata["name"], metadata["namespace"]) = (live.name.into(), live.namespace.into()),
            None if written.name.is_empty() => {
                let prefix = value["metadata"]["generateName"].as_str().or(labels[mark::COMPOSITE].as_str());
                metadata["name"] =
                    generated_name(prefix.unwrap_or_default(), own["uid"].as_str().unwrap_or_default(), name).into();
            }
            None => {}
        }
        if is_homed {
            metadata["namespace"] = self.instance.namespace.clone().into();
        }
        json_patch::merge(&mut value, &json!({"metadata": metadata}));
        let is_namespaced = self.world.is_namespaced(&kind_of(&written)).map_err(failed)?;
        let (object, manifest) = self.admit(name, value, is_namespaced)?;
        let draft = order.drafts.get(name).map(|(draft, ..)| draft);
        // Whoever may edit a claim could otherwise take protection off, with no right to approve.
        let guards = |live: &Arc<Value>| {
            live["metadata"]["labels"][mark::PROTECT] == "true" && ObjectRef::of(live).identity() == object.identity()
        };
        let was_protected = order.is_crossplane && had.iter().any(guards);
        let is_protected = order.protects_all || was_protected || says(&manifest, mark::PROTECT);
        Ok(Part {
            id: draft.map_or(name, |draft| &draft.id).to_owned(),
            object,
            manifest,
            rank: draft.map_or(0, |draft| draft.rank),
            protect: is_protected || draft.is_some_and(|draft| draft.protect),
            open: draft.map(|draft| draft.open.clone()).unwrap_or_default(),
        })
    }

    /// Makes a part, and notes how it stands.
    pub(super) fn place(&mut self, part: Part, judge: impl FnOnce(Observed) -> (ResourceState, String)) {
        let (state, message) = match self.world.realise(&part) {
            Ok(Some(observed)) => judge(observed),
            Ok(None) => (Waiting, UNWRITTEN.to_owned()),
            Err(why) => (Failed, why),
        };
        self.result.note(&part.id, Some(&part.object), state, &message);
        self.result.parts.push(part);
    }

    /// Makes the connection Secret that every instance has, and perhaps a copy where Crossplane would have it.
    pub(super) fn publish_details(&mut self, details: &Details, copy: Option<ObjectRef>, open: Vec<String>) {
        let own = self.secret(&self.instance.namespace, &self.instance.connection_secret());
        let data: Value = details.iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))).collect();
        self.result.connection_secret = Some(own.name.clone());
        for object in [own.clone()].into_iter().chain(copy.filter(|copy| *copy != own)) {
            let metadata = json!({"name": object.name, "namespace": object.namespace});
            let mut manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
            let mut admitted = Ok(());
            if object != own {
                manifest["type"] = "connection.crossplane.io/v1alpha1".into();
                admitted = self.admit("spec.writeConnectionSecretToRef", manifest.clone(), true).map(drop);
            }
            let part =
                Part { id: CONNECTION.to_owned(), object, manifest, rank: 0, protect: false, open: open.clone() };
            match admitted.and_then(|()| self.enrol(std::slice::from_ref(&part))) {
                Ok(()) => self.place(part, |observed| (observed.state, observed.message)),
                Err(Stop(state, why)) => self.result.note(CONNECTION, None, state, &why),
            }
        }
    }
}

/// `before` is what the Functions judged.
fn standing(
    order: &Order,
    name: &str,
    resource: &Resource,
    before: Option<&Arc<Value>>,
    now: Observed,
) -> (ResourceState, String) {
    let generation = |object: &Value| object["metadata"]["generation"].as_i64();
    let is_changed = before.is_some_and(|before| generation(before) != generation(&now.object));
    let mut conditions = now.object["status"]["conditions"].as_array().into_iter().flatten();
    let unsynced = conditions.find(|condition| condition["type"] == SYNCED && condition["status"] == "False");
    match (resource.ready, order.drafts.get(name)) {
        _ if is_changed || is_behind(&now.object) => (Progressing, UNSEEN.to_owned()),
        (Some(true), _) => (Ready, String::new()),
        (None, Some((_, state, message))) if *state != Waiting => (*state, message.clone()),
        (None, Some(_)) => (Progressing, UNSEEN.to_owned()),
        _ if now.state == Failed || (resource.ready.is_none() && !order.is_crossplane) => (now.state, now.message),
        _ => {
            let words = unsynced.and_then(|condition| condition["message"].as_str()).or(Some(&now.message));
            (
                Progressing,
                words.filter(|words| !words.is_empty()).unwrap_or("no step has marked it as ready").to_owned(),
            )
        }
    }
}
