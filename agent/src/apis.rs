//! Which APIs the cluster serves, for the charts that ask.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{
    HeaderValue, Request, StatusCode,
    header::{ACCEPT, ETAG, IF_NONE_MATCH},
};
use kube::{
    Client,
    core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList},
};

#[derive(Default)]
pub(crate) struct Apis {
    /// The kinds of each group version.
    served: BTreeMap<String, Vec<String>>,
    /// The server's mark for its groups as they were last read. While it holds, looking costs one empty answer.
    tag: Option<HeaderValue>,
    /// As the hub is told. It is empty until the first look.
    pub(crate) text: Bytes,
}

impl Apis {
    pub(crate) async fn look(&mut self, client: &Client) -> anyhow::Result<()> {
        let mut request =
            Request::get("/apis").header(ACCEPT, ACCEPT_AGGREGATED_DISCOVERY_V2).body(Vec::new().into())?;
        request.headers_mut().extend(self.tag.clone().map(|tag| (IF_NONE_MATCH, tag)));
        let (head, body) = client.send(request).await?.into_parts();
        if head.status == StatusCode::NOT_MODIFIED {
            return Ok(());
        }
        anyhow::ensure!(head.status.is_success(), "the list of APIs gives {}", head.status);
        let groups = serde_json::from_slice(&body.collect_bytes().await?)?;
        self.take([client.list_core_api_versions_aggregated().await?, groups]);
        self.tag = head.headers.get(ETAG).cloned();
        Ok(())
    }

    fn take(&mut self, lists: [APIGroupDiscoveryList; 2]) {
        let mut before = std::mem::take(&mut self.served);
        for group in lists.into_iter().flat_map(|list| list.items) {
            let prefix = group
                .metadata
                .and_then(|metadata| metadata.name)
                .filter(|name| !name.is_empty())
                .map(|name| name + "/");
            for version in group.versions {
                let name = prefix.clone().unwrap_or_default() + &version.version.unwrap_or_default();
                let mut kinds: Vec<_> =
                    version.resources.into_iter().filter_map(|resource| resource.response_kind?.kind).collect();
                // An API whose server is down lists nothing, and a chart would drop its objects of those kinds.
                kinds.extend(
                    before.remove(&name).filter(|_| version.freshness.as_deref() == Some("Stale")).unwrap_or_default(),
                );
                kinds.sort();
                kinds.dedup();
                self.served.insert(name, kinds);
            }
        }
        let lines = |(name, kinds): (&String, &Vec<String>)| {
            kinds.iter().fold(format!("{name}\n"), |text, kind| text + name + "/" + kind + "\n")
        };
        self.text = self.served.iter().map(lines).collect::<String>().into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_api_that_is_down_keeps_its_kinds_and_one_that_is_gone_does_not() {
        let list = |group: &str, freshness: &str, kinds: &[&str]| {
            let resources: Vec<_> = kinds.iter().map(|kind| json!({"responseKind": {"kind": kind}})).collect();
            let versions = [json!({"version": "v1", "freshness": freshness, "resources": resources})];
            serde_json::from_value(json!({"items": [{"metadata": {"name": group}, "versions": versions}]})).unwrap()
        };
        let mut apis = Apis::default();
        for metrics in [list("metrics", "Current", &["Use"]), list("metrics", "Stale", &[])] {
            apis.take([list("", "Current", &["Pod"]), metrics]);
            assert_eq!(apis.text, "metrics/v1\nmetrics/v1/Use\nv1\nv1/Pod\n");
        }
        apis.take([list("", "Current", &["Pod"]), APIGroupDiscoveryList::default()]);
        assert_eq!(apis.text, "v1\nv1/Pod\n");
    }
}
