use crate::analysis::job::Trouble;
use crate::catalogue::prelude::*;
use crate::catalogue::shared::ranks::{FAULTS_OF_A_NODE, NODE_FIRST, report_culprits};

pub(crate) const RULE: Rule = Rule {
    id: "rank-behind",
    title: "the other ranks wait for this one",
    explanation: "The waits of a job's ranks are followed, across process groups, to those that wait for nobody: \
        a rank that never entered a collective, never finished one that its peers did, or is silent while the others time \
        out. Dumps without a logged timeout, silence, and one sample of a live job only make it suspected. A rank that is \
        still working, and one answer of RAS, are fair.",
    remedies: &[OWN_CODE, DEVICE, SILENT, STOPPED, NODE_FIRST],
    source: "Flight Recorder dumps, PyTorch's watchdog, NCCL's RAS, or the ranks' processes.",
    kind: Kind::Job,
    checks: "the ranks' progress",
    caused_by: FAULTS_OF_A_NODE,
    reproduce: "",
    category: Category::Collective,
    areas: &[],
    check,
    #[cfg(test)]
    examples,
};

const OWN_CODE: Remedy = Remedy {
    when: "It is outside the library",
    action: "See what [[rank {rank}||it]] does between collectives: data loading, a checkpoint, or a branch that only it \
        takes. While it hangs, [[`py-spy dump --pid {pid}` on {node}||`railcheck job`]] shows its stack.",
};
const DEVICE: Remedy = Remedy {
    when: "It did not finish what its peers did",
    action: "Look for [[{if=nvidia}an Xid||an error of amdgpu]] or a link event at that time in the kernel log of [[{node}||its node]]; `railcheck check` there \
        reads it. If there is none, rerun with `[[{if=nvidia}CUDA||HIP]]_LAUNCH_BLOCKING=1` to find a kernel that faults or never ends.",
};
const SILENT: Remedy = Remedy {
    when: "It is silent",
    action: "Read the end of the log of [[rank {rank}||that rank]], and the kernel log of [[{node}||its node]]. If it hangs \
        again, `railcheck job` shows where it is.",
};
const STOPPED: Remedy = Remedy {
    when: "It is stopped",
    action: "Find out who stopped it; [[`kill -CONT {pid}` on {node}||SIGCONT]] lets it go on.",
};

fn check(context: &Context, out: &mut Assessor) {
    report_culprits(context, out, RankState::Behind, |trouble| match trouble {
        Trouble::OnDevice => &DEVICE,
        Trouble::Silent => &SILENT,
        Trouble::Stopped => &STOPPED,
        Trouble::InOwnCode | Trouble::Other => &OWN_CODE,
    });
    if let Some(health) =
        context.job.as_ref().filter(|case| case.culprits.is_empty()).and_then(|case| case.health.as_ref())
    {
        out.pass_with(Subject::default(), health);
    }
}

#[cfg(test)]
fn examples() -> Examples {
    let log = |ranks: &[u32]| ranks.iter().map(|rank| watchdog(*rank, 7, "ALLREDUCE")).collect::<String>();
    let ahead = log(&[1]) + &watchdog(0, 8, "ALLREDUCE") + &watchdog(2, 8, "ALLREDUCE");
    pastes([("bad?", &log(&[0, 1, 3])), ("bad", &ahead)], [&log(&[0, 1, 2, 3]), &log(&[7])])
}
