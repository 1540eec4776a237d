use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "nic-fault",
    title: "the adapter reported an error",
    explanation: "The adapter or its driver failed a valid request, with an error that is neither a lost packet nor a \
        refused access. The driver's own reports of a failed health check, a command that timed out or a \
        module that overheated count too.",
    remedies: &[LOG],
    source: "enum ibv_wc_status in rdma-core's verbs.h.",
    kind: Kind::Fault,
    checks: "",
    caused_by: &[],
    reproduce: stock::KERNEL_LOG,
    category: Category::Bandwidth,
    areas: &[Area::Network],
    check,
    #[cfg(test)]
    examples,
};

const LOG: Remedy = Remedy {
    when: "Always",
    action: "Read the driver's messages on {node} with `dmesg | grep -iE '[[{if=mellanox}mlx||bnxt|ionic|efa]]|infiniband'`, and compare the \
        firmware of {device} with that of a healthy node.",
};

fn check(context: &Context, out: &mut Assessor) {
    for (test, failure) in context.failures(Cause::DeviceError) {
        let (end, other) = test.failing_ends();
        out.report(Verdict::Bad, end, &LOG)
            .observed(&failure.detail)
            .expected("completion status 0")
            .why(format!("it came up in a test with {other}, whose adapter may be the cause instead"))
            .suspected()
            .seen_in(&test);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    failing(Cause::DeviceError, "bad? n0 mlx5_0")
}
