//! A revision, and the one function from it to a cluster's objects.
//!
//! It takes two calls. [`Renderer::vary`] works out all that is particular to a cluster, which is cheap, and says which
//! runs of Helm that needs. [`Renderer::finish`] takes their results. Clusters with the same [`Variation::key`] get the same objects.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use atoll_api::{Cluster, Flaw, ObjectTarget, Outline, Override, SecretDelivery};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    Capabilities, ChartRequest, InputError, Manifest, Object, Release, Secrets, Supplies, Use,
    chart::digest,
    edit::{Edit, Scope},
    manifest::{MAX_OBJECTS, check_bounds},
    needs, overrides,
    secrets::{self, Parcel},
};

pub const NO_OBJECTS: &str = "to remove all that the application has of it, set spec.allowEmpty";

/// All that an application's sources gave, and how it is to be varied.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Recipe {
    /// For the objects that name none.
    pub namespace: String,
    pub allow_empty: bool,
    /// How agents are to treat the objects.
    pub conduct: Map<String, Value>,
    pub objects: Vec<Object>,
    pub releases: Vec<Release>,
    pub overrides: Vec<Override>,
    pub secrets: Vec<SecretDelivery>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Use>,
}

/// A recipe whose matches and expressions have been checked.
pub struct Renderer<'a> {
    recipe: &'a Recipe,
    overrides: Vec<overrides::Rule<'a>>,
    secrets: Vec<secrets::Rule<'a>>,
}

pub struct Variation<'a> {
    pub key: String,
    /// One for each of the recipe's releases.
    pub charts: Vec<ChartRequest<'a>>,
    /// Each with the index of its override.
    edits: Vec<(usize, Edit)>,
    parcels: Vec<Parcel>,
}

/// What one cluster is to have.
pub struct Rendering<'a> {
    pub objects: Vec<Cow<'a, Object>>,
    /// How many of them, at the end, are from `secrets` and `needs`.
    pub secrets: usize,
    pub conduct: Map<String, Value>,
}

impl Recipe {
    /// Whether clusters could get anything but [`Self::objects`].
    pub fn varies(&self) -> bool {
        !(self.releases.is_empty() && self.overrides.is_empty() && self.secrets.is_empty() && self.needs.is_empty())
    }

    pub fn sees_capabilities(&self) -> bool {
        self.releases.iter().any(|release| release.sees_capabilities)
    }

    /// What it asks of a cluster, given what its charts have on some cluster. Hooks come and go, and do not count.
    pub fn outline(&self, answers: &[Arc<[Object]>]) -> Result<Outline, InputError> {
        let lasting = answers.iter().flat_map(|objects| objects.iter()).filter(|object| object.hook.is_none());
        crate::outline(&self.objects.iter().chain(lasting).map(Object::value).collect::<Vec<_>>(), &self.namespace)
    }

    /// Refuses a target that is none of its objects, given what its charts have on some cluster.
    pub fn find(&self, target: &ObjectTarget, answers: &[Arc<[Object]>]) -> Result<(), String> {
        let all: Vec<_> = self.objects.iter().chain(answers.iter().flat_map(|objects| objects.iter())).collect();
        Scope { target: Some(target), namespace: &self.namespace }.check(&all)
    }

    /// Finds all that is wrong whatever the cluster.
    pub fn check(&self) -> Result<Renderer<'_>, InputError> {
        let overrides = self.overrides.iter().enumerate();
        let secrets = self.secrets.iter().enumerate();
        let renderer = Renderer {
            recipe: self,
            overrides: overrides
                .map(|(index, rule)| overrides::Rule::check(index, rule, &self.releases, &self.needs))
                .collect::<Result<_, _>>()?,
            secrets: secrets.map(|(index, rule)| secrets::Rule::check(index, rule)).collect::<Result<_, _>>()?,
        };
        // What a chart has can differ from cluster to cluster.
        if self.releases.is_empty() {
            let objects: Vec<_> = self.objects.iter().collect();
            renderer.overrides.iter().try_for_each(|rule| renderer.check_target(rule, &objects))?;
        }
        Ok(renderer)
    }
}

