//! The config that an object asks for, with the values of its references and Secrets.

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{ManagementPolicy, Reference};
use atoll_service::{Key, tolerate};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, core::Status};
use serde_json::{Value, json};

use super::{Step, Subject, stalls, waits};
use crate::{
    kinds::{Managed, is_ready, resource_of, ticket},
    value::{Reader, SecretData, path, secret_names, unknown},
};

/// What a preview supposes. With it, what is missing is unknown and not waited for.
pub(crate) struct Foresight<'a> {
    /// The expressions that stand for values which are yet to be known.
    pub(crate) open: &'a [String],
    /// The Secrets that would be written first.
    pub(crate) secrets: BTreeSet<String>,
    /// By ticket: the `atProvider` that others would have.
    pub(crate) others: &'a BTreeMap<Key, Value>,
}

impl Subject<'_> {
    pub(crate) async fn wish(&mut self, foresight: Option<&Foresight<'_>>) -> Step<Value> {
        let (type_, spec) = (self.type_()?, &self.object.spec);
        let mut written = json!(spec.for_provider);
        for (index, reference) in spec.references.iter().enumerate() {
            let value = self.follow(reference, foresight).await?;
            path::set(&mut written, &reference.field, value)
                .map_err(|why| stalls("Invalid", format!("spec.references[{index}].field: {why}")))?;
        }
        let (mut names, mut secrets) = (BTreeSet::new(), BTreeMap::new());
        secret_names(&type_.shape, &written, &mut names);
        for name in names {
            let is_open = foresight.is_some_and(|foresight| foresight.secrets.contains(&name));
            let data = if is_open { None } else { self.secret(&name).await? };
            if data.is_none() && foresight.is_none() {
                return Err(waits("Waiting", format!("it waits for the Secret {name}")));
            }
            secrets.insert(name, data);
        }
        let is_complete =
            [ManagementPolicy::Create, ManagementPolicy::Update].into_iter().any(|action| spec.allows(action));
        let reader = Reader {
            secrets: Some(&secrets),
            open: foresight.map(|foresight| foresight.open).unwrap_or_default(),
            is_complete,
        };
        let config = reader.read(&type_.shape, &written, "spec.forProvider").map_err(|flaw| stalls("Invalid", flaw))?;
        if foresight.is_none() && crate::value::has_unknown(&config) {
            return Err(stalls("Invalid", "spec.forProvider: a value begins with a null character"));
        }
        self.secrets.learn(&type_.shape, &config);
        Ok(config)
    }

    async fn secret(&self, name: &str) -> Step<Option<SecretData>> {
        // It becomes part of a URL.
        if name.trim_matches('.').is_empty()
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
        {
            return Ok(None);
        }
        self.host.interests.note(Key::new(&self.reference.namespace, name), &self.ticket());
        let secret =
            Api::<Secret>::namespaced(self.host.client.clone(), &self.reference.namespace).get_opt(name).await?;
        Ok(secret.map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()))
    }

    async fn follow(&self, reference: &Reference, foresight: Option<&Foresight<'_>>) -> Step<Value> {
        let Reference { provider, kind, name, from, .. } = reference;
        let (key, from) = (Key::new(&self.reference.namespace, name), from.as_deref().unwrap_or("id"));
        let other = match provider.as_ref().filter(|provider| **provider != self.host.settings.provider) {
            Some(provider) => {
                let objects = Api::<Managed>::namespaced_with(
                    self.host.client.clone(),
                    &key.namespace,
                    &resource_of(provider, kind),
                );
                // A group that no Provider has is one that this may not read.
                tolerate(objects.get(name).await, |status| status.code == 404 || Status::is_forbidden(status))?
                    .map(Into::into)
            }
            None if let Some(foreseen) = foresight.and_then(|foresight| foresight.others.get(&ticket(kind, &key))) => {
                return Ok(Some(path::get(foreseen, from).clone())
                    .filter(|value| !value.is_null())
                    .unwrap_or_else(unknown));
            }
            None => {
                self.host.interests.note(ticket(kind, &key), &self.ticket());
                self.host.kinds.read().get(kind).and_then(|kind| kind.objects.get(&key)?.ok())
            }
        };
        // What is deleted along with it is no longer ready, and waits for this to go first.
        let is_going = self.object.metadata.deletion_timestamp.is_some();
        let ready =
            other.as_deref().filter(|other| is_going || is_ready(other)).and_then(|other| other.status.as_ref());
        match ready.map(|status| path::get(&json!(status.at_provider), from).clone()) {
            None if foresight.is_some() => Ok(unknown()),
            None if other.is_none() => {
                Err(waits("Waiting", format!("it waits for the {kind} {name}, which does not exist")))
            }
            None => Err(waits("Waiting", format!("it waits for the {kind} {name} to be ready"))),
            Some(Value::Null) => {
                Err(stalls("Invalid", format!("spec.references: the {kind} {name} has no status.atProvider.{from}")))
            }
            Some(value) => Ok(value),
        }
    }
}
