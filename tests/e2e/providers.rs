//! The life of managed resources, through real plugins.

use serde_json::{Value, json};

use crate::harness::{
    Backend, Fleet, Mood, Postgres, TOKEN, assert_says, condition,
    manifests::{config_map, document, inline, objects, record, revealed, secret, team},
    providers::{POSTGRESQL, RANDOM, example},
    until, until_equal,
};

#[test]
fn an_application_that_needs_a_database_gets_a_secret_with_which_psql_logs_in() {
    let (fleet, postgres) = (Fleet::shared(), Postgres::start());
    let (hub, fra) = (fleet.hub(), fleet.on("fra"));
    fleet.example_provider("random/provider.yaml", &RANDOM);
    fleet.example_provider("postgresql/provider.yaml", &POSTGRESQL);
    let mut config = objects(&example("postgresql/config.yaml")).remove(0);
    json_patch::merge(
        &mut config["spec"]["config"],
        &json!({"host": "127.0.0.1", "port": postgres.port, "sslmode": "disable"}),
    );
    let login = |password| secret("atoll-system/postgresql", json!({"username": "postgres", "password": password}));
    hub.apply(login("not-the-password") + &document(config));
    hub.apply(example("postgresql/stack.yaml"));
    hub.says("stacks", "shared-database", &["True"]);

    let (app, spec) = (fleet.app("ledger", &["fra"]), json!({"host": "127.0.0.1", "port": postgres.port}));
    let database = json!({"apiVersion": "postgres.example.com/v1", "kind": "SharedDatabase", "spec": spec});
    app.declare(json!({"needs": [{"name": "db", "per": "application", "create": database, "secret": "db"}], "sources": inline(&config_map("settings", "1"))}));
    app.says(&["False", "password authentication failed"]);
    hub.apply(login(Postgres::PASSWORD));
    app.says(&["True"]);
    let delivered = fra.get("secrets", "ledger/db");
    let details =
        ["PGHOST", "PGPORT", "PGDATABASE", "PGUSER", "PGPASSWORD"].map(|key| (key, revealed(&delivered, key).unwrap()));
    let (user, password) = (details[3].1.clone(), details[4].1.clone());
    let answer = postgres.psql(details.clone(), "create table entries (n int); select current_user").ok();
    assert_says(&answer, &user);
    let wrong = details.clone().map(|(key, value)| (key, if key == "PGPASSWORD" { "guess".to_owned() } else { value }));
    postgres.psql(wrong, "select 1").fails(2, "password authentication failed");
    assert_says(&fleet.atoll("trace ledger").ok(), "owner: Role/");

    let shown = hub.kubectl("get passwords.random.atoll.dev,roles.postgresql.atoll.dev,databases.postgresql.atoll.dev,shareddatabases,atollproviderconfigs,events -o json");
    let logs = ["hub", "provider.random", "provider.postgresql"].map(|process| fleet.log(process)).concat();
    assert_says(&shown, &user);
    for hidden in [&*password, Postgres::PASSWORD, "not-the-password"] {
        assert!(!shown.contains(hidden) && !logs.contains(hidden), "{hidden} is shown");
    }

    app.delete();
    let name =
        hub.list("shareddatabases.postgres.example.com", "default")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    hub.kubectl(&format!("delete shareddatabase {name} --wait=false"));
    hub.says("shareddatabases.postgres.example.com", &format!("default/{name}"), &["AwaitingApproval"]);
    postgres.psql(details, "select * from entries").ok();
    fleet.atoll(&format!("approve shareddatabase/{name}")).ok();
    hub.gone("shareddatabases.postgres.example.com", &format!("default/{name}"));
    let left = "select datname from pg_database where datname like 'app%' union select rolname from pg_roles where rolname like 'app%'";
    assert_eq!(postgres.try_as_admin(left).ok(), "");
}

