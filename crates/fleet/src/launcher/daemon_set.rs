//! One DaemonSet for many nodes. Its pods fetch the program from the source, a Job's pod, and open their doors.
//!
//! The Job has a deadline and owns the rest, so Kubernetes removes it all even if this machine vanishes.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::timeout;

use super::helper::output_of;
use super::pod::{PodRun, RUN_LABEL, merge, template};
use super::{KubernetesSettings, LaunchError, Transport};
use crate::AgentImage;
use crate::bootstrap::{Cached, Program};
use crate::fan_out::door::Door;
use crate::fan_out::source::{NODE_NAME, Offer, POD_ADDRESS, RUN_KEY};
use crate::line::Line;

const SCRIPT: &str = include_str!("daemon_set.sh");
/// Marks the DaemonSet's pods, apart from the run's others.
pub(super) const MEMBER_LABEL: &str = "railcheck-member";
/// Once the pods run, one that is this far behind the one before it is not waited for.
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct DaemonSet<'a> {
    pub settings: &'a KubernetesSettings,
    pub run: &'a PodRun,
    pub image: &'a str,
    /// Not empty.
    pub nodes: &'a [&'a String],
    /// What each pod asks for.
    pub devices: &'a [(&'a str, u32)],
}

pub(super) async fn is_allowed(settings: &KubernetesSettings) -> bool {
    let needs =
        ["jobs", "daemonsets"].into_iter().flat_map(|kind| ["create", "watch", "delete"].map(|verb| [verb, kind]));
    let ask =
        async |need: [&str; 2]| output_of(settings.kubectl().args(["auth", "can-i"]).args(need), "").await.is_ok();
    futures_util::future::join_all(needs.chain([["create", "secrets"]]).map(ask)).await.into_iter().all(|may| may)
}

impl DaemonSet<'_> {
    fn name(&self) -> String {
        format!("railcheck-{}", self.run.id)
    }

    /// The doors that were opened, by node.
    pub(super) async fn start(
        &self,
        cluster: &impl Transport,
        agent: &AgentImage,
    ) -> Result<HashMap<String, Door>, LaunchError> {
        let owner = self.create(&self.source_job()).await?;
        let job = format!("job/{}", self.name());
        self.wait(&["wait", "--for=jsonpath={.status.ready}=1", &job]).await?;
        let mut exec = self.settings.kubectl();
        exec.args(["exec", "--stdin", &job, "--", "sh", "-c", &agent.command(None, Program::Source, Cached::Trust)]);
        let source = Line::spawn(exec, Some(agent), cluster.login_timeout(), |errors| cluster.explain(errors)).await;
        let mut source = source.map_err(|loss| LaunchError(loss.detail))?;
        let offer: Offer = next(&mut source).await.ok_or_else(|| LaunchError("the source made no offer".to_owned()))?;
        self.create(&self.secret_and_set(&offer, &owner)).await?;
        let mut doors = HashMap::new();
        let set = format!("daemonset/{}", self.name());
        let rollout = ["rollout", "status", &set];
        // The doors wait in the line meanwhile. A pod that is still not running has its own wait later.
        let _ = self.wait(&rollout).await;
        while doors.len() < self.nodes.len()
            && let Some(door) = next::<Door>(&mut source).await
        {
            doors.insert(door.node.clone(), door);
        }
        tracing::info!("{} of {} pods of the DaemonSet wait for their agents", doors.len(), self.nodes.len());
        source.end().await;
        if doors.is_empty() { Err(LaunchError("none of its pods fetched the program".to_owned())) } else { Ok(doors) }
    }

    /// Returns the object's uid.
    async fn create(&self, manifest: &Value) -> Result<String, LaunchError> {
        let mut create = self.settings.kubectl();
        output_of(create.args(["create", "--filename=-", "--output=jsonpath={.metadata.uid}"]), &manifest.to_string())
            .await
    }

    async fn wait(&self, arguments: &[&str]) -> Result<(), LaunchError> {
        let mut wait: Command = self.settings.kubectl();
        wait.args(arguments).arg(format!("--timeout={}s", self.settings.start_wait().as_secs()));
        match wait.kill_on_drop(true).stdin(std::process::Stdio::null()).output().await {
            Ok(output) if output.status.success() => Ok(()),
            _ => Err(LaunchError("its pods did not start in time".to_owned())),
        }
    }

    fn source_job(&self) -> Value {
        let without_devices = KubernetesSettings { resources: Default::default(), ..self.settings.clone() };
        let mut pod = template(&without_devices, self.run, self.image, &[]);
        let container = json!({ "name": "agent", "env": [from_field(POD_ADDRESS, "status.podIP")] });
        merge(&mut pod, &json!({ "spec": { "nodeName": self.nodes[0], "containers": [container] } }));
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": { "name": self.name(), "labels": { RUN_LABEL: self.run.id } },
            "spec": { "template": pod, "activeDeadlineSeconds": self.run.lifetime.as_secs(), "ttlSecondsAfterFinished": 0 },
        })
    }

    fn secret_and_set(&self, offer: &Offer, owner: &str) -> Value {
        let metadata = json!({
            "name": self.name(),
            "labels": { RUN_LABEL: self.run.id },
            "ownerReferences": [{ "apiVersion": "batch/v1", "kind": "Job", "name": self.name(), "uid": owner }],
        });
        let secret =
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": { "key": offer.key } });
        let spec =
            json!({ "selector": { "matchLabels": { MEMBER_LABEL: self.run.id } }, "template": self.member(offer) });
        let set = json!({ "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec });
        json!({ "apiVersion": "v1", "kind": "List", "items": [secret, set] })
    }

    fn member(&self, Offer { address, sha256, .. }: &Offer) -> Value {
        // A term can name only one node.
        let term =
            |node: &&String| json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": [node] }] });
        let terms: Vec<Value> = self.nodes.iter().map(term).collect();
        let key = json!({ "name": RUN_KEY, "valueFrom": { "secretKeyRef": { "name": self.name(), "key": "key" } } });
        let mut pod = template(self.settings, self.run, self.image, self.devices);
        merge(
            &mut pod,
            &json!({
                "metadata": { "labels": { MEMBER_LABEL: self.run.id } },
                "spec": {
                    // A DaemonSet allows no other.
                    "restartPolicy": "Always",
                    "activeDeadlineSeconds": null,
                    "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } },
                    "containers": [{ "name": "agent", "env": [key, from_field(NODE_NAME, "spec.nodeName")] }],
                },
            }),
        );
        let (host, port, lifetime) =
            (address.ip(), address.port().to_string(), self.run.lifetime.as_secs().to_string());
        pod["spec"]["containers"][0]["command"] =
            json!(["sh", "-c", SCRIPT, "sh", host, port, address, sha256, lifetime]);
        pod
    }
}

fn from_field(variable: &str, field: &str) -> Value {
    json!({ "name": variable, "valueFrom": { "fieldRef": { "fieldPath": field } } })
}

async fn next<T: serde::de::DeserializeOwned>(source: &mut Line) -> Option<T> {
    serde_json::from_str(&timeout(STRAGGLER_TIMEOUT, source.output.recv()).await.ok()??).ok()
}
