//! Evaluating an instance against the views: what the evaluation finds due is written, and it is evaluated again, until
//! nothing more is due.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use atoll_api::{ObjectRef, Proposal, Prospect, Tenant, mark};
use atoll_render::{
    function::{Request, Response},
    stack::{Blueprint, Evaluation, KindRef, Part, Setting, kind_of},
};
use atoll_service::Key;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::{
    KINDS,
    asking::{Asking, Questions},
    stamp,
};
use crate::{
    Stacks,
    live::{Live, key_of},
    versions::Footprint,
    view::{Body, Mode, Scope, View},
    views::Blindness,
};

const MAX_KINDS: usize = 128;
/// More than the longest pipeline takes.
pub(super) const MAX_CALLS: usize = 1200;
const CONCURRENT_WRITES: usize = 8;

type Sight = Result<Arc<View>, Blindness>;

pub(crate) struct Pass<'a> {
    pub(super) stacks: &'a Stacks,
    pub(super) instance: &'a Live,
    pub(super) identity: String,
    blueprint: &'a Blueprint,
    /// It may have parts outside its namespace, if only from an earlier version.
    goes_abroad: bool,
    tenants: &'a [Arc<Tenant>],
    pub(super) mode: Mode,
    /// In a dry run: by `Kind.group`, the Stacks that the API server is yet to be told of.
    pub(crate) proposed: Option<&'a BTreeMap<String, Arc<Blueprint>>>,
    /// In a dry run: Providers are also asked about the managed resources whose objects would not change.
    pub(crate) consults_on_all: bool,
    /// Their answers, by identity.
    pub(crate) prospects: BTreeMap<String, Prospect>,
    /// The Secrets whose values would change to what cannot be known beforehand.
    pub(super) open_secrets: BTreeSet<Key>,
    pub(super) parts: BTreeMap<KindRef, Sight>,
    pub(super) scopes: BTreeMap<KindRef, Result<bool, Blindness>>,
    pub(super) reads: BTreeMap<(KindRef, Key), Sight>,
    /// All that the instance had at the start. Functions see no more, so that this pass's writes do not have them asked again.
    pub(super) had: Vec<Arc<Value>>,
    /// By Function and [`Request::tag`].
    pub(super) answers: BTreeMap<(String, String), Result<Response, String>>,
    /// What the annotation [`KINDS`] has to say before the pass can go on.
    pub(super) unrecorded: Option<String>,
    /// What came of this pass's writes, by identity. `None` is one that lost a race.
    pub(crate) written: BTreeMap<String, Result<Option<Arc<Value>>, String>>,
    pub(super) views: Vec<Arc<View>>,
    /// Something went wrong that no view would bring news of.
    pub(super) needs_retry: bool,
    pub(super) has_repaired: bool,
}

/// The kinds in the annotation [`KINDS`].
fn recorded(instance: &Live) -> impl Iterator<Item = KindRef> {
    let listed = instance.annotation(KINDS).unwrap_or_default().split(',').filter_map(|kind| kind.rsplit_once('/'));
    listed.take(MAX_KINDS).map(|(api_version, kind)| (api_version.to_owned(), kind.to_owned()))
}

impl<'a> Pass<'a> {
    pub(crate) async fn open(
        stacks: &'a Stacks,
        instance: &'a Live,
        blueprint: &'a Blueprint,
        footprint: &Footprint,
        tenants: &'a [Arc<Tenant>],
        mode: Mode,
    ) -> Self {
        let (mut parts, mut scopes, mut views) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let made = footprint.kinds.iter().cloned();
        for kind in &BTreeSet::from_iter(made.chain(blueprint.kinds(false)).chain(recorded(instance))) {
            parts.insert(kind.clone(), stacks.views.open(kind, Scope::Parts, &mut views).await);
        }
        for kind in blueprint.kinds(true).into_iter().chain(recorded(instance)) {
            let scope = stacks.views.resolve(&kind).await.map(|served| served.is_namespaced());
            scopes.insert(kind, scope);
        }
        let mut pass = Self {
            stacks,
            instance,
            identity: instance.reference().identity(),
            blueprint,
            goes_abroad: blueprint.goes_abroad || footprint.goes_abroad,
            tenants,
            mode,
            proposed: None,
            consults_on_all: false,
            prospects: BTreeMap::new(),
            open_secrets: BTreeSet::new(),
            parts,
            scopes,
            reads: BTreeMap::new(),
            had: Vec::new(),
            answers: BTreeMap::new(),
            unrecorded: None,
            written: BTreeMap::new(),
            views,
            needs_retry: false,
            has_repaired: false,
        };
        if blueprint.has_pipeline() {
            pass.had = pass.holdings().map(|(_, part)| part.json.clone()).collect();
        }
        pass
    }

