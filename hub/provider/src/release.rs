//! The Provider's pass: it finds the plugin, serves the types that are asked for, and says what it could not do.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use atoll_api::{PluginStatus, Provider, ProviderSpec, mark::APPLIED};
use atoll_service::{Key, Outcome, clip, describe, sample, tolerate};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
    core::Status,
};
use serde_json::json;

use crate::{
    definition::{self, TYPE},
    host::Host,
    kinds::{Kind, Managed, resource_of},
    plugin::{self, Plugin, Type, wire},
    value::Shape,
};

const RETRY: Duration = Duration::from_secs(10);
/// After a plugin could not be had, which may have cost a large download.
const RETRY_FETCH: Duration = Duration::from_secs(60);

/// One version of the plugin.
pub(crate) struct Release {
    pub(crate) source: String,
    pub(crate) version: String,
    pub(crate) program: PathBuf,
    pub(crate) settings: Shape,
    pub(crate) capabilities: wire::Capabilities,
    /// By kind.
    pub(crate) types: BTreeMap<String, Arc<Type>>,
    protocol: wire::Protocol,
    checksums: Vec<String>,
    /// Each with its kind, or why it has none.
    wanted: BTreeMap<Wanted, Result<String, String>>,
}

/// A type, by name. It is written as in a configuration, with `data.` before a data source.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wanted {
    is_data: bool,
    name: String,
}

impl Wanted {
    fn parse(text: &str) -> Self {
        Self { is_data: text.starts_with("data."), name: text.trim_start_matches("data.").to_owned() }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_data { "data." } else { "" }, self.name)
    }
}

impl Release {
    /// `served` are the kinds that types have now, which they keep.
    async fn load(
        host: &Host,
        spec: &ProviderSpec,
        wanted: &BTreeSet<Wanted>,
        served: &BTreeMap<Wanted, String>,
    ) -> anyhow::Result<Self> {
        let (sources, own) = (host.settings.sources.clone(), spec.clone());
        let program = tokio::task::spawn_blocking(move || plugin::locate(&sources, &own)).await??;
        let plugin = Plugin::start(&program, None).await?;
        let (catalog, protocol) = (plugin.catalog().await?, plugin.protocol);
        let mut release = Self {
            source: spec.source.clone(),
            version: spec.version.clone(),
            program,
            settings: Type::read("", false, &catalog.provider, protocol).context("its settings")?.shape,
            capabilities: catalog.capabilities.clone().unwrap_or_default(),
            types: BTreeMap::new(),
            protocol,
            checksums: spec.checksums.clone(),
            wanted: BTreeMap::new(),
        };
        let (old, new): (Vec<_>, Vec<_>) = wanted.iter().partition(|wanted| served.contains_key(wanted));
        for wanted in old.into_iter().chain(new) {
            let kind = release.add(&catalog, wanted, served.get(wanted));
            release.wanted.insert(wanted.clone(), kind);
        }
        Ok(release)
    }

    fn add(&mut self, catalog: &wire::Catalog, wanted: &Wanted, served: Option<&String>) -> Result<String, String> {
        let Wanted { is_data, name } = wanted;
        let (listings, what) =
            if *is_data { (&catalog.data_sources, "data source") } else { (&catalog.resources, "resource type") };
        let Some(listing) = listings.iter().find(|listing| listing.name == *name) else {
            let nearest =
                listings.iter().map(|listing| (strsim::damerau_levenshtein(name, &listing.name), &listing.name)).min();
            let hint = nearest.map(|(_, nearest)| format!("; the nearest is {nearest}")).unwrap_or_default();
            return Err(format!("{} {} has no {what} {name}{hint}", self.source, self.version));
        };
        let type_ = Type::read(name, *is_data, &listing.schema, self.protocol)
            .map_err(|error| format!("{wanted}: {error:#}"))?;
        let is_twin = *is_data && catalog.resources.iter().any(|listing| listing.name == *name);
        let kind = served.cloned().unwrap_or_else(|| definition::kind_of(name) + if is_twin { "Data" } else { "" });
        let plural = atoll_api::plural_of(&kind);
        if let Some((_, other)) = self.types.iter().find(|(other, _)| atoll_api::plural_of(other) == plural) {
            return Err(format!(
                "{wanted} and {} would both be {plural}; ask for one of them in a second Provider",
                other.name
            ));
        }
        self.types.insert(kind.clone(), Arc::new(type_));
        Ok(kind)
    }

