//! What differs from one cluster to the next. It travels in the order and is applied on arrival, so that one stored
//! bundle serves every cluster whatever its share.

use atoll_expr::pod_spec_path;
use serde_json::{Value, json};

use crate::wire::{Share, Tailoring, ZoneSpread};

const ZONE: &str = "topology.kubernetes.io/zone";

impl Tailoring {
    /// `namespace` is that of the objects that name none. A field of the wrong shape is left for the cluster to refuse.
    pub fn apply(&self, objects: &mut [Value], namespace: &str) {
        if let Some(share) = &self.share {
            share.apply(objects, namespace);
        }
        for object in objects {
            let selector = object["spec"]["selector"].clone();
            let is_replicated = object["kind"] != "DaemonSet"
                && (selector["matchLabels"].is_object() || selector["matchExpressions"].is_array());
            let Some(pod) = pod_spec_path(object).and_then(|path| object.pointer_mut(path)) else { continue };
            if !self.zones.is_empty() {
                confine(pod, &self.zones);
            }
            if is_replicated {
                spread(pod, selector, self.zone_spread());
            }
        }
    }
}

impl Share {
    /// Refuses replicas of a workload that an override has removed or renamed, which would be counted and never run.
    pub fn check(&self, objects: &[Value], default: &str) -> Result<(), String> {
        let is_it = |object: &Value| {
            self.is_near(object, default) && object["kind"] == self.kind && object["metadata"]["name"] == self.name
        };
        match self.replicas == 0 || objects.iter().any(is_it) {
            true => Ok(()),
            false => Err(format!(
                "it has a share of {} {}, which is not among its objects; keep it out of the policy",
                self.kind, self.name
            )),
        }
    }

    fn is_near(&self, object: &Value, default: &str) -> bool {
        object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(default) == self.namespace
    }

    fn apply(&self, objects: &mut [Value], default: &str) {
        let is_here = |object: &Value| self.is_near(object, default);
        let is_it = |kind: &Value, name: &Value| *kind == self.kind && *name == self.name;
        let mut autoscaled = false;
        for object in objects.iter_mut().filter(|object| is_here(object) && object["kind"] == "HorizontalPodAutoscaler")
        {
            let spec = &mut object["spec"];
            if is_it(&spec["scaleTargetRef"]["kind"], &spec["scaleTargetRef"]["name"]) {
                let most = self.max_replicas.map(i64::from).or(spec["maxReplicas"].as_i64()).unwrap_or(0);
                spec["minReplicas"] = self.replicas.max(1).into();
                spec["maxReplicas"] = most.max(self.replicas.max(1).into()).into();
                autoscaled = true;
            }
        }
        let workload =
            objects.iter_mut().find(|object| is_here(object) && is_it(&object["kind"], &object["metadata"]["name"]));
        let Some(spec) = workload.and_then(|workload| workload["spec"].as_object_mut()) else { return };
        // An autoscaler owns the count, except that it cannot go to zero: it stands aside when the count is set to that.
        if autoscaled && self.replicas > 0 {
            spec.remove("replicas");
        } else {
            spec.insert("replicas".to_owned(), self.replicas.into());
        }
    }
}

/// Adds the zones to each of the pod's required terms, unless the pod says itself which zones it wants.
fn confine(pod: &mut Value, zones: &[String]) {
    if !pod["nodeSelector"][ZONE].is_null() {
        return;
    }
    let path = ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"];
    let Some(terms) = list_at(pod, &path) else { return };
    if terms.iter().filter_map(|term| term["matchExpressions"].as_array()).flatten().any(|rule| rule["key"] == ZONE) {
        return;
    }
    if terms.is_empty() {
        terms.push(json!({}));
    }
    for rules in terms.iter_mut().filter_map(|term| list_at(term, &["matchExpressions"])) {
        rules.push(json!({"key": ZONE, "operator": "In", "values": zones}));
    }
}

