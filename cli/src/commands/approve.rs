//! `atoll approve`.

use std::time::Duration;

use anyhow::{Context, bail};
use atoll_api::{Application, Approval, ApprovalSpec, Forecast, InstanceStatus, ObjectRef, PlanSpec, Subject};
use kube::{Api, Client, Resource, ResourceExt, api::PostParams};
use serde::Deserialize;
use serde_json::json;

use super::{
    Answer, lookup,
    plan::show,
    question,
    wait::{Waited, until_ready},
};
use crate::{
    connection::{Connection, whoami},
    kinds::Named,
    output::{self, Output, plain},
};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub(super) struct Approve {
    /// The Application, the instance of a Stack or the managed resource whose change waits
    #[arg(value_name = "[KIND/]NAME", value_parser = Named::parse)]
    subject: Named,
    /// Which change, if several wait
    #[arg(long, ignore_case = true, value_parser = ["Stage", "Removal", "Move", "Failover", "ClusterAhead", "Protect", "Replace", "Create"])]
    gate: Option<String>,
    /// Approve only the change with this digest, as `status.approvals` gives it
    #[arg(long)]
    digest: Option<String>,
    /// Show the change, with its diff if it is an Application's, and approve nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

impl Approve {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let (name, client) = (&self.subject.name, hub.client().await?);
        let (kind, namespace, all) = match self.subject.instance_kind(&client).await? {
            Some(kind) => {
                let instance = self.subject.instance(&client, &kind).await?;
                let namespace = if kind.is_namespaced() { client.default_namespace() } else { hub.home(&client) };
                (
                    ObjectRef::of(&instance).qualified_kind(),
                    namespace,
                    InstanceStatus::deserialize(&instance["status"])?.approvals,
                )
            }
            None => {
                let status = lookup::application(&client, name).await?.status;
                (Application::kind(&()).into_owned(), client.default_namespace(), status.unwrap_or_default().approvals)
            }
        };
        let listed = || {
            all.iter().map(|waiting| format!("\n  {:?}: {}", waiting.gate, plain(&waiting.message))).collect::<String>()
        };
        let meant = all.iter().filter(|waiting| {
            self.gate.as_ref().is_none_or(|gate| gate.eq_ignore_ascii_case(&format!("{:?}", waiting.gate)))
                && self.digest.as_ref().is_none_or(|digest| *digest == waiting.digest)
        });
        let waiting = match meant.collect::<Vec<_>>()[..] {
            [only] => only,
            [] => {
                match all.is_empty() {
                    true => eprintln!("Nothing of {name} waits for an Approval."),
                    false => eprintln!("No such change of {name} waits. These do:{}", listed()),
                }
                return Ok(Answer::No);
            }
            _ => bail!("several changes of {name} wait; say which with --gate:{}", listed()),
        };
        if self.dry_run {
            let is_application = kind == Application::kind(&());
            let plan = if is_application { Some(pending(&client, namespace, name).await?) } else { None };
            let text = || {
                let diff = plan.as_ref().map(|plan| format!("\n{}", show::text(plan))).unwrap_or_default();
                let advice = format!("To approve just this, give --digest {}\n", plain(&waiting.digest));
                format!("{:?}: {}\n{diff}{advice}", waiting.gate, plain(&waiting.message))
            };
            output::print(&self.output.render(&json!({"waiting": waiting, "plan": plan}), text)?)?;
            return Ok(Answer::Yes);
        }
        let (approval, judged) =
            consent(&client, namespace, Subject { kind, name: name.clone() }, &waiting.digest).await?;
        match judged {
            Waited::Ready(used) => {
                let text = || {
                    format!(
                        "approval.atoll.dev/{} lets {name} go on with {}\n",
                        used.name_any(),
                        plain(&waiting.message)
                    )
                };
                output::print(&self.output.render(&used, text)?)?;
                Ok(Answer::Yes)
            }
            Waited::Stalled(why) | Waited::TimedOut(why) => {
                eprintln!("approval.atoll.dev/{approval}: {}", plain(&why));
                Ok(Answer::No)
            }
        }
    }
}

/// All that has yet to happen to an Application, if every gate is passed.
pub(super) async fn pending(client: &Client, namespace: &str, application: &str) -> anyhow::Result<Forecast> {
    let asked = PlanSpec { pending: Some(application.to_owned()), ..PlanSpec::default() };
    let mut forecast = Forecast::default();
    forecast.extend(question::foresee(client, namespace, asked, PATIENCE).await?);
    Ok(forecast)
}

/// Makes an Approval in the user's name. Gives its name, and what the hub made of it.
pub(super) async fn consent(
    client: &Client,
    namespace: &str,
    subject: Subject,
    digest: &str,
) -> anyhow::Result<(String, Waited<Approval>)> {
    let approver = whoami(client).await?.username.context("the API server did not say who you are")?;
    let prefix = format!("{}-", subject.name);
    let mut approval = Approval::new("", ApprovalSpec { subject, digest: digest.to_owned(), approver });
    (approval.metadata.name, approval.metadata.generate_name) = (None, Some(prefix));
    let approvals = Api::<Approval>::namespaced(client.clone(), namespace);
    let approval = approvals.create(&PostParams::default(), &approval).await?;
    let judged = until_ready(approvals, &approval, |approval| approval.status.as_ref(), PATIENCE, |_| {}).await?;
    Ok((approval.name_any(), judged))
}
