//! Trading a token for a certificate.

use std::time::Duration;

use atoll_proto::{
    Digest,
    wire::{JoinRequest, Token},
};
use rcgen::{CertificateParams, KeyPair};
use tokio::time::timeout;

use super::{Disconnect, Identity, Invitation, Link, Membership, Site, dial};

const ANSWER_WITHIN: Duration = Duration::from_secs(60);

impl<S: Site> Link<S> {
    /// The agent's key and membership, joining first if there is a token that has not been used.
    ///
    /// A member tries a new token too, which is its way back after its Cluster was deleted. If that fails, it stays who it was.
    pub(super) async fn enrol(&mut self) -> Result<(Vec<u8>, Membership), Disconnect> {
        if self.identity.is_none() {
            self.identity = self.site.load_identity().await.map_err(Disconnect::Site)?;
        }
        let known = self.identity.clone().and_then(|identity| Some((identity.key, identity.membership?)));
        let (invitation, known) = match (self.site.invitation().await, known) {
            (Ok(Some(invitation)), known) => (invitation, known),
            (_, Some(known)) => return Ok(known),
            (Err(error), None) => return Err(Disconnect::Site(error)),
            (Ok(None), None) => {
                return Err(Disconnect::Refused("there is no join token; apply what `atoll join` prints".to_owned()));
            }
        };
        let (key, membership) = match known {
            Some((key, membership)) if membership.token == digest(&invitation) => {
                (key, Membership { addresses: invitation.addresses, ..membership })
            }
            Some(known) => self.join(invitation).await.unwrap_or_else(|error| {
                tracing::warn!(
                    cluster = known.1.cluster,
                    "keeping the present identity, as the new join token failed: {error}"
                );
                known
            }),
            None => self.join(invitation).await?,
        };
        self.remember(Identity { key: key.clone(), membership: Some(membership.clone()) }).await?;
        Ok((key, membership))
    }

    async fn join(&mut self, invitation: Invitation) -> Result<(Vec<u8>, Membership), Disconnect> {
        let token = invitation.token.parse::<Token>().map_err(|error| Disconnect::Refused(error.to_string()))?;
        let unusable =
            |error: rcgen::Error| Disconnect::Site(anyhow::Error::new(error).context("the agent's key is unusable"));
        let key = match &self.identity {
            Some(identity) => KeyPair::try_from(&identity.key[..]).map_err(unusable)?,
            None => {
                let key = atoll_service::tls::generate_key().map_err(unusable)?;
                self.remember(Identity { key: key.serialize_der(), membership: None }).await?;
                key
            }
        };
        let facts = self.first_facts().await?;
        // The nodes' topology is taken only once, so it must not be taken while they cannot be read.
        if !facts.problem.is_empty() {
            return Err(Disconnect::Site(anyhow::Error::msg(facts.problem)));
        }
        let request = JoinRequest {
            token_name: token.name,
            token_secret: token.secret,
            csr: CertificateParams::default().serialize_request(&key).map_err(unusable)?.der().to_vec(),
            cluster_name: self.settings.cluster_name.clone().unwrap_or_default(),
            topology: facts.topology,
        };
        let mut gateway = dial(&invitation.addresses, &token.authority, None).await?;
        let answer = timeout(ANSWER_WITHIN, gateway.join(request)).await;
        let answer = answer.map_err(|_| Disconnect::Lost("it did not answer the join".to_owned()))??.into_inner();
        tracing::info!(cluster = answer.cluster_name, "joined");

        // Epochs are those of one hub, which its CA stands for.
        let former = self.identity.as_ref().and_then(|identity| identity.membership.as_ref());
        self.epoch = former
            .filter(|former| former.authority == token.authority)
            .map_or(0, |former| former.epoch.max(self.epoch));
        let membership = Membership {
            cluster: answer.cluster_name,
            certificate: answer.certificate,
            authority: token.authority,
            token: digest(&invitation),
            addresses: invitation.addresses,
            epoch: self.epoch,
        };
        Ok((key.serialize_der(), membership))
    }
}

fn digest(invitation: &Invitation) -> Digest {
    Digest::of(invitation.token.trim().as_bytes())
}
