//! Completing a request from the configuration and the surrounding job, and refusing options that do not go together.
//!
//! The limits of a single value are part of its flag's definition, and have been checked by now.

use std::collections::HashSet;

use railcheck_fleet::launcher::Slurm;
use railcheck_model::*;
use railcheck_options::flags::*;
use railcheck_options::{Flag, OptionError};

use super::settings::PARALLEL;
use crate::{Config, NamedCluster};

const MAX_BUFFERS: Bytes = Bytes::gib(2);
/// Queue pairs or streams of one node at one time. Each stream is a thread.
const MAX_CONNECTIONS: usize = 4096;
const LONGEST_PROBED_INTERVAL: Seconds = Seconds(5.0);

fn refuse(flag: &'static Flag, message: String) -> Result<(), OptionError> {
    Err(OptionError::new(flag, message))
}

/// What is already set stays, so a stored request can be completed again.
pub(crate) fn complete(mut request: ClusterRequest, config: &Config) -> Result<ClusterRequest, OptionError> {
    let cluster = match &request.cluster {
        Some(name) => config.cluster(name).map_err(|message| OptionError::new(&CLUSTER, message))?,
        None => &NamedCluster::default(),
    };
    let asked_via = request.via;
    request.via = request.via.or(request.job.slurm_job.map(|_| Via::Slurm));
    request.via = request.via.or((request.pods != Default::default()).then_some(Via::Kubernetes)).or(cluster.via);
    // A watch can't take nodes from the jobs that it is there to watch.
    if request.command == ClusterCommand::Watch && request.via == Some(Via::Slurm) && Slurm::job_nodes().is_none() {
        if asked_via.is_some() && request.watch.since.is_none() {
            refuse(
                &VIA,
                format!("outside a job, {VIA} slurm would take the nodes from the jobs to be watched; use {VIA} ssh"),
            )?;
        }
        request.via = Some(Via::Ssh);
    }
    request.expect = request.expect.or(cluster.expect.clone());
    request.hardware.link = request.hardware.link.or(cluster.link.as_ref().map(|link| link.value));
    request.agent_dir = request.agent_dir.or(cluster.agent_dir.clone()).or(config.agent_dir.clone());
    if request.tests().contains(&TestKind::Collective) {
        request.work.library_path = request.work.library_path.or(cluster.libraries.get(&request.work.library).cloned());
    }
    if request.command == ClusterCommand::Test(TestKind::Storage) {
        let path = request.work.path.or(cluster.storage_path.clone()).map_or_else(std::env::current_dir, Ok);
        request.work.path = Some(path.map_err(|error| OptionError::new(&PATH, format!("{PATH}: {error}")))?);
    }
    if request.via == Some(Via::Kubernetes) {
        cluster.k8s.as_ref().unwrap_or(&config.k8s).fill(&mut request.pods);
    }
    take_clients_and_servers(&mut request)?;
    if request.command == ClusterCommand::Job {
        validate_job(&request)?;
    }
    if request.nodes.is_empty() && request.job.slurm_job.is_none() {
        let of_job = || Slurm::job_nodes().filter(|_| request.via == Some(Via::Slurm));
        request.nodes = of_job().or(cluster.nodes.as_ref().map(|list| list.value.0.clone())).unwrap_or_default();
    }
    validate_traffic(&request)?;
    validate_protocol(&request.test)?;
    validate_work(&request)?;
    validate_launcher(&request)?;
    validate_watch(&request)?;
    validate_soak(&request)?;
    if request.test.gdr
        && request.command == ClusterCommand::Test(TestKind::Latency)
        && request.test.operation == Operation::Write
    {
        request.test.operation = Operation::Send;
    }
    Ok(request)
}

