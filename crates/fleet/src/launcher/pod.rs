//! The manifest of a short-lived pod for one agent.

use std::time::Duration;

use serde_json::{Value, json};

use super::KubernetesSettings;

pub(super) const RUN_LABEL: &str = "railcheck-run";
/// The resources of device plugins that a test with GPUs needs.
pub(super) const DEVICES: [&str; 3] = ["nvidia.com/gpu", "amd.com/gpu", "vpc.amazonaws.com/efa"];

/// What the new pods of one run share.
pub struct PodRun {
    pub id: String,
    /// It ends them should nothing else.
    pub lifetime: Duration,
    pub needs_gpus: bool,
}

/// It is placed past the scheduler and tolerates every taint, since a cordoned node is the one that needs a test.
/// `devices` are those that it asks for.
pub(super) fn manifest(
    settings: &KubernetesSettings,
    run: &PodRun,
    image: &str,
    pod: &str,
    node: &str,
    devices: &[(&str, u32)],
) -> Value {
    let mut manifest = template(settings, run, image, devices);
    merge(
        &mut manifest,
        &json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": pod }, "spec": { "nodeName": node } }),
    );
    manifest
}

/// A pod's manifest without its name and its node.
pub(super) fn template(settings: &KubernetesSettings, run: &PodRun, image: &str, devices: &[(&str, u32)]) -> Value {
    let mut limits = settings.resources.clone();
    for (resource, count) in devices {
        limits.entry((*resource).to_owned()).or_insert(*count);
    }
    let mut manifest = json!({
        "metadata": { "labels": { "app.kubernetes.io/name": "railcheck" } },
        "spec": {
            "hostNetwork": true,
            "restartPolicy": "Never",
            "tolerations": [{ "operator": "Exists" }],
            "automountServiceAccountToken": false,
            "activeDeadlineSeconds": run.lifetime.as_secs(),
            "terminationGracePeriodSeconds": 1,
            // Each rank of NCCL keeps tens of megabytes there, and a pod has only 64 by default.
            "volumes": [{ "name": "shm", "emptyDir": { "medium": "Memory" } }],
            "containers": [{
                "name": "agent",
                "image": image,
                "command": ["sleep", run.lifetime.as_secs().to_string()],
                "resources": { "limits": limits },
                "volumeMounts": [{ "name": "shm", "mountPath": "/dev/shm" }],
                "securityContext": { "privileged": settings.privileged, "capabilities": { "add": ["IPC_LOCK"] } },
            }],
        },
    });
    merge(&mut manifest, &Value::Object(settings.overrides.clone()));
    // The pod is found, and deleted, by this.
    merge(&mut manifest, &json!({ "metadata": { "labels": { RUN_LABEL: run.id } } }));
    manifest
}

/// Tables are merged by key. An item of a list is merged into the one with its `name`, or else added.
pub(super) fn merge(base: &mut Value, more: &Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            for (key, value) in more {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(more)) => {
            for item in more {
                match base.iter_mut().find(|known| item.get("name").is_some_and(|name| known.get("name") == Some(name)))
                {
                    Some(known) => merge(known, item),
                    None => base.push(item.clone()),
                }
            }
        }
        (base, more) => *base = more.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_gets_its_nodes_gpus_and_the_sites_overrides() {
        let overrides = json!({ "metadata": { "name": "other" }, "spec": {
            "hostNetwork": false,
            "volumes": [{ "name": "driver" }],
            "containers": [{ "name": "agent", "resources": { "claims": [{ "name": "imex" }] } }],
        } });
        let settings = KubernetesSettings { overrides: overrides.as_object().unwrap().clone(), ..Default::default() };
        let run = PodRun { id: "r".into(), lifetime: Duration::ZERO, needs_gpus: true };
        let pod = |devices| manifest(&settings, &run, "i", "p", "n", devices);
        let (with_gpus, without) = (pod(&[("amd.com/gpu", 8)]), pod(&[]));
        let spec = &with_gpus["spec"];
        assert_eq!(
            spec["containers"][0]["resources"],
            json!({ "limits": { "amd.com/gpu": 8 }, "claims": [{ "name": "imex" }] })
        );
        assert_eq!((&spec["hostNetwork"], spec["volumes"].as_array().unwrap().len()), (&json!(false), 2));
        assert_eq!(with_gpus["metadata"]["name"], "p");
        assert_eq!(without["spec"]["containers"][0]["resources"]["limits"], json!({}));
    }
}