    /// An older plugin sets itself up only when it is asked for its types.
    pub(crate) async fn start(&self, identity: Option<atoll_api::Identity>) -> anyhow::Result<Plugin> {
        let plugin = Plugin::start(&self.program, identity).await?;
        if !self.capabilities.can_skip_catalog {
            plugin.catalog().await?;
        }
        Ok(plugin)
    }

    fn serves(&self, spec: &ProviderSpec, wanted: &BTreeSet<Wanted>) -> bool {
        (&self.source, &self.version, &self.checksums) == (&spec.source, &spec.version, &spec.checksums)
            && wanted.iter().all(|wanted| self.wanted.contains_key(wanted))
    }
}

pub(crate) async fn reconcile(host: Arc<Host>) -> Outcome {
    let Some(provider) = host.provider().filter(|_| host.definitions.health().is_ok()) else { return Ok(None) };
    let (spec, before) = (&provider.spec, provider.status.as_ref().and_then(|status| status.plugin.as_ref()));
    let named =
        |names: &[String], is_data| Vec::from_iter(names.iter().map(|name| Wanted { is_data, name: name.clone() }));
    let asked: BTreeSet<_> = named(&spec.resources, false).into_iter().chain(named(&spec.data_sources, true)).collect();
    let (served, mut problems) = (retire(&host, &asked).await?, Vec::new());
    let wanted = asked.iter().chain(served.keys()).cloned().collect();
    let mut again = served.keys().any(|kept| !asked.contains(kept)).then_some(RETRY);
    if let Err(error) = install(&host, spec, &wanted, &served).await {
        problems.push(format!("{} {}: {}", spec.source, spec.version, describe(&*error)));
        again = Some(RETRY_FETCH);
        // A version that cannot be had takes nothing away, across a restart too.
        if let Some(before) = before.filter(|before| !before.version.is_empty() && before.version != spec.version) {
            install(&host, &ProviderSpec { version: before.version.clone(), ..spec.clone() }, &wanted, &served)
                .await
                .ok();
        }
        if host.release.write().take_if(|running| !plugin::is_allowed(&running.program, spec)).is_some() {
            host.sessions.stop_all();
        }
    }
    let mut status =
        PluginStatus { generation: provider.metadata.generation.unwrap_or_default(), ..PluginStatus::default() };
    let (release, mut kinds) = (host.release.read().clone(), BTreeSet::from_iter(served.values().cloned()));
    if let Some(release) = release {
        (status.version, status.protocol) = (release.version.clone(), release.protocol as i32);
        for (wanted, kind) in release.wanted.iter().filter(|(own, _)| wanted.contains(own)) {
            match kind {
                Ok(kind) => match define(&host, &provider, kind, wanted, &release.types[kind]).await {
                    Ok(is_served) => kinds.extend(is_served.then(|| kind.clone())),
                    Err(error) => {
                        problems.push(format!("{wanted} cannot be served: {}", describe(&error)));
                        again = Some(RETRY);
                    }
                },
                Err(why) => problems.push(why.clone()),
            }
        }
    } else if let Some(before) = before {
        status.version.clone_from(&before.version);
    }
    let is_loading = watch(&host, &kinds);
    (status.kinds, status.problem) = (kinds.into_iter().collect(), clip(&sample(problems, "; "), 3000));
    if before != Some(&status) && !is_loading {
        let (providers, patch) =
            (Api::<Provider>::all(host.client.clone()), Patch::Merge(json!({"status": {"plugin": status}})));
        host.providers.note(providers.patch_status(&provider.name_any(), &PatchParams::default(), &patch).await?);
    }
    Ok(again)
}

