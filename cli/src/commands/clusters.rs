//! `atoll clusters`.

use std::collections::BTreeMap;

use atoll_api::{Capacity, Cluster, READY, Taint};
use atoll_expr::Resources;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Api, Client, ResourceExt, api::ListParams, core::DeserializeGuard};
use serde::Serialize;

use super::Answer;
use crate::{
    connection::Connection,
    output::{self, Output, or_dash},
};

#[derive(Debug, Default, clap::Args)]
pub(super) struct Clusters {
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Fleet {
    clusters: Vec<Row>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    /// `Ready`, or the reason why not.
    state: String,
    message: String,
    since: Option<Time>,
    provider: Option<String>,
    region: Option<String>,
    zones: Vec<String>,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    kubernetes_version: Option<String>,
    agent_version: Option<String>,
    allocatable: Option<Capacity>,
    free: Option<Capacity>,
    held: bool,
    unclaimed: Vec<String>,
}

impl Clusters {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        self.show(hub.client().await?).await
    }

    pub(super) async fn show(self, client: Client) -> anyhow::Result<Answer> {
        let clusters = Api::<DeserializeGuard<Cluster>>::all(client).list(&ListParams::default()).await?;
        let fleet = Fleet { clusters: clusters.into_iter().map(Row::of).collect() };
        if fleet.clusters.is_empty() && self.output.format.is_none() {
            eprintln!("There are no clusters. Add one with `atoll join NAME`.");
            return Ok(Answer::Yes);
        }
        let header =
            ["NAME", "STATE", "PROVIDER", "REGION", "ZONES", "VERSION", "AGENT", "FREE CPU", "FREE MEMORY", "LABELS"];
        output::print(&self.output.render(&fleet, || output::table(header, fleet.clusters.iter().map(Row::cells)))?)?;
        Ok(Answer::Yes)
    }
}

impl Row {
    fn of(cluster: DeserializeGuard<Cluster>) -> Self {
        let (name, labels) = (cluster.name_any(), cluster.labels().clone());
        let cluster = match cluster.0 {
            Ok(cluster) => cluster,
            Err(invalid) => {
                return Self {
                    name,
                    labels,
                    state: "Unreadable".to_owned(),
                    message: invalid.error,
                    ..Self::default()
                };
            }
        };
        let (state, held) = (state(&cluster).to_owned(), cluster.is_held());
        let status = cluster.status.unwrap_or_default();
        let ready = status.conditions.get(READY).cloned();
        Self {
            name,
            labels,
            state,
            message: ready.as_ref().map(|ready| ready.message.clone()).unwrap_or_default(),
            since: ready.map(|ready| ready.last_transition_time),
            provider: cluster.spec.provider,
            region: cluster.spec.region,
            zones: cluster.spec.zones,
            taints: cluster.spec.taints,
            kubernetes_version: status.kubernetes_version,
            agent_version: status.agent_version,
            allocatable: status.allocatable,
            free: status.free,
            held,
            unclaimed: status.unclaimed,
        }
    }

    fn cells(&self) -> [String; 10] {
        let share = |amount: fn(Resources) -> i64, per_unit: f64, unit: &str| {
            let number = |capacity: &Option<Capacity>| {
                Some(amount(capacity.as_ref()?.or(Resources::default())) as f64 / per_unit)
            };
            or_dash(
                number(&self.free)
                    .zip(number(&self.allocatable))
                    .map(|(free, all)| format!("{free:.0}/{all:.0}{unit}")),
            )
        };
        let marks = std::iter::once(&*self.state).chain(marks(&self.taints, self.held));
        let labels: Vec<_> = self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        [
            self.name.clone(),
            Vec::from_iter(marks).join(","),
            or_dash(self.provider.as_ref()),
            or_dash(self.region.as_ref()),
            or_dash(Some(self.zones.join(","))),
            or_dash(self.kubernetes_version.as_ref()),
            or_dash(self.agent_version.as_ref()),
            share(|amounts| amounts.cpu_millis, 1000.0, ""),
            share(|amounts| amounts.memory_bytes, f64::from(1 << 30), "Gi"),
            or_dash(Some(labels.join(","))),
        ]
    }
}

/// `Ready`, or the reason why not.
pub(super) fn state(cluster: &Cluster) -> &str {
    let ready = cluster.status.as_ref().and_then(|status| status.conditions.get(READY));
    ready.map_or("Joining", |ready| if ready.status == "True" { READY } else { &ready.reason })
}

/// What an operator has done to a cluster.
pub(super) fn marks<'a>(taints: &[Taint], is_held: bool) -> impl Iterator<Item = &'a str> + use<'a> {
    let upkeep = [(Taint::cordoned(), "Cordoned"), (Taint::drained(), "Drained")];
    let upkeep = upkeep.iter().rfind(|(taint, _)| taints.contains(taint)).map(|(_, mark)| *mark);
    upkeep.into_iter().chain(is_held.then_some("Held"))
}
