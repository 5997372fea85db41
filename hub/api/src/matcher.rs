//! The one shape that says which clusters are meant, and the one function that applies it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use atoll_expr::{EvalError, Expression};
use kube::{KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Cluster, Flaw, UnknownFields};

/// Which clusters are meant. Every key must hold; within a list, any item will do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new(
        "has(self.all) != (has(self.names) || has(self.providers) || has(self.regions) || has(self.zones) || has(self.labels) || has(self.expression))"
    ).message("give at least one of names, providers, regions, zones, labels and expression, spelt just so; or `all: true`, alone"),
    validation = Rule::new("!has(self.all) || self.all").message("`all` can only be true")
)]
pub struct Match {
    /// Every cluster. It stands alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all: Option<bool>,
    /// Clusters with one of these names.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 20000), inner(length(min = 1, max = 63)))]
    pub names: Option<Vec<String>>,
    /// Clusters whose `spec.provider` is one of these.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 63)))]
    pub providers: Option<Vec<String>>,
    /// Clusters whose `spec.region` is one of these.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024), inner(length(min = 1, max = 63)))]
    pub regions: Option<Vec<String>>,
    /// Clusters with one of these in `spec.zones`.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096), inner(length(min = 1, max = 63)))]
    pub zones: Option<Vec<String>>,
    /// Clusters whose labels this selects.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Option::is_none")]
    pub labels: Option<LabelSelector>,
    /// Clusters for which this CEL expression is true. It sees `cluster.name`, `.provider`, `.region`, `.zones`, `.labels`,
    /// `.vars` and `.kubernetesVersion`.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub expression: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// A Kubernetes label selector, except that it may not be empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.matchLabels) || has(self.matchExpressions)")
    .message("give matchLabels or matchExpressions"))]
pub struct LabelSelector {
    /// Labels that a cluster must have, with these values.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("minProperties" = 1, "maxProperties" = 256))]
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Requirements that must all hold.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub match_expressions: Option<Vec<LabelRequirement>>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// A requirement on one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelRequirement {
    /// The label's key.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// In and NotIn take `values`; Exists and DoesNotExist take none.
    pub operator: LabelOperator,
    /// The values to compare with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096), inner(length(max = 63)))]
    pub values: Option<Vec<String>>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// A key whose items were all commented out is null. Read as absent, it would widen the match; as empty, it is refused.
fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(value: D) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(value)?.unwrap_or_default()))
}

/// The key of a match that a cluster fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mismatch {
    Names,
    Providers,
    Regions,
    Zones,
    Labels,
    Expression,
    /// The expression reads a label or a variable that the cluster lacks. As with a selector, that is no match.
    ExpressionKey,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Names => "names",
            Self::Providers => "providers",
            Self::Regions => "regions",
            Self::Zones => "zones",
            Self::Labels => "labels",
            Self::Expression | Self::ExpressionKey => "expression",
        })
    }
}

/// A match that has been checked. Only this can be applied, so a flawed match cannot be read as a wide one.
#[derive(Clone, Debug)]
pub struct Matcher<'a> {
    written: &'a Match,
    names: Option<BTreeSet<&'a str>>,
    /// With where it stands.
    expression: Option<(Expression, String)>,
}

impl Match {
    /// `path` says where the match stands, for the message.
    pub fn check(&self, path: &str) -> Result<Matcher<'_>, Flaw> {
        self.unknown.refuse(path, &["all", "names", "providers", "regions", "zones", "labels", "expression"])?;
        let lists = [
            ("names", &self.names),
            ("providers", &self.providers),
            ("regions", &self.regions),
            ("zones", &self.zones),
        ];
        if let Some((key, _)) = lists.iter().find(|(_, list)| list.as_ref().is_some_and(Vec::is_empty)) {
            return Err(Flaw::new(format!("{path}.{key}"), "the list is empty; add to it or leave it out"));
        }
        if let Some(labels) = &self.labels {
            labels.check(&format!("{path}.labels"))?;
        }
        let expression = self.expression.as_ref().map(|source| {
            let path = format!("{path}.expression");
            Expression::compile(source, &[Cluster::VARIABLE])
                .map_err(|error| Flaw::new(&path, error.to_string()))
                .map(|compiled| (compiled, path))
        });
        let names = self.names.as_ref().map(|names| names.iter().map(String::as_str).collect());
        match (self.all, expression.is_some() || self.labels.is_some() || lists.iter().any(|(_, list)| list.is_some()))
        {
            (None, true) | (Some(true), false) => {
                Ok(Matcher { written: self, names, expression: expression.transpose()? })
            }
            (None, false) => Err(Flaw::new(path, "the match is empty; for every cluster, say `all: true`")),
            (Some(_), _) => Err(Flaw::new(format!("{path}.all"), "it can only be true, and it stands alone")),
        }
    }
}

