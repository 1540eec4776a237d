use crate::analysis::counters::FAILED_WORK;
use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "rdma-errors",
    title: "RDMA requests have failed",
    explanation: "The adapter has ended requests in error, beyond those that were merely flushed when a job stopped. A \
        killed job causes some, so up to 100 get a note, and more are suspected. Resends that succeeded get \
        a note.",
    remedies: &[REMEDY],
    source: "mlx5's hw_counters: req_cqe_error, resp_cqe_error and their flush counts; and those of bnxt_re and ionic that mean the same.",
    kind: Kind::Fault,
    checks: "RDMA error counters",
    caused_by: &[&link::link_errors::RULE, &link::link_flapping::RULE],
    reproduce: stock::COUNTERS,
    category: Category::Configuration,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const REMEDY: Remedy = Remedy {
    when: "Always",
    action: "Compare `rdma statistic show[[ link {device}]]` on {node} before and after a job. If the errors \
        grow, explain that job's log.",
};

fn check(context: &Context, out: &mut Assessor) {
    for counters in context.counters() {
        let count = |name: &str| counters.values.get(name).copied().unwrap_or(0);
        let real =
            |side: &str| count(&format!("{side}_cqe_error")).saturating_sub(count(&format!("{side}_cqe_flush_error")));
        let failed = real("req").saturating_add(real("resp")).max(count("req_transport_retries_exceeded"));
        let limit =
            context.site_value(counters.host, |group| group.counter_limits.get(FAILED_WORK).copied()).unwrap_or(100);
        if failed <= limit
            && ["req_cqe_error", "req_transport_retries_exceeded"]
                .iter()
                .any(|name| counters.values.contains_key(*name))
        {
            out.pass(counters.subject.clone());
        }
        if failed > limit {
            let drains = context.drains_over(counters.host, FAILED_WORK);
            out.report(if drains { Verdict::Bad } else { Verdict::Fair }, counters.subject.clone(), &REMEDY)
                .observed(format!("{failed} completions in error{}", counters.span()))
                .expected(format!("{limit} at most"))
                .figures(failed, limit)
                .why("each one broke a connection of some job")
                .shown_if(drains)
                .origin(counters.origin);
        } else if !counters.is_growth()
            && (failed > 0 || count("local_ack_timeout_err") > 0 || count("packet_seq_err") > 0)
        {
            out.note("some RDMA requests were resent or failed since boot, as happens when jobs are killed; only growth matters");
        }
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let errors = |flushed| {
        move |host: &mut Host| {
            host.ports[0].counters = [("req_cqe_error".into(), 900), ("req_cqe_flush_error".into(), flushed)].into()
        }
    };
    node_examples("fair? n0 mlx5_0", errors(0), errors(890))
}
