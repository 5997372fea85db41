//! Finding the hub's API server, as kubectl would.

use std::{path::PathBuf, sync::Once};

use anyhow::Context;
use atoll_api::{HUB_LEASE, HUB_NAMESPACE};
use k8s_openapi::{
    api::{
        authentication::v1::{SelfSubjectReview, UserInfo},
        coordination::v1::Lease,
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connection {
    /// The management cluster's kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace on the hub [default: that of the context]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = object_name)]
    namespace: Option<String>,
}

impl Connection {
    /// A client whose default namespace is the one asked for.
    pub(crate) async fn client(&self) -> anyhow::Result<Client> {
        let mut config = self.config().await.context("cannot find the hub; pass --kubeconfig, or set KUBECONFIG")?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        let server = config.cluster_url.clone();
        let client = atoll_service::connect(config)?;
        let (served, ()) = tokio::join!(client.list_api_group_resources("atoll.dev/v1alpha1"), warn_if_away(&client));
        let served = atoll_service::tolerate(served, |status| status.code == 404);
        served.with_context(|| format!("cannot reach the API server at {server}"))?.with_context(|| {
            format!("Atoll is not installed in the cluster at {server}; is this the hub's kubeconfig, and has the hub been installed?")
        })?;
        Ok(client)
    }

    /// A client that acts in a group: by impersonation, unless the user is in it.
    pub(crate) async fn client_in(&self, group: &str) -> anyhow::Result<Client> {
        let (mut config, user) = (self.config().await?, whoami(&self.client().await?).await?);
        if !user.groups.iter().flatten().any(|own| own == group) {
            (config.auth_info.impersonate, config.auth_info.impersonate_groups) =
                (user.username, Some(vec![group.to_owned()]));
        }
        Ok(atoll_service::connect(config)?)
    }

    pub(crate) fn within(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self.clone() }
    }

    pub(crate) fn names_namespace(&self) -> bool {
        self.namespace.is_some()
    }

    /// The hub's namespace, for a command about something that has none: the usual one, unless one is named.
    pub(crate) fn home<'a>(&self, client: &'a Client) -> &'a str {
        if self.names_namespace() { client.default_namespace() } else { HUB_NAMESPACE }
    }

    /// Whether any of these flags was given.
    pub(crate) fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some() || self.namespace.is_some()
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(match &self.kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None => match Config::from_kubeconfig(&options).await {
                Err(error) if self.context.is_none() => Config::incluster().map_err(|_| error)?,
                config => config?,
            },
        })
    }
}

/// Who the API server takes the user for.
pub(crate) async fn whoami(client: &Client) -> kube::Result<UserInfo> {
    let review = Api::all(client.clone()).create(&Default::default(), &SelfSubjectReview::default()).await?;
    Ok(review.status.and_then(|status| status.user_info).unwrap_or_default())
}

/// Statuses stay as they are while no hub runs. Whoever may not read the Lease, in the usual namespace, is not told.
async fn warn_if_away(client: &Client) {
    static WARNING: Once = Once::new();
    let lease = Api::<Lease>::namespaced(client.clone(), HUB_NAMESPACE).get(HUB_LEASE).await;
    let Some(lease) = lease.ok().and_then(|lease| lease.spec) else { return };
    let Some(MicroTime(renewed)) = lease.renew_time else { return };
    // Twice its duration, since this is another machine's clock.
    let limit = 2 * i64::from(lease.lease_duration_seconds.unwrap_or_default());
    if lease.holder_identity.is_none() || Timestamp::now().duration_since(renewed).as_secs() > limit {
        let age = crate::output::age(renewed);
        WARNING.call_once(|| {
            eprintln!("warning: no hub has been running for {age}; statuses are that old, and changes wait for it")
        });
    }
}

/// Checks a name before it becomes part of a URL.
pub(crate) fn object_name(text: &str) -> Result<String, &'static str> {
    let valid = text.len() <= 253 && text.split('.').all(|label| label.parse::<atoll_api::ClusterName>().is_ok());
    valid.then(|| text.to_owned()).ok_or(
        "use lower-case letters, digits, '-' and '.', at most 63 between dots, with a letter or digit at each end",
    )
}
