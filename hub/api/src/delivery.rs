//! The Delivery kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cluster, ClusterName, Conditions, Content, DeletionPolicy, READY};

/// The hub's decisions. Each is stored here before it is sent.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "atoll.dev",
    version = "v1alpha1",
    kind = "Delivery",
    namespaced,
    shortname = "atolldelivery",
    shortname = "atolldeliveries",
    category = "atoll",
    status = "DeliveryStatus",
    doc = "What up to 500 clusters should hold of one Application, and what they last reported. Only the hub writes it.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Application", type_ = "string", json_path = ".spec.application"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct DeliverySpec {
    /// The Application's name.
    #[schemars(length(max = 63))]
    pub application: String,
    /// While true, none of the decisions is sent.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub suspended: bool,
    /// The revisions that the decisions name.
    #[schemars(length(max = 500))]
    pub revisions: Vec<Content>,
    /// A decision for each cluster. A cluster never moves to another Delivery.
    #[schemars(length(max = 500))]
    pub clusters: Vec<Decision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The cluster's name.
    pub name: ClusterName,
    /// The revision that it should run.
    pub revision: i64,
    /// It is no longer chosen. It keeps the application until there is a removal.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub leaving: bool,
    /// The order to take the application off the cluster. It stays until the agent acknowledges it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    /// Whether the objects are deleted or left running.
    pub policy: DeletionPolicy,
    /// When it was decided. This also tells one removal from the next.
    pub decided_at: MicroTime,
}

/// What the agents last said. Whether they are connected now is on their Clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryStatus {
    #[serde(flatten)]
    pub conditions: Conditions,
    /// One entry for each cluster that has reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500))]
    pub clusters: Vec<Progress>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// The cluster's name.
    pub name: ClusterName,
    /// The revision that it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// A revision that it was sent and did not take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declined: Option<i64>,
    /// How the application stands there.
    pub state: ClusterState,
    /// Why, if it is not ready.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the state or the revision last changed.
    pub since: Time,
    /// The application has been ready there, at some revision.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub arrived: bool,
}

// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ClusterState {
    Failed,
    Unknown,
    Progressing,
    Pending,
    Removing,
    Leaving,
    Ready,
}

/// How an application stands on one cluster now.
#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    pub state: ClusterState,
    pub message: String,
    pub since: Option<Time>,
}

impl Delivery {
    pub const MAX_CLUSTERS: usize = 500;
}

impl Removal {
    pub fn id(&self) -> i64 {
        self.decided_at.0.as_microsecond()
    }
}

impl Decision {
    /// Joins the decision with the cluster's last report, so that old news never poses as current.
    pub fn outlook(&self, progress: Option<&Progress>) -> Outlook {
        let Some(progress) = progress.filter(|progress| self.is_answered_by(progress) || self.leaving) else {
            let message = format!("waiting for the agent to take revision {}", self.revision);
            return match self.removal {
                Some(_) => Outlook { state: ClusterState::Removing, message: String::new(), since: None },
                None if self.leaving => Outlook { state: ClusterState::Leaving, message: LEAVING.into(), since: None },
                None => Outlook { state: ClusterState::Pending, message, since: None },
            };
        };
        let (state, message) = match (&self.removal, progress.state) {
            (Some(_), ClusterState::Removing) => (ClusterState::Removing, progress.message.clone()),
            (Some(_), _) => (ClusterState::Removing, String::new()),
            (None, _) if self.leaving => (ClusterState::Leaving, LEAVING.to_owned()),
            (None, state) => (state, progress.message.clone()),
        };
        Outlook { state, message, since: (state == progress.state).then(|| progress.since.clone()) }
    }

    /// The same, given what the hub knows of the cluster itself.
    pub fn outlook_on(&self, cluster: Option<&Cluster>, progress: Option<&Progress>) -> Outlook {
        let (trouble, since) = match cluster {
            Some(cluster) if cluster.is_ready() => return self.outlook(progress),
            Some(cluster) => {
                let ready = cluster.status.as_ref().and_then(|status| status.conditions.get(READY));
                ("the cluster cannot be reached", ready.map(|ready| ready.last_transition_time.clone()))
            }
            None => ("its Cluster is missing or unreadable", None),
        };
        let seen = match progress.and_then(|progress| progress.revision) {
            Some(revision) => format!("last seen at revision {revision}"),
            None => "never seen with the application".to_owned(),
        };
        let waiting = if self.removal.is_some() { "; its removal waits" } else { "" };
        Outlook { state: ClusterState::Unknown, message: format!("{trouble}; {seen}{waiting}"), since }
    }

    fn is_answered_by(&self, progress: &Progress) -> bool {
        progress.state != ClusterState::Removing && progress.declined.or(progress.revision) == Some(self.revision)
    }
}

const LEAVING: &str = "no longer chosen; kept until the chosen clusters can take over";
