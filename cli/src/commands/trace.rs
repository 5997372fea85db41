//! `atoll trace`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use atoll_api::{APPLICATION_LABEL, Application, Conditions, InstanceStatus, ObjectRef};
use atoll_service::{Key, tolerate};
use kube::{
    Api, Client, Resource,
    api::{DynamicObject, ListParams},
    core::Status,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answer, lookup, status::Summary};
use crate::{
    connection::Connection,
    health,
    kinds::{InstanceKinds, Named},
    output::{self, Output},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  atoll trace database/orders\n  atoll trace shop")]
pub(super) struct Trace {
    /// An instance of a Stack, or an Application
    #[arg(value_name = "[KIND/]NAME", value_parser = Named::parse)]
    subject: Named,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
struct Node {
    /// Its id in its parent's Stack, or the name of the need that it serves.
    id: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    state: String,
    message: String,
    children: Vec<Node>,
}

struct Tracer<'a> {
    hub: &'a Connection,
    client: Client,
    kinds: InstanceKinds,
    /// Each is opened once, so that nothing goes round for ever.
    opened: BTreeSet<ObjectRef>,
}

impl Trace {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let client = hub.client().await?;
        let object = match self.subject.instance_kind(&client).await? {
            Some(kind) => self.subject.instance(&client, &kind).await?,
            None => json!(lookup::application(&client, &self.subject.name).await?),
        };
        let mut tracer =
            Tracer { hub, kinds: InstanceKinds::discover(&client).await?, client, opened: BTreeSet::new() };
        let mut root = Node::default();
        tracer.open(&mut root, &ObjectRef::of(&object)).await?;
        let text = || {
            let mut rows = Vec::new();
            root.draw("", "", &mut rows);
            output::table(["NAME", "STATE", "MESSAGE"], rows)
        };
        output::print(&self.output.render(&root, text)?)?;
        Ok(Answer::Yes)
    }
}

impl Tracer<'_> {
    /// Names a node, and fills it in if it is an instance or an Application that the user may read.
    async fn open(&mut self, node: &mut Node, object: &ObjectRef) -> anyhow::Result<()> {
        (node.kind, node.name) = (Some(object.kind.clone()), Some(object.name.clone()));
        node.namespace = Some(object.namespace.clone()).filter(|namespace| !namespace.is_empty());
        let is_application =
            object.api_version == Application::api_version(&()) && object.kind == Application::kind(&());
        let found = match self.kinds.of(object) {
            _ if !self.opened.insert(object.clone()) => return Ok(()),
            Some(kind) => kind.get::<Value>(&Key::new(&object.namespace, &object.name)).await,
            None if is_application => {
                let found =
                    Api::<Application>::namespaced(self.client.clone(), &object.namespace).get_opt(&object.name).await;
                found.map(|app| app.map(|app| json!(app)))
            }
            None => return Ok(()),
        };
        let Some(found) = tolerate(found, Status::is_forbidden)? else {
            node.message += if node.message.is_empty() { "you may not read it" } else { "; you may not read it" };
            return Ok(());
        };
        let Some(found) = found else { return Ok(()) };
        let conditions = Conditions::deserialize(&found["status"]).unwrap_or_default();
        let (state, message) = health::of(&conditions, found["metadata"]["generation"].as_i64());
        // Its parent knows better of one that it could not write, or is deleting.
        if !["Failed", "Leaving"].contains(&&*node.state) {
            (node.state, node.message) = (format!("{state:?}"), message.to_owned());
        }
        node.children = if is_application {
            Box::pin(self.of_application(object, found)).await?
        } else {
            Box::pin(self.of_instance(&found)).await?
        };
        Ok(())
    }

    async fn of_instance(&mut self, instance: &Value) -> anyhow::Result<Vec<Node>> {
        let (makeup, mut children) =
            (InstanceStatus::deserialize(&instance["status"]).unwrap_or_default().stack, Vec::new());
        for resource in makeup.resources {
            let mut child = Node {
                id: Some(resource.id),
                state: format!("{:?}", resource.state),
                message: resource.message,
                ..Node::default()
            };
            if let Some(object) = &resource.object {
                self.open(&mut child, object).await?;
            }
            children.push(child);
        }
        children
            .extend((makeup.more > 0).then(|| Node { id: Some(format!("({} more)", makeup.more)), ..Node::default() }));
        Ok(children)
    }

    async fn of_application(&mut self, object: &ObjectRef, app: Value) -> anyhow::Result<Vec<Node>> {
        let (app, client) = (Application::deserialize(app)?, self.hub.within(&object.namespace).client().await?);
        let deliveries = lookup::deliveries(&client, &object.name).await?;
        let bindings = deliveries.iter().flat_map(|slice| &slice.spec.clusters).flat_map(|decision| &decision.needs);
        let entry = |need: &str, instance: ObjectRef| ((need.to_owned(), instance.identity()), instance);
        let mut needs: BTreeMap<_, _> =
            bindings.map(|binding| entry(&binding.need, binding.instance.clone())).collect();
        // Those that serve no cluster yet.
        for need in &app.spec.needs {
            let Some(kind) = self.kinds.of(&ObjectRef::of(&json!(need.create))) else { continue };
            let instances = Api::<DynamicObject>::namespaced_with(client.clone(), &object.namespace, kind.resource());
            let own =
                instances.list(&ListParams::default().labels(&format!("{APPLICATION_LABEL}={}", object.name))).await;
            let is_its = |made: &Value| {
                made["metadata"]["annotations"][atoll_api::mark::NEED]
                    .as_str()
                    .is_some_and(|claim| claim.split('/').nth(1) == Some(&need.name))
            };
            let own = tolerate(own, Status::is_forbidden)?.into_iter().flatten().map(|made| json!(made)).filter(is_its);
            needs.extend(own.map(|made| entry(&need.name, ObjectRef::of(&made))));
        }
        let mut children = Vec::new();
        for ((need, _), instance) in needs {
            let mut child = Node { id: Some(need), ..Node::default() };
            self.open(&mut child, &instance).await?;
            children.push(child);
        }
        let summary = Summary::read(&client, &object.name)
            .await?
            .with_context(|| lookup::no_application(&client, &object.name))?;
        children.extend(summary.clusters.into_iter().map(|row| Node {
            kind: Some("Cluster".to_owned()),
            name: Some(row.name.to_string()),
            state: format!("{:?}", row.state),
            message: row.message,
            ..Node::default()
        }));
        Ok(children)
    }
}

impl Node {
    /// `first` begins its own row, and `rest` those below it.
    fn draw(&self, first: &str, rest: &str, rows: &mut Vec<[String; 3]>) {
        let object = self.kind.as_ref().zip(self.name.as_ref()).map(|(kind, name)| format!("{kind}/{name}"));
        let label = Vec::from_iter(self.id.clone().into_iter().chain(object)).join(": ");
        rows.push([format!("{first}{label}"), output::or_dash(Some(&self.state)), self.message.clone()]);
        for (index, child) in self.children.iter().enumerate() {
            let (branch, below) =
                if index + 1 == self.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            child.draw(&format!("{rest}{branch}"), &format!("{rest}{below}"), rows);
        }
    }
}
