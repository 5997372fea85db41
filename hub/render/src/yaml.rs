//! The one YAML reader. A file means what it means to kubectl, or all of it is refused: with pruning, a document
//! that was skipped would be an object that is deleted.

use std::{borrow::Cow, collections::HashMap};

use atoll_expr::escape_for_yaml;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use crate::{InputError, Manifest, scalar};

pub const MAX_FILE_BYTES: usize = 128 << 20;
/// Below the depth at which the JSON readers further on give up.
pub(crate) const MAX_DEPTH: usize = 100;
/// How much anchors and aliases may copy in one file, counting [`NODE_BYTES`] for each value.
const MAX_COPIED_BYTES: usize = 64 << 20;
const NODE_BYTES: usize = 128;
/// This bounds memory, which a file's size does not: `{a},` is four bytes, and takes 700 once it is read.
const MAX_VALUES: usize = 10_000_000;
const VALUES_PER_MAPPING: usize = 10;

#[derive(Debug, Default)]
pub struct Reading {
    pub manifests: Vec<Manifest>,
    /// Oddities that kubectl lets through too.
    pub warnings: Vec<InputError>,
    /// Toward [`MAX_VALUES`].
    values: usize,
}

impl From<Vec<Manifest>> for Reading {
    fn from(manifests: Vec<Manifest>) -> Self {
        Self { manifests, ..Self::default() }
    }
}

/// Reads the objects in a YAML or JSON file, with lists flattened. `name` is for messages.
pub fn read(name: &str, bytes: &[u8]) -> Result<Reading, InputError> {
    read_more(Reading::default(), name, bytes)
}

/// The same, for one of several files that share the limit on values.
pub fn read_more(mut reading: Reading, name: &str, bytes: &[u8]) -> Result<Reading, InputError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(InputError::new(name, format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let line = text.split(['\u{FFFD}', '\0']).next().unwrap_or_default().matches('\n').count() + 1;
        return Err(InputError::new(format!("{name}:{line}"), "the text is not UTF-8; save the file as UTF-8"));
    }
    let mut lines_above = 0;
    for stream in streams(&text) {
        let (events, anchors, item_lines) = (Parser::new_from_str(&stream), HashMap::new(), Vec::new());
        let mut reader = Reader { name, events, lines_above, line: 1, anchors, copied: 0, item_lines, reading };
        reader.documents()?;
        (reading, lines_above) = (reader.reading, lines_above + stream.matches('\n').count());
    }
    Ok(reading)
}

/// The whole text; or each of several JSON objects with nothing between them, as jq prints them and kubectl takes them.
fn streams(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let values = || serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let is_json = text.trim_start().starts_with('{') && values().all(|value| value.is_ok());
    let (mut values, mut start) = (values(), 0);
    let objects = std::iter::from_fn(move || {
        values.next().filter(|_| is_json)?.ok()?;
        Some(&text[std::mem::replace(&mut start, values.byte_offset())..start])
    });
    (!is_json).then_some(text.into()).into_iter().chain(objects.map(|json| Cow::Owned(escape_for_yaml(json.into()))))
}

struct Reader<'a> {
    name: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// The lines of the file before those of `events`.
    lines_above: usize,
    /// Of the latest event.
    line: usize,
    anchors: HashMap<usize, Node>,
    copied: usize,
    /// Where each element of the document's `items` begins.
    item_lines: Vec<usize>,
    reading: Reading,
}

#[derive(Clone)]
struct Node {
    value: Value,
    bytes: usize,
    height: usize,
}

impl Node {
    fn leaf(value: Value) -> Self {
        Self { bytes: NODE_BYTES + value.as_str().map_or(0, str::len), height: 0, value }
    }

    fn adopt(&mut self, child: Node) -> Value {
        self.bytes += child.bytes;
        self.height = self.height.max(child.height + 1);
        child.value
    }
}

