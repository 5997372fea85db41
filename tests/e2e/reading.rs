//! A file means what it means to kubectl, as the live objects show.

use std::fs;

use crate::harness::{Fleet, manifests::*};

const FILE: &str = "\
apiVersion: read.example.com/v1
kind: Widget
metadata: {name: one}
spec:
  modes: [0644, 0o644, 1_000, 1e3]
  words: [yes, no, on, 'yes', \"off\", yEs, =, 1:30, 2026-01-01]
  keys: {on: a, 1: b, y2: c}
  base: &base {a: 1, b: 1}
  merged: {<<: *base, a: 2}
--- # and then
# only a comment
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings}
    data:
      value: |
        ---
        kind: NotOne
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleList
items:
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: listed}}
";

#[test]
fn the_live_objects_are_those_that_kubectl_makes_of_the_file_however_it_is_saved() {
    let fleet = Fleet::shared();
    let (app, fra) = (fleet.app("dialect", &["fra"]), fleet.on("fra"));
    fra.apply(definition("read.example.com") + &namespace("by-kubectl"));
    fra.kubectl("wait --for=condition=Established crd/widgets.read.example.com");
    fra.try_kubectl("create -n by-kubectl -f -", FILE).ok();
    let live = |namespace: &str| {
        let get = |plural, name| fra.get(plural, &format!("{namespace}/{name}"));
        let role = get("roles.rbac.authorization.k8s.io", "listed")["kind"].clone();
        [get("widgets.read.example.com", "one")["spec"].clone(), get("configmaps", "settings")["data"].clone(), role]
    };
    app.deploy(FILE);
    assert_eq!(live("dialect"), live("by-kubectl"));
    assert_eq!(live("dialect")[0]["modes"][0], 420);

    let marked = format!("\u{FEFF}{}", FILE.replace('\n', "\r\n"));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.yaml");
    for bytes in [marked.encode_utf16().flat_map(u16::to_be_bytes).collect(), marked.clone().into_bytes()] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(
            fleet.atoll(&format!("deploy dialect -f {}", path.display())).ok(),
            "application.atoll.dev/dialect unchanged: 3 objects\n"
        );
    }
    app.delete();
}
