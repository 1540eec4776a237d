use std::collections::{BTreeMap, BTreeSet};

use crate::catalogue::prelude::*;

pub(crate) const RULE: Rule = Rule {
    id: "ranks-share-gpu",
    title: "two ranks use one GPU",
    explanation: "Each rank of a communicator needs a GPU of its own. It is not the network. In a running job it is suspected where a node has more ranks than GPUs that they see, though it has enough.",
    remedies: &[Remedy {
        when: "Always",
        action: "Choose each rank's GPU by its local rank, and start no more ranks than the node has GPUs.",
    }],
    kind: Kind::Job,
    check,
    ..OF_MESSAGES
};

const VARIABLES: [&str; 3] = ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

fn check(context: &Context, out: &mut Assessor) {
    let mut by_node: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    for rank in context.evidence.job.iter().flat_map(|job| job.ranks.values()) {
        let visible = rank.activity.as_ref().and_then(|activity| {
            // HIP's own variable counts only the GPUs that ROCR's has left, so with both set neither tells.
            let mut set = VARIABLES.iter().filter_map(|name| activity.variables.get(*name));
            set.next().filter(|first| set.all(|other| other == *first))
        });
        if let Some((node, visible)) = rank.node.as_ref().zip(visible) {
            by_node.entry(node).or_default().push(visible);
        }
    }
    for (node, lists) in by_node {
        let gpus: BTreeSet<&str> =
            lists.iter().flat_map(|list| list.split(',')).filter(|gpu| !gpu.is_empty()).collect();
        // Under --gpus-per-task each rank calls its one GPU 0.
        let may_be_confined = lists.iter().all(|list| *list == "0")
            && context.evidence.invocation.launcher_flags.iter().any(|flag| flag == "slurm");
        let installed = context.evidence.host(node).map_or(0, |host| host.gpus.len());
        if (1..lists.len()).contains(&gpus.len()) && installed >= lists.len() && !may_be_confined {
            out.report(Verdict::Fair, Subject::node(node), &RULE.remedies[0])
                .observed(format!("{} see {} between them", counted(lists.len(), "rank"), counted(gpus.len(), "GPU")))
                .expected("a GPU for each rank")
                .why("their list of visible devices hides the node's others")
                .suspected();
        }
    }
}