#[test]
fn a_repository_is_made_changed_repaired_left_taken_over_and_deleted() {
    let (fleet, backend, place) = (Fleet::shared(), Backend::start(), "/repos/example/shop");
    let (github, shop) = (fleet.github("github", &backend), "Repository/shop");
    let [provider, config] =
        ["provider", "config"].map(|name| objects(&example(&format!("github/{name}.yaml"))).remove(0));
    let stored = github.hub.get("providerconfigs", "github");
    assert_eq!(
        (&config["spec"]["configFrom"], &provider["spec"]["version"]),
        (&stored["spec"]["configFrom"], &json!("5.45.0"))
    );
    let kinds = &github.hub.get("providers", "github")["status"]["plugin"]["kinds"];
    assert_eq!(*kinds, json!(["IssueLabels", "Repository", "RepositoryData"]));
    until(
        || {
            github
                .hub
                .try_kubectl(
                    "explain --api-version github.atoll.dev/v1alpha1 repositories.spec.forProvider.hasIssues",
                    "",
                )
                .out
        },
        |help| help.contains("GitHub Issues"),
    );

    github.hub.apply(example("github/repository.yaml"));
    assert_eq!(github.is_synced(shop, "True")["status"]["atProvider"]["fullName"], "example/shop");
    assert_eq!(backend.item(place)["topics"].as_array().unwrap().len(), 2);
    github.merge(shop, json!({"spec": {"forProvider": {"description": "New"}}}));
    until_equal(|| backend.item(place)["description"].clone(), "New");
    github.is_synced(shop, "True");
    let (writes, before) = (backend.count(""), (github.get(shop), github.states()));
    github.passes(2);
    assert_eq!((backend.count(""), (github.get(shop), github.states())), (writes, before), "it is not at rest");

    backend.ledger().items.get_mut(place).unwrap()["description"] = "By hand".into();
    until_equal(|| backend.item(place)["description"].clone(), "New");
    backend.ledger().items.clear();
    until_equal(|| backend.item(place)["description"].clone(), "New");
    assert_eq!(["changed", "gone"].map(|found| github.metric(&format!("drift_total{{found=\"{found}"))), [1.0, 1.0]);
    assert_eq!(github.metric("time_to_ready_seconds_count"), 1.0);
    until(
        || github.hub.kubectl("events --for repositories.github.atoll.dev/shop"),
        |events| events.contains("differed in description"),
    );

    let observing =
        json!({"importId": "shop", "managementPolicies": ["Observe"], "forProvider": {"description": "Other"}});
    assert_eq!(github.make("Repository/watcher", observing)["description"], "New");
    assert_eq!(github.make("RepositoryData/shop", json!({"forProvider": {"name": "shop"}}))["description"], "New");
    github
        .apply("Repository/heir", json!({"importId": "shop", "forProvider": {"name": "shop", "description": "Mine"}}));
    github.is_synced("Repository/heir", "the Repository default/shop stands for that resource already");
    github.merge(shop, json!({"spec": {"managementPolicies": []}}));
    github.is_synced(shop, "Paused");
    github.merge("Repository/watcher", json!({"spec": {"managementPolicies": null, "forProvider": {"name": "shop"}}}));
    github.is_synced("Repository/watcher", "stands for that resource already");
    github.merge(shop, json!({"spec": {"managementPolicies": null}}));
    github.merge("Repository/watcher", json!({"spec": {"managementPolicies": ["Observe"]}}));
    for object in [shop, "Repository/watcher", "RepositoryData/shop"] {
        github.delete(object);
        github.gone(object);
    }
    until_equal(|| backend.item(place)["description"].clone(), "Mine");
    assert_eq!(backend.count("POST"), 2);
    github.delete("Repository/heir");
    github.gone("Repository/heir");
    assert!(backend.ledger().items.is_empty() && github.states().is_empty());
}

#[test]
fn what_is_wrong_shows_in_the_providers_words_and_a_failed_read_is_no_deletion() {
    let (fleet, backend) = (Fleet::shared(), Backend::start());
    let (forge, repo) = (fleet.github("forge", &backend), "Repository/docs");
    let cases = [
        (
            json!({"name": "docs", "descripton": "x"}),
            "spec.forProvider.descripton: unknown field; did you mean \"description\"",
        ),
        (json!({"name": "docs", "fullName": "x"}), "spec.forProvider.fullName: the provider works this out"),
        (json!({"description": "x"}), "spec.forProvider.name: it is required"),
        (json!({"name": "docs", "visibility": "secret"}), "expected visibility to be one of"),
        (json!({"name": "forbidden"}), "the name is reserved"),
    ];
    for (fields, words) in cases {
        forge.apply(repo, json!({"forProvider": fields}));
        assert_says(&condition(&forge.is_synced(repo, words), "Synced"), "False");
    }
    forge.make(repo, json!({"forProvider": {"name": "docs"}}));

    let token = |token: &str| forge.hub.apply(secret("atoll-system/forge", json!({"token": token})));
    token("expired-token");
    assert_says(&condition(&forge.is_synced(repo, "Bad credentials"), "Ready"), "True");
    token(TOKEN);
    forge.is_synced(repo, "True");
    backend.ledger().mood = Mood::Failing;
    forge.is_synced(repo, "The account of Bearer *** is suspended");
    forge.passes(2);
    assert!(
        forge.metric("errors_total{reason=\"ReadFailed") > 0.0
            && forge.metric("calls_total{call=\"Read\",result=\"error") > 0.0
    );
    assert!(
        !fleet.log(&forge.host()).contains(TOKEN)
            && !forge.hub.kubectl("events --for repositories.forge.atoll.dev/docs").contains(TOKEN)
    );
    backend.ledger().mood = Mood::Well;
    forge.is_synced(repo, "True");

    // Other settings may be another account's, in which it never was.
    forge.scale(0);
    backend.ledger().hides = true;
    forge.hub.merge("providerconfigs", "forge", &json!({"spec": {"config": {"writeDelayMs": 2}}}));
    forge.scale(1);
    forge.is_synced(repo, "the ProviderConfig has changed since it was last seen");
    backend.ledger().hides = false;
    forge.is_synced(repo, "True");
    assert_eq!(backend.ledger().items.len(), 1);

    backend.ledger().mood = Mood::Forgets;
    let before = backend.count("PATCH");
    forge.apply(repo, json!({"forProvider": {"name": "docs", "description": "Lost"}}));
    forge.is_synced(repo, "description still differed after 3 changes");
    assert!(backend.count("PATCH") - before <= 4);

    forge.hub.merge("providers", "forge", &json!({"spec": {"resources": ["github_repository", "github_tean"]}}));
    let synced = || condition(&forge.hub.get("providers", "forge"), "Synced");
    until(synced, |synced| {
        synced.starts_with("False") && synced.contains("has no resource type github_tean; the nearest is github_team")
    });
}

