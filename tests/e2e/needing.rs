//! Services that follow an application.

use std::{fs, thread};

use serde_json::{Value, json};

use crate::harness::{
    Fleet, Folder, Proxy, SETTINGS, assert_says, condition, crossplane::*, manifests::*, repository, run, stacks::*,
    until, until_equal,
};

const DATABASES: &str = "databases.db.example.com";

#[test]
fn each_region_gets_its_own_database_and_a_move_to_a_third_waits() {
    let fleet = Fleet::exclusive();
    let (hub, planes) = (fleet.hub(), ["fra", "dub", "iad"].map(|name| fleet.on(name)));
    let example = |name: &str| fs::read_to_string(repository(&format!("examples/database/{name}.yaml"))).unwrap();
    hub.apply(example("stacks"));
    ["environment", "database"].iter().for_each(|name| hub.says("stacks", name, &["True"]));
    hub.apply(example("platform"));
    hub.says("environments.env.example.com", "platform/prod", &["True"]);
    let application = example("application").replace("after: 30s, failback: 10m", "after: 1s, failback: 1s");
    let planned = run(&mut fleet.command("plan -f -"), &application).out;
    for part in [
        "+ create Database orders/api-db-sandbox-eu-west",
        "+ create Application orders/api-db-sandbox-eu-central",
        "not asked, as what it needs there is not ready: dub, fra",
    ] {
        assert_says(&planned, part);
    }
    hub.apply(application);
    let says = |part: &str| hub.says("applications", "orders/api", &[part]);
    says("True Healthy: 2 of 2");

    let databases = || {
        Vec::from_iter(
            hub.list(DATABASES, "orders")
                .iter()
                .map(|database| database["spec"]["region"].as_str().unwrap().to_owned()),
        )
        .join(" ")
    };
    let password = |region: &str| {
        revealed(&hub.get("secrets", &format!("orders/api-db-sandbox-{region}-database-connection")), "password")
    };
    let held = || planes.each_ref().map(|plane| revealed(&plane.get("secrets", "orders/database"), "password"));
    assert_eq!(
        (databases().as_str(), held()),
        ("eu-central eu-west", [password("eu-central"), password("eu-west"), None])
    );
    assert!(password("eu-west").is_some() && password("eu-central") != password("eu-west"));
    let secret = hub.get("secrets", "orders/api-db-sandbox-eu-west-database-connection")["data"]["password"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        planes.each_ref().map(|plane| plane.kubectl("get secrets -A -o json").contains(&secret)),
        [false, true, false]
    );
    assert_eq!(
        planes[1].get("configmaps", "orders/api")["data"],
        json!({"TIER": "prod", "ENDPOINT": "api-db-sandbox-eu-west.prod.example.com"})
    );
    let tree = fleet.atoll("trace api -n orders").ok();
    ["├─ env: Environment/prod", "├─ db: Database/api-db-sandbox-eu-west", "│  │  └─ Cluster/dub", "└─ Cluster/fra"]
        .iter()
        .for_each(|row| assert_says(&tree, row));

    // What the platform team changes reaches the clusters with no new revision.
    hub.merge("environments.env.example.com", "platform/prod", &json!({"spec": {"domain": "live.example.com"}}));
    until_equal(
        || revealed(&planes[0].get("secrets", "orders/database"), "host").unwrap(),
        "api-db-sandbox-eu-central.live.example.com",
    );
    assert_eq!(hub.get("applications", "orders/api")["status"]["revision"], 1);

    let waits = |from: &str, to: &str| {
        says(&format!("AwaitingApproval: its move from {from} to {to}, where it has another db"))
    };
    fleet.atoll("hold api -n orders --cluster dub --evacuate").ok();
    waits("dub", "iad");
    fleet.atoll("release api -n orders").ok();
    says("True Healthy: 2 of 2");
    hub.patch("atollcluster/dub", json!({"spec": {"taints": [atoll_api::Taint::drained()]}}));
    waits("dub", "iad");
    fleet.atoll("uncordon dub").ok();
    says("True Healthy: 2 of 2");

    fleet.sandbox("stop dub/agent");
    waits("dub", "iad");
    assert_eq!((databases().as_str(), held()[2].clone()), ("eu-central eu-west", None));
    fleet.atoll("approve api -n orders").ok();
    says("True Healthy: 2 of 2");
    assert!(held()[2].is_some() && held()[2] == password("us-east"));
    fleet.sandbox("start dub/agent");
    waits("iad", "dub");
    fleet.atoll("approve api -n orders").ok();
    until_equal(held, [password("eu-central"), password("eu-west"), None]);
    until(
        || hub.get("applications", "orders/api")["status"]["kept"].to_string(),
        |kept| kept.contains("Database api-db-sandbox-us-east on the hub"),
    );

    hub.kubectl("-n orders delete atollapp api --timeout 2m");
    assert_eq!(databases(), "eu-central eu-west us-east");
    hub.kubectl("-n orders delete databases --all --wait=false");
    for region in ["eu-central", "eu-west", "us-east"] {
        hub.says(DATABASES, &format!("orders/api-db-sandbox-{region}"), &["AwaitingApproval"]);
        fleet.atoll(&format!("approve database/api-db-sandbox-{region} -n orders")).ok();
    }
    until_equal(databases, "");
}

