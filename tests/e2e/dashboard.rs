//! `atoll ui`: its pages as the server makes them, and in a browser.

use serde_json::json;

use crate::harness::{
    App, Browser, Dashboard, Fleet, HUB_ONLY, Profile, assert_says, http, manifests::*, run, stacks::*, until,
    until_equal,
};

const MARKUP: &str = "<img src=x onerror=document.title='run'><b>bold</b>";
const ESCAPED: &str = "&lt;img src=x onerror=document.title='run'&gt;&lt;b&gt;bold&lt;/b&gt;";

/// Six replicas on fra and dub, ready at revision 1. Later ones go to fra, and to dub on an Approval.
fn staged<'a>(fleet: &'a Fleet, name: &'a str, soak: &str) -> App<'a> {
    let app = fleet.app(name, &["fra", "dub"]);
    app.declare(json!({"sources": inline(&web("old")), "replicas": 6}));
    app.is_ready_at(1);
    app.edit(json!({"rollout": {"stages": [
        {"name": "canary", "match": {"names": ["fra"]}, "soak": soak},
        {"name": "rest", "match": {"names": ["dub"]}, "approval": true},
    ]}}));
    app
}

fn dashboard(fleet: &Fleet) -> Dashboard {
    Dashboard::start(&fleet.path("hub.kubeconfig"), "")
}

#[test]
fn a_waiting_stage_is_shown_with_its_diff_and_only_the_dashboards_own_page_approves_that_very_change() {
    let fleet = Fleet::shared();
    let (app, ui, path) = (staged(fleet, "watched", "0s"), dashboard(fleet), "/applications/default/watched");
    app.edit(json!({"sources": inline(&web(MARKUP))}));
    let first = ui.shows(path, &["AwaitingApproval", "@@ on dub @@", ESCAPED, "3/3 ready", "50%", "Not chosen"]);
    assert!(!first.contains("<img") && !first.contains("@@ on fra"), "{first}");
    let dry_run = fleet.atoll("approve watched --dry-run").ok();
    assert_says(&dry_run, &format!("+     /data/value: \"{MARKUP}\""));
    assert_eq!(app.states(), "dub=Pending@1 fra=Ready@2");

    for origin in [None, Some("null"), Some("http://elsewhere.test"), Some("http://127.0.0.1:1")] {
        assert_says(&ui.submit(&first, origin), "403 The Origin is not the dashboard's own");
    }
    let status = |headers: &[(&str, &str)]| {
        let request = http().get(format!("{}{path}", ui.url));
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).call().unwrap().status()
    };
    assert_eq!(status(&[("Host", "elsewhere.test")]), 403);
    assert_eq!(status(&[("Host", "localhost.elsewhere.test:80")]), 403);
    assert_eq!(status(&[("Origin", "http://elsewhere.test")]), 403);
    assert_eq!(status(&[("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Dest", "image")]), 403);
    assert_eq!(status(&[("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Dest", "document")]), 200);
    assert_eq!(status(&[("Host", "localhost:9000")]), 200);

    // A viewer has the page with their own rights, and so neither the diff nor a say.
    let viewer = Dashboard::start(&fleet.hub().user("onlooker", "default", &["atoll-viewer"]), "");
    viewer.shows(path, &["There is no diff:", "needs the right to create Approvals", "You may not list Clusters"]);
    assert_says(&viewer.submit(&first, Some(&viewer.url)), "Ask someone with the role atoll-approver");
    viewer.shows("/clusters", &["403 ", "atoll-fleet-viewer"]);
    viewer.shows("/applications", &["Only the namespace default is listed", "default/watched"]);
    viewer.shows("/applications/kube-system/any", &["403 ", "You may not list Applications in kube-system"]);

    app.edit(json!({"sources": inline(&web("newer"))}));
    let second = ui.shows(path, &["AwaitingApproval", "newer"]);
    assert_says(&ui.submit(&first, Some(&ui.url)), "409 ");
    assert_eq!(app.states(), "dub=Pending@1 fra=Ready@3");
    ui.shows("/", &["<h2>Needs attention</h2>"]);
    ui.shows("/search?q=awaitingapproval+WATCH", &["default/watched"]);
    assert_eq!(ui.submit(&second, Some(&ui.url)), "303 ");
    app.is_ready_at(3);
    ui.shows(path, &["Superseded", "Complete", "the Stage gate has passed"]);
    ui.shows("/clusters/dub", &["default/watched", "eu-west", "GiB"]);
    ui.shows("/clusters?region=eu-west&zones=dub-a", &["1 cluster,", "/clusters/dub"]);
    app.delete();
    ui.shows(path, &["404 ", "There is no Application default/watched"]);
}

