//! What the agent keeps in its own cluster, all in Secrets of one namespace.
//!
//! `atoll-join` is the admin's: the token, and any addresses to use in place of the token's. `atoll-identity` has the key and the certificate.
//! Each `atoll-app-*` has one application's order and inventory, and its bundle unless that needs a shelf.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use atoll_apply::Inventory;
use atoll_proto::{
    Bundle, Digest, Shelf, ShelfError,
    wire::{AppKey, Removal, Run, Tailoring, Tenancy, Token},
};
use atoll_service::{describe, tolerate};
use k8s_openapi::{
    ByteString,
    api::core::v1::{Namespace, Secret},
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, PostParams},
    core::Status,
};
use serde::{Deserialize, Serialize};

use crate::link::{Assignment, Identity, Invitation, Membership};

const FORMAT: &str = "1";
const FORMAT_ANNOTATION: &str = "atoll.dev/format";
const APPLICATION_ANNOTATION: &str = "atoll.dev/application";
const RECORD_LABEL: &str = "atoll.dev/record";
const IDENTITY: &str = "atoll-identity";
/// A bundle up to this size is stored with its record, in one write.
const MAX_INLINE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Store {
    client: Client,
    namespace: String,
    secrets: Api<Secret>,
}

/// One application, as it was found at the start.
pub(crate) struct Stored {
    /// `None` if its content is lost, and has to come from the hub again.
    pub(crate) assignment: Option<Assignment>,
    pub(crate) inventory: Inventory,
}

#[derive(Serialize, Deserialize)]
struct Record {
    order: StoredOrder,
    inventory: Inventory,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[expect(clippy::large_enum_variant, reason = "nearly every order is the large one")]
enum StoredOrder {
    Run {
        revision: i64,
        digest: Digest,
        target_namespace: String,
        tailoring: Option<Tailoring>,
        tenancy: Option<Tenancy>,
        #[serde(default)]
        sequence: i64,
    },
    Delete {
        id: i64,
    },
    Orphan {
        id: i64,
    },
}

#[derive(Serialize, Deserialize)]
struct StoredMembership {
    cluster: String,
    certificate: ByteString,
    authority: ByteString,
    addresses: Vec<String>,
    token: Digest,
    epoch: i64,
    #[serde(default)]
    expires_at: i64,
    #[serde(default)]
    former_authorities: Vec<ByteString>,
    announced: Option<Vec<String>>,
    #[serde(default)]
    terms: String,
}

impl From<StoredMembership> for Membership {
    fn from(stored: StoredMembership) -> Self {
        let StoredMembership { cluster, addresses, token, epoch, expires_at, announced, terms, .. } = stored;
        let authorities = [stored.authority].into_iter().chain(stored.former_authorities).map(|ca| ca.0).collect();
        let certificate = stored.certificate.0;
        Self { cluster, certificate, expires_at, authorities, addresses, announced, terms, token, epoch }
    }
}

impl From<Membership> for StoredMembership {
    fn from(membership: Membership) -> Self {
        let Membership { cluster, certificate, expires_at, authorities, addresses, announced, terms, token, epoch } =
            membership;
        let (certificate, mut authorities) = (ByteString(certificate), authorities.into_iter().map(ByteString));
        let (authority, former_authorities) = (authorities.next().unwrap_or_default(), authorities.collect());
        Self {
            cluster,
            certificate,
            authority,
            addresses,
            token,
            epoch,
            expires_at,
            former_authorities,
            announced,
            terms,
        }
    }
}

impl Store {
    pub(crate) fn new(client: Client, namespace: &str) -> Self {
        Self { secrets: Api::namespaced(client.clone(), namespace), namespace: namespace.to_owned(), client }
    }

    pub(crate) async fn invitation(&self) -> anyhow::Result<Option<Invitation>> {
        let Some(secret) = self.secrets.get_opt("atoll-join").await? else { return Ok(None) };
        let text = |key| field(&secret, key).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let token = text("token")?;
        let addresses = match text("hub") {
            Ok(given) => given.split(',').map(|address| address.trim().to_owned()).collect(),
            Err(_) => token.parse::<Token>()?.addresses,
        };
        Ok(Some(Invitation { token, addresses }))
    }

