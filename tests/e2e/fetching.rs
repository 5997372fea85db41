//! Sources on other servers: Git, chart repositories and OCI registries.

use std::{fs, net::TcpListener};

use oci_client::client::ImageLayer;
use serde_json::{Value, json};

use crate::harness::{
    App, Fleet, Folder, Forge, PASSWORD, assert_says, condition, free_port, manifests::*, repository, until_equal,
};

/// A chart whose ConfigMap `settings` has its version.
fn versioned(name: &str, version: &str) -> Folder {
    Folder::chart(name, version, &config_map("settings", "{{ .Chart.Version }}"))
}

/// Applies an example with one address replaced.
fn example<'a>(fleet: &'a Fleet, folder: &str, name: &'a str, [written, real]: [&str; 2]) -> App<'a> {
    let text = fs::read_to_string(repository(&format!("examples/{folder}/application.yaml"))).unwrap();
    assert_says(&text, written);
    // Other tests' simulated clusters come and go on the same hub.
    fleet.hub().apply(text.replace(written, real).replace("{all: true}", "{names: [fra, dub, iad]}"));
    App { fleet, name }
}

#[test]
fn a_branch_is_followed_unaided_and_a_tag_or_a_commit_stays_where_it_is() {
    let (fleet, forge) = (Fleet::shared(), Forge::open());
    let (app, fra, url) = (fleet.app("followed", &["fra"]), fleet.on("fra"), forge.git_url("followed"));
    let files = Folder::with(&[("deploy/a.yaml", &config_map("settings", "one")), ("other.json", "{}")]);
    let first = forge.commit(&files, "followed");
    forge.git(&files, "tag -a v1 -m v1");
    let follow = |reference: Option<&str>, interval| {
        app.declare(json!({"sources": [{"git": {"url": url, "ref": reference, "path": "./deploy/"}}], "pollInterval": interval}))
    };
    follow(None, "1s");
    assert_eq!(app.is_ready_at(1)["sources"], json!([{"url": url, "commit": first}]));

    files.write("deploy/a.yaml", &config_map("settings", "two"));
    let second = forge.commit(&files, "followed");
    assert_eq!(
        (&app.is_ready_at(2)["sources"][0]["commit"], app.value(&fra, "settings")),
        (&json!(second), json!("two"))
    );
    // A commit that changes no object is told of, and is no revision.
    let idle = forge.commit(&files, "followed");
    until_equal(|| app.object()["status"]["sources"][0]["commit"].clone(), idle);
    app.is_ready_at(2);

    for (revision, reference, commit) in [(3, "v1", &first), (4, &second, &second)] {
        follow(Some(reference), "1h");
        assert_eq!(app.is_ready_at(revision)["sources"][0]["commit"], **commit);
    }
    follow(Some("main"), "1h");
    app.is_ready_at(4);
    files.write("deploy/a.yaml", &config_map("settings", "three"));
    forge.commit(&files, "followed");
    assert_eq!(app.value(&fra, "settings"), "two");
    app.refresh();
    app.is_ready_at(5);
    assert_eq!(app.value(&fra, "settings"), "three");
    app.delete();
}

#[test]
fn a_range_and_a_tag_are_followed_and_a_version_or_a_digest_is_taken_as_given() {
    let (fleet, forge) = (Fleet::shared(), Forge::open());
    let dub = fleet.on("dub");
    let artifact =
        |value| forge.push(&Folder::with(&[("sub/a.yaml", &config_map("settings", value))]), "moving", "stable");
    forge.publish(&versioned("ranged", "1.0.0"));
    let (first, url) = (artifact("1.0.0"), format!("{}/moving", forge.registry_url()));
    let sources = [
        ("from-repository", json!({"helm": {"repo": forge.charts_url(), "chart": "ranged", "version": "1.x"}}), 2),
        ("from-registry", json!({"helm": {"repo": forge.registry_url(), "chart": "ranged", "version": "^1.0.0"}}), 2),
        ("from-tag", json!({"oci": {"url": url, "tag": "stable", "path": "sub"}}), 2),
        ("from-version", json!({"helm": {"repo": forge.charts_url(), "chart": "ranged", "version": "1.0.0"}}), 1),
    ];
    let apps = sources.map(|(name, source, last)| {
        let app = fleet.app(name, &["dub"]);
        app.declare(json!({"sources": [source], "pollInterval": "3s"}));
        (app, last)
    });
    let recorded = apps.each_ref().map(|(app, _)| app.is_ready_at(1)["sources"][0].clone());
    assert_eq!([&recorded[0]["version"], &recorded[2]["digest"]], ["1.0.0", &first]);
    assert!(recorded[0]["digest"].is_string() && recorded[0]["digest"] == recorded[1]["digest"], "{recorded:?}");

    ["1.1.0", "2.0.0"].iter().for_each(|version| forge.publish(&versioned("ranged", version)));
    artifact("1.1.0");
    for (app, last) in &apps {
        app.is_ready_at(*last);
        assert_eq!(app.value(&dub, "settings"), format!("1.{}.0", last - 1));
        app.delete();
    }
    // As `oras push` stores a file.
    let title = [("org.opencontainers.image.title".to_owned(), "a.yaml".to_owned())].into();
    let layer =
        ImageLayer::new(config_map("settings", "pinned"), "application/vnd.oci.image.layer.v1.tar".into(), Some(title));
    let app = fleet.app("from-digest", &["dub"]);
    app.declare(json!({"sources": [{"oci": {"url": url, "digest": forge.push_layer(layer, "moving", "file")}}]}));
    app.is_ready_at(1);
    assert_eq!(app.value(&dub, "settings"), "pinned");
    app.delete();
}

