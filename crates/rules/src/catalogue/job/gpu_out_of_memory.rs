use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "gpu-out-of-memory",
    title: "a GPU is out of memory",
    explanation: "An allocation on a GPU failed, in the program or in its communication library. It is not the network.",
    remedies: &[Remedy {
        when: "In a log",
        action: "Look for other processes with [[{if=nvidia}`nvidia-smi`||`amd-smi process`]], and leave room for the library: it allocates after the model does.",
    }],
    kind: Kind::Job,
    ..OF_MESSAGES
};
