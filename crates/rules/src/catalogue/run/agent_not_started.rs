use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "agent-not-started",
    title: "railcheck could not start there",
    explanation: "The node may be healthy, but railcheck could not log in or start its agent there, so nothing is \
        known of it. Each cause has its own next step.",
    remedies: &[NAME, KEY, HOST_KEY, ARCHITECTURE, FOLDER, SLURM, POD, LOGIN],
    source: "The launcher's own messages, and those of the start-up script.",
    kind: Kind::Gap,
    checks: "",
    caused_by: &[],
    reproduce: "",
    category: Category::Reach,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const NAME: Remedy = Remedy {
    when: "The name does not resolve",
    action: "Check the spelling of {node}[[, and `getent hosts {node}`]].",
};
const KEY: Remedy = Remedy {
    when: "The login is refused",
    action: "Make [[`ssh {node} true`||ssh]] work without a prompt: load a key with `ssh-add`, or copy one with \
        `ssh-copy-id[[ {node}]]`. Some sites admit only users with a job on the node.",
};
const HOST_KEY: Remedy = Remedy {
    when: "The host key is unknown or has changed",
    action: "[[Run `ssh {node} true`||Log in]] once and check the key that it shows.",
};
const ARCHITECTURE: Remedy = Remedy {
    when: "The node has another architecture",
    action: "Name a railcheck built for that architecture under `[agents]` in config.toml.",
};
const FOLDER: Remedy = Remedy {
    when: "The agent's folder is not writable, or forbids programs",
    action: "Choose a writable folder that allows programs with `--agent-dir`.",
};
const SLURM: Remedy = Remedy {
    when: "Slurm does not give the node",
    action: "See `scontrol show node {node}`. A node that is drained or outside the job can be tested with `--via ssh`.",
};
const POD: Remedy = Remedy {
    when: "There is no pod to run in",
    action: "See `kubectl get events` and `kubectl get nodes`. The pod must stay running, and its image must exist, \
        with `sh` and a writable /tmp.",
};
const LOGIN: Remedy = Remedy {
    when: "Anything else",
    action: "See what a plain command on {node} prints, as with `ssh {node} true`. It must reach a shell, and the \
        node or pod needs a GNU C library as new as the one that railcheck was built with.",
};

fn check(context: &Context, out: &mut Assessor) {
    for lost in &context.evidence.lost {
        let (remedy, expected) = match lost.loss.cause {
            LossCause::UnknownName => (&NAME, "a name that resolves"),
            LossCause::KeyRefused => (&KEY, "a login without a prompt"),
            LossCause::HostKey => (&HOST_KEY, "a host key that ssh knows"),
            LossCause::OtherArchitecture => (&ARCHITECTURE, "the system that this railcheck was built for"),
            LossCause::FolderNotWritable | LossCause::FolderNoExec => {
                (&FOLDER, "a folder that can hold and run the agent")
            }
            LossCause::SlurmRefused => (&SLURM, "a job step on the node"),
            LossCause::NoPod => (&POD, "a running pod on the node"),
            LossCause::DidNotStart | LossCause::Protocol => (&LOGIN, "a greeting from the agent"),
            LossCause::NoAnswer
            | LossCause::ConnectionRefused
            | LossCause::JobEnded
            | LossCause::Ended
            | LossCause::Silent => continue,
        };
        out.report(Verdict::Unknown, Subject::node(&lost.node), remedy)
            .observed(&lost.loss.detail)
            .expected(expected)
            .why("without its agent, nothing on the node can be checked or measured")
            .category(lost.category);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let fires = vec![("unknown gone", cluster(2).lose(LossCause::FolderNoExec).done())];
    Examples { fires, quiet: vec![cluster(2).lose(LossCause::NoAnswer).done()] }
}
