//! GPUDirect Storage: gdscheck, cufile.json with its comments, and cufile.log.

use railcheck_model::{Gds, Sourced};

use super::{Format, Line, Reader, Role};
use crate::sink::Sink;
use crate::text::{excerpt, field, json_fields, pattern};

pub(super) const LOG: Format = Format::new::<CufileLog>("cufile-log", Role::Log, &[" cufio", "compatible mode"]);
pub(super) const GDSCHECK: Format = Format::new::<Gdscheck>(
    "gdscheck",
    Role::Block,
    &[
        "GDS release version",
        "DRIVER CONFIGURATION",
        "FILE CONFIGURATION",
        "properties.",
        ": Unsupported",
        ": Supported",
    ],
);
pub(super) const JSON: Format = Format::new::<CufileJson>(
    "cufile-json",
    Role::Block,
    &[
        "\"logging\"",
        "\"properties\"",
        "compat_mode\"",
        "CUFILE_ENV_PATH_JSON=<",
        "\"max_direct_io_size_kb",
        "\"nvtx\"",
    ],
);

pattern!(
    DRIVER = r"(?i)^(?:nvme|scsi|scaleflux|nvmesh|ddn|ibm|nfs|beegfs|weka|lustre|gpfs|scatefs|virtiofs|userspace rdma)[\w ]*$"
);
pattern!(
    CHECK_LINE = r"^(?:GDS release|nvidia_fs version|[A-Za-z ]*(?:CONFIGURATION|INFO|ENVIRONMENT):|--|[a-z_]+\.[\w.]+ ?:|GPU (?:index )?\d|Platform|IOMMU|Nvidia Driver Info|Cuda Driver|CUFILE_|WARN: |Found ACS|GPUDirect Storage not|cufile init|platform is)"
);

/// Changes what is known of the line's node.
fn update(line: &Line, sink: &mut Sink, change: impl FnOnce(&mut Gds, railcheck_model::Origin)) {
    let origin = sink.origin(line.number);
    if let Some(host) = sink.host(line.node, |_| false) {
        change(host.gds.get_or_insert_default(), origin);
    }
}

/// gdscheck and cufile.json name their settings nearly alike.
fn setting(name: &str, value: &str, line: &Line, sink: &mut Sink) {
    let flag = |origin| Some(Sourced { value: matches!(value, "true" | "1"), origin });
    match name {
        "allow_compat_mode" | "use_compat_mode" => update(line, sink, |gds, origin| gds.allow_compat = flag(origin)),
        "force_compat_mode" => update(line, sink, |gds, origin| gds.force_compat = flag(origin)),
        "nvtx" => update(line, sink, |gds, origin| gds.nvtx = flag(origin)),
        "use_pci_p2pdma" => update(line, sink, |gds, _| gds.p2pdma |= value == "true"),
        "level" => update(line, sink, |gds, origin| gds.log_level = Some(Sourced { value: excerpt(value), origin })),
        "dir" => update(line, sink, |gds, _| gds.log_folder = Some(value.to_owned())),
        _ => {}
    }
}

#[derive(Default)]
struct CufileLog {
    fell_back: bool,
}

impl Reader for CufileLog {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let is_log = line.text.contains("[pid=") || line.text.contains("cufio-");
        if is_log && !self.fell_back && line.text.contains("running in compatible mode") {
            self.fell_back = true;
            update(line, sink, |gds, origin| gds.fell_back = Some(origin));
        } else if let Some((_, message)) = line.text.split_once(" ERROR ").filter(|_| is_log) {
            sink.event(railcheck_model::EventKind::Failure, (line.node, None), line.number, message);
        }
        is_log
    }
}

#[derive(Default)]
struct Gdscheck;

impl Reader for Gdscheck {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let (name, value) = field(line.text).unwrap_or_default();
        if DRIVER.is_match(name) && (value.contains("upported") || value.contains("compat") || value.contains("nvfs")) {
            // Newer releases list the paths that work: p2pdma, nvfs, compat.
            let direct = ["Supported", "nvfs", "p2pdma", "dmabuf"].iter().any(|word| value.contains(word));
            update(line, sink, |gds, origin| {
                gds.drivers.insert(excerpt(name), direct);
                gds.drivers_origin.get_or_insert(origin);
            });
            return true;
        }
        if line.text.contains("does not have supported") || line.text.starts_with("GPUDirect Storage not supported") {
            update(line, sink, |gds, origin| {
                gds.platform_problem.get_or_insert(Sourced { value: excerpt(line.text), origin });
            });
        } else if let Some((_, name)) = name.rsplit_once('.') {
            setting(name, value, line, sink);
        }
        CHECK_LINE.is_match(line.text)
    }
}

#[derive(Default)]
struct CufileJson {
    /// Other programs' files have "logging" and "properties" too, so settings wait until a name shows whose this is.
    waiting: Vec<(String, String, usize)>,
    is_cufile: bool,
}

impl Reader for CufileJson {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        const MAX_WAITING: usize = 64;
        if !line.text.starts_with(['"', '{', '}', '/', '[', ']'])
            && !line.text.trim_end_matches(',').bytes().all(|byte| byte.is_ascii_digit())
        {
            return false;
        }
        // A comment starts at two slashes that are outside any string.
        let comment = line
            .text
            .match_indices("//")
            .map(|(at, _)| at)
            .find(|at| line.text[..*at].matches('"').count().is_multiple_of(2));
        self.is_cufile |=
            ["compat_mode", "nvtx", "_size_kb", "cufile", "CUFILE"].iter().any(|word| line.text.contains(word));
        let fields =
            json_fields(&line.text[..comment.unwrap_or(line.text.len())]).filter(|(_, value)| !value.is_empty());
        let room = if self.is_cufile { usize::MAX } else { MAX_WAITING.saturating_sub(self.waiting.len()) };
        self.waiting.extend(fields.take(room).map(|(name, value)| (name.to_owned(), value.to_owned(), line.number)));
        if self.is_cufile {
            for (name, value, number) in self.waiting.drain(..) {
                setting(&name, &value, &Line { number, ..*line }, sink);
            }
        }
        true
    }

    fn finish(&mut self, _: &mut Sink) -> bool {
        self.is_cufile
    }
}
