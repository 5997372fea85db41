//! The hooks of charts.
//!
//! Whether a chart is being installed or upgraded differs from cluster to cluster, so that is decided here. Hooks then
//! become ordinary objects with a place in the order, and one that is not for this occasion lies dormant.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::Range,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Manifest;

/// On the pods of a Job that is a hook. A new value makes it a new Job, which runs.
const OCCASION_ANNOTATION: &str = "atoll.dev/release";

/// Those of an owner's objects that one chart gave.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Release {
    name: String,
    /// Of the chart, its values and these objects. A new one is an upgrade.
    digest: String,
    objects: Range<usize>,
}

/// How far a release has come on this cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct History {
    digest: String,
    /// What it had reached when it was given that digest.
    before: Reached,
    reached: Reached,
    /// Every hook for that digest has ended well. None runs again, even if its pods are told of other zones.
    is_through: bool,
}

/// An install that fails part of the way is taken up again, so that its later hooks still run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Reached {
    Nothing,
    Applied,
    Installed,
}

pub(crate) type Histories = BTreeMap<String, History>;

/// What an object is to its chart.
#[derive(Clone, Debug, Default)]
pub(crate) struct Role {
    pub(crate) release: Option<Arc<str>>,
    /// Its place among the objects of its order: below zero for a hook that goes first, and above for one that follows.
    pub(crate) rank: i32,
    /// A hook goes before it, so it may not go first as what pods need otherwise does.
    pub(crate) is_gated: bool,
    /// A hook that is not for this occasion. It is neither made, nor changed, nor pruned.
    pub(crate) is_dormant: bool,
}

/// Gives each manifest as it is to be applied, with its role. While `is_passive`, no hook runs and no history changes.
pub(crate) fn cast(
    manifests: &[Arc<Manifest>],
    releases: &[Release],
    histories: &mut Histories,
    is_passive: bool,
) -> Vec<(Arc<Manifest>, Role)> {
    let mut cast: Vec<_> = manifests.iter().map(|manifest| Some((manifest.clone(), Role::default()))).collect();
    if !is_passive {
        histories.retain(|name, _| releases.iter().any(|release| release.name == *name));
    }
    for release in releases {
        let history = (!is_passive).then(|| release.begin(histories));
        if let Some(members) = cast.get_mut(release.objects.clone()) {
            release.cast(members, history.as_ref());
        }
    }
    cast.into_iter().flatten().collect()
}

impl Release {
    fn begin(&self, histories: &mut Histories) -> History {
        let fresh = History {
            digest: self.digest.clone(),
            before: Reached::Nothing,
            reached: Reached::Nothing,
            is_through: false,
        };
        let history = histories.entry(self.name.clone()).or_insert(fresh);
        if history.digest != self.digest {
            *history = History { digest: self.digest.clone(), before: history.reached, is_through: false, ..*history };
        }
        history.clone()
    }

    /// With no history, no hook runs.
    fn cast(&self, members: &mut [Option<(Arc<Manifest>, Role)>], history: Option<&History>) {
        let events = history.map(|history| {
            let first = if history.before >= Reached::Applied { "pre-upgrade" } else { "pre-install" };
            [first, if history.before == Reached::Installed { "post-upgrade" } else { "post-install" }]
        });
        let (name, mut hooks) = (Arc::<str>::from(&*self.name), [Vec::new(), Vec::new()]);
        for (index, (manifest, role)) in members.iter_mut().flatten().enumerate() {
            role.release = Some(name.clone());
            let Some(Hook { events: own, weight }) = &manifest.hook else { continue };
            let side = events.and_then(|events| events.iter().position(|event| own.iter().any(|own| own == event)));
            let side = side.filter(|_| !(manifest.runs() && history.is_some_and(|history| history.is_through)));
            role.is_dormant = side.is_none();
            // As Helm has it: by weight, and then by name. What Jobs need goes before them, as it would by kind.
            side.into_iter()
                .for_each(|side| hooks[side].push((*weight, manifest.runs(), manifest.name.clone(), index)));
            *manifest = as_hook(manifest, &self.digest);
        }
        for (side, hooks) in hooks.iter_mut().enumerate() {
            hooks.sort();
            let first = if side == 0 { -(hooks.len() as i32) } else { 1 };
            for (rank, (.., index)) in (first..).zip(hooks.iter()) {
                members[*index].iter_mut().for_each(|(_, role)| role.rank = rank);
            }
        }
        members.iter_mut().flatten().for_each(|(_, role)| role.is_gated = !hooks[0].is_empty());
        merge_namesakes(members);
    }
}

/// A chart may have one object twice: as hooks for different events, or as a hook so that it is there early and as a
/// plain object so that it stays. The plain one is applied, at the earlier time.
fn merge_namesakes(members: &mut [Option<(Arc<Manifest>, Role)>]) {
    let mut places = BTreeMap::<_, usize>::new();
    for index in 0..members.len() {
        let Some((manifest, role)) = members[index].clone() else { continue };
        let group = manifest.group().to_owned();
        match places.entry((group, manifest.kind.clone(), manifest.namespace.clone(), manifest.name.clone())) {
            Entry::Vacant(place) => drop(place.insert(index)),
            Entry::Occupied(first) => {
                members[index] = None;
                let Some((kept, kept_role)) = members[*first.get()].as_mut().filter(|_| !role.is_dormant) else {
                    continue;
                };
                let rank = if kept_role.is_dormant { role.rank } else { role.rank.min(kept_role.rank) };
                if kept_role.is_dormant
                    || manifest.hook.is_none()
                    || (kept.hook.is_some() && role.rank < kept_role.rank)
                {
                    *kept = manifest;
                }
                *kept_role = Role { rank, ..role };
            }
        }
    }
}

