//! `railcheck fabric`: a survey from this machine, held against an earlier one. Nothing is cleared or set.

mod survey;
mod tools;

use railcheck_model::*;
use railcheck_store::{Filter, History, StoreError};

use crate::{Engine, EngineError, Progress, Reporter};
pub(crate) use survey::Survey;

const INTERVAL: Seconds = Seconds(10.0);

pub(crate) async fn gather(
    engine: &Engine,
    request: &FabricRequest,
    progress: Reporter<'_>,
    cancelled: impl Future<Output = ()>,
) -> Result<Evidence, EngineError> {
    if let Some(file) = &request.name_map {
        std::fs::File::open(file).map_err(|error| EngineError::file(file, error))?;
    }
    let named =
        request.against.as_deref().filter(|name| *name != "none").map(|name| reading_of(engine, name)).transpose()?;
    let (mut evidence, interval) = (
        Evidence { categories: vec![Category::Fabric], ..Evidence::new(railcheck_model::Purpose::Fabric) },
        request.interval.unwrap_or(INTERVAL),
    );
    let mut cancelled = std::pin::pin!(cancelled);
    progress(Progress::Stage("fabric: discovering"));
    let started = tokio::select! {
        started = Survey::start(request) => started,
        () = &mut cancelled => return Ok(Evidence { interrupted: Some(Category::Fabric), ..evidence }),
    };
    let mut survey = match started {
        Ok(survey) => survey,
        Err(detail) => {
            return Ok(Evidence {
                obstacles: vec![Obstacle {
                    node: None,
                    device: None,
                    category: Category::Fabric,
                    is_lack: true,
                    lacks_gpu: false,
                    detail,
                }],
                ..evidence
            });
        }
    };
    if survey.has_sample() {
        progress(Progress::Stage(&format!("fabric: watching the counters for {interval}")));
        tokio::select! {
            _ = futures_util::future::join(survey.read_firmware(), tokio::time::sleep(interval.duration())) => {}
            () = cancelled => evidence.interrupted = Some(Category::Fabric),
        }
    }
    let earlier = if request.against.is_some() { Ok(named) } else { last_reading(engine, &survey.fabric) };
    let earlier = earlier.unwrap_or_else(|error| {
        evidence.skipped.push(Skipped::new("changes since the last run", error.to_string()));
        None
    });
    survey.fabric.earlier = earlier.map(Box::new);
    survey.finish(&mut evidence).await;
    Ok(evidence)
}

/// What to call the run, and its devices and cables.
type Baseline = (String, Fabric);

fn reading_of(engine: &Engine, name: &str) -> Result<Baseline, EngineError> {
    let id = engine.with_history(|history| history.resolve(name))?;
    let baseline = engine.with_history(|history| baseline_of(history, &id))?;
    baseline.ok_or_else(|| EngineError::Request(format!("run {id} read no fabric")))
}

fn baseline_of(history: &History, id: &str) -> Result<Option<Baseline>, StoreError> {
    let Some(fabric) = history.evidence(id)?.fabric else { return Ok(None) };
    Ok(Some((format!("run {id}"), as_baseline(fabric.devices))))
}

pub(crate) fn as_baseline(mut devices: Vec<FabricDevice>) -> Fabric {
    for port in devices.iter_mut().flat_map(|device| device.ports.values_mut()) {
        port.counters = Default::default();
        port.counters_before = Default::default();
    }
    Fabric { devices, ..Fabric::default() }
}

/// The newest run that read the same fabric, however many other runs came after it.
fn last_reading(engine: &Engine, fabric: &Fabric) -> Result<Option<Baseline>, EngineError> {
    if !engine.home.history_file.exists() {
        return Ok(None);
    }
    let places = fabric.places();
    let shares_a_switch = |earlier: &Fabric| {
        let mut switches = earlier.devices.iter().filter(|device| device.is_switch);
        switches.any(|switch| switch.guid.is_some_and(|guid| places.contains_key(&guid)))
    };
    let is_loss = |finding: &Finding| finding.rule == "cable-lost" && finding.verdict == Verdict::Bad;
    engine.with_history(|history| {
        let fabric_runs = Filter { commands: &["fabric"], ..Filter::default() };
        for run in history.search(&fabric_runs, 0, u32::MAX)?.0 {
            // Or a second run would take the loss for the normal state.
            if run.verdict == Verdict::Bad && history.report(&run.id)?.judgement.findings.iter().any(is_loss) {
                continue;
            }
            if let Some(baseline) = baseline_of(history, &run.id)?.filter(|(_, earlier)| shares_a_switch(earlier)) {
                return Ok(Some(baseline));
            }
        }
        Ok(None)
    })
}
