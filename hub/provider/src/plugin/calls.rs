//! The plugin's calls, on values.

use bytes::Bytes;
use json_patch::jsonptr::Token;
use serde_json::Value;

use super::{
    Failure, Plugin,
    wire::{self, Call, Encoded, Protocol},
};
use crate::{
    metrics,
    value::{Shape, camel, msgpack, propose},
};

/// Some plugins refuse a client that they take for an old one.
const CLIENT_VERSION: &str = "1.11.0";

/// A type of resource, or a data source.
pub(crate) struct Type {
    pub(crate) name: String,
    pub(crate) is_data: bool,
    pub(crate) version: i64,
    pub(crate) description: String,
    pub(crate) shape: Shape,
}

/// A resource as the plugin knows it.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Snapshot {
    /// Null if it does not exist.
    pub(crate) value: Value,
    /// The plugin's own notes.
    pub(crate) private: Bytes,
}

pub(crate) struct Planned {
    pub(crate) value: Value,
    /// JSON pointers to the fields that cannot be changed in place, whether or not they would change.
    pub(crate) fixed: Vec<String>,
    /// It has the planned value as the plugin wrote it, with what that knows of the unknown parts.
    change: wire::Change,
}

fn judge(call: Call, diagnostics: &[wire::Diagnostic]) -> Result<(), Failure> {
    let words = |wire::Diagnostic { summary, detail, path, .. }: &wire::Diagnostic| {
        let steps = path.iter().flat_map(|path| &path.steps);
        let place: String = (steps.map(|step| match (&step.attribute, &step.key, step.index) {
            (Some(name), ..) => format!(".{}", camel(name)),
            (_, Some(key), _) => format!("[{key:?}]"),
            (.., index) => format!("[{}]", index.unwrap_or_default()),
        }))
        .collect();
        let parts = [place.trim_start_matches('.'), summary.trim(), detail.trim()];
        let line = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ");
        line.replace('\n', " ")
    };
    let errors: Vec<_> =
        diagnostics.iter().filter(|diagnostic| diagnostic.severity == wire::ERROR).map(words).collect();
    metrics::count(call, if errors.is_empty() { "ok" } else { "error" });
    if errors.is_empty() { Ok(()) } else { Err(Failure::Refused(errors.join("; "))) }
}

fn encode(shape: &Shape, value: &Value) -> Option<Encoded> {
    Some(Encoded { msgpack: msgpack::encode(shape, value).into() })
}

/// An answer with no value at all is not one that says "null", which would mean that a resource is gone.
fn decode(shape: &Shape, encoded: Option<&Encoded>) -> Result<Value, Failure> {
    let bytes = encoded.map(|encoded| &encoded.msgpack[..]).unwrap_or_default();
    msgpack::decode(shape, bytes).map_err(|why| Failure::Lost(format!("its value cannot be read: {why}")))
}

fn pointer(path: &wire::Path) -> String {
    let step = |step: &wire::Step| {
        let name =
            step.attribute.clone().or(step.key.clone()).unwrap_or_else(|| step.index.unwrap_or_default().to_string());
        format!("/{}", Token::new(name).encoded())
    };
    path.steps.iter().map(step).collect()
}

impl Plugin {
    pub(crate) async fn catalog(&self) -> Result<wire::Catalog, Failure> {
        let catalog: wire::Catalog = self.call(Call::Catalog, wire::Nothing {}).await?;
        judge(Call::Catalog, &catalog.diagnostics).map(|()| catalog)
    }

    pub(crate) async fn configure(&self, shape: &Shape, settings: &Value) -> Result<(), Failure> {
        let config = encode(shape, settings);
        let checked: wire::CheckedSettings =
            self.call(Call::CheckSettings, wire::CheckSettings { config: config.clone() }).await?;
        judge(Call::CheckSettings, &checked.diagnostics)?;
        let request = wire::Configure { client_version: CLIENT_VERSION.to_owned(), config };
        judge(Call::Configure, &self.call::<_, wire::Diagnostics>(Call::Configure, request).await?.all)
    }

    pub(crate) async fn validate(&self, type_: &Type, config: &Value) -> Result<(), Failure> {
        let call = if type_.is_data { Call::ValidateData } else { Call::Validate };
        let abilities = (!type_.is_data).then_some(wire::Abilities { write_only: true });
        let request = wire::Validate { type_name: type_.name.clone(), config: encode(&type_.shape, config), abilities };
        judge(call, &self.call::<_, wire::Diagnostics>(call, request).await?.all)
    }

