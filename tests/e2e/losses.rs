//! Records and content that are lost, or that cannot be read.

use std::thread;

use serde_json::json;

use crate::harness::{Fleet, SETTINGS, assert_says, condition, manifests::*, run, until, until_equal};

#[test]
fn lost_content_removes_nothing_and_is_stored_again_from_whichever_copy_is_left() {
    let fleet = Fleet::exclusive();
    let (app, hub, fra) = (fleet.app("lost", &["fra"]), fleet.hub(), fleet.on("fra"));
    let manifests: String = (0..10).map(|index| config_map(&format!("map-{index}"), "lost")).collect();
    app.deploy(&manifests);
    let before = fra.census("lost");
    let digest = hub.get("revisions", "default/lost-1")["spec"]["digest"].as_str().unwrap()[7..].to_owned();
    let content = format!("atoll-content-{digest}-0");
    hub.kubectl(&format!("delete secret {content} -n atoll-system --wait=false"));
    hub.found("secrets", &format!("atoll-system/{content}"));

    fleet.sandbox("stop hub");
    hub.kubectl(&format!("delete secret {content} -n atoll-system"));
    hub.kubectl(&format!("delete secret atoll-upload-{digest}-0"));
    fleet.sandbox("start hub");
    app.says(&["False UploadUnreadable", "is missing; run `atoll deploy` again"]);
    app.place(json!({"names": ["fra", "dub"]}));
    until(
        || fleet.atoll("status lost").ok(),
        |status| status.contains("revision 1 was not taken: the hub has lost the content"),
    );
    assert_eq!(fra.census("lost"), before);

    app.try_deploy(&manifests, "").ok();
    app.says(&["True Healthy: 2 of 2"]);
    assert_eq!((app.states(), fra.census("lost")), ("dub=Ready@1 fra=Ready@1".to_owned(), before));

    // As if the hub had died between storing a Revision and its content, and the sources had then been broken.
    fleet.sandbox("stop hub");
    let mut hollow = hub.get("revisions", "default/lost-1");
    hollow["metadata"] = json!({"name": "lost-2", "labels": hollow["metadata"]["labels"]});
    (hollow["spec"]["number"], hollow["spec"]["digest"]) = (2.into(), format!("sha256:{}", "0".repeat(64)).into());
    hub.restore("create -f -", &hollow);
    app.edit(json!({"sources": []}));
    app.place(json!({"names": ["fra", "dub", "iad"]}));
    fleet.sandbox("start hub");
    until_equal(|| app.states(), "dub=Ready@1 fra=Ready@1 iad=Ready@1");
    app.delete();
}

#[test]
fn an_agent_that_cannot_read_its_record_leaves_the_objects_and_says_so() {
    let fleet = Fleet::exclusive();
    let (app, fra) = (fleet.app("future", &["fra"]), fleet.on("fra"));
    app.deploy(&web("a"));
    let before = fra.census("future");
    let mut records = fra.list("secrets", "atoll-agent").into_iter().map(|secret| secret["metadata"].clone());
    let record = records.find(|record| record["annotations"]["atoll.dev/application"] == "default/future").unwrap();
    let set_format = |format: &str| {
        fleet.sandbox("stop fra/agent");
        fra.kubectl(&format!(
            "annotate secret {} -n atoll-agent atoll.dev/format={format} --overwrite",
            record["name"].as_str().unwrap()
        ));
        fleet.sandbox("start fra/agent");
    };
    set_format("2");
    app.says(&["ClusterFailed", "has format 2, and this agent reads only format 1"]);
    set_format("1");
    app.says(&["True Healthy"]);
    assert_eq!(fra.census("future"), before);
}

