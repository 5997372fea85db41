//! The Approval kind.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Conditions;

/// What is consented to. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "atoll.dev",
    version = "v1alpha1",
    kind = "Approval",
    namespaced,
    shortname = "atollapproval",
    shortname = "atollapprovals",
    category = "atoll",
    status = "Conditions",
    doc = "Consent to one waiting change. It is used at most once.",
    printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Subject", type_ = "string", json_path = ".spec.subject.name"),
    printcolumn(name = "Approver", type_ = "string", json_path = ".spec.approver"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message")
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("an Approval cannot be changed; make another"))]
pub struct ApprovalSpec {
    /// The object of this namespace whose change waits.
    pub subject: Subject,
    /// The change, as the subject's `status.approvals` names it.
    #[schemars(length(max = 71), pattern(r"^sha256:[0-9a-f]{64}$"))]
    pub digest: String,
    /// The user who makes the Approval, as `kubectl auth whoami` gives the name.
    #[schemars(length(min = 1, max = 1024))]
    pub approver: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    /// Application; or the kind of an instance or a managed resource, with its group, such as Database.db.example.com.
    #[schemars(length(min = 1, max = 317))]
    pub kind: String,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// A change that waits for an Approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    /// What stops it.
    pub gate: GateKind,
    /// What an Approval must name.
    pub digest: String,
    /// What would then happen.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GateKind {
    Stage,
    Removal,
    Move,
    Failover,
    ClusterAhead,
    Protect,
    Replace,
    Create,
}

impl Waiting {
    /// For an instance or a managed resource.
    pub fn verdict(&self, subject: &crate::ObjectRef) -> crate::Verdict {
        let namespace = if subject.namespace.is_empty() { String::new() } else { format!(" -n {}", subject.namespace) };
        let command = format!("atoll approve {}/{}{namespace}", subject.qualified_kind().to_lowercase(), subject.name);
        crate::Standing::Stalled.because("AwaitingApproval", format!("{} waits for `{command}`", self.message))
    }

    /// Whether a message is that of [`Self::verdict`], or passes it on, as an instance does for its parts.
    pub fn is_told_in(message: &str) -> bool {
        message.contains(" waits for `atoll approve ")
    }
}

impl GateKind {
    /// What the Approval that was used says.
    pub fn passed(self) -> crate::Verdict {
        crate::Standing::Ready.because("Used", format!("the {self:?} gate has passed"))
    }
}

impl Approval {
    pub fn judged(&self, verdict: &crate::Verdict, now: k8s_openapi::jiff::Timestamp) -> Self {
        let mut judged = self.clone();
        judged.status.get_or_insert_default().judge(self.metadata.generation, verdict, now);
        judged
    }

    /// Whether it has yet to be judged. That happens once, so one that came at the wrong time never counts at a later one.
    pub fn is_open(&self) -> bool {
        self.status.as_ref().is_none_or(|status| status.get(crate::READY).is_none())
    }
}
