//! Real provider plugins, in a filesystem mirror that is filled as they are needed.

use std::{fs, path::PathBuf};

use atoll_sandbox::{Package, Tools};
use serde_json::{Value, json};

use super::{
    Backend, Fleet, Plane, TOKEN, condition,
    manifests::{record, secret},
    repository, tool, until,
};

pub(crate) struct Plugin {
    name: &'static str,
    pub(crate) version: &'static str,
    file: &'static str,
    sha256: &'static str,
}

macro_rules! plugins {
    ($($constant:ident = $name:literal $version:literal $build:literal $sha256:literal;)*) => {$(
        pub(crate) const $constant: Plugin =
            Plugin { name: $name, version: $version, file: concat!("terraform-provider-", $name, "-", $version, "-", $build), sha256: $sha256 };
    )*};
}

plugins! {
    RANDOM = "random" "3.9.0" "h520bb56_0.conda" "d502e018529db6294116ccee3cbae32208364ff47daaa02008ec9b773bfb255b";
    OLD_RANDOM = "random" "3.1.0" "h520bb56_1.tar.bz2" "82166950439f388ca3b738bcfc2af21377a0c5f4561574c37696097332af31bb";
    GITHUB = "github" "5.45.0" "h520bb56_0.conda" "fd2a74d77fbe2b913aab0babda315a7c971ffd3d3bc82124dbc5b3c8ea52006d";
    POSTGRESQL = "postgresql" "1.26.0" "h520bb56_1.conda" "5df2cd9c3c5c0429ee9ef3a0b92ca37906cb39314a646df5731304da902b10db";
    RESTAPI = "restapi" "3.0.0" "h520bb56_0.conda" "51b505a64314e4b077f1ba779aae9249ee755e8d42ffda55ea78b6dfefa7c23c";
    AWS = "aws" "6.46.0" "h520bb56_0.conda" "63a69da2df254f8d5c4ce76162ad9b1f56f065877875d35cf95828fa5e6af7a7";
    GOOGLE = "google" "7.33.0" "h520bb56_0.conda" "d24a275c1af2fceca4ec73173a7dd86726eb3bf6303c2ba982dc18bb0b80bd35";
    AZURE = "azurerm" "4.74.0" "h520bb56_0.conda" "4e27e87d9a8020f281d29ce89740d35e6930e041e02ca248bc2f75512e81cda8";
}

const TOFU: Package = Package {
    file: "opentofu-1.11.5-ha770c72_0.conda",
    sha256: "e960bb0f76a530a78c50a36f9e4cbfc69c64dcf2162382a1d250afa7f8dca27b",
    programs: &["tofu"],
};

pub(crate) fn mirror() -> PathBuf {
    tool("providers/plugins")
}

impl Plugin {
    /// Puts it in the mirror, and gives the file of its program.
    pub(crate) fn fetch(&self) -> PathBuf {
        Package { file: self.file, sha256: self.sha256, programs: &[] }.install(&tool("providers")).unwrap();
        let folder = mirror().join(self.source()).join(self.version).join("linux_amd64");
        fs::read_dir(folder).unwrap().next().unwrap().unwrap().path()
    }

    /// As the mirror has it, which is under one namespace whoever made it.
    pub(crate) fn source(&self) -> String {
        format!("registry.terraform.io/hashicorp/{}", self.name)
    }

    /// A folder in which OpenTofu has this plugin, and these settings for it.
    pub(crate) fn workspace(&self, settings: &Value) -> Tofu {
        self.fetch();
        let required = json!({self.name: {"source": self.source(), "version": self.version}});
        let base = json!({"terraform": {"required_providers": required}, "provider": {self.name: settings}});
        let tofu = Tofu(super::Folder::with(&[("base.tf.json", &base.to_string())]));
        tofu.run(&format!("init -plugin-dir={}", mirror().display()));
        tofu
    }
}

