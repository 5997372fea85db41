//! Changes that need more than an apply: Jobs, an order among objects, and fields that cannot be edited.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::harness::{Fleet, Webhook, assert_says, manifests::*, until, until_equal};

#[test]
fn a_job_runs_once_for_each_spec_and_its_result_outlives_it() {
    let fleet = Fleet::exclusive();
    let (app, fra) = (fleet.app("once", &["fra"]), fleet.on("fra"));
    let fleeting = |name, image, seconds: u32| {
        edited(&job(name, image), |job| job["spec"]["ttlSecondsAfterFinished"] = seconds.into())
    };
    let jobs =
        |image| fleeting("instant", image, 0) + &fleeting("brief", "job:1", 2) + &fleeting("doomed", "job:broken", 0);
    let all_runs = || ["instant", "brief", "doomed"].map(|name| fra.runs("once", name));
    let only_doomed_failed = |revision| {
        until_equal(|| app.states(), format!("fra=Failed@{revision}"));
        let message = || fleet.atoll("status once -o json").json()["clusters"][0]["message"].clone();
        until_equal(message, "Job once/doomed: Job has reached the specified backoff limit");
        until_equal(|| fra.list("jobs.batch", "once").len(), 0);
    };
    app.try_deploy(&(jobs("job:1") + &config_map("sibling", "1")), "").ok();
    only_doomed_failed(1);

    fleet.sandbox("stop fra/agent");
    fleet.sandbox("start fra/agent");
    app.try_deploy(&(jobs("job:1") + &config_map("sibling", "2")), "").ok();
    only_doomed_failed(2);
    until_equal(all_runs, [1, 1, 1]);
    app.try_deploy(&(jobs("job:2") + &config_map("sibling", "2")), "").ok();
    only_doomed_failed(3);
    until_equal(all_runs, [2, 1, 1]);

    // This one ends and is cleaned up while the agent is away.
    let waiting = edited(&fleeting("unseen", "job:1", 0), |job| {
        job["spec"]["template"]["spec"]["nodeSelector"] = json!({"open": "yes"})
    });
    app.try_deploy(&waiting, "").ok();
    app.says(&["Job once/unseen: it has not finished", "it cannot be scheduled: no simulated node suits it"]);
    fleet.sandbox("stop fra/agent");
    fra.kubectl("label nodes --all open=yes");
    fra.gone("jobs.batch", "once/unseen");
    fleet.sandbox("start fra/agent");
    app.says(&["False ClusterFailed", "Job once/unseen: its result is unknown"]);
    assert_eq!((fra.runs("once", "unseen"), all_runs()), (1, [2, 1, 1]));
    app.delete();
}

#[test]
fn a_migration_ends_before_the_deployment_changes_and_one_that_fails_holds_it_back() {
    let fleet = Fleet::shared();
    let (app, dub) = (fleet.app("ordered", &["dub"]), fleet.on("dub"));
    let release = |migration: &str, image| {
        let job = edited(&job("migrate", migration), |job| {
            job["spec"]["template"]["spec"]["serviceAccountName"] = "migrator".into()
        });
        let account = document(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "migrator"}}));
        deployment("web", image) + &annotated(&annotated(&job, "order", "-1"), "replace", "true") + &account
    };
    let image = || dub.get("deployments", "ordered/web")["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    app.deploy(&release("migrate:1", "web:1"));
    app.try_deploy(&release("migrate:broken", "web:2"), "--wait").fails(1, "Job ordered/migrate: Job has reached");
    app.says(&[
        "container main failed (exit code 1, Error)",
        "Deployment ordered/web: it waits for Job ordered/migrate",
    ]);
    assert_eq!(image(), "web:1");

    app.deploy(&release("migrate:2", "web:2"));
    assert_eq!(image(), "web:2");
    until_equal(|| dub.runs("ordered", "migrate"), 3);
    app.try_deploy(&annotated(&deployment("web", "web:2"), "order", "first"), "")
        .fails(2, "standard input:2: the annotation atoll.dev/order must be a whole number in quotes");
    app.delete();
}

