//! Charts, and the question that is put to Helm.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Functions of templates that give another result each time.
const RANDOM: &str = "randAlphaNum randAlpha randNumeric randAscii randBytes randInt shuffle uuidv4 now ago htpasswd bcrypt \
    encryptAES genPrivateKey genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey";

/// A packaged chart's files, subcharts included, by their paths below its folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chart {
    pub name: String,
    files: BTreeMap<String, File>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum File {
    Text(String),
    Binary { base64: String },
}

/// A chart with all that is the same on every cluster.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// A digest of the application's name and of all that Helm is given here. No two applications share a password.
    pub id: String,
    /// Where its source is written, and what that is called.
    pub origin: String,
    pub source: Option<String>,
    pub name: String,
    pub namespace: String,
    pub chart: Chart,
    /// Later ones win.
    pub values: Vec<Value>,
    /// Texts from Secrets, which no message may show.
    pub hidden: Vec<String>,
    /// Whether it could tell one cluster's version or APIs from another's.
    pub sees_capabilities: bool,
    /// Whether two runs with the same inputs could differ.
    pub may_generate: bool,
}

/// What a chart can know of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// Empty for Helm's own default.
    pub version: String,
    /// One to a line, as `GROUP/VERSION` and `GROUP/VERSION/KIND`.
    pub apis: Arc<str>,
}

/// One run of Helm. Clusters whose requests have the same [`ChartKey`] share it.
#[derive(Debug)]
pub struct ChartRequest<'a> {
    pub release: &'a Release,
    /// From overrides. They win over the release's.
    pub values: Vec<Value>,
    pub capabilities: Capabilities,
    pub key: ChartKey,
}

/// Digests of a request's three parts, in 50 characters as `RELEASE-VALUES-CAPABILITIES`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChartKey(String);

impl Chart {
    pub fn new(name: String, files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let file = |bytes| {
            String::from_utf8(bytes)
                .map_or_else(|error| File::Binary { base64: BASE64_STANDARD.encode(error.as_bytes()) }, File::Text)
        };
        Self { name, files: files.into_iter().map(|(path, bytes)| (path, file(bytes))).collect() }
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, Vec<u8>)> {
        self.files.iter().map(|(path, file)| (path.as_str(), file.bytes()))
    }

    pub fn file(&self, path: &str) -> Option<Vec<u8>> {
        self.files.get(path).map(File::bytes)
    }

    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files
            .iter()
            .filter_map(|(path, file)| if let File::Text(text) = file { Some((&**path, &**text)) } else { None })
    }

    /// Drops the files that have no bearing on what it gives, so that an edit to a README changes no password.
    fn trim(&mut self, given: &str) {
        let is_read_by_helm = |path: &str| {
            let name = path.rsplit('/').next().unwrap_or_default();
            ["Chart.yaml", "values.yaml", "values.schema.json", "requirements.yaml"].contains(&name)
                || name.ends_with(".tgz")
                || path.split('/').any(|part| part == "templates" || part == "crds")
        };
        let reads_files = given.contains(".Files")
            || self.files.keys().any(|path| path.ends_with(".tgz"))
            || self.texts().any(|(path, text)| is_read_by_helm(path) && text.contains("Files"));
        self.files.retain(|path, _| reads_files || is_read_by_helm(path));
    }

    /// The first template that calls one of some functions.
    pub fn caller_of(&self, functions: &str) -> Option<&str> {
        let mut templates = self.texts().filter(|(path, _)| path.split('/').any(|part| part == "templates"));
        templates.find(|(_, text)| calls(text, functions)).map(|(path, _)| path)
    }
}

fn calls(text: &str, functions: &str) -> bool {
    let is_called = |word: &str| functions.split_whitespace().any(|function| function == word);
    let mut actions = text
        .split("{{")
        .skip(1)
        .filter_map(|rest| rest.split("}}").next())
        .map(|action| action.trim_matches(['-', ' ']));
    actions.any(|action| {
        !action.starts_with("/*") && action.split(|c: char| c.is_whitespace() || "()|=".contains(c)).any(is_called)
    })
}

impl File {
    fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Binary { base64 } => BASE64_STANDARD.decode(base64).unwrap_or_default(),
        }
    }
}

impl Release {
    /// `application` is its namespace and name. `later` has whatever values its overrides may add.
    pub fn new(
        application: &str,
        name: String,
        namespace: String,
        mut chart: Chart,
        values: Vec<Value>,
        later: &Value,
    ) -> Self {
        // Through `tpl`, any file and any value can be a template. A subchart that is still an archive cannot be looked into.
        let given = serde_json::json!([values, later]).to_string().replace("\\n", "\n");
        chart.trim(&given);
        let texts = || chart.texts().map(|(_, text)| text).chain([given.as_str()]);
        let is_opaque = chart.files.keys().any(|path| path.ends_with(".tgz"));
        Self {
            id: digest(24, &[application, &name, &namespace, &serde_json::json!([chart, values]).to_string()]),
            sees_capabilities: is_opaque
                || texts().any(|text| text.contains("Capabilities") || text.contains("kubeVersion")),
            may_generate: is_opaque || texts().any(|text| calls(text, RANDOM)),
            origin: String::new(),
            source: None,
            hidden: Vec::new(),
            name,
            namespace,
            chart,
            values,
        }
    }

    pub(crate) fn request(&self, values: Vec<Value>, capabilities: &Capabilities) -> ChartRequest<'_> {
        let capabilities = if self.sees_capabilities { capabilities.clone() } else { Capabilities::default() };
        let own = digest(12, &[&serde_json::json!(values).to_string()]);
        let key = ChartKey(format!("{}-{own}-{}", self.id, digest(12, &[&capabilities.version, &capabilities.apis])));
        ChartRequest { release: self, values, capabilities, key }
    }

    /// A message of Helm's, with nothing in it that came from a Secret.
    pub fn redact(&self, message: &str) -> String {
        let mut hidden: Vec<_> =
            self.hidden.iter().flat_map(|text| [text.clone(), BASE64_STANDARD.encode(text)]).collect();
        hidden.sort_by_key(|text| std::cmp::Reverse(text.len()));
        hidden.iter().fold(message.to_owned(), |message, text| message.replace(text, "***"))
    }
}

impl ChartKey {
    pub fn parse(text: &str) -> Option<Self> {
        text.split('-').map(str::len).eq([24, 12, 12]).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The [`Release::id`].
    pub fn release(&self) -> &str {
        self.0.split('-').next().unwrap_or_default()
    }

    /// What it has in common with requests that differ only in the cluster's version and APIs.
    pub fn family(&self) -> &str {
        self.0.rsplit_once('-').unwrap_or_default().0
    }
}

/// So many hex digits of a SHA-256 over some texts.
pub(crate) fn digest(digits: usize, texts: &[&str]) -> String {
    let mut hash = Context::new(&SHA256);
    for text in texts {
        hash.update(&(text.len() as u64).to_le_bytes());
        hash.update(text.as_bytes());
    }
    hex::encode(&hash.finish().as_ref()[..digits / 2])
}
