//! Instances with no cluster: the hub's own evaluation, in a world made of files.

mod blueprints;
mod functions;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use atoll_api::{
    Application, Cluster, FunctionSpec, HUB_NAMESPACE, InstanceStatus, ObjectRef, ResourceState, Tenant, mark,
    qualified,
};
use atoll_render::{
    Manifest, Needs, Supplies, Supply,
    function::{Request, Response},
    stack::{KindRef, Observed, Part, Setting, World},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) use self::blueprints::Blueprints;
use crate::offline;

/// Those of Kubernetes. Any other kind counts as namespaced, unless its definition is Atoll's or among the files.
const CLUSTER_SCOPED: &str = "Namespace Node PersistentVolume ClusterRole.rbac.authorization.k8s.io \
    ClusterRoleBinding.rbac.authorization.k8s.io CustomResourceDefinition.apiextensions.k8s.io StorageClass.storage.k8s.io \
    CSIDriver.storage.k8s.io PriorityClass.scheduling.k8s.io IngressClass.networking.k8s.io RuntimeClass.node.k8s.io \
    APIService.apiregistration.k8s.io ValidatingWebhookConfiguration.admissionregistration.k8s.io \
    MutatingWebhookConfiguration.admissionregistration.k8s.io ValidatingAdmissionPolicy.admissionregistration.k8s.io \
    ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io";
static OWN_CLUSTER_SCOPED: LazyLock<Vec<String>> = LazyLock::new(|| {
    let specs = atoll_api::definitions().into_iter().map(|definition| definition.spec);
    specs.filter(|spec| spec.scope == "Cluster").map(|spec| format!("{}.{}", spec.names.kind, spec.group)).collect()
});
const UID: &str = "00000000-0000-0000-0000-000000000000";

pub(crate) struct Rehearsal<'a> {
    blueprints: Blueprints,
    tenants: Vec<Tenant>,
    /// What exists: the observed objects, and then the other files' for `externalRef` and `use`.
    known: Vec<&'a Value>,
    /// Those of them that have been asked for.
    used: RefCell<Vec<&'a Value>>,
    is_eager: bool,
    /// Each part, with the object that it has become.
    made: RefCell<Vec<(Part, Arc<Value>)>>,
    /// Those among them that are someone else's.
    foreign: RefCell<Vec<ObjectRef>>,
    /// The kinds of the instances that are being evaluated.
    within: RefCell<Vec<String>>,
    /// What could not be worked out.
    pub(crate) gaps: RefCell<Vec<String>>,
}

