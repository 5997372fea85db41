//! The objects of one resource: those that it reads, or those that it makes.

use std::{collections::BTreeSet, sync::Arc};

use atoll_api::{
    ObjectRef,
    ResourceState::{Ready, Waiting},
    mark,
};
use atoll_expr::TemplateError;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::{Map, Value, json};

use super::{Found, Stop, Walk, failed};
use crate::{
    Manifest,
    function::Details,
    stack::{
        CONNECTION, Located, Observed, Part, World,
        graph::Node,
        reach::{Leave, check_origin},
    },
};

const MAX_ITEMS: usize = 1000;
const MAX_PARTS: usize = 10_000;

pub(super) fn details_of(secret: &Value) -> Details {
    let decode = |(key, value): (&String, &Value)| Some((key.clone(), BASE64_STANDARD.decode(value.as_str()?).ok()?));
    secret["data"].as_object().into_iter().flatten().filter_map(decode).collect()
}

impl<W: World> Walk<'_, W> {
    /// `more` count besides the usual values. Also gives the expressions that were left open.
    fn fill(
        &self,
        input: &Located,
        more: &[(&str, &Value)],
        connections: &[(&str, Value)],
    ) -> Result<(Value, Vec<String>), Stop> {
        let mut values = self.values();
        values.retain(|(name, _)| connections.iter().all(|(id, _)| id != name));
        values.extend(connections.iter().map(|(id, value)| (*id, value)).chain(more.iter().copied()));
        let is_excused = |error: &TemplateError| self.reach.setting.eager && self.is_to_come(error);
        input.template.sketch(&values, &is_excused).map_err(|error| self.stop(input, &error))
    }

    /// The resources whose connection details a template reads, each with those.
    fn connections<'t>(&self, input: &'t Located) -> Result<Vec<(&'t str, Value)>, Stop> {
        let paths =
            input.template.paths().into_iter().filter(|(_, path)| path.get(1).is_some_and(|field| field == CONNECTION));
        let ids: BTreeSet<_> = paths.map(|(_, path)| &*path[0]).collect();
        let mut found = Vec::new();
        for (id, object) in ids.into_iter().filter_map(|id| Some((id, self.values.get(id)?))) {
            let Some(secret) = self.connection_secret(object)? else { continue };
            let secrets = self.world.read(&secret).map_err(failed)?;
            let Some(secret) = secrets.into_iter().flatten().next() else { continue };
            let as_text = |(key, value)| Some((key, String::from_utf8(value).ok()?.into()));
            let mut object = (**object).clone();
            object[CONNECTION] = Value::Object(details_of(&secret).into_iter().filter_map(as_text).collect());
            found.push((id, object));
        }
        Ok(found)
    }

    /// Where an object publishes its connection details, if it does.
    pub(super) fn connection_secret(&self, object: &Value) -> Result<Option<ObjectRef>, Stop> {
        let (own, named) = (ObjectRef::of(object), &object["spec"]["writeConnectionSecretToRef"]);
        match named["name"].as_str().filter(|name| !name.is_empty()) {
            _ if object["status"]["stack"]["connectionSecret"].is_string() => {
                self.reach.may_connect(object).map_err(failed)?;
                Ok(Some(self.secret(&own.namespace, &own.connection_secret())))
            }
            // The instance's author may have chosen it.
            Some(name) => {
                let secret = self.secret(named["namespace"].as_str().unwrap_or(&own.namespace), name);
                self.permit(&secret, self.reach.may_read(&secret)).map(|()| Some(secret))
            }
            None => Ok(None),
        }
    }

    /// A cluster-scoped object has its Secret in the hub's own namespace.
    pub(super) fn secret(&self, namespace: &str, name: &str) -> ObjectRef {
        let namespace = if namespace.is_empty() { self.reach.setting.home } else { namespace };
        ObjectRef {
            api_version: "v1".to_owned(),
            kind: "Secret".to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub(super) fn permit(&self, object: &ObjectRef, leave: Result<Leave<'_>, String>) -> Result<(), Stop> {
        let Leave::IfMadeFor(tenant) = leave.map_err(failed)? else { return Ok(()) };
        let namespace =
            ObjectRef::of(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": object.namespace}}));
        match self.world.read(&namespace).map_err(failed)?.as_deref() {
            Some([found]) => check_origin(tenant, found).map_err(|why| failed(format!("{object}: {why}"))),
            Some(_) if self.reach.setting.eager => Ok(()),
            _ => Err(Stop(Waiting, format!("there is no {namespace} yet"))),
        }
    }

    /// Gives an object the namespace that it will have.
    fn locate(&self, path: &str, object: &mut Value, is_namespaced: bool) -> Result<ObjectRef, Stop> {
        let Some(metadata) = object["metadata"].as_object_mut() else {
            return Err(failed(format!("{path}.metadata: it must be a mapping")));
        };
        let namespace = match metadata.remove("namespace").filter(|written| !written.is_null() && written != "") {
            _ if !is_namespaced => None,
            None if self.instance.namespace.is_empty() => {
                return Err(failed(format!("{path}.metadata.namespace: it is missing, and the instance has none")));
            }
            written => written.or(Some(self.instance.namespace.clone().into())),
        };
        metadata.extend(namespace.map(|namespace| ("namespace".to_owned(), namespace)));
        for key in ["name", "namespace"] {
            let is_name = |text: &str| {
                !["", ".", ".."].contains(&text)
                    && text.len() <= 253
                    && (self.reach.setting.eager || !text.contains('/'))
            };
            if metadata.get(key).is_some_and(|value| !value.as_str().is_some_and(is_name)) {
                return Err(failed(format!(
                    "{path}.metadata.{key}: it must be text of 1 to 253 characters, with no '/'"
                )));
            }
        }
        Ok(ObjectRef::of(object))
    }

    /// Makes an object ready to be written, unless it is malformed or out of reach.
    pub(super) fn admit(&self, path: &str, mut value: Value, is_namespaced: bool) -> Result<(ObjectRef, Value), Stop> {
        let object = self.locate(path, &mut value, is_namespaced)?;
        let mut manifest = Manifest { origin: path.to_owned(), value };
        manifest.check().map_err(failed)?;
        self.permit(&object, self.reach.may_write(&object))?;
        if !is_namespaced && !self.reach.namespace.is_empty() {
            let origin = json!({"annotations": {mark::ORIGIN: self.reach.namespace}});
            json_patch::merge(&mut manifest.value["metadata"], &origin);
        }
        Ok((object, manifest.value))
    }

    /// Counts parts among the instance's, unless one is there already.
    pub(super) fn enrol(&mut self, parts: &[Part]) -> Result<(), Stop> {
        match parts.iter().find(|part| part.open.is_empty() && !self.identities.insert(part.object.identity())) {
            Some(twice) => Err(failed(format!("{} is made twice; give each object a name of its own", twice.object))),
            None if self.identities.len() > MAX_PARTS => {
                Err(failed(format!("an instance has at most {MAX_PARTS} objects")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn read(&self, node: &Node, is_namespaced: bool) -> Result<Vec<Found>, Stop> {
        let Some(input) = &node.object else { return Ok(Vec::new()) };
        let (mut written, open) = self.fill(input, &[], &[])?;
        open.first().map_or(Ok(()), |open| Err(Stop(Waiting, format!("it waits for a value for {open}"))))?;
        let wanted = self.locate(&input.path, &mut written, is_namespaced)?;
        if wanted.name.is_empty() != node.is_collection {
            return Err(failed(format!("{}.metadata.name: it has no value", input.path)));
        }
        self.permit(&wanted, self.reach.may_read(&wanted))?;
        let selector = serde_json::from_value::<Option<LabelSelector>>(written["metadata"]["selector"].take())
            .map_err(|error| error.to_string());
        let selector = selector
            .and_then(|selector| Selector::try_from(selector.unwrap_or_default()).map_err(|error| error.to_string()));
        let selector = selector.map_err(|why| failed(format!("{}.metadata.selector: {why}", input.path)))?;
        let found = self
            .world
            .read(&wanted)
            .map_err(failed)?
            .ok_or_else(|| Stop(Waiting, "it is yet to be read".to_owned()))?;
        if found.is_empty() && !node.is_collection {
            return Err(Stop(Waiting, format!("there is no {wanted} yet")));
        }
        let is_selected = |object: &Arc<Value>| {
            let named = ObjectRef::of(object);
            selector.matches(&serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default())
                && self.permit(&named, self.reach.may_read(&named)).is_ok()
        };
        let observe = |object: Arc<Value>| {
            (ObjectRef::of(&object), Ok(Some(Observed { object, state: Ready, message: String::new() })))
        };
        Ok(found.into_iter().filter(is_selected).map(observe).collect())
    }

    pub(super) fn make(&mut self, node: &Node, is_namespaced: bool) -> Result<Vec<Found>, Stop> {
        let mut parts = Vec::new();
        let part = |object, manifest, open| Part {
            id: node.id.clone(),
            object,
            manifest,
            rank: node.rank,
            protect: node.protect,
            open,
        };
        match &node.object {
            Some(input) => {
                let connections = self.connections(input)?;
                for item in self.items(node)? {
                    let bound: Vec<_> =
                        node.for_each.iter().zip(&item).map(|((name, _), value)| (&**name, &**value)).collect();
                    let (value, open) = self.fill(input, &bound, &connections)?;
                    let (object, mut value) = self.admit(&input.path, value, is_namespaced)?;
                    if node.is_connected_to
                        && object.provider().is_some()
                        && value["spec"]["writeConnectionSecretToRef"].is_null()
                    {
                        json_patch::merge(
                            &mut value,
                            &json!({"spec": {"writeConnectionSecretToRef": {"name": object.connection_secret()}}}),
                        );
                    }
                    parts.push(part(object, value, open));
                }
            }
            None => {
                let (object, (data, open)) =
                    (self.secret(&self.instance.namespace, &self.instance.connection_secret()), self.details(node)?);
                let metadata = json!({"name": object.name, "namespace": object.namespace});
                parts.push(part(
                    object,
                    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
                    open,
                ));
            }
        }
        self.enrol(&parts)?;
        let find = |part: &Part| if self.is_drafting { Ok(self.world.peek(part)) } else { self.world.realise(part) };
        let found = parts.iter().map(|part| (part.object.clone(), find(part))).collect();
        self.result.parts.extend(parts);
        Ok(found)
    }

    /// Every combination of its `forEach`: with none, one that is empty.
    fn items(&self, node: &Node) -> Result<Vec<Vec<Arc<Value>>>, Stop> {
        let mut combinations = vec![Vec::new()];
        for (_, input) in &node.for_each {
            let Value::Array(items) = input.template.fill(&self.values()).map_err(|error| self.stop(input, &error))?
            else {
                return Err(failed(format!("{}: it must give a list", input.path)));
            };
            if combinations.len() * items.len() > MAX_ITEMS {
                return Err(failed(format!("{}: a collection has at most {MAX_ITEMS} objects", input.path)));
            }
            let items: Vec<_> = items.into_iter().map(Arc::new).collect();
            combinations = combinations
                .iter()
                .flat_map(|start| items.iter().map(|item| [&start[..], std::slice::from_ref(item)].concat()))
                .collect();
        }
        Ok(combinations)
    }

    /// The connection Secret's values, but for those of resources that are left out.
    fn details(&self, node: &Node) -> Result<(Map<String, Value>, Vec<String>), Stop> {
        let (mut data, mut all_open) = (Map::new(), Vec::new());
        for (key, input) in node
            .keys
            .iter()
            .filter(|(_, input)| self.await_reads(input.template.paths().iter().map(|(_, path)| &path[0])).is_ok())
        {
            let (value, open) = self.fill(input, &[], &self.connections(input)?)?;
            all_open.extend(open);
            match value {
                Value::Null => {}
                Value::String(_) => drop(data.insert(key.clone(), value)),
                other => drop(data.insert(key.clone(), other.to_string().into())),
            }
        }
        Ok((data, all_open))
    }
}