pub(crate) struct Tofu(super::Folder);

impl Tofu {
    /// By type and name.
    pub(crate) fn declare(&self, resources: Value) {
        self.0.write("main.tf.json", &json!({"resource": resources}).to_string());
    }

    #[track_caller]
    pub(crate) fn run(&self, words: &str) -> String {
        let mut tofu = std::process::Command::new(Tools::fetch_program(&TOFU, "tofu").unwrap());
        tofu.env_clear()
            .envs([("CHECKPOINT_DISABLE", "1"), ("AWS_EC2_METADATA_DISABLED", "true")])
            .env("HOME", self.0.root());
        super::run(tofu.current_dir(self.0.root()).args(words.split_whitespace()), "").ok()
    }
}

/// A Provider that is ready, with a ProviderConfig of the same name.
pub(crate) struct Cloud<'a> {
    pub(crate) fleet: &'a Fleet,
    pub(crate) hub: Plane,
    pub(crate) name: &'a str,
}

impl Fleet {
    /// `spec` is added to the Provider's, which is polled every second; and `config` to the ProviderConfig's.
    #[track_caller]
    pub(crate) fn cloud<'a>(&'a self, name: &'a str, plugin: &Plugin, spec: Value, mut config: Value) -> Cloud<'a> {
        plugin.fetch();
        let (hub, mut all) =
            (self.hub(), json!({"source": plugin.source(), "version": plugin.version, "pollInterval": "1s"}));
        json_patch::merge(&mut all, &spec);
        config["provider"] = name.into();
        hub.apply(record("Provider", name, all) + &record("ProviderConfig", name, config));
        hub.says("providers", name, &["True"]);
        Cloud { fleet: self, hub, name }
    }

    /// The Provider in a file of the examples, but for its source. It is ready, and has no ProviderConfig of its own.
    #[track_caller]
    pub(crate) fn example_provider(&self, file: &str, plugin: &Plugin) {
        plugin.fetch();
        let mut objects = super::manifests::objects(&example(file));
        assert_eq!(objects[0]["spec"]["version"], plugin.version);
        objects[0]["spec"]["source"] = plugin.source().into();
        self.hub().apply(objects.iter().cloned().map(super::manifests::document).collect::<String>());
        self.hub().says("providers", objects[0]["metadata"]["name"].as_str().unwrap(), &["True"]);
    }
}

pub(crate) fn example(file: &str) -> String {
    fs::read_to_string(repository(&format!("examples/{file}"))).unwrap()
}

