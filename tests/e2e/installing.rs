//! The Helm charts, and the plain manifests that are made from them.

use std::{env, fs};

use serde_json::{Value, json};

use crate::harness::{Fleet, Folder, assert_says, helm, manifests::*, providers::example, repository, run, until};

const HUB: &str = "template atoll-hub atoll-hub -n atoll-system --set namespace.create=true";

fn render(words: &str) -> Vec<Value> {
    objects(&run(&mut helm(words), "").ok())
}

#[test]
fn the_plain_manifests_are_what_the_charts_give() {
    let of_hub = |parts: &[&str]| {
        format!(
            "{HUB} -a atoll.dev/v1alpha1/Tenant{}",
            String::from_iter(parts.iter().map(|part| format!(" -s templates/{part}.yaml")))
        )
    };
    for (file, words, what) in [
        (
            "hub",
            of_hub(&["namespace", "rights", "hub"]),
            "The hub, for the management cluster. Apply crds.yaml and access.yaml first.",
        ),
        ("access", of_hub(&["access"]), "Who may do what on the hub: admission policies, and roles to bind people to."),
        (
            "tenant",
            of_hub(&["tenant"]),
            "Full rights on every cluster for the Applications in the namespace `default`. Whoever may write one there is a fleet admin.",
        ),
        (
            "agent",
            "template atoll-agent atoll-agent -n atoll-agent --set namespace.create=true".to_owned(),
            "The agent, for a workload cluster. `atoll join` prints this together with the Secret that holds its token.",
        ),
    ] {
        let (rendered, path) = (run(&mut helm(&words), "").ok(), repository(&format!("deploy/{file}.yaml")));
        let is_helms = |line: &&str| line.is_empty() || line.starts_with("# Source: ");
        let body = String::from_iter(rendered.lines().filter(|line| !is_helms(line)).map(|line| format!("{line}\n")));
        let generated =
            format!("# {what}\n# Generated from its chart by `ATOLL_REGENERATE=1 cargo test plain_manifests`.\n{body}");
        if env::var_os("ATOLL_REGENERATE").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == generated,
            "deploy/{file}.yaml is stale; its second line says what to run"
        );
    }
    for chart in ["atoll-hub", "atoll-agent"] {
        let version = env!("CARGO_PKG_VERSION");
        assert_says(&run(&mut helm(&format!("show chart {chart}")), "").ok(), &format!("appVersion: {version}\n"));
        run(&mut helm(&format!("lint --strict {chart} --set monitoring.enabled=true")), "").ok();
    }
}

#[test]
fn the_charts_check_their_values_and_take_a_private_registry_from_a_parent() {
    for (words, complaint) in [
        ("atoll-hub --set replica=3", "replica"),
        ("atoll-hub --set gateway.addresses={https://hub.example.com}", "/gateway/addresses/0"),
        ("atoll-agent --set token=secret", "/token"),
        ("atoll-agent --set hubAddresses={hub.example.com:443}", "hubAddresses needs token"),
    ] {
        run(&mut helm(&format!("template {words}")), "").fails(1, complaint);
    }

    let dependency = |name: &str| json!({"name": name, "version": "*", "condition": format!("{name}.enabled"), "repository": format!("file://{}", repository(&format!("deploy/charts/{name}")))});
    let chart = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency("atoll-hub"), dependency("atoll-agent")]});
    let values = json!({
        "global": {"imageRegistry": "registry.example.com/mirror/", "imagePullSecrets": [{"name": "shared"}]},
        "atoll-hub": {"enabled": true, "image": {"pullSecrets": ["own"], "tag": "2"}, "flags": {"connection-rate": 2_000_000, "probe-listen": "[::]:8080"}, "monitoring": {"enabled": true}},
        "atoll-agent": {"enabled": true, "namespace": {"name": "edge"}, "proxy": {"url": "http://proxy:3128", "except": ["a", "b"]}, "tolerations": [{"operator": "Exists"}]},
    });
    let parent = Folder::with(&[("Chart.yaml", &chart.to_string()), ("values.yaml", &values.to_string())]);
    run(&mut helm(&format!("dependency build --skip-refresh {}", parent.path(""))), "").ok();
    let all = render(&format!("template platform {} -n platform", parent.path("")));
    let named = |kind: &str, name: &str| {
        all.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    };
    let [hub, agent] = ["atoll-hub", "atoll-agent"].map(|name| &named("Deployment", name)["spec"]["template"]["spec"]);
    assert_eq!(hub["containers"][0]["image"], "registry.example.com/mirror/atoll-hub:2");
    for flag in [
        "--agent-image=registry.example.com/mirror/atoll-agent:2",
        "--agent-pull-secrets=own",
        "--connection-rate=2000000",
    ] {
        assert_says(&hub["containers"][0]["args"].to_string(), flag);
    }
    let mut probes = hub["containers"][0]["args"].as_array().unwrap().clone();
    probes.retain(|flag| flag.as_str().unwrap().starts_with("--probe-listen"));
    assert_eq!(probes, ["--probe-listen=[::]:8080"]);
    let secrets = json!([{"name": "shared"}, {"name": "own"}]);
    assert_eq!(
        [&hub["imagePullSecrets"], &named("ServiceAccount", "atoll-provider")["imagePullSecrets"]],
        [&secrets; 2]
    );
    assert_eq!(
        (&agent["containers"][0]["env"][2], &agent["tolerations"]),
        (&json!({"name": "NO_PROXY", "value": "a,b"}), &values["atoll-agent"]["tolerations"])
    );
    assert_eq!(named("Deployment", "atoll-agent")["metadata"]["namespace"], "edge");
    assert_eq!(named("PrometheusRule", "atoll-hub")["spec"]["groups"][0]["name"], "atoll-hub");
    let mut own = all.iter().filter(|object| object["kind"] != "CustomResourceDefinition");
    assert_eq!(own.find(|object| object.to_string().contains("atoll-system")), None);
}

