//! Stacks, and Crossplane's way to write the same. A [`Blueprint`] is a [`Source`] that has been checked. It gives the
//! definition of its kind, and for an instance in some [`World`], the objects that are due and the status.

mod conform;
pub mod crossplane;
mod definition;
mod evaluate;
mod evaluation;
mod fields;
mod graph;
mod pace;
mod reach;
mod step;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{Flaw, ObjectRef, Portion, Scope, StackSpec};
use atoll_expr::{Template, TemplateError};
pub use evaluation::{Evaluation, Part};
pub use pace::{Line, Member, Readiness};
pub use reach::Setting;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use world::{Observed, World};

use self::{
    crossplane::{Composite, Composition, Definition},
    graph::Body,
    step::Step,
};
use crate::chart::digest;

/// The id of the connection Secret among an instance's resources.
pub const CONNECTION: &str = "connection";

/// An apiVersion and a kind.
pub type KindRef = (String, String);

/// All that defines one kind. The hub stores it as a version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    Stack(StackSpec),
    /// With the Compositions for it, by name.
    Composite(Definition, BTreeMap<String, Composition>),
    Claim(Definition),
}

#[derive(Clone, Debug)]
pub struct Names {
    pub group: String,
    /// The one that is stored.
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub scope: Scope,
}

pub struct Blueprint {
    pub source: Source,
    /// A digest of all in the source that bears on an instance.
    pub version: String,
    pub names: Names,
    /// An instance may have parts outside its namespace.
    pub goes_abroad: bool,
    /// The OpenAPI schema of an instance's spec.
    schema: Value,
    program: Program,
}

enum Program {
    Graph {
        /// One for each variant, or the only one.
        bodies: Vec<Body>,
        steps: Vec<Step>,
        line: Line,
    },
    Composite(Composite),
    /// It stands for one composite of this kind.
    Claim(KindRef, Line),
}

impl Source {
    pub fn names(&self) -> Names {
        match self {
            Self::Stack(StackSpec { schema, .. }) => Names {
                group: schema.group.clone(),
                version: schema.api_version.clone(),
                kind: schema.kind.clone(),
                plural: atoll_api::plural_of(&schema.kind),
                scope: schema.scope,
            },
            Self::Composite(definition, _) => definition.names(false),
            Self::Claim(definition) => definition.names(true),
        }
    }

    /// As `Kind.group`.
    pub fn kind(&self) -> String {
        self.names().qualified()
    }
}

impl Names {
    fn qualified(&self) -> String {
        format!("{}.{}", self.kind, self.group)
    }
}

impl Blueprint {
    /// Finds all that is wrong whatever the instance.
    pub fn compile(source: Source) -> Result<Self, Flaw> {
        match &source {
            Source::Stack(spec) => Self::of_stack(spec),
            Source::Composite(definition, compositions) => Self::of_composite(definition, compositions),
            Source::Claim(definition) => Self::of_claim(definition),
        }
    }

    fn of_stack(spec: &StackSpec) -> Result<Self, Flaw> {
        let written = &spec.schema;
        check_group("spec.schema.group", &written.group)?;
        if written.scope == Scope::Cluster && !spec.allow_other_namespaces {
            return Err(Flaw::new(
                "spec.schema.scope",
                "an instance with no namespace can make nothing without spec.allowOtherNamespaces",
            ));
        }
        let schema = fields::schema(written)?;
        let bodies = match spec.variants.len() {
            0 => vec![Body::compile(spec, &schema, None)?],
            count => (0..count).map(|index| Body::compile(spec, &schema, Some(index))).collect::<Result<_, _>>()?,
        };
        let pace = spec.rollout.as_ref().and_then(|rollout| rollout.max_unavailable.clone());
        let version = digest_of(&StackSpec { rollout: None, ..spec.clone() });
        let line = Line::new("", &version, Some(Portion::read("maxUnavailable", &pace, Line::USUAL_PACE)?));
        let source = Source::Stack(spec.clone());
        Ok(Self {
            names: source.names(),
            source,
            version,
            goes_abroad: spec.allow_other_namespaces,
            schema,
            program: Program::Graph { bodies, steps: Step::compile_all(&spec.pipeline)?, line },
        })
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.names.group, self.names.version)
    }

    /// Whether an instance can be written with an apiVersion.
    pub fn serves(&self, api_version: &str) -> bool {
        match &self.source {
            Source::Stack(_) => api_version == self.api_version(),
            Source::Composite(definition, _) | Source::Claim(definition) => definition.serves(api_version),
        }
    }

    /// As `Kind.group`.
    pub fn kind(&self) -> String {
        self.names.qualified()
    }

    pub fn is_namespaced(&self) -> bool {
        self.names.scope == Scope::Namespaced
    }

    /// The kinds that it is known to make, in any variant; and if `with_read`, those that it only reads. A Function may
    /// add others.
    pub fn kinds(&self, with_read: bool) -> BTreeSet<KindRef> {
        let mut kinds: BTreeSet<_> = self.steps().into_iter().flat_map(Step::kinds).collect();
        match &self.program {
            Program::Graph { bodies, .. } => {
                let nodes = bodies.iter().flat_map(|body| &body.nodes);
                kinds.extend(nodes.filter(|node| with_read || !node.is_external).map(|node| node.kind.clone()));
            }
            Program::Composite(_) => {}
            Program::Claim(composite, _) => kinds.extend([composite.clone(), secret_kind()]),
        }
        kinds.extend(self.has_pipeline().then(secret_kind));
        kinds
    }

    pub fn has_pipeline(&self) -> bool {
        !self.steps().is_empty()
    }

    /// Whether it names a Function that could make any kind at all.
    pub fn is_open_ended(&self) -> bool {
        self.steps().iter().any(|step| step.patching.is_none())
    }

    /// Whether an instance could publish connection details.
    pub fn may_connect(&self) -> bool {
        let Program::Graph { bodies, steps, .. } = &self.program else { return true };
        !steps.is_empty() || bodies.iter().flat_map(|body| &body.nodes).any(|node| node.id == CONNECTION)
    }

    fn steps(&self) -> Vec<&Step> {
        match &self.program {
            Program::Graph { steps, .. } => steps.iter().collect(),
            Program::Composite(composite) => composite.choices.values().flat_map(|choice| &choice.steps).collect(),
            Program::Claim(..) => Vec::new(),
        }
    }
}

pub fn kind_of(object: &ObjectRef) -> KindRef {
    (object.api_version.clone(), object.kind.clone())
}

fn secret_kind() -> KindRef {
    ("v1".to_owned(), "Secret".to_owned())
}

fn check_group(path: &str, group: &str) -> Result<(), Flaw> {
    let is_taken = ["atoll.dev", crossplane::GROUP, crossplane::PACKAGE_GROUP].contains(&group)
        || atoll_api::Provider::name_in(group).is_some()
        || ["k8s.io", "kubernetes.io"].iter().any(|own| format!(".{group}").ends_with(&format!(".{own}")));
    if is_taken { Err(Flaw::new(path, format!("{group} is taken; use a domain of your own"))) } else { Ok(()) }
}

fn digest_of(content: &impl Serialize) -> String {
    let mut content = json!(content);
    content.sort_all_objects();
    digest(12, &[&content.to_string()])
}

/// A template, and where it is written.
struct Located {
    path: String,
    template: Template,
}

impl Located {
    fn flaw(&self, error: &TemplateError) -> Flaw {
        flaw_at(&self.path, error)
    }
}

pub(crate) fn flaw_at(path: &str, error: &TemplateError) -> Flaw {
    Flaw::new(format!("{path}{}", error.at), error.to_string())
}