impl<'a> Rehearsal<'a> {
    pub(crate) fn new(
        blueprints: Blueprints,
        manifests: &'a [Manifest],
        observed: impl IntoIterator<Item = &'a Value>,
        is_eager: bool,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            blueprints,
            tenants: offline::of_kind::<Tenant>(manifests, "")?.into_values().map(|found| found.object).collect(),
            known: observed.into_iter().chain(manifests.iter().map(|manifest| &manifest.value)).collect(),
            used: RefCell::default(),
            is_eager,
            made: RefCell::default(),
            foreign: RefCell::default(),
            within: RefCell::default(),
            gaps: RefCell::default(),
        })
    }

    /// All that has been made, with what a nested instance makes after that instance.
    pub(crate) fn parts(&self) -> Vec<Part> {
        self.made
            .borrow()
            .iter()
            .map(|(part, _)| part.clone())
            .filter(|part| !self.foreign.borrow().contains(&part.object))
            .collect()
    }

    pub(crate) fn has_used(&self, known: &Value) -> bool {
        known["kind"] == "CustomResourceDefinition" || self.used.borrow().contains(&known)
    }

    /// Gives the instance with its status. An error is what would stall it.
    pub(crate) fn instance(&self, written: &Value) -> Result<Value, String> {
        let (mut instance, object) = (written.clone(), ObjectRef::of(written));
        let blueprint = self
            .blueprints
            .get(&object)
            .ok_or_else(|| format!("the files have no Stack or definition of {}", object.qualified_kind()))?;
        if !blueprint.serves(&object.api_version) {
            return Err(format!("apiVersion: its Stack serves {}", blueprint.api_version()));
        } else if object.name.is_empty() {
            return Err("`metadata.name` is missing".to_owned());
        } else if self.within.borrow().contains(&blueprint.kind()) {
            return Err(format!(
                "it is inside an instance of its own kind ({}), which would never end",
                self.within.borrow().join(",")
            ));
        }
        let fields = ["apiVersion", "kind", "metadata", "spec", "status"];
        if let Some(key) =
            written.as_object().into_iter().flatten().map(|(key, _)| key).find(|key| !fields.contains(&key.as_str()))
        {
            return Err(atoll_api::unknown_field(key, key, &fields).to_string());
        }
        blueprint.admit(&instance["spec"], None).map_err(|flaw| flaw.to_string())?;
        instance["spec"] = blueprint.completed(&instance["spec"]);
        let namespace = blueprint.is_namespaced().then_some(if object.namespace.is_empty() {
            "default"
        } else {
            &object.namespace
        });
        let uid = instance["metadata"].get("uid").cloned().unwrap_or(UID.into());
        json_patch::merge(&mut instance["metadata"], &json!({"namespace": namespace, "uid": uid}));

        let tenants: Vec<_> = self.tenants.iter().collect();
        let setting =
            Setting { tenants: (!tenants.is_empty()).then_some(&tenants), home: HUB_NAMESPACE, eager: self.is_eager };
        self.within.borrow_mut().push(blueprint.kind());
        let evaluation = blueprint.evaluate(&instance, setting, self);
        self.within.borrow_mut().pop();
        let verdict = evaluation.verdict();
        if verdict.standing == atoll_api::Standing::Stalled {
            return Err(evaluation.trouble().map_or(verdict.message, |(_, words)| words));
        }
        let waiting = evaluation.resources.iter().filter(|resource| resource.state == ResourceState::Waiting);
        self.gaps
            .borrow_mut()
            .extend(waiting.map(|resource| format!("{} of {object} is left out: {}", resource.id, resource.message)));
        let mut own = InstanceStatus { stack: evaluation.makeup(&blueprint.version), ..InstanceStatus::default() };
        blueprint.judge(&mut own.conditions, None, &evaluation, &verdict, Timestamp::UNIX_EPOCH);
        let warnings = evaluation.remarks.iter().filter(|remark| remark.is_warning);
        self.gaps.borrow_mut().extend(warnings.map(|remark| format!("{object}: {}", remark.message)));
        instance["status"] = Value::Object(evaluation.status);
        json_patch::merge(&mut instance["status"], &json!(own));
        Ok(instance)
    }

    /// The instances that would serve an application on a cluster. Those that it makes count as made.
    pub(crate) fn supplies(
        &self,
        app: &Application,
        tenant: Option<&Tenant>,
        cluster: &Cluster,
    ) -> anyhow::Result<Supplies> {
        let (mut supplies, mut failure) = (Supplies::new(), None);
        Needs::check(app)?.wishes(cluster, |wish| {
            let mut named = wish.instance.clone();
            named
                .iter_mut()
                .filter(|named| self.blueprints.get(named).is_some_and(|kind| !kind.is_namespaced()))
                .for_each(|named| named.namespace.clear());
            let found = match (&wish.hitch, &named) {
                (Some((ResourceState::Failed, why)), _) => Err(why.clone()),
                (None, Some(named)) => tenant
                    .map_or(Ok(()), |tenant| tenant.may_need(named, wish.claim.is_some()))
                    .and_then(|()| self.needed(named, wish.manifest.as_ref())),
                _ => Ok(None),
            };
            let instance = found.unwrap_or_else(|why| {
                failure.get_or_insert(format!("the need {}: {why}", wish.need.name));
                None
            });
            let Some((instance, named)) = instance.filter(|instance| instance.get("status").is_some()).zip(named)
            else {
                self.gaps.borrow_mut().push(format!(
                    "the need {} is not known, so what reads it is left out; add its Stack, or pass it with --observed",
                    wish.need.name
                ));
                return None;
            };
            let namespace = if named.namespace.is_empty() { HUB_NAMESPACE.to_owned() } else { named.namespace.clone() };
            let secret = ObjectRef {
                api_version: "v1".to_owned(),
                kind: "Secret".to_owned(),
                name: named.connection_secret(),
                namespace,
            };
            let connection = self.find(&secret).and_then(|secret| serde_json::from_value((*secret).clone()).ok());
            let is_mute = self.blueprints.get(&named).is_some_and(|blueprint| !blueprint.may_connect());
            if is_mute && wish.need.secret.is_some() {
                failure.get_or_insert(format!("the need {}: {}", wish.need.name, atoll_api::Need::NO_CONNECTION));
            }
            supplies.insert(
                wish.need.name.clone(),
                Supply { instance: instance.clone(), connection: Some(Arc::new(connection.unwrap_or_default())) },
            );
            Some(instance)
        });
        failure.map_or(Ok(supplies), |why| Err(anyhow::Error::msg(why)))
    }

    fn needed(&self, named: &ObjectRef, manifest: Option<&Value>) -> Result<Option<Arc<Value>>, String> {
        let is_made = self.made.borrow().iter().any(|(part, _)| part.object == *named);
        match manifest.filter(|_| !is_made) {
            Some(manifest) => Ok(self.realise(&as_part(manifest.clone()))?.map(|observed| observed.object)),
            None => Ok(self.read(named)?.into_iter().flatten().next()),
        }
    }

    fn find(&self, object: &ObjectRef) -> Option<Arc<Value>> {
        self.read(object).ok()??.into_iter().next()
    }

    /// What a part would be once it is written.
    fn assume(&self, part: &Part) -> Value {
        let mut object = json!({"metadata": {"uid": UID}});
        self.given(&part.object)
            .take(1)
            .chain([part.stored()])
            .for_each(|layer| json_patch::merge(&mut object, &layer));
        object
    }

    /// Those of the files. One that names no namespace is in whichever is asked for.
    fn given(&self, wanted: &ObjectRef) -> impl Iterator<Item = Value> {
        let is_it = |object: &&&Value| {
            let ObjectRef { namespace, name, .. } = ObjectRef::of(object);
            ObjectRef::of(object).qualified_kind() == wanted.qualified_kind()
                && (namespace.is_empty() || namespace == wanted.namespace)
                && !name.is_empty()
                && (wanted.name.is_empty() || name == wanted.name)
        };
        self.known.iter().filter(is_it).map(|object| {
            self.used.borrow_mut().push(object);
            let mut object = as_part((*object).clone()).stored();
            json_patch::merge(
                &mut object["metadata"],
                &json!({"namespace": Some(&wanted.namespace).filter(|namespace| !namespace.is_empty())}),
            );
            object
        })
    }
}

