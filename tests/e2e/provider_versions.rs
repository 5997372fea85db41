//! Where plugins come from, and going from one version to another.

use std::{
    fs,
    io::{Cursor, Write},
    sync::Arc,
};

use atoll_proto::Digest;
use axum::{Router, extract::Path, routing::get};
use serde_json::json;
use tokio::net::TcpListener;

use crate::harness::{
    Fleet, RUNTIME, condition,
    manifests::{record, revealed},
    providers::{OLD_RANDOM, RANDOM},
    until,
};

/// A registry that has the plugin as version 1.0.0. For 2.0.0 its file is not the one that it has the checksum of, and for
/// 3.0.0 the release's own checksums differ. Gives its address, and the true checksum.
fn registry() -> (String, String) {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    archive.start_file("terraform-provider-random_v1.0.0", stored).unwrap();
    archive.write_all(&fs::read(RANDOM.fetch()).unwrap()).unwrap();
    let archive = Arc::new(archive.finish().unwrap().into_inner());
    let hash = Digest::of(&archive).to_string().replace("sha256:", "");
    let claimed = |version: &str| if version == "1.0.0" { hash.clone() } else { "0".repeat(64) };
    let mut routes = Router::new()
        .route("/.well-known/terraform.json", get(json!({"providers.v1": "/v1/providers/"}).to_string()))
        .route("/files/{name}", get(async move |_: Path<String>| (*archive).clone()));
    for (version, listed) in [("1.0.0", "1.0.0"), ("2.0.0", "2.0.0"), ("3.0.0", "1.0.0")] {
        let about = json!({"filename": "random.zip", "download_url": "/files/random.zip", "shasums_url": format!("/sums/{version}"), "shasum": claimed(version)});
        routes = routes
            .route(&format!("/v1/providers/acme/random/{version}/download/linux/amd64"), get(about.to_string()))
            .route(&format!("/sums/{version}"), get(format!("{}  random.zip\n", claimed(listed))));
    }
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    RUNTIME.spawn(axum::serve(listener, routes).into_future());
    (address, hash)
}

#[test]
fn a_plugin_from_a_registry_runs_only_if_its_checksum_is_right_and_a_failed_upgrade_leaves_the_old_one() {
    let (fleet, (address, hash)) = (Fleet::shared(), registry());
    let spec = json!({"source": format!("{address}/acme/random"), "version": "1.0.0", "resources": ["random_pet"], "checksums": ["1".repeat(64)]});
    fleet.hub().apply(record("Provider", "fetched", spec.clone()));
    fleet.hub().says("providers", "fetched", &["False", "not among spec.checksums"]);
    let mut pinned = spec;
    pinned["checksums"] = json!([hash, "0".repeat(64)]);
    let cloud = fleet.cloud("fetched", &RANDOM, pinned, json!({}));
    for (version, words) in [
        ("2.0.0", "the SHA-256 of random.zip is"),
        ("3.0.0", "the release's own checksums do not have"),
        ("4.0.0", "404"),
    ] {
        cloud.hub.merge("providers", "fetched", &json!({"spec": {"version": version}}));
        cloud.hub.says("providers", "fetched", &["False", words]);
    }
    cloud.scale(0);
    cloud.scale(1);
    assert!(cloud.make("Pet/fetched", json!({}))["id"].is_string());
    assert_eq!(cloud.hub.get("providers", "fetched")["status"]["plugin"]["version"], "1.0.0");

    // What runs already is not excused.
    let pin = |hash: &str| json!({"spec": {"version": "1.0.0", "checksums": [hash]}});
    cloud.hub.merge("providers", "fetched", &pin(&"1".repeat(64)));
    cloud.hub.says("providers", "fetched", &["False", "not among spec.checksums"]);
    assert!(cloud.hub.get("providers", "fetched")["status"]["plugin"]["protocol"].as_i64().is_none_or(|p| p == 0));
    cloud.apply("Pet/later", json!({}));
    cloud.hub.merge("providers", "fetched", &pin(&hash));
    cloud.is_synced("Pet/later", "True");
}

#[test]
fn state_is_upgraded_by_a_new_version_and_is_safe_from_an_older_one() {
    let (fleet, password) = (Fleet::shared(), "Password/aging");
    let cloud = fleet.cloud("aging", &OLD_RANDOM, json!({"resources": ["random_password"]}), json!({}));
    cloud.make(password, json!({"forProvider": {"length": 16}, "writeConnectionSecretToRef": {"name": "aging"}}));
    let detail = |key| revealed(&cloud.hub.get("secrets", "default/aging"), key);
    let (first, run) = (detail("result").unwrap(), |version| {
        cloud.hub.merge("providers", "aging", &json!({"spec": {"version": version}}))
    });
    assert_eq!(detail("bcryptHash"), None);

    RANDOM.fetch();
    run(RANDOM.version);
    until(|| detail("bcryptHash"), Option::is_some);
    until(
        || cloud.get(password),
        |found| found["status"]["atProvider"]["numeric"] == true && condition(found, "Synced").starts_with("True"),
    );
    let upgraded = cloud.states();
    run(OLD_RANDOM.version);
    cloud.is_synced(password, "an older version cannot read it");
    run(RANDOM.version);
    cloud.is_synced(password, "True");
    assert_eq!((detail("result").unwrap(), cloud.states()), (first, upgraded));
}