    /// `None` if it has to be begun again, which a dry run never has: a kind is [`Self::unrecorded`], or a Function is busy.
    pub(crate) async fn converge(&mut self) -> Option<Evaluation> {
        let tenants: Vec<_> = self.tenants.iter().map(|tenant| &**tenant).collect();
        let setting = Setting { tenants: Some(&tenants), home: &self.stacks.home, eager: self.mode == Mode::DryRun };
        loop {
            let (evaluation, Questions { mut due, unopened, unresolved, unwatched, call, is_blind }) = {
                let asking = Asking::new(self);
                (self.blueprint.evaluate(&self.instance.json, setting, &asking), asking.questions.take())
            };
            let has_new_kinds = !(unresolved.is_empty() && unwatched.is_empty());
            if due.is_empty() && unopened.is_empty() && call.is_none() && !has_new_kinds {
                self.needs_retry |= is_blind;
                return Some(evaluation);
            }
            if let Some((function, request)) = call {
                self.call(function, &request).await?;
            }
            if has_new_kinds {
                due.clear();
                self.learn(unresolved, unwatched).await?;
            }
            // A preview would take what it has yet to read for unknown, and an optional read for absent.
            if !unopened.is_empty() {
                due.clear();
            }
            for (kind, key) in unopened {
                let sight = self.stacks.views.open(&kind, Scope::Read(key.clone()), &mut self.views).await;
                self.reads.insert((kind, key), sight);
            }
            // What others are in goes first, whether or not they read it.
            let is_namespace = |(part, _): &(Part, Body)| part.object.qualified_kind() == "Namespace";
            if due.iter().any(is_namespace) {
                due.retain(is_namespace);
            }
            self.has_repaired |=
                due.iter().any(|(part, body)| self.live(&part.object).is_some_and(|live| body.was_applied_to(&live)));
            let writes: Vec<_> = due
                .iter()
                .map(|(part, body)| async { (part.object.identity(), self.write(part, body).await) })
                .collect();
            let written: Vec<_> = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
            self.needs_retry |= written.iter().any(|(_, outcome)| !matches!(outcome, Ok(Some(_))));
            self.written.extend(written);
            if self.mode == Mode::DryRun {
                self.consult(&due).await;
            }
        }
    }

    async fn call(&mut self, function: String, request: &Request) -> Option<()> {
        let answer = self.stacks.functions.call(&function, request, self.mode).await?;
        self.needs_retry |= answer.as_ref().ok().is_none_or(|response| response.fatal.is_some());
        self.answers.insert((function, request.tag()), answer);
        Some(())
    }

    /// Whether a Function that is not built in has been asked.
    pub(super) fn has_called(&self) -> bool {
        !self.answers.is_empty()
    }

    /// Takes in the kinds that a Function has named: those to look up, and those to make objects of.
    async fn learn(&mut self, unresolved: BTreeSet<KindRef>, unwatched: BTreeSet<KindRef>) -> Option<()> {
        for kind in unresolved {
            let scope = self.stacks.views.resolve(&kind).await.map(|served| served.is_namespaced());
            self.scopes.insert(kind, scope);
        }
        let all: Vec<_> = recorded(self.instance)
            .chain(unwatched.clone())
            .map(|(version, kind)| format!("{version}/{kind}"))
            .collect();
        let is_too_many = all.len() > MAX_KINDS;
        if self.mode == Mode::Real && !unwatched.is_empty() && !is_too_many {
            self.unrecorded = Some(all.join(","));
            return None;
        }
        for kind in unwatched {
            let sight = match is_too_many {
                true => Err(Blindness::Failing(format!("Functions make at most {MAX_KINDS} kinds for an instance"))),
                false => self.stacks.views.open(&kind, Scope::Parts, &mut self.views).await,
            };
            self.parts.insert(kind, sight);
        }
        Some(())
    }

