//! The stock commands that show each finding, for a vendor who does not have railcheck.

use railcheck_model::{Evidence, Finding, Subject};

use crate::analysis::makes::Makes;
use crate::catalogue::{DEFAULT_REPRODUCTION, find};
use crate::rule::fill_with_subject;

/// The reader sets the variables, since only they know a healthy partner or the job's command.
const FURTHER: &str = "\
# RDMA bandwidth from host memory, and from a GPU's. Set adapter and server first, and start each command on the server
# without its name.
ib_write_bw -d \"$adapter\"[[{if=efa} -c SRD]] --report_gbits \"$server\"
ib_write_bw -d \"$adapter\"[[{if=efa} -c SRD]] --report_gbits [[{if=nvidia}--use_cuda||--use_rocm]]=0 \"$server\"
ib_read_bw -d \"$adapter\"[[{if=efa} -c SRD]] --report_gbits [[{if=nvidia}--use_cuda||--use_rocm]]=0 \"$server\"
[[{if=nvidia}
# For a profile of cuFile's calls, set \"nvtx\": true in cufile.json, and run the job under: nsys profile --trace=cuda,nvtx
]]
# What needs root, or must run outside a container. Look through the output for secrets before sending it.
sudo dmidecode
docker info; docker ps --quiet | xargs --no-run-if-empty docker container inspect
[[{if=nvidia}sudo /usr/local/cuda/gds/tools/gds_log_collection.py
sudo nvidia-bug-report.sh||sudo amd-smi static; sudo amd-smi metric; sudo amd-smi bad-pages]]";

pub fn reproduction(evidence: &Evidence, findings: &[Finding]) -> String {
    let makes = Makes::new(evidence);
    let fill = |template: &str, subject: &Subject| fill_with_subject(template, subject, makes.of(subject));
    let plain = |text: &str| text.replace(char::is_control, " ");
    let entry = |finding: &Finding| {
        let template = find(&finding.rule).map(|rule| rule.reproduce).filter(|template| !template.is_empty());
        let command = fill(template.unwrap_or(DEFAULT_REPRODUCTION), &finding.subject);
        let place = finding.subject.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        format!("# {}{}: {}\n{}\n\n", finding.rule, plain(&place), plain(&finding.observed), plain(&command))
    };
    findings.iter().map(entry).collect::<String>() + &fill(FURTHER, &Subject::default()) + "\n"
}
