//! Crossplane's kinds, read into what a [`Blueprint`] is made of.
//!
//! A field that would change what is made, and that Atoll lacks, refuses its object. One that would not is a notice.

mod composition;
mod definition;
mod schema;

use std::collections::BTreeMap;

use atoll_api::{Flaw, FunctionSpec, ObjectRef, Scope, mark};
pub use composition::Composition;
pub use definition::Definition;
use serde::Deserialize;
use serde_json::Value;

use self::composition::Choice;
use super::{Blueprint, Line, Program, Source, digest_of};
use crate::function::decode;

pub const GROUP: &str = "apiextensions.crossplane.io";
pub const PACKAGE_GROUP: &str = "pkg.crossplane.io";
/// The id of a claim's composite among its resources.
pub const COMPOSITE_ID: &str = "composite";
/// The field of a composite's status that lists the conditions which its claim has too.
pub(super) const CLAIM_CONDITIONS: &str = "claimConditionTypes";
/// An annotation on Crossplane's Function, which has no field for it.
const ADDRESS: &str = "atoll.dev/address";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Definition,
    Composition,
    Function,
}

/// What has been read, and what of it has no effect.
pub struct Reading<T> {
    pub read: T,
    pub notices: Vec<String>,
}

pub(super) struct Composite {
    pub(super) is_legacy: bool,
    pub(super) secret_keys: Vec<String>,
    pub(super) choices: BTreeMap<String, Choice>,
    enforced: Option<String>,
    default: Option<String>,
}

impl Kind {
    pub fn of(object: &Value) -> Option<Self> {
        match ObjectRef::of(object).qualified_kind().split_once('.')? {
            ("CompositeResourceDefinition", GROUP) => Some(Self::Definition),
            ("Composition", GROUP) => Some(Self::Composition),
            ("Function", PACKAGE_GROUP) => Some(Self::Function),
            _ => None,
        }
    }
}

