//! Where a project's agents run.

use super::{Settings, Workflow, file::Names, read_text, resolve};
use k8s_openapi::api::core::v1::Pod;
use miette::miette;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{num::NonZeroUsize, path::PathBuf};

/// The host's name for any pod.
pub const KUBERNETES: &str = "Kubernetes";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WorkerFile {
    /// Each as `[user@]host[:port]`.
    ssh_hosts: Option<Names>,
    /// Agents at once on each, over all projects.
    max_agents_per_host: Option<NonZeroUsize>,
    /// In place of ~/.ssh/config.
    ssh_config: Option<PathBuf>,
    kubernetes: Option<ClusterFile>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ClusterFile {
    namespace: String,
    /// It needs bash, git, codex and the project's tools.
    image: String,
    /// Its keys become files in Codex's home: auth.json, and config.toml if wanted.
    secret: String,
    /// A Pod, in YAML, that is laid over Downbeat's. The container is called `agent`.
    pod_template: Option<PathBuf>,
    volume_size: Option<String>,
    storage_class: Option<String>,
}

#[derive(Default)]
pub struct Worker {
    /// With none, agents run on this machine.
    pub hosts: Vec<String>,
    pub max_agents_per_host: Option<usize>,
    pub ssh_config: Option<String>,
    /// Symphony's `workspace.root` as it was typed, for a host to resolve.
    pub root: Option<PathBuf>,
    pub cluster: Option<Cluster>,
}

pub struct Cluster {
    pub namespace: String,
    pub image: String,
    pub secret: String,
    pub template: Pod,
    pub volume_size: String,
    pub storage_class: Option<String>,
}

impl Settings {
    pub(super) fn worker(&self, file: WorkerFile, workflow: &Workflow, root: Option<&str>) -> miette::Result<Worker> {
        let front = &workflow.front.worker;
        let typed = file.ssh_hosts.map(|it| it.to_vec()).or(front.ssh_hosts.clone()).unwrap_or_default();
        let mut hosts: Vec<String> = typed.iter().map(|it| it.trim().trim_start_matches("ssh://").into()).collect();
        hosts.retain(|host| !host.is_empty());
        let is_odd = |host: &&String| host.starts_with('-') || host.contains([' ', ',', '/']) || *host == KUBERNETES;
        if let Some(odd) = hosts.iter().find(is_odd) {
            return Err(miette!(
                "`worker.ssh_hosts`: “{odd}” is not one `[user@]host[:port]`. Options go in ~/.ssh/config."
            ));
        } else if file.kubernetes.is_some() && !hosts.is_empty() {
            return Err(miette!("A project has `worker.ssh_hosts` or `worker.kubernetes`, not both. Remove one."));
        }
        hosts.extend(file.kubernetes.is_some().then(|| KUBERNETES.into()));
        let ssh_config = file.ssh_config.map(|path| resolve(&path, &self.path).to_string_lossy().into());
        Ok(Worker {
            hosts,
            max_agents_per_host: file.max_agents_per_host.or(front.max_concurrent_agents_per_host).map(usize::from),
            ssh_config: ssh_config.or_else(|| self.environment.get("SYMPHONY_SSH_CONFIG")),
            root: root.filter(|_| file.kubernetes.is_none()).map(PathBuf::from),
            cluster: file.kubernetes.map(|file| self.cluster(file)).transpose()?,
        })
    }

    fn cluster(&self, file: ClusterFile) -> miette::Result<Cluster> {
        let ClusterFile { namespace, image, secret, pod_template, volume_size, storage_class } = file;
        let read = |path: PathBuf| {
            let wrong =
                |why: &dyn std::fmt::Display| miette!("`worker.kubernetes.pod_template`: {}: {why}", path.display());
            let text = read_text(&resolve(&path, &self.path)).map_err(|why| wrong(&why))?;
            let pod: Pod = serde_saphyr::from_str(&text).map_err(|why| wrong(&why))?;
            match ignored(&serde_saphyr::from_str(&text).unwrap_or_default(), &json!(pod)) {
                Some(key) => Err(wrong(&format!("a Pod has no `{}`. Check its spelling and indentation.", &key[1..]))),
                None => Ok(pod),
            }
        };
        let (template, volume_size) =
            (pod_template.map(read).transpose()?.unwrap_or_default(), volume_size.unwrap_or("20Gi".into()));
        Ok(Cluster { namespace, image, secret, template, volume_size, storage_class })
    }
}

/// The path of a key that was typed and not read. The library drops what it does not know.
fn ignored(typed: &Value, read: &Value) -> Option<String> {
    let below = |(key, own): (&String, &Value)| match read.get(key) {
        None => (!own.is_null()).then(|| format!(".{key}")),
        Some(read) => ignored(own, read).map(|rest| format!(".{key}{rest}")),
    };
    match typed {
        Value::Object(fields) => fields.iter().find_map(below),
        Value::Array(items) => items.iter().zip(0..).find_map(|(own, at)| ignored(own, &read[at])),
        _ => None,
    }
}