impl<'a> Reader<'a> {
    fn documents(&mut self) -> Result<(), InputError> {
        loop {
            let event = self.next()?;
            if matches!(event, Event::StreamEnd { .. }) {
                return Ok(());
            }
            if event.is_node() {
                let origin = self.origin(self.line);
                self.item_lines.clear();
                let value = self.node(event, 0, false)?.value;
                if !value.is_null() {
                    let items: Vec<_> = self.item_lines.iter().map(|line| self.origin(*line)).collect();
                    Manifest { origin, value }.flatten(&items, &mut self.reading.manifests)?;
                }
            }
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize, is_items: bool) -> Result<Node, InputError> {
        let anchor = event.anchor_id();
        self.count_values(if matches!(event, Event::MappingStart { .. }) { VALUES_PER_MAPPING } else { 1 })?;
        let node = match event {
            _ if depth > MAX_DEPTH => return Err(self.too_deep()),
            Event::Scalar { value, style, tag, .. } => Node::leaf(self.scalar(value, style, tag.as_deref())?),
            Event::SequenceStart { .. } => self.sequence(depth, is_items)?,
            Event::MappingStart { .. } => self.mapping(depth)?,
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).cloned();
                let node = node.ok_or_else(|| self.error("the alias refers to a value that contains it"))?;
                self.count_copy(&node)?;
                if depth + node.height > MAX_DEPTH {
                    return Err(self.too_deep());
                }
                node
            }
            _ => return Err(self.error("expected a value")),
        };
        if let Some(anchor) = anchor {
            self.count_copy(&node)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn sequence(&mut self, depth: usize, is_items: bool) -> Result<Node, InputError> {
        let (mut node, mut items) = (Node::leaf(Value::Null), Vec::new());
        loop {
            let event = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(Node { value: items.into(), ..node });
            }
            if is_items {
                self.item_lines.push(self.line);
            }
            items.push(node.adopt(self.node(event, depth + 1, false)?));
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Node, InputError> {
        let (mut node, mut entries, mut merged) = (Node::leaf(Value::Null), Map::new(), false);
        loop {
            let event = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(Node { value: entries.into(), ..node });
            }
            let (line, merges) =
                (self.line, event.scalar().is_some_and(|(text, style)| text == "<<" && style.is_plain()));
            let key = match node.adopt(self.node(event, depth + 1, false)?) {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err(self.error("a key must be text; if this is a template, render it first")),
            };
            let event = self.next()?;
            let value = node.adopt(self.node(event, depth + 1, depth == 0 && key == "items")?);
            if merges {
                merged = true;
                self.merge(value, &mut entries)?;
                continue;
            }
            if !merged && entries.contains_key(&key) {
                // Two objects with no separator between them would be read as the second alone.
                if depth == 0 && key == "kind" {
                    return Err(InputError::new(
                        self.origin(line),
                        "a second `kind` in one document; is a `---` missing above?",
                    ));
                }
                let problem = format!("the key {key:?} is repeated; the last one counts");
                self.reading.warnings.push(InputError::new(self.origin(line), problem));
            }
            entries.insert(key, value);
        }
    }

    /// As in kubectl, merged keys replace those written above the `<<`, and the first mapping in a list wins.
    fn merge(&self, value: Value, entries: &mut Map<String, Value>) -> Result<(), InputError> {
        let sources = match value {
            Value::Array(sources) => sources,
            source => vec![source],
        };
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else {
                return Err(self.error("`<<` takes a mapping or a list of them"));
            };
            entries.extend(source);
        }
        Ok(())
    }

    fn scalar(&self, text: Cow<'_, str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, InputError> {
        let resolved =
            || scalar::resolve(&text).map_err(|_| self.error(format!("JSON has no {text}; put it in quotes")));
        match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")).as_ref().map(Option::as_deref) {
            None if style.is_plain() => resolved(),
            Some(Some(tag @ ("int" | "float" | "bool" | "null"))) => match (tag, resolved()?) {
                ("int" | "float", value @ Value::Number(_))
                | ("bool", value @ Value::Bool(_))
                | ("null", value @ Value::Null) => Ok(value),
                _ => Err(self.error(format!("{text:?} is not a !!{tag}"))),
            },
            Some(Some("binary")) => match BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()) {
                Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into()),
                Err(_) => Err(self.error("a !!binary value must be base64")),
            },
            _ => Ok(text.into()),
        }
    }

    fn count_values(&mut self, count: usize) -> Result<(), InputError> {
        self.reading.values += count;
        if self.reading.values > MAX_VALUES {
            let limit = format!("{MAX_VALUES} values, where a mapping counts as {VALUES_PER_MAPPING}");
            return Err(self.error(format!("the input has more than {limit}; split it")));
        }
        Ok(())
    }

    fn count_copy(&mut self, node: &Node) -> Result<(), InputError> {
        self.copied += node.bytes;
        self.count_values(node.bytes / NODE_BYTES * VALUES_PER_MAPPING)?;
        if self.copied > MAX_COPIED_BYTES {
            return Err(self.error(format!("anchors and aliases expand to more than {} MiB", MAX_COPIED_BYTES >> 20)));
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Event<'a>, InputError> {
        loop {
            let (event, span) = match self.events.next() {
                Some(Ok(next)) => next,
                Some(Err(error)) => {
                    return Err(InputError::new(
                        self.origin(error.marker().line()),
                        format!("not valid YAML: {}", error.info()),
                    ));
                }
                None => return Err(self.error("the file ends too soon")),
            };
            self.line = span.start.line();
            if event.is_node()
                || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. })
            {
                return Ok(event);
            }
        }
    }

    fn too_deep(&self) -> InputError {
        self.error(format!("values are nested more than {MAX_DEPTH} deep"))
    }

    fn error(&self, problem: impl Into<String>) -> InputError {
        InputError::new(self.origin(self.line), problem)
    }

    fn origin(&self, line: usize) -> String {
        format!("{}:{}", self.name, self.lines_above + line)
    }
}
