//! The one CEL engine. The same input always gives the same result, and no expression can run away.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    thread,
};

use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions, objects::OptionalValue};
use serde_json::Value as Json;

use crate::{library, meter, rewrite};

/// Only what is used of it takes memory.
const PARSER_STACK_BYTES: usize = 64 << 20;
/// Below the depth at which JSON readers give up. Without it, results that feed each other could grow to overflow a stack.
const MAX_RESULT_DEPTH: usize = 100;
/// The engine's messages print whole values.
const MAX_MESSAGE_BYTES: usize = 512;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(true);
    let libraries = [
        extensions::strings,
        extensions::lists,
        extensions::math,
        extensions::encoders,
        meter::functions,
        library::functions,
    ];
    for library in libraries {
        environment.add_extension(library).expect("the libraries declare distinct functions");
    }
    Arc::new(environment)
});

/// A name that an expression may use, and the fields that it has. With none listed, it may have any.
#[derive(Clone, Copy, Debug)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub fields: &'a [&'a str],
}

/// A variable, and the fields of it that are read, as far as they are written out: `db.status.ports[0]` is `db.status.ports`.
pub type Path = Vec<String>;

impl<'a> Variable<'a> {
    pub const fn open(name: &'a str) -> Self {
        Self { name, fields: &[] }
    }

    /// Whether an expression could refer to a variable of this name.
    pub fn can_be_named(name: &str) -> bool {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !rewrite::is_reserved(name)
    }

    /// A live Kubernetes object.
    pub const SELF: Self = Self { name: "self", fields: &["apiVersion", "kind", "metadata", "spec", "status", "data"] };
}

#[derive(Clone, Debug)]
pub struct Expression {
    tree: IdedExpr,
    paths: Vec<Path>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CompileError(pub(crate) String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("there is no key {0:?}")]
    MissingKey(String),
    #[error("a list has no item at that index")]
    MissingItem,
    #[error("the expression costs more than its budget of {} steps; simplify it", meter::BUDGET)]
    OverBudget,
    #[error("{0}")]
    Failed(String),
}

impl Expression {
    const MAX_BYTES: usize = 4096;

    /// Besides the syntax, this checks every name: a misspelt one would otherwise fail only for some inputs.
    pub fn compile(source: &str, variables: &[Variable<'_>]) -> Result<Self, CompileError> {
        if source.len() > Self::MAX_BYTES {
            return Err(CompileError(format!("an expression has at most {} bytes", Self::MAX_BYTES)));
        }
        // The parser's frames are large, and a long chain of operators nests deeper than its own limit sees.
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let compiled =
            thread::scope(|scope| parser.spawn_scoped(scope, || Self::parse(source, variables)).ok()?.join().ok());
        compiled.unwrap_or_else(|| Err(CompileError("the expression could not be parsed".to_owned())))
    }

    fn parse(source: &str, variables: &[Variable<'_>]) -> Result<Self, CompileError> {
        let parsed = ENVIRONMENT.parser().max_recursion_depth(rewrite::MAX_DEPTH).parse(source);
        let mut tree = parsed.map_err(|errors| {
            if errors.errors.iter().any(|error| error.msg.contains("Recursion limit of")) {
                return rewrite::too_deep();
            }
            let first = errors.errors.first().map(|error| format!("at {}:{}: {}", error.pos.0, error.pos.1, error.msg));
            CompileError(format!("not valid CEL {}", first.unwrap_or_default()))
        })?;
        let paths = rewrite::instrument(&mut tree, variables)?;
        Ok(Self { tree, paths })
    }

    /// All that it reads.
    pub fn paths(&self) -> &[Path] {
        &self.paths
    }

    /// Evaluates an expression that must give true or false.
    pub fn holds(&self, values: &[(&str, &Json)]) -> Result<bool, EvalError> {
        match self.resolve(values)? {
            Value::Bool(holds) => Ok(holds),
            other => Err(EvalError::Failed(format!("it gives a {}, and must give true or false", other.type_of()))),
        }
    }

    /// `None` for an optional that has no value.
    pub(crate) fn evaluate(&self, values: &[(&str, &Json)]) -> Result<Option<Json>, EvalError> {
        to_json(&self.resolve(values)?)
    }

    fn resolve(&self, values: &[(&str, &Json)]) -> Result<Value, EvalError> {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        let all: Vec<_> = self.paths.iter().map(Vec::as_slice).collect();
        for (name, value) in values {
            if let Some(paths) = below(&all, name) {
                context.add_variable_from_value(*name, as_far_as_read(value, &paths));
            }
        }
        meter::metered(|| context.resolve(&self.tree)).ok_or(EvalError::OverBudget)?.map_err(|error| match error {
            ExecutionError::NoSuchKey(key) => EvalError::MissingKey(crate::clip(&key, MAX_MESSAGE_BYTES)),
            ExecutionError::IndexOutOfBounds(_) => EvalError::MissingItem,
            // Some messages go on to print a map, in an order that differs from run to run.
            error => EvalError::Failed(crate::clip(
                error.to_string().split("Map(").next().unwrap_or_default(),
                MAX_MESSAGE_BYTES,
            )),
        })
    }
}

/// The rest of those paths that begin with a key, if there are any.
fn below<'a>(paths: &[&'a [String]], key: &str) -> Option<Vec<&'a [String]>> {
    let rests = paths.iter().filter_map(|path| path.split_first()).filter(|(first, _)| *first == key);
    Some(Vec::from_iter(rests.map(|(_, rest)| rest))).filter(|rests| !rests.is_empty())
}

