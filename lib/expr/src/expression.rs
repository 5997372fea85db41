//! The one CEL engine. The same input always gives the same result, and no expression can run away.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
    thread,
};

use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};
use serde_json::Value as Json;

use crate::{meter, rewrite};

/// Only what is used of it takes memory.
const PARSER_STACK_BYTES: usize = 64 << 20;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(true);
    let libraries = [extensions::strings, extensions::lists, extensions::math, extensions::encoders, meter::functions];
    for library in libraries {
        environment.add_extension(library).expect("the libraries declare distinct functions");
    }
    Arc::new(environment)
});

/// A name that an expression may use, and the fields that it has.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub name: &'static str,
    pub fields: &'static [&'static str],
}

impl Variable {
    /// A live Kubernetes object.
    pub const SELF: Self = Self { name: "self", fields: &["apiVersion", "kind", "metadata", "spec", "status", "data"] };
}

#[derive(Clone, Debug)]
pub struct Expression(IdedExpr);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CompileError(pub(crate) String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("there is no key {0:?}")]
    MissingKey(String),
    #[error("the expression costs more than its budget of {} steps; simplify it", meter::BUDGET)]
    OverBudget,
    #[error("{0}")]
    Failed(String),
}

impl Expression {
    pub const MAX_BYTES: usize = 4096;

    /// Besides the syntax, this checks every name: a misspelt one would otherwise fail only for some inputs.
    pub fn compile(source: &str, variables: &[Variable]) -> Result<Self, CompileError> {
        if source.len() > Self::MAX_BYTES {
            return Err(CompileError(format!("an expression has at most {} bytes", Self::MAX_BYTES)));
        }
        // The parser's frames are large, and a long chain of operators nests deeper than its own limit sees.
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let compiled =
            thread::scope(|scope| parser.spawn_scoped(scope, || Self::parse(source, variables)).ok()?.join().ok());
        compiled.unwrap_or_else(|| Err(CompileError("the expression could not be parsed".to_owned())))
    }

    fn parse(source: &str, variables: &[Variable]) -> Result<Self, CompileError> {
        let parsed = ENVIRONMENT.parser().max_recursion_depth(rewrite::MAX_DEPTH).parse(source);
        let mut tree = parsed.map_err(|errors| {
            let first = errors.errors.first().map(|error| format!("at {}:{}: {}", error.pos.0, error.pos.1, error.msg));
            CompileError(format!("not valid CEL {}", first.unwrap_or_default()))
        })?;
        rewrite::instrument(&mut tree, variables)?;
        Ok(Self(tree))
    }

    /// Evaluates an expression that must give true or false.
    pub fn holds(&self, values: &[(&str, &Json)]) -> Result<bool, EvalError> {
        match self.resolve(values)? {
            Value::Bool(holds) => Ok(holds),
            other => Err(EvalError::Failed(format!("it gives a {}, and must give true or false", other.type_of()))),
        }
    }

    pub(crate) fn evaluate(&self, values: &[(&str, &Json)]) -> Result<Json, EvalError> {
        to_json(&self.resolve(values)?)
    }

    fn resolve(&self, values: &[(&str, &Json)]) -> Result<Value, EvalError> {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for (name, value) in values {
            context.add_variable_from_value(*name, from_json(value));
        }
        meter::metered(|| context.resolve(&self.0)).ok_or(EvalError::OverBudget)?.map_err(|error| match error {
            ExecutionError::NoSuchKey(key) => EvalError::MissingKey(key.to_string()),
            // Some messages go on to print a map, in an order that differs from run to run.
            error => EvalError::Failed(error.to_string().split("Map(").next().unwrap_or_default().to_owned()),
        })
    }
}

fn to_json(value: &Value) -> Result<Json, EvalError> {
    Ok(match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::UInt(number) => (*number).into(),
        Value::Float(number) if number.is_finite() => (*number).into(),
        Value::String(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        Value::Map(entries) => {
            let sorted: BTreeMap<_, _> = entries.map.iter().map(|(key, value)| (key.to_string(), value)).collect();
            Json::Object(sorted.into_iter().map(|(key, value)| Ok((key, to_json(value)?))).collect::<Result<_, _>>()?)
        }
        other => {
            return Err(EvalError::Failed(format!(
                "it gives a {}, which JSON cannot hold; convert it",
                other.type_of()
            )));
        }
    })
}