#[test]
fn a_hub_that_has_lost_its_latest_records_does_not_roll_back() {
    let fleet = Fleet::exclusive();
    let (app, hub, fra) = (fleet.app("amnesia", &["fra"]), fleet.hub(), fleet.on("fra"));
    let inline = |value| json!([{"manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"value": value}}]}]);
    app.deploy(&config_map("settings", "0"));
    let edit = |value| {
        app.edit(json!({"sources": inline(value)}));
        app.says(&["True Healthy"]);
    };
    edit("old");
    let backup = hub.get("deliveries", "default/amnesia-0")["spec"].clone();
    edit("new");

    fleet.sandbox("stop hub");
    app.edit(json!({"sources": inline("old")}));
    let put_back = || {
        hub.restore(
            "patch atolldelivery/amnesia-0 --type json --patch-file /dev/stdin",
            &json!([{"op": "replace", "path": "/spec", "value": backup}]),
        );
    };
    put_back();
    hub.kubectl("delete atollrevision amnesia-3");
    fleet.sandbox("start hub");
    app.says(&["False ClusterAhead: fra holds revision 3, and the hub knows only revision 2"]);
    // It is frozen on every cluster, and not only on the one that is ahead.
    for (names, chosen) in [(&["fra", "dub"][..], "2 clusters chosen"), (&["fra"], "1 cluster chosen")] {
        app.place(json!({"names": names}));
        until(|| condition(&app.object(), "Scheduled"), |scheduled| scheduled.contains(chosen));
        let stored = hub.get("deliveries", "default/amnesia-0")["spec"].clone();
        assert_eq!((&stored["clusters"], &stored["suspended"]), (&backup["clusters"], &json!(true)));
    }
    assert_eq!(app.value(&fra, "settings"), "new");

    edit("newest");
    assert_eq!((app.states(), app.value(&fra, "settings")), ("fra=Ready@4".to_owned(), json!("newest")));

    // Someone may also agree to go back.
    fleet.sandbox("stop hub");
    app.edit(json!({"sources": inline("old")}));
    put_back();
    hub.kubectl("delete atollrevision amnesia-4");
    fleet.sandbox("start hub");
    app.says(&["False ClusterAhead: fra holds revision 4"]);
    let planned = run(&mut fleet.command("plan -f -"), &application("amnesia", app.object()["spec"].clone()));
    assert_says(&planned.out, "an Approval would be needed for going back from revision 4");
    assert_says(&fleet.atoll("approve amnesia").ok(), "going back from revision 4");
    app.is_ready_at(2);
    assert_eq!(app.value(&fra, "settings"), "old");
}

#[test]
fn an_object_that_does_not_decode_stalls_alone_and_an_expired_watch_recovers() {
    // The Lease outlasts the pause below, however slowly the API server starts.
    let settings = [&SETTINGS[..], &[("ATOLL_LEASE_DURATION", "2m")]].concat();
    let fleet = Fleet::tuned("--cluster fra=eu/eu-a", &settings);
    let (odd, other, hub, fra) =
        (fleet.app("odd", &["fra"]), fleet.app("other", &["fra"]), fleet.hub(), fleet.on("fra"));
    [&odd, &other].iter().for_each(|app| app.deploy(&web("1")));
    let before = fra.census("odd");

    // As if another version of the hub had known one more value.
    let values = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/deletionPolicy/enum/0";
    hub.kubectl(&format!(
        "patch crd applications.atoll.dev --type json -p {}",
        json!([{"op": "add", "path": values, "value": "Retired"}])
    ));
    until_equal(
        || hub.try_kubectl(r#"patch atollapp odd --type merge -p {"spec":{"deletionPolicy":"Retired"}}"#, "").code,
        Some(0),
    );
    odd.says(&["False Unreadable", "variant Retired"]);
    assert_eq!(odd.object()["status"]["clusters"]["ready"], 1);
    let values = values.replace("deletionPolicy", "drift");
    hub.kubectl(&format!(
        "patch crd holds.atoll.dev --type json -p {}",
        json!([{"op": "add", "path": values, "value": "Retired"}])
    ));
    let hold = record("Hold", "odd", json!({"application": "odd", "drift": "Retired"}));
    until_equal(|| hub.try_apply(&hold).code, Some(0));
    assert_says(&fleet.atoll("release other").err, "warning: the Hold default/odd is left out");
    fleet.sandbox("stop hub");
    fleet.sandbox("start hub");
    other.deploy(&web("2"));

    // While the hub is paused, the history that its watches would resume from is compacted away.
    fleet.signal("hub", "STOP");
    other.try_deploy(&web("3"), "").ok();
    fleet.kill("hub-apiserver");
    compact_etcd(&fleet);
    thread::scope(|scope| {
        scope.spawn(|| fleet.sandbox("start hub"));
        until_equal(|| hub.try_kubectl("get --raw /readyz", "").code, Some(0));
        fleet.signal("hub", "CONT");
    });
    until_equal(|| other.value(&fra, "settings"), "3");
    assert_eq!(fra.census("odd"), before);

    odd.edit(json!({"deletionPolicy": null}));
    odd.says(&["False InvalidHold", "cannot read the Hold odd"]);
    hub.kubectl("delete atollhold odd");
    odd.says(&["True Healthy"]);
}

fn compact_etcd(fleet: &Fleet) {
    let revision = fleet.etcdctl("endpoint status -w json").json()[0]["Status"]["header"]["revision"].clone();
    fleet.etcdctl(&format!("compact {revision} --physical")).ok();
}

#[test]
fn an_agent_that_lost_its_record_still_removes_the_application_and_no_copy_of_it() {
    let fleet = Fleet::exclusive();
    let (app, iad) = (fleet.app("forgotten", &["iad"]), fleet.on("iad"));
    // The group's preferred version lacks the second kind.
    let early = |text: String| {
        text.replace("idget", "asher").replace("\"v1\"", "\"v1alpha1\"").replace("test/v1", "test/v1alpha1")
    };
    iad.apply(definition("forgotten.test") + &early(definition("forgotten.test")));
    app.deploy(&(web("a") + &early(widget("forgotten.test"))));
    let marks = iad.get("configmaps", "forgotten/settings")["metadata"].clone();
    let copy = json!({"name": "copy", "namespace": "forgotten", "labels": marks["labels"], "annotations": marks["annotations"]});
    iad.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": copy}));
    fleet.sandbox("stop iad/agent");
    iad.kubectl("delete secrets -n atoll-agent -l atoll.dev/record");
    fleet.hub().kubectl("delete atollapp forgotten --wait=false");
    fleet.sandbox("start iad/agent");
    fleet.hub().gone("applications", "default/forgotten");
    assert!(iad.get("deployments", "forgotten/web").is_null() && app.value(&iad, "settings").is_null());
    assert_eq!(iad.kubectl("get washers.forgotten.test -A -o name"), "");
    assert!(!iad.get("configmaps", "forgotten/copy").is_null());
    assert!(!iad.kubectl("get clusterrolebindings -l atoll.dev/tenant -o yaml").contains("default/forgotten"));
}
