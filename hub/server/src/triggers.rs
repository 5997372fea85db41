//! Which change makes which controller look again.

use std::{sync::Arc, time::Duration};

use atoll_api::{
    Application, Approval, Cluster, DELIVER_LABEL, Delivery, Hold, JoinToken, PlacementPolicy, Plan, Provider, READY,
    RECONCILING, Revision, Source, Tenant,
};
use atoll_gateway::News;
use atoll_proto::{Shelf, wire::AppKey};
use atoll_scheduler::Presence;
use atoll_service::Lane::{Routine, Urgent};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, runtime::watcher::Config};
use tokio::task::JoinSet;

use crate::{
    cache::{Cache, Edit, Key, Kind, key_of},
    hub::{Hub, SecretMeta},
    invitation, restoration,
};

/// About a fifth of what a pass takes for each of an application's clusters.
const LULL_PER_CLUSTER: Duration = Duration::from_micros(2);

/// Starts filling every cache.
pub(crate) fn watch(hub: &Arc<Hub>, tasks: &mut JoinSet<anyhow::Result<()>>) {
    async fn fill<K: Kind>(hub: Arc<Hub>, cache: fn(&Hub) -> &Cache<K>, config: Config) -> anyhow::Result<()> {
        cache(&hub).run(Api::all(hub.client.clone()), config, |object| object, || everything(&hub)).await
    }
    let all = Config::default;
    tasks.spawn(fill(hub.clone(), |hub| &hub.applications, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.policies, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.clusters, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.revisions, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.deliveries, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.plans, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.tenants, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.holds, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.approvals, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.tokens, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.chunks, all().labels(Shelf::LABEL)));
    tasks.spawn(fill(hub.clone(), |hub| &hub.secrets, all().labels(&format!("{DELIVER_LABEL}=true"))));
    let own_namespace = format!("metadata.namespace={}", hub.settings.namespace);
    tasks.spawn(fill(hub.clone(), |hub| &hub.invitations, all().labels(invitation::LABEL).fields(&own_namespace)));
    tasks.spawn(fill(hub.clone(), |hub| &hub.providers, all()));
    tasks.spawn(fill(hub.clone(), |hub| &hub.provider_configs, all()));
    let hub = hub.clone();
    tasks.spawn(async move {
        let hosts = Api::namespaced(hub.client.clone(), &hub.settings.namespace);
        hub.hosts.run(hosts, all().labels(Provider::LABEL), |host| host, || {}).await
    });
}

fn everything(hub: &Hub) {
    hub.open_when_loaded();
    hub.queues.applications.catch_up(hub.applications.keys());
    hub.queues.renderings.post(Routine, hub.applications.keys());
    hub.queues.policies.post(Routine, hub.policies.keys());
    hub.queues.clusters.post(Routine, hub.clusters.keys());
    hub.queues.deliveries.post(Routine, hub.deliveries.keys());
    hub.queues.tokens.post(Routine, hub.tokens.keys());
    hub.queues.tenants.post(Routine, hub.tenants.keys());
    hub.queues.holds.post(Routine, hub.holds.keys());
    hub.queues.approvals.post(Routine, hub.approvals.keys());
    hub.queues.plans.post(Routine, hub.plans.keys());
    hub.queues.provider_configs.post(Routine, hub.provider_configs.keys());
}

pub(crate) fn news(hub: &Hub, news: News<'_>) {
    if let News::Application(app) | News::Confirmed(app) = news {
        hub.queues.renderings.post(Routine, Some(key_of(app)).filter(|app| hub.renderings.is_taking_turns(app)));
    }
    match news {
        News::Cluster(name) => hub.queues.clusters.post(Routine, [Key::global(name.as_str())]),
        // Otherwise a fleet that reconnects would keep every application in a pass until the last agent was back. A status
        // that is about to say something else brings a pass when it is written.
        News::Confirmed(app)
            if hub.applications.get(&key_of(app)).and_then(Result::ok).is_some_and(|app| is_at_rest(&app)) => {}
        News::Application(app) | News::Confirmed(app) => in_due_course(hub, key_of(app)),
        News::Capabilities(app) => hub
            .queues
            .renderings
            .post(Routine, Some(key_of(app)).filter(|app| hub.renderings.may_see_capabilities(app))),
    }
}

