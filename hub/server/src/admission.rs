//! Judging a cluster that asks to join.

use atoll_api::{Cluster, ClusterName, ClusterSpec, JoinToken};
use atoll_gateway::{Applicant, Refusal};
use atoll_proto::wire::Topology;
use atoll_service::describe;
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::events::EventType,
};
use serde_json::json;
use wildmatch::WildMatch;

use crate::{cache::Key, hub::Hub, invitation::Invitation, status};

/// The use is spent before the Cluster is written, so a crash between the two cannot leave a token with a use too many.
/// The same key may then come again without spending another.
pub(crate) async fn admit(hub: &Hub, applicant: Applicant) -> Result<ClusterName, Refusal> {
    let caches = hub.tokens.health().and(hub.invitations.health()).and(hub.clusters.health());
    caches.map_err(|trouble| Refusal::Unavailable(trouble.to_string()))?;
    let unavailable =
        |error: kube::Error| Refusal::Unavailable(format!("the hub cannot record the join: {}", describe(&error)));
    let _turn = hub.admitting.lock().await;

    let token = hub.tokens.get(&Key::global(&applicant.token_name)).and_then(Result::ok);
    let token = token.filter(|token| token.metadata.deletion_timestamp.is_none());
    let invitation =
        Invitation::find(hub, &applicant.token_name).filter(|found| found.is_opened_by(&applicant.token_secret));
    let (token, invitation) =
        token.zip(invitation).ok_or_else(|| deny("the join token is wrong, or has been deleted"))?;

    let name = chosen_name(&token, applicant.name.as_deref())?;
    let key = applicant.key.to_string();
    let declared = hub.clusters.get(&Key::global(name.as_str())).transpose();
    let declared = declared.map_err(|_| Refusal::Unavailable(format!("the hub cannot read the Cluster {name}")))?;
    let joined_key = declared.as_ref().and_then(|cluster| cluster.agent_key());
    if joined_key == Some(&key) {
        return Ok(name);
    }
    let paid = invitation.last_key == Some(applicant.key);
    if !paid && invitation.uses >= token.spec.max_uses {
        return Err(deny("the join token is spent"));
    }
    if Timestamp::now() >= invitation.expiry(&token) {
        return Err(deny(&format!("the join token expired at {:.0}", invitation.expiry(&token))));
    }
    if joined_key.is_some() {
        return Err(Refusal::Denied(format!(
            "another cluster has joined as {name}; choose another name, or if that one is gone, run `kubectl annotate atollcluster {name} {}-`",
            Cluster::KEY_ANNOTATION
        )));
    }
    if let Some(twin) = hub.clusters.all().into_iter().flatten().find(|cluster| cluster.agent_key() == Some(&key)) {
        return Err(Refusal::Denied(format!("this cluster has already joined as {}", twin.name_any())));
    }
    if !paid {
        invitation.spend(hub, applicant.key).await.map_err(unavailable)?;
    }

    let clusters = Api::<Cluster>::all(hub.client.clone());
    let written = match declared {
        Some(declared) => {
            let patch = json!({"metadata": {"resourceVersion": declared.resource_version(), "annotations": {Cluster::KEY_ANNOTATION: key}}});
            clusters.patch(name.as_str(), &PatchParams::default(), &Patch::Merge(patch)).await
        }
        None => {
            let mut cluster =
                Cluster::new(name.as_str(), filled_in(token.spec.cluster.spec.clone(), applicant.topology));
            cluster.metadata.labels = Some(token.spec.cluster.labels.clone());
            cluster.annotations_mut().insert(Cluster::KEY_ANNOTATION.to_owned(), key);
            clusters.create(&PostParams::default(), &cluster).await
        }
    };
    let cluster = hub.clusters.note(written.map_err(unavailable)?);
    status::announce(
        hub,
        cluster.object_ref(&()),
        EventType::Normal,
        "Joined",
        &format!("joined with the token {}", token.name_any()),
    );
    Ok(name)
}

fn deny(why: &str) -> Refusal {
    Refusal::Denied(format!("{why}; make another with `atoll join`"))
}

fn chosen_name(token: &JoinToken, asked: Option<&str>) -> Result<ClusterName, Refusal> {
    let names = &token.spec.names;
    let name = asked.or((!names.contains('*')).then_some(names)).ok_or_else(|| {
        Refusal::Denied(format!(
            "the join token is for clusters named {names}; give the agent its name in ATOLL_CLUSTER_NAME"
        ))
    })?;
    let name: ClusterName =
        atoll_service::clip(name, 100).parse().map_err(|error| Refusal::Denied(format!("{error}")))?;
    if WildMatch::new(names).matches(name.as_str()) {
        Ok(name)
    } else {
        Err(Refusal::Denied(format!("the join token is for clusters named {names}, not {name}")))
    }
}

fn filled_in(said: ClusterSpec, nodes: Topology) -> ClusterSpec {
    let known = |text: String| Some(text).filter(|text| !text.is_empty());
    ClusterSpec {
        provider: said.provider.or(known(nodes.provider)),
        region: said.region.or(known(nodes.region)),
        zones: if said.zones.is_empty() { nodes.zones } else { said.zones },
        ..said
    }
}
