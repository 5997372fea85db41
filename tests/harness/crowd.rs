//! Many simulated clusters, and many applications.

use std::time::Duration;

use atoll_agent::link::Invitation;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Fleet, Lookout, Profile, SimulatedAgent, condition, within};

/// What the manifests that `atoll join` prints leave for the agent.
fn invitation_in(manifests: &str) -> Invitation {
    let secret = atoll_render::read("agent.yaml", manifests.as_bytes()).unwrap().manifests.pop().unwrap().value;
    let text = |key: &str| secret["stringData"][key].as_str().unwrap().to_owned();
    Invitation { token: text("token"), addresses: vec![text("hub")] }
}

impl Fleet {
    /// Runs `atoll join`.
    pub(crate) fn invite(&self, words: &str) -> Invitation {
        invitation_in(&self.atoll(&format!("join {words}")).ok())
    }

    pub(crate) fn declare_token(&self, name: &str, spec: Value) -> Invitation {
        let hub = self.hub();
        hub.apply(
            json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "JoinToken", "metadata": {"name": name}, "spec": spec}),
        );
        hub.kubectl(&format!("wait --for=condition=Ready atolltoken/{name} --timeout 1m"));
        let secret = hub.get("jointokens", name)["status"]["secretRef"]["name"].as_str().unwrap().to_owned();
        let manifests = &hub.get("secrets", &format!("atoll-system/{secret}"))["data"]["agent.yaml"];
        invitation_in(&String::from_utf8(BASE64_STANDARD.decode(manifests.as_str().unwrap()).unwrap()).unwrap())
    }

    /// Joins `NAME-0`, `NAME-1` and so on, all at once and with one token, in ten regions and with the label
    /// `crowd: NAME`. Returns once each is connected and its Cluster says so.
    pub(crate) fn crowd(&self, name: &str, count: usize, profile: &Profile) -> Vec<SimulatedAgent> {
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        let spec = json!({"names": format!("{name}-*"), "maxUses": count, "cluster": {"labels": {"crowd": name}}});
        let (invitation, before) = (self.declare_token(name, spec), self.connected());
        let start = |index| {
            let (name, region) = (Some(format!("{name}-{index}")), format!("region-{}", index % 10));
            SimulatedAgent::of(Profile { name, region, ..profile.clone() }, &invitation, None)
        };
        let agents = (0..count).map(start).collect();
        self.await_reconciled(before + count);
        agents
    }

    pub(crate) fn connected(&self) -> usize {
        self.metric("hub", "atoll_gateway_agents") as usize
    }

    /// Waits until so many agents are connected, and the hub has dealt with all that they said.
    #[track_caller]
    pub(crate) fn await_reconciled(&self, agents: usize) {
        let patience = Duration::from_secs(120) + Duration::from_millis(100) * agents as u32;
        within(patience, || self.connected(), |connected| *connected == agents);
        let is_empty = |line: &str| !line.starts_with("atoll_hub_queue_depth") || line.ends_with(" 0");
        let is_idle =
            |page: &String| page.contains("atoll_hub_queue_depth{kind=\"Application\"}") && page.lines().all(is_empty);
        let page = within(patience, || self.probe("hub", "metrics").1, is_idle);
        // One that failed would be waiting to try again, and in no queue.
        assert!(!page.contains("result=\"error\""), "{page}");
    }

    /// Sees each Application as `GENERATION READY LEAVING`, such as `2 True 0`, once its status is of that generation.
    pub(crate) fn watch_applications(&self) -> Lookout {
        self.hub().lookout(&["applications"], |app| {
            let ready = condition(app, "Ready");
            let leaving = app["status"]["clusters"]["leaving"].as_i64().unwrap_or(0);
            format!("{} {} {leaving}", app["metadata"]["generation"], ready.split(' ').next().unwrap())
        })
    }

    /// Makes the Applications `NAME-0`, `NAME-1` and so on, under a policy `NAME`, and waits until all are ready.
    /// Their changes go everywhere at once.
    pub(crate) fn applications(&self, name: &str, count: usize, policy: Value, manifests: impl Fn(&str) -> Value) {
        self.app(name, &["none"]).rule(policy);
        let application = |index| {
            let own = format!("{name}-{index}");
            let (sources, rollout) = (json!([{"manifests": manifests(&own)}]), json!({"maxUnavailable": "100%"}));
            let spec = json!({"sources": sources, "placementPolicy": name, "targetNamespace": own, "rollout": rollout});
            json!({"apiVersion": "atoll.dev/v1alpha1", "kind": "Application", "metadata": {"name": own}, "spec": spec})
        };
        let (lookout, prefix) = (self.watch_applications(), format!("applications/default/{name}-"));
        self.hub().create_all("applications", "default", (0..count).map(application));
        lookout.until(|seen| {
            seen.iter().filter(|(key, app)| key.starts_with(&prefix) && *app == "1 True 0").count() == count
        });
    }
}