/// Helm makes a hook anew for each run. A Pod becomes a Job, since only a Job is known to have run once it is gone.
fn as_hook(manifest: &Arc<Manifest>, digest: &str) -> Arc<Manifest> {
    let mut object: Value = serde_json::from_str(manifest.json.get()).unwrap_or_default();
    if manifest.runs() && manifest.kind == "Pod" && object["spec"].is_object() {
        let mut template = json!({"metadata": {}, "spec": object["spec"].take()});
        for key in ["labels", "annotations"].into_iter().filter(|key| object["metadata"][key].is_object()) {
            template["metadata"][key] = object["metadata"][key].clone();
        }
        if template["spec"]["restartPolicy"] != "OnFailure" {
            template["spec"]["restartPolicy"] = "Never".into();
            object["spec"] = json!({"backoffLimit": 0});
        }
        (object["apiVersion"], object["kind"], object["spec"]["template"]) =
            ("batch/v1".into(), "Job".into(), template);
    }
    if manifest.runs() {
        let path = ["spec", "template", "metadata", "annotations", OCCASION_ANNOTATION];
        let place = path
            .iter()
            .try_fold(&mut object, |value, key| (value.is_null() || value.is_object()).then(|| &mut value[key]));
        place.into_iter().for_each(|place| *place = digest.into());
    }
    object.sort_all_objects();
    serde_json::from_value::<Manifest>(object)
        .map_or_else(|_| manifest.clone(), |hook| Arc::new(Manifest { replace: true, ..hook }))
}

/// What a chart's annotations say of an object.
pub(crate) struct Hook {
    events: Vec<String>,
    weight: i32,
}

impl Hook {
    pub(crate) fn of(annotations: &Value) -> Option<Self> {
        let events =
            annotations["helm.sh/hook"].as_str()?.split(',').map(|event| event.trim().to_ascii_lowercase()).collect();
        let weight = annotations["helm.sh/hook-weight"].as_str().and_then(|weight| weight.parse().ok());
        Some(Self { events, weight: weight.unwrap_or(0) })
    }
}

/// Records how far each release has come. `members` gives each object's role, and whether it has done its part.
pub(crate) fn advance<'a>(histories: &mut Histories, members: impl Iterator<Item = (&'a Role, bool)>) {
    let mut reached: BTreeMap<_, _> = histories.keys().map(|name| (name.clone(), Reached::Installed)).collect();
    for (role, _) in members.filter(|(_, is_done)| !is_done) {
        if let Some(reached) = role.release.as_deref().and_then(|name| reached.get_mut(name)) {
            *reached = (*reached).min(if role.rank > 0 { Reached::Applied } else { Reached::Nothing });
        }
    }
    for (name, history) in histories {
        history.reached = history.reached.max(reached[name]);
        history.is_through |= reached[name] == Reached::Installed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(kind: &str, name: &str, events: &str, weight: i32) -> Arc<Manifest> {
        let mut metadata = json!({"name": name});
        if !events.is_empty() {
            metadata["annotations"] = json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string()});
        }
        let version = if kind == "Job" { "batch/v1" } else { "v1" };
        serde_json::from_value(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": {}})).unwrap()
    }

    /// The objects that are applied for a digest, in their order; after which those up to a rank have done their part.
    fn story(histories: &mut Histories, digest: &str, done_up_to: i32) -> String {
        let manifests = [
            manifest("ServiceAccount", "account", "", 0),
            manifest("ConfigMap", "plain", "", 0),
            manifest("Job", "migrate", "pre-install, pre-upgrade", 5),
            manifest("Pod", "backup", "pre-upgrade", -5),
            manifest("ServiceAccount", "account", "pre-install", 5),
            manifest("Job", "seed", "post-install", 0),
            manifest("Job", "tidy", "post-upgrade", 0),
        ];
        let release = Release { name: "db".into(), digest: digest.into(), objects: 0..manifests.len() };
        let mut cast = cast(&manifests, &[release], histories, false);
        advance(histories, cast.iter().map(|(_, role)| (role, role.is_dormant || role.rank <= done_up_to)));
        cast.retain(|(_, role)| !role.is_dormant);
        cast.sort_by_key(|(_, role)| role.rank);
        let told = |(manifest, _): &(Arc<Manifest>, Role)| {
            format!(
                "{}{}",
                manifest.name,
                if manifest.json.get().contains(&format!("\"{digest}\"")) { "!" } else { "" }
            )
        };
        cast.iter().map(told).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_install_is_taken_up_where_it_failed_and_each_upgrade_runs_its_jobs_anew() {
        let histories = &mut Histories::new();
        assert_eq!(story(histories, "one", -2), "account migrate! plain seed!");
        assert_eq!(story(histories, "two", 0), "account migrate! plain seed!");
        assert_eq!(story(histories, "three", 1), "backup! migrate! account plain seed!");
        assert_eq!(story(histories, "three", 1), "account plain");
        assert_eq!(story(histories, "four", 1), "backup! migrate! account plain tidy!");
    }
}
