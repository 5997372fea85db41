//! Nothing is made twice, and nothing is destroyed unasked.

use std::process::Command;

use serde_json::{Value, json};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::harness::{
    Backend, Fleet, Mood, SETTINGS, assert_says, condition,
    manifests::{document, record, revealed, team},
    providers::{Cloud, RANDOM, RESTAPI, thing},
    repository, run, until, until_equal,
};

/// The ids of its host's children.
fn plugins(cloud: &Cloud<'_>) -> Vec<String> {
    let (mut system, host) = (System::new().unwrap(), cloud.fleet.process_id(&cloud.host()));
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
    let own =
        system.processes().values().filter(|process| process.parent().is_some_and(|parent| parent.as_u32() == host));
    own.map(|process| process.pid().to_string()).collect()
}

#[test]
fn a_resource_whose_creation_was_not_heard_of_is_found_again_by_its_key() {
    let (fleet, backend) = (Fleet::shared(), Backend::start());
    let cloud = fleet.github("forgetful", &backend);
    for (made, trouble) in ["reply", "plugin", "host"].into_iter().enumerate() {
        let object = &format!("Repository/{trouble}");
        backend.ledger().mood = if trouble == "reply" { Mood::LosesReplies } else { Mood::Hangs };
        backend.ledger().hides = true;
        cloud.apply(object, json!({"forProvider": {"name": trouble}}));
        until_equal(|| backend.count("POST"), made + 1);
        match trouble {
            "plugin" => {
                drop(run(Command::new("sh").args(["-c", r#"kill -s KILL "$@""#, "sh"]).args(plugins(&cloud)), "").ok())
            }
            "host" => fleet.signal(&cloud.host(), "KILL"),
            _ => {}
        }
        cloud.is_synced(object, "it may have been made at");
        backend.ledger().mood = Mood::Well;
        backend.ledger().hides = false;
        assert_eq!(cloud.is_synced(object, "True")["status"]["atProvider"]["id"], trouble);
        assert_eq!(backend.count("POST"), made + 1);
        cloud.delete(object);
        cloud.gone(object);
        assert!(backend.ledger().items.is_empty());
    }
}

#[test]
fn one_with_no_key_waits_for_a_person_and_a_host_that_is_told_to_stop_finishes_first() {
    let (fleet, backend) = (Fleet::shared(), Backend::start());
    let cloud = fleet.rest("keyless", &backend);
    assert_eq!(cloud.hub.get("providers", "keyless")["status"]["plugin"]["protocol"], 6);
    backend.ledger().mood = Mood::LosesReplies;
    for object in ["Object/found", "Object/lost"] {
        cloud.apply(object, thing(object));
        cloud.is_synced(object, "give its id in spec.importId");
    }
    backend.ledger().mood = Mood::Well;
    cloud.passes(4);
    assert_eq!(backend.count("POST"), 2);
    cloud.merge("Object/found", json!({"spec": {"importId": "/things/1"}}));
    assert_eq!(cloud.is_synced("Object/found", "True")["status"]["atProvider"]["id"], "1");
    backend.ledger().items.remove("/things/2").unwrap();
    fleet.atoll("approve objects.keyless.atoll.dev/lost").ok();
    cloud.is_synced("Object/lost", "True");

    backend.ledger().mood = Mood::Hangs;
    cloud.apply("Object/slow", thing("slow"));
    until(|| condition(&cloud.get("Object/slow"), "Ready"), |ready| ready.contains("Creating"));
    let first = fleet.process_id(&cloud.host());
    fleet.signal(&cloud.host(), "TERM");
    until(|| fleet.log(&cloud.host()), |log| log.contains("finishing"));
    backend.ledger().mood = Mood::Well;
    until(|| fleet.process_id(&cloud.host()), |now| *now != first);
    until(|| condition(&cloud.get("Object/slow"), "Ready"), |ready| ready.starts_with("True"));
    assert_eq!(backend.count("POST"), 4);
    assert_eq!(backend.ledger().items.len(), 3);
}

#[test]
fn a_replacement_waits_for_an_approval_of_that_very_change() {
    let fleet = Fleet::shared();
    let (cloud, pet) = (fleet.cloud("renewing", &RANDOM, json!({"resources": ["random_pet"]}), json!({})), "Pet/rex");
    let (length, id) = (
        |length: u32| json!({"forProvider": {"length": length}}),
        || cloud.get(pet)["status"]["atProvider"]["id"].clone(),
    );
    let first = cloud.make(pet, length(2))["id"].clone();
    cloud.apply(pet, length(3));
    let waiting = cloud
        .is_synced(pet, "(for a change of length) waits for `atoll approve pet.renewing.atoll.dev/rex -n default`");
    cloud.apply(pet, length(4));
    cloud.is_synced(pet, "waits for");
    let subject = json!({"kind": "Pet.renewing.atoll.dev", "name": "rex"});
    let approval =
        json!({"subject": subject, "digest": waiting["status"]["approvals"][0]["digest"], "approver": "ops"});
    cloud.hub.restore(
        "create -f -",
        &serde_json::from_str(record("Approval", "rex-old", approval).trim_start_matches("---")).unwrap(),
    );
    cloud.hub.says("approvals", "default/rex-old", &["Stale"]);
    assert_eq!(id(), first);
    assert_says(&fleet.atoll("approve pet.renewing.atoll.dev/rex").ok(), "making it again");
    cloud.is_synced(pet, "True");
    assert_eq!(id().as_str().unwrap().split('-').count(), 4);

    cloud.apply(pet, json!({"replacePolicy": "Never", "forProvider": {"length": 5}}));
    cloud.is_synced(pet, "a change of length takes a replacement, and replacePolicy is Never");
    cloud
        .merge(pet, json!({"metadata": {"labels": {"atoll.dev/protect": "true"}}, "spec": {"replacePolicy": "Allow"}}));
    cloud.is_synced(pet, "making it again");
    cloud.delete(pet);
    cloud.is_synced(pet, "the deletion of Pet rex waits");
    fleet.atoll("approve pet.renewing.atoll.dev/rex --gate Protect").ok();
    cloud.gone(pet);
}

#[test]
fn removing_a_provider_its_config_its_kind_or_a_namespace_destroys_nothing() {
    let (fleet, backend) = (Fleet::shared(), Backend::start());
    let (cloud, kept) = (fleet.rest("lasting", &backend), "Object/lasting/kept");
    let (hub, tenant) = (&cloud.hub, team("lasting", |spec| spec["providerConfigs"] = json!(["last*"])));
    hub.apply(&tenant);
    let id = cloud.make(kept, thing("kept"))["id"].clone();

    hub.kubectl("delete crd objects.lasting.atoll.dev");
    until(|| hub.try_apply(cloud.manifest(kept, thing("kept"))), |ran| ran.code == Some(0));
    assert_eq!(cloud.is_synced(kept, "True")["status"]["atProvider"]["id"], id);

    cloud.merge(kept, json!({"metadata": {"labels": {"atoll.dev/protect": "true"}}}));
    hub.kubectl("delete namespace lasting --timeout 2m");
    hub.apply(&tenant);
    assert_eq!(cloud.make(kept, thing("kept"))["id"], id);

    hub.merge("providers", "lasting", &json!({"spec": {"resources": []}}));
    hub.says("providers", "lasting", &["True", "it serves Object"]);
    hub.kubectl("delete atollprovider/lasting atollproviderconfig/lasting --wait=false");
    for plural in ["providers", "providerconfigs"] {
        hub.says(plural, "lasting", &["InUse", "Object lasting/kept"]);
    }
    cloud.passes(2);
    assert_eq!((backend.count("POST"), backend.count("DELETE")), (1, 0));

    cloud.delete(kept);
    for plural in ["providers", "providerconfigs"] {
        hub.gone(plural, "lasting");
    }
    assert!(backend.ledger().items.is_empty() && cloud.states().is_empty());
    assert_eq!(
        hub.kubectl("get crd,clusterroles,clusterrolebindings,deployments -A -l atoll.dev/provider=lasting -o name"),
        ""
    );
    until(|| fleet.path("state/provider.lasting.host").exists(), |runs| !runs);
}

#[test]
fn after_a_restore_with_no_status_in_either_order_nothing_is_made_twice_or_deleted() {
    let (fleet, backend) = (Fleet::shared(), Backend::start());
    let rest = fleet.rest("restored", &backend);
    let random = fleet.cloud("reborn", &RANDOM, json!({"resources": ["random_password"]}), json!({}));
    let (hub, all) = (&rest.hub, [(&rest, "Object/back"), (&random, "Password/back")]);
    rest.make("Object/back", thing("back"));
    random
        .make("Password/back", json!({"forProvider": {"length": 12}, "writeConnectionSecretToRef": {"name": "back"}}));
    let password = revealed(&hub.get("secrets", "default/back"), "result").unwrap();
    let saved = |mut object: Value| {
        json_patch::merge(
            &mut object,
            &json!({"status": null, "metadata": {"uid": null, "resourceVersion": null, "managedFields": null}}),
        );
        document(object)
    };
    let objects: String = all.iter().map(|(cloud, object)| saved(cloud.get(object))).collect();
    let secret = |mut state: Value| {
        (state["apiVersion"], state["kind"]) = ("v1".into(), "Secret".into());
        saved(state)
    };
    let states: String = all.iter().flat_map(|(cloud, _)| cloud.states()).map(secret).collect();
    for is_state_first in [true, false] {
        for (cloud, object) in all {
            cloud.scale(0);
            cloud.merge(object, json!({"metadata": {"finalizers": null}}));
        }
        hub.try_kubectl("delete -f -", &(objects.clone() + &states)).ok();
        hub.kubectl("delete secret back");
        all.iter().for_each(|(cloud, _)| cloud.scale(1));
        if !is_state_first {
            hub.try_kubectl("create -f -", &objects).ok();
            all.iter().for_each(|(cloud, object)| drop(cloud.is_synced(object, "it may have been made")));
        }
        hub.try_kubectl("create -f -", &(states.clone() + if is_state_first { &objects } else { "" })).ok();
        all.iter().for_each(|(cloud, object)| drop(cloud.is_synced(object, "True")));
        assert_eq!(revealed(&hub.get("secrets", "default/back"), "result").unwrap(), password);
        assert_eq!(backend.ledger().writes, ["POST /things"]);
    }

    let name = rest.states()[0]["metadata"]["name"].as_str().unwrap().to_owned();
    hub.merge("secrets", &format!("atoll-system/{name}"), &json!({"stringData": {"state": "damaged"}}));
    rest.is_synced("Object/back", &format!("its state in the Secret atoll-system/{name} cannot be read"));
    assert_eq!(backend.ledger().writes, ["POST /things"]);
}

#[test]
fn what_is_only_out_of_sight_is_neither_made_again_nor_forgotten() {
    let (fleet, backend) = (Fleet::shared(), Backend::start());
    let (cloud, late) = (fleet.github("purblind", &backend), "Repository/late");
    backend.ledger().hides_after_reading = true;
    cloud.apply(late, json!({"forProvider": {"name": "late"}}));
    cloud.is_synced(late, "it has not been seen since it was made");
    backend.ledger().hides = false;
    cloud.is_synced(late, "True");

    backend.ledger().mood = Mood::Refuses;
    backend.ledger().hides = true;
    cloud.is_synced(late, "it cannot be made");
    backend.ledger().hides = false;
    cloud.is_synced(late, "True");
    assert_eq!(backend.count("POST"), 1);

    cloud.delete(late);
    cloud.is_synced(late, "it cannot be deleted");
    cloud.merge(late, json!({"metadata": {"labels": {"atoll.dev/protect": "true"}}}));
    cloud.is_synced(late, "the deletion of Repository late waits");
    backend.ledger().mood = Mood::Well;
    cloud.passes(2);
    assert_eq!(backend.count("DELETE"), 0);
}

#[test]
fn a_plugin_sees_the_pods_identity_only_if_told_to_and_deleting_atolls_definitions_destroys_nothing() {
    let backend = Backend::start();
    let fleet =
        Fleet::tuned("--hub-only", &[&SETTINGS[..], &[("REST_API_URI", &*backend.url.clone().leak())]].concat());
    let (mut config, spec) = (backend.as_rest(), json!({"resources": ["restapi_object"], "serviceAccountName": "own"}));
    config.as_object_mut().unwrap().remove("uri");
    fleet.hub().kubectl("-n atoll-system create serviceaccount own");
    let cloud = fleet.cloud("rest", &RESTAPI, spec.clone(), json!({"config": config}));
    let host = cloud.hub.get("deployments", "atoll-system/atoll-provider-rest");
    assert_eq!(host["spec"]["template"]["spec"]["serviceAccountName"], "own");
    cloud.apply("Object/kept", thing("kept"));
    cloud.is_synced("Object/kept", "False");
    assert_eq!(backend.count(""), 0);
    cloud.hub.merge("providerconfigs", "rest", &json!({"spec": {"identity": "Pod"}}));
    let id = cloud.is_synced("Object/kept", "True")["status"]["atProvider"]["id"].clone();

    // The host that is replaced keeps its rights until the next is ready.
    let bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
    let binding =
        || serde_json::from_str::<Value>(&cloud.hub.kubectl(&format!("get --raw {bindings}/atoll-provider:rest")));
    let accounts = |binding: &Value| {
        Value::from_iter(binding["subjects"].as_array().unwrap().iter().map(|own| own["name"].clone()))
    };
    let since = binding().unwrap()["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
    cloud.hub.kubectl("-n atoll-system create serviceaccount next");
    cloud.hub.merge("providers", "rest", &json!({"spec": {"serviceAccountName": "next"}}));
    until_equal(|| accounts(&binding().unwrap()), json!(["next"]));
    let query =
        format!("watch=1&timeoutSeconds=1&resourceVersion={since}&fieldSelector=metadata.name=atoll-provider:rest");
    let history = cloud.hub.kubectl(&format!("get --raw {bindings}?{query}"));
    let first: Value = serde_json::from_str(history.lines().next().unwrap()).unwrap();
    assert_eq!(accounts(&first["object"]), json!(["next", "own"]));

    let definitions = "providers.atoll.dev providerconfigs.atoll.dev";
    cloud.hub.kubectl(&format!("delete crd {definitions} --timeout 2m"));
    cloud.hub.kubectl(&format!("apply --server-side -f {}", repository("deploy/crds.yaml")));
    cloud.hub.kubectl(&format!("wait --for condition=Established crd {definitions}"));
    let cloud = fleet.cloud("rest", &RESTAPI, spec, json!({"config": config, "identity": "Pod"}));
    cloud.passes(2);
    assert_eq!(cloud.is_synced("Object/kept", "True")["status"]["atProvider"]["id"], id);
    assert_eq!(backend.ledger().writes, ["POST /things"]);
}
