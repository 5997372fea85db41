//! Bundles kept in a cluster, cut into Secrets that fit etcd: `PREFIX-HEX-0`, `PREFIX-HEX-1` and so on.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderValue, header::ACCEPT};
use k8s_openapi::{ByteString, api::core::v1::Secret, jiff::Timestamp};
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, ObjectMeta, PartialObjectMeta, Patch, PatchParams, PostParams},
    core::Request,
};

use crate::{Bundle, BundleError, Digest};

const CHUNK_BYTES: usize = 768 << 10;
const DIGEST: &str = "atoll.dev/digest";
const CHUNKS: &str = "atoll.dev/chunks";
const STORED_AT: &str = "atoll.dev/stored-at";
const KEY: &str = "chunk";
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// The bundles under one prefix in one namespace. A digest resolves nowhere else.
#[derive(Clone)]
pub struct Shelf {
    secrets: Api<Secret>,
    namespace: String,
    prefix: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ShelfError {
    #[error("the Secret {0} is missing")]
    Missing(String),
    #[error(transparent)]
    Damaged(#[from] BundleError),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

impl Shelf {
    /// Every chunk has this label, with its shelf's prefix as the value.
    pub const LABEL: &str = "atoll.dev/bundle";
    /// The prefix of what `atoll deploy` uploads, in the application's namespace.
    pub const UPLOADS: &str = "atoll-upload";

    pub fn new(client: Client, namespace: &str, prefix: &str) -> Self {
        Self { secrets: Api::namespaced(client, namespace), namespace: namespace.to_owned(), prefix: prefix.to_owned() }
    }

    /// The bundle that a Secret is a chunk of.
    pub fn digest_of(chunk: &ObjectMeta) -> Option<Digest> {
        chunk.annotations.as_ref()?.get(DIGEST)?.parse().ok()
    }

    /// Whether all of a bundle is there, given a way to look up Secrets' metadata by name.
    pub fn holds(&self, digest: Digest, lookup: impl Fn(&str) -> Option<ObjectMeta>) -> bool {
        let count = lookup(&self.name(digest, 0)).and_then(|first| chunk_count(&first));
        count.is_some_and(|count| (1..count).all(|index| lookup(&self.name(digest, index)).is_some()))
    }

    /// Stores a bundle. One that is there already is written again, which mends it and tells a collector that it is wanted.
    pub async fn put(&self, bundle: &Bundle) -> Result<Vec<PartialObjectMeta<Secret>>, kube::Error> {
        let count = bundle.packed().len().div_ceil(CHUNK_BYTES);
        let annotations = BTreeMap::from([
            (DIGEST.to_owned(), bundle.digest().to_string()),
            (CHUNKS.to_owned(), count.to_string()),
            (STORED_AT.to_owned(), Timestamp::now().to_string()),
        ]);
        let mut written = Vec::new();
        for (index, chunk) in bundle.packed().chunks(CHUNK_BYTES).enumerate() {
            let name = self.name(bundle.digest(), index);
            let secret = Secret {
                metadata: ObjectMeta {
                    name: Some(name.clone()),
                    labels: Some([(Self::LABEL.to_owned(), self.prefix.clone())].into()),
                    annotations: Some(annotations.clone()),
                    ..ObjectMeta::default()
                },
                type_: Some(Self::LABEL.to_owned()),
                data: Some([(KEY.to_owned(), ByteString(chunk.to_vec()))].into()),
                ..Secret::default()
            };
            written.push(self.write(&name, &secret).await?);
        }
        Ok(written)
    }

    /// Most chunks are new, and creating one takes the API server a third less time than applying it.
    async fn write(&self, name: &str, chunk: &Secret) -> Result<PartialObjectMeta<Secret>, kube::Error> {
        let body = serde_json::to_vec(chunk).map_err(kube::Error::SerdeError)?;
        let creation = Request::new(self.secrets.resource_url()).create(&PostParams::default(), body);
        let mut creation = creation.map_err(kube::Error::BuildRequest)?;
        creation.headers_mut().insert(ACCEPT, HeaderValue::from_static(ONLY_METADATA));
        match self.secrets.clone().into_client().request(creation).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                self.secrets.patch_metadata(name, &PatchParams::apply("atoll").force(), &Patch::Apply(chunk)).await
            }
            answer => answer,
        }
    }

    pub async fn get(&self, digest: Digest) -> Result<Bundle, ShelfError> {
        let (count, mut packed) = self.chunk(digest, 0).await?;
        let mut rest = stream::iter(1..count).map(|index| self.chunk(digest, index)).buffered(2);
        while let Some((_, chunk)) = rest.try_next().await? {
            packed.extend(chunk);
            if packed.len() > Bundle::MAX_BYTES {
                return Err(BundleError::TooLarge.into());
            }
        }
        Ok(Bundle::verify(digest, packed.into())?)
    }

    /// Deletes every bundle but the one given.
    pub async fn clear(&self, except: Option<Digest>) -> Result<(), kube::Error> {
        let selector = ListParams::default().labels(&format!("{}={}", Self::LABEL, self.prefix));
        for chunk in self.secrets.list_metadata(&selector).await? {
            if let Some(name) = &chunk.metadata.name
                && Self::digest_of(&chunk.metadata) != except
            {
                self.secrets.delete(name, &DeleteParams::default()).await?;
            }
        }
        Ok(())
    }

    async fn chunk(&self, digest: Digest, index: usize) -> Result<(usize, Vec<u8>), ShelfError> {
        let name = self.name(digest, index);
        let missing = || ShelfError::Missing(format!("{}/{name}", self.namespace));
        let secret = self.secrets.get_opt(&name).await?.ok_or_else(missing)?;
        let data = secret.data.and_then(|mut data| data.remove(KEY));
        let (count, data) = chunk_count(&secret.metadata).zip(data).ok_or(BundleError::WrongDigest)?;
        Ok((count, data.0))
    }

    fn name(&self, digest: Digest, index: usize) -> String {
        format!("{}-{}-{index}", self.prefix, digest.hex())
    }
}

fn chunk_count(chunk: &ObjectMeta) -> Option<usize> {
    chunk.annotations.as_ref()?.get(CHUNKS)?.parse().ok()
}
