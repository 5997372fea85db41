//! `atoll deploy`.

use std::{path::PathBuf, time::Duration};

use atoll_api::{Application, READY};
use atoll_service::{clip, positive_duration};
use kube::{Api, Client};

use super::{
    Answer,
    settings::{ChartSettings, Settings, Written},
    wait::{Waited, until_ready},
};
use crate::{
    connection::{Connection, object_name},
    output::{self, Output, plain},
    upload::Files,
};

#[derive(Debug, clap::Args)]
#[command(override_usage = "atoll deploy <NAME> --filename <PATH>... [OPTIONS]")]
#[command(after_help = "The files replace the Application's sources: an object that they no longer have is pruned. \
                        Whatever else is left out stays as it is.")]
pub(super) struct Deploy {
    /// A file, a folder, a kustomization, a chart, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    chart: ChartSettings,
    #[command(flatten)]
    request: Request,
}

/// All of a deployment but its files.
#[derive(Debug, clap::Args)]
pub(super) struct Request {
    /// The Application's name
    #[arg(value_parser = object_name)]
    pub(super) name: String,
    #[command(flatten)]
    pub(super) settings: Settings,
    /// Wait until it is ready on every chosen cluster
    #[arg(long)]
    pub(super) wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", requires = "wait", value_parser = positive_duration)]
    pub(super) timeout: Duration,
    #[command(flatten)]
    pub(super) output: Output,
}

impl Deploy {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let files = self.request.settings.read(&self.paths, &self.chart).await?;
        self.request.submit(hub.client().await?, files).await
    }
}

impl Request {
    pub(super) async fn submit(self, client: Client, files: Files) -> anyhow::Result<Answer> {
        let (name, applications) = (&self.name, Api::<Application>::default_namespaced(client.clone()));
        let Written { app, change, contents } = self.settings.write(&client, name, files, false).await?;
        let said = format!("application.atoll.dev/{name} {change}: {}\n", contents.join(" and "));
        if self.output.format.is_none() {
            output::print(&said)?;
        }
        if app.spec.suspend {
            eprintln!("warning: {name} is suspended, so nothing is sent until spec.suspend is false");
        }
        if let Some(held) = app.status.as_ref().and_then(|status| status.conditions.get(Application::HELD)) {
            eprintln!(
                "warning: {name} is held, so the change may not reach every cluster until `atoll release`: {}",
                plain(&held.message)
            );
        }
        if app.spec.observe_only {
            eprintln!(
                "note: {name} only observes, until it is deployed with --observe-only=false; `atoll status {name}` has the differences"
            );
        }
        let (answer, app) = if self.wait { self.await_ready(&applications, app).await? } else { (Answer::Yes, app) };
        output::print(&self.output.render(&app, String::new)?)?;
        Ok(answer)
    }

    async fn await_ready(
        &self,
        applications: &Api<Application>,
        app: Application,
    ) -> anyhow::Result<(Answer, Application)> {
        let name = &self.name;
        let tell = |message: &str| eprintln!("  {}", plain(&clip(message, 160)));
        let why_not = match until_ready(
            applications.clone(),
            &app,
            |app| Some(&app.status.as_ref()?.conditions),
            self.timeout,
            tell,
        )
        .await?
        {
            Waited::Ready(app) => {
                let status = app.status.clone().unwrap_or_default();
                let summary = status.conditions.get(READY).map(|ready| plain(&ready.message)).unwrap_or_default();
                if self.output.format.is_none() {
                    output::print(&format!(
                        "{name} is ready at revision {}: {summary}\n",
                        output::or_dash(status.revision)
                    ))?;
                }
                return Ok((Answer::Yes, app));
            }
            Waited::Stalled(why) => format!("{name} is not ready: {why}"),
            Waited::TimedOut(why) => {
                format!("{name} is not ready after {}: {why}", humantime::format_duration(self.timeout))
            }
        };
        eprintln!("{}\nFor each cluster, see `atoll status {name}`.", plain(&why_not));
        Ok((Answer::No, applications.get(name).await?))
    }
}