    /// Gives each managed resource the status that its Provider plans for it, for those that read it.
    async fn consult(&mut self, due: &[(Part, Body)]) {
        let parts = || due.iter().map(|(part, _)| part);
        let propose = |part: &Part| {
            let object = (**self.written.get(&part.object.identity())?.as_ref().ok()?.as_ref()?).clone();
            let is_near = |key: &&Key| key.namespace == part.object.namespace;
            let rewritten = self
                .written
                .keys()
                .filter_map(|identity| identity.strip_prefix(&format!("Secret/{}/", part.object.namespace)));
            let open_secrets =
                self.open_secrets.iter().filter(is_near).map(|key| &*key.name).chain(rewritten).map(str::to_owned);
            Some(Proposal { object, open: part.open.clone(), open_secrets: open_secrets.collect() })
        };
        let proposals = parts().filter(|part| part.object.provider().is_some()).filter_map(propose).collect();
        for (identity, prospect) in self.stacks.consult(proposals).await {
            if let Some(Ok(Some(object))) = self.written.get_mut(&identity) {
                let secret = object["spec"]["writeConnectionSecretToRef"]["name"]
                    .as_str()
                    .filter(|_| prospect.changes_connection);
                self.open_secrets.extend(secret.map(|name| key_of(&ObjectRef::of(object)).sibling(name)));
                Arc::make_mut(object)["status"] = json!({"atProvider": prospect.at_provider});
            }
            self.prospects.insert(identity, prospect);
        }
    }

    async fn write(&self, part: &Part, body: &Body) -> Result<Option<Arc<Value>>, String> {
        let assumed = || Ok(Some(self.assume(&part.object, body.json())));
        let view = match &self.parts[&kind_of(&part.object)] {
            _ if !part.open.is_empty() || self.proposal(&kind_of(&part.object)).is_some() => return assumed(),
            sight => sight.as_ref().map_err(Blindness::to_string)?,
        };
        match view.write(&key_of(&part.object), body, self.mode, |live| stamp::claim(&self.identity, live)).await {
            Ok(written) => Ok(Some(written.json.clone())),
            // Its namespace may be among what is to be made.
            Err(refusal) if refusal.has_code(404) && self.mode == Mode::DryRun => assumed(),
            Err(refusal) if refusal.has_code(409) => Ok(None),
            Err(refusal) => Err(refusal.to_string()),
        }
    }

    /// Roughly what writing some fields would make of an object.
    pub(super) fn assume(&self, object: &ObjectRef, fields: &Value) -> Arc<Value> {
        let mut object = self.live(object).map_or(Value::Null, |live| (*live.json).clone());
        json_patch::merge(&mut object, fields);
        Arc::new(object)
    }

    pub(super) fn proposal(&self, kind: &KindRef) -> Option<&Arc<Blueprint>> {
        self.proposed?.get(&atoll_api::qualified(&kind.0, &kind.1))
    }

    pub(crate) fn live(&self, object: &ObjectRef) -> Option<Arc<Live>> {
        self.parts.get(&kind_of(object))?.as_ref().ok()?.get(&key_of(object))
    }

    /// All that the instance has, by identity, each with its view.
    pub(crate) fn held(&self) -> BTreeMap<String, (Arc<View>, Arc<Live>)> {
        self.holdings().map(|(view, part)| (part.reference().identity(), (view, part))).collect()
    }

    /// A part comes once for each version of its kind that is watched.
    fn holdings(&self) -> impl Iterator<Item = (Arc<View>, Arc<Live>)> {
        let views = self.parts.values().flatten().chain([&self.stacks.secrets]);
        let all =
            views.flat_map(|view| view.parts_of(&self.identity).into_iter().map(move |part| (view.clone(), part)));
        // Whoever may write an object elsewhere could otherwise make it look like a part.
        let own = self.instance.metadata.namespace.as_deref();
        let origin = own.or(self.instance.annotation(mark::ORIGIN));
        let is_strangers = move |place: &str| {
            let has =
                |tenant: &Tenant, namespace: &str| tenant.spec.namespaces.iter().any(|theirs| theirs == namespace);
            origin.is_some_and(|origin| self.tenants.iter().any(|tenant| has(tenant, place) && !has(tenant, origin)))
        };
        // No team can read that of an instance with no namespace.
        let uid = self.instance.annotation(mark::UID).filter(|_| own.is_none());
        let is_in_reach = move |part: &Live| {
            let place = part.metadata.namespace.as_deref();
            let is_vouched = uid.is_none_or(|uid| part.annotation(stamp::FIRST_UID) == Some(uid));
            let is_lent = || uid.is_some() && self.blueprint.is_lent(&part.reference());
            place == own || (self.goes_abroad && is_vouched && (!place.is_some_and(is_strangers) || is_lent()))
        };
        all.filter(move |(_, part)| is_in_reach(part))
    }

    /// Why there could be parts besides [`Self::held`].
    pub(super) fn blind_spots(&self) -> impl Iterator<Item = &Blindness> {
        self.parts
            .values()
            .filter_map(|sight| sight.as_ref().err())
            .filter(|why| !matches!(why, Blindness::Unserved(_)))
    }
}
