//! `watch`: its flags for the past and for other programs, and what it shows while it runs.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use jiff::Timestamp;
use railcheck_engine::{Engine, LiveWatch, Progress, Run, Ticket};
use railcheck_model::{Request, WatchView};
use railcheck_options::Command;
use tokio::sync::Notify;

use crate::live::LiveView;
use crate::notify::Notifier;
use crate::options::Options;
use crate::output::{Format, OutputFlags};
use crate::run::{is_stored, run_and_report, store_and_print};
use crate::signals::stop_requested;
use crate::terminal::tell;

const LIVE_FLAGS: [&str; 5] = ["for", "interval", "probe", "metrics", "notify"];

#[derive(Args)]
pub(crate) struct WatchFlags {
    /// Serve /metrics for Prometheus at this address, such as 127.0.0.1:9642
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// Run this shell command when an incident opens, worsens or closes, with its JSON as input
    #[arg(long, value_name = "COMMAND")]
    notify: Option<String>,
    /// Contact no node, and report what was stored from this time on: 02:30, '2026-12-26 02:30', or 2h for that long ago
    #[arg(long, value_name = "TIME", conflicts_with_all = LIVE_FLAGS, help_heading = "The past")]
    since: Option<String>,
    /// The end of that time [default: now]
    #[arg(long, value_name = "TIME", requires = "since", help_heading = "The past")]
    until: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(flags: WatchFlags, output: &OutputFlags) -> Result<u8> {
    let engine = Engine::from_environment()?;
    let mut request = flags.options.draft(Command::Watch)?.cluster;
    if let Some(since) = &flags.since {
        let span = railcheck_options::time_span(since, flags.until.as_deref(), Timestamp::now())
            .map_err(|reason| anyhow!(reason))?;
        [request.watch.since, request.watch.until] = span.map(Some);
        return run_and_report(&engine, Request::Cluster(Box::new(request)), output);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let notifier = flags.notify.map(Notifier::start);
    let request = Request::Cluster(Box::new(request));
    let run = runtime.block_on(watch(&engine, request, flags.metrics.as_deref(), notifier.as_ref(), output));
    let status = run.and_then(|run| store_and_print(&engine, &run, output));
    notifier.into_iter().for_each(Notifier::finish);
    status
}

async fn watch(
    engine: &Engine,
    request: Request,
    metrics: Option<&str>,
    notifier: Option<&Notifier>,
    output: &OutputFlags,
) -> Result<Run> {
    let signal = stop_requested()?;
    let current: Arc<OnceLock<LiveWatch>> = Arc::default();
    if let Some(address) = metrics {
        let address = serve_metrics(address, current.clone()).await?;
        if !output.quiet {
            tell("metrics", &format!("http://{address}/metrics"));
        }
    }
    let quit = Arc::new(Notify::new());
    let screen = Mutex::new(None::<LiveView>);
    let screen = || screen.lock().unwrap_or_else(PoisonError::into_inner);
    let say = |kind: &str, text: &str| match &*screen() {
        Some(view) => view.show_message(text),
        None => tell(kind, text),
    };
    let progress = |progress: Progress| {
        match progress {
            Progress::Watching(live) if current.set(live.clone()).is_ok() => {
                let has_screen = output.format == Format::Text && !output.quiet;
                *screen() = has_screen.then(|| LiveView::open(live.clone(), quit.clone())).flatten();
                if screen().is_none() && !output.quiet {
                    tell("watching", &starting_line(&live.view()));
                }
            }
            Progress::Incident(notice) => {
                notifier.inspect(|notifier| notifier.send(notice));
                if screen().is_none() && !output.quiet {
                    tell(notice.event.name(), &railcheck_render::incident_line(&notice.incident));
                }
            }
            Progress::Warning(text) => say("warning", text),
            _ => {}
        }
        notifier.iter().flat_map(|notifier| notifier.failures()).for_each(|text| say("warning", &text));
    };
    let stop = async {
        tokio::select! {
            () = signal => {}
            () = quit.notified() => {}
        }
    };
    let ticket = Ticket { is_stored: is_stored(output), ..Ticket::new() };
    Ok(engine.run(request, &ticket, &progress, stop).await?)
}

fn starting_line(view: &WatchView) -> String {
    format!(
        "{}; Ctrl-C ends it with a report",
        railcheck_model::hostlist::fold(view.nodes.iter().map(|node| &node.name))
    )
}

async fn serve_metrics(address: &str, current: Arc<OnceLock<LiveWatch>>) -> Result<SocketAddr> {
    let listener = tokio::net::TcpListener::bind(address).await;
    let listener = listener
        .with_context(|| format!("--metrics {address} (it takes an address and a port, such as 127.0.0.1:9642)"))?;
    let address = listener.local_addr()?;
    tokio::spawn(railcheck_web::serve_metrics(listener, move || current.get().map(LiveWatch::view)));
    Ok(address)
}
