//! The PlacementPolicy controller: it says whether a policy is valid, and how many clusters it matches.

use std::sync::Arc;

use atoll_api::{PlacementPolicy, Standing};
use atoll_scheduler::Rules;
use atoll_service::counted;
use k8s_openapi::jiff::Timestamp;

use crate::{controller::Outcome, hub::Hub, status};

pub(crate) async fn reconcile(hub: Arc<Hub>, policy: Arc<PlacementPolicy>) -> Outcome {
    if hub.clusters.health().is_err() {
        return Ok(None);
    }
    let matches = Rules::check(&policy.spec, "spec").and_then(|rules| {
        hub.clusters
            .all()
            .iter()
            .flatten()
            .map(|cluster| rules.matches(cluster).map(usize::from))
            .sum::<Result<usize, _>>()
    });
    let mut next = policy.status.clone().unwrap_or_default();
    next.matches = matches.as_ref().ok().and_then(|count| (*count).try_into().ok());
    let verdict = match matches {
        Ok(count) => Standing::Ready.because("Valid", format!("matches {}", counted(count, "cluster"))),
        Err(flaw) => Standing::Stalled.because("InvalidPolicy", flaw.to_string()),
    };
    next.conditions.judge(policy.metadata.generation, &verdict, Timestamp::now());
    status::write(&hub, &hub.policies, &policy, policy.status.as_ref(), &next).await?;
    Ok(None)
}