#[test]
fn each_kind_of_server_is_read_with_credentials_and_refuses_without_and_none_is_shown() {
    let (fleet, forge) = (Fleet::shared(), Forge::locked());
    let (app, hub, iad) = (fleet.app("locked", &["iad"]), fleet.hub(), fleet.on("iad"));
    let files =
        Folder::with(&[("https.yaml", &config_map("settings", "https")), ("ssh.yaml", &config_map("settings", "ssh"))]);
    forge.push(&Folder::with(&[("a.yaml", &config_map("settings", "oci"))]), "private-files", "1");
    forge.commit(&files, "private");
    ["1.0.0", "2.0.0"].iter().for_each(|version| forge.publish(&versioned("private", version)));

    let (login, keys) = (forge.login(), forge.keys());
    let anonymous = json!({"ca.crt": login["ca.crt"]});
    let docker = json!({"auths": {forge.host.clone(): {"username": "team", "password": PASSWORD}}});
    let docker = json!({"ca.crt": login["ca.crt"], ".dockerconfigjson": docker.to_string()});
    // As an editor on Windows saves them.
    let saved = |texts: &Value| -> Value {
        let text = |text: &Value| text.as_str().unwrap().trim().replace('\n', "\r\n") + "\r\n";
        texts.as_object().unwrap().iter().map(|(key, value)| (key.clone(), text(value))).collect()
    };
    let stranger = json!({"identity": keys["identity"], "known_hosts": Forge::open().keys()["known_hosts"]});
    let cases = [
        (
            "git",
            json!({"url": forge.git_url("private"), "path": "https.yaml"}),
            &anonymous,
            "could not read Username",
            saved(&login),
            "https",
        ),
        (
            "git",
            json!({"url": forge.ssh_url("private"), "path": "ssh.yaml"}),
            &stranger,
            "Host key verification failed",
            saved(&keys),
            "ssh",
        ),
        (
            "helm",
            json!({"repo": forge.charts_url(), "chart": "private", "version": "1.0.0"}),
            &anonymous,
            "401",
            login.clone(),
            "1.0.0",
        ),
        (
            "helm",
            json!({"repo": forge.registry_url(), "chart": "private", "version": "2.0.0"}),
            &anonymous,
            "401",
            docker,
            "2.0.0",
        ),
        (
            "oci",
            json!({"url": forge.registry_url() + "/private-files", "tag": "1"}),
            &anonymous,
            "Authentication failure",
            login.clone(),
            "oci",
        ),
    ];
    for (revision, (kind, mut source, wrong, refusal, right, value)) in (1..).zip(cases) {
        let name = format!("private-{revision}");
        hub.apply(secret(&name, wrong.clone()));
        source["secretRef"] = json!({"name": name});
        app.declare(json!({"sources": [{kind: source}]}));
        app.says(&[&format!("False SourceUnreadable: spec.sources[0].{kind}: "), refusal]);
        hub.apply(secret(&name, right));
        app.refresh();
        app.is_ready_at(revision);
        assert_eq!(app.value(&iad, "settings"), value);
    }
    app.declare(json!({"sources": [{"git": {"url": forge.git_url("private")}}]}));
    app.says(&["SourceUnreadable", "certificate"]);
    let shown = hub.kubectl("get atoll,events -o yaml") + &fleet.log("hub");
    assert!(!shown.contains("p@ss") && !shown.contains("p%40ss") && !shown.contains("PRIVATE KEY"));
    app.delete();
}