fn validate_job(request: &ClusterRequest) -> Result<(), OptionError> {
    if request.via == Some(Via::Slurm) && request.job.slurm_job.is_none() && Slurm::job_nodes().is_none() {
        refuse(&JOB_ID, format!("name the running job with {JOB_ID}, or reach its nodes with {VIA} ssh"))
    } else if request.pods.image.is_some() {
        refuse(&IMAGE, format!("a new pod can't see the job's processes; name its pods with {SELECTOR}"))
    } else if request.job.pid.is_some() && request.nodes.len() > 1 {
        refuse(&PID, format!("{PID} names a process of one node; for several nodes use {MATCH}"))
    } else {
        Ok(())
    }
}

fn validate_watch(request: &ClusterRequest) -> Result<(), OptionError> {
    if request.command != ClusterCommand::Watch {
        Ok(())
    } else if !request.watch.probe && request.test != TestOptions::default() {
        refuse(&PROBE, format!("the options for probes need {PROBE}"))
    } else if request.watch.probe && request.nodes.len() < 2 && request.pods.selector.is_none() {
        refuse(&PROBE, format!("{PROBE} sends packets between nodes, so it needs two or more in {NODES}"))
    } else if request.watch.probe && request.watch.interval() > LONGEST_PROBED_INTERVAL {
        refuse(&PROBE, format!("{PROBE} tells loss by several samples in a row, so {WATCH_INTERVAL} can be 5s at most"))
    } else {
        Ok(())
    }
}

fn validate_soak(request: &ClusterRequest) -> Result<(), OptionError> {
    let is_of_links = matches!(request.command, ClusterCommand::Diagnose | ClusterCommand::Test(TestKind::Bandwidth));
    if request.test.soak.is_none() || !is_of_links {
        Ok(())
    } else if !request.tests().contains(&TestKind::Bandwidth) {
        refuse(&SOAK, format!("{SOAK} follows the bandwidth stage, which {UP_TO} leaves out"))
    } else if request.test.model == Some(Model::ManyToMany) {
        refuse(
            &SOAK,
            format!("{SOAK} changes the partners, so it can't keep to {CLIENTS} and {SERVERS}; use {DURATION}"),
        )
    } else if request.test.budget.is_some() {
        refuse(&SOAK, format!("{SOAK} takes the time that it is given, so it can't be used with {BUDGET}"))
    } else if request.nodes.len() < 2 && request.pods.selector.is_none() {
        refuse(&SOAK, format!("{SOAK} loads the links between nodes, so it needs two or more in {NODES}"))
    } else {
        Ok(())
    }
}

fn take_clients_and_servers(request: &mut ClusterRequest) -> Result<(), OptionError> {
    let TestOptions { model, clients, servers, .. } = &mut request.test;
    if clients.is_empty() && servers.is_empty() && *model != Some(Model::ManyToMany) {
        return Ok(());
    }
    if *model.get_or_insert(Model::ManyToMany) != Model::ManyToMany {
        return refuse(&MODEL, format!("{MODEL} mton, {CLIENTS} and {SERVERS} must be used together"));
    }
    for (flag, nodes, verb) in [(&CLIENTS, &*clients, "send"), (&SERVERS, &*servers, "receive")] {
        if nodes.is_empty() {
            return refuse(flag, format!("MtoN needs the nodes that {verb}: name them in {flag}"));
        }
    }
    let mut seen = HashSet::new();
    let ends: Vec<String> = clients.iter().chain(&*servers).filter(|node| seen.insert(*node)).cloned().collect();
    if let [only] = &ends[..] {
        return refuse(&CLIENTS, format!("{only} can't send to itself; name another node in {CLIENTS} or {SERVERS}"));
    }
    let listed: HashSet<&String> = request.nodes.iter().collect();
    let unlisted = hostlist::fold(ends.iter().filter(|node| !listed.is_empty() && !listed.contains(node)));
    if !unlisted.is_empty() {
        return refuse(&NODES, format!("{CLIENTS} and {SERVERS} name {unlisted}, which {NODES} does not"));
    }
    request.nodes = ends;
    Ok(())
}

