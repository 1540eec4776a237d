use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "application-error",
    title: "the program made an error",
    explanation: "It called its library wrongly, or one of its GPU kernels faulted. That is seldom the hardware, unless it happens on one node only.",
    remedies: &[Remedy {
        when: "In a log",
        action: "Find the call with `[[{if=nvidia}CUDA||HIP]]_LAUNCH_BLOCKING=1` or a debugger.",
    }],
    kind: Kind::Job,
    ..OF_MESSAGES
};
