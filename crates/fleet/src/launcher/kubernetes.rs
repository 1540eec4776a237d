//! Kubernetes, through kubectl: into pods that are there, or into short-lived ones. Results name the pods' nodes.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::future::BoxFuture;
use railcheck_model::{Loss, LossCause, Pods, Seconds, Text};
use railcheck_rules::shell_word;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::daemon_set::{self, DaemonSet, MEMBER_LABEL};
use super::helper::output_of;
use super::pod::{DEVICES, PodRun, RUN_LABEL, manifest};
use super::{LaunchError, Lease, Transport, last_line};
use crate::AgentImage;
use crate::fan_out::door::Door;

const START_WAIT: Duration = Duration::from_secs(120);

/// If railcheck was killed, its last call may still be creating pods; and writing to its pipes would end kubectl.
const CLEAN_UP: &str = r#"read -r _ || sleep 10; said=$("$@" 2>&1) || { echo "$said" >&2; exit 1; }"#;

/// Arguments: the pod, the seconds to wait, the script, and kubectl's own. Each node waits for its pod alone.
const WAIT_AND_ENTER: &str = r#"pod=$1 wait=$2 script=$3; shift 3
kubectl "$@" wait --for=condition=Ready --timeout="$wait"s "pod/$pod" < /dev/null > /dev/null &&
exec kubectl "$@" exec --stdin "$pod" -- sh -c "$script"
kubectl "$@" get pod "$pod" -o jsonpath='the pod is {.status.phase} {.status.message}{..waiting.reason} {..waiting.message}{..terminated.message}' < /dev/null >&2"#;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesSettings {
    /// For every call of kubectl, such as its context.
    pub arguments: Vec<String>,
    pub namespace: Option<String>,
    pub selector: Option<String>,
    /// Of the pods that the selector finds.
    pub container: Option<String>,
    pub image: Option<String>,
    /// What each new pod asks for, such as an RDMA device.
    pub resources: BTreeMap<String, u32>,
    pub privileged: bool,
    /// Merged into each new pod's manifest.
    pub overrides: serde_json::Map<String, Value>,
    /// For a new pod to start.
    pub wait: Option<Text<Seconds>>,
}

pub struct Kubernetes {
    settings: KubernetesSettings,
    /// For each node its pod, or why it has none.
    pods: BTreeMap<String, Result<String, String>>,
    /// None if the pods were already running.
    start_wait: Option<Duration>,
    login_timeout: Duration,
    /// Of the pods that a DaemonSet has made, by node.
    pub doors: HashMap<String, Door>,
    /// Why there is no DaemonSet, though one was wanted.
    pub refusal: Option<LaunchError>,
}

impl KubernetesSettings {
    /// A selector or an image in the request replaces both of the configuration's.
    pub fn fill(&self, pods: &mut Pods) {
        pods.namespace = pods.namespace.take().or(self.namespace.clone());
        if pods.selector.is_none() && pods.image.is_none() {
            (pods.selector, pods.image) = (self.selector.clone(), self.image.clone());
        }
    }

    pub(super) fn kubectl(&self) -> Command {
        let mut command = Command::new("kubectl");
        command.args(&self.arguments);
        command
    }

    pub(super) fn start_wait(&self) -> Duration {
        self.wait.as_ref().map_or(START_WAIT, |wait| wait.value.duration())
    }
}