/// A pass reads all of an application's clusters, so the more it has, the longer it pays to wait for the rest of their news.
fn in_due_course(hub: &Hub, app: Key) {
    let clusters =
        hub.applications.get(&app).and_then(|app| Some(app.ok()?.status.as_ref()?.clusters.as_ref()?.desired));
    hub.queues.applications.gather(app, LULL_PER_CLUSTER * clusters.unwrap_or(0).clamp(0, 100_000).unsigned_abs());
}

/// Whether its status already says that every cluster is ready, and nothing waits for one to be.
fn is_at_rest(app: &Application) -> bool {
    app.status.as_ref().is_some_and(|status| {
        status.conditions.observed_generation == app.metadata.generation
            && status.conditions.is(READY)
            && !status.conditions.is(RECONCILING)
            && !status.conditions.is(Application::DRIFTED)
            && status.problems.is_empty()
            && status.kept.is_empty()
            && status.endpoints.is_none()
    })
}

pub(crate) fn application(hub: &Hub, edit: Edit<'_, Application>) {
    // A deletion raises the generation too.
    let asks =
        |app: &Application| (app.metadata.generation, app.annotations().get(Application::REFRESH_ANNOTATION).cloned());
    let is_edit = edit.old.zip(edit.new).is_none_or(|(old, new)| asks(old) != asks(new));
    // Its Deliveries may have been restored before it.
    hub.queues
        .renderings
        .post(Routine, Some(edit.key.clone()).filter(|app| edit.old.is_none() || hub.renderings.is_taking_turns(app)));
    if hub.applications.loaded().is_ok() && edit.old.is_none() != edit.new.is_none() {
        let everyone = edit.key.sibling("");
        hub.queues.holds.post(Routine, hub.holds.starting_with(&everyone).into_iter().map(|(key, _)| key));
        hub.queues.approvals.post(Routine, hub.approvals.starting_with(&everyone).into_iter().map(|(key, _)| key));
    }
    if is_edit {
        hub.queues.applications.post(Urgent, [edit.key.clone()]);
    } else {
        in_due_course(hub, edit.key.clone());
    }
    let dependencies = |app: Option<&Application>| app.map(|app| app.spec.depends_on.clone()).unwrap_or_default();
    // That may have closed or opened a cycle. The first list is followed by a look at everything.
    if hub.applications.loaded().is_ok() && dependencies(edit.old) != dependencies(edit.new) {
        let dependents = hub.applications.all().into_iter().flatten().filter(|app| !app.spec.depends_on.is_empty());
        hub.queues.applications.post(Routine, dependents.map(|app| Key::of(&app.metadata)));
    }
    if edit.new.is_none() {
        hub.memos.forget(edit.key);
        hub.renderings.forget(edit.key);
        hub.promises.lock().record(edit.key, Vec::new());
        let slices = hub.deliveries.starting_with(edit.key);
        hub.queues.deliveries.post(Urgent, slices.into_iter().map(|(key, _)| key));
    }
}

pub(crate) fn policy(hub: &Hub, edit: Edit<'_, PlacementPolicy>) {
    hub.queues.policies.post(Urgent, [edit.key.clone()]);
    if edit.old.zip(edit.new).is_none_or(|(old, new)| old.spec != new.spec) {
        applications_in(hub, &edit.key.namespace, |app| app.spec.placement_policy.as_ref() == Some(&edit.key.name));
    }
}

