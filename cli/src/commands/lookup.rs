//! Finding what a command names.

use anyhow::Context;
use atoll_api::{APPLICATION_LABEL, Application, Cluster, ClusterName, Delivery};
use kube::{Api, Client, api::ListParams};

pub(super) async fn application(client: &Client, name: &str) -> anyhow::Result<Application> {
    let found = Api::<Application>::default_namespaced(client.clone()).get_opt(name).await?;
    found.with_context(|| no_application(client, name))
}

pub(super) fn no_application(client: &Client, name: &str) -> String {
    let namespace = client.default_namespace();
    format!("there is no Application {name:?} in the namespace {namespace}; list them with `kubectl get atollapps -A`")
}

pub(super) async fn cluster(client: &Client, name: &ClusterName) -> anyhow::Result<Cluster> {
    let found = Api::<Cluster>::all(client.clone()).get_opt(name.as_str()).await?;
    found.with_context(|| format!("there is no Cluster {name}; `atoll clusters` lists them"))
}

/// Selects an Application's Revisions or Deliveries.
pub(super) fn records_of(name: &str) -> ListParams {
    ListParams::default().labels(&format!("{APPLICATION_LABEL}={name}"))
}

pub(super) async fn deliveries(client: &Client, name: &str) -> kube::Result<Vec<Delivery>> {
    Ok(Api::default_namespaced(client.clone()).list(&records_of(name)).await?.items)
}