#[test]
fn a_source_that_breaks_keeps_the_last_good_revision_and_says_why_in_the_tools_words() {
    let (fleet, forge) = (Fleet::shared(), Forge::open());
    let (app, url) = (fleet.app("brittle", &["fra"]), forge.git_url("brittle"));
    let files = Folder::with(&[
        ("good/all.yaml", &web("good")),
        ("empty/README.md", "Nothing here."),
        ("torn/a.yaml", &(config_map("a", "1") + "---\nkind: [\n")),
        ("overlay/kustomization.yaml", "resources: [missing.yaml]"),
        ("chart/Chart.yaml", "{apiVersion: v2, name: brittle, version: 1.0.0}"),
        ("chart/templates/a.yaml", "{{ if not .Values.quiet }}{{ fail \"the chart says no\" }}{{ end }}"),
    ]);
    forge.commit(&files, "brittle");
    let declare =
        |source: Value| app.declare(json!({"sources": [source, {"manifests": objects(&config_map("inline", "1"))}]}));
    let at = |path: &str| json!({"git": {"url": url, "path": path}});
    declare(at("good"));
    app.is_ready_at(1);
    let (fra, closed) = (fleet.on("fra"), format!("127.0.0.1:{}", free_port()));
    let before = fra.census("brittle");
    let cases = [
        (at("goood"), "InvalidSource", "there is no \"goood\"; there is chart, empty, good"),
        (at("empty"), "NoObjects", "spec.sources[0].git: it gives no objects"),
        (at("torn"), "InvalidSource", "torn/a.yaml:4: not valid YAML"),
        (at("overlay"), "InvalidSource", "overlay/missing.yaml: no such file"),
        (at("chart"), "RenderFailed", "(brittle/templates/a.yaml:1:29): the chart says no"),
        (
            json!({"git": {"url": url, "path": "chart"}, "helm": {"values": {"quiet": true}}}),
            "RenderFailed",
            "the chart gives no objects",
        ),
        (
            json!({"git": {"url": url, "ref": "mian"}}),
            "SourceUnreadable",
            "there is no branch or tag \"mian\"; the repository has main",
        ),
        (json!({"helm": {"repo": forge.charts_url(), "chart": "absent"}}), "SourceUnreadable", "absent"),
        (json!({"oci": {"url": format!("oci://{closed}/a"), "tag": "1"}}), "SourceUnreadable", "Connection refused"),
        (json!({"git": {"url": format!("http://{closed}/a.git")}}), "SourceUnreadable", "git: unable to access"),
    ];
    for (source, reason, words) in cases {
        declare(source);
        app.says(&[reason, words]);
        assert_says(&condition(&app.object(), "SourcesRead"), words);
    }
    assert_eq!(fra.census("brittle"), before);

    // A server that takes the call and never answers holds up no placement.
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    declare(json!({"git": {"url": format!("http://{}/a.git", mute.local_addr().unwrap())}}));
    app.place(json!({"names": ["fra", "dub"]}));
    until_equal(|| app.states(), "dub=Ready@1 fra=Ready@1");
    app.says(&["ReadingSources"]);
    declare(at("good"));
    app.is_ready_at(1);
    app.delete();
}

#[test]
fn the_example_of_each_source_runs() {
    let (fleet, forge) = (Fleet::shared(), Forge::open());
    let fra = fleet.on("fra");
    let copy = |folder: &str| Folder::copy_of(&repository(&format!("examples/{folder}")));
    forge.commit(&copy("git"), "greeter");
    forge.publish(&copy("helm/chart"));
    forge.push(&copy("oci/manifests"), "limits", "stable");
    let apps = [
        example(fleet, "git", "greeter", ["https://git.example.com/team/greeter.git", &forge.git_url("greeter")]),
        example(fleet, "helm", "shop", ["https://charts.example.com", &forge.charts_url()]),
        example(fleet, "oci", "baseline-limits", ["oci://registry.example.com/team", &forge.registry_url()]),
    ];
    apps.iter().for_each(|app| drop(app.is_ready_at(1)));
    let container = |name| fra.get("deployments", name)["spec"]["template"]["spec"]["containers"][0].clone();
    assert_eq!(container("greeter/web")["image"], "registry.example.com/greeter:1.4");
    assert_eq!(container("shop/shop")["env"][0]["value"], "eu-central");
    assert!(fra.get("limitranges", "limited/defaults").is_object());
    apps.iter().for_each(App::delete);
}
