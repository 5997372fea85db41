//! `atoll explain`.

use std::time::Duration;

use anyhow::{Context, ensure};
use atoll_api::{ClusterName, Explain, Explanation, Plan, PlanSpec};
use kube::Api;

use super::{Answer, question};
use crate::{
    connection::{Connection, object_name},
    output::{self, Output, or_dash, plain},
};

#[derive(Debug, clap::Args)]
pub(super) struct ExplainCommand {
    /// The Application's name
    #[arg(value_parser = object_name)]
    name: String,
    /// Explain this cluster alone
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    #[command(flatten)]
    output: Output,
}

impl ExplainCommand {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let whole = ask(&Api::default_namespaced(hub.client().await?), &self.name, self.cluster.as_ref()).await?;
        if let Some(cluster) = &self.cluster {
            ensure!(!whole.clusters.is_empty(), "there is no Cluster {cluster}; `atoll clusters` lists them");
        }
        let text = || {
            let mut rows: Vec<_> = whole.clusters.iter().collect();
            rows.sort_by_key(|row| !row.chosen);
            let rows = rows.into_iter().map(|row| {
                [
                    row.name.to_string(),
                    if row.chosen { "yes" } else { "no" }.to_owned(),
                    or_dash(row.replicas),
                    row.rule.clone(),
                    row.reason.clone(),
                ]
            });
            format!(
                "{}: {}\n\n{}",
                self.name,
                plain(&whole.message),
                output::table(["CLUSTER", "CHOSEN", "REPLICAS", "RULE", "REASON"], rows)
            )
        };
        output::print(&self.output.render(&whole, text)?)?;
        Ok(Answer::Yes)
    }
}

/// Every page of the hub's answer.
pub(super) async fn ask(
    plans: &Api<Plan>,
    application: &str,
    cluster: Option<&ClusterName>,
) -> anyhow::Result<Explanation> {
    let mut whole = Explanation { more: true, ..Explanation::default() };
    while whole.more {
        let after = whole.clusters.last().map(|last| last.name.clone());
        let explain = Some(Explain { application: application.to_owned(), cluster: cluster.cloned(), after });
        let answer = question::ask(plans, PlanSpec { explain, ..PlanSpec::default() }, Duration::from_secs(30)).await?;
        let page = answer.explain.context("the hub gave no answer")?;
        whole = Explanation { clusters: [whole.clusters, page.clusters].concat(), ..page };
    }
    Ok(whole)
}
