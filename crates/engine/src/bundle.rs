//! One archive for a vendor's ticket, and reading it back. It is a gzipped tar whose first file is the evidence.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use railcheck_model::{Evidence, Judgement, Purpose, Report, Verdict, hostlist};
use serde::{Deserialize, Serialize};

use crate::scrub::Scrubber;
use crate::{Engine, EngineError, Run};

const FOLDER: &str = "railcheck-bundle";
pub(crate) const EVIDENCE: &str = "evidence.json";
/// An audit has the first, which every release reads. A measurement has the second.
const FORMATS: [u32; 2] = [1, 2];
const MAX_EVIDENCE_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Contents<T> {
    format: u32,
    evidence: T,
}

impl Engine {
    /// `show` makes the report's files, by their names. An existing file is never replaced. With `redact`, it returns the
    /// file that has the key to the new names.
    pub fn write_bundle(
        &self,
        run: &Run,
        file: &Path,
        redact: bool,
        show: impl Fn(&Report) -> Vec<(String, String)>,
    ) -> Result<Option<PathBuf>, EngineError> {
        let mut scrubber = Scrubber::new(run, redact);
        let files = self.bundle_files(run, &mut scrubber, show).map_err(|error| EngineError::file(file, error))?;
        write_new(file, |output| pack(output, &files, run.report.started.as_second()))?;
        let Some(key) = scrubber.key() else { return Ok(None) };
        let key_file = file.with_added_extension("key");
        write_new(&key_file, |mut output| output.write_all(key.as_bytes()))
            .inspect_err(|_| _ = std::fs::remove_file(file))?;
        Ok(Some(key_file))
    }

    fn bundle_files(
        &self,
        run: &Run,
        scrubber: &mut Scrubber,
        show: impl Fn(&Report) -> Vec<(String, String)>,
    ) -> io::Result<Vec<(String, String)>> {
        // The run's id and options mean nothing to whoever gets the bundle, and may name the site's machines.
        let evidence = Evidence { invocation: Default::default(), ..run.evidence.clone() };
        // The report is made from the scrubbed evidence, so it can hold nothing that the evidence does not.
        let evidence = scrubber.evidence(evidence)?;
        let target = hostlist::fold(evidence.hosts.iter().filter_map(|host| host.node.as_ref()));
        let report = Report {
            target,
            commands: Vec::new(),
            judgement: railcheck_rules::judge(&evidence, self.config.grading),
            ..run.report.clone()
        };
        if outline(&report.judgement) != outline(&run.report.judgement) {
            return Err(io::Error::other(
                "it was not written, since taking out names and secrets would change the findings",
            ));
        }
        let format = FORMATS[usize::from(evidence.purpose != Purpose::Check)];
        let mut files = vec![
            (EVIDENCE.to_owned(), serde_json::to_string_pretty(&Contents { format, evidence: &evidence })?),
            ("report.json".to_owned(), serde_json::to_string_pretty(&report)?),
            ("reproduce.txt".to_owned(), railcheck_rules::reproduction(&evidence, &report.judgement.findings)),
        ];
        files.extend(show(&report));
        for (node, name, text) in &run.attachments {
            let text = scrubber.file(name, text);
            let plain = |name: &str| {
                name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_").replace("..", "_")
            };
            files.push((format!("nodes/{}/{}", plain(&scrubber.node(node)), plain(name)), text));
        }
        Ok(files)
    }
}

/// Only its owner can read it, and half of it is never left.
fn write_new(file: &Path, write: impl FnOnce(File) -> io::Result<()>) -> Result<(), EngineError> {
    let output = OpenOptions::new().write(true).create_new(true).mode(0o600).open(file);
    let written = output.and_then(|output| write(output).inspect_err(|_| _ = std::fs::remove_file(file)));
    written.map_err(|error| EngineError::file(file, error))
}

/// All of a judgement that must survive the scrubbing.
fn outline(judgement: &Judgement) -> (Verdict, Vec<(&str, Verdict)>) {
    let mut findings: Vec<(&str, Verdict)> =
        judgement.findings.iter().map(|finding| (finding.rule.as_str(), finding.verdict)).collect();
    findings.sort_unstable();
    (judgement.verdict, findings)
}

