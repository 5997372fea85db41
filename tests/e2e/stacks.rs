//! A Stack's kind, and what its instances make.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Fleet, assert_says, corpus, manifests::*, run, stacks::*, until, until_equal};

#[test]
fn an_instance_is_made_in_order_repaired_and_deleted_in_reverse() {
    let (fleet, name) = (Fleet::shared(), "${schema.metadata.name}");
    let hub = fleet.hub();
    let resources = [
        map(
            "last",
            &format!("{name}-last"),
            r#"after: "${first.data.go}", zones: "${zones.map(z, z.data.zone).join(',')}""#,
            "",
        ),
        map(
            "first",
            &format!("{name}-first"),
            r#"size: "${string(schema.spec.size)}", color: "${palette.data.color}""#,
            r#"readyWhen: ["${first.data.go == 'yes'}"]"#,
        ),
        map(
            "zones",
            &format!("{name}-${{zone}}"),
            r#"zone: "${zone}""#,
            r#"forEach: [{zone: "${schema.spec.zones}"}]"#,
        ),
        map("extra", &format!("{name}-extra"), "", r#"includeWhen: ["${schema.spec.extra}"]"#),
        "\n  - {id: palette, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: palette}}}".to_owned(),
    ];
    let schema = r#"
schema:
  spec: {size: "integer | default=3 minimum=1", zones: '[]string | default=["a","b"]', extra: "boolean | default=true"}
  status: {zones: "${last.data.zones}", nested: {size: "${int(first.data.size)}"}}
  additionalPrinterColumns: [{name: Zones, type: string, jsonPath: .status.zones}]
connection: {color: "${first.data.color}", size: "${schema.spec.size}"}"#;
    hub.define("Tower", &format!("{schema}\nresources:{}", resources.concat()));
    hub.apply(namespace("towers"));
    hub.try_apply(instance("Tower", "towers/t", json!({"size": 0}))).fails(1, "should be greater than or equal to 1");
    hub.apply(instance("Tower", "towers/t", json!({})));
    let (says, edit) = (
        |part| hub.says("towers.tower.test", "towers/t", &[part]),
        |spec| hub.merge("towers.tower.test", "towers/t", &json!({"spec": spec})),
    );
    let data = |name: &str| hub.get("configmaps", &format!("towers/t-{name}"))["data"].clone();

    // What reads nothing that is missing does not wait.
    says("palette: there is no ConfigMap palette yet");
    assert_eq!((data("a"), data("first")), (json!({"zone": "a"}), Value::Null));
    hub.kubectl("-n towers create configmap palette --from-literal color=red");
    says("first (ConfigMap t-first): readyWhen[0] does not hold yet");
    assert!(data("last").is_null());
    hub.merge("configmaps", "towers/t-first", &json!({"data": {"go": "yes"}}));
    says("True Healthy: 6 of 6");
    assert_eq!(hub.get("towers.tower.test", "towers/t")["status"]["nested"], json!({"size": 3}));
    // Another test may have deleted a kind that kubectl still has in the category. The rest is listed all the same.
    assert_says(&hub.try_kubectl("-n towers get atoll-instances", "").out, "True    a,b");
    let color = || revealed(&hub.get("secrets", "towers/t-tower-connection"), "color").unwrap_or_default();
    assert_eq!(color(), "red");
    assert_says(&fleet.atoll("trace tower/t -n towers").ok(), "├─ zones: ConfigMap/t-b ");

    hub.merge("configmaps", "towers/palette", &json!({"data": {"color": "blue"}}));
    until_equal(color, "blue");
    hub.merge("configmaps", "towers/t-last", &json!({"data": {"zones": "by hand"}}));
    hub.kubectl("-n towers delete configmap t-a");
    hub.kubectl("-n towers label configmap t-b atoll.dev/instance-");
    until_equal(|| (data("last")["zones"].clone(), data("a")), (json!("a,b"), json!({"zone": "a"})));
    until(|| hub.get("configmaps", "towers/t-b")["metadata"]["labels"].clone(), Value::is_object);

    // A copy of a part is nobody's, and a stranger's object is not taken over.
    let mut copy = hub.get("configmaps", "towers/t-a");
    copy["metadata"] = json!({"name": "copy", "namespace": "towers", "labels": copy["metadata"]["labels"], "annotations": copy["metadata"]["annotations"]});
    hub.apply(copy);
    hub.kubectl("-n towers create configmap t-c --from-literal zone=theirs");
    edit(json!({"zones": ["b", "c"], "extra": false}));
    says("False ResourceFailed");
    says("zones (ConfigMap t-c): it exists already");
    assert_eq!((data("c"), data("a")), (json!({"zone": "theirs"}), json!({"zone": "a"})), "a failure deletes nothing");
    hub.kubectl("-n towers annotate configmap t-c atoll.dev/instance=Tower.tower.test/towers/t");
    hub.gone("configmaps", "towers/t-a");
    hub.gone("configmaps", "towers/t-extra");
    assert_eq!((data("last")["zones"].as_str(), data("c")), (Some("b,c"), json!({"zone": "c"})));

    hub.merge("configmaps", "towers/t-last", &json!({"metadata": {"finalizers": ["test.example.com/hold"]}}));
    hub.kubectl("-n towers delete tower t --wait=false");
    says("Deleting: last (ConfigMap t-last): it is being deleted");
    assert!(!data("first").is_null() && !data("b").is_null(), "what the last one reads outlives it");
    hub.merge("configmaps", "towers/t-last", &json!({"metadata": {"finalizers": null}}));
    hub.gone("towers.tower.test", "towers/t");
    let left = hub.metadata(&["configmaps", "secrets"], "towers", &[]).into_keys().collect::<Vec<_>>();
    assert_eq!(left, ["configmaps/copy", "configmaps/kube-root-ca.crt", "configmaps/palette"]);
}

#[test]
fn nested_instances_pass_up_their_connection_and_their_errors_and_hold_applications() {
    let (fleet, name) = (Fleet::shared(), "${schema.metadata.name}");
    let hub = fleet.hub();
    // The outer one comes first, and its instance waits for the inner kind.
    hub.define("Plot", r#"
schema: {spec: {cloud: string, where: "[]string"}, status: {host: "${store.status.host}"}}
resources:
  - {id: store, template: {apiVersion: store.test/v1, kind: Store, metadata: {name: "${schema.metadata.name}"}, spec: {cloud: "${schema.spec.cloud}"}}}
  - id: login
    template:
      apiVersion: v1
      kind: Secret
      metadata: {name: "${schema.metadata.name}-login", labels: {atoll.dev/deliver: "true"}}
      stringData: {url: "${store.connection.user}@${store.status.host}"}
  - id: app
    template:
      apiVersion: atoll.dev/v1alpha1
      kind: Application
      metadata: {name: "${schema.metadata.name}"}
      spec:
        targetNamespace: site
        placement: {match: {names: "${schema.spec.where}"}}
        secrets: [{name: "${login.metadata.name}"}]
        sources: [{manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: where}}]}]
        overrides: [{match: {all: true}, target: {kind: ConfigMap, name: where}, merge: {data: {value: '${"${cluster.name}"}'}}}]"#);
    hub.apply(instance("Plot", "site", json!({"cloud": "moon", "where": ["fra", "iad"]})));
    let says = |parts: &[&str]| hub.says("plots.plot.test", "default/site", parts);
    says(&["False ResourceFailed", "no kind Store in store.test/v1"]);
    let variant = |cloud: &str| {
        let disk =
            map("disk", &format!("{name}-{cloud}"), &format!("host: {cloud}.example.com"), "").replace("\n  - ", "");
        format!(
            "\n  - {{name: {cloud}, when: \"${{schema.spec.cloud == '{cloud}'}}\", connection: {{user: {cloud}-admin}}, resources: [{disk}]}}"
        )
    };
    hub.define(
        "Store",
        &format!(
            "schema: {{spec: {{cloud: string}}, status: {{host: \"${{disk.data.host}}\"}}}}\nvariants:{}{}",
            variant("aws"),
            variant("gcp")
        ),
    );
    says(&["False ResourceFailed", "store (Store site): none of the Stack's variants applies to it: aws, gcp"]);

    let url = |cluster: &str| revealed(&fleet.on(cluster).get("secrets", "site/site-login"), "url").unwrap_or_default();
    for cloud in ["aws", "gcp"] {
        hub.merge("plots.plot.test", "default/site", &json!({"spec": {"cloud": cloud}}));
        until_equal(|| url("iad"), format!("{cloud}-admin@{cloud}.example.com"));
    }
    hub.gone("configmaps", "default/site-aws");
    says(&["True Healthy"]);
    assert_eq!(
        (fleet.on("fra").get("configmaps", "site/where")["data"]["value"].as_str(), url("dub").as_str()),
        (Some("fra"), "")
    );
    let rows = || {
        Vec::from_iter(
            fleet
                .atoll("trace plot/site")
                .ok()
                .lines()
                .map(|row| row.split("   Ready").next().unwrap().trim_end().to_owned()),
        )
        .split_off(1)
    };
    let tree = "Plot/site\n├─ store: Store/site\n│  ├─ disk: ConfigMap/site-gcp\n│  └─ connection: Secret/site-store-connection\n\
                ├─ login: Secret/site-login\n└─ app: Application/site\n   ├─ Cluster/fra\n   └─ Cluster/iad";
    until_equal(|| rows().join("\n"), tree);
    assert!(!hub.kubectl("get plots,stores -o yaml").contains("-admin"));

    hub.kubectl("delete plot site --timeout 2m");
    assert!(url("fra").is_empty() && hub.get("configmaps", "default/site-gcp").is_null());
}

