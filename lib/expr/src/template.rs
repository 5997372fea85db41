//! JSON with `${…}` in its strings and keys.
//!
//! A string that is one expression and nothing else takes the expression's type. `${"${…}"}` gives `${…}` itself.

use serde_json::Value;

use crate::{EvalError, Expression, Variable};

#[derive(Debug)]
pub struct Template(Node);

/// It quotes the expression, or the string that it could not be found in.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("in `{0}`: {1}")]
pub struct TemplateError(String, String);

#[derive(Debug)]
enum Node {
    Plain(Value),
    Text(Vec<Piece>),
    List(Vec<Node>),
    Map(Vec<(Vec<Piece>, Node)>),
}

#[derive(Debug)]
enum Piece {
    Literal(String),
    Computed { source: String, expression: Expression },
}

type Values<'a> = &'a [(&'a str, &'a Value)];

impl Template {
    pub fn compile(value: &Value, variables: &[Variable]) -> Result<Self, TemplateError> {
        node(value, variables).map(Self)
    }

    pub fn fill(&self, values: Values<'_>) -> Result<Value, TemplateError> {
        fill(&self.0, values)
    }
}

fn node(value: &Value, variables: &[Variable]) -> Result<Node, TemplateError> {
    Ok(match value {
        Value::String(text) => Node::Text(pieces(text, variables)?),
        Value::Array(items) => Node::List(items.iter().map(|item| node(item, variables)).collect::<Result<_, _>>()?),
        Value::Object(entries) => {
            let entries = entries.iter().map(|(key, value)| Ok((pieces(key, variables)?, node(value, variables)?)));
            Node::Map(entries.collect::<Result<_, _>>()?)
        }
        plain => Node::Plain(plain.clone()),
    })
}

fn pieces(mut text: &str, variables: &[Variable]) -> Result<Vec<Piece>, TemplateError> {
    const ESCAPE: &str = r#"to keep it as text, write ${"${…}"}"#;
    let mut pieces = Vec::new();
    while let Some((literal, rest)) = text.split_once("${") {
        let Some(end) = closing_brace(rest) else {
            let start = &rest[..rest.floor_char_boundary(60)];
            return Err(TemplateError(format!("${{{start}"), format!("the closing brace is missing; {ESCAPE}")));
        };
        let source = format!("${{{}}}", &rest[..end]);
        let expression = Expression::compile(&rest[..end], variables)
            .map_err(|error| TemplateError(source.clone(), format!("{error}; {ESCAPE}")))?;
        pieces.extend((!literal.is_empty()).then(|| Piece::Literal(literal.to_owned())));
        pieces.push(Piece::Computed { source, expression });
        text = &rest[end + 1..];
    }
    pieces.extend((!text.is_empty()).then(|| Piece::Literal(text.to_owned())));
    Ok(pieces)
}

/// Braces in CEL's strings, and those of its maps, do not count.
fn closing_brace(source: &str) -> Option<usize> {
    let (mut depth, mut quote, mut bytes) = (0, None, source.bytes().enumerate());
    while let Some((index, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => drop(bytes.next()),
            (Some(open), _) if byte == open => quote = None,
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'{') => depth += 1,
            (None, b'}') if depth == 0 => return Some(index),
            (None, b'}') => depth -= 1,
            _ => {}
        }
    }
    None
}

fn fill(node: &Node, values: Values<'_>) -> Result<Value, TemplateError> {
    match node {
        Node::Plain(value) => Ok(value.clone()),
        Node::Text(pieces) => match &pieces[..] {
            [Piece::Computed { source, expression }] => compute(source, expression, values),
            pieces => join(pieces, values).map(Value::String),
        },
        Node::List(items) => items.iter().map(|item| fill(item, values)).collect(),
        Node::Map(entries) => {
            entries.iter().map(|(key, value)| Ok((join(key, values)?, fill(value, values)?))).collect()
        }
    }
}

fn join(pieces: &[Piece], values: Values<'_>) -> Result<String, TemplateError> {
    let text = |piece: &Piece| match piece {
        Piece::Literal(text) => Ok(text.clone()),
        Piece::Computed { source, expression } => match compute(source, expression, values)? {
            Value::String(text) => Ok(text),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(scalar.to_string()),
            _ => Err(TemplateError(
                source.clone(),
                "among other text, it must give text, a number, true or false; join a list first".to_owned(),
            )),
        },
    };
    pieces.iter().map(text).collect()
}

fn compute(source: &str, expression: &Expression, values: Values<'_>) -> Result<Value, TemplateError> {
    expression.evaluate(values).map_err(|error| {
        let problem = match &error {
            EvalError::MissingKey(key) => {
                format!("{error}; add it, or give a default, as in `[?{key:?}].orValue(\"\")`")
            }
            _ => error.to_string(),
        };
        TemplateError(source.to_owned(), problem)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filled(template: Value) -> Result<Value, String> {
        let site = json!({"name": "fra", "size": 3, "zones": ["a", "b"], "vars": {"odd": "${site.name}"}});
        let variables = [Variable { name: "site", fields: &["name", "size", "zones", "vars"] }];
        Template::compile(&template, &variables)
            .and_then(|template| template.fill(&[("site", &site)]))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_lone_expression_keeps_its_type_and_others_become_text() {
        let template = json!({
            "${site.name}": ["${site.size + 1}", "${site.zones}", "${{'a': {'b': null}}}", "${site.name}-${site.size}"],
            "kept": ["", "$HOME {x} $", 1.5, null, r#"${"${HOME}"}"#, r#"${'\'}'}}"#, "${site.vars.odd}"],
            "default": r#"${site.vars[?"none"].orValue("")}"#,
        });
        let expected = json!({
            "fra": [4, ["a", "b"], {"a": {"b": null}}, "fra-3"],
            "kept": ["", "$HOME {x} $", 1.5, null, "${HOME}", "'}}", "${site.name}"],
            "default": "",
        });
        assert_eq!(filled(template), Ok(expected));
    }

    #[test]
    fn a_mistake_is_named_with_its_expression() {
        let cases = [
            ("a ${HOME} b", "in `${HOME}`: unknown name \"HOME\""),
            ("${site.nmae}", "site has no field \"nmae\""),
            ("${site.vars.role}", "in `${site.vars.role}`: there is no key \"role\""),
            ("${site.name", "the closing brace is missing"),
            ("zones: ${site.zones}", "join a list first"),
            ("${b'a'}", "which JSON cannot hold"),
        ];
        for (template, expected) in cases {
            let message = filled(json!([template])).unwrap_err();
            assert!(message.contains(expected), "{template}: {message}");
        }
    }
}
