//! Editing and deleting Stacks, and what protects their instances meanwhile.

use serde_json::json;

use crate::harness::{Fleet, assert_says, manifests::*, run, stacks::*, until, until_equal};

#[test]
fn a_mistake_is_reported_with_its_path_and_the_last_good_version_goes_on_serving() {
    let hub = Fleet::shared().hub();
    let body = |fields: &str, data: &str| {
        format!("schema: {{spec: {{{fields}}}}}\nresources:{}", map("one", "${schema.metadata.name}", data, ""))
    };
    let (fields, data) =
        (r#"size: integer, tier: "string | default=low""#, r#"value: "${string(10 / schema.spec.size)}""#);
    hub.define("Gadget", &body(fields, data));
    hub.apply(namespace("gadgets") + &instance("Gadget", "gadgets/old", json!({"size": 2})));
    hub.says("gadgets.gadget.test", "gadgets/old", &["True"]);
    let at = "InvalidStack: spec.resources[0].template.data.value: ";
    let mistakes = [
        (body(fields, r#"value: "${one.data.x}""#), format!("{at}one reads itself")),
        (body(fields, r#"value: "${two.data.x}""#), format!("{at}in `${{two.data.x}}`: unknown name \"two\"")),
        (body(fields, r#"value: "${shout('a')}""#), "unknown function \"shout\"".to_owned()),
        (
            body(fields, r#"value: "${schema.spec.sise}""#),
            format!("{at}schema.spec.sise: unknown field; did you mean \"size\"?"),
        ),
        (
            body(r#"size: "integer | default=0 minimum=1""#, data),
            "spec.schema.spec.size: the default: it must be at least 1".to_owned(),
        ),
        (
            body(r#"size: 'integer | validation="self.nope()"'"#, data),
            "InvalidStack: the API server refuses its schema".to_owned(),
        ),
        (
            body("size: string", ""),
            "BreakingChange: the schema would break 1 instance, such as gadgets/old (spec.size: it must be text)"
                .to_owned(),
        ),
        (body("count: integer", ""), "gadgets/old (spec.size: unknown field".to_owned()),
        (
            body(r#"size: integer, owner: "string | required=true""#, data),
            "gadgets/old (spec.owner: it is required)".to_owned(),
        ),
    ];
    for (body, words) in mistakes {
        hub.apply(stack("Gadget", &body));
        hub.says("stacks", "gadget", &["False", &words, "the last good version is still served"]);
    }
    hub.apply(instance("Gadget", "gadgets/new", json!({"size": 5})));
    assert_eq!(hub.found("configmaps", "gadgets/new")["data"]["value"], "2");

    // Once the instances fit, it goes through. A field that has only its default loses nothing by going.
    hub.apply(stack("Gadget", &body(r#"size: "integer | maximum=4""#, data)));
    hub.says("stacks", "gadget", &["gadgets/new (spec.size: it must be at most 4)"]);
    hub.merge("gadgets.gadget.test", "gadgets/new", &json!({"spec": {"size": 0}}));
    hub.says("stacks", "gadget", &["True Served"]);
    hub.says(
        "gadgets.gadget.test",
        "gadgets/new",
        &["False ResourceFailed", "one: spec.resources[0].template.data.value: in `${string(10 / schema.spec.size)}`"],
    );
    assert_eq!(hub.get("configmaps", "gadgets/new")["data"]["value"], "2", "a failed evaluation deletes nothing");

    hub.apply(stack("Gadget", "{}").replace(r#""name":"gadget""#, r#""name":"twin""#));
    hub.says("stacks", "twin", &["Conflict: the Stack gadget defines Gadget.gadget.test already"]);
    hub.kubectl("delete atollstack twin --timeout 2m");
    hub.kubectl("delete atollstack gadget --wait=false");
    hub.says("stacks", "gadget", &["InstancesExist: its deletion waits while it has 2 instances"]);
    hub.kubectl("-n gadgets delete configmap old");
    hub.found("configmaps", "gadgets/old");
    hub.kubectl("-n gadgets delete gadgets --all --timeout 2m");
    hub.gone("stacks", "gadget");
    assert_eq!(hub.kubectl("get crd,clusterroles,secrets -A -l atoll.dev/stack=gadget -o name"), "");
}

#[test]
fn an_edit_shows_in_a_plan_and_a_bad_one_reaches_no_more_instances_than_its_budget() {
    let fleet = Fleet::shared();
    let hub = fleet.hub();
    let body = |value: &str| {
        let one = map(
            "one",
            "${schema.metadata.name}",
            &format!("value: {value}"),
            r#"readyWhen: ["${one.data.value != 'bad'}"]"#,
        );
        format!("rollout: {{maxUnavailable: 2}}\nconnection: {{password: secret-{value}}}\nresources:{one}")
    };
    let plan = |files: &str| run(&mut fleet.command("plan -f -"), files);
    hub.apply(namespace("lamps"));
    let first = plan(&(stack("Lamp", &body("v1")) + &instance("Lamp", "lamps/a", json!({}))));
    assert!(
        first.code == Some(1)
            && first.out.contains("+ create ConfigMap lamps/a")
            && hub.get("stacks", "lamp").is_null(),
        "{first:?}"
    );
    hub.define("Lamp", &body("v1"));
    hub.apply(["a", "b", "c", "d", "e"].map(|name| instance("Lamp", &format!("lamps/{name}"), json!({}))).concat());
    until_equal(
        || hub.get("stacks", "lamp")["status"]["instances"].clone(),
        json!({"total": 5, "updated": 5, "ready": 5}),
    );
    let values = || {
        ["a", "b", "c", "d", "e"]
            .map(|name| hub.get("configmaps", &format!("lamps/{name}"))["data"]["value"].as_str().unwrap().to_owned())
            .join(" ")
    };
    assert_says(&plan(&stack("Lamp", &body("v1"))).ok(), "No changes.");

    let planned = plan(&stack("Lamp", &body("bad")));
    assert_eq!((planned.code, values().as_str()), (Some(1), "v1 v1 v1 v1 v1"), "{planned:?}");
    let of_instances = planned.out.split_once("Lamp.lamp.test lamps/a").unwrap().1;
    assert_says(&planned.out, "! it would go to 5 instances, 2 at a time");
    assert_says(of_instances, "  update ConfigMap lamps/e\n-     /data/value: \"v1\"\n+     /data/value: \"bad\"");
    assert!(of_instances.contains("/data/password: \"***\"") && !of_instances.contains("secret-"), "{of_instances}");
    plan(&stack("Lamp", &body("v1").replace("value: v1", "value: '${nothing}'"))).fails(2, "unknown name \"nothing\"");

    hub.apply(stack("Lamp", &body("bad")));
    hub.says("stacks", "lamp", &["RollingOut: 2 of 5 instances updated; lamps/a", "readyWhen[0] does not hold yet"]);
    // The others go on being served by the version that they have.
    hub.kubectl("-n lamps delete configmap e");
    hub.found("configmaps", "lamps/e");
    assert_eq!(values(), "bad bad v1 v1 v1");
    hub.apply(stack("Lamp", &body("v2")));
    hub.says("stacks", "lamp", &["True Served"]);
    assert_eq!(values(), "v2 v2 v2 v2 v2");
    until_equal(|| hub.kubectl("-n atoll-system get secrets -l atoll.dev/stack=lamp -o name").lines().count(), 1);
}

#[test]
fn renaming_dropping_or_deleting_what_is_protected_waits_for_an_approval() {
    let fleet = Fleet::shared();
    let hub = fleet.hub();
    let (data, log, cache) = (
        map("data", "${schema.spec.name}", "", "protect: true"),
        map("log", "log", "", "protect: true"),
        map("cache", "cache", "", ""),
    );
    let body = |resources: &[&str]| format!("schema: {{spec: {{name: string}}}}\nresources:{}", resources.concat());
    hub.define("Safe", &body(&[&data, &log, &cache]));
    hub.apply(namespace("safes") + &instance("Safe", "safes/s", json!({"name": "first"})));
    let says = |part: &str| hub.says("safes.safe.test", "safes/s", &[part]);
    let maps = || hub.kubectl("-n safes get configmaps -l atoll.dev/instance -o jsonpath={.items[*].metadata.name}");
    let approve = || fleet.atoll("approve safe/s -n safes");
    says("True");
    approve().fails(1, "Nothing of s waits");
    hub.try_kubectl("-n safes delete configmap first", "")
        .fails(1, "it is protected; delete or change Safe.safe.test/safes/s");

    hub.kubectl("-n safes create rolebinding editors --clusterrole edit --user dev");
    hub.try_kubectl("--as dev -n safes label configmap first atoll.dev/protect-", "")
        .fails(1, "needs the right to create Approvals");
    hub.kubectl("--as dev -n safes label configmap first mine=too");

    let renamed = instance("Safe", "safes/s", json!({"name": "second"}));
    assert_says(
        &run(&mut fleet.command("plan -f -"), &renamed).out,
        "- delete ConfigMap safes/first (it is protected, so this would wait for an Approval)",
    );
    hub.apply(renamed);
    says("AwaitingApproval: the deletion of ConfigMap first waits for `atoll approve safe.safe.test/s -n safes`");
    let digest = hub.get("safes.safe.test", "safes/s")["status"]["approvals"][0]["digest"].clone();
    assert_eq!(maps(), "cache first log second");
    assert_says(&approve().ok(), "go on with the deletion of ConfigMap first");
    until_equal(maps, "cache log second");

    // A new id for the same object is no deletion.
    hub.apply(stack("Safe", &body(&[&data.replace("id: data", "id: content"), &cache])));
    says("the deletion of ConfigMap log waits");
    hub.says("stacks", "safe", &["AwaitingApproval", "the deletion of ConfigMap log waits"]);
    let approver = hub.kubectl("auth whoami -o jsonpath={.status.userInfo.username}");
    hub.apply(record(
        "Approval",
        "safes/again",
        json!({"subject": {"kind": "Safe", "name": "s"}, "digest": digest, "approver": approver}),
    ));
    hub.says("approvals", "safes/again", &["False Stale"]);
    approve().ok();
    until_equal(maps, "cache second");

    hub.kubectl("-n safes delete safe s --wait=false");
    says("the deletion of ConfigMap second waits");
    assert_eq!(maps(), "cache second");
    approve().ok();
    hub.gone("safes.safe.test", "safes/s");
    assert_eq!(maps(), "");
    until(
        || hub.kubectl("-n safes get events --field-selector reason=Approved"),
        |events| events.matches("allowed the deletion").count() == 3,
    );
}