impl<'a> Renderer<'a> {
    pub fn has_values_from_needs(&self) -> bool {
        self.overrides.iter().any(|rule| rule.release.is_some() && !rule.needs.is_empty())
    }

    pub fn vary(
        &self,
        cluster: &Cluster,
        capabilities: &Capabilities,
        secrets: Secrets<'_>,
        supplies: &Supplies,
    ) -> Result<Variation<'a>, InputError> {
        let variable = cluster.as_variable();
        let needs =
            supplies.iter().map(|(name, supply)| (name.clone(), needs::as_variable(&supply.instance))).collect();
        let mut edits = Vec::new();
        for (index, rule) in self.overrides.iter().enumerate().filter(|(_, rule)| rule.release.is_none()) {
            if let Some(value) = rule.fill(cluster, &variable, &needs)? {
                edits.push((index, rule.edit(value)?));
            }
        }
        let parcels = self.secrets.iter().filter_map(|rule| rule.parcel(cluster, &variable, secrets).transpose());
        let details = self.recipe.needs.iter().enumerate();
        let details = details
            .filter_map(|(index, used)| Some(Parcel::of_need(index, used.secret.as_ref()?, supplies.get(&used.name)?)));
        let parcels = parcels.chain(details).collect::<Result<Vec<_>, _>>()?;
        let charts = self.charts(Some((cluster, &needs)), capabilities)?;
        let stamps: Vec<_> = parcels.iter().map(Parcel::stamp).collect();
        let keys: Vec<_> = charts.iter().map(|request| request.key.as_str()).collect();
        Ok(Variation { key: digest(32, &[&json!([edits, stamps, keys]).to_string()]), charts, edits, parcels })
    }

    /// The runs of Helm alone, for a cluster and what expressions see there as `needs`. With none, no override counts.
    pub fn charts(
        &self,
        cluster: Option<(&Cluster, &Value)>,
        capabilities: &Capabilities,
    ) -> Result<Vec<ChartRequest<'a>>, InputError> {
        let request = |(index, release): (usize, &'a Release)| {
            let rules = self.overrides.iter().filter(|rule| rule.release == Some(index));
            let values = rules.filter_map(|rule| {
                let (cluster, needs) = cluster?;
                rule.fill(cluster, &cluster.as_variable(), needs).transpose()
            });
            Ok(release.request(values.collect::<Result<_, _>>()?, capabilities))
        };
        self.recipe.releases.iter().enumerate().map(request).collect()
    }

    /// `answers` has the objects of each of the variation's charts.
    pub fn finish<'b>(
        &'b self,
        variation: &Variation<'_>,
        answers: &'b [Arc<[Object]>],
    ) -> Result<Rendering<'b>, InputError> {
        let recipe = self.recipe;
        let mut sources = vec![(None, &recipe.objects[..])];
        sources.extend(variation.charts.iter().zip(answers).map(|(request, objects)| (Some(request), &objects[..])));
        let all: Vec<_> = sources.iter().flat_map(|(_, objects)| *objects).collect();
        variation.edits.iter().try_for_each(|(index, _)| self.check_target(&self.overrides[*index], &all))?;
        let mut used = BTreeSet::new();
        let (mut objects, mut releases, mut origins) = (Vec::new(), Vec::new(), Vec::new());
        for (request, originals) in sources {
            let start = objects.len();
            for original in originals {
                objects.extend(self.edit(original, &variation.edits, &mut used)?);
            }
            origins.resize(objects.len(), request.map_or("spec.sources", |request| &request.release.origin));
            releases.extend(request.map(|request| (request, start..objects.len())));
        }
        for (index, edit) in &variation.edits {
            let (rule, was_used) = (&self.overrides[*index], |image| used.contains(&(*index, image)));
            edit.check_images(self.scope(rule), &all, was_used).map_err(|problem| rule.flaw(problem))?;
        }
        for parcel in &variation.parcels {
            objects.push(Cow::Owned(parcel.object()?));
            origins.push(&parcel.path);
        }
        let kept = self.distinct(&objects, &origins)?;
        let place = |index: usize| kept[..index].iter().filter(|is_kept| **is_kept).count();
        let mut conduct = recipe.conduct.clone();
        let describe = |(request, range): (&ChartRequest<'_>, std::ops::Range<usize>)| {
            let name = format!("{}/{}", request.release.name, request.release.chart.name);
            let texts = objects[range.clone()].iter().map(|object| object.json().get());
            let digest = digest(32, &[request.key.family()].into_iter().chain(texts).collect::<Vec<_>>());
            json!({"digest": digest, "name": name, "objects": {"end": place(range.end), "start": place(range.start)}})
        };
        conduct.extend(
            (!releases.is_empty()).then(|| ("releases".to_owned(), releases.into_iter().map(describe).collect())),
        );
        let secrets = place(objects.len()) - place(objects.len() - variation.parcels.len());
        let objects: Vec<_> =
            objects.into_iter().zip(&kept).filter_map(|(object, is_kept)| is_kept.then_some(object)).collect();
        match objects.len() {
            // Secrets do not make up for objects that are gone.
            count if count == secrets && !recipe.allow_empty => {
                Err(InputError::new("spec.overrides", format!("they leave no objects; {NO_OBJECTS}")))
            }
            ..=MAX_OBJECTS => Ok(Rendering { objects, secrets, conduct }),
            _ => Err(InputError::new(
                "spec.sources",
                format!("an application has at most {MAX_OBJECTS} objects; split it"),
            )),
        }
    }

    /// Refuses a chart that gives nothing, whose objects would all be pruned.
    pub fn check_answer(&self, request: &ChartRequest<'_>, objects: &[Object]) -> Result<(), InputError> {
        match objects.is_empty() && !self.recipe.allow_empty {
            true => Err(InputError::new(&request.release.origin, format!("the chart gives no objects; {NO_OBJECTS}"))),
            false => Ok(()),
        }
    }

    fn scope(&self, rule: &overrides::Rule<'a>) -> Scope<'a> {
        Scope { target: rule.written.target.as_ref(), namespace: &self.recipe.namespace }
    }

    fn check_target(&self, rule: &overrides::Rule<'a>, objects: &[&Object]) -> Result<(), Flaw> {
        self.scope(rule).check(objects).map_err(|problem| Flaw::new(format!("{}.target", rule.path), problem))
    }

    /// `None` if it is removed. `used` gets the override and the rule of each image that is replaced.
    fn edit<'b>(
        &self,
        original: &'b Object,
        edits: &[(usize, Edit)],
        used: &mut BTreeSet<(usize, usize)>,
    ) -> Result<Option<Cow<'b, Object>>, InputError> {
        let mut edited = None;
        for (index, edit) in edits {
            let rule = &self.overrides[*index];
            if edit.concerns(self.scope(rule), original, edited.is_some()) {
                let mut value = edited.map_or_else(|| Some(original.value()), |(value, _)| value);
                edit.apply(&mut value, original, |image| _ = used.insert((*index, image)))
                    .map_err(|problem| rule.flaw(problem))?;
                edited = Some((value, rule));
            }
        }
        let Some((value, last)) = edited else { return Ok(Some(Cow::Borrowed(original))) };
        let origin = format!("{} after {}", original.identity, last.path);
        let finish = |value| {
            check_bounds(&value).map_err(|problem| InputError::new(&origin, problem))?;
            Object::new(Manifest { origin, value }).map(Cow::Owned)
        };
        value.map(finish).transpose()
    }

    /// Which to keep of objects that come twice alike. A chart may have a hook of the same name as another of its objects.
    fn distinct(&self, objects: &[Cow<'_, Object>], origins: &[&str]) -> Result<Vec<bool>, InputError> {
        let mut places = BTreeMap::new();
        let keep = |index: usize| {
            let object = &objects[index];
            match places.entry((object.identity.within(&self.recipe.namespace), &object.hook)) {
                Entry::Vacant(place) => Ok(*place.insert(index) == index),
                Entry::Occupied(first) if objects[*first.get()].json().get() == object.json().get() => Ok(false),
                Entry::Occupied(first) => Err(InputError::new(
                    origins[index],
                    format!(
                        "{} also comes, differently, from {}; rename or remove one",
                        object.identity,
                        origins[*first.get()]
                    ),
                )),
            }
        };
        (0..objects.len()).map(keep).collect()
    }
}