    /// The one namespace that lasts as long as the cluster has a UID, which is what other tools know it by too.
    pub(crate) async fn cluster_id(&self) -> kube::Result<Option<String>> {
        Ok(Api::<Namespace>::all(self.client.clone()).get_metadata("kube-system").await?.uid())
    }

    pub(crate) async fn load_identity(&self) -> anyhow::Result<Option<Identity>> {
        let Some(secret) = self.secrets.get_opt(IDENTITY).await? else { return Ok(None) };
        check_format(&secret)?;
        let membership: Option<StoredMembership> = serde_json::from_slice(field(&secret, "membership")?)?;
        let membership = membership.map(Membership::from);
        Ok(Some(Identity { key: field(&secret, "key")?.to_vec(), membership }))
    }

    pub(crate) async fn store_identity(&self, identity: &Identity) -> anyhow::Result<()> {
        let membership = identity.membership.clone().map(StoredMembership::from);
        self.put(IDENTITY, None, vec![("key", identity.key.clone()), ("membership", serde_json::to_vec(&membership)?)])
            .await
    }

    /// Every application, or why its record cannot be read. An error of the whole means that the cluster failed to answer.
    pub(crate) async fn load(&self) -> kube::Result<BTreeMap<AppKey, Result<Stored, String>>> {
        let mut applications = BTreeMap::new();
        for secret in self.secrets.list(&ListParams::default().labels(RECORD_LABEL)).await? {
            let name = secret.annotations().get(APPLICATION_ANNOTATION).and_then(|app| app.split_once('/'));
            let Some(app) = name.map(|(namespace, name)| AppKey::new(namespace, name)) else {
                tracing::error!(secret = secret.name_any(), "ignoring a record that names no application");
                continue;
            };
            let stored = match decode(&secret) {
                Ok(record) => Ok(Stored {
                    assignment: self.assignment(&app, record.order, &secret).await?,
                    inventory: record.inventory,
                }),
                Err(error) => Err(format!(
                    "the Secret {}/{} cannot be read ({}); upgrade the agent, or delete that Secret and restart the agent to start afresh",
                    self.namespace,
                    secret.name_any(),
                    describe(&*error)
                )),
            };
            applications.insert(app, stored);
        }
        Ok(applications)
    }

    /// Empty if the application has no record.
    pub(crate) async fn inventory(&self, app: &AppKey) -> anyhow::Result<Inventory> {
        let secret = self.secrets.get_opt(&record_name(app)).await?;
        secret.map_or_else(|| Ok(Inventory::default()), |secret| Ok(decode(&secret)?.inventory))
    }

    /// `previous` is the assignment that is stored now, where that is known.
    pub(crate) async fn save(
        &self,
        app: &AppKey,
        assignment: &Assignment,
        inventory: &Inventory,
        previous: Option<&Assignment>,
    ) -> anyhow::Result<()> {
        let (shelf, needed, had) = (self.shelf(app), shelved(assignment), previous.and_then(shelved));
        let moved = needed.map(Bundle::digest) != had.map(Bundle::digest);
        if let Some(bundle) = needed.filter(|_| moved) {
            shelf.put(bundle).await?;
        }
        let mut data = Vec::new();
        let order = match assignment {
            Assignment::Run(Run { revision, target_namespace, tailoring, tenancy, sequence, .. }, bundle) => {
                data.extend(needed.is_none().then(|| ("bundle", bundle.packed().to_vec())));
                StoredOrder::Run {
                    revision: *revision,
                    digest: bundle.digest(),
                    target_namespace: target_namespace.clone(),
                    tailoring: tailoring.clone(),
                    tenancy: tenancy.clone(),
                    sequence: *sequence,
                }
            }
            Assignment::Delete(removal) => StoredOrder::Delete { id: removal.id },
            Assignment::Orphan(removal) => StoredOrder::Orphan { id: removal.id },
        };
        let record = serde_json::to_vec(&Record { order, inventory: inventory.clone() })?;
        data.push(("record", zstd::bulk::compress(&record, 1)?));
        self.put(&record_name(app), Some(app), data).await?;
        if moved && let Err(error) = shelf.clear(needed.map(Bundle::digest)).await {
            tracing::warn!(%app, "old content stays until the next change: {}", describe(&error));
        }
        Ok(())
    }