pub(crate) fn cluster(hub: &Hub, edit: Edit<'_, Cluster>) {
    hub.queues.clusters.post(Urgent, [edit.key.clone()]);
    restoration::note(hub, &edit);
    if let Ok(name) = edit.key.name.parse::<atoll_api::ClusterName>() {
        let cluster = hub.clusters.get(edit.key).and_then(Result::ok);
        hub.roster.write().set(name.clone(), cluster);
        if edit.new.is_none_or(|new| new.is_revoked() || new.agent_key().is_none()) {
            hub.fleet.rouse(&name);
        }
    }
    let version = |cluster: &Cluster| cluster.status.as_ref().and_then(|status| status.kubernetes_version.clone());
    let places_alike = |old: &Cluster, new: &Cluster| {
        old.spec == new.spec
            && old.labels() == new.labels()
            && old.is_held() == new.is_held()
            && version(old) == version(new)
            && Presence::of(old) == Presence::of(new)
    };
    // The first list is followed by a look at everything.
    if hub.clusters.loaded().is_ok() && edit.old.zip(edit.new).is_none_or(|(old, new)| !places_alike(old, new)) {
        hub.ripples.note(edit.key, edit.old);
    }
}

pub(crate) fn tenant(hub: &Hub, edit: Edit<'_, Tenant>) {
    // One that is mended or deleted may have shared a namespace with another.
    hub.queues.tenants.post(Urgent, hub.tenants.keys());
    if edit.old.zip(edit.new).is_none_or(|(old, new)| old.spec != new.spec) {
        hub.stacks.review_all();
        atoll_stacks::Host::changed(hub, None);
    }
    match edit.old.zip(edit.new) {
        Some((old, new)) if old.spec == new.spec => {}
        _ if edit.old.is_none() && edit.new.is_none() => hub.queues.applications.post(Routine, hub.applications.keys()),
        _ => {
            let namespaces = edit.old.iter().chain(&edit.new).flat_map(|tenant| &tenant.spec.namespaces);
            namespaces.for_each(|namespace| applications_in(hub, namespace, |_| true));
        }
    }
}

pub(crate) fn hold(hub: &Hub, edit: Edit<'_, Hold>) {
    hub.queues.holds.post(Urgent, [edit.key.clone()]);
    hub.queues
        .renderings
        .post(Urgent, edit.old.iter().chain(&edit.new).map(|hold| edit.key.sibling(&hold.spec.application)));
    match edit.old.zip(edit.new) {
        Some((old, new)) if old.spec == new.spec => {}
        // One that does not decode could be any application's.
        _ => applications_in(hub, &edit.key.namespace, |_| true),
    }
}

pub(crate) fn approval(hub: &Hub, edit: Edit<'_, Approval>) {
    hub.queues.approvals.post(Urgent, [edit.key.clone()]);
    let open = edit.new.filter(|approval| approval.is_open());
    hub.queues.applications.post(Urgent, open.map(|approval| edit.key.sibling(&approval.spec.subject.name)));
}

pub(crate) fn provider(hub: &Hub, edit: Edit<'_, Provider>) {
    hub.queues.providers.post(Urgent, [edit.key.clone()]);
    if edit.new.is_none() {
        hub.queues.provider_configs.post(Routine, hub.provider_configs.keys());
        hub.queues.approvals.post(Routine, hub.approvals.keys());
    }
}

pub(crate) fn plan(hub: &Hub, edit: Edit<'_, Plan>) {
    // Saying why it has no answer must not cut short the wait before the next try.
    if edit.old.is_none() || !edit.new.is_some_and(crate::plan::is_put_off) {
        hub.queues.plans.post(Urgent, [edit.key.clone()]);
    }
}

pub(crate) fn revision(hub: &Hub, edit: Edit<'_, Revision>) {
    in_due_course(hub, numbered_after(edit.key));
}

/// Whether no cluster has told of its newest revision, which the hub before may have stored only in part.
fn is_untaken(delivery: &Delivery) -> bool {
    let told = delivery.status.iter().flat_map(|status| &status.clusters).filter_map(|progress| progress.revision);
    told.max() < delivery.spec.revisions.iter().map(|content| content.number).max()
}

