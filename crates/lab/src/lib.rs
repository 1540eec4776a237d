//! Test clusters on one machine: hosts in namespaces, and emulated guests with Soft-RoCE, all behind real sshd.
//!
//! A lab lives in its own network, mount and PID namespaces. It has no route out, changes nothing on the machine,
//! and ends with the process that started it. It needs root.

mod browser;
pub mod design;
mod fabric;
mod guests;
mod hosts;
pub mod jobs;
mod kubernetes;
mod mpi;
pub mod mutate;
pub mod passing_faults;
mod saved_node;
mod skip;
mod slurm;
mod turn;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

pub use browser::Browser;
pub use fabric::FatTree;
pub use kubernetes::IMAGE;
pub use mpi::{OPEN_MPI, mpich, mvapich, open_mpi_5};
pub use saved_node::write_gpu_node;
pub use skip::{NOT_RUN_FILE, or_skip};
use turn::Load;

pub struct Lab {
    holder: Child,
    background: Vec<Child>,
    folder: TempDir,
    control_groups: Option<kubernetes::ControlGroups>,
    _turn: File,
}

impl Lab {
    /// A head node and a switch. Node `nN` has the address 10.77.0.N, and is reached through the switch's port `pN`.
    fn empty(load: Load) -> Result<Self> {
        let turn = turn::take(load)?;
        let folder = tempfile::Builder::new()
            .prefix("railcheck-lab-")
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir()?;
        let mut holder = Command::new("unshare")
            .args([
                "--net",
                "--mount",
                "--pid",
                "--fork",
                "--mount-proc",
                "--kill-child",
                "sh",
                "-c",
                include_str!("head.sh"),
            ])
            .current_dir(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("running unshare")?;
        let mut line = String::new();
        BufReader::new(holder.stdout.take().context("no pipe")?).read_line(&mut line)?;
        if line != "ready\n" {
            bail!(
                "the lab needs root and its packages: {}",
                String::from_utf8_lossy(&holder.wait_with_output()?.stderr).trim()
            );
        }
        Ok(Self { holder, background: Vec::new(), folder, control_groups: None, _turn: turn })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A program on the head node, in the lab's folder.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let holder = self.holder.id();
        let mut command = Command::new("nsenter");
        command.args([format!("--target={holder}"), format!("--pid=/proc/{holder}/ns/pid_for_children")]);
        command.args(["--net", "--mount", "--wd", "--"]).arg(program);
        command.env("RAILCHECK_HOME", self.folder().join("state")).stdin(Stdio::null());
        command.env("SLURM_CONF", self.folder().join("slurm.conf")).env("KUBECONFIG", self.folder().join("kubeconfig"));
        command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
        // Open MPI 5 names a folder by its daemon's process id. The hosts share /tmp, and their ids often coincide.
        command.env("PRTE_MCA_prte_tmpdir_base", "/dev/shm");
        command.env("KUBECACHEDIR", self.folder().join("kubecache"));
        command.env("PATH", format!("{}/bin:{}", self.folder().display(), std::env::var("PATH").unwrap_or_default()));
        command
    }

    /// Runs a script on the head node, and returns its output.
    pub fn sh(&self, script: &str) -> Result<String> {
        output_of(self.command("sh").args(["-ec", script]))
    }

    /// Runs a script as root on a node.
    pub fn on(&self, node: &str, script: &str) -> Result<String> {
        output_of(self.command("ssh").args([&format!("root@{node}"), script]))
    }

    /// Starts a script on the head node, to run until the lab ends. Its output goes to `NAME.log`, and its id to `NAME.pid`.
    pub fn spawn(&mut self, name: &str, script: &str) -> Result<()> {
        let log = File::create(self.folder().join(format!("{name}.log")))?;
        let script = format!("echo $$ > {name}.pid; {script}");
        let child = self.command("sh").args(["-ec", &script]).stdout(log.try_clone()?).stderr(log).spawn()?;
        self.background.push(child);
        Ok(())
    }

    /// Limits node N to a rate such as "200mbit", in both directions.
    pub fn shape(&self, node: u8, rate: &str) -> Result<()> {
        let bucket = format!("root tbf rate {rate} burst 256k latency 20ms");
        self.sh(&format!("tc qdisc replace dev p{node} {bucket}; tc -n n{node} qdisc replace dev eth0 {bucket}"))
            .map(drop)
    }

    fn wait_for_ssh(&self, nodes: u8, limit: Duration) -> Result<()> {
        for node in (1..=nodes).map(|number| format!("n{number}")) {
            if !wait_until(limit, || self.on(&node, "true").is_ok()) {
                bail!("{node} did not come up: {}", fs::read_to_string(self.folder().join(format!("{node}.log")))?);
            }
        }
        Ok(())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // Closing this pipe ends the lab's first process, and the kernel then ends all the others.
        drop(self.holder.stdin.take());
        for child in &mut self.background {
            let _ = child.wait();
        }
        let _ = self.holder.wait();
    }
}

/// Whether the condition came true in time.
pub fn wait_until(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    true
}

/// The standard output of a command that has to succeed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("running {:?}", command.get_program()))?;
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success(), "{command:?} failed: {text}{}", String::from_utf8_lossy(&output.stderr));
    Ok(text)
}

/// Fetches what the labs otherwise fetch on first use, while their tests hold the whole machine.
pub fn download_all() -> Result<()> {
    for download in [guests::image, mpich, mvapich, open_mpi_5, jobs::pytorch, kubernetes::programs] {
        download()?;
    }
    Ok(())
}

/// The folder that these conda-forge packages are in. They are installed on first use.
pub fn conda_packages(name: &str, packages: &str) -> Result<PathBuf> {
    installed(name, "micromamba create -yq -c conda-forge -p", packages)
}

/// As `conda_packages`, from PyPI.
pub fn python_packages(name: &str, packages: &str) -> Result<PathBuf> {
    installed(name, "python3 -m pip install -q --no-deps --upgrade --target", packages)
}

/// The folder with the headers of HIP, HSA, RCCL and rocBLAS.
pub fn rocm_headers() -> Result<PathBuf> {
    let packages = "libamdhip64-dev libhsa-runtime-dev librccl-dev librocblas-dev";
    Ok(debian_13_packages("rocm-headers", packages)?.join("usr/include"))
}

/// As `conda_packages`, unpacked without what they depend on.
pub fn debian_13_packages(name: &str, packages: &str) -> Result<PathBuf> {
    installed(name, concat!("sh ", env!("CARGO_MANIFEST_DIR"), "/src/debian_13.sh"), packages)
}

fn installed(name: &str, installer: &str, packages: &str) -> Result<PathBuf> {
    turn::check_test_group(Load::Light);
    let folder = cache_folder()?.join(name);
    let lock = File::create(cache_folder()?.join(format!("{name}.lock")))?;
    lock.lock()?;
    let recipe = folder.join("recipe");
    if fs::read_to_string(&recipe).ok().as_deref() != Some(packages) {
        output_of(Command::new("env").args(installer.split(' ')).arg(&folder).args(packages.split(' ')))?;
        fs::write(recipe, packages)?;
    }
    Ok(folder)
}

/// For what is slow to make, and is kept between runs.
pub fn cache_folder() -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/lab");
    fs::create_dir_all(&folder)?;
    Ok(folder.canonicalize()?)
}