impl Kubernetes {
    /// With `shared_agent`, new pods come from one DaemonSet, if the cluster allows that.
    pub async fn enter(
        settings: &KubernetesSettings,
        pods: &Pods,
        nodes: &[String],
        run: &PodRun,
        shared_agent: Option<&AgentImage>,
        login_timeout: Duration,
    ) -> Result<(Self, Option<Lease>), LaunchError> {
        let mut cluster = Self {
            settings: settings.clone(),
            pods: BTreeMap::new(),
            start_wait: None,
            login_timeout,
            doors: HashMap::new(),
            refusal: None,
        };
        cluster.settings.arguments.extend(pods.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
        let lease = match (&pods.selector, &pods.image) {
            (Some(selector), _) => cluster.find_pods(selector).await.map(|()| None)?,
            (None, Some(image)) if !nodes.is_empty() => {
                Some(cluster.create_pods(image, nodes, run, shared_agent).await?)
            }
            _ => {
                return Err(LaunchError(
                    "--via k8s needs --selector for pods that are running, or --image and --nodes for new ones"
                        .to_owned(),
                ));
            }
        };
        Ok((cluster, lease))
    }

    pub fn nodes(&self) -> Vec<String> {
        let mut nodes: Vec<String> = self.pods.keys().cloned().collect();
        nodes.sort_by_key(String::len);
        nodes
    }

    /// Each item's fields, split at spaces.
    async fn list(&self, what: &[&str], fields: &str) -> Result<Vec<Vec<String>>, LaunchError> {
        let template = format!("--output=jsonpath={{range .items[*]}}{fields}{{\"\\n\"}}{{end}}");
        let text = output_of(self.settings.kubectl().arg("get").args(what).arg(template), "").await?;
        Ok(text.lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect())
    }

    /// The first running pod of each node.
    async fn find_pods(&mut self, selector: &str) -> Result<(), LaunchError> {
        let fields = "{.spec.nodeName} {.metadata.name} {.status.phase} {.metadata.deletionTimestamp}";
        for row in self.list(&["pods", &format!("--selector={selector}")], fields).await? {
            let [node, pod, phase, deleted] = &row[..] else { continue };
            if !node.is_empty() && !matches!(self.pods.get(node), Some(Ok(_))) {
                let state = if deleted.is_empty() { phase } else { "Terminating" };
                self.pods.insert(
                    node.clone(),
                    if state == "Running" { Ok(pod.clone()) } else { Err(format!("its pod {pod} is {state}")) },
                );
            }
        }
        match self.pods.is_empty() {
            true => Err(LaunchError(format!("no pod on any node has the labels '{selector}'; is --namespace right?"))),
            false => Ok(()),
        }
    }

    async fn create_pods(
        &mut self,
        image: &str,
        nodes: &[String],
        run: &PodRun,
        shared_agent: Option<&AgentImage>,
    ) -> Result<Lease, LaunchError> {
        // Not every user may list nodes. The wait for the pod then finds the same, only later.
        let allocatable = DEVICES.map(|name| format!("{{.status.allocatable.{}}}", name.replace('.', "\\."))).join(",");
        let fields = format!("{{.metadata.name}} {allocatable} {{.status.conditions[?(@.type==\"Ready\")].status}}");
        let listed = self.list(&["nodes"], &fields).await.ok();
        let counts = |listed: &String| {
            let counts = DEVICES.into_iter().zip(listed.split(','));
            counts.filter_map(|(name, count)| Some((name, count.parse().ok().filter(|count| *count > 0)?))).collect()
        };
        let devices: HashMap<&String, Vec<(&str, u32)>> =
            listed.iter().flatten().filter_map(|row| Some((&row[0], counts(row.get(1)?)))).collect();
        let ready: Option<HashMap<&String, bool>> = listed
            .as_ref()
            .map(|rows| rows.iter().map(|row| (&row[0], row.last().is_some_and(|status| status == "True"))).collect());
        for (node, number) in nodes.iter().zip(1..) {
            let pod = match ready.as_ref().map_or(Some(true), |ready| ready.get(node).copied()) {
                Some(true) => Ok(format!("railcheck-{}-{number}", run.id)),
                Some(false) => Err("Kubernetes says that the node is not ready".to_owned()),
                None => Err("Kubernetes has no such node".to_owned()),
            };
            self.pods.insert(node.clone(), pod);
        }
        self.start_wait = Some(self.settings.start_wait());
        if shared_agent.is_some() && !daemon_set::is_allowed(&self.settings).await {
            self.refusal = Some(LaunchError("this user may not create Jobs, DaemonSets and Secrets".to_owned()));
        }
        let shared_agent = shared_agent.filter(|_| self.refusal.is_none());
        let kinds = if shared_agent.is_some() { "daemonsets,jobs,pods" } else { "pods" };
        let selector = format!("--selector={RUN_LABEL}={}", run.id);
        let mut janitor = Command::new("sh");
        janitor.args(["-c", CLEAN_UP, "sh", "kubectl"]).args(&self.settings.arguments);
        janitor.args(["delete", kinds, &selector, "--timeout=20s"]);
        let options: String = self.settings.arguments.iter().map(|word| shell_word(word) + " ").collect();
        let lease = Lease::start(
            &mut janitor,
            format!("pods may still be running: `kubectl {options}delete {kinds} {selector}`"),
        )?;
        let devices_of = |node: &String| devices.get(node).filter(|_| run.needs_gpus).map_or(&[][..], Vec::as_slice);
        let mut by_devices: BTreeMap<&[(&str, u32)], Vec<&String>> = BTreeMap::new();
        for node in nodes.iter().filter(|node| self.pods[*node].is_ok()) {
            by_devices.entry(devices_of(node)).or_default().push(node);
        }
        let mut members = HashMap::new();
        // The pods of a DaemonSet all ask for the same devices.
        if let Some((agent, (devices, nodes))) =
            shared_agent.zip(by_devices.iter().max_by_key(|(_, nodes)| nodes.len()))
        {
            let set = DaemonSet { settings: &self.settings, run, image, nodes, devices };
            match set.start(self, agent).await {
                Ok(doors) => self.doors = doors,
                Err(error) => self.refusal = Some(error),
            }
            members = self.members(run).await?;
        }
        let item = |(node, pod): (&String, &Result<String, String>)| {
            let pod = pod.as_ref().ok().filter(|_| !members.contains_key(node))?;
            Some(manifest(&self.settings, run, image, pod, node, devices_of(node)))
        };
        let items: Vec<Value> = self.pods.iter().filter_map(item).collect();
        self.pods.extend(members.into_iter().map(|(node, pod)| (node, Ok(pod))));
        // In batches, since each call has a deadline and the API server limits the rate.
        for batch in items.chunks(100) {
            let list = json!({ "apiVersion": "v1", "kind": "List", "items": batch });
            output_of(self.settings.kubectl().args(["create", "--filename=-"]), &list.to_string()).await?;
        }
        Ok(lease)
    }

    /// The DaemonSet's pods, by node. One that the scheduler has not placed counts as none.
    async fn members(&self, run: &PodRun) -> Result<HashMap<String, String>, LaunchError> {
        let selector = format!("--selector={MEMBER_LABEL}={}", run.id);
        let rows = self.list(&["pods", &selector], "{.spec.nodeName} {.metadata.name}").await?;
        let placed = rows.into_iter().filter_map(|row| <[String; 2]>::try_from(row).ok());
        Ok(placed.filter(|[node, _]| !node.is_empty()).map(|[node, pod]| (node, pod)).collect())
    }
}

impl Transport for Kubernetes {
    fn command(&self, node: &str, script: &str) -> Result<Command, Loss> {
        let pod = self.pods.get(node).cloned().unwrap_or(Err("no pod on it has those labels".to_owned()));
        let pod = pod.map_err(|reason| Loss::new(LossCause::NoPod, reason))?;
        let Some(wait) = self.start_wait else {
            let mut command = self.settings.kubectl();
            command
                .args(["exec", "--stdin"])
                .args(self.settings.container.iter().map(|name| format!("--container={name}")));
            command.args([&pod, "--", "sh", "-c", script]);
            return Ok(command);
        };
        let mut command = Command::new("sh");
        command
            .args(["-c", WAIT_AND_ENTER, "sh", &pod, &wait.as_secs().to_string(), script])
            .args(&self.settings.arguments);
        Ok(command)
    }

    fn login_timeout(&self) -> Duration {
        self.login_timeout + self.start_wait.unwrap_or_default()
    }

    fn explain(&self, errors: &str) -> Loss {
        Loss::new(LossCause::NoPod, last_line(errors).unwrap_or("kubectl exited with no error message"))
    }

    fn eviction<'a>(&'a self, node: &'a str) -> BoxFuture<'a, Option<Loss>> {
        const FIELDS: &str = "--output=jsonpath={.metadata.name},{.metadata.deletionTimestamp},{.status.reason}";
        Box::pin(async move {
            let pod = self.pods.get(node)?.as_ref().ok()?;
            let mut get = self.settings.kubectl();
            let fields = output_of(get.args(["get", "pod", pod, "--ignore-not-found", FIELDS]), "").await.ok()?;
            let fate = match fields.trim().split(',').collect::<Vec<&str>>()[..] {
                [_, _, "Evicted"] => "evicted",
                [_, "", _] => return None,
                _ => "deleted",
            };
            Some(Loss::new(LossCause::NoPod, format!("its pod {pod} was {fate} during the run")))
        })
    }
}
