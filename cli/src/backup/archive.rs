//! The file: JSON, in zstd, encrypted with age, which also shows any damage.

use std::io::{BufReader, BufWriter, Read, Write};

use age::{DecryptError, Decryptor, Encryptor, Identity};
use anyhow::{Context, anyhow, ensure};
use atoll_api::ObjectRef;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const FORMAT: u32 = 1;
/// Twice what etcd is meant to hold.
const MAX_BYTES: u64 = 16 << 30;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Archive {
    format: u32,
    pub(crate) made_at: Timestamp,
    pub(super) hub_namespace: String,
    /// In the order in which they are put back.
    pub(super) objects: Vec<Value>,
}

impl Archive {
    pub(super) fn new(hub_namespace: String, objects: Vec<Value>) -> Self {
        Self { format: FORMAT, made_at: Timestamp::now(), hub_namespace, objects }
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &str> {
        self.objects.iter().filter_map(|object| object["kind"].as_str())
    }

    /// Whether it has the definition of an object's kind.
    pub(super) fn defines(&self, object: &ObjectRef) -> bool {
        let mut definitions = self.objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition");
        definitions.any(|definition| {
            let spec = &definition["spec"];
            spec["names"]["kind"] == object.kind && spec["group"].as_str() == object.api_version.split('/').next()
        })
    }

    pub(crate) fn seal(&self, encryptor: Encryptor, file: impl Write) -> anyhow::Result<()> {
        let mut packing = BufWriter::new(zstd::Encoder::new(encryptor.wrap_output(file)?, 0)?);
        serde_json::to_writer(&mut packing, self)?;
        packing.into_inner().map_err(|error| error.into_error())?.finish()?.finish()?.flush()?;
        Ok(())
    }

    /// Reads all of it, or fails.
    pub(crate) fn open(file: impl Read, keys: &[Box<dyn Identity + Send + Sync>]) -> anyhow::Result<Self> {
        const DAMAGED: &str = "it is damaged or cut short; use another copy";
        let decryptor = Decryptor::new_buffered(BufReader::new(file));
        let decryptor =
            decryptor.ok().context("it is not a file that `atoll backup` wrote, or its beginning is damaged")?;
        let lock = if decryptor.is_scrypt() { "a passphrase" } else { "a recipient's key" };
        let mut plain = decryptor.decrypt(keys.iter().map(|key| &**key as _)).map_err(|error| match error {
            DecryptError::NoMatchingKeys | DecryptError::DecryptionFailed | DecryptError::KeyDecryptionFailed => {
                anyhow!("it is encrypted with {lock}, and what you gave does not open it")
            }
            DecryptError::ExcessiveWork { .. } => {
                anyhow!("its passphrase would take too long to check on this machine")
            }
            _ => anyhow!(DAMAGED),
        })?;
        let (mut packed, mut text) = (Vec::new(), Vec::new());
        plain.read_to_end(&mut packed).ok().context(DAMAGED)?;
        let unpacked = zstd::Decoder::new(&packed[..])?.take(MAX_BYTES).read_to_end(&mut text);
        let json = unpacked.ok().and_then(|_| serde_json::from_slice::<Value>(&text).ok());
        let json = json
            .filter(|json| json["format"].is_u64())
            .context("it opens, and what it holds is not a backup of Atoll")?;
        ensure!(json["format"] == FORMAT, "it has the format {}, which takes a later Atoll", json["format"]);
        // The reason could quote a secret.
        serde_json::from_value(json).ok().context(DAMAGED)
    }
}

#[cfg(test)]
mod tests {
    use age::pq;

    use super::*;

    #[test]
    fn any_flipped_bit_any_cut_a_wrong_key_and_a_later_format_are_refused() {
        let key = pq::Identity::generate();
        let seal = |archive: &Archive| {
            let (recipient, mut file) = (key.to_public(), Vec::new());
            archive.seal(Encryptor::with_recipients([&recipient as _].into_iter()).unwrap(), &mut file).unwrap();
            file
        };
        let open = |file: &[u8], key: &pq::Identity| Archive::open(file, &[Box::new(key.clone())]);
        let archive = Archive::new("home".into(), vec![serde_json::json!({"kind": "Secret"})]);
        let file = seal(&archive);
        assert_eq!(open(&file, &key).unwrap().objects, archive.objects);
        for at in (0..file.len()).step_by(7) {
            let mut flipped = file.clone();
            flipped[at] ^= 1;
            assert!(open(&flipped, &key).is_err() && open(&file[..at], &key).is_err(), "at {at}");
        }
        let why = |file: &[u8], key| open(file, key).err().unwrap().to_string();
        let stranger = pq::Identity::generate();
        assert!(why(&file, &stranger).contains("does not open it"));
        assert!(why(&seal(&Archive { format: 2, ..archive }), &key).contains("takes a later Atoll"));
    }
}