#[test]
fn an_instances_graph_marks_the_node_that_fails_and_a_new_api_appears_by_itself() {
    let fleet = Fleet::shared();
    let (hub, ui, name) = (fleet.hub(), dashboard(fleet), "${schema.metadata.name}");
    let resources = [
        map("base", &format!("{name}-base"), "key: fine", "protect: true"),
        map("middle", &format!("{name}-middle"), r#""${schema.spec.key}": "${base.data.key}""#, ""),
        map("top", &format!("{name}-top"), r#"after: "${middle.metadata.uid}""#, ""),
    ];
    hub.define("Pillar", &format!("schema: {{spec: {{key: string}}}}\nresources:{}", resources.concat()));
    hub.apply(instance("Pillar", "north", json!({"key": MARKUP})));
    ui.shows("/catalog", &["/catalog/Pillar.pillar.test"]);
    ui.shows("/catalog/Pillar.pillar.test", &["spec.key", "name: my-pillar", "/default/north", "Failed"]);
    let path = "/instances/Pillar.pillar.test/default/north";
    let node =
        |tone: &str, x: usize, id: &str| format!(r#"class="node {tone}" transform="translate({x} 0)" data-id="{id}""#);
    let page =
        ui.shows(path, &[&node("good", 258, "base"), &node("bad", 516, "middle"), &node("still", 774, "top"), ESCAPED]);
    assert!(!page.contains("<img"), "{page}");

    hub.kubectl("delete pillars.pillar.test north --wait=false");
    let page = ui.shows(path, &["Waiting for approval", "data-confirm"]);
    // What has no namespace is approved in the hub's, whichever is listed.
    let moved = Dashboard::start(&fleet.path("hub.kubeconfig"), "-n default --hub-namespace absent");
    let unplaced = page.replace(r#"name="namespace" value="default""#, r#"name="namespace" value="""#);
    assert_says(&moved.submit(&unplaced, Some(&moved.url)), "namespaces &quot;absent&quot; not found");
    assert_eq!(ui.submit(&page, Some(&ui.url)), "303 ");
    ui.shows(path, &["404 ", "There is no Pillar default/north"]);
    assert!(hub.get("configmaps", "default/north-base").is_null());
}

#[test]
fn an_empty_hub_says_what_to_do_a_crowd_is_paged_and_pages_outlast_the_hub_and_its_api_server() {
    let fleet = Fleet::own(HUB_ONLY);
    let ui = dashboard(&fleet);
    for (path, advice) in [("/", "atoll join NAME"), ("/applications", "atoll deploy"), ("/catalog", "Apply a Stack")] {
        assert_says(&ui.get(path), advice);
    }
    assert_says(&ui.get("/applications/Not%2Fone/x"), "That is no namespace");
    assert_says(&ui.get("/nowhere"), "404 ");
    let port = ui.url.rsplit(':').next().unwrap();
    run(&mut fleet.command(&format!("ui --port {port}")), "").fails(2, "choose another with --port");

    let _agents = fleet.crowd("edge", 101, &Profile::default());
    let picture = ui.shows("/", &["101<small> of 101"]);
    assert_eq!(picture.matches(r#"class="tile good""#).count(), 101);
    assert_eq!(ui.get("/clusters?q=edge&page=2").matches("data-row").count(), 1);
    assert_says(&ui.get("/clusters?q=edge"), r#"href="?q=edge&amp;page=2""#);
    let tag = http().get(&ui.url).call().unwrap().headers()["etag"].clone();
    assert_eq!(http().get(&ui.url).header("If-None-Match", tag).call().unwrap().status(), 304);

    fleet.sandbox("stop hub");
    ui.shows("/", &["No hub is running"]);
    fleet.hub().kubectl("-n atoll-system delete lease atoll-hub");
    dashboard(&fleet).shows("/", &["No hub is running"]);
    fleet.kill("hub-apiserver");
    ui.shows("/", &["API server was lost", "101<small> of 101"]);
    fleet.sandbox("start hub");
    until(|| ui.get("/"), |page| page.contains(r#"role="status"></div>"#));
}

#[test]
#[ignore = "it needs Chromium and ChromeDriver"]
fn in_a_browser_a_rollout_is_watched_and_approved_and_markup_in_a_message_stays_text() {
    let fleet = Fleet::shared();
    let (app, ui, browser) = (staged(fleet, "browsed", "5s"), dashboard(fleet), Browser::start());
    browser.open(&ui.url);
    browser.sees("#picture", "eu-central");
    browser.press("/browsed\n");
    browser.sees("main", "default/browsed");
    browser.press("j\n");
    browser.sees("#rollout", "Rollout of revision 1");

    // All that follows comes to the page as it stands, which keeps what is open and what has the focus.
    browser.value("window.stays = true");
    browser.click("#conditions summary");
    browser.press("j");
    let focused = browser.value("document.activeElement.href");
    app.edit(json!({"sources": inline(&web("new"))}));
    browser.sees("[data-stage=canary]", "Soaking");
    browser.sees("[data-stage=rest]", "AwaitingApproval");
    browser.sees("[data-stage=canary]", "Passed");
    browser.sees("#diff", "+     /data/value: \"new\"");
    let kept = "[window.stays, document.querySelector('#conditions').open, document.activeElement.href]";
    assert_eq!(browser.value(kept), json!([true, true, focused]));
    browser.click("#approvals button");
    browser.sees("[data-stage=rest]", "1 of 1 ready at revision 2");
    app.is_ready_at(2);
    browser.sees("#history", "the Stage gate has passed");

    // A cluster's API server quotes the key that it refuses.
    app.edit(json!({"sources": inline(&edited(&config_map("settings", ""), |map| map["data"] = json!({MARKUP: ""}))), "replicas": null}));
    browser.sees("#message", MARKUP);
    browser.sees("#placement", MARKUP);
    assert_eq!(
        browser.value("[document.querySelector('main img, main b'), document.title]"),
        json!([null, "default/browsed · Atoll"])
    );

    let background = || browser.value("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.press("tgc");
    browser.sees("h1", "Clusters");
    assert_ne!(background(), light);
    let phone = json!({"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.ask("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": phone}));
    for path in ["/", "/clusters", "/clusters/fra", "/applications", "/applications/default/browsed", "/catalog"] {
        browser.open(&format!("{}{path}", ui.url));
        let page = "document.documentElement";
        assert_eq!(
            browser.value(&format!("{page}.scrollWidth - {page}.clientWidth")),
            0,
            "{path} is wider than a phone"
        );
    }
    assert_eq!(browser.complaints(), json!([]));
    drop(ui);
    until_equal(|| browser.value("document.querySelector('#lost').hidden"), false);
    app.delete();
}
