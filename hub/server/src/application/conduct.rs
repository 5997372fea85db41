//! How an application's objects are to be treated. That is part of its revision, and travels in the bundle, so that an
//! agent keeps it with the objects, and a report on a revision is also one on these terms.

use atoll_api::{Application, ApplicationSpec, Flaw, ObjectTarget};
use atoll_expr::{Expression, Template, Variable};
use serde_json::{Map, Value, json};

use super::dependencies;

/// What differs from the defaults.
pub(super) fn of(app: &Application) -> Map<String, Value> {
    let spec = &app.spec;
    let depends_on: Vec<_> = dependencies::of(app).map(|key| key.to_string()).collect();
    let fields = [
        ("adopt", spec.adopt.filter(|adopt| *adopt != Default::default()).map(|adopt| json!(adopt))),
        ("drift", spec.drift.filter(|drift| *drift != Default::default()).map(|drift| json!(drift))),
        ("observeOnly", spec.observe_only.then_some(json!(true))),
        ("ignoreFields", (!spec.ignore_fields.is_empty()).then(|| json!(spec.ignore_fields))),
        ("healthChecks", (!spec.health_checks.is_empty()).then(|| json!(spec.health_checks))),
        ("outputs", (!spec.outputs.is_empty()).then(|| json!(spec.outputs))),
        ("dependsOn", (!depends_on.is_empty()).then(|| json!(depends_on))),
    ];
    fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// Finds what an agent could not make sense of.
pub(super) fn check(spec: &ApplicationSpec) -> Result<(), Flaw> {
    for (index, output) in spec.outputs.iter().enumerate() {
        let flaw = |field: &str, problem: &str| Flaw::new(format!("spec.outputs[{index}].{field}"), problem);
        output.target.check(&format!("spec.outputs[{index}].target"))?;
        if output.target.kind == "Secret" {
            return Err(flaw("target", "an output cannot read a Secret, since a status is no place for one"));
        } else if spec.outputs[..index].iter().any(|earlier| earlier.name == output.name) {
            return Err(flaw("name", "an earlier output has the same name; rename one"));
        }
        let compiled = Template::compile(&json!(output.value), &[Variable::SELF]);
        compiled.map_err(|error| flaw("value", &error.to_string()))?;
    }
    for (index, check) in spec.health_checks.iter().enumerate() {
        check.target.check(&format!("spec.healthChecks[{index}].target"))?;
        for (field, source) in [("ready", Some(&check.ready)), ("failed", check.failed.as_ref())] {
            let compiled = source.map(|source| Expression::compile(source, &[Variable::SELF])).transpose();
            compiled.map_err(|error| Flaw::new(format!("spec.healthChecks[{index}].{field}"), error.to_string()))?;
        }
    }
    spec.ignore_fields
        .iter()
        .enumerate()
        .try_for_each(|(index, rule)| rule.target.check(&format!("spec.ignoreFields[{index}].target")))
}

/// A warning for each rule that is for no object. It is no error, since an override may make the object on some cluster.
pub(super) fn idle_rules(app: &Application, find: impl Fn(&ObjectTarget) -> Result<(), String>) -> Vec<String> {
    let checks = app.spec.health_checks.iter().enumerate().map(|(index, rule)| ("healthChecks", index, &rule.target));
    let ignored = app.spec.ignore_fields.iter().enumerate().map(|(index, rule)| ("ignoreFields", index, &rule.target));
    let warning = |(list, index, target)| Some(format!("spec.{list}[{index}].target: {}", find(target).err()?));
    checks.chain(ignored).filter_map(warning).collect()
}