#[test]
fn an_immutable_field_is_named_and_only_an_object_that_opts_in_is_replaced() {
    let fleet = Fleet::shared();
    let (app, iad) = (fleet.app("fixed", &["iad"]), fleet.on("iad"));
    let object = |version: &str, kind: &str, spec: Value| {
        document(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "db"}, "spec": spec}))
    };
    let claim = |class: &str| json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}});
    let service = |address: Option<&str>, port: u32| {
        object("v1", "Service", json!({"clusterIP": address, "ports": [{"port": port}]}))
    };
    let set = |class| {
        edited(&deployment("db", "db:1"), |set| {
            set["kind"] = "StatefulSet".into();
            set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim(class)}]);
            set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
        })
    };
    let old =
        [job("db", "job:1"), service(None, 80), set("slow"), object("v1", "PersistentVolumeClaim", claim("slow"))];
    let new = [
        job("db", "job:2"),
        service(Some("None"), 80),
        set("fast"),
        object("v1", "PersistentVolumeClaim", claim("fast")),
    ];
    let uids = || {
        let kinds = ["jobs.batch", "services", "statefulsets.apps", "persistentvolumeclaims"]
            .map(|plural| (plural, "fixed/db"));
        let held = [("pods", "fixed/db-0"), ("persistentvolumeclaims", "fixed/data-db-0")];
        kinds
            .iter()
            .chain(&held)
            .map(|(plural, name)| iad.get(plural, name)["metadata"]["uid"].clone())
            .collect::<Vec<_>>()
    };
    app.deploy(&old.concat());
    let before = uids();
    assert!(before.iter().all(Value::is_string), "{before:?}");
    let with = |index: usize, changed: String| {
        let mut documents = old.clone();
        documents[index] = changed;
        app.try_deploy(&documents.concat(), "--wait").err
    };
    for (index, field) in
        ["spec.template: field is immutable", "spec.clusterIPs[0]: may not change", "spec: updates to statefulset"]
            .iter()
            .enumerate()
    {
        let said = with(index, new[index].clone());
        assert_says(&said, &format!("fixed/db: it cannot take this change in place: {field}"));
        assert_says(&said, "annotate it atoll.dev/replace");
    }
    let replaceable = |document: &String| annotated(document, "replace", "true");
    assert_says(&with(3, replaceable(&new[3])), "Replacing it would destroy what it holds");
    assert_says(&with(1, replaceable(&service(Some("None"), 70_000))), "must be between 1 and 65535");
    assert_eq!(uids(), before);

    app.deploy(&(new[..3].iter().map(replaceable).collect::<String>() + &old[3]));
    let kept: Vec<_> = uids().iter().zip(&before).map(|(now, before)| now == before).collect();
    assert_eq!(kept, [false, false, false, true, true, true]);
    assert_eq!(iad.get("services", "fixed/db")["spec"]["clusterIP"], "None");

    // Nor do the set's claims go with the application, whatever its retention policy says.
    app.delete();
    let why = &iad.get("statefulsets.apps", "fixed/db")["metadata"]["annotations"]["atoll.dev/kept"];
    assert_says(why.as_str().unwrap(), "its retention policy would delete its claims with it");
    assert_eq!(uids()[5], before[5]);
}

#[test]
fn a_manifest_is_not_blamed_when_its_trial_gets_no_verdict_or_the_old_object_goes_meanwhile() {
    let fleet = Fleet::shared();
    let (app, iad) = (fleet.app("retried", &["iad"]), fleet.on("iad"));
    let migration = |image| annotated(&job("migrate", image), "replace", "true");
    app.deploy(&migration("migrate:1"));

    // The first creation that it is asked about is the trial, which comes just after the refused apply.
    let deletion = Arc::new(OnceLock::new());
    let webhook = Webhook::serve({
        let deletion = deletion.clone();
        move |_| {
            deletion.get_or_init(|| fleet.on("iad").try_kubectl("delete job migrate -n retried --wait=false", "").code);
            json!([])
        }
    });
    let rule = json!({"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"], "operations": ["CREATE"]});
    let configure = |client: &Value| iad.apply(admission("retried", "retried", rule.clone(), client));
    let untrusted = "failed calling webhook";
    configure(&json!({"url": webhook.client_config["url"]}));
    let probe = || iad.try_kubectl("create -n retried --dry-run=server -f -", &job("probe", "job:1")).err;
    until(probe, |said| said.contains(untrusted));
    app.try_deploy(&migration("migrate:2"), "").ok();
    app.says_of("iad", untrusted);
    assert_eq!(app.states(), "iad=Progressing@2");

    configure(&webhook.client_config);
    app.is_ready_at(2);
    assert_eq!(deletion.get(), Some(&Some(0)));
    let log = fleet.log("iad-agent");
    let complaints =
        Vec::from_iter(log.lines().filter(|line| line.contains("cannot apply") && line.contains("retried")));
    assert!(!complaints.is_empty() && complaints.iter().all(|line| line.contains(untrusted)), "{complaints:#?}");
    iad.kubectl("delete mutatingwebhookconfiguration retried");
    app.delete();
}

