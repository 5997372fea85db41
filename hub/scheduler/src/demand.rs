//! What an application asks of the clusters.

use atoll_api::{ApplicationSpec, Flaw, Outline, Scalable, WorkloadRef};
use atoll_expr::Resources;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// What it takes on every cluster that has it.
    pub fixed: Resources,
    pub divided: Option<Divided>,
}

/// The workload whose replicas are shared out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Divided {
    pub workload: WorkloadRef,
    pub total: u32,
    pub max_total: Option<u32>,
    pub each: Resources,
    /// What a cluster runs that was given the manifests as they are.
    pub declared: u32,
}

impl Demand {
    pub fn of(spec: &ApplicationSpec, outline: &Outline) -> Result<Self, Flaw> {
        let all = outline.requests.or(Resources::default());
        let Some(replicas) = spec.replicas else {
            return match (spec.max_replicas, &spec.workload) {
                (None, None) => Ok(Self { fixed: all, divided: None }),
                _ => Err(Flaw::new("spec.replicas", "maxReplicas and workload need it")),
            };
        };
        let total = u32::try_from(replicas).map_err(|_| Flaw::new("spec.replicas", "it cannot be negative"))?;
        let Scalable { workload, replicas: declared, requests, autoscaled } = find(spec.workload.as_ref(), outline)?;
        if spec.max_replicas.is_some_and(|most| most < replicas) {
            return Err(Flaw::new("spec.maxReplicas", "it cannot be below spec.replicas"));
        }
        if spec.max_replicas.is_some() && !autoscaled {
            return Err(Flaw::new(
                "spec.maxReplicas",
                format!("no HorizontalPodAutoscaler in the sources scales {workload}"),
            ));
        }
        let each = requests.as_ref().map(|requests| requests.or(Resources::default())).unwrap_or_default();
        let divided = Divided {
            workload: workload.clone(),
            total,
            max_total: spec.max_replicas.map(i32::unsigned_abs),
            each: Resources { pods: 1, ..each },
            declared: declared.unsigned_abs(),
        };
        Ok(Self { fixed: all - each * (*declared).into(), divided: Some(divided) })
    }

    /// The room that so many more replicas take, and the rest of the application too if that is `arriving`.
    pub fn room_for(&self, replicas: u32, arriving: bool) -> Resources {
        let each = self.divided.as_ref().map(|divided| divided.each).unwrap_or_default();
        each * replicas.into() + self.fixed * arriving.into()
    }
}

fn find<'a>(named: Option<&WorkloadRef>, outline: &'a Outline) -> Result<&'a Scalable, Flaw> {
    let could_be = |scalable: &&Scalable| match named {
        Some(named) => {
            let WorkloadRef { kind, name, namespace } = &scalable.workload;
            named.kind == *kind && named.name == *name && (named.namespace.is_none() || named.namespace == *namespace)
        }
        None => scalable.requests.is_some() || outline.workloads.len() == 1,
    };
    let list = |scalables: &[&Scalable]| {
        let names: Vec<_> = scalables.iter().take(5).map(|scalable| scalable.workload.to_string()).collect();
        names.join(", ") + if scalables.len() > 5 { " and more" } else { "" }
    };
    let all: Vec<_> = outline.workloads.iter().collect();
    let found: Vec<_> = all.iter().copied().filter(could_be).collect();
    match (&found[..], named) {
        ([only], _) => Ok(only),
        _ if all.is_empty() => {
            Err(Flaw::new("spec.replicas", "the sources have no Deployment, StatefulSet or other workload to divide"))
        }
        ([], Some(named)) => {
            Err(Flaw::new("spec.workload", format!("the sources have no {named}; they have {}", list(&all))))
        }
        ([], None) => Err(Flaw::new("spec.workload", format!("say which to divide: {}", list(&all)))),
        (several, _) => Err(Flaw::new("spec.workload", format!("say which to divide: {}", list(several)))),
    }
}
