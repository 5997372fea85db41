//! A thousand instances of a Stack, beside writing their objects directly.

use serde_json::{Value, json};

use crate::{
    harness::{Fleet, HUB_ONLY, manifests::namespace},
    programs::{self, Effort, peak},
    table::{Table, Unit, median, timed},
};

const INSTANCES: usize = 1000;
const ROUNDS: usize = 3;

/// Five objects with their plurals. `name` is the instance's, and `first` that of its first object.
type Objects = fn(name: &str, first: &str) -> [(&'static str, Value); 5];

pub(crate) fn measure(table: &mut Table) {
    let fleet = programs::fleet(HUB_ONLY, &[]);
    compare(table, &fleet, "Bundle", "five kinds", five_kinds);
    compare(table, &fleet, "Sheaf", "five ConfigMaps", config_maps);
    let what = "6,000 instances";
    programs::rest(table, &fleet, what);
    table.add(&format!("{what}: hub's peak memory"), peak(&fleet, "hub"), Unit::Mebibytes, None, "");
}

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"], rest["metadata"]) = (api_version.into(), kind.into(), json!({"name": name}));
    rest
}

fn five_kinds(name: &str, first: &str) -> [(&'static str, Value); 5] {
    let (rbac, rule) =
        ("rbac.authorization.k8s.io", json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}));
    let binding = json!({"roleRef": {"apiGroup": rbac, "kind": "Role", "name": first}, "subjects": [{"kind": "ServiceAccount", "name": name}]});
    [
        ("roles.rbac.authorization.k8s.io", object(&format!("{rbac}/v1"), "Role", name, json!({"rules": [rule]}))),
        ("rolebindings.rbac.authorization.k8s.io", object(&format!("{rbac}/v1"), "RoleBinding", name, binding)),
        ("serviceaccounts", object("v1", "ServiceAccount", name, json!({}))),
        ("configmaps", object("v1", "ConfigMap", name, json!({"data": {"role": first}}))),
        ("secrets", object("v1", "Secret", name, json!({"stringData": {"role": first}}))),
    ]
}

/// The cheapest that an API server stores, beside which an instance's own writes weigh most.
fn config_maps(name: &str, first: &str) -> [(&'static str, Value); 5] {
    [0, 1, 2, 3, 4].map(|index| {
        let data = json!({"data": {"value": if index == 0 { name } else { first }}});
        ("configmaps", object("v1", "ConfigMap", &format!("{name}-{index}"), data))
    })
}

fn compare(table: &mut Table, fleet: &Fleet, kind: &str, what: &str, objects: Objects) {
    let (hub, stack) = (fleet.hub(), kind.to_lowercase());
    let templates = objects("${schema.metadata.name}", "${r0.metadata.name}").into_iter().enumerate();
    let resources: Value =
        templates.map(|(index, (_, template))| json!({"id": format!("r{index}"), "template": template})).collect();
    hub.define(kind, &json!({"resources": resources}).to_string());
    let stacks = hub.lookout(&["stacks"], |stack| stack["status"]["instances"]["ready"].to_string());
    let (names, mut notes) = (|| (0..INSTANCES).map(|index| format!("i{index}")), Vec::new());
    let round = |round: usize| {
        let (direct, managed) = (format!("{stack}-direct-{round}"), format!("{stack}-managed-{round}"));
        hub.apply(namespace(&direct) + &namespace(&managed));
        let effort = Effort::so_far(fleet);
        let floor = timed(|| {
            for (index, (plural, _)) in objects("", "").iter().enumerate() {
                hub.apply_all(plural, &direct, names().map(|name| objects(&name, &name)[index].1.clone()));
            }
        });
        let (direct_effort, effort, before) = (effort.spent(fleet, 1.0), Effort::so_far(fleet), hub.writes());
        let atoll = timed(|| {
            let instances = names().map(|name| object(&format!("{stack}.test/v1"), kind, &name, json!({})));
            hub.create_all(&format!("{stack}s.{stack}.test"), &managed, instances);
            stacks.sees(&format!("stacks//{stack}"), &(INSTANCES * (round + 1)).to_string());
        });
        let (effort, writes) = (effort.spent(fleet, 1.0), hub.writes().since(&before));
        notes = vec![direct_effort.to_string(), format!("{effort}; {writes}")];
        (atoll, floor)
    };
    let (atoll, floor): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let (atoll, floor, what) = (median(atoll), median(floor), format!("1,000 instances of {what}"));
    table.add(&format!("{what}: their objects applied directly"), floor, Unit::Seconds, None, &notes[0]);
    table.add(&format!("{what}: made, until all are ready"), atoll, Unit::Seconds, None, &notes[1]);
    table.add(
        &format!("{what}: against that floor"),
        atoll / floor,
        Unit::Ratio,
        Some(2.0),
        format!("medians of {ROUNDS}, in turns"),
    );
}