async fn install(
    host: &Host,
    spec: &ProviderSpec,
    wanted: &BTreeSet<Wanted>,
    served: &BTreeMap<Wanted, String>,
) -> anyhow::Result<()> {
    if !host.release.read().as_ref().is_some_and(|release| release.serves(spec, wanted)) {
        let release = Release::load(host, spec, wanted, served).await?;
        tracing::info!(source = spec.source, version = spec.version, "loaded the plugin");
        *host.release.write() = Some(Arc::new(release));
        host.review_all();
    }
    Ok(())
}

/// Whether a kind has a definition, even if it is yet to be watched.
pub(crate) fn is_defined(host: &Host, kind: &str) -> bool {
    let mut all = host.definitions.all().into_iter().flatten();
    all.any(|found| found.annotations().get(TYPE).is_some_and(|mark| mark.rsplit(' ').next() == Some(kind)))
}

/// Takes away the kinds that are no longer asked for and have no objects. Gives the rest.
async fn retire(host: &Host, asked: &BTreeSet<Wanted>) -> kube::Result<BTreeMap<Wanted, String>> {
    let mut served = BTreeMap::new();
    for found in host.definitions.all().into_iter().flatten() {
        let Some((wanted, kind)) = found.annotations().get(TYPE).and_then(|mark| mark.split_once(' ')) else {
            continue;
        };
        let (wanted, objects) = (
            Wanted::parse(wanted),
            Api::<Managed>::all_with(host.client.clone(), &resource_of(&host.settings.provider, kind)),
        );
        let is_unused = async || {
            let listed = tolerate(objects.list_metadata(&ListParams::default().limit(1)).await, Status::is_not_found)?;
            Ok::<_, kube::Error>(listed.is_none_or(|listed| listed.items.is_empty()))
        };
        if asked.contains(&wanted) || !is_unused().await? {
            served.insert(wanted, kind.to_owned());
        } else if found.metadata.deletion_timestamp.is_none() {
            let definitions = Api::<CustomResourceDefinition>::all(host.client.clone());
            tolerate(definitions.delete(&found.name_any(), &DeleteParams::default()).await, Status::is_not_found)?;
        }
    }
    Ok(served)
}

/// Says whether the kind exists. That of a Provider which is going is not made again.
async fn define(host: &Host, provider: &Provider, kind: &str, wanted: &Wanted, type_: &Type) -> kube::Result<bool> {
    let definition = definition::definition(&host.settings.provider, kind, &format!("{wanted} {kind}"), type_);
    let (metadata, is_going) = (&definition["metadata"], provider.metadata.deletion_timestamp.is_some());
    let name = metadata["name"].as_str().unwrap_or_default();
    match host.definitions.get(&Key::global(name)).and_then(Result::ok) {
        Some(live) if live.metadata.deletion_timestamp.is_some() => {}
        Some(live)
            if live.annotations().get(APPLIED).is_some_and(|digest| metadata["annotations"][APPLIED] == *digest) => {}
        None if is_going => return Ok(false),
        _ => {
            let (definitions, params) =
                (Api::<CustomResourceDefinition>::all(host.client.clone()), PatchParams::apply("atoll-provider"));
            host.definitions.note(definitions.patch_metadata(name, &params.force(), &Patch::Apply(&definition)).await?);
        }
    }
    Ok(true)
}

/// Says whether any has yet to be listed, which brings another pass. Once it has been, users can make its objects.
fn watch(host: &Arc<Host>, names: &BTreeSet<String>) -> bool {
    let mut kinds = host.kinds.write();
    kinds.retain(|name, _| names.contains(name));
    for name in names {
        kinds.entry(name.clone()).or_insert_with(|| Arc::new(Kind::watch(host, name)));
    }
    kinds.values().any(|kind| matches!(kind.objects.health(), Err(atoll_service::Unreadable::Loading(_))))
}
