//! A run's main settings in words, with the defaults filled in.

use railcheck_model::*;

use super::plan::plan;

/// Such as "screen, 2 s per measurement, 4 streams".
pub(crate) fn settings(request: &ClusterRequest, evidence: &Evidence) -> Option<String> {
    let (options, mut parts) = (&request.test, Vec::new());
    let plan = plan(request, evidence.hosts.len().max(request.nodes.len()).max(1), 1, options.budget);
    if let Some(step) = plan.steps.iter().rfind(|step| step.test.link_test().is_some()) {
        parts.push(step.model.to_string());
        parts.extend((step.test != TestKind::Reach).then(|| format!("{} per measurement", step.duration)));
        parts.extend(options.sweep_from.zip(options.size).map(|(first, last)| format!("{first} to {last}")));
    }
    if let Some(test) = evidence.observations.links_of(Metric::Bandwidth).next() {
        let noun = if test.is_over(Protocol::Rdma) { "queue pair" } else { "stream" };
        parts.extend(test.conditions.parallel.map(|count| counted(count as usize, noun)));
    }
    if request.command == ClusterCommand::Test(TestKind::Collective) {
        parts.push(request.work.library.to_string());
        parts.extend(request.work.operations.iter().map(ToString::to_string));
    }
    if request.command == ClusterCommand::Check {
        parts.extend(request.scope.areas.iter().map(ToString::to_string));
    }
    parts.extend(options.bidirectional.then(|| "both ways".to_owned()));
    parts.extend(options.gdr.then(|| "GPUDirect".to_owned()));
    parts.extend(options.soak.map(|time| format!("a soak of {}", span_text(time))));
    (!parts.is_empty()).then(|| parts.join(", "))
}