    pub(crate) async fn forget(&self, app: &AppKey) -> anyhow::Result<()> {
        self.shelf(app).clear(None).await?;
        tolerate(self.secrets.delete(&record_name(app), &DeleteParams::default()).await, Status::is_not_found)?;
        Ok(())
    }

    async fn assignment(&self, app: &AppKey, order: StoredOrder, secret: &Secret) -> kube::Result<Option<Assignment>> {
        let (digest, run) = match order {
            StoredOrder::Delete { id } => return Ok(Some(Assignment::Delete(Removal { id }))),
            StoredOrder::Orphan { id } => return Ok(Some(Assignment::Orphan(Removal { id }))),
            StoredOrder::Run { revision, digest, target_namespace, tailoring, tenancy, sequence } => {
                (digest, Run { revision, digest: digest.to_string(), target_namespace, tailoring, tenancy, sequence })
            }
        };
        let bundle = match field(secret, "bundle") {
            Ok(packed) => Bundle::verify(digest, packed.to_vec().into()).map_err(ShelfError::from),
            Err(_) => self.shelf(app).get(digest).await,
        };
        match bundle {
            Ok(bundle) => Ok(Some(Assignment::Run(run, bundle))),
            Err(ShelfError::Api(error)) => Err(error),
            Err(lost) => {
                tracing::error!(%app, "its objects are left as they are until the hub sends the content again: {lost}");
                Ok(None)
            }
        }
    }

    async fn put(&self, name: &str, app: Option<&AppKey>, data: Vec<(&str, Vec<u8>)>) -> anyhow::Result<()> {
        let annotations = [(FORMAT_ANNOTATION, FORMAT.to_owned())]
            .into_iter()
            .chain(app.map(|app| (APPLICATION_ANNOTATION, app.to_string())));
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(name.to_owned()),
                labels: app.map(|_| [(RECORD_LABEL.to_owned(), "application".to_owned())].into()),
                annotations: Some(annotations.map(|(key, value)| (key.to_owned(), value)).collect()),
                // One empty entry has the API server stop tracking who wrote which field.
                managed_fields: Some(vec![Default::default()]),
                ..ObjectMeta::default()
            },
            data: Some(data.into_iter().map(|(key, bytes)| (key.to_owned(), ByteString(bytes))).collect()),
            ..Secret::default()
        };
        // An apply would have the API server read all of it as YAML.
        if tolerate(self.secrets.replace(name, &PostParams::default(), &secret).await, Status::is_not_found)?.is_none()
        {
            self.secrets.create(&PostParams::default(), &secret).await?;
        }
        Ok(())
    }

    fn shelf(&self, app: &AppKey) -> Shelf {
        Shelf::new(self.client.clone(), &self.namespace, &record_name(app))
    }
}

fn record_name(app: &AppKey) -> String {
    format!("atoll-app-{}", &Digest::of(app.to_string().as_bytes()).hex()[..32])
}

fn shelved(assignment: &Assignment) -> Option<&Bundle> {
    match assignment {
        Assignment::Run(_, bundle) if bundle.packed().len() > MAX_INLINE_BYTES => Some(bundle),
        _ => None,
    }
}

fn decode(secret: &Secret) -> anyhow::Result<Record> {
    check_format(secret)?;
    Ok(serde_json::from_slice(&zstd::decode_all(field(secret, "record")?)?)?)
}

fn check_format(secret: &Secret) -> anyhow::Result<()> {
    let format = secret.annotations().get(FORMAT_ANNOTATION).map_or("none", String::as_str);
    ensure!(format == FORMAT, "{} has format {format}, and this agent reads only format {FORMAT}", secret.name_any());
    Ok(())
}

fn field<'a>(secret: &'a Secret, key: &str) -> anyhow::Result<&'a [u8]> {
    let value = secret.data.as_ref().and_then(|data| data.get(key));
    value.map(|value| &value.0[..]).with_context(|| format!("the Secret {} has no key {key:?}", secret.name_any()))
}
