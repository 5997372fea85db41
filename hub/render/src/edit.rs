//! What an override does to objects.

use atoll_api::{ImageOverride, ObjectTarget};
use json_patch::Patch;
use serde::Serialize;
use serde_json::Value;

use crate::{Object, images};

/// With its expressions worked out.
#[derive(Debug, Serialize)]
pub(crate) enum Edit {
    Merge(Value),
    JsonPatch(Patch),
    Images(Vec<ImageOverride>),
    Remove,
}

/// The objects among which an edit looks.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) target: Option<&'a ObjectTarget>,
    /// That of the objects that name none.
    pub(crate) namespace: &'a str,
}

impl Edit {
    /// Whether it concerns an object, as the sources have it.
    pub(crate) fn concerns(&self, scope: Scope<'_>, object: &Object, is_edited: bool) -> bool {
        let has_image = |rule| object.images.iter().any(|image| images::replace(rule, image).is_some());
        match self {
            // An earlier override may have given it an image that the sources do not.
            Self::Images(_) if is_edited => scope.has(object),
            Self::Images(rules) => scope.has(object) && rules.iter().any(has_image),
            _ => scope.has(object),
        }
    }

    /// Refuses a rule for an image that no container has. `was_used` takes a rule's index.
    pub(crate) fn check_images(
        &self,
        scope: Scope<'_>,
        objects: &[&Object],
        was_used: impl Fn(usize) -> bool,
    ) -> Result<(), String> {
        let Self::Images(rules) = self else { return Ok(()) };
        let Some((_, rule)) = rules.iter().enumerate().find(|(index, _)| !was_used(*index)) else { return Ok(()) };
        let declared = || objects.iter().filter(|object| scope.has(object)).flat_map(|object| &object.images);
        Err(match declared().any(|image| images::replace(rule, image).is_some()) {
            true => format!("an earlier rule has already replaced the image {}; put this one first", rule.name),
            false => {
                format!("no container has the image {}; the sources have {}", rule.name, names(declared().cloned()))
            }
        })
    }

    /// `original` is the object as the sources have it, and `value` is `None` once it has been removed. `used` is told the
    /// index of each rule for images that finds one.
    pub(crate) fn apply(
        &self,
        value: &mut Option<Value>,
        original: &Object,
        mut used: impl FnMut(usize),
    ) -> Result<(), String> {
        let mut replace = |rules: &[ImageOverride], image: &str| {
            let (index, new) =
                rules.iter().enumerate().find_map(|(index, rule)| Some((index, images::replace(rule, image)?)))?;
            used(index);
            Some(new)
        };
        let Some(object) = value else {
            if let Self::Images(rules) = self {
                original.images.iter().for_each(|image| _ = replace(rules, image));
            }
            return Ok(());
        };
        match self {
            Self::Merge(patch) => json_patch::merge(object, patch),
            Self::JsonPatch(patch) => {
                // One at a time, since each `copy` can double the object.
                for (index, operation) in patch.iter().enumerate() {
                    let failed = |why: &dyn std::fmt::Display| {
                        format!("operation {index}, at {}, fails for {}: {why}", operation.path(), original.identity)
                    };
                    json_patch::patch_unsafe(object, std::slice::from_ref(operation))
                        .map_err(|error| failed(&error.kind))?;
                    if matches!(operation, json_patch::PatchOperation::Copy(_) | json_patch::PatchOperation::Move(_)) {
                        crate::manifest::check_bounds(object).map_err(|why| failed(&why))?;
                    }
                }
            }
            Self::Images(rules) => images::visit(object, &mut |image| {
                if let Some(new) = replace(rules, image) {
                    *image = new;
                }
            }),
            Self::Remove => *value = None,
        }
        Ok(())
    }
}

impl Scope<'_> {
    /// Refuses a target that is none of the objects, since that is a mistake more often than not.
    pub(crate) fn check(&self, objects: &[&Object]) -> Result<(), String> {
        let Some(target) = self.target.filter(|_| !objects.iter().any(|object| self.has(object))) else {
            return Ok(());
        };
        let alike = objects.iter().filter(|object| object.identity.kind.eq_ignore_ascii_case(&target.kind));
        let mut others = names(alike.map(|object| object.identity.to_string()));
        if others.is_empty() {
            others = names(objects.iter().map(|object| object.identity.kind.clone()));
        }
        let details =
            [(" ", &target.name), (" in the namespace ", &target.namespace), (" of the group ", &target.group)];
        let details: String =
            details.iter().filter_map(|(words, part)| Some(format!("{words}{}", part.as_ref()?))).collect();
        Err(format!("the sources have no {}{details}; they have {others}", target.kind))
    }

    fn has(&self, object: &Object) -> bool {
        let [group, kind, namespace, name] = object.identity.within(self.namespace);
        let holds = |wanted: &Option<String>, had: &str| wanted.as_ref().is_none_or(|wanted| wanted == had);
        self.target.is_none_or(|target| {
            target.kind == kind
                && holds(&target.group, group)
                && holds(&target.namespace, namespace)
                && holds(&target.name, name)
        })
    }
}

fn names(all: impl Iterator<Item = String>) -> String {
    let sorted: Vec<_> = all.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    match sorted.len() {
        0 => "none".to_owned(),
        1..=8 => sorted.join(", "),
        _ => sorted[..8].join(", ") + " and more",
    }
}