#[test]
fn resources_take_values_from_each_other_and_a_tenant_uses_only_its_own_configs() {
    let fleet = Fleet::shared();
    let dice = fleet.cloud(
        "dice",
        &RANDOM,
        json!({"resources": ["random_pet", "random_password"], "pollInterval": "1h"}),
        json!({}),
    );
    let (hub, child, parent) = (&dice.hub, "Pet/dice/child", "Pet/dice/parent");
    hub.apply(team("dice", |_| {}));
    hub.kubectl("-n dice create rolebinding editors --clusterrole atoll-editor --user dev");
    let manifest = dice.manifest(
        child,
        json!({"references": [{"field": "prefix", "kind": "Pet", "name": "parent"}], "replacePolicy": "Allow"}),
    );
    until(|| hub.try_kubectl("--as dev apply -f -", &manifest), |ran| ran.code == Some(0));
    dice.is_synced(child, "the Tenant dice may not use the ProviderConfig dice");
    dice.plan(&manifest, "").fails(2, "may not use the ProviderConfig dice");
    let question = record("Plan", "dice/forged", json!({"managed": {"provider": "dice", "proposals": "[]"}}));
    hub.try_kubectl("--as dev create -f -", &question).fails(1, "only the hub asks a Provider");
    hub.apply(team("dice", |spec| spec["providerConfigs"] = json!(["dice"])));
    dice.is_synced(child, "it waits for the Pet parent, which does not exist");
    dice.apply("Pet/dice/stray", json!({"providerConfigRef": {"name": "other"}}));
    dice.is_synced("Pet/dice/stray", "the Tenant dice may not use the ProviderConfig other");
    dice.delete("Pet/dice/stray");

    let follows =
        |id: &Value| until(|| dice.get(child)["status"]["atProvider"]["prefix"].clone(), |prefix| prefix == id);
    follows(&dice.make(parent, json!({"replacePolicy": "Allow"}))["id"]);
    follows(&dice.make(parent, json!({"replacePolicy": "Allow", "forProvider": {"length": 3}}))["id"]);
    dice.delete(parent);
    dice.is_synced(parent, "it is deleted once Pet/child no longer refers to it");
    dice.delete(child);
    dice.gone(parent);

    let (password, spec) = (
        "Password/dice/login",
        |name| json!({"forProvider": {"length": 20}, "writeConnectionSecretToRef": {"name": name}}),
    );
    hub.apply(secret("dice/taken", json!({"mine": "1"})));
    dice.apply(password, spec("taken"));
    dice.is_synced(password, "the Secret taken is not this object's");
    assert_eq!(dice.make(password, spec("login")).get("result"), None);
    let value = revealed(&hub.get("secrets", "dice/login"), "result").unwrap();
    assert_eq!(value.len(), 20);

    until_equal(|| dice.metric("plugins"), 0.0);
    hub.kubectl("-n dice delete secret login");
    assert_eq!(revealed(&hub.found("secrets", "dice/login"), "result").unwrap(), value);
    dice.delete(password);
    hub.gone("secrets", "dice/login");
    assert_eq!(revealed(&hub.get("secrets", "dice/taken"), "mine").unwrap(), "1");
}