/// An object is `KIND/NAME` in the namespace default, or `KIND/NAMESPACE/NAME`.
impl Cloud<'_> {
    pub(crate) fn manifest(&self, object: &str, spec: Value) -> String {
        let (kind, name) = object.split_once('/').unwrap();
        record(kind, name, spec).replacen("atoll.dev/", &format!("{}.atoll.dev/", self.name), 1)
    }

    #[track_caller]
    pub(crate) fn apply(&self, object: &str, spec: Value) {
        self.hub.apply(self.manifest(object, spec));
    }

    /// Applies it, and gives its `atProvider` once it is ready.
    #[track_caller]
    pub(crate) fn make(&self, object: &str, spec: Value) -> Value {
        self.apply(object, spec);
        self.is_synced(object, "True")["status"]["atProvider"].take()
    }

    /// Its plural, and its name with its namespace.
    fn place(&self, object: &str) -> (String, String) {
        let (kind, name) = object.split_once('/').unwrap();
        let name = if name.contains('/') { name.to_owned() } else { format!("default/{name}") };
        (format!("{}.{}.atoll.dev", atoll_api::plural_of(kind), self.name), name)
    }

    pub(crate) fn get(&self, object: &str) -> Value {
        let (plural, name) = self.place(object);
        self.hub.get(&plural, &name)
    }

    pub(crate) fn merge(&self, object: &str, patch: Value) {
        let (plural, name) = self.place(object);
        self.hub.merge(&plural, &name, &patch);
    }

    /// Waits until `Synced`, as [`condition`] gives it, has these words, and no change is under way. During a slow one, it is true too.
    #[track_caller]
    pub(crate) fn is_synced(&self, object: &str, part: &str) -> Value {
        let mut found = Value::Null;
        let look = || {
            found = self.get(object);
            (condition(&found, "Synced"), condition(&found, "Ready"))
        };
        until(look, |(synced, ready)| synced.contains(part) && !ready.contains(": the provider is "));
        found
    }

    /// How the command line names it.
    pub(crate) fn named(&self, object: &str) -> String {
        let (plural, name) = self.place(object);
        let (namespace, name) = name.split_once('/').unwrap();
        format!("{plural}/{name} -n {namespace}")
    }

    pub(crate) fn delete(&self, object: &str) {
        self.hub.kubectl(&format!("delete {} --wait=false", self.named(object)));
    }

    #[track_caller]
    pub(crate) fn gone(&self, object: &str) {
        until(|| self.get(object), Value::is_null);
    }

    pub(crate) fn plan(&self, manifests: &str, flags: &str) -> super::Ran {
        super::run(&mut self.fleet.command(&format!("plan -f - {flags}")), manifests)
    }

    /// The name of its host's process.
    pub(crate) fn host(&self) -> String {
        format!("provider.{}", self.name)
    }

    pub(crate) fn metric(&self, series: &str) -> f64 {
        self.fleet.metric(&self.host(), &format!("atoll_provider_{series}"))
    }

    /// Waits until the host has made this many more passes over resources.
    #[track_caller]
    pub(crate) fn passes(&self, count: u32) {
        let made = || self.metric("reconciles_total{kind=\"Resource\"");
        let (mut last, mut more) = (made(), 0.0_f64);
        let made_more = || {
            let now = made();
            // A host that replaces another counts from zero.
            more += (now - last).max(0.0);
            last = now;
            more
        };
        until(made_more, |more| *more >= f64::from(count));
    }

    /// Stops its host, or starts it again.
    pub(crate) fn scale(&self, replicas: u32) {
        self.hub.merge(
            "deployments",
            &format!("atoll-system/atoll-provider-{}", self.name),
            &json!({"spec": {"replicas": replicas}}),
        );
        until(|| self.fleet.path(&format!("state/{}.host", self.host())).exists(), |runs| *runs == (replicas > 0));
    }

    pub(crate) fn states(&self) -> Vec<Value> {
        let is_own = |secret: &Value| secret["metadata"]["labels"]["atoll.dev/provider"] == self.name;
        self.hub.list("secrets", "atoll-system").into_iter().filter(is_own).collect()
    }
}

impl Fleet {
    /// GitHub's provider for a backend, with its token in a Secret of the same name, as a file would have it.
    pub(crate) fn github<'a>(&'a self, name: &'a str, backend: &Backend) -> Cloud<'a> {
        self.hub().apply(secret(&format!("atoll-system/{name}"), json!({"token": format!("{TOKEN}\r\n")})));
        let types =
            json!({"resources": ["github_repository", "github_issue_labels"], "dataSources": ["github_repository"]});
        self.cloud(name, &GITHUB, types, json!({"config": backend.as_github(), "configFrom": [{"name": name}]}))
    }

    /// A provider of protocol 6, whose kind Object is one of a backend's things.
    pub(crate) fn rest<'a>(&'a self, name: &'a str, backend: &Backend) -> Cloud<'a> {
        self.cloud(name, &RESTAPI, json!({"resources": ["restapi_object"]}), json!({"config": backend.as_rest()}))
    }
}

/// The spec of such an Object.
pub(crate) fn thing(name: &str) -> Value {
    json!({"forProvider": {"path": "/things", "data": json!({"name": name}).to_string(), "ignoreServerAdditions": true}})
}