fn validate_traffic(request: &ClusterRequest) -> Result<(), OptionError> {
    let options = &request.test;
    let parallel = options.parallel.unwrap_or(PARALLEL);
    let buffers = options.size.map(|size| size.0.saturating_mul(parallel.into()));
    let partners = options.clients.len().max(options.servers.len());
    let measures_bandwidth =
        matches!(request.command, ClusterCommand::Diagnose | ClusterCommand::Test(TestKind::Bandwidth));
    if buffers.is_some_and(|bytes| !(1..=MAX_BUFFERS.0).contains(&bytes)) {
        let flag = if options.sweep_from.is_some() { &SWEEP } else { &SIZE };
        refuse(flag, format!("{flag} must be at least 1 byte, and at most {MAX_BUFFERS} divided by {QP}"))
    } else if options.sweep_from.is_some_and(|first| first.0 == 0 || Some(first) >= options.size) {
        refuse(&SWEEP, format!("{SWEEP} must go from a smaller size to a larger one, and start at 1 byte or more"))
    } else if options.bidirectional && !measures_bandwidth {
        refuse(&BIDIRECTIONAL, format!("{BIDIRECTIONAL} works only with `diagnose` and `test bandwidth`"))
    } else if options.bidirectional && partners > 0 {
        let message = format!("clients send one way; for both ways, name each node in {CLIENTS} and in {SERVERS}");
        refuse(&BIDIRECTIONAL, message)
    } else if partners * parallel as usize > MAX_CONNECTIONS {
        let message = format!(
            "the limit is {MAX_CONNECTIONS} connections per node, not {partners} peers times {parallel}; lower {QP}"
        );
        refuse(&QP, message)
    } else {
        Ok(())
    }
}

fn validate_protocol(options: &TestOptions) -> Result<(), OptionError> {
    let Some(protocol) = options.protocol else { return Ok(()) };
    let needs_rdma = |flag: &'static Flag| {
        refuse(flag, format!("{flag} needs RDMA, so it can't be used with {PROTOCOL} {protocol}"))
    };
    if options.gdr && !protocol.reaches_gpu_memory() {
        needs_rdma(&GDR)
    } else if protocol.uses_verbs() {
        Ok(())
    } else if !options.devices.is_empty() && protocol.uses_interfaces() {
        refuse(&DEVICE, format!("{DEVICE} names RDMA devices; with {PROTOCOL} {protocol}, use {INTERFACE}"))
    } else if !options.devices.is_empty() {
        needs_rdma(&DEVICE)
    } else if options.gid_index.is_some() {
        needs_rdma(&GID_INDEX)
    } else if options.partition_key.is_some() {
        needs_rdma(&PKEY)
    } else if options.operation != Operation::Write {
        needs_rdma(&RDMA_OP)
    } else {
        Ok(())
    }
}

fn validate_work(request: &ClusterRequest) -> Result<(), OptionError> {
    let work = &request.work;
    let on_mpi = work.library == Library::Mpi;
    let sums = work.operations.is_empty() || work.operations.iter().any(|operation| operation.reduces());
    let largest = if on_mpi { Bytes::gib(1) } else { Bytes::gib(64) };
    if work.max_size.is_some_and(|size| !(Bytes::kib(1)..=largest).contains(&size)) {
        let flag = match request.command {
            ClusterCommand::Test(TestKind::Gpu) => &COPY_SIZE,
            ClusterCommand::Test(TestKind::Storage) => &FILE_SIZE,
            _ => &MAX_SIZE,
        };
        refuse(flag, format!("{flag} must be from 1 KiB to {largest}"))
    } else if on_mpi && sums && matches!(work.data_type, DataType::Float16 | DataType::Bfloat16) {
        let data_type = work.data_type;
        refuse(
            &TYPE,
            format!("MPI can't sum {data_type}; choose another {TYPE}, or an {COLLECTIVE_OP} that does not reduce"),
        )
    } else if on_mpi && work.gpus.is_some() {
        refuse(&GPUS, format!("{LIBRARY} mpi runs in host memory; use {RANKS_PER_NODE} instead of {GPUS}"))
    } else {
        Ok(())
    }
}