    /// Brings a value that was stored under a version of its schema to the present one.
    pub(crate) async fn upgrade(&self, type_: &Type, version: i64, stored: &Value) -> Result<Value, Failure> {
        let raw = Some(wire::RawState { json: stored.to_string().into_bytes() });
        let answer: wire::Stated =
            self.call(Call::Upgrade, wire::Upgrade { type_name: type_.name.clone(), version, raw }).await?;
        judge(Call::Upgrade, &answer.diagnostics)?;
        let value = decode(&type_.shape, answer.state.as_ref())?;
        if value.is_null() {
            Err(Failure::Refused("the plugin made nothing of the stored state".to_owned()))
        } else {
            Ok(value)
        }
    }

    pub(crate) async fn read(&self, type_: &Type, known: &Snapshot) -> Result<Snapshot, Failure> {
        self.turn().await;
        let state = encode(&type_.shape, &known.value);
        let request = wire::Read { type_name: type_.name.clone(), state, private: known.private.clone() };
        let found: wire::Found = self.call(Call::Read, request).await?;
        judge(Call::Read, &found.diagnostics)?;
        Ok(Snapshot { value: decode(&type_.shape, found.state.as_ref())?, private: found.private })
    }

    pub(crate) async fn read_data(&self, type_: &Type, config: &Value) -> Result<Value, Failure> {
        self.turn().await;
        let request = wire::Typed { type_name: type_.name.clone(), config: encode(&type_.shape, config) };
        let found: wire::Stated = self.call(Call::ReadData, request).await?;
        judge(Call::ReadData, &found.diagnostics)?;
        decode(&type_.shape, found.state.as_ref())
    }

    /// An import gives only enough to read the resource by, and may not have looked whether it exists.
    pub(crate) async fn import(&self, type_: &Type, id: &str) -> Result<Snapshot, Failure> {
        self.turn().await;
        let imported: wire::Imported =
            self.call(Call::Import, wire::Import { type_name: type_.name.clone(), id: id.to_owned() }).await?;
        judge(Call::Import, &imported.diagnostics)?;
        let Some(stub) = imported.resources.into_iter().find(|resource| resource.type_name == type_.name) else {
            return Ok(Snapshot::default());
        };
        let stub = Snapshot { value: decode(&type_.shape, stub.state.as_ref())?, private: stub.private };
        if stub.value.is_null() { Ok(stub) } else { self.read(type_, &stub).await }
    }

    pub(crate) async fn plan(&self, type_: &Type, prior: &Snapshot, config: &Value) -> Result<Planned, Failure> {
        let mut change = change(type_, prior, &propose(&type_.shape, &prior.value, config), config);
        let planned: wire::Planned = self.call(Call::Plan, change.clone()).await?;
        judge(Call::Plan, &planned.diagnostics)?;
        let value = decode(&type_.shape, planned.state.as_ref())?;
        if value.is_null() != config.is_null() {
            return Err(Failure::Refused(
                "the plugin planned a deletion that was not asked for, or the reverse".to_owned(),
            ));
        }
        (change.next, change.private) = (planned.state, planned.private);
        Ok(Planned { value, fixed: planned.replaces.iter().map(pointer).collect(), change })
    }

    /// The caller waits for its [`Self::turn`]. A failure may come with what was made all the same.
    pub(crate) async fn apply(&self, type_: &Type, planned: Planned) -> (Snapshot, Result<(), Failure>) {
        let applied: wire::Applied = match self.call(Call::Apply, planned.change).await {
            Ok(applied) => applied,
            Err(failure) => return (Snapshot::default(), Err(failure)),
        };
        let (outcome, value) = (judge(Call::Apply, &applied.diagnostics), decode(&type_.shape, applied.state.as_ref()));
        let outcome = outcome.and(value.as_ref().map(drop).map_err(Failure::clone));
        (Snapshot { value: crate::value::known_part(value.unwrap_or_default()), private: applied.private }, outcome)
    }

    /// Only a plugin that says so is asked to plan one.
    pub(crate) async fn plan_deletion(
        &self,
        type_: &Type,
        prior: &Snapshot,
        is_asked: bool,
    ) -> Result<Planned, Failure> {
        if is_asked {
            return self.plan(type_, prior, &Value::Null).await;
        }
        Ok(Planned { value: Value::Null, fixed: Vec::new(), change: change(type_, prior, &Value::Null, &Value::Null) })
    }
}

fn change(type_: &Type, prior: &Snapshot, next: &Value, config: &Value) -> wire::Change {
    let [state, next, config] = [&prior.value, next, config].map(|value| encode(&type_.shape, value));
    wire::Change { type_name: type_.name.clone(), prior: state, next, config, private: prior.private.clone() }
}

impl Type {
    pub(crate) fn read(name: &str, is_data: bool, schema: &[u8], protocol: Protocol) -> anyhow::Result<Self> {
        let wire::Schema { version, block } = prost::Message::decode(schema)?;
        let block = block.unwrap_or_default();
        Ok(Self {
            name: name.to_owned(),
            is_data,
            version,
            shape: Shape::of_block(&block, protocol)?,
            description: block.description,
        })
    }
}
