//! Replacing all that identifies a site in free text and in paths.

use std::sync::LazyLock;

use railcheck_collect::{REMOVED, pattern};
use regex::{Captures, Regex};

use super::addresses::{Addresses, without_dashed_addresses};
use super::known::Known;
use super::names::Names;
use super::vocabulary::{EXTENSIONS, is_common};

/// In each, what follows the first group is removed: programs, user ids, serial numbers, NVMe names and URLs.
static LABELLED: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        r"(\bpid=[^\s,]+, name=)[^,\n]+",
        r"(\bComm: |stuck for \d+s! |Killed process \d+ |[,:]task=)[^\s,]+",
        r"(?i)(\b(?:a?uid|job_?id)[=:_] ?)\d+",
        r"(?i)(\bserial(?: number| no\.?)? ?[:=] ?)\S+",
        r#"(\bnqn\.)[^\s",]+"#,
        r#"(\w://)[^\s"']+"#,
    ]
    .map(pattern)
});
/// A path that starts at the root or in a home, or has two slashes; one alone is more often "I/O" or "Gb/s".
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let rest = r#"[^\s"',;:()<>]"#;
    pattern(&format!(r#"(?m)(^|[\s"',;:(<>=\[])((?:[.~]{{0,2}}/|[\w.-]+/[\w.-]+/){rest}+)"#))
});
/// The kernel names these, not the site.
static KERNEL_PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^/(?:sys/(?:block|bus|class|devices|kernel|module)|proc/(?:driver|irq|self|sys))(?:/|$)")
});
static EXTENSION: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"\.(?:{EXTENSIONS})$")));
static HOST_LIST: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z][\w-]*(?:\[\d+(?:[,-]\d+)+\][\w-]*)+"));
static DOTTED_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b([A-Za-z][\w-]*)(?:\.[A-Za-z\d][A-Za-z\d-]*)*\.(?:[A-Za-z]{2,}|name\d+)\b"));
/// A file's name, or a setting of cufile.json.
static NOT_A_HOST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"^[\w-]+(?:\.[\w-]*\d[\w-]*)*\.(?:{EXTENSIONS})$|^(?:logging|profile|properties|execution|fs|denylist|miscellaneous)\.\w+$"
    ))
});

pub(super) struct Redactor {
    pub names: Names,
    pub addresses: Addresses,
}

impl Redactor {
    pub(super) fn new(known: &Known) -> Self {
        Self { names: Names::new(known), addresses: Addresses::default() }
    }

    pub(super) fn text(&mut self, text: &str) -> String {
        let mut text = text.to_owned();
        for labelled in LABELLED.iter() {
            text = labelled.replace_all(&text, format!("${{1}}{REMOVED}")).into_owned();
        }
        // A short name such as a1 could be a piece of an address, so addresses go first.
        let text = self.addresses.replace(&text);
        let text = self.names.replace_known(&text);
        let text = without_dashed_addresses(&text);
        let text = PATH.replace_all(&text, |found: &Captures| {
            let path = found[2].trim_end_matches(['.', ']']);
            format!("{}{}{}", &found[1], self.unknown_folders(path), &found[2][path.len()..])
        });
        let text = HOST_LIST.replace_all(&text, |found: &Captures| {
            if self.names.is_stand_in(&found[0]) { found[0].to_owned() } else { self.names.host_list(&found[0]) }
        });
        let text = DOTTED_NAME.replace_all(&text, |found: &Captures| {
            if NOT_A_HOST.is_match(&found[0]) {
                found[0].to_owned()
            } else if self.names.is_stand_in(&found[1]) {
                found[1].to_owned()
            } else {
                self.names.host(&found[1])
            }
        });
        text.into_owned()
    }

    /// For text that is one path, which may be relative or hold spaces.
    pub(super) fn path(&mut self, path: &str) -> String {
        if KERNEL_PATH.is_match(path) {
            return self.text(path);
        }
        let path = self.names.replace_known(path);
        self.unknown_folders(&path)
    }