fn validate_launcher(request: &ClusterRequest) -> Result<(), OptionError> {
    if request.mpi.launcher == Some(MpiLauncher::Srun) && request.via != Some(Via::Slurm) {
        return refuse(&MPI_LAUNCHER, format!("{MPI_LAUNCHER} srun needs {VIA} slurm"));
    }
    if request.via == Some(Via::Kubernetes) {
        return Ok(());
    }
    if request.pods != Pods::default() {
        return refuse(&VIA, format!("{SELECTOR}, {IMAGE} and {NAMESPACE} need {VIA} k8s"));
    }
    if !request.nodes.is_empty() || request.job.slurm_job.is_some() {
        return Ok(());
    }
    if request.via == Some(Via::Slurm) {
        return refuse(&NODES, format!("outside a Slurm job, {VIA} slurm needs {NODES}"));
    }
    match &request.cluster {
        Some(name) => refuse(&CLUSTER, format!("the cluster '{name}' has no `nodes`; add them, or give {NODES}")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use railcheck_options::Command;

    use super::*;

    /// Each of the words is a flag's name, with "=" before its value.
    fn refusal(kind: TestKind, words: &str) -> OptionError {
        let command = Command::Test(kind);
        let mut draft = command.draft().unwrap();
        for word in words.split(' ') {
            let (name, value) = word.split_once('=').unwrap_or((word, ""));
            command.flags().find(|flag| flag.name == name).unwrap().apply(&mut draft, value).unwrap();
        }
        complete(draft.cluster, &Config::default()).unwrap_err()
    }

    #[test]
    fn a_refusal_carries_the_flag_to_change() {
        let cases = [
            (TestKind::Bandwidth, "cluster=absent", &CLUSTER),
            (TestKind::Bandwidth, "clients=a", &SERVERS),
            (TestKind::Bandwidth, "model=screen clients=a servers=b", &MODEL),
            (TestKind::Bandwidth, "clients=a servers=a", &CLIENTS),
            (TestKind::Bandwidth, "clients=a servers=b nodes=a", &NODES),
            (TestKind::Bandwidth, "clients=c[1-17] servers=s qp=256", &QP),
            (TestKind::Bandwidth, "clients=a servers=b bidirectional", &BIDIRECTIONAL),
            (TestKind::Bandwidth, "size=1GiB", &SIZE),
            (TestKind::Bandwidth, "sweep=1..1GiB", &SWEEP),
            (TestKind::Bandwidth, "sweep=64..8", &SWEEP),
            (TestKind::Bandwidth, "protocol=tcp gdr", &GDR),
            (TestKind::Bandwidth, "protocol=tcp op=read", &RDMA_OP),
            (TestKind::Bandwidth, "protocol=tcp pkey=0x8001", &PKEY),
            (TestKind::Bandwidth, "via=ssh selector=app", &VIA),
            (TestKind::Latency, "bidirectional", &BIDIRECTIONAL),
            (TestKind::Mpi, "mpi-launcher=srun", &MPI_LAUNCHER),
            (TestKind::Collective, "max-size=1", &MAX_SIZE),
            (TestKind::Collective, "library=mpi gpus=2", &GPUS),
            (TestKind::Collective, "library=mpi type=float16", &TYPE),
            (TestKind::Gpu, "size=1", &COPY_SIZE),
            (TestKind::Storage, "size=1", &FILE_SIZE),
        ];
        for (kind, words, flag) in cases {
            let error = refusal(kind, words);
            assert!(error.flag == flag, "{words}: {} in place of {flag}: {error}", error.flag);
        }
    }
}
