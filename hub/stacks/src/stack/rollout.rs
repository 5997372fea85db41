//! Giving a kind's newest version to its instances, a few at a time.

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{InstanceCounts, READY, STALLED, Standing, Verdict, Waiting};
use atoll_render::stack::{Blueprint, Line, Member, Readiness};
use atoll_service::counted;
use futures::{StreamExt, stream};
use serde_json::json;

use crate::{
    Stacks,
    instance::{TRIAL, VERSION},
    live::Live,
    versions::Api,
};

const CONCURRENT_WRITES: usize = 8;

/// What a new version is to an instance.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum News {
    /// It has that version, or nothing that bears on it differs, or it has nothing that could break.
    None,
    Edit,
    /// It is pinned, or its Composition is gone.
    Withheld,
}

pub(crate) fn news(api: &Api, newest: &Blueprint, instance: &Live) -> News {
    let own = instance.annotation(VERSION).and_then(|digest| api.version(digest));
    let old = own.and_then(|own| own.blueprint.line(&instance.json));
    match (old, newest.line(&instance.json)) {
        (None, _) => News::None,
        (Some(old), Some(new)) if (&old.name, &old.digest) == (&new.name, &new.digest) => News::None,
        (_, Some(_)) if !newest.is_pinned(&instance.json) => News::Edit,
        _ => News::Withheld,
    }
}

pub(super) async fn step(stacks: &Stacks, api: &Api) -> kube::Result<(InstanceCounts, Verdict)> {
    let (newest, all) = (&api.newest().blueprint, api.instances.all());
    let (mut lines, mut updates, mut withheld) = (BTreeMap::<&str, (&Line, Vec<_>, Vec<_>)>::new(), Vec::new(), 0);
    let mut everyone = Vec::new();
    for instance in all.iter().filter(|instance| !instance.is_deleted()) {
        let news = news(api, newest, instance);
        let mut member = member(instance, news == News::None);
        // A new one takes the newest by itself.
        if member.is_updated && instance.annotation(VERSION).is_some_and(|own| own != newest.version) {
            updates.push((instance, json!({VERSION: newest.version})));
        }
        match newest.line(&instance.json).filter(|_| news != News::Withheld) {
            Some(line) => {
                let (_, instances, members) = lines.entry(&line.name).or_insert((line, Vec::new(), Vec::new()));
                instances.push(instance);
                members.push(member);
            }
            None => (withheld, member.is_on_trial) = (withheld + usize::from(!member.is_updated), false),
        }
        everyone.push((instance, member));
    }
    for (line, instances, members) in lines.values() {
        updates.extend(line.next_to_update(members).into_iter().map(|(index, is_on_trial)| {
            (instances[index], json!({VERSION: newest.version, TRIAL: is_on_trial.then_some("true")}))
        }));
    }
    let updates = updates
        .into_iter()
        .map(|(instance, annotations)| api.instances.patch_metadata(instance, json!({"annotations": annotations})));
    let updates: Vec<_> = updates.collect();
    let written: Vec<_> = stream::iter(updates).buffer_unordered(CONCURRENT_WRITES).collect().await;
    written.into_iter().try_for_each(|written| written.map(drop))?;

    let used: BTreeSet<_> =
        all.iter().filter_map(|instance| instance.annotation(VERSION)).chain([&*newest.version]).collect();
    let is_kept = |secret: &Live| {
        used.iter().filter_map(|digest| api.version(digest)).any(|kept| kept.secret.key() == secret.key())
    };
    for version in api.versions.iter().filter(|version| !is_kept(&version.secret)) {
        stacks.versions.delete(&version.secret).await?;
    }

    let count = |is_counted: fn(&Member) -> bool| {
        everyone.iter().filter(|(_, member)| is_counted(member)).count().try_into().unwrap_or(i32::MAX)
    };
    let counts = InstanceCounts {
        total: count(|_| true),
        updated: count(|member| member.is_updated),
        ready: count(|member| member.readiness == Readiness::Ready),
    };
    let on_trial = || everyone.iter().filter(|(_, member)| member.is_on_trial);
    let summary = format!("{} of {} updated", counts.updated, counted(everyone.len(), "instance"));
    let words = |instance: &Live| {
        format!("{}: {}", instance.key(), instance.conditions().get(READY).map_or("", |ready| &ready.message))
    };
    let stuck = on_trial().filter(|(instance, member)| {
        member.is_updated && member.readiness == Readiness::Unready && instance.conditions().is(STALLED)
    });
    let awaits_approval = |instance: &Live| Waiting::is_told_in(&words(instance));
    let verdict = match (stuck.min_by_key(|(instance, _)| awaits_approval(instance)), on_trial().next()) {
        (Some((instance, _)), _) => {
            let reason = if awaits_approval(instance) { "AwaitingApproval" } else { "RolloutStalled" };
            Standing::Stalled.because(reason, format!("{summary}; {}", words(instance)))
        }
        (None, Some((instance, _))) => {
            Standing::Settling.because("RollingOut", format!("{summary}; {}", words(instance)))
        }
        _ if everyone.iter().filter(|(_, member)| !member.is_updated).count() > withheld => {
            Standing::Settling.because("RollingOut", summary)
        }
        _ if withheld > 0 => Standing::Ready
            .because("Served", format!("{summary}; the rest are pinned or paused, or keep a Composition that is gone")),
        _ => Standing::Ready.because("Served", format!("{} is served", newest.kind())),
    };
    Ok((counts, verdict))
}

fn member(instance: &Live, is_updated: bool) -> Member {
    let (version, status) = (instance.annotation(VERSION), &instance.json["status"]);
    let is_judged = status["observedGeneration"].as_i64() == instance.metadata.generation
        && status["stack"]["version"].as_str() == version;
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    Member {
        is_updated,
        is_on_trial: instance.annotation(TRIAL).is_some(),
        readiness: match is_judged {
            false => Readiness::Unjudged,
            true if conditions.any(|condition| condition["type"] == READY && condition["status"] == "True") => {
                Readiness::Ready
            }
            true => Readiness::Unready,
        },
    }
}
