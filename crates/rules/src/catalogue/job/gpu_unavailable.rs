use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-unavailable",
    title: "the job has no usable GPU",
    explanation: "A process sees no GPU, or not the one that it asked for, or may not open it.",
    remedies: &[Remedy {
        when: "In a log",
        action: "Compare [[{if=nvidia}`nvidia-smi -L` and `CUDA_VISIBLE_DEVICES`||`amd-smi list`, `ROCR_VISIBLE_DEVICES` and `HIP_VISIBLE_DEVICES`]] inside the job with what it asks for.",
    }],
    kind: Kind::Job,
    ..OF_MESSAGES
};