#[test]
fn a_definition_is_not_replaced_while_another_application_has_objects_of_it() {
    let fleet = Fleet::shared();
    let (definer, user, iad) = (fleet.app("definer", &["iad"]), fleet.app("definers-user", &["iad"]), fleet.on("iad"));
    let scoped = |scope: &str| {
        edited(&definition("definer.test"), |definition| {
            definition["metadata"]["annotations"] = json!({"atoll.dev/replace": "true", "atoll.dev/prune": "true"});
            definition["spec"]["scope"] = scope.into();
        })
    };
    definer.deploy(&scoped("Namespaced"));
    user.deploy(&widget("definer.test"));
    let uid = || iad.kubectl("get widgets.definer.test one -n definers-user -o jsonpath={.metadata.uid}");
    let before = uid();
    assert_says(&definer.try_deploy(&scoped("Cluster"), "--wait").err, "would destroy another application's objects");
    assert_eq!(uid(), before);
}

#[test]
fn an_object_stays_the_same_one_when_its_version_or_namespace_is_spelt_otherwise() {
    let fleet = Fleet::shared();
    let (app, fra, group) = (fleet.app("respelt", &["fra"]), fleet.on("fra"), "twice.example.com");
    let twice = edited(&definition(group), |definition| {
        let mut second = definition["spec"]["versions"][0].clone();
        (second["name"], second["storage"]) = ("v2".into(), false.into());
        definition["spec"]["versions"].as_array_mut().unwrap().push(second);
    });
    app.deploy(&(twice.clone() + &widget(group) + &web("a")));
    let identities =
        || (fra.get(&format!("widgets.{group}"), "respelt/one")["metadata"]["uid"].clone(), fra.census("respelt"));
    let before = identities();
    let placed = edited(&config_map("settings", "a"), |map| map["metadata"]["namespace"] = "respelt".into());
    app.deploy(&(twice + &widget(group).replace("/v1", "/v2") + &deployment("web", "web:1") + &placed));
    assert_eq!(until(identities, |(uid, _)| uid.is_string()), before);
    app.delete();
}

#[test]
fn an_object_that_answers_to_two_groups_is_not_pruned_when_it_moves_to_the_other() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("regrouped", &["fra"]), fleet.on("fra"));
    let event = |version: &str, about: &str, reporter: &str| {
        document(json!({
            "apiVersion": version, "kind": "Event", "metadata": {"name": "notice"},
            about: {"kind": "ConfigMap", "namespace": "regrouped", "name": "settings"},
            reporter: "example.com/test", "reportingInstance": "test", "eventTime": "2026-01-01T00:00:00.000000Z",
            "type": "Normal", "action": "Notify", "reason": "Noticed",
        }))
    };
    let uid = || fra.found("events", "regrouped/notice")["metadata"]["uid"].clone();
    app.deploy(&event("v1", "involvedObject", "reportingComponent"));
    let before = uid();
    app.deploy(&event("events.k8s.io/v1", "regarding", "reportingController"));
    assert_eq!(uid(), before);
    app.delete();
}

#[test]
fn a_replacement_is_made_even_where_drift_is_only_reported_and_an_ignored_mapping_keeps_all_its_keys() {
    let fleet = Fleet::shared();
    let (app, dub) = (fleet.app("lenient", &["dub"]), fleet.on("dub"));
    let release = |image, value| annotated(&job("once", image), "replace", "true") + &config_map("settings", value);
    app.deploy(&release("job:1", "a"));
    app.edit(json!({"drift": "Report", "ignoreFields": [{"target": {"kind": "ConfigMap"}, "paths": ["/data"]}]}));
    app.is_ready_at(2);
    dub.merge("configmaps", "lenient/settings", &json!({"data": {"value": "theirs"}}));
    app.deploy(&release("job:2", "b"));
    assert_eq!(dub.get("jobs.batch", "lenient/once")["spec"]["template"]["spec"]["containers"][0]["image"], "job:2");
    assert_eq!(app.value(&dub, "settings"), "theirs");
    until_equal(|| dub.runs("lenient", "once"), 2);
    app.delete();
}