fn pack(output: File, files: &[(String, String)], time: i64) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(output, Compression::default()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(time.unsigned_abs());
        archive.append_data(&mut header, format!("{FOLDER}/{name}"), text.as_bytes())?;
    }
    archive.into_inner()?.finish()?.sync_all()
}

/// Whether the file is the evidence of a bundle that was unpacked.
pub(crate) fn is_unpacked(file: &Path) -> bool {
    const START: &[u8] = b"{\n  \"format\": ";
    let mut head = [0; START.len()];
    file.ends_with(EVIDENCE)
        && file.is_file()
        && File::open(file).and_then(|mut opened| opened.read_exact(&mut head)).is_ok_and(|()| head == START)
}

/// The evidence's text, from anywhere in the archive: people pack it again after they have looked through it.
fn unpack(stream: impl Read) -> io::Result<Option<Vec<u8>>> {
    let (mut archive, mut text) = (tar::Archive::new(stream), Vec::new());
    let is_evidence = |path: &Path| path.ends_with(Path::new(FOLDER).join(EVIDENCE));
    let mut entries = archive.entries()?.map_while(Result::ok);
    let Some(entry) = entries.find(|entry| entry.path().is_ok_and(|path| is_evidence(&path))) else { return Ok(None) };
    entry.take(MAX_EVIDENCE_BYTES).read_to_end(&mut text)?;
    // Only the end of the stream has gzip's checksum.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(Some(text))
}

fn evidence_text(file: &Path) -> io::Result<Option<Vec<u8>>> {
    // A pipe can be read only once, and that is left to the parser.
    let Some(opened) = file.is_file().then(|| File::open(file).ok()).flatten() else { return Ok(None) };
    if is_unpacked(file) {
        let mut text = Vec::new();
        return opened.take(MAX_EVIDENCE_BYTES).read_to_end(&mut text).map(|_| Some(text));
    }
    unpack(GzDecoder::new(opened))?.map_or_else(|| unpack(File::open(file)?), |text| Ok(Some(text)))
}

/// None if the file is not a bundle.
pub(crate) fn read(file: &Path) -> Result<Option<Evidence>, String> {
    let Some(text) = evidence_text(file).map_err(|error| format!("the bundle is damaged or cut short: {error}"))?
    else {
        return Ok(None);
    };
    let damaged = |error: serde_json::Error| format!("the bundle's evidence can't be read: {error}");
    let contents: Contents<serde_json::Value> = serde_json::from_slice(&text).map_err(damaged)?;
    if contents.format > FORMATS[1] {
        return Err(format!("the bundle was written by a newer railcheck (format {})", contents.format));
    }
    let evidence: Evidence = serde_json::from_value(contents.evidence).map_err(damaged)?;
    if contents.format == FORMATS[1] {
        return measurement(evidence)
            .map(Some)
            .ok_or("the bundle's evidence is damaged: its parts don't fit together".to_owned());
    }
    // The other parts of the evidence refer to each other, and an audit has none of them.
    let Evidence { stated, categories, areas, site, today, hosts, lost, events, interrupted, notes, skipped, .. } =
        evidence;
    Ok(Some(Evidence {
        stated,
        categories,
        areas,
        site,
        today,
        hosts,
        lost,
        events,
        interrupted,
        notes,
        skipped,
        ..Evidence::new(Purpose::Check)
    }))
}

fn measurement(evidence: Evidence) -> Option<Evidence> {
    let is_whole = |fabric: &railcheck_model::Fabric| {
        fabric.ports().all(|(_, port)| port.peer.is_none_or(|(device, _)| device < fabric.devices.len()))
    };
    let fits = matches!(evidence.purpose, Purpose::Diagnose | Purpose::Test(_))
        && evidence.fabric.as_deref().is_none_or(is_whole)
        && evidence.soak.as_ref().is_none_or(|soak| soak.is_consistent())
        && evidence.rails.iter().all(|rail| !rail.members.is_empty());
    fits.then_some(Evidence { compared: None, job: None, trial: None, command: None, ..evidence })
}