impl Match {
    /// The names, providers, regions and zones that it lists and none of the clusters has, as `regions: eu-wset-1`.
    pub fn strangers<'c>(&self, clusters: impl Iterator<Item = &'c Cluster>) -> Vec<String> {
        let lists = [&self.names, &self.providers, &self.regions, &self.zones];
        let mut left = lists.map(|list| BTreeSet::from_iter(list.iter().flatten()));
        for Cluster { metadata, spec, .. } in clusters {
            let had = [metadata.name.as_slice(), spec.provider.as_slice(), spec.region.as_slice(), &spec.zones];
            left.iter_mut().zip(had).for_each(|(left, had)| had.iter().for_each(|value| _ = left.remove(value)));
        }
        let keys = ["names", "providers", "regions", "zones"].into_iter().zip(left);
        keys.flat_map(|(key, left)| left.into_iter().map(move |value| format!("{key}: {value}"))).collect()
    }
}

impl Matcher<'_> {
    /// The outer error is an expression that fails: it then says nothing of any cluster.
    pub fn test(&self, cluster: &Cluster) -> Result<Result<(), Mismatch>, Flaw> {
        if self.written.all.is_some() {
            return Ok(Ok(()));
        }
        let plainly = self.test_keys(cluster);
        let Some((expression, path)) = self.expression.as_ref().filter(|_| plainly.is_ok()) else { return Ok(plainly) };
        match expression.holds(&[(Cluster::VARIABLE.name, &cluster.as_variable())]) {
            Ok(true) => Ok(Ok(())),
            Ok(false) => Ok(Err(Mismatch::Expression)),
            Err(EvalError::MissingKey(_)) => Ok(Err(Mismatch::ExpressionKey)),
            Err(error) => Err(Flaw::new(path, format!("for the cluster {}: {error}", cluster.name_any()))),
        }
    }

    /// Those of a cluster's zones that the match allows.
    pub fn zones_of<'c>(&'c self, cluster: &'c Cluster) -> impl Iterator<Item = &'c str> {
        let is_allowed = |zone: &&String| self.written.zones.as_ref().is_none_or(|allowed| allowed.contains(zone));
        cluster.spec.zones.iter().filter(is_allowed).map(String::as_str)
    }

    /// The key of the first label that a cluster should have, lack, or have otherwise.
    pub fn offending_label(&self, cluster: &Cluster) -> Option<&str> {
        self.written.labels.as_ref()?.unmet(cluster.labels())
    }

    fn test_keys(&self, cluster: &Cluster) -> Result<(), Mismatch> {
        let lacks = |wanted: &Option<Vec<String>>, had: &[String]| {
            wanted.as_ref().is_some_and(|wanted| !had.iter().any(|value| wanted.contains(value)))
        };
        let Match { providers, regions, zones, .. } = self.written;
        if self
            .names
            .as_ref()
            .is_some_and(|names| !names.contains(cluster.metadata.name.as_deref().unwrap_or_default()))
        {
            Err(Mismatch::Names)
        } else if lacks(providers, cluster.spec.provider.as_slice()) {
            Err(Mismatch::Providers)
        } else if lacks(regions, cluster.spec.region.as_slice()) {
            Err(Mismatch::Regions)
        } else if lacks(zones, &cluster.spec.zones) {
            Err(Mismatch::Zones)
        } else if self.offending_label(cluster).is_some() {
            Err(Mismatch::Labels)
        } else {
            Ok(())
        }
    }
}

impl LabelSelector {
    fn check(&self, path: &str) -> Result<(), Flaw> {
        self.unknown.refuse(path, &["matchLabels", "matchExpressions"])?;
        let sizes = [self.match_labels.as_ref().map(BTreeMap::len), self.match_expressions.as_ref().map(Vec::len)];
        if sizes == [None, None] || sizes.contains(&Some(0)) {
            return Err(Flaw::new(path, "an empty selector would select everything; add to it or leave it out"));
        }
        for (index, requirement) in self.match_expressions.iter().flatten().enumerate() {
            let path = format!("{path}.matchExpressions[{index}]");
            requirement.unknown.refuse(&path, &["key", "operator", "values"])?;
            let compares = matches!(requirement.operator, LabelOperator::In | LabelOperator::NotIn);
            if compares != requirement.values.as_ref().is_some_and(|values| !values.is_empty()) {
                return Err(Flaw::new(path, "In and NotIn need values; Exists and DoesNotExist take none"));
            }
        }
        Ok(())
    }