fn spread(pod: &mut Value, selector: Value, how: ZoneSpread) {
    let otherwise = match how {
        ZoneSpread::Unspecified => return,
        ZoneSpread::Required => "DoNotSchedule",
        ZoneSpread::Preferred => "ScheduleAnyway",
    };
    if let Some(constraints) = list_at(pod, &["topologySpreadConstraints"])
        && !constraints.iter().any(|constraint| constraint["topologyKey"] == ZONE)
    {
        // Honouring taints leaves out a zone whose nodes are down, which would otherwise hold back the others.
        constraints.push(json!({
            "topologyKey": ZONE,
            "maxSkew": 1,
            "whenUnsatisfiable": otherwise,
            "labelSelector": selector,
            "nodeTaintsPolicy": "Honor",
        }));
    }
}

/// The list at a path, made if it is missing.
fn list_at<'a>(root: &'a mut Value, path: &[&str]) -> Option<&'a mut Vec<Value>> {
    let place =
        path.iter().try_fold(root, |value, key| (value.is_null() || value.is_object()).then(|| &mut value[key]))?;
    if place.is_null() {
        *place = json!([]);
    }
    place.as_array_mut()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deployment(name: &str, pod: Value) -> Value {
        let mut spec = json!({"replicas": 9, "selector": {"matchLabels": {"app": name}}, "template": {"spec": pod}});
        spec["template"]["spec"]["containers"] = json!([]);
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
    }

    fn share(replicas: i32, max_replicas: Option<i32>, mut objects: Vec<Value>) -> Vec<Value> {
        let share =
            Share { kind: "Deployment".into(), namespace: "shop".into(), name: "web".into(), replicas, max_replicas };
        Tailoring { share: Some(share), ..Tailoring::default() }.apply(&mut objects, "shop");
        objects
    }

    #[test]
    fn a_share_goes_to_the_workload_alone_or_into_its_autoscalers_bounds() {
        let (web, other) = (deployment("web", json!({})), deployment("other", json!({})));
        let plain = share(4, None, vec![web.clone(), other.clone()]);
        assert_eq!((&plain[0]["spec"]["replicas"], &plain[1]), (&json!(4), &other));

        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 5});
        let objects = vec![
            web,
            json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "h", "namespace": "shop"}, "spec": spec}),
        ];
        let bounds = |replicas, max| {
            let objects = share(replicas, max, objects.clone());
            json!([
                objects[0]["spec"]["replicas"],
                objects[1]["spec"]["minReplicas"],
                objects[1]["spec"]["maxReplicas"]
            ])
        };
        assert_eq!(bounds(4, Some(20)), json!([null, 4, 20]));
        assert_eq!(bounds(4, None), json!([null, 4, 5]));
        assert_eq!(bounds(7, None), json!([null, 7, 7]));
        assert_eq!(bounds(0, Some(0)), json!([0, 1, 1]));
    }

    #[test]
    fn zones_reach_the_pods_unless_they_bring_their_own() {
        let rule = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
        let requiring = |rules: Value| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": rules}]}}});
        let own = deployment(
            "own",
            json!({"affinity": requiring(json!([rule(ZONE, "z")])), "topologySpreadConstraints": [{"topologyKey": ZONE}]}),
        );
        let odd = deployment("odd", json!({"affinity": "wrong", "topologySpreadConstraints": 1}));
        let arm = deployment("arm", json!({"affinity": requiring(json!([rule("arch", "arm")]))}));
        let mut objects = [deployment("bare", json!({})), arm, own.clone(), odd.clone()];
        Tailoring {
            id: String::new(),
            share: None,
            zones: vec!["a".into()],
            zone_spread: ZoneSpread::Required.into(),
            drift: None,
        }
        .apply(&mut objects, "shop");

        let pod = |index: usize| &objects[index]["spec"]["template"]["spec"];
        assert_eq!(pod(0)["affinity"], requiring(json!([rule(ZONE, "a")])));
        assert_eq!(pod(0)["topologySpreadConstraints"][0]["labelSelector"], json!({"matchLabels": {"app": "bare"}}));
        assert_eq!(pod(1)["affinity"], requiring(json!([rule("arch", "arm"), rule(ZONE, "a")])));
        assert_eq!(objects[2..], [own, odd]);
    }
}