/// Converting a whole object would cost many times what reading one field of it does.
fn as_far_as_read(json: &Json, paths: &[&[String]]) -> Value {
    let Some(entries) = json.as_object().filter(|_| !paths.iter().any(|path| path.is_empty())) else {
        return from_json(json);
    };
    let read =
        entries.iter().filter_map(|(key, value)| Some((key.clone(), as_far_as_read(value, &below(paths, key)?))));
    read.collect::<HashMap<_, _>>().into()
}

/// An optional that has no value gives `None`, and is left out of a list or a map.
pub(crate) fn to_json(value: &Value) -> Result<Option<Json>, EvalError> {
    to_json_at(value, 0)
}

fn to_json_at(value: &Value, depth: usize) -> Result<Option<Json>, EvalError> {
    if depth > MAX_RESULT_DEPTH {
        return Err(EvalError::Failed(format!(
            "it gives values nested more than {MAX_RESULT_DEPTH} deep; flatten them"
        )));
    }
    if let Ok(optional) = <&OptionalValue>::try_from(value) {
        return optional.value().map_or(Ok(None), |value| to_json_at(value, depth));
    }
    let inner = |value| to_json_at(value, depth + 1).transpose();
    Ok(Some(match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::UInt(number) => (*number).into(),
        // As an API server stores it.
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => (*number as i64).into(),
        Value::Float(number) if number.is_finite() => (*number).into(),
        Value::String(text) => text.as_str().into(),
        Value::List(items) => items.iter().filter_map(inner).collect::<Result<_, _>>()?,
        Value::Map(entries) => {
            let mut sorted = Vec::from_iter(entries.map.iter().map(|(key, value)| (key.to_string(), value)));
            sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            // Such as 1 and "1". Which of them was kept would differ from run to run.
            if let Some([(key, _), _]) = sorted.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                return Err(EvalError::Failed(format!("as JSON, a map has the key {key:?} twice; keep one")));
            }
            let present = sorted.into_iter().filter_map(|(key, value)| Some(inner(value)?.map(|json| (key, json))));
            Json::Object(present.collect::<Result<_, _>>()?)
        }
        other => {
            return Err(EvalError::Failed(format!(
                "it gives a {}, which JSON cannot hold; convert it",
                other.type_of()
            )));
        }
    }))
}

/// The crate's own conversion makes whole numbers `uint`, to which 1 cannot be added.
pub(crate) fn from_json(json: &Json) -> Value {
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
            "[1, 2, 3].sum() == 6 && [0.5, 1.0].sum() == 1.5 && [2, 1].min() == 1 && ['a', 'b'].max() == 'b'",
            r#"json.unmarshal('{"a": [1]}').a[0] + 1 == 2 && json.marshal({'b': 1, 'a': site.zones}) == '{"a":["a","b"],"b":1}'"#,
            "quantity('500Mi').isLessThan(quantity('1Gi')) && quantity('2').isGreaterThan(quantity('1500m'))",
            "base64.encode(hash.fnv64a('a')) == 'r2PcTIYB7Iw=' && base64.encode(hash.sha256('')).startsWith('47DEQpj8')",
            "random.seededString(4, 'a') == '2q3x' && random.seededInt(10, 20, 'a') == 10",
            "{'a': 1, 'b': 1}.merge({'b': 2}) == {'a': 1, 'b': 2} && !omit().hasValue()",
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
    fn what_is_read_is_known_without_running_it() {
        let source =
            "has(a.x.y) && a['k'].?z.hasValue() && b.items[0].name == base64.encode(b'') && [1].all(a, a.n > b[a])";
        let expression = Expression::compile(source, &["a", "b"].map(Variable::open)).unwrap();
        assert_eq!(
            Vec::from_iter(expression.paths().iter().map(|path| path.join("."))),
            ["a.k.z", "a.x.y", "b", "b.items"]
        );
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
            "random.seededString(999999999, 'a').size() > 0".to_owned(),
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
