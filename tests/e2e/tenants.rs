//! What a team may and may not do.

use serde_json::{Value, json};

use crate::harness::{Fleet, Folder, Forge, Plane, assert_says, condition, manifests::*, repository, run, until};

struct Team<'a> {
    hub: Plane,
    name: &'a str,
}

impl Team<'_> {
    /// kubectl as one of its editors.
    fn try_kubectl(&self, words: &str, input: &str) -> crate::harness::Ran {
        self.hub.try_kubectl(&format!("--as dev --as-group {0} -n {0} {words}", self.name), input)
    }

    fn application(&self, mut spec: Value) -> String {
        spec["placement"] = json!({"match": {"names": ["fra", "iad"]}});
        record("Application", &format!("{}/shop", self.name), spec)
    }

    #[track_caller]
    fn says(&self, parts: &[&str]) {
        let ready = || condition(&self.hub.get("applications", &format!("{}/shop", self.name)), "Ready");
        until(ready, |ready| parts.iter().all(|part| ready.contains(part)));
    }
}

fn within(namespace: &str, original: &str) -> String {
    edited(original, |object| object["metadata"]["namespace"] = namespace.into())
}

#[test]
fn a_tenant_is_refused_by_name_all_that_lies_outside_its_namespaces_and_its_role() {
    let fleet = Fleet::shared();
    let (team, hub, fra) = (Team { hub: fleet.hub(), name: "team-a" }, fleet.hub(), fleet.on("fra"));
    let declare = |spec: Value| team.try_kubectl("apply --server-side -f -", &team.application(spec)).ok();
    hub.kubectl(&format!("apply -f {}", repository("examples/tenant")));
    hub.apply(deliverable("of-others", json!({"key": "others-hunter2"})));
    fra.apply(
        namespace("team-a-squatted") + &within("team-a-squatted", &secret("there", json!({"key": "squatted-hunter2"}))),
    );
    until(|| team.try_kubectl("auth can-i create atollapps", "").code, |code| *code == Some(0));

    let own = web("a") + &within("team-a-jobs", &config_map("settings", "a"));
    declare(json!({"sources": inline(&own)}));
    team.says(&["True Healthy: 1 of 1"]);
    assert_says(&fleet.atoll("-n team-a explain shop --cluster iad").ok(), "Tenant may not use it");
    assert_eq!(
        fra.get("namespaces", "team-a-jobs")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"],
        "baseline"
    );
    let before = fra.census("team-a");

    let rbac = |kind: &str, rest: Value| {
        let mut object =
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "grab"}});
        object.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
        document(object)
    };
    let everything = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "ServiceAccount", "name": "default"}]});
    let quota = document(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "more"}}));
    let cases = [
        (rbac("ClusterRole", json!({})), "ClusterRole grab: the Tenant team-a is not clusterWide"),
        (
            within("kube-system", &config_map("grab", "a")),
            "ConfigMap grab: the Tenant team-a may not use the namespace kube-system",
        ),
        (
            within("team-a-squatted", &secret("there", json!({}))),
            "Secret team-a-squatted/there: the namespace team-a-squatted was not made for",
        ),
        (
            quota,
            "ResourceQuota team-a/more: resourcequotas \"more\" is forbidden: User \"atoll:tenant:team-a\" cannot patch",
        ),
        (
            rbac("RoleBinding", everything),
            "RoleBinding team-a/grab: rolebindings.rbac.authorization.k8s.io \"grab\" is forbidden",
        ),
    ];
    let all: String = cases.iter().map(|(manifest, _)| manifest.as_str()).collect();
    let plan = run(
        &mut fleet.command("plan -f - -o json"),
        &team.application(json!({"sources": inline(&(own.clone() + &all))})),
    )
    .out;
    assert_eq!(plan.matches(r#""action": "Fail""#).count(), cases.len(), "{plan}");
    for (manifest, words) in &cases {
        declare(json!({"sources": inline(&(own.clone() + manifest))}));
        team.says(&["False ClusterFailed", words]);
    }
    team.says(&["an admin can widen the Tenant, or its clusterRole on this cluster"]);
    for (spec, words) in [
        (json!({"secrets": [{"name": "of-others"}]}), "the application's namespace has no Secret \"of-others\""),
        // That it would work on iad, which the Tenant may not use, does not count.
        (
            json!({"overrides": [{"match": {"names": ["fra"]}, "images": [{"name": "absent", "newTag": "2"}]}]}),
            "RenderFailed: spec.overrides[0].images: no container has the image absent",
        ),
        (
            json!({"targetNamespace": "default"}),
            "TenantForbids: spec.targetNamespace: the Tenant team-a may not use the namespace default",
        ),
        (
            json!({"sources": [{"git": {"url": "https://git.example.com/team-b/x"}}]}),
            "TenantForbids: spec.sources[0]: the Tenant team-a may not use https://git.example.com/team-b/x",
        ),
    ] {
        let mut spec = spec;
        spec.as_object_mut().unwrap().entry("sources").or_insert(inline(&own));
        declare(spec);
        team.says(&[words]);
    }

    // Neither an editor nor an admin can forge the hub's records, and an editor cannot approve or widen its Tenant.
    let forgery = r#"patch atolldelivery shop-0 --type merge -p {"spec":{"rights":{"clusterRole":"cluster-admin"}}}"#;
    team.try_kubectl(forgery, "").fails(1, "cannot patch");
    hub.try_kubectl(&format!("-n team-a {forgery}"), "").fails(1, "only the hub writes this");
    hub.try_kubectl("-n team-a label atollrevision shop-1 forged=true", "").fails(1, "only the hub writes this");
    for what in ["create atollapprovals", "patch atolltenants", "patch atollclusters"] {
        assert_eq!(team.try_kubectl(&format!("auth can-i {what}"), "").code, Some(1), "{what}");
    }
    hub.kubectl("-n team-a create rolebinding approvers --clusterrole atoll-approver --user lead");
    until(|| hub.try_kubectl("--as lead -n team-a auth can-i create atollapprovals", "").code, |code| *code == Some(0));
    let preview = record("Plan", "team-a/peek", json!({"preview": {"digest": format!("sha256:{}", "0".repeat(64))}}));
    hub.try_kubectl("--as lead create -f -", &preview).fails(1, "a preview needs the right to create Applications");

    declare(json!({"sources": inline(&(own.clone() + &all))}));
    team.says(&["False ClusterFailed"]);
    hub.kubectl("delete atolltenant team-a");
    team.says(&["False NoTenant", "the namespace team-a is in no Tenant; an admin must add it"]);
    assert_eq!(fra.census("team-a"), before);
    assert!(!(plan + &hub.kubectl("get atoll,events -A -o yaml") + &fleet.log("fra-agent")).contains("hunter2"));

    team.try_kubectl("delete atollapp shop --timeout 2m", "").ok();
    assert!(fra.get("deployments", "team-a/web").is_null() && fra.get("secrets", "team-a-squatted/there").is_object());
    assert_eq!(fra.kubectl("get rolebindings,clusterrolebindings -A -l atoll.dev/tenant=team-a -o name"), "");
}

#[test]
fn a_remote_base_and_a_charts_dependency_count_as_sources_and_a_narrowed_tenant_still_prunes() {
    let (fleet, forge) = (Fleet::shared(), Forge::open());
    let (url, fra, team_b) = (forge.git_url("team-b"), fleet.on("fra"), Team { hub: fleet.hub(), name: "team-b" });
    let about = json!({"apiVersion": "v2", "name": "c", "version": "1.0.0", "dependencies": [{"name": "d", "version": "1.0.0", "repository": forge.charts_url()}]});
    let files = Folder::with(&[
        ("overlay/kustomization.yaml", &format!("resources: [\"{}?ref=main\"]", forge.git_url("foreign"))),
        ("chart/Chart.yaml", &about.to_string()),
        ("wide/all.yaml", &(config_map("settings", "a") + &within("team-b-old", &config_map("settings", "a")))),
        ("narrow/all.yaml", &config_map("settings", "a")),
    ]);
    forge.commit(&files, "team-b");
    let allow = |namespaces: Value| {
        team_b
            .hub
            .apply(team("team-b", |spec| (spec["sources"], spec["targetNamespaces"]) = (json!([url]), namespaces)));
    };
    let declare =
        |path: &str| team_b.hub.apply(team_b.application(json!({"sources": [{"git": {"url": url, "path": path}}]})));
    allow(json!(["team-b*"]));
    for (path, address) in [("overlay", forge.git_url("foreign")), ("chart", forge.charts_url())] {
        declare(path);
        team_b.says(&[&format!("the Tenant team-b may not use {address}")]);
    }
    declare("wide");
    team_b.says(&["True Healthy: 2 of 2"]);

    allow(json!(["team-b"]));
    team_b.says(&["False ClusterFailed", "may not use the namespace team-b-old"]);
    assert!(fra.get("configmaps", "team-b-old/settings").is_object());
    declare("narrow");
    team_b.says(&["True Healthy: 2 of 2"]);
    assert!(fra.get("configmaps", "team-b-old/settings").is_null());
    assert_eq!(fra.kubectl("get rolebindings -n team-b-old -o name"), "");

    // With a role that is mistyped, the binding that worked stays until the application has gone.
    team_b.hub.patch("atolltenant/team-b", json!({"spec": {"clusterRole": "admni"}}));
    team_b.says(&["False ClusterFailed", "this cluster has no ClusterRole admni"]);
    team_b.hub.kubectl("delete atollapp shop -n team-b --timeout 2m");
    assert_eq!(fra.kubectl("get rolebindings -n team-b -o name"), "");
    assert!(fra.get("configmaps", "team-b/settings").is_null());
}

#[test]
fn what_a_tenant_may_not_delete_is_not_pruned_for_it() {
    let fleet = Fleet::shared();
    let (team_c, hub, fra) = (Team { hub: fleet.hub(), name: "team-c" }, fleet.hub(), fleet.on("fra"));
    fra.kubectl("create clusterrole hoarder --verb get,list,watch,create,patch,update --resource configmaps");
    hub.apply(team("team-c", |spec| {
        (spec["clusters"], spec["clusterRole"]) = (json!({"names": ["fra"]}), "hoarder".into())
    }));
    let declare = |manifests: &str| hub.apply(team_c.application(json!({"sources": inline(manifests)})));
    declare(&(config_map("settings", "a") + &config_map("dropped", "a")));
    team_c.says(&["True Healthy"]);
    declare(&config_map("settings", "a"));
    team_c.says(&["ConfigMap team-c/dropped: cannot prune it", "User \"atoll:tenant:team-c\" cannot delete"]);

    hub.kubectl("-n team-c delete atollapp shop --timeout 2m");
    assert!(["team-c/settings", "team-c/dropped"].iter().all(|name| fra.get("configmaps", name).is_object()));
    until(
        || hub.kubectl("-n team-c get events --field-selector reason=Kept"),
        |events| events.contains("its Tenant may no longer touch it"),
    );
}

#[test]
fn not_even_an_admin_can_create_a_revision_or_a_delivery() {
    let fleet = Fleet::shared();
    let (app, hub) = (fleet.app("recorded", &["dub"]), fleet.hub());
    app.deploy(&config_map("settings", "a"));
    for (plural, name) in [("revisions", "recorded-1"), ("deliveries", "recorded-0")] {
        let mut copy = hub.get(plural, &format!("default/{name}"));
        copy["metadata"] = json!({"name": name, "namespace": "kube-public"});
        hub.try_kubectl("create --dry-run=server -f -", &copy.to_string()).fails(1, "only the hub writes this");
    }
    app.delete();
}
