//! `atoll abandon`: giving up on what the hub waits for in vain.

use std::time::Duration;

use anyhow::{Context, ensure};
use atoll_api::{Application, Cluster, ClusterName, Delivery};
use atoll_service::tolerate;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
    core::Status,
};
use serde::Serialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Answer, lookup};
use crate::{
    connection::{Connection, object_name},
    output::{self, Output, or_dash},
};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Nothing is deleted on the cluster. If it ever joins again, what it runs is listed by `atoll unclaimed`."
)]
pub(super) struct Abandon {
    /// The cluster that is gone for good. Its Cluster is deleted, and no application waits for it any more
    cluster: ClusterName,
    /// Only stop waiting for this Application's removal from it, as when a finalizer never ends
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    application: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Leftover {
    namespace: String,
    name: String,
    /// The one that the cluster last said that it had.
    revision: Option<i64>,
    message: String,
}

impl Abandon {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let (cluster, client) = (&self.cluster, hub.client().await?);
        let left = self.leftovers(&client).await?;
        match &self.application {
            Some(name) => {
                ensure!(!left.is_empty(), "{name} has no removal from {cluster} that waits; see `atoll status {name}`")
            }
            None => {
                let clusters = Api::<Cluster>::all(client.clone());
                let record = clusters.get_opt(cluster.as_str()).await?;
                ensure!(
                    record.is_some() || !left.is_empty(),
                    "there is no Cluster {cluster}, and nothing waits for it"
                );
                ensure!(
                    record.is_none_or(|record| !record.is_connected()),
                    "{cluster} is connected, so it is not gone; if it has only just stopped, wait until it is Unreachable; to empty it, run `atoll drain {cluster}`; to cut its agent off, run `atoll revoke {cluster}`"
                );
                tolerate(clusters.delete(cluster.as_str(), &DeleteParams::default()).await, Status::is_not_found)?;
            }
        }
        let finishing = async {
            loop {
                let waiting = self.leftovers(&client).await?;
                if waiting.is_empty() {
                    return anyhow::Ok(());
                }
                for leftover in &waiting {
                    self.mark(&client, leftover).await?;
                }
                sleep(Duration::from_millis(500)).await;
            }
        };
        timeout(PATIENCE, finishing).await.context("the hub has not yet acted on it; it will once it runs")??;
        let rows = left
            .iter()
            .map(|left| [format!("{}/{}", left.namespace, left.name), or_dash(left.revision), left.message.clone()]);
        let what = match &self.application {
            Some(name) => format!("the removal of {name} from {cluster}"),
            None => cluster.to_string(),
        };
        let text = || match left.is_empty() {
            true => format!("{cluster} is abandoned; it had no application\n"),
            false => format!(
                "{what} is abandoned, with these left there:\n\n{}",
                output::table(["APPLICATION", "REVISION", "LAST SAID"], rows)
            ),
        };
        output::print(&self.output.render(&json!({"cluster": cluster, "leftovers": left}), text)?)?;
        Ok(Answer::Yes)
    }

    async fn leftovers(&self, client: &Client) -> anyhow::Result<Vec<Leftover>> {
        let deliveries = match &self.application {
            Some(name) => lookup::deliveries(client, name).await?,
            None => Api::<Delivery>::all(client.clone()).list(&ListParams::default()).await?.items,
        };
        let leftover = |delivery: &Delivery| {
            let decision = delivery.spec.clusters.iter().find(|decision| decision.name == self.cluster)?;
            let said =
                delivery.status.iter().flat_map(|status| &status.clusters).find(|said| said.name == self.cluster);
            (self.application.is_none() || decision.removal.is_some()).then(|| Leftover {
                namespace: delivery.namespace().unwrap_or_default(),
                name: delivery.spec.application.clone(),
                revision: said.and_then(|said| said.revision),
                message: said.map(|said| said.message.clone()).unwrap_or_default(),
            })
        };
        Ok(deliveries.iter().filter_map(leftover).collect())
    }

    /// Adds the cluster to the Application's annotation, unless it is there.
    async fn mark(&self, client: &Client, Leftover { namespace, name, .. }: &Leftover) -> anyhow::Result<()> {
        let applications = Api::<Application>::namespaced(client.clone(), namespace);
        let Some(app) = applications.get_metadata_opt(name).await? else { return Ok(()) };
        let mut named: Vec<_> =
            app.annotations().get(Application::ABANDON_ANNOTATION).iter().flat_map(|all| all.split(',')).collect();
        if !named.contains(&self.cluster.as_str()) {
            named.push(self.cluster.as_str());
            let patch = json!({"metadata": {"resourceVersion": app.resource_version(), "annotations": {Application::ABANDON_ANNOTATION: named.join(",")}}});
            let patched = applications.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch)).await;
            tolerate(patched, |status| status.is_conflict() || status.is_not_found())?;
        }
        Ok(())
    }
}
