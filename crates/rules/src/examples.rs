//! Small clusters for the rules' examples.

use std::sync::Arc;

use railcheck_model::*;

pub(crate) struct Examples {
    /// The findings as `outline` writes them, and the evidence that must give them.
    pub fires: Vec<(&'static str, Evidence)>,
    pub quiet: Vec<Evidence>,
}

/// Such as "bad n2 mlx5_0 send; fair? n3". The question mark is for suspected.
pub(crate) fn outline(findings: &[Finding]) -> String {
    let line = |finding: &Finding| {
        let Subject { node, device, peer, direction, .. } = finding.subject.clone();
        let doubt = if finding.certainty == Certainty::Suspected { "?" } else { "" };
        let parts = [Some(format!("{}{doubt}", finding.verdict)), node, device, peer, direction.map(|d| d.to_string())];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    findings.iter().map(line).collect::<Vec<_>>().join("; ")
}

pub(crate) struct Cluster(Evidence);

pub(crate) fn port(device: &str) -> Port {
    Port {
        device: device.into(),
        number: 1,
        state: Some(PortState::Active),
        layer: Some(LinkLayer::InfiniBand),
        rate: "HDR".parse().ok(),
        lid: Some(7),
        manager_lid: Some(1),
        model: Some("MT4123".into()),
        ..Port::default()
    }
}

/// Nodes n0, n1 and so on, each with one HDR adapter in a gen 4 x16 slot.
pub(crate) fn cluster(nodes: usize) -> Cluster {
    let link = "gen4x16".parse().ok();
    let device =
        |address: &str, kind| PciDevice { address: address.into(), kind, link, capable: link, ..PciDevice::default() };
    let host = |number| Host {
        node: Some(format!("n{number}")),
        ports: vec![Port { pci_address: Some("0000:3b:00.0".into()), ..port("mlx5_0") }],
        pci: vec![
            PciDevice { parent: Some("0000:3a:00.0".into()), ..device("0000:3b:00.0", PciKind::Network) },
            device("0000:3a:00.0", PciKind::Bridge),
        ],
        memlock: Some(Memlock::default()),
        ..Host::default()
    };
    let member = |number| Endpoint { node: format!("n{number}"), device: Some("mlx5_0".into()), port: Some(1) };
    let rail = Rail {
        protocol: Protocol::Rdma,
        name: "mlx5_0".into(),
        members: (0..nodes).map(member).collect(),
        guessed: false,
        fallback: false,
    };
    let hosts = (0..nodes).map(host).collect();
    Cluster(Evidence {
        categories: vec![Category::Configuration],
        hosts,
        rails: vec![rail],
        ..Evidence::new(Purpose::Check)
    })
}

impl Cluster {
    pub(crate) fn done(self) -> Evidence {
        self.0
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Evidence)) -> Self {
        change(&mut self.0);
        self
    }

    pub(crate) fn host(self, node: usize, change: impl FnOnce(&mut Host)) -> Self {
        self.with(|evidence| change(&mut evidence.hosts[node]))
    }

    pub(crate) fn each_host(self, change: impl Fn(&mut Host)) -> Self {
        self.with(|evidence| evidence.hosts.iter_mut().for_each(change))
    }

    pub(crate) fn pcie(self, node: usize, link: &str) -> Self {
        self.host(node, |host| host.pci[0].link = link.parse().ok())
    }

    pub(crate) fn link(self, rate: &str) -> Self {
        self.with(|evidence| evidence.stated.link = rate.parse().ok())
    }

    /// Makes the rail TCP on a virtual eth0.
    pub(crate) fn tcp(self) -> Self {
        let interface = Interface { name: "eth0".into(), up: true, mtu: Some(1500), ..Interface::default() };
        self.each_host(|host| (host.ports, host.interfaces) = (vec![], vec![interface.clone()])).with(|evidence| {
            evidence.rails[0].protocol = Protocol::Tcp;
            evidence.rails[0]
                .members
                .iter_mut()
                .for_each(|member| (member.device, member.port) = (Some("eth0".into()), None));
        })
    }

    /// Tests every pair in both directions.
    pub(crate) fn test(self, kind: LinkTest, outcome: impl Fn(usize, usize) -> Outcome) -> Self {
        let Rail { protocol, members, .. } = self.0.rails[0].clone();
        let conditions = Conditions { round: 1, ..Conditions::of_link(kind, protocol, None) };
        let recorder = Recorder::new(kind.into(), conditions, Source::Live, Some(Default::default()));
        let pairs = (0..members.len()).flat_map(|from| (0..members.len()).map(move |to| (from, to)));
        let flow = |(from, to): (usize, usize)| {
            recorder.flow(members[from].clone().into(), members[to].clone().into(), Bytes::kib(64), outcome(from, to))
        };
        let flows = pairs.filter(|(from, to)| from != to || members.len() == 1).map(flow);
        self.ask(kind).with(|evidence| evidence.observations.extend(flows))
    }

    /// Makes it a run of `diagnose` that includes this test.
    pub(crate) fn ask(self, kind: LinkTest) -> Self {
        self.with(|evidence| evidence.merge(Evidence { categories: vec![kind.category()], ..Evidence::default() }))
            .with(|evidence| evidence.purpose = Purpose::Diagnose)
    }

    pub(crate) fn keep(self, is_kept: impl Fn(OnPath) -> bool) -> Self {
        self.with(|evidence| evidence.observations.retain(|test| OnPath::of(test).is_none_or(&is_kept)))
    }

    fn each_test(self, change: impl FnMut(&mut Observation)) -> Self {
        self.with(|evidence| evidence.observations.iter_mut().for_each(change))
    }

    pub(crate) fn size(self, size: Bytes) -> Self {
        self.each_test(|test| test.size = Some(size))
    }

    /// The node had no core for this share of each test in which it sent.
    pub(crate) fn starve(self, node: &str, wait: f32) -> Self {
        self.each_test(|test| {
            if test.subject.nodes()[0] == node {
                test.details.get_or_insert_default().cpu_wait = Some(wait);
            }
        })
    }

    pub(crate) fn read(self, kind: LinkTest, reading: impl Fn(usize, usize) -> Reading) -> Self {
        self.test(kind, |from, to| Outcome::Measured(reading(from, to)))
    }

    /// Bandwidth, in Gb/s.
    pub(crate) fn measure(self, gbit: impl Fn(usize, usize) -> f64) -> Self {
        self.read(LinkTest::Bandwidth, |from, to| Reading {
            rate: Some(BitRate::gbit(gbit(from, to))),
            ..Reading::default()
        })
    }

    pub(crate) fn fail(self, kind: LinkTest, cause: Cause, fails: impl Fn(usize, usize) -> bool) -> Self {
        self.test(kind, |from, to| {
            if fails(from, to) {
                Outcome::Failed(Failure::new(cause, "planted"))
            } else {
                Outcome::Measured(Reading::default())
            }
        })
    }

    /// The tests so far had their buffers in GPUs.
    pub(crate) fn in_gpus(self) -> Self {
        self.each_test(|test| Arc::make_mut(&mut test.conditions).memory = Memory::Gpu)
    }

    /// An all-reduce on all nodes and then on each pair, with its bus bandwidth in Gb/s: 0 hangs, and None is healthy.
    pub(crate) fn collective(self, gbit: impl Fn(&[usize]) -> Option<f64>) -> Self {
        self.collective_of(1, gbit)
    }

    pub(crate) fn collective_of(mut self, ranks_per_node: u32, gbit: impl Fn(&[usize]) -> Option<f64>) -> Self {
        let count = self.0.hosts.len();
        let step = CollectiveStep { operation: Collective::AllReduce, size: Bytes::gib(1) };
        let pairs = (0..count).flat_map(|a| (a + 1..count).map(move |b| vec![a, b]));
        for (group, launch) in std::iter::once((0..count).collect()).chain(pairs).zip(1..) {
            let ranks = group.len() as u32 * ranks_per_node;
            let nodes = Arc::new(group.iter().map(|node| format!("n{node}")).collect());
            let recorder = CollectiveRecorder {
                nodes,
                job: JobLayout { ranks: Some(ranks), ..JobLayout::default() },
                launch,
                time: None,
            };
            let gbit = gbit(&group).unwrap_or(192.0);
            let seconds = Seconds(step.size.0 as f64 * 8e-9 * step.operation.bus_factor(ranks) / gbit);
            let timing = Timing { stage: step, bytes: step.size, seconds, cpu_wait: None, starved_rank: None };
            let hang = (Some(step), Failure::new(Cause::Hung, "planted"));
            self.0.observations.extend(if gbit > 0.0 {
                recorder.record(&[timing], None)
            } else {
                recorder.record(&[], Some(hang))
            });
        }
        self.0.purpose = Purpose::Test(TestKind::Collective);
        self.with(|evidence| evidence.categories = vec![Category::Collective])
    }

    /// The tests so far ran beside others.
    pub(crate) fn crowded(self) -> Self {
        self.each_test(|test| Arc::make_mut(&mut test.conditions).competing = 3)
    }

    /// Adds mlx5_1, with the same results as so far.
    pub(crate) fn second_rail(mut self) -> Self {
        let moved = |end: &Endpoint| Endpoint { device: Some("mlx5_1".into()), ..end.clone() };
        let rail = self.0.rails[0].clone();
        self.0.rails.push(Rail { members: rail.members.iter().map(moved).collect(), ..rail });
        let copy = |test: OnPath| Observation {
            subject: Target::Path(moved(test.from).into(), moved(test.to).into()),
            ..test.observation.clone()
        };
        let copies: Vec<Observation> = self.0.observations.paths().map(copy).collect();
        self.0.observations.extend(copies);
        self.each_host(|host| host.ports.push(port("mlx5_1")))
    }

    /// The tests so far were retests, with the nodes' other rails idle.
    pub(crate) fn rail_alone(self) -> Self {
        self.each_test(|test| Arc::make_mut(&mut test.conditions).other_rails_idle = true)
    }

    /// A counter of n0 rose during the tests.
    /// Three minutes around a ring. `share` is a flow's share of 196 Gb/s, by its ends and the second.
    pub(crate) fn soak(self, share: impl Fn([usize; 2], u32) -> f32) -> Self {
        let members = self.0.rails[0].members.clone();
        let mut soak = Soak::new(Category::Bandwidth, Seconds(180.0), members.len());
        while soak.seconds_left() > 0 {
            let spell = |from: usize| {
                let to = (from + 1 + soak.turns as usize % (members.len() - 1)) % members.len();
                Spell {
                    ends: vec![members[from].clone(), members[to].clone()],
                    start: jiff::Timestamp::from_second(soak.seconds.into()).unwrap(),
                    figures: (soak.seconds..soak.seconds + 15)
                        .map(|second| 196e9 * share([from, to], second))
                        .collect(),
                    ..Spell::default()
                }
            };
            soak.add_turn(&(0..members.len()).map(spell).collect::<Vec<_>>(), 15);
        }
        self.measure(|from, to| 196.0 * f64::from(share([from, to], 0)))
            .with(|evidence| evidence.soak = Some(Box::new(soak)))
    }

    pub(crate) fn grown(mut self, counter: &str, by: u64) -> Self {
        let adapter = self.0.rails[0].members[0].clone();
        self.0.counter_growth.push(CounterGrowth {
            adapter,
            counters: [(counter.into(), by)].into(),
            window: Seconds(9.0),
        });
        self
    }

    pub(crate) fn lose(self, cause: LossCause) -> Self {
        self.with(|evidence| {
            evidence.lost.push(LostNode {
                node: "gone".into(),
                loss: Loss::new(cause, "planted"),
                category: Category::Reach,
            })
        })
    }
}

/// The examples of a rule that reports one cause of failure.
pub(crate) fn failing(cause: Cause, outline: &'static str) -> Examples {
    let fires = vec![(outline, cluster(2).fail(LinkTest::Bandwidth, cause, |from, _| from == 0).done())];
    Examples { fires, quiet: vec![cluster(2).fail(LinkTest::Bandwidth, Cause::NodeLost, |_, _| true).done()] }
}

/// Transfers on n0, by its devices d0, d1 and so on.
pub(crate) fn moved(metric: Metric, gigabytes: &[f64], route: Route) -> Evidence {
    let one = |(number, rate): (usize, &f64)| {
        let reading = NodeReading {
            metric,
            test: metric.to_string(),
            device: format!("d{number}"),
            bytes: Bytes::gib(1),
            rate: BitRate::gbit(rate * 8.0),
            intact: true,
            route: route.clone(),
            ..NodeReading::default()
        };
        reading.observation("n0", None)
    };
    let observations: Vec<Observation> = gigabytes.iter().enumerate().map(one).collect();
    let category = observations[0].category();
    let kind = TestKind::ALL.iter().find(|kind| kind.category() == category).unwrap();
    Evidence { categories: vec![category], observations: observations.into(), ..Evidence::new(Purpose::Test(*kind)) }
}

/// A device and its port, and those of the far end.
pub(crate) type Cable = (String, usize, String, usize);

/// As `iblinkinfo -l` prints them.
pub(crate) fn links(cables: &[Cable]) -> String {
    let id = |name: &str| {
        if name == "spine" { 99 } else { name.bytes().fold(0, |sum, byte| (sum * 31 + usize::from(byte)) % 9973) + 100 }
    };
    let line = |(near, port, far, far_port): &Cable| {
        let (a, b) = (id(near), id(far));
        format!(
            "0x{a} \"{near}\" {a} {port}[  ] ==( 4X 25.78125 Gbps Active/  LinkUp)==> 0x{b} {b} {far_port}[  ] \"{far}\" ( )\n"
        )
    };
    cables.iter().map(line).collect()
}

/// Three leaves, each with one adapter of n0 to n3, and two cables to one spine.
pub(crate) fn fat_tree(change: impl FnOnce(&mut Vec<Cable>)) -> String {
    let cable = |(leaf, port): (usize, usize)| match port {
        ..=4 => (format!("n{} mlx5_{leaf}", port - 1), 1, format!("leaf{leaf}"), port),
        _ => (format!("leaf{leaf}"), port, "spine".to_owned(), 2 * leaf + port - 4),
    };
    let mut cables = (0..18).map(|index| cable((index / 6, index % 6 + 1))).collect();
    change(&mut cables);
    links(&cables)
}

/// The evidence in a pasted text.
pub(crate) fn pasted(text: &str) -> Evidence {
    let mut parser = railcheck_parse::Parser::default();
    parser.read("paste", text.as_bytes()).unwrap();
    parser.finish()
}

/// Examples that are all pasted texts.
pub(crate) fn pastes<const F: usize, const Q: usize>(fires: [(&'static str, &str); F], quiet: [&str; Q]) -> Examples {
    Examples { fires: fires.map(|(outline, text)| (outline, pasted(text))).into(), quiet: quiet.map(pasted).into() }
}

/// osu_latency with a time that is the same at six sizes.
pub(crate) fn osu_latency(micros: f64) -> String {
    let rows: String = (0..6).map(|power| format!("{} {micros:.2}\n", 1 << power)).collect();
    format!("# OSU MPI Latency Test v7.0\n# Size Latency (us)\n{rows}")
}

/// osu_bw with a rate in MB/s that is the same at four large sizes.
pub(crate) fn osu_bandwidth(megabytes: u32) -> String {
    let rows: String = (19..23).map(|power| format!("{} {megabytes}.00\n", 1 << power)).collect();
    format!("# OSU MPI Bandwidth Test v7.0\n# Size Bandwidth (MB/s)\n{rows}")
}

/// Its matrix of copies between GPUs, in GB/s.
pub(crate) fn nvbandwidth(model: &str, gpus: usize, rate: fn(usize, usize) -> f64) -> String {
    let each = |part: &dyn Fn(usize) -> String| (0..gpus).map(part).collect::<String>();
    let cell = |from, to| if from == to { " N/A".to_owned() } else { format!(" {:.2}", rate(from, to)) };
    each(&|gpu| format!("Device {gpu}: NVIDIA {model} (00000000:1{gpu}:00)\n"))
        + "memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)\n"
        + &each(&|gpu| format!(" {gpu}"))
        + &each(&|from| format!("\n{from}{}", each(&|to| cell(from, to))))
}

/// A paste with `--link`.
pub(crate) fn on_link(rate: &str, text: &str) -> Evidence {
    Cluster(pasted(text)).link(rate).done()
}

pub(crate) fn compared(reference: &str, subject: &str) -> Evidence {
    let side = |text| Compared { name: "run".into(), runs: vec![pasted(text)] };
    Evidence { compared: Some(Box::new([side(reference), side(subject)])), ..Evidence::new(Purpose::Compare) }
}

/// Two audits of n0 and n1, between which n1 changes. Only it has a second port, `b`, and a GPU.
pub(crate) fn audited_again(change: impl FnOnce(&mut Host)) -> Evidence {
    let gpu = PciDevice { address: "0000:3c:00.0".into(), kind: PciKind::Gpu, ..PciDevice::default() };
    let audit = || {
        let other_card = Port { model: Some("other".into()), ..port("b") };
        cluster(2).with(|evidence| evidence.areas = [Area::Network, Area::Gpu].into()).host(1, |host| {
            host.ports.push(other_card);
            host.pci.push(gpu.clone());
        })
    };
    let side = |cluster: Cluster| Compared { name: "run".into(), runs: vec![cluster.done()] };
    Evidence {
        compared: Some(Box::new([side(audit()), side(audit().host(1, change))])),
        ..Evidence::new(Purpose::Compare)
    }
}

/// One node that is faulty after `fault`, and harmless after `harmless`.
pub(crate) fn node_examples(
    outline: &'static str,
    fault: impl FnOnce(&mut Host),
    harmless: impl FnOnce(&mut Host),
) -> Examples {
    Examples {
        fires: vec![(outline, cluster(1).host(0, fault).done())],
        quiet: vec![cluster(1).host(0, harmless).done()],
    }
}

/// Gives the host a GPU named g0.
pub(crate) fn gpu(host: &mut Host) -> &mut Gpu {
    host.gpus.push_mut(Gpu { id: format!("g{}", host.gpus.len()), model: Some("NVIDIA H100".into()), ..Gpu::default() })
}

/// One node with eight healthy MI300X, g0 to g7, before the change.
pub(crate) fn amd_board(change: impl FnOnce(&mut Vec<Gpu>)) -> Evidence {
    let xgmi = Xgmi { links: Some([7, 0]), lanes: Some(16), lane_gbit: Some(32), ..Xgmi::default() };
    let model = Some("AMD Instinct MI300X".to_owned());
    let gpu = Gpu { vendor: GpuVendor::Amd, model, xgmi, ..Gpu::default() };
    let mut gpus = (0..8).map(|number| Gpu { id: format!("g{number}"), ..gpu.clone() }).collect();
    change(&mut gpus);
    cluster(1).host(0, |host| host.gpus = gpus).done()
}

/// Puts the host's port on RoCE over eth0, for GPUDirect Storage.
pub(crate) fn tuning(host: &mut Host) -> &mut Tuning {
    host.gds = Some(Gds { module_loaded: Some(true), ..Gds::default() });
    (host.ports[0].layer, host.ports[0].interface) = (Some(LinkLayer::Ethernet), Some("eth0".into()));
    host.interfaces.push_mut(Interface { name: "eth0".into(), ..Interface::default() }).tuning.insert(Tuning::default())
}

pub(crate) fn alarm(source: AlarmSource, critical: bool) -> impl Fn(&mut Host) {
    move |host| host.system.alarms.push(Alarm { source, device: "d".into(), text: "planted".into(), critical })
}

/// An MPI job with one rank on each of n0 and n1. They have 16 cores, of which 0 to 7 are near mlx5_0.
pub(crate) fn job(change: impl FnOnce(&mut MpiJob)) -> Evidence {
    let rank = |rank| MpiRank { rank, node: Some(format!("n{rank}")), cpus: Some("0".into()), time: None };
    let node = |number| MpiNode {
        node: format!("n{number}"),
        cpus: Some("0-15".into()),
        adapters: [("mlx5_0".into(), Some("0-7".into()))].into(),
        sent: [(Wire::Rdma, Bytes(0))].into(),
        sending_time: None,
    };
    let mut job = MpiJob {
        rank_count: Some(2),
        ranks: vec![rank(0), rank(1)],
        nodes: vec![node(0), node(1)],
        ..MpiJob::default()
    };
    change(&mut job);
    Evidence { mpi: Some(Box::new(job)), ..Evidence::new(Purpose::Profile) }
}

/// The seconds of a command as it is, and with UCX_TLS=tcp.
pub(crate) fn trial(before: &[f64], after: &[f64]) -> Evidence {
    let run = |wall: &f64| Evidence {
        command: Some(CommandRun { exit: Some(0), wall: Seconds(*wall), ..CommandRun::default() }),
        ..Evidence::default()
    };
    let arm = |variant, times: &[f64]| Arm { variant, suggested: false, runs: times.iter().map(run).collect() };
    let arms = vec![arm(Variant::default(), before), arm("UCX_TLS=tcp".parse().unwrap(), after)];
    Evidence { trial: Some(Trial { figure: Figure::Time, arms }), ..Evidence::new(Purpose::Trial) }
}

/// The line of PyTorch's watchdog, in the default group.
pub(crate) fn watchdog(rank: u32, sequence: u64, operation: &str) -> String {
    format!(
        "[rank{rank}]:[E102 03:04:05.6 ProcessGroupNCCL.cpp:1] [Rank {rank}] Watchdog caught collective operation timeout: \
         WorkNCCL(SeqNum={sequence}, OpType={operation}, NumelIn=8, NumelOut=8, Timeout(ms)=9) ran for 9 milliseconds before timing out.\n"
    )
}

/// Rank N runs on nN, and waits for this share of the time.
pub(crate) fn running_job(waiting: &[f64]) -> Evidence {
    let rank = |(share, number): (&f64, u32)| {
        let activity = Activity { waiting: Some(*share), cpu: 1.0, ..Activity::default() };
        (number, Rank { node: Some(format!("n{number}")), activity: Some(activity), ..Rank::default() })
    };
    let live =
        LiveJob { jobs: waiting.first().map(|_| "train.py".to_owned()).into_iter().collect(), ..LiveJob::default() };
    let job = JobRanks { ranks: waiting.iter().zip(0..).map(rank).collect(), live: Some(live), ..JobRanks::default() };
    Evidence { job: Some(job.into()), ..Evidence::new(Purpose::Job) }
}