    /// Keeps only the parts of a path that every site has.
    fn unknown_folders(&mut self, path: &str) -> String {
        let is_prefix_length = path.strip_prefix('/').is_some_and(|length| length.parse::<u8>().is_ok());
        if is_prefix_length || KERNEL_PATH.is_match(path) {
            return path.to_owned();
        }
        let mut parts = Vec::new();
        for part in path.split('/') {
            let (stem, extension) = part.split_at(EXTENSION.find(part).map_or(part.len(), |found| found.start()));
            if is_common(part) || self.names.is_stand_in(stem) {
                parts.push(part.to_owned());
            } else {
                parts.push(self.names.word(stem) + extension);
            }
        }
        parts.join("/")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor_of(nodes: &[&str]) -> Redactor {
        let mut known = Known::default();
        for node in nodes {
            known.add_node(node, None);
        }
        known.add_variable("SLURM_JOB_USER", "alice");
        known.add_variable("SLURM_JOB_PARTITION", "debug");
        known.add_variable("SLURM_SUBMIT_DIR", "/scratch/Moon Shot");
        Redactor::new(&known)
    }

    #[track_caller]
    fn check(nodes: &[&str], cases: &[(&str, &str)]) {
        let mut redactor = redactor_of(nodes);
        for (text, expected) in cases {
            assert_eq!(redactor.text(text), *expected, "{text}");
        }
    }

    #[test]
    fn a_node_has_one_stand_in_in_every_form() {
        check(
            &["gpu41.acme.example", "gpu42"],
            &[
                ("gpu41 GPU41 gpu41.acme.example gpu42.other.org", "node001 node001 node001 node002"),
                ("gpu[41-42] gpu4[1-2] gpu[41]", "node[001-002] node[001-002] node001"),
                (
                    "gpu41-ib0 nccl.gpu41.log rank_gpu41_0 gpu41ib0",
                    "node001-ib0 nccl.node001.log rank_node001_0 node001ib0",
                ),
                ("gpu410 gpu7, but GPU0", "node003 node004, but GPU0"),
                ("cpu[01-02] filer.corp.net", "node[005-006] node007"),
                ("gpu[1-99999999]", "<removed>"),
            ],
        );
    }

    #[test]
    fn a_short_name_spoils_no_device() {
        check(&["a1", "n1"], &[("n1,a1 nvme0n1 0000:a1:00.0 A100", "node002,node001 nvme0n1 0000:a1:00.0 A100")]);
        check(&["c1"], &[("b8-59-9f-c1-c2-03", "<removed>")]);
    }

    #[test]
    fn no_stand_in_is_a_real_name_or_serves_two_nodes() {
        let mut redactor = redactor_of(&["node001.east", "node001.west"]);
        assert_eq!(redactor.names.host("node001.east"), "host001");
        assert_eq!(redactor.names.host("node001.west"), "host002");
    }

    #[test]
    fn people_and_folders_go_and_what_every_site_has_stays() {
        check(
            &[],
            &[
                ("Alice alice_2 malice DEBUG", "name2 name2_2 malice DEBUG"),
                ("in /scratch/Moon Shot/run7/x.log.", "in /scratch/name1/name3/name4.log."),
                ("file=/home/bob/4711 or run7/a/b", "file=/home/name5/name6 or name3/name7/name8"),
                ("/usr/local/cuda-12.4/lib64/libnccl.so.2", "/usr/local/cuda-12.4/lib64/libnccl.so.2"),
                ("/sys/class/net/eth0/mtu /dev/nvme0n1p2 I/O", "/sys/class/net/eth0/mtu /dev/nvme0n1p2 I/O"),
                ("79, pid=7, name=fold.py, gone", "79, pid=7, name=<removed>, gone"),
                ("s3://bucket/key uid=1234", "s3://<removed> uid=<removed>"),
            ],
        );
    }

    #[test]
    fn addresses_keep_their_subnets_in_every_form() {
        check(
            &[],
            &[
                ("addr_172.20.3.43 172.20.4.1/24 192.0.2.9:80", "addr_240.0.0.43 240.0.1.1/24 240.1.0.9:80"),
                ("172.020.003.043 172.20.3.43.2049", "240.0.0.43 240.0.0.43.2049"),
                ("::ffff:172.20.3.9 0000:0000:0000:0000:0000:ffff:ac14:0309", "::ffff:240.0.0.9 ::ffff:240.0.0.9"),
                ("2001:db8:7:1::/64 gid_2001:db8:7:1::5:", "fd00:0:0:1::/64 gid_fd00:0:0:1::1:"),
                ("addr:2001:db8:8::5 fe80::ba59:9fff:fe01:203%ib0", "addr:fd00:0:0:2::1 fe80::2%ib0"),
                ("2001:db8:7/48 ip-172-20-3-43", "<removed>/48 ip-<removed>"),
                ("mac:b8:59:9f:01:02:03 B8-59-9F-01-02-03", "mac:xx:xx:xx:xx:xx:xx <removed>"),
                ("b859.9f01.0203 0xb8599f0300010203 enxb8599f010203", "<removed> 0xid1 enxid2"),
                ("80:00:02:08:fe:80:00:00:00:00:00:00:b8:59:9f:03:00:01:02:03", "<removed>"),
            ],
        );
    }

    #[test]
    fn what_only_resembles_an_address_stays() {
        for text in [
            "127.0.0.1 ::1 0.0.0.0 255.255.255.0 169.254.0.1",
            "mlx5_core 0000:3b:00.0: Xid (PCI:0000:3b:00): 79",
            "26-12-2026 12:30:05:123 2026-12-26T12:30:05.123",
            "28.39.1002 96.00.74.00.01 5.14.0-70.el9.x86_64",
            "std::bad_alloc at ffff8881a2b3c4d0 in cufio.cpp, logging.level",
        ] {
            check(&[], &[(text, text)]);
        }
    }
}
