//! From what `helm template` prints to a chart's objects. Which hooks run on a cluster, and when, is for its agent to say.

use serde_json::Value;

use crate::{InputError, Manifest, Object, read};

const RUN: [&str; 4] = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];

pub(crate) fn events(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"]["helm.sh/hook"].as_str()
}

/// Leaves out the hooks that are only for tests, deletions and rollbacks.
pub fn chart_objects(printed: &[u8]) -> Result<Vec<Object>, InputError> {
    let text = String::from_utf8_lossy(printed);
    // A line of Helm's output means nothing to a user, and the comment above it names the template.
    let by_template = |InputError { origin, problem }| {
        let line = origin.split(':').nth(1).and_then(|line: &str| line.parse().ok()).unwrap_or(0);
        let template = text.lines().take(line).filter_map(|line| line.strip_prefix("# Source: ")).last();
        InputError::new(template.unwrap_or("what Helm printed"), problem)
    };
    let is_run = |manifest: &Manifest| {
        events(&manifest.value)
            .is_none_or(|events| events.split(',').any(|event| RUN.contains(&&*event.trim().to_ascii_lowercase())))
    };
    let manifests = read("helm", printed).map_err(by_template)?.manifests.into_iter().filter(is_run);
    manifests.map(|manifest| Object::new(named(manifest)).map_err(by_template)).collect()
}

/// A hook that leaves its name to the server gets a fixed one, since it is replaced for each run.
fn named(mut manifest: Manifest) -> Manifest {
    let metadata = &manifest.value["metadata"];
    if let Some(stem) = metadata["generateName"].as_str().filter(|_| metadata["name"].is_null())
        && events(&manifest.value).is_some()
    {
        manifest.value["metadata"]["name"] = stem.trim_end_matches('-').to_owned().into();
    }
    manifest
}
