//! `railcheck watch`: keeping an agent on each node, and passing their samples to the `watch` crate.

mod agents;
mod fabric;
mod keeper;
mod probes;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use railcheck_collect::watch::uptime;
use railcheck_model::{Invocation, Request, Seconds, WatchView};
use railcheck_watch::{Millis, Output, Settings, Watch};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use super::Session;
use crate::{Engine, EngineError, Progress, Ticket};
use agents::Agents;
use keeper::Keeper;
use probes::Probes;

const CLEAR_AFTER: Seconds = Seconds(30.0);
/// `--for` counts from the launch if the agents start quickly. Otherwise it waits for them, up to a limit.
const QUICK_START: Duration = Duration::from_millis(2500);
const LONGEST_START: Duration = Duration::from_secs(60);

/// A watch that is under way.
#[derive(Clone)]
pub struct LiveWatch {
    watch: Arc<Mutex<Watch>>,
    /// The wall clock's time at the last boot, as it was when the watch began.
    booted: Millis,
}

impl LiveWatch {
    pub fn view(&self) -> WatchView {
        self.lock().view()
    }

    fn lock(&self) -> MutexGuard<'_, Watch> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Millis {
        self.booted + uptime()
    }
}

fn millis(time: Seconds) -> Millis {
    time.duration().as_millis() as Millis
}

impl Session<'_> {
    pub(super) async fn watch(
        &mut self,
        engine: &Engine,
        ticket: &Ticket,
        cancelled: impl Future<Output = ()>,
    ) -> Result<(), EngineError> {
        let (request, progress) = (self.request, self.progress);
        let mut cancelled = std::pin::pin!(cancelled);
        let (launcher, names) = tokio::select! {
            launched = self.launcher() => launched?,
            () = &mut cancelled => return Ok(()),
        };
        let mut base = self.evidence.clone();
        base.invocation = Invocation::of(&Request::Cluster(Box::new(request.clone())), None);
        let settings = Settings {
            id: ticket.id.clone(),
            interval: millis(request.watch.interval()),
            clear_after: millis(self.config.watch.clear_after.as_ref().map_or(CLEAR_AFTER, |time| time.value)),
            probes: request.watch.probe,
            sweeps: fabric::is_wanted(request, names.len()),
            base,
        };
        let now = Timestamp::now().as_millisecond();
        let live = LiveWatch { watch: Arc::new(Mutex::new(Watch::new(&names, settings, now))), booted: now - uptime() };
        let keeper = Keeper::start(engine, ticket, &live, progress);
        let (outputs, queue) = mpsc::unbounded_channel();
        let probes = Mutex::new(Probes::new(request, self.evidence.site.clone(), &names));
        let agents = Agents::new(&launcher, &live, &probes, ticket, request.watch.interval().duration());
        let mut following: FuturesUnordered<_> =
            names.iter().enumerate().map(|(place, name)| agents.follow(place, name)).collect();
        let mut skipped = Vec::new();
        let work = async {
            tokio::select! {
                () = cancelled => {}
                () = tick(&live, &probes, request.watch.duration, &outputs, progress) => {}
                () = fabric::sweep(request, names.len(), &live, &mut skipped) => {}
                // One ends only when the job that the agents run in has ended.
                _ = following.next() => live.lock().remark("the job that the agents ran in ended, and the watch with it".to_owned()),
            }
            let (output, evidence) = live.lock().finish(live.now());
            let _ = outputs.send(output);
            drop(outputs);
            agents.stop();
            while following.next().await.is_some() {}
            evidence
        };
        let (mut evidence, notes) = tokio::join!(work, keeper.run(queue));
        evidence.notes.extend(notes);
        evidence.skipped.extend(skipped);
        evidence.skipped.append(&mut probes::lock(&probes).skipped);
        self.evidence = evidence;
        Ok(())
    }
}

/// Returns when the time is up.
async fn tick(
    live: &LiveWatch,
    probes: &Mutex<Probes<'_>>,
    duration: Option<Seconds>,
    outputs: &mpsc::UnboundedSender<Output>,
    progress: crate::Reporter<'_>,
) {
    let mut ticks = interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (launched, mut started) = (Instant::now(), None);
    loop {
        ticks.tick().await;
        {
            let mut watch = live.lock();
            if watch.is_under_way() || launched.elapsed() > LONGEST_START {
                started.get_or_insert(if launched.elapsed() < QUICK_START { launched } else { Instant::now() });
                probes::lock(probes).update(&mut watch);
            }
            watch.set_date(crate::site::today());
            // The keeper lives as long as this does.
            let _ = outputs.send(watch.tick(live.now(), Timestamp::now()));
        }
        progress(Progress::Watching(live));
        // A tick may come a moment early.
        if started
            .zip(duration)
            .is_some_and(|(started, duration)| started.elapsed() + Duration::from_millis(100) >= duration.duration())
        {
            return;
        }
    }
}