/// The composite kind that a definition or a Composition is about, as `Kind.group`.
pub fn subject(object: &Value) -> String {
    let (spec, text) = (&object["spec"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    match Kind::of(object) {
        Some(Kind::Definition) => format!("{}.{}", text(&spec["names"]["kind"]), text(&spec["group"])),
        _ => ObjectRef::of(&spec["compositeTypeRef"]).qualified_kind(),
    }
}

/// Of Atoll's Function, or of Crossplane's.
pub fn read_function(object: &Value) -> Result<Reading<FunctionSpec>, Flaw> {
    if Kind::of(object).is_none() {
        return Ok(Reading { read: decode("spec", &object["spec"])?, notices: Vec::new() });
    }
    let mut read: FunctionSpec = decode("spec", &object["spec"])?;
    read.address = object["metadata"]["annotations"][ADDRESS].as_str().map(str::to_owned);
    if read.package.is_none() {
        return Err(Flaw::new("spec.package", "it is missing"));
    } else if read.address.is_some() {
        // It has to name a package, which is then not run.
        read.package = None;
    }
    let is_idle = |(key, value): &(&String, &Value)| match key.as_str() {
        "package" | "packagePullPolicy" | "packagePullSecrets" => false,
        // What Crossplane's own defaults ask for is how it is here too.
        "revisionActivationPolicy" => *value != "Automatic",
        "runtimeConfigRef" => value["name"] != "default",
        _ => true,
    };
    let fields = object["spec"].as_object().into_iter().flatten().filter(is_idle);
    Ok(Reading { read, notices: fields.map(|(key, _)| unsupported(&format!("spec.{key}"))).collect() })
}

fn unsupported(path: &str) -> String {
    format!("{path}: Atoll does not support this field")
}

impl Blueprint {
    pub(super) fn of_composite(
        definition: &Definition,
        compositions: &BTreeMap<String, Composition>,
    ) -> Result<Self, Flaw> {
        let compile = |(name, composition): (&String, &Composition)| {
            Ok((name.clone(), composition.compile(name, &digest_of(&(definition, &composition.spec)))?.read))
        };
        let composite = Composite {
            is_legacy: definition.is_legacy(),
            secret_keys: definition.connection_secret_keys.clone(),
            choices: compositions.iter().map(compile).collect::<Result<_, Flaw>>()?,
            enforced: definition.enforced_composition_ref.clone().map(|named| named.name),
            default: definition.default_composition_ref.clone().map(|named| named.name),
        };
        let (names, source) = (definition.names(false), Source::Composite(definition.clone(), compositions.clone()));
        Ok(Self {
            version: digest_of(&source),
            source,
            goes_abroad: names.scope == Scope::Cluster,
            names,
            schema: definition.spec_schema(false),
            program: Program::Composite(composite),
        })
    }

    pub(super) fn of_claim(definition: &Definition) -> Result<Self, Flaw> {
        let (composite, source) = (definition.names(false), Source::Claim(definition.clone()));
        let kind = (format!("{}/{}", composite.group, composite.version), composite.kind);
        Ok(Self {
            version: digest_of(&source),
            source,
            goes_abroad: true,
            names: definition.names(true),
            schema: definition.spec_schema(true),
            // An edit is paced across the composites, so it changes nothing for a claim.
            program: Program::Claim(kind, Line::new("", "", None)),
        })
    }

    /// Whether an object is a Secret in a namespace that a Composition keeps its connection Secrets in.
    pub fn is_lent(&self, object: &ObjectRef) -> bool {
        let Program::Composite(Composite { is_legacy: true, choices, .. }) = &self.program else { return false };
        object.qualified_kind() == "Secret"
            && choices.values().any(|choice| choice.secrets_in.as_ref() == Some(&object.namespace))
    }

    pub fn is_claim(&self) -> bool {
        matches!(self.program, Program::Claim(..))
    }

    /// The Composition that every composite is to have, if there is one.
    pub fn enforced(&self) -> Option<&str> {
        let Program::Composite(composite) = &self.program else { return None };
        composite.enforced.as_deref()
    }

    /// Whether nothing is to be done for an instance, not even its deletion.
    pub fn is_paused(&self, instance: &Value) -> bool {
        !matches!(self.program, Program::Graph { .. })
            && instance["metadata"]["annotations"]["crossplane.io/paused"] == "true"
    }

    /// Whether an instance is to keep the version that it has.
    pub fn is_pinned(&self, instance: &Value) -> bool {
        let Program::Composite(composite) = &self.program else { return false };
        self.is_paused(instance) || composite.machinery(instance)["compositionUpdatePolicy"] == "Manual"
    }

    /// Whether an instance that is deleted goes without waiting until its composite has.
    pub fn is_hasty(&self, instance: &Value) -> bool {
        self.is_claim() && instance["spec"]["compositeDeletePolicy"] == "Background"
    }
}

impl Composite {
    fn machinery<'v>(&self, instance: &'v Value) -> &'v Value {
        if self.is_legacy { &instance["spec"] } else { &instance["spec"]["crossplane"] }
    }

    fn selects(&self, instance: &Value, choice: &Choice) -> bool {
        let wanted =
            BTreeMap::<String, String>::deserialize(&self.machinery(instance)["compositionSelector"]["matchLabels"]);
        wanted.iter().flatten().all(|(key, value)| choice.labels.get(key) == Some(value))
    }

    /// A selector or a default chooses once, so that a new Composition or label moves no composite.
    pub(super) fn choose(&self, instance: &Value) -> Result<&Choice, String> {
        let (machinery, recorded) = (self.machinery(instance), &instance["metadata"]["annotations"][mark::COMPOSITION]);
        let selector = machinery.get("compositionSelector");
        let named = self.enforced.as_deref().or(machinery["compositionRef"]["name"].as_str()).or(recorded.as_str());
        match named.or(self.default.as_deref().filter(|_| selector.is_none())) {
            Some(name) => {
                self.choices.get(name).ok_or_else(|| format!("there is no valid Composition {name} for this kind"))
            }
            None => self.choices.values().find(|choice| self.selects(instance, choice)).ok_or_else(|| {
                let labels = selector.map(|selector| format!(" with the labels {}", selector["matchLabels"]));
                format!("there is no valid Composition for this kind{}", labels.unwrap_or_default())
            }),
        }
    }

    /// Why an instance has another Composition than it asks for.
    pub(super) fn overruled(&self, instance: &Value, choice: &Choice) -> Option<String> {
        let (name, asked) = (&choice.line.name, self.machinery(instance)["compositionRef"]["name"].as_str());
        match (asked.map_or_else(|| self.selects(instance, choice), |asked| asked == name), &self.enforced) {
            (true, _) => None,
            (false, Some(_)) => Some(format!("it has the Composition {name}, which its definition enforces")),
            (false, None) => {
                Some(format!("it keeps the Composition {name}, as a selector chooses only once; set compositionRef"))
            }
        }
    }
}
