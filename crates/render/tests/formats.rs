//! Snapshots of one report in each format. `INSTA_UPDATE=always cargo test` rewrites them.
#![allow(clippy::unwrap_used)]

use railcheck_model::{Evidence, Grading, Report, Seconds};
use railcheck_parse::Parser;
use railcheck_render::Layout;

/// A narrow slot and the slow result that it causes, a slow node among its peers, and an error of a GPU.
const PASTE: &str = "\
root@n3:~# ibstat
CA 'mlx5_0'
\tCA type: MT4123
\tPort 1:
\t\tState: Active
\t\tPhysical state: LinkUp
\t\tRate: 200
\t\tLink layer: InfiniBand
root@n3:~# lspci -vv -s 3b:00.0
3b:00.0 Infiniband controller: Mellanox Technologies MT28908 Family [ConnectX-6]
\t\tLnkCap:\tPort #0, Speed 16GT/s, Width x16
\t\tLnkSta:\tSpeed 16GT/s (ok), Width x8 (downgraded)
root@n3:~# dmesg | tail -1
[  900.000000] NVRM: Xid (PCI:0000:17:00): 31, pid=70, MMU Fault
root@n3:~# ib_write_bw -a --report_gbits n1
                    RDMA_Write BW Test
 Dual-port       : OFF\t\tDevice         : mlx5_0
 Mtu             : 4096[B]
 Link type       : IB
 #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]
 1024       5000             40.10              40.00     4.882812
 65536      5000             108.10             108.00    0.205994
 1048576    5000             109.10             109.00    0.012994

from,to,Gb/s
n1,n2,195
n1,n3,108
n1,n4,196
n2,n3,109
n2,n4,194
n3,n4,108
";

fn report() -> Report {
    let mut parser = Parser::default();
    parser.read("paste.txt", PASTE.as_bytes()).unwrap();
    Report {
        id: "0123456789".to_owned(),
        command: "explain".to_owned(),
        target: "paste.txt".to_owned(),
        started: "2026-01-02T03:04:05Z".parse().unwrap(),
        elapsed: Seconds(0.25),
        ..Report::from(railcheck_rules::judge(&parser.finish(), Grading::default()))
    }
}

fn without_colour(text: &str) -> String {
    let mut parts = text.split('\u{1b}');
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |text, part| text + part.split_once('m').unwrap().1)
}

/// With a line for each block, and without the style sheet and the time in the local zone.
fn readable_html(page: &str) -> String {
    let mut page = page.to_owned();
    for (start, end) in [("<style", "</style>"), ("<time", "</time>")] {
        while let Some((head, rest)) = page.split_once(start) {
            page = format!("{head}{}", rest.split_once(end).unwrap().1);
        }
    }
    for tag in ["<h", "<p", "<tr", "<li", "<dt", "<svg", "<section", "<details"] {
        page = page.replace(tag, &format!("\n{tag}"));
    }
    page
}

#[test]
fn a_report_in_each_format() {
    let report = report();
    let text = |verbose| without_colour(&railcheck_render::report(&report, Layout { width: Some(100), verbose }));
    let formats = [
        ("text", text(false)),
        ("text-verbose", text(true)),
        ("json", serde_json::to_string_pretty(&report).unwrap()),
        ("html", readable_html(&railcheck_render::html::document(&report))),
        ("markdown", railcheck_render::markdown(&report)),
        ("csv", railcheck_render::csv(&report)),
        ("junit", railcheck_render::junit(&report, false)),
        ("prometheus", railcheck_render::prometheus(&report, &Evidence::default())),
        ("slurm", railcheck_render::slurm_line(&report)),
    ];
    for (name, printed) in formats {
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, printed);
        });
    }
}