/// The crate's own conversion makes whole numbers `uint`, to which 1 cannot be added.
fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(f64::NAN)), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(from_json).collect())),
        Json::Object(entries) => {
            entries.iter().map(|(key, value)| (key.clone(), from_json(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(source: &str) -> Result<bool, String> {
        let labels: serde_json::Map<_, _> = ('a'..='j').map(|key| (key.to_string(), json!("x"))).collect();
        let site = json!({"name": "fra-1", "size": 3, "labels": labels, "zones": ["a", "b"]});
        let variables = [Variable { name: "site", fields: &["name", "size", "labels", "zones"] }];
        let expression = Expression::compile(source, &variables).map_err(|error| error.to_string())?;
        expression.holds(&[("site", &site)]).map_err(|error| error.to_string())
    }

    #[test]
    fn the_standard_language_and_its_libraries_work() {
        let truths = [
            "site.size + 1 == 4",
            "site.name.startsWith('fra') && site.name.matches('^[a-z]+-[0-9]$') && matches(site.name, 'a')",
            "has(site.labels.a) && !has(site.labels.z) && 'b' in site.labels && site.labels['c'] == 'x'",
            "site.labels.?z.orValue('none') == 'none' && site.labels[?'a'].hasValue()",
            "site.labels.z == 'x' || true",
            "site.zones.all(zone, zone.size() == 1) && site.zones.exists_one(zone, zone == 'a')",
            "site.zones.filter(site, site != 'a') == ['b']",
            "site.name.split('-').join('_') == 'fra_1' && ['a', 'b'].join() == 'ab'",
            "'aaa'.replace('a', 'b') == 'bbb' && 'aaa'.replace('a', 'b', 2) == 'bba' && 'aa'.replace('a', 'b', -1) == 'bb'",
            "math.greatest(1, site.size) == 3 && lists.range(3) == [0, 1, 2] && [2, 1, 2].distinct().sort() == [1, 2]",
            "base64.encode(b'a') == 'YQ==' && '%s-%d'.format(['a', 1]) == 'a-1' && type(site.size) == int",
            "int(site.name.substring(site.name.indexOf('-') + 1)) == 1",
        ];
        for source in truths {
            assert_eq!(run(source), Ok(true), "{source}");
        }
    }

    #[test]
    fn a_map_is_always_walked_in_the_order_of_its_keys() {
        for _ in 0..20 {
            assert_eq!(
                run(
                    "site.labels.map(key, key).join() == 'abcdefghij' && {2: 0, 1: 0, 3: 0}.map(key, key) == [1, 2, 3]"
                ),
                Ok(true)
            );
        }
    }

    #[test]
    fn mistakes_are_named() {
        let cases = [
            ("site.name ==", "not valid CEL at 1:13"),
            ("sight.name == 'a'", "unknown name \"sight\"; there is site"),
            ("false && site.nmae == 'a'", "site has no field \"nmae\"; it has name, size, labels, zones"),
            ("has(site.nmae)", "site has no field \"nmae\""),
            ("site['nmae'] == 'a'", "site has no field \"nmae\""),
            ("false && site.name.beginsWith('a')", "unknown function \"beginsWith\""),
            ("site.labels.z == 'x'", "there is no key \"z\""),
            ("site.name", "it gives a string, and must give true or false"),
            ("site.name.matches('(')", "not a valid regular expression"),
        ];
        for (source, expected) in cases {
            let message = run(source).unwrap_err();
            assert!(message.contains(expected), "{source}: {message}");
        }
    }

    #[test]
    fn no_expression_runs_away() {
        let runaways = [
            format!("{}true{}", "[0,1,2,3,4,5,6,7,8,9].all(x, ".repeat(9), ")".repeat(9)),
            format!("['aaaaaaaa']{}.size() > 0", ".map(x, x + x + x + x + x + x + x + x)".repeat(12)),
            format!("[1]{}.size() > 0", ".map(x, [x, x, x, x, x, x, x, x])".repeat(12)),
            format!("'aaaaaaaa'{}.size() > 0", ".replace('a', 'aaaaaaaaaaaaaaaa')".repeat(12)),
            "lists.range(999999).size() > 0".to_owned(),
            "lists.range(9000).distinct().size() > 0".to_owned(),
            "lists.range(900).all(n, 'a'.matches('\\\\w{20}' + string(n)) || true)".to_owned(),
            // An error that `||` absorbs is no way round the budget.
            "lists.range(999999).size() > 0 || true".to_owned(),
        ];
        for source in runaways {
            assert_eq!(run(&source), Err(EvalError::OverBudget.to_string()), "{source}");
        }
        let deepest = format!("{}site.size{} == 3", "int(".repeat(28), ")".repeat(28));
        assert_eq!(run(&deepest), Ok(true));
        assert_eq!(run(&format!("{}true", "site.size == 0 || ".repeat(200))), Ok(true));
        for deep in [
            "(".repeat(2000) + "true" + &")".repeat(2000),
            "1+".repeat(2000) + "1 > 0",
            "site".to_owned() + &".name".repeat(800),
        ] {
            assert!(run(&deep).is_err());
        }
    }
}