fn as_part(manifest: Value) -> Part {
    Part { id: String::new(), object: ObjectRef::of(&manifest), manifest, rank: 0, protect: false, open: Vec::new() }
}

impl World for Rehearsal<'_> {
    fn is_namespaced(&self, (api_version, kind): &KindRef) -> Result<bool, String> {
        let name = qualified(api_version, kind);
        let defines_it = |object: &&&Value| {
            object["kind"] == "CustomResourceDefinition"
                && object["spec"]["names"]["kind"] == *kind
                && api_version.split('/').next() == object["spec"]["group"].as_str()
        };
        let named = ObjectRef { api_version: api_version.clone(), kind: kind.clone(), ..ObjectRef::default() };
        // So it is with the kinds of Crossplane's providers.
        let is_theirs = [".crossplane.io", ".upbound.io"].iter().any(|domain| name.ends_with(domain));
        Ok(match (self.blueprints.get(&named), self.known.iter().find(defines_it)) {
            (Some(blueprint), _) => blueprint.is_namespaced(),
            (_, Some(definition)) => definition["spec"]["scope"] != "Cluster",
            _ if is_theirs => name.contains(".m."),
            _ if name.ends_with(".atoll.dev") => !OWN_CLUSTER_SCOPED.contains(&name),
            _ => !CLUSTER_SCOPED.split(' ').any(|known| known == name),
        })
    }

    fn realise(&self, part: &Part) -> Result<Option<Observed>, String> {
        let (mut object, place) = (self.assume(part), self.made.borrow().len());
        if self.blueprints.get(&part.object).is_some() && object.get("status").is_none() {
            match part.open.first() {
                None => object = self.instance(&object)?,
                Some(open) => self
                    .gaps
                    .borrow_mut()
                    .push(format!("what {} makes is left out: it waits for a value for {open}", part.object)),
            }
        }
        self.gaps.borrow_mut().extend(
            part.open.iter().map(|open| format!("{open} in {} is left as it is: it has no value yet", part.object)),
        );
        let object = Arc::new(object);
        self.made.borrow_mut().insert(place, (part.clone(), object.clone()));
        Ok(Some(atoll_stacks::observe(object)))
    }

    fn peek(&self, part: &Part) -> Option<Observed> {
        Some(atoll_stacks::observe(Arc::new(self.assume(part))))
    }

    /// Those that say what a pipeline calls them, unless they say that they are another's.
    fn composed(&self, instance: &Value) -> Result<Vec<Arc<Value>>, String> {
        let (own, metadata) = (ObjectRef::of(instance), &instance["metadata"]);
        let outermost = metadata["labels"].get(mark::COMPOSITE).unwrap_or(&metadata["name"]);
        let is_its = |object: &&&Value| {
            let (named, metadata) = (ObjectRef::of(object), &object["metadata"]);
            metadata["annotations"][mark::RESOURCE_NAME].is_string()
                && metadata["labels"].get(mark::COMPOSITE).is_none_or(|label| label == outermost)
                && metadata["annotations"].get(atoll_api::mark::INSTANCE).is_none_or(|owner| *owner == own.identity())
                && (&named.kind, &named.name) != (&own.kind, &own.name)
        };
        let found = self.known.iter().filter(is_its).map(|object| {
            self.used.borrow_mut().push(object);
            Arc::new(as_part((*object).clone()).stored())
        });
        Ok(found.collect())
    }

    fn is_healthy(&self, object: &Value) -> bool {
        atoll_apply::Health::of_object(object) == atoll_apply::Health::Ready
    }

    fn function(&self, name: &str) -> Result<Option<FunctionSpec>, String> {
        Ok(self.blueprints.functions.get(name))
    }

    fn call(&self, function: &str, request: Request) -> Result<Option<Response>, String> {
        self.blueprints
            .functions
            .call(function, &request)
            .map(Some)
            .map_err(|why| format!("the Function {function}: {why}"))
    }

    fn existing(&self, _: &str) -> Vec<Arc<Value>> {
        Vec::new()
    }

    fn read(&self, wanted: &ObjectRef) -> Result<Option<Vec<Arc<Value>>>, String> {
        let is_it = |object: &ObjectRef| {
            ObjectRef { name: wanted.name.clone(), ..object.clone() } == *wanted
                && (wanted.name.is_empty() || object.name == wanted.name)
        };
        let mut found: BTreeMap<_, _> = self
            .made
            .borrow()
            .iter()
            .filter(|(part, _)| is_it(&part.object))
            .map(|(part, object)| (part.object.name.clone(), object.clone()))
            .collect();
        for mut object in self.given(wanted) {
            let name = ObjectRef::of(&object).name;
            if found.contains_key(&name) {
                continue;
            }
            // Someone else's instance gives its status and its connection Secret, and its objects are none of this one's.
            if self.blueprints.get(wanted).is_some() && object.get("status").is_none() {
                let before = self.made.borrow().len();
                object = self.instance(&object)?;
                self.foreign
                    .borrow_mut()
                    .extend(self.made.borrow()[before..].iter().map(|(part, _)| part.object.clone()));
                self.foreign.borrow_mut().push(ObjectRef::of(&object));
                self.made.borrow_mut().push((as_part(object.clone()), Arc::new(object.clone())));
            }
            found.insert(name, Arc::new(object));
        }
        Ok(Some(found.into_values().collect()))
    }
}