#[test]
fn an_editor_can_use_a_new_kind_at_once_and_its_instances_stay_within_the_tenant() {
    let fleet = Fleet::shared();
    let hub = fleet.hub();
    hub.apply(team("reach", |_| {}) + &team("reach-rival", |_| {}) + &namespace("reach-dev") + &namespace("commons"));
    hub.kubectl("-n reach create rolebinding editors --clusterrole atoll-editor --user dev");
    hub.kubectl("-n commons create configmap rates --from-literal value=7");
    let body = r#"
schema: {spec: {into: string, from: 'string | default=""'}}
resources:
  - {id: source, includeWhen: ["${schema.spec.from != ''}"], externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: rates, namespace: "${schema.spec.from}"}}}
  - {id: copy, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: "${source.data}"}}
  - {id: note, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: "${schema.spec.into}"}}}"#;
    hub.define("Probe", body);
    // The controller manager adds the kind's role to atoll-editor a moment later.
    until_equal(|| hub.try_kubectl("--as dev -n reach auth can-i create probes.probe.test", "").code, Some(0));
    let ask = |spec: Value, answer: &str| {
        hub.try_kubectl("--as dev apply --server-side -f -", &instance("Probe", "reach/p", spec)).ok();
        hub.says("probes.probe.test", "reach/p", &[answer]);
    };
    ask(json!({"into": "reach"}), "True Healthy");
    hub.try_kubectl("--as dev apply -f -", &instance("Probe", "commons/p", json!({}))).fails(1, "forbidden");
    ask(json!({"into": "reach-dev"}), "outside the namespace reach, and the Stack does not say allowOtherNamespaces");
    ask(
        json!({"into": "reach", "from": "commons"}),
        "ConfigMap commons/rates is outside the namespace reach; an admin must add it to the spec.shared",
    );
    hub.patch(
        "atolltenant/reach",
        json!({"spec": {"shared": [{"kind": "ConfigMap", "namespace": "commons", "name": "rates"}]}}),
    );
    assert_eq!(hub.found("configmaps", "reach/copy")["data"]["value"], "7");

    hub.define("Probe", &format!("allowOtherNamespaces: true{body}"));
    for place in ["reach-rival", "reach-dev", "commons", "kube-system", "atoll-system"] {
        ask(json!({"into": place}), &format!("the Tenant reach may not use the namespace {place}"));
        assert!(hub.get("configmaps", &format!("{place}/note")).is_null());
    }
    // A pattern covers what was made for the Tenant, and a cluster-scoped instance inside one is bound as that is.
    let room = |name: &str| {
        format!("\n  - {{id: room, template: {{apiVersion: v1, kind: Namespace, metadata: {{name: \"{name}\"}}}}}}")
    };
    hub.define(
        "Wing",
        &format!(
            "allowOtherNamespaces: true\nschema: {{scope: Cluster, spec: {{name: string}}}}\nresources:{}",
            room("${schema.spec.name}")
        ),
    );
    hub.define("House", r#"
allowOtherNamespaces: true
schema: {spec: {name: string}}
resources: [{id: wing, template: {apiVersion: wing.test/v1, kind: Wing, metadata: {name: w}, spec: {name: "${schema.spec.name}"}}}]"#);
    for (name, answer) in [("elsewhere", "the Tenant reach may not use the namespace elsewhere"), ("reach-new", "True")]
    {
        hub.apply(instance("House", "reach/h", json!({"name": name})));
        hub.says("houses.house.test", "reach/h", &[answer]);
    }
    ask(json!({"into": "reach-new"}), "True Healthy");
    hub.found("configmaps", "reach-new/note");
    // What it has left abroad is still its own once the Stack no longer goes there.
    hub.define("Probe", &body.replace(r#", namespace: "${schema.spec.into}""#, ""));
    hub.gone("configmaps", "reach-new/note");
    hub.define("Probe", &format!("allowOtherNamespaces: true{body}"));

    // The preview of a Stack would read with the hub's rights.
    let plan = |stacks: bool| {
        record(
            "Plan",
            "reach/p",
            json!({"stacks": stacks, "preview": {"digest": format!("sha256:{}", "0".repeat(64))}}),
        )
    };
    hub.try_kubectl("--as dev create -f -", &plan(true)).fails(1, "needs the right to create Stacks");
    hub.try_kubectl("--as dev create -f -", &plan(false)).ok();
    let planned = run(&mut fleet.command("plan -f -"), &instance("Probe", "reach/p", json!({"into": "commons"})));
    planned.fails(2, "the Tenant reach may not use the namespace commons");
}

#[test]
fn connection_details_of_an_instance_with_no_namespace_are_read_only_where_it_is_shared() {
    let hub = Fleet::shared().hub();
    hub.apply(team("prying", |_| {}));
    let own = map("own", "strongbox", "", "").replace("\"}, data", "\", namespace: default}, data");
    hub.define(
        "Strongbox",
        &format!("allowOtherNamespaces: true\nschema: {{scope: Cluster}}\nconnection: {{key: k}}\nresources:{own}"),
    );
    hub.define(
        "Picklock",
        r#"
allowOtherNamespaces: true
resources:
  - {id: theirs, externalRef: {apiVersion: strongbox.test/v1, kind: Strongbox, metadata: {name: admins}}}
  - {id: copy, template: {apiVersion: v1, kind: Secret, metadata: {name: copy}, stringData: {key: "${theirs.connection.key}"}}}"#,
    );
    hub.apply(instance("Strongbox", "admins", json!({})) + &instance("Picklock", "prying/p", json!({})));
    hub.says("picklocks.picklock.test", "prying/p", &["was not made for the Tenant of the namespace prying"]);
    assert!(hub.get("secrets", "prying/copy").is_null());
    hub.patch(
        "atolltenant/prying",
        json!({"spec": {"shared": [{"kind": "Strongbox.strongbox.test", "name": "admins"}]}}),
    );
    assert_eq!(revealed(&hub.found("secrets", "prying/copy"), "key").unwrap(), "k");
}

#[test]
fn deleting_a_namespace_ends_and_leaves_what_is_protected_or_was_needed() {
    let fleet = Fleet::shared();
    let hub = fleet.hub();
    let outside = |id: &str, more: &str| {
        map(id, &format!("${{schema.metadata.name}}-{id}"), "", more)
            .replace("\"}, data", "\", namespace: doomed-far}, data")
    };
    let room = "\n  - {id: room, includeWhen: [\"${schema.metadata.name == 'own'}\"], template: {apiVersion: v1, kind: Namespace, metadata: {name: doomed-far}}}";
    let inside = map("near", "${schema.metadata.name}-near", "", "protect: true");
    let placed = |id: &str, protect: bool| {
        let name = format!("${{schema.metadata.name}}-{id}");
        let spec = json!({"placement": {"match": {"names": ["fra"]}}, "sources": inline(&config_map(&name, "a")), "deletionPolicy": "Delete"});
        format!("\n  - {}", json!({"id": id, "protect": protect, "template": objects(&application(&name, spec))[0]}))
    };
    let applications = placed("server", true) + &placed("worker", false);
    hub.define(
        "Vault",
        &format!(
            "allowOtherNamespaces: true\nconnection: {{key: k}}\nresources:{}{}{inside}{room}{applications}",
            outside("data", "protect: true"),
            outside("cache", "")
        ),
    );
    hub.apply(team("doomed", |tenant| tenant["kinds"] = json!(["Vault.vault.test"])));
    let need = json!([{"name": "v", "create": {"apiVersion": "vault.test/v1", "kind": "Vault", "metadata": {"annotations": {"atoll.dev/prune": "true"}}}, "secret": "v"}]);
    let app = json!({"placement": {"match": {"names": ["fra"]}}, "sources": inline(&config_map("settings", "a")), "secrets": [{"name": "login"}], "needs": need});
    let login =
        edited(&deliverable("login", json!({"a": "b"})), |secret| secret["metadata"]["namespace"] = "doomed".into());
    hub.apply(instance("Vault", "doomed/own", json!({})) + &login + &record("Application", "doomed/app", app));
    hub.says("applications", "doomed/app", &["True"]);
    hub.says("vaults.vault.test", "doomed/own", &["True"]);

    hub.kubectl("delete namespace doomed --timeout 2m");
    let left = |plane: &str, namespace| {
        let names = fleet.on(plane).metadata(&["configmaps"], namespace, &[]).into_keys();
        names.filter(|name| !name.contains("kube-root")).collect::<Vec<_>>()
    };
    assert!(hub.get("namespaces", "doomed-far")["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(left("hub", "doomed-far"), ["configmaps/app-v-cache", "configmaps/app-v-data", "configmaps/own-data"]);
    assert_eq!(left("fra", "doomed"), ["configmaps/app-v-server", "configmaps/app-v-worker", "configmaps/own-server"]);
}

#[test]
#[ignore = "needs the upstream manifests that ATOLL_CORPUS names"]
fn corpus_kro_definitions_run_with_only_their_type_and_group_changed() {
    let fleet = Fleet::shared();
    let hub = fleet.hub();
    let mut folders: Vec<_> =
        fs::read_dir(corpus("kro")).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    folders.sort();
    assert_eq!(folders.len(), 6);
    for (index, folder) in folders.iter().enumerate() {
        let texts = fs::read_dir(folder).unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
        let (mut stacks, instances): (Vec<_>, Vec<_>) =
            texts.flat_map(|text| objects(&text)).partition(|object| object["kind"] == "ResourceGraphDefinition");
        for stack in &mut stacks {
            (stack["apiVersion"], stack["kind"]) = ("atoll.dev/v1alpha1".into(), "Stack".into());
            stack["spec"]["schema"]["group"] = "kro.run".into();
            if folder.ends_with("saas-multi-tenant") {
                stack["spec"]["allowOtherNamespaces"] = true.into();
            }
            hub.apply(&stack);
            hub.says("stacks", stack["metadata"]["name"].as_str().unwrap(), &["True Served"]);
        }
        let [instance] = &instances[..] else { panic!("{folder:?} has {} instances", instances.len()) };
        // kubectl is yet to hear that the last folder's kinds are gone.
        let kubectl = |words: &str| {
            hub.try_kubectl(
                &format!("--cache-dir {} {words} -f -", fleet.path(&format!("state/kro-{index}")).display()),
                &instance.to_string(),
            )
            .ok()
        };
        kubectl("apply");
        kubectl("wait --for condition=Ready --timeout 2m");
        let live = serde_json::from_str::<Value>(&kubectl("get -o json")).unwrap()["items"][0].take();
        match folder.file_name().unwrap().to_str().unwrap() {
            "additionalPrinterColumns" => {
                assert_says(&kubectl("get"), "AVAILABLE REPLICAS   IMAGE   ENABLED INGRESS");
                assert_eq!(live["status"]["availableReplicas"], 3, "{live}")
            }
            "cel-functions" => {
                let env =
                    hub.get("deployments", "default/app")["spec"]["template"]["spec"]["containers"][0]["env"].clone();
                let values: Vec<_> =
                    env.as_array().unwrap().iter().map(|variable| variable["value"].as_str().unwrap()).collect();
                assert_eq!(
                    (&values[1..3], values[3].len(), &live["status"]["availableReplicas"]),
                    (&["a", "a"][..], 10, &json!(10))
                );
                assert_eq!(
                    values[4..],
                    [
                        "600",
                        "exampleJSONValue",
                        r#"{"name":"app"}"#,
                        "small",
                        "50+nGQVqg4w=",
                        "oXLO3K5HR0thXFTVEKXYSo3qMDLpWFh0MLQTU4vj8zM="
                    ]
                );
                assert_eq!(hub.get("services", "default/app")["metadata"]["labels"]["partials"], "a.b.c");
            }
            "defaults" => assert_eq!(
                (&live["spec"]["elements"], &live["spec"]["config"]),
                (&json!(["a", "b", "c", "d"]), &json!({"field2": 200, "field3": 2002}))
            ),
            "job-example" => assert_says(
                &hub.kubectl("get job example-job-deployment-job -o jsonpath={..command}"),
                r#"["sleep","20"]"#,
            ),
            "saas-multi-tenant" => assert_eq!(
                hub.kubectl("-n tenant001 get deployments,services,resourcequotas,networkpolicies -o name")
                    .lines()
                    .count(),
                4
            ),
            _ => assert_says(&hub.kubectl("get ingress test-app -o jsonpath={..backend.service.name}"), "test-app"),
        }
        kubectl("delete --timeout 2m");
        stacks.iter().for_each(|stack| drop(hub.try_kubectl("delete --timeout 2m -f -", &stack.to_string()).ok()));
    }
    assert!(hub.get("namespaces", "tenant001").is_null() && hub.get("deployments", "default/test-app").is_null());
}
