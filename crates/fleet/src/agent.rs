//! The agent: it obeys orders on standard input, and ends when that closes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use railcheck_bench::work::WorkerEvent;
use railcheck_bench::{Side, Stop, Test};
use railcheck_collect::Root;
use railcheck_model::{Cause, Failure};

use crate::protocol::{Envelope, MARK, ORPHAN_EXIT_STATUS, ORPHAN_TIMEOUT, Order, Reply, VERSION, Watched};
use crate::{log, repair, watching};

use crate::worker::{self, WorkerOutput};

#[derive(Clone)]
struct Pipe(Arc<Mutex<File>>);

impl Pipe {
    /// Takes standard output for the protocol, and sends whatever libraries print there to standard error.
    fn take() -> io::Result<Self> {
        let private = rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        Ok(Self(Arc::new(Mutex::new(private.into()))))
    }

    fn say(&self, line: &str) {
        if self.0.lock().unwrap_or_else(PoisonError::into_inner).write_all(format!("{MARK}{line}").as_bytes()).is_err()
        {
            watching::end(0);
        }
    }

    fn reply(&self, job: u64, body: Reply) {
        self.say(&Envelope { job, body }.line());
    }
}

/// Each job has a thread, so this loop stays free to answer pings and to end the process whatever a job is stuck in.
pub fn serve() -> io::Result<std::convert::Infallible> {
    let pipe = Pipe::take()?;
    // A server of many clients has a socket for each of their streams.
    crate::raise_file_limit();
    pipe.say(&format!("ready {VERSION}\n"));
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let mut tests: HashMap<u64, (Sender<Order>, Arc<Stop>)> = HashMap::new();
    loop {
        let Envelope { job, body } = match lines.recv_timeout(ORPHAN_TIMEOUT) {
            Ok(line) => serde_json::from_str(&line)?,
            Err(RecvTimeoutError::Disconnected) => watching::end(0),
            Err(RecvTimeoutError::Timeout) if watching::is_on() => continue,
            Err(RecvTimeoutError::Timeout) => watching::end(ORPHAN_EXIT_STATUS),
        };
        match body {
            Order::Ping => pipe.reply(job, Reply::Pong),
            Order::Log(filter) => start_log(&pipe, &filter),
            Order::Inventory(scope) => {
                spawn(&pipe, job, move |_| Reply::Host(Box::new(railcheck_collect::host(&Root::live(), &scope))))
            }
            Order::Traffic(window) => spawn(&pipe, job, move |_| {
                Reply::Traffic(
                    railcheck_collect::traffic(&Root::live(), window),
                    railcheck_collect::gpu_use(&Root::live()),
                )
            }),
            Order::Counters(adapters) => spawn(&pipe, job, move |_| {
                let read = |Watched { port, interfaces }: &Watched| {
                    let port = port.as_ref().map(|(device, number)| (device.as_str(), *number));
                    railcheck_collect::watched_counters(&Root::live(), port, interfaces)
                };
                Reply::Counters(adapters.iter().map(read).collect())
            }),
            Order::Snapshot(patterns) => spawn(&pipe, job, move |_| Reply::Snapshot(Root::live().snapshot(&patterns))),
            Order::SampleJob(query) => {
                spawn(&pipe, job, move |_| Reply::JobSample(railcheck_collect::job::sample(&query)))
            }
            Order::Watch(order) => watching::start(order),
            Order::Samples(confirmed) => spawn(&pipe, job, move |_| Reply::Samples(watching::samples_after(confirmed))),
            Order::Probe(plans) => watching::probe(plans),
            Order::Prepare(edits) => {
                spawn(&pipe, job, move |_| Reply::Prepared(repair::prepare(&edits, &Root::live())))
            }
            Order::Set(changes, way) => spawn(&pipe, job, move |_| Reply::Set(repair::set(&changes, way))),
            Order::Open(test) => {
                let ((sender, orders), stop) = (mpsc::channel(), Arc::<Stop>::default());
                tests.insert(job, (sender, stop.clone()));
                spawn(&pipe, job, move |pipe| run_test(pipe, job, *test, &orders, &stop));
            }
            Order::Work(assignment) => {
                let stop = Arc::<Stop>::default();
                tests.insert(job, (mpsc::channel().0, stop.clone()));
                spawn(&pipe, job, move |pipe| {
                    let output = worker::supervise(&assignment, &stop, |id| pipe.reply(job, Reply::Id(id)));
                    Reply::WorkerOutput(output.unwrap_or_else(|error| WorkerOutput {
                        events: vec![WorkerEvent::Lacking(error.to_string())],
                        log: String::new(),
                    }))
                });
            }
            Order::Stop => {
                if let Some((_, stop)) = tests.get(&job) {
                    stop.set();
                }
            }
            Order::Close => {
                if let Some((_, stop)) = tests.remove(&job) {
                    stop.set();
                }
            }
            Order::Connect(_) | Order::Run => drop(tests.get(&job).map(|(orders, _)| orders.send(body))),
        }
    }
}

fn start_log(pipe: &Pipe, filter: &str) {
    let pipe = pipe.clone();
    log::install(filter.parse().unwrap_or_default(), move |record| pipe.reply(0, Reply::Log(record)));
    log::introduce();
}

/// Runs `work` and sends its last reply. A panic costs only that job.
fn spawn(pipe: &Pipe, job: u64, work: impl FnOnce(&Pipe) -> Reply + Send + 'static) {
    let pipe = pipe.clone();
    thread::spawn(move || match catch_unwind(AssertUnwindSafe(|| work(&pipe))) {
        Ok(reply) => pipe.reply(job, reply),
        Err(_) => {
            pipe.reply(
                job,
                Reply::Failed(Failure::new(
                    Cause::Setup,
                    "the agent hit an internal error, which is a bug in railcheck",
                )),
            );
            pipe.reply(job, Reply::Closed);
        }
    });
}

/// Ends when the job is closed, which disconnects `orders`. By then the side's ports and queues are gone.
fn run_test(pipe: &Pipe, job: u64, test: Test, orders: &Receiver<Order>, stop: &Stop) -> Reply {
    let mut side: Box<dyn Side> = match railcheck_bench::open(test) {
        Ok(side) => side,
        Err(failure) => {
            pipe.reply(job, Reply::Failed(failure));
            return Reply::Closed;
        }
    };
    pipe.reply(job, Reply::Opened(side.address()));
    for order in orders {
        let result = match order {
            Order::Connect(peer) => side.connect(peer, stop).map(|()| Reply::Connected),
            _ => side.run(stop).map(Reply::Finished),
        };
        pipe.reply(job, result.unwrap_or_else(Reply::Failed));
    }
    Reply::Closed
}
