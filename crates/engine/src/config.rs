//! Where railcheck keeps its files, and what the configuration file says.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use railcheck_fleet::launcher::{KubernetesSettings, SlurmSettings, SshSettings};
use railcheck_model::{Bytes, Grading, LinkRate, NodeList, Seconds, Text, Via};
use railcheck_store::Retention;
use serde::Deserialize;

use crate::EngineError;

#[derive(Debug, Clone)]
pub struct Home {
    pub config_file: PathBuf,
    pub history_file: PathBuf,
    /// As the agents' start-up script chooses it.
    pub cache_folder: PathBuf,
}

impl Home {
    pub fn watch_file(&self) -> PathBuf {
        self.history_file.with_file_name("watch.sqlite")
    }

    /// RAILCHECK_HOME if it is set, and else the XDG folders.
    pub fn from_environment() -> Self {
        let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let folder = |xdg: &str, default: &str| {
            let base = || {
                variable(xdg)
                    .filter(|path| path.is_absolute())
                    .unwrap_or(env::home_dir().unwrap_or_default().join(default))
            };
            variable("RAILCHECK_HOME").unwrap_or_else(|| base().join("railcheck"))
        };
        Self {
            config_file: folder("XDG_CONFIG_HOME", ".config").join("config.toml"),
            cache_folder: variable("RAILCHECK_HOME")
                .map_or_else(|| folder("XDG_CACHE_HOME", ".cache"), |home| home.join("agents")),
            history_file: folder("XDG_STATE_HOME", ".local/state").join("history.sqlite"),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub grading: Grading,
    pub history: Retention,
    pub watch: WatchSettings,
    pub agent_dir: Option<String>,
    /// The most nodes that each get a process on this machine.
    pub direct_nodes: Option<usize>,
    /// For another architecture, as `uname -m` names it: this release's program.
    pub agents: BTreeMap<String, PathBuf>,
    pub ssh: SshSettings,
    pub slurm: SlurmSettings,
    pub k8s: KubernetesSettings,
    #[serde(rename = "cluster")]
    pub clusters: BTreeMap<String, NamedCluster>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WatchSettings {
    /// Of its file.
    pub max_size: Option<Text<Bytes>>,
    /// How long a fault has to stay away.
    pub clear_after: Option<Text<Seconds>>,
}

/// A launcher's table here replaces the general one.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NamedCluster {
    pub nodes: Option<NodeList>,
    pub via: Option<Via>,
    /// Its site file. A relative name starts from the configuration's folder.
    pub expect: Option<PathBuf>,
    pub link: Option<Text<LinkRate>>,
    /// The files of NCCL, ACCL or MPI, as the nodes see them.
    pub libraries: BTreeMap<railcheck_model::Library, String>,
    /// The folder for the file of `test storage`, as the nodes see it.
    pub storage_path: Option<PathBuf>,
    /// The age from which the console shows a node's verdict as stale.
    pub stale_after: Option<Text<Seconds>>,
    pub agent_dir: Option<String>,
    pub direct_nodes: Option<usize>,
    pub ssh: Option<SshSettings>,
    pub slurm: Option<SlurmSettings>,
    pub k8s: Option<KubernetesSettings>,
}

impl Config {
    /// A file that is not there means the defaults, and so does a home that can't be entered.
    pub fn load(file: &Path) -> Result<Self, EngineError> {
        match fs::read_to_string(file) {
            Ok(text) => {
                let mut config = Self::parse(&text).map_err(|reason| EngineError::file(file, reason))?;
                let folder = std::path::absolute(file.with_file_name("")).unwrap_or_default();
                config
                    .clusters
                    .values_mut()
                    .flat_map(|cluster| &mut cluster.expect)
                    .chain(config.agents.values_mut())
                    .for_each(|site| *site = folder.join(&site));
                Ok(config)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound || file.symlink_metadata().is_err() => {
                Ok(Self::default())
            }
            Err(error) => Err(EngineError::file(file, error)),
        }
    }

    pub(crate) fn cluster(&self, name: &str) -> Result<&NamedCluster, String> {
        self.clusters.get(name).ok_or_else(|| match self.clusters.keys().cloned().collect::<Vec<String>>().join(", ") {
            none if none.is_empty() => format!("the configuration has no [cluster.{name}], nor any other cluster"),
            names => format!("the configuration has no [cluster.{name}]; it has {names}"),
        })
    }

    /// Clusters may overlap, so one name is one machine. But with other arguments for ssh or kubectl, such as a jump
    /// host or a context, it can be another.
    pub(crate) fn foreign_clusters(&self, name: Option<&str>) -> Vec<&str> {
        let Some(own) = name.and_then(|name| self.clusters.get(name)) else { return Vec::new() };
        let others = self.clusters.iter().filter(|(_, other)| self.route(other) != self.route(own));
        others.map(|(name, _)| name.as_str()).collect()
    }

    fn route<'a>(&'a self, cluster: &'a NamedCluster) -> [&'a [String]; 2] {
        [&cluster.ssh.as_ref().unwrap_or(&self.ssh).arguments, &cluster.k8s.as_ref().unwrap_or(&self.k8s).arguments]
    }

    fn parse(text: &str) -> Result<Self, String> {
        let config: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        if config.watch.max_size.as_ref().is_some_and(|size| size.value < Bytes::mib(1)) {
            return Err("[watch] needs a max_size of 1MiB or more".to_owned());
        }
        if config.watch.clear_after.as_ref().is_some_and(|time| !(1.0..=86_400.0).contains(&time.value.0)) {
            return Err("[watch] needs a clear_after from 1s to 24h".to_owned());
        }
        check_grading(config.grading).map(|()| config)
    }
}

pub(crate) fn check_grading(Grading { good, fair }: Grading) -> Result<(), String> {
    let is_valid = 0.0 < fair && fair <= good && good <= 1.0;
    is_valid
        .then_some(())
        .ok_or_else(|| format!("[grading] needs 0 < fair <= good <= 1, but fair is {fair} and good is {good}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_are_named() {
        let error = Config::parse("[history]\nkeep_run = 5\n").unwrap_err();
        assert!(error.contains("line 2") && error.contains("keep_runs"), "{error}");
        assert!(Config::parse("[grading]\ngood = 90\n").unwrap_err().contains("good is 90"));
        assert!(Config::parse("[history]\nkeep_runs = 0\n").is_err());
    }

    #[test]
    fn the_manuals_examples_are_valid() {
        let pages = [include_str!("../../../docs/history.md"), include_str!("../../../docs/launchers.md")].concat();
        let examples =
            pages.split("```toml\n").skip(1).map(|rest| Config::parse(rest.split("```").next().unwrap()).unwrap());
        assert_eq!(examples.map(|config| config.clusters.len()).sum::<usize>(), 2);
    }

    #[test]
    fn only_another_route_makes_a_cluster_foreign() {
        let text =
            "[cluster.all]\n[cluster.rack]\nvia = 'slurm'\n[cluster.cloud]\nk8s.arguments = ['--context=cloud']\n";
        assert_eq!(Config::parse(text).unwrap().foreign_clusters(Some("all")), ["cloud"]);
    }

    #[test]
    fn a_file_saved_on_windows_is_read() {
        assert_eq!(Config::parse("\u{feff}[grading]\r\ngood = 0.8\r\n").unwrap().grading.good, 0.8);
    }
}
