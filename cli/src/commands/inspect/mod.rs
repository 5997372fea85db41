//! `atoll inspect`.

pub(super) mod text;

use std::time::Duration;

use age::pq::Identity;
use anyhow::Context;
use atoll_api::{ClusterName, Inspect, LogsOf, PlanSpec};
use atoll_apply::inspection::Findings;
use atoll_service::Key;
use kube::{Api, Client};
use serde::Serialize;

use super::{Answer, question};
use crate::{
    connection::{Connection, object_name},
    output::{self, Output},
};

/// Longer than the hub waits for the agent, so that its reason is the one seen.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  atoll inspect shop --cluster fra-1\n  \
    atoll inspect shop --cluster fra-1 --previous --pod web    # why they crashed\n  \
    atoll inspect shop --cluster fra-1 -o yaml                 # with whole objects")]
pub(super) struct InspectCommand {
    /// The Application's name
    #[arg(value_parser = object_name)]
    name: String,
    /// The cluster to look into; `atoll status` lists the Application's
    #[arg(long, value_name = "NAME")]
    cluster: ClusterName,
    /// Also show the end of each container's log
    #[arg(long)]
    logs: bool,
    /// Show the logs of each container's previous run instead, as after a crash
    #[arg(long)]
    previous: bool,
    /// Show only the pods whose names begin so
    #[arg(long, value_name = "NAME", value_parser = pod_name)]
    pod: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// What to look at.
#[derive(Clone, Debug)]
pub(super) struct View {
    pub(super) app: Key,
    pub(super) cluster: ClusterName,
    pub(super) logs: Option<LogsOf>,
    pub(super) pod: Option<String>,
}

#[derive(Serialize)]
struct Printed<'a> {
    namespace: &'a str,
    name: &'a str,
    cluster: &'a ClusterName,
    #[serde(flatten)]
    findings: &'a Findings,
}

impl InspectCommand {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let client = hub.client().await?;
        let logs = self.previous.then_some(LogsOf::Previous).or(self.logs.then_some(LogsOf::Current));
        let view =
            View { app: Key::new(client.default_namespace(), self.name), cluster: self.cluster, logs, pod: self.pod };
        let findings = &view.ask(&client).await?;
        let printed =
            Printed { namespace: &view.app.namespace, name: &view.app.name, cluster: &view.cluster, findings };
        output::print(&self.output.render(&printed, || text::whole(&view, findings))?)?;
        Ok(Answer::Yes)
    }
}

impl View {
    /// The answer is encrypted to a key that is made for this one question, and is never stored.
    pub(super) async fn ask(&self, client: &Client) -> anyhow::Result<Findings> {
        let (key, Self { app, cluster, logs, pod }) = (Identity::generate(), self.clone());
        let inspect =
            Some(Inspect { application: app.name, cluster, logs, pod, recipient: key.to_public().to_string() });
        let plans = Api::namespaced(client.clone(), &app.namespace);
        let answer = question::ask(&plans, PlanSpec { inspect, ..PlanSpec::default() }, PATIENCE).await?;
        let sealed = answer.inspect.context("the hub gave no answer; upgrade it")?;
        let packed = age::decrypt(&key, &sealed.0).context("the hub's answer is damaged; try again")?;
        serde_json::from_slice(&zstd::decode_all(&packed[..])?)
            .context("the hub's answer cannot be read; upgrade atoll")
    }
}

/// Checks the beginning of a pod's name.
pub(super) fn pod_name(text: &str) -> Result<String, &'static str> {
    let is_valid = (1..=253).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    is_valid.then(|| text.to_owned()).ok_or("give a pod's name or its beginning, with no namespace and no '*'")
}
