//! The JoinToken controller: it issues each token's Secret, and says whether the token can still be used.

use std::{sync::Arc, time::Duration};

use atoll_api::{JoinToken, JoinTokenStatus, SecretRef, Standing, Verdict, whole_seconds};
use atoll_service::{counted, describe, tolerate};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt, api::DeleteParams, core::Status};

use crate::{
    cache::Key,
    charter::SERVICE,
    controller::{self, Outcome},
    hub::Hub,
    installation,
    invitation::{self, Invitation},
    status,
};

const INSTALL_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// How long a token that `atoll join` made is kept after it expires, so that a late agent is told why it is refused.
const LINGER: Duration = Duration::from_secs(24 * 3600);

pub(crate) async fn reconcile(hub: Arc<Hub>, token: Arc<JoinToken>) -> Outcome {
    let name = token.name_any();
    if token.metadata.deletion_timestamp.is_some() {
        let deleted =
            invitation::secrets(&hub).delete(&invitation::secret_of(&hub, &name).name, &DeleteParams::default()).await;
        tolerate(deleted, Status::is_not_found)?;
        controller::remove_finalizer(&hub, &hub.tokens, &token).await?;
        return Ok(None);
    }
    if hub.invitations.health().is_err() || (token.spec.install.is_some() && hub.clusters.loaded().is_err()) {
        return Ok(None);
    }
    let token = controller::add_finalizer(&hub, &hub.tokens, token).await?;
    let now = Timestamp::now();
    let mut next = token.status.clone().unwrap_or_default();
    let (verdict, again) = judge(&hub, &token, &mut next, now).await?;
    next.conditions.judge(token.metadata.generation, &verdict, now);
    status::write(&hub, &hub.tokens, &token, token.status.as_ref(), &next).await?;

    let lingered = next
        .expires_at
        .is_some_and(|expiry| now.duration_since(expiry.0).try_into().is_ok_and(|past: Duration| past >= LINGER));
    if lingered && token.metadata.generate_name.is_some() {
        Api::<JoinToken>::all(hub.client.clone()).delete(&name, &DeleteParams::default()).await?;
    }
    Ok(Some(again))
}

async fn judge(
    hub: &Hub,
    token: &JoinToken,
    status: &mut JoinTokenStatus,
    now: Timestamp,
) -> anyhow::Result<(Verdict, Duration)> {
    let name = token.name_any();
    let mut found = Invitation::find(hub, &name);
    let unissued_expiry = invitation::expiry(token.creation_timestamp().map_or(now, |time| time.0), token);
    let expiry = found.as_ref().map_or(unissued_expiry, |invitation| invitation.expiry(token));
    let uses = found.as_ref().map(|invitation| invitation.uses).or(status.uses).unwrap_or(0);
    // Making a cluster can take longer than a token lasts, so the time runs from the installation.
    let is_early = token.spec.install.is_some() && uses == 0 && found.as_ref().is_none_or(|found| !found.is_installed);
    let left = if is_early { Some(LINGER) } else { Duration::try_from(expiry.duration_since(now)).ok() };
    (status.uses, status.expires_at) = (Some(uses), (!is_early).then(|| whole_seconds(expiry)));
    let has_joined = |cluster: Arc<atoll_api::Cluster>| cluster.agent_key().is_some() && !cluster.is_revoked();
    let is_in =
        || uses > 0 || hub.clusters.get(&Key::global(&token.spec.names)).and_then(Result::ok).is_some_and(has_joined);
    if token.spec.install.is_some() && is_in() {
        if is_early {
            let message = format!(
                "a cluster named {} has joined already; choose another name, or delete that Cluster if it is gone",
                token.spec.names
            );
            return Ok((Standing::Stalled.because("NameTaken", message), INSTALL_AGAIN_AFTER));
        }
        return Ok((Standing::Ready.because("Joined", format!("{} has joined", token.spec.names)), LINGER));
    }
    if uses >= token.spec.max_uses {
        let verdict = Standing::Idle.because("Spent", format!("{} joined with it", counted(uses as usize, "cluster")));
        return Ok((verdict, LINGER));
    }
    let Some(left) = left else {
        return Ok((Standing::Idle.because("Expired", "its time has run out; make another with `atoll join`"), LINGER));
    };
    if let Err(flaw) = token.spec.cluster.check() {
        return Ok((Standing::Stalled.because("InvalidToken", flaw.to_string()), left));
    }
    let addresses = hub.charter().addresses().to_vec();
    if addresses.is_empty() {
        let message = format!(
            "agents would not know where to dial: the Service {}/{SERVICE} has no load balancer address, and the hub was not given --gateway-addresses",
            hub.settings.namespace
        );
        return Ok((Standing::Stalled.because("NoGatewayAddress", message), left.min(Duration::from_secs(2))));
    }
    match &found {
        Some(invitation) => invitation.refresh(hub, &name, &addresses).await?,
        None => {
            Invitation::issue(hub, &name, &addresses, uses).await?;
            found = Invitation::find(hub, &name);
            status.expires_at =
                (!is_early).then(|| whole_seconds(found.map_or(expiry, |invitation| invitation.expiry(token))));
        }
    }
    let secret = invitation::secret_of(hub, &name);
    let message = format!("the token is in the Secret {secret}");
    status.secret_ref = Some(SecretRef { namespace: secret.namespace, name: secret.name });
    if let Some((install, invitation)) = token.spec.install.as_ref().zip(Invitation::find(hub, &name)) {
        if !invitation.is_installed {
            if let Err(error) = installation::install(hub, &invitation, &install.kubeconfig_secret_ref).await {
                let message = format!("the agent cannot be installed yet: {}", describe(&*error));
                return Ok((Standing::Reconciling.because("InstallFailed", message), left.min(INSTALL_AGAIN_AFTER)));
            }
            invitation.note_installed(hub).await?;
        }
        return Ok((Standing::Reconciling.because("Installed", "the agent is installed, and has yet to join"), left));
    }
    Ok((Standing::Ready.because("Issued", message), left.min(Duration::from_secs(300))))
}