pub(crate) fn delivery(hub: &Hub, edit: Edit<'_, Delivery>) {
    if edit.old.map(|old| &old.spec) != edit.new.map(|new| &new.spec) {
        // It may come from a backup, so a pass has to compare it with what the clusters run. The hub's own are in one.
        let is_sudden = |new: &&Delivery| match edit.old {
            Some(old) => new.spec.sequence < old.spec.sequence,
            None => hub.deliveries.loaded().is_ok() || restoration::time_left(hub).is_some() || is_untaken(new),
        };
        if let Some(new) = edit.new.filter(is_sudden) {
            hub.fleet.withhold(AppKey::new(&edit.key.namespace, &new.spec.application));
        }
        hub.fleet.follow(edit.old, edit.new);
        let holds = edit.new.iter().flat_map(|new| &new.spec.journal).flat_map(|journal| &journal.holds);
        hub.queues.holds.post(Urgent, holds.map(|name| edit.key.sibling(name)));
        let mut contents = edit.old.iter().chain(&edit.new).flat_map(|delivery| &delivery.spec.revisions);
        hub.queues.renderings.post(Urgent, contents.any(|content| content.varies).then(|| numbered_after(edit.key)));
    }
    hub.queues.deliveries.post(Urgent, [edit.key.clone()]);
    in_due_course(hub, numbered_after(edit.key));
}

pub(crate) fn token(hub: &Hub, edit: Edit<'_, JoinToken>) {
    hub.queues.tokens.post(Urgent, [edit.key.clone()]);
}

pub(crate) fn invitation(hub: &Hub, edit: Edit<'_, SecretMeta>) {
    hub.queues.tokens.post(Urgent, invitation::token_of(edit.key));
}

pub(crate) fn secret(hub: &Hub, edit: Edit<'_, Secret>) {
    // Which Secret a cluster gets is up to an expression, and may be up to an older revision's.
    let neighbours = hub.applications.starting_with(&edit.key.sibling(""));
    hub.queues.renderings.post(Urgent, neighbours.into_iter().map(|(key, _)| key));
    let reads_it = |app: &Application| {
        app.spec.sources.iter().flat_map(Source::values_from).any(|from| from.name == edit.key.name)
    };
    applications_in(hub, &edit.key.namespace, reads_it);
}

pub(crate) fn chunk(hub: &Hub, edit: Edit<'_, SecretMeta>) {
    let Some(chunk) = edit.new.or(edit.old) else { return };
    let digest = Shelf::digest_of(&chunk.metadata).map(String::from);
    if chunk.labels().get(Shelf::LABEL).is_some_and(|shelf| shelf == Shelf::UPLOADS) {
        let names_it = |app: &Application| {
            app.spec
                .sources
                .iter()
                .flat_map(|source| &source.upload)
                .any(|upload| Some(&upload.digest) == digest.as_ref())
        };
        applications_in(hub, &edit.key.namespace, names_it);
    } else if hub.chunks.loaded().is_ok() && (edit.new.is_none() || edit.old.is_none()) {
        let revisions = hub
            .revisions
            .all()
            .into_iter()
            .flatten()
            .filter(|revision| Some(&revision.spec.content.digest) == digest.as_ref());
        revisions.for_each(|revision| in_due_course(hub, numbered_after(&Key::of(&revision.metadata))));
    }
}

fn applications_in(hub: &Hub, namespace: &str, concerned: impl Fn(&Application) -> bool) {
    let applications = hub.applications.starting_with(&Key::new(namespace, "")).into_iter();
    hub.queues
        .applications
        .post(Urgent, applications.filter(|(_, app)| app.as_deref().is_ok_and(&concerned)).map(|(key, _)| key));
}

/// The Application of a Revision or a Delivery, by name, so that one that does not decode has one too.
fn numbered_after(key: &Key) -> Key {
    key.sibling(key.name.rsplit_once('-').map_or(&*key.name, |(app, _)| app))
}
