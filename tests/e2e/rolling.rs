//! Staged rollouts on real clusters.

use serde_json::json;

use crate::harness::{App, Fleet, assert_says, condition, manifests::*, repository, run, until, until_equal};

const ALL: [&str; 3] = ["fra", "dub", "iad"];

#[test]
fn a_broken_image_stops_at_the_canary_and_is_rolled_back_and_its_fix_goes_on_through_a_restart() {
    let fleet = Fleet::exclusive();
    let (app, hub, planes) = (App { fleet: &fleet, name: "checkout" }, fleet.hub(), ALL.map(|name| fleet.on(name)));
    let image = |tag: &str| {
        app.edit(json!({"overrides": [{"match": {"all": true}, "images": [{"name": "registry.example.com/checkout", "newTag": tag}]}]}));
    };
    let tags = |plane: usize| {
        let sets = planes[plane].list("replicasets.apps", "checkout");
        let image = |set: &serde_json::Value| {
            set["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap()[30..].to_owned()
        };
        let mut tags: Vec<_> = sets.iter().map(image).collect();
        tags.sort();
        tags.join(" ")
    };
    hub.kubectl("label atollcluster fra ring=canary --overwrite");
    hub.kubectl(&format!("apply -f {}", repository("examples/rollout")));
    let mut rollout = app.object()["spec"]["rollout"].clone();
    rollout["stages"][0]["soak"] = "1s".into();
    app.edit(json!({"rollout": rollout}));
    app.says(&["False AwaitingApproval: the stage rest waits for `atoll approve checkout`"]);
    assert_eq!(app.states(), "fra=Ready@1");
    fleet.atoll("approve checkout").ok();
    app.is_ready_at(1);

    // The time is cut short only once the canary has the revision, however long that takes.
    let runs_out = || {
        app.says_of("fra", "is crash-looping");
        app.edit(json!({"rollout": {"timeout": "1s"}}));
        app.says(&["False RolledBack: revision 2 failed at the stage canary (1 cluster not healthy within 1s: fra)"]);
        app.edit(json!({"rollout": {"timeout": "5m"}}));
        until_equal(|| app.states(), "dub=Pending@1 fra=Pending@1 iad=Pending@1");
        app.says(&["0 of 3 clusters ready, and 3 healthy at an earlier revision"]);
        assert_eq!([0, 1, 2].map(tags), ["1 broken", "1", "1"]);
    };
    image("broken");
    runs_out();
    let plan = |spec| run(&mut fleet.command("plan -f -"), &application("checkout", spec)).out;
    let mut spec = app.object()["spec"].clone();
    assert_says(&plan(spec.clone()), "! this is revision 2, whose rollout has failed");
    spec["overrides"][0]["images"][0]["newTag"] = "2".into();
    assert_says(&plan(spec.clone()), "! it would be rolled out in stages: canary, rest (on approval)");
    spec["rollout"]["stages"][0]["match"] = json!({"labels": {"matchLabels": {"ring": "canry"}}});
    assert_says(&plan(spec), "! its rollout would stall at the stage canary");
    assert_says(&fleet.atoll("retry checkout").ok(), "revision 2 of checkout is tried again");
    runs_out();

    image("2");
    app.says(&["False AwaitingApproval"]);
    assert_says(
        &fleet.atoll("status checkout").ok(),
        "Rollout: AwaitingApproval at the stage rest, with revision 3 on 1 cluster",
    );
    fleet.atoll("rollback checkout --to 3").fails(2, "would take it past its stages to dub, iad");
    // Neither a repair nor a restart brings a later stage what it is not yet to have.
    fleet.sandbox("stop dub/agent");
    planes[1].kubectl("delete deployment web -n checkout --cascade=foreground");
    // The repair is held up until the hub shows it, so that the `Ready` below is not the one from before.
    planes[1].limit_pods("checkout", 0);
    fleet.sandbox("start dub/agent");
    app.says_of("dub", "quota");
    planes[1].lift_pod_limit("checkout");
    until_equal(|| tags(1), "1");
    until_equal(|| app.counts(&planes, "/status/availableReplicas")[1], 1);
    app.says_of("dub", "kept at revision 1");
    until(
        || hub.get("deliveries", "default/checkout-0")["status"]["clusters"][0]["state"].clone(),
        |state| state == "Ready",
    );

    // The hub stops with one region under way, and the next goes only once that is healthy.
    planes[1].limit_pods("checkout", 1);
    fleet.atoll("approve atollapp/checkout").ok();
    app.says_of("dub", "quota");
    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    fleet.await_reconciled(3);
    assert_eq!([0, 1, 2].map(tags), ["1 2 broken", "1 2", "1"]);
    planes[1].lift_pod_limit("checkout");
    app.is_ready_at(3);
    assert_eq!(
        hub.list("approvals", "default").iter().filter(|one| one["spec"]["subject"]["name"] == "checkout").count(),
        2
    );
    let history = fleet.atoll("history checkout -o json").json()["revisions"].clone();
    let column = |key: &str| history.as_array().unwrap().iter().map(|row| row[key].clone()).collect::<Vec<_>>();
    assert_eq!(
        json!([column("rollout"), column("clusters")]),
        json!([["Complete", "RolledBack", "Complete"], [0, 0, 3]])
    );
    app.delete();
}

#[test]
fn a_rollback_keeps_a_secrets_new_value_and_its_revision_is_never_collected() {
    let fleet = Fleet::shared();
    let (app, hub, planes) =
        (fleet.app("reverting", &["fra", "iad"]), fleet.hub(), ["fra", "iad"].map(|name| fleet.on(name)));
    let declare = |value: usize| {
        app.declare(
            json!({"sources": inline(&config_map("settings", &value.to_string())), "secrets": [{"name": "reverting"}]}),
        )
    };
    let seen = || {
        planes.each_ref().map(|plane| {
            format!(
                "{} {}",
                app.value(plane, "settings").as_str().unwrap(),
                revealed(&plane.get("secrets", "reverting/reverting"), "key").unwrap()
            )
        })
    };
    hub.apply(deliverable("reverting", json!({"key": "revoked"})));
    declare(1);
    app.is_ready_at(1);
    fleet.atoll("rollback reverting").fails(2, "no earlier revision of reverting");
    declare(2);
    app.is_ready_at(2);
    hub.apply(deliverable("reverting", json!({"key": "fresh"})));
    until_equal(seen, ["2 fresh", "2 fresh"]);

    assert_says(&fleet.atoll("rollback reverting").ok(), "pins every cluster to revision 1");
    until_equal(seen, ["1 fresh", "1 fresh"]);
    app.says(&["True Pinned: 2 of 2 clusters ready, with a Hold that pins revision 1 in its place"]);
    let planned = run(&mut fleet.command("plan reverting -f -"), &config_map("settings", "3"));
    assert_says(&planned.out, "! not asked, as it is held: fra, iad");
    for revision in 3..=13 {
        declare(revision);
        app.is_ready_at(revision as i64);
    }
    hub.gone("revisions", "default/reverting-3");
    assert_says(&condition(&app.object(), "Held"), "pinned on fra, iad");
    assert!(hub.get("revisions", "default/reverting-1").is_object() && seen() == ["1 fresh", "1 fresh"]);
    assert_eq!(app.object()["status"]["rollout"]["from"], 1);
    fleet.atoll("rollback reverting --to 3").fails(2, "has no revision 3");

    fleet.atoll("release reverting").ok();
    until_equal(seen, ["13 fresh", "13 fresh"]);
    app.delete();
}