#[test]
fn a_cluster_waits_for_its_own_need_and_a_tenant_gets_only_what_it_may() {
    let fleet = Fleet::shared();
    let (hub, [fra, dub]) = (fleet.hub(), ["fra", "dub"].map(|name| fleet.on(name)));
    let gate = map("gate", "${schema.metadata.name}", "", r#"readyWhen: ["${has(gate.data.open)}"]"#);
    hub.define("Queue", &format!("schema: {{spec: {{site: string, depth: integer | maximum=9}}}}\nconnection: {{site: \"${{schema.spec.site}}\"}}\nresources:{gate}"));
    hub.apply(team("mail", |_| {}) + &instance("Queue", "private", json!({"site": "x"})));
    let declare = |clusters: &[&str], need: Value| {
        let spec = json!({"placement": {"match": {"names": clusters}}, "sources": inline(&config_map("settings", "a")), "needs": [need]});
        hub.apply(record("Application", "mail/app", spec));
    };
    let says = |parts: &[&str]| hub.says("applications", "mail/app", parts);
    let own = |per: &str, depth: u32| {
        let (metadata, spec) = (
            json!({"annotations": {"atoll.dev/prune": "true"}}),
            json!({"site": "${placement.cluster}", "depth": depth}),
        );
        json!({"name": "q", "per": per, "secret": "queue", "onMove": "Create", "create": {"apiVersion": "queue.test/v1", "kind": "Queue", "metadata": metadata, "spec": spec}})
    };
    let used = |kind: &str| json!({"name": "q", "secret": "queue", "use": {"apiVersion": "queue.test/v1", "kind": kind, "namespace": "default", "name": "private"}});

    declare(&["fra"], used("Queue"));
    says(&["False NeedFailed", "Queue private is outside the Tenant mail; an admin must add it to its spec.shared"]);
    declare(&["fra"], own("region", 1));
    says(&[
        "InvalidNeed",
        "spec.needs[0].create.spec.site: placement.cluster differs from cluster to cluster; say `per: cluster`",
    ]);
    declare(&["fra", "dub"], own("cluster", 99));
    says(&["the Tenant mail may not need a Queue.queue.test"]);
    hub.patch("atolltenant/mail", json!({"spec": {"kinds": ["Queue.queue.test"]}}));
    says(&["False NeedFailed", "should be less than or equal to 9"]);

    declare(&["fra", "dub"], own("cluster", 1));
    let open = |cluster: &str| {
        hub.found("configmaps", &format!("mail/app-q-{cluster}"));
        hub.merge("configmaps", &format!("mail/app-q-{cluster}"), &json!({"data": {"open": "yes"}}));
    };
    open("fra");
    says(&[
        "False NeedNotReady: 1 of 2 clusters ready; the need q (Queue app-q-dub)",
        "nothing new goes to dub meanwhile",
    ]);
    let sites = || [&fra, &dub].map(|plane| revealed(&plane.get("secrets", "mail/queue"), "site").unwrap_or_default());
    assert_eq!((sites(), dub.get("configmaps", "mail/settings")), (["fra".to_owned(), String::new()], Value::Null));
    open("dub");
    says(&["True Healthy: 2 of 2"]);
    assert_eq!(
        (sites(), condition(&hub.get("applications", "mail/app"), "NeedsReady").as_str()),
        (["fra", "dub"].map(str::to_owned), "True Ready: 2 instances")
    );

    let shrunk = record(
        "Application",
        "mail/app",
        json!({"placement": {"match": {"names": ["fra"]}}, "sources": inline(&config_map("settings", "a")), "needs": [own("cluster", 1)]}),
    );
    let planned = run(&mut fleet.command("plan -f -"), &shrunk).out;
    ["- delete Queue mail/app-q-dub", "- delete ConfigMap mail/app-q-dub"]
        .iter()
        .for_each(|part| assert_says(&planned, part));
    declare(&["fra"], own("cluster", 2));
    hub.gone("queues.queue.test", "mail/app-q-dub");
    assert_eq!(
        (sites()[1].as_str(), &hub.get("queues.queue.test", "mail/app-q-fra")["spec"]["depth"]),
        ("", &json!(2))
    );
    hub.kubectl("-n mail delete atollapp app --timeout 2m");
    hub.gone("queues.queue.test", "mail/app-q-fra");
}

#[test]
fn an_instance_is_pruned_only_once_no_cluster_has_its_details_and_a_chart_may_insist_on_them() {
    let fleet = Fleet::exclusive();
    let (hub, dub) = (fleet.hub(), fleet.on("dub"));
    hub.define("Tap", "schema: {status: {name: \"${schema.metadata.name}\"}}");
    let folder = Folder::chart("tapped", "1.0.0", &config_map("settings", "{{ required `no tap` .Values.tap }}"));
    let app = fleet.app("tapped", &["fra", "dub"]);
    let needs = |per: &str| {
        let tap = json!({"apiVersion": "tap.test/v1", "kind": "Tap", "metadata": {"annotations": {"atoll.dev/prune": "true"}}});
        json!([{"name": "t", "per": per, "onMove": "Create", "create": tap}])
    };
    fleet.atoll(&format!("deploy tapped -f {} --policy tapped --target-namespace tapped", folder.path(""))).ok();
    let values = json!([{"match": {"all": true}, "helmValues": {"tap": "${needs.t.status.name}"}}]);
    app.edit(json!({"needs": needs("application"), "overrides": values}));
    app.says(&["True Healthy: 2 of 2"]);

    fleet.sandbox("stop dub/agent");
    app.edit(json!({"needs": needs("cluster")}));
    until_equal(|| app.value(&fleet.on("fra"), "settings"), "tapped-t-fra");
    app.says(&["ClusterUnreachable"]);
    assert_eq!(app.value(&dub, "settings"), hub.get("taps.tap.test", "default/tapped-t")["metadata"]["name"]);
    fleet.sandbox("start dub/agent");
    hub.gone("taps.tap.test", "default/tapped-t");
    assert_eq!(app.value(&dub, "settings"), "tapped-t-dub");
    app.delete();
}

#[test]
fn a_plan_that_drops_a_need_shows_the_deletion_and_waits_only_for_that_kind_to_be_read() {
    let fleet = Fleet::tuned("--cluster fra=r/z", &[&SETTINGS[..], &[("ATOLL_COLLECT_AFTER", "5m")]].concat());
    let (hub, proxy) = (fleet.hub(), Proxy::before_hub(&fleet));
    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    let body = "schema: {status: {name: \"${schema.metadata.name}\"}}";
    hub.define("Ember", body);
    let app = fleet.app("kindled", &["fra"]);
    let sources = inline(&config_map("settings", "a"));
    let ember = json!({"apiVersion": "ember.test/v1", "kind": "Ember", "metadata": {"annotations": {"atoll.dev/prune": "true"}}});
    app.declare(json!({"sources": sources, "needs": [{"name": "e", "onMove": "Create", "create": ember}]}));
    app.says(&["True Healthy"]);
    let without =
        application("kindled", json!({"sources": sources, "placementPolicy": "kindled", "targetNamespace": "kindled"}));
    let plan = || run(&mut fleet.command("plan -f -"), &without);

    proxy.fail(&["flints"]);
    hub.apply(stack("Flint", body));
    hub.says("stacks", "flint", &["flints cannot be read"]);
    assert_says(&plan().out, "- delete Ember default/kindled-e");

    proxy.fail(&["embers"]);
    hub.says("stacks", "ember", &["embers cannot be read"]);
    thread::scope(|scope| {
        let planning = scope.spawn(plan);
        let is_put_off =
            |plan: &Value| condition(plan, "Ready").starts_with("Unknown HubError: the hub cannot answer yet: embers");
        until(|| hub.list("plans", "default"), |plans| plans.iter().any(is_put_off));
        proxy.fail(&[]);
        assert_says(&planning.join().unwrap().out, "- delete Ember default/kindled-e");
    });
}

#[test]
fn a_need_keeps_its_instance_at_whichever_version_it_is_written() {
    let fleet = Fleet::shared();
    let hub = fleet.hub();
    let definition = edited(&xrd("Urn", "{}", json!({})), |definition| {
        let versions = definition["spec"]["versions"].as_array_mut().unwrap();
        versions.push(versions[0].clone());
        (versions[1]["referenceable"], versions[1]["name"]) = (false.into(), "v2".into());
    });
    hub.offer(&(definition + &composition("urn", "Urn", json!({"resources": [composed_map("ash", json!({}), "[]")]}))));
    let app = fleet.app("urned", &["fra"]);
    app.deploy(&config_map("settings", "a"));
    let need_at = |version: &str| {
        let urn = json!({"apiVersion": version, "kind": "Urn", "metadata": {"annotations": {"atoll.dev/prune": "true"}}, "spec": {}});
        app.edit(json!({"needs": [{"name": "u", "onMove": "Create", "create": urn}]}));
        let delivery = || hub.get("deliveries", "default/urned-0");
        until_equal(|| delivery()["spec"]["clusters"][0]["needs"][0]["instance"]["apiVersion"].clone(), version);
        assert_eq!(delivery()["spec"]["journal"]["released"], Value::Null);
        app.says(&["True Healthy"]);
        assert_eq!(app.object()["status"]["kept"], Value::Null);
        hub.found("urns.urn.test", "default/urned-u")["metadata"]["uid"].clone()
    };
    assert_eq!(need_at("urn.test/v1"), need_at("urn.test/v2"));
    assert_eq!(fleet.atoll("trace urned").ok().matches("u: Urn/urned-u").count(), 1);

    app.edit(json!({"needs": null}));
    hub.gone("urns.urn.test", "default/urned-u");
    app.delete();
}
