//! The commands, one to a file.

mod abandon;
mod approve;
mod backup;
mod catalog;
mod clusters;
mod credentials;
mod demo;
mod deploy;
mod explain;
mod history;
mod hold;
mod inspect;
mod join;
mod lookup;
mod pkg;
mod plan;
mod question;
mod render;
mod retry;
mod sandbox;
mod schedule;
mod settings;
mod status;
mod test;
mod trace;
mod ui;
mod unclaimed;
mod upkeep;
mod wait;

use std::{io, process::ExitCode};

use anyhow::ensure;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{connection::Connection, output};

/// Place applications on Kubernetes clusters by region and zone.
///
/// The exit status is 0 for yes, 1 for no (such as an application that did not become ready) and 2 for an error.
#[derive(Debug, Parser)]
#[command(name = "atoll", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Start a sandbox, deploy an example, and show where it landed
    Demo(demo::Demo),
    /// Run a hub and clusters on this machine, with no Docker and no root
    Sandbox(sandbox::SandboxCommand),
    /// Serve the dashboard on this machine, with your own rights
    Ui(ui::Ui),
    /// Make a one-time join token, and print the agent's manifests
    Join(join::Join),
    /// List the fleet
    Clusters(clusters::Clusters),
    /// Keep new applications and replicas off a cluster
    Cordon(upkeep::Target),
    /// Undo cordon and drain
    Uncordon(upkeep::Target),
    /// Move applications off a cluster, each once its replacement is healthy
    Drain(upkeep::Drain),
    /// Shut a cluster's key out, and cut its stream
    Revoke(credentials::Revoke),
    /// Let a cluster whose certificate has expired have a new one
    Readmit(credentials::Readmit),
    /// Stop waiting for a cluster that is gone for good
    Abandon(abandon::Abandon),
    /// List what agents hold and the hub does not know, or remove it
    Unclaimed(unclaimed::Unclaimed),
    /// Show what a change would do on every cluster, without making it
    Plan(plan::PlanCommand),
    /// Make or update an Application from local files
    Deploy(deploy::Deploy),
    /// Show how an Application stands on each cluster
    Status(status::Status),
    /// Say why each cluster was or was not chosen for an Application
    Explain(explain::ExplainCommand),
    /// Show an Application's objects, pods, Events and logs on one cluster
    Inspect(inspect::InspectCommand),
    /// Draw all that an instance or an Application stands for, down to each cluster
    Trace(trace::Trace),
    /// List the APIs on offer, with their fields and their instances
    Catalog(catalog::CatalogCommand),
    /// Let a waiting change go on
    Approve(approve::Approve),
    /// List an Application's revisions
    History(history::History),
    /// Pin an Application to an earlier revision, until `atoll release`
    Rollback(hold::Rollback),
    /// Try a failed rollout again, or the clusters where replicas were unschedulable
    Retry(retry::Retry),
    /// Freeze an Application or a cluster, or move an Application off some clusters
    Hold(hold::HoldCommand),
    /// End a hold or a rollback
    Release(hold::Release),
    /// Work out placements from files, with no hub
    Schedule(schedule::Schedule),
    /// Print the objects that one cluster would get, or that an instance stands for, from files, with no hub
    Render(render::Render),
    /// Run test cases for Stacks and placements, with no hub
    Test(test::Test),
    /// Build, push and inspect packages
    Pkg(pkg::Pkg),
    /// Write all of the hub's state to an encrypted file
    Backup(backup::Backup),
    /// Put back what is missing of a backup
    Restore(backup::Restore),
    /// Print a completion script for a shell
    Completion { shell: clap_complete::Shell },
}

/// What a command that did not fail has to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Answer {
    Yes,
    No,
}

impl Cli {
    pub(crate) fn run(self) -> ExitCode {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(self.dispatch())) {
            Ok(Answer::Yes) => ExitCode::SUCCESS,
            Ok(Answer::No) => ExitCode::from(1),
            Err(error)
                if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
            {
                ExitCode::from(2)
            }
            Err(error) => {
                eprintln!("error: {}", atoll_service::describe(&*error));
                ExitCode::from(2)
            }
        }
    }

    async fn dispatch(self) -> anyhow::Result<Answer> {
        let hub = &self.connection;
        let is_local = matches!(
            self.command,
            Command::Demo(_)
                | Command::Sandbox(_)
                | Command::Schedule(_)
                | Command::Render(_)
                | Command::Test(_)
                | Command::Pkg(_)
                | Command::Completion { .. }
        );
        ensure!(
            !(is_local && hub.is_given()),
            "this command uses no hub of yours; leave out --kubeconfig, --context and --namespace"
        );
        match self.command {
            Command::Demo(demo) => demo.run().await,
            Command::Sandbox(sandbox) => sandbox.run().await,
            Command::Ui(ui) => ui.run(hub).await,
            Command::Join(join) => join.run(hub).await,
            Command::Clusters(clusters) => clusters.run(hub).await,
            Command::Deploy(deploy) => deploy.run(hub).await,
            Command::Cordon(target) => target.cordon(hub).await,
            Command::Uncordon(target) => target.uncordon(hub).await,
            Command::Drain(drain) => drain.run(hub).await,
            Command::Revoke(revoke) => revoke.run(hub).await,
            Command::Readmit(readmit) => readmit.run(hub).await,
            Command::Backup(backup) => backup.run(hub).await,
            Command::Restore(restore) => restore.run(hub).await,
            Command::Explain(explain) => explain.run(hub).await,
            Command::Inspect(inspect) => inspect.run(hub).await,
            Command::Abandon(abandon) => abandon.run(hub).await,
            Command::Unclaimed(unclaimed) => unclaimed.run(hub).await,
            Command::Plan(plan) => plan.run(hub).await,
            Command::Approve(approve) => approve.run(hub).await,
            Command::History(history) => history.run(hub).await,
            Command::Rollback(rollback) => rollback.run(hub).await,
            Command::Retry(retry) => retry.run(hub).await,
            Command::Hold(hold) => hold.run(hub).await,
            Command::Release(release) => release.run(hub).await,
            Command::Schedule(schedule) => schedule.run(),
            Command::Render(render) => render.run().await,
            Command::Test(test) => test.run(),
            Command::Pkg(pkg) => pkg.run().await,
            Command::Trace(trace) => trace.run(hub).await,
            Command::Catalog(catalog) => catalog.run(hub).await,
            Command::Status(status) => status.run(hub).await,
            Command::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "atoll", &mut script);
                output::print(str::from_utf8(&script)?)?;
                Ok(Answer::Yes)
            }
        }
    }
}
