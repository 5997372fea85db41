//! Deleting a resource with its object, or leaving it.

use atoll_api::{GateKind, ManagementPolicy, Standing, outlasts_namespace};
use atoll_service::{is_going, sample};
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{ResourceExt, runtime::events::EventType};
use serde_json::json;

use super::{Course, FINALIZER, Halt, Pass, Step, stalls, upkeep::Found};
use crate::{
    kinds::{Managed, referents},
    plugin::Snapshot,
    session::Session,
    state::History,
};

impl Pass<'_> {
    pub(super) async fn delete(&mut self) -> Step {
        if !self.subject.object.finalizers().iter().any(|name| name == FINALIZER) {
            return Ok(());
        }
        // Its state stays, and an object of the same name takes up from there.
        if let Some(cause) = self.bystanding().await? {
            self.announce(EventType::Warning, "Orphaned", &format!("the resource is left as it is, since {cause}"));
            return self.let_go().await;
        }
        self.heed_pause()?;
        let is_data = self.subject.type_().is_ok_and(|type_| type_.is_data);
        if self.subject.object.spec.is_deleted_along() && !is_data {
            self.delete_resource().await?;
        }
        // The connection Secret of what is left running may have the only copy of its password.
        if self.subject.object.spec.is_deleted_along() || is_data || !self.subject.has_a_say() {
            self.retract(None).await?;
        }
        // In this order, a crash leaves no intent without a state.
        if self.subject.intent().is_some() {
            self.declare(None).await?;
        }
        self.subject.store.discard().await?;
        self.let_go().await
    }

    /// Why its deletion is nobody's wish. To a watch, that looks the same; so this asks the API server.
    async fn bystanding(&self) -> Step<Option<&'static str>> {
        let (client, resource) = (&self.subject.host.client, &self.kind.resource);
        if is_going::<CustomResourceDefinition>(client, &format!("{}.{}", resource.plural, resource.group)).await? {
            return Ok(Some("its kind is being deleted"));
        } else if !outlasts_namespace(&self.subject.object.metadata) {
            return Ok(None);
        }
        let is_going = is_going::<Namespace>(client, &self.subject.reference.namespace).await?;
        Ok(is_going.then_some("its namespace is being deleted"))
    }

    async fn delete_resource(&mut self) -> Step {
        self.subject.load().await?;
        if self.subject.store.state().is_none() && !self.subject.is_in_doubt() {
            return Ok(());
        }
        self.await_referrers()?;
        // It is deleted where it was last seen, whatever the object names now.
        let config =
            self.subject.store.state().map_or_else(|| self.subject.config_name(), |state| state.config.clone());
        let session = self.subject.session(config).await?;
        let (found, history) = match self.find(&session).await? {
            Found::There(found, history) => (found, history),
            Found::Gone(state) if state.seen_with == session.digest => return Ok(()),
            Found::Gone(_) | Found::Nothing => {
                let advice =
                    "give its id in spec.importId, mend the ProviderConfig, or set spec.deletionPolicy to Orphan";
                return Err(stalls("NotFound", format!("it cannot be found, and may exist all the same; {advice}")));
            }
        };
        if self.subject.is_protected() && !self.memory.is_deletion_approved {
            self.pass_gate(GateKind::Protect, &json!(null), format!("the deletion of {}", self.subject.reference))
                .await?;
            self.memory.is_deletion_approved = true;
        }
        let (mut found, mut unheeded) = (found, None);
        if self.memory.has_failed_to_delete {
            match self.take_last_wish(&session, &found, history).await {
                Ok(changed) => found = changed.unwrap_or(found),
                Err(Halt::Stalls(why) | Halt::Blind(why)) => unheeded = Some(why.message),
                Err(halt) => return Err(halt),
            }
        }
        let mut destroyed = self.destroy(&session, &found).await;
        if let (Err(Halt::Stalls(refusal)), Some(why)) = (&mut destroyed, unheeded) {
            refusal.message += &format!("; its spec could not be applied first: {why}");
        }
        self.memory.has_failed_to_delete = destroyed.is_err();
        self.memory.is_deletion_approved &= destroyed.is_err();
        destroyed
    }

    fn await_referrers(&self) -> Step {
        let (host, ticket) = (self.subject.host, self.subject.ticket());
        let refers = |other: &Managed| {
            // One that has made nothing holds nothing up, as in a cycle.
            let has_resource = other.finalizers().iter().any(|name| name == FINALIZER);
            has_resource
                && other.metadata.uid != self.subject.object.metadata.uid
                && referents(&host.settings.provider, other).any(|to| to == ticket)
        };
        let referrers = host.resources(refers);
        referrers.iter().for_each(|other| host.interests.note(other.clone(), &ticket));
        let message = format!(
            "it is deleted once {} no longer refers to it",
            sample(referrers.iter().map(|other| &other.name), ", ")
        );
        if referrers.is_empty() { Ok(()) } else { Err(Halt::Stalls(Standing::Reconciling.because("InUse", message))) }
    }

    /// A refused deletion is often mended by a field, such as forceDestroy, which the plugin reads from the state.
    /// Gives the resource, if it was changed.
    async fn take_last_wish(
        &mut self,
        session: &Session,
        found: &Snapshot,
        history: History,
    ) -> Step<Option<Snapshot>> {
        if !self.subject.object.spec.allows(ManagementPolicy::Update) {
            return Ok(None);
        }
        let config = self.subject.wish(None).await?;
        if crate::value::digest(&config) == history.applied {
            return Ok(None);
        }
        let Course::Update(planned) = self.subject.course(&session.plugin, found, &config).await? else {
            return Ok(None);
        };
        self.change(session, &config, planned, history).await?;
        Ok(self.subject.store.state().map(|state| state.snapshot()))
    }

    pub(super) async fn destroy(&mut self, session: &Session, found: &Snapshot) -> Step {
        let failed = |why: &dyn std::fmt::Display| stalls("DeleteFailed", format!("it cannot be deleted: {why}"));
        let is_planned = self.subject.release.capabilities.plans_deletion;
        let planned = session
            .plugin
            .plan_deletion(self.subject.type_()?, found, is_planned)
            .await
            .map_err(|failure| failed(&failure))?;
        session.plugin.turn().await;
        let (left, outcome) = self.apply(session, planned, "Deleting").await?;
        outcome.map_err(|failure| failed(&failure))?;
        if left.value.is_null() { Ok(()) } else { Err(failed(&"the plugin says that it is still there")) }
    }
}