    fn unmet(&self, labels: &BTreeMap<String, String>) -> Option<&str> {
        let holds = |requirement: &LabelRequirement| {
            let value = labels.get(&requirement.key);
            let listed = || requirement.values.iter().flatten().any(|listed| Some(listed) == value);
            match requirement.operator {
                LabelOperator::In => listed(),
                LabelOperator::NotIn => !listed(),
                LabelOperator::Exists => value.is_some(),
                LabelOperator::DoesNotExist => value.is_none(),
            }
        };
        let unequal = self.match_labels.iter().flatten().find(|(key, value)| labels.get(*key) != Some(value));
        let broken = || self.match_expressions.iter().flatten().find(|requirement| !holds(requirement));
        unequal.map(|(key, _)| &**key).or_else(|| Some(&broken()?.key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn test(written: &str) -> Result<Result<(), Mismatch>, String> {
        let cluster = "{metadata: {name: fra-1, labels: {env: prod}}, spec: {provider: aws, region: eu, zones: [a, b]}, \
             status: {kubernetesVersion: v1.34.3}}";
        let cluster: Cluster = serde_saphyr::from_str(cluster).unwrap();
        let written: Match = serde_saphyr::from_str(written).unwrap();
        written.check("match").and_then(|matcher| matcher.test(&cluster)).map_err(|flaw| flaw.to_string())
    }

    #[test]
    fn every_key_must_hold_and_any_item_will_do() {
        let cases = [
            ("{all: true}", Ok(())),
            ("{names: [x, fra-1], providers: [aws], regions: [us, eu], zones: [b, c]}", Ok(())),
            (r#"{expression: "cluster.region == 'eu' && 'b' in cluster.zones && cluster.vars.size() == 0"}"#, Ok(())),
            (r#"{expression: "cluster.provider == 'aws' && cluster.kubernetesVersion == 'v1.34.3'"}"#, Ok(())),
            (r#"{regions: [eu], expression: "cluster.labels.env != 'prod'"}"#, Err(Mismatch::Expression)),
            (r#"{expression: "cluster.labels.tier == 'edge'"}"#, Err(Mismatch::ExpressionKey)),
            ("{names: [fra]}", Err(Mismatch::Names)),
            ("{regions: [eu], providers: [gcp]}", Err(Mismatch::Providers)),
            ("{regions: [us]}", Err(Mismatch::Regions)),
            ("{regions: [eu], zones: [c]}", Err(Mismatch::Zones)),
            ("{labels: {matchLabels: {env: prod}}}", Ok(())),
            ("{labels: {matchLabels: {env: prod, tier: edge}}}", Err(Mismatch::Labels)),
            ("{labels: {matchExpressions: [{key: env, operator: In, values: [dev, prod]}]}}", Ok(())),
            ("{labels: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}}", Err(Mismatch::Labels)),
            ("{labels: {matchExpressions: [{key: tier, operator: NotIn, values: [edge]}]}}", Ok(())),
            ("{labels: {matchExpressions: [{key: tier, operator: Exists}]}}", Err(Mismatch::Labels)),
            ("{labels: {matchExpressions: [{key: tier, operator: DoesNotExist}]}}", Ok(())),
        ];
        for (written, expected) in cases {
            assert_eq!(test(written), Ok(expected), "{written}");
        }
    }

    #[test]
    fn a_flawed_match_is_refused_rather_than_read_widely() {
        let cases = [
            ("{providers: [aws], region: [us]}", "match.region: unknown field; did you mean \"regions\"?"),
            ("{labels: {matchLabel: {a: b}}}", "match.labels.matchLabel: unknown field; did you mean \"matchLabels\"?"),
            ("{labels: {env: prod}}", "match.labels.env: unknown field; the fields are matchLabels, matchExpressions"),
            (
                "{labels: {matchExpressions: [{key: a, operator: NotIn, value: [b]}]}}",
                "matchExpressions[0].value: unknown",
            ),
            ("{labels: {matchExpressions: [{key: a, operator: NotIn}]}}", "need values"),
            ("{}", "the match is empty"),
            ("{regions: []}", "match.regions: the list is empty"),
            ("{providers: [aws], regions: null}", "match.regions: the list is empty"),
            ("{labels: {}}", "an empty selector"),
            ("{labels: {matchLabels: {}}}", "an empty selector"),
            (r#"{expression: "cluster.regoin == 'eu'"}"#, "match.expression: cluster has no field \"regoin\""),
            ("{expression: cluster.name}", "match.expression: for the cluster fra-1: it gives a string"),
            ("{all: false}", "can only be true"),
            ("{all: true, regions: [eu]}", "stands alone"),
        ];
        for (written, expected) in cases {
            let message = test(written).unwrap_err();
            assert!(message.contains(expected), "{written}: {message}");
        }
    }
}