#[test]
fn the_charts_install_under_the_restricted_standard_upgrade_and_leave_every_record_behind() {
    let fleet = Fleet::own("--cluster bare=r/z --no-join");
    let bare = fleet.on("bare");
    bare.apply(edited(&namespace("platform"), |namespace| {
        namespace["metadata"]["labels"] = json!({"pod-security.kubernetes.io/enforce": "restricted"})
    }));
    let token = fleet.atoll("join bare --token-only").ok();
    bare.helm("install hub atoll-hub -n platform --wait --timeout 2m");
    bare.helm(&format!(
        "install agent atoll-agent -n atoll-agent --create-namespace --set token={token} --wait --timeout 2m"
    ));
    bare.kubectl("label namespace atoll-agent pod-security.kubernetes.io/enforce=restricted --warnings-as-errors");
    fleet.sandbox("start bare/agent");
    fleet.hub().says("clusters", "bare", &["True"]);
    let app = fleet.app("workload", &["bare"]);
    app.deploy(&web("a"));
    let (before, tenant) = (bare.census("workload"), bare.get("tenants", "default")["metadata"]["uid"].clone());
    bare.apply(record("PlacementPolicy", "kept", json!({"match": {"all": true}})));

    // No hub runs here, to give the Tenant the status that Helm's own way of waiting looks for.
    bare.helm("upgrade hub atoll-hub -n platform --set image.tag=next --wait=legacy --timeout 2m");
    assert_says(&bare.helm("get manifest hub -n platform"), "kind: Tenant\nmetadata:");
    bare.helm("uninstall hub -n platform --wait");
    bare.helm("uninstall agent -n atoll-agent --wait");
    assert!(tenant.is_string() && bare.get("tenants", "default")["metadata"]["uid"] == tenant);
    assert!(
        !bare.get("placementpolicies", "default/kept").is_null()
            && !bare.get("secrets", "atoll-agent/atoll-identity").is_null()
    );
    assert_eq!(bare.census("workload"), before);
    bare.helm("install hub atoll-hub -n platform");

    // The example of a policy of one's own, on a stand-in for the Provider's kind.
    let stand_in = definition("aws.atoll.dev").replace("widgets", "dbinstances").replace("Widget", "DbInstance");
    bare.apply(stand_in + "---\n" + &example("admission/encrypted-databases.yaml"));
    let ask = |settings: Value, flags: &str| {
        let object = json!({"apiVersion": "aws.atoll.dev/v1", "kind": "DbInstance", "metadata": {"name": "db"}, "spec": {"forProvider": settings}});
        bare.try_kubectl(&format!("apply {flags} -f -"), &object.to_string())
    };
    until(|| ask(json!({}), "--dry-run=server").err, |refusal| refusal.contains("a database must be encrypted"));
    ask(json!({"storageEncrypted": true}), "").ok();
    ask(json!({"storageEncrypted": false}), "").fails(1, "a database must be encrypted");
}
