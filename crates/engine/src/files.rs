//! Gathering evidence from files and stored runs, for `explain` and `compare`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use railcheck_collect::Root;
use railcheck_model::{
    CompareRequest, Compared, Evidence, ExplainRequest, Hardware, Host, Note, Paste, Purpose, Recognised, Scope, Site,
    Skipped, input_name,
};
use railcheck_parse::Parser;

use crate::bundle::EVIDENCE;
use crate::{Engine, EngineError};

/// Files in one folder and its subfolders.
const MAX_FILES: usize = 100_000;
/// Runs on one side of a comparison, which are all held in memory.
const MAX_REPEATS: usize = 100;
const NO_FILE: &str = "the folder holds no file";

pub(crate) fn explain(request: &ExplainRequest) -> Result<Evidence, EngineError> {
    let files: Vec<Vec<PathBuf>> =
        request.files.iter().map(|named| files_of(&request.folder, named)).collect::<Result<_, _>>()?;
    let site = request.expect.as_deref().map(crate::site::load).transpose()?;
    let parser = Parser::with_messages(site.as_ref().map(|site| site.messages.clone()).unwrap_or_default());
    let mut evidence = gather(parser, &request.folder, &files.concat(), &request.pastes)?;
    if request.hardware != Hardware::default() {
        evidence.stated = request.hardware.clone();
    }
    if let Some(site) = site {
        // A text shows a part of a node at most, so what the site expects of whole nodes can't be held against it.
        let groups = evidence.site.take().map(|bundled| bundled.groups).unwrap_or_default();
        crate::site::apply(Site { groups, ..site }, &mut evidence);
    }
    if request.here {
        let host = Host {
            node: Some(railcheck_fleet::local_name()),
            ..railcheck_collect::host(&Root::live(), &Scope::default())
        };
        if host.ports.iter().all(|port| port.wire_rate().is_none()) {
            evidence.notes.push(Note::new(Note::ASSUMPTION, "--here found no live RDMA adapter on this machine"));
        }
        evidence.hosts.push(host);
    }
    Ok(evidence)
}

pub(crate) fn compare(engine: &Engine, request: &CompareRequest) -> Result<Evidence, EngineError> {
    let sides = [side(engine, request, &request.reference)?, side(engine, request, &request.subject)?];
    let runs = || sides.iter().flat_map(|side| &side.runs);
    let read = runs().flat_map(|run| run.read.clone()).collect();
    let skipped: Vec<Skipped> =
        runs().filter(|run| !run.purpose.has_stages()).flat_map(|run| run.skipped.clone()).collect();
    let unread = runs().flat_map(|run| run.unread.clone()).collect();
    Ok(Evidence { read, unread, skipped, compared: Some(Box::new(sides)), ..Evidence::new(Purpose::Compare) })
}

/// The request is stored, and "last" names another run tomorrow.
pub(crate) fn with_whole_ids(engine: &Engine, request: CompareRequest) -> Result<CompareRequest, EngineError> {
    let whole = |named: &Path| stored_id(engine, &request, named).map(|id| id.map_or(named.to_owned(), PathBuf::from));
    Ok(CompareRequest { reference: whole(&request.reference)?, subject: whole(&request.subject)?, ..request })
}

/// None if there is a file or a folder of that name.
fn stored_id(engine: &Engine, request: &CompareRequest, named: &Path) -> Result<Option<String>, EngineError> {
    if !request.only_runs && (named.as_os_str() == "-" || request.folder.join(named).exists()) {
        return Ok(None);
    }
    let name = input_name(named);
    match engine.with_history(|history| history.resolve_measured(&name)) {
        Err(EngineError::NoSuchRun(_)) => {
            Err(EngineError::Request(format!("{name} is not a file, a folder or the id of one stored run")))
        }
        resolved => resolved.map(Some),
    }
}

fn side(engine: &Engine, request: &CompareRequest, named: &Path) -> Result<Compared, EngineError> {
    let (folder, name) = (&request.folder, input_name(named));
    if let Some(id) = stored_id(engine, request, named)? {
        return Ok(Compared {
            runs: vec![engine.with_history(|history| history.evidence(&id))?],
            name: format!("run {id}"),
        });
    }
    // Each file or subfolder of a folder is one run.
    let runs = if is_plain_folder(folder, named) { entries_of(folder, named)? } else { vec![named.to_owned()] };
    if runs.is_empty() {
        return Err(EngineError::file(named, NO_FILE));
    }
    if runs.len() > MAX_REPEATS {
        return Err(EngineError::file(named, format!("it holds more than the limit of {MAX_REPEATS} runs")));
    }
    let run = |run: &PathBuf| gather(Parser::default(), folder, &files_of(folder, run)?, &[]);
    Ok(Compared { runs: runs.iter().map(run).collect::<Result<_, _>>()?, name })
}

/// A folder that is no unpacked bundle.
fn is_plain_folder(folder: &Path, named: &Path) -> bool {
    let path = folder.join(named);
    named.as_os_str() != "-" && path.is_dir() && !crate::bundle::is_unpacked(&path.join(EVIDENCE))
}

/// The visible files and subfolders of a folder. A broken link is listed too, so that it fails to open.
fn entries_of(folder: &Path, named: &Path) -> Result<Vec<PathBuf>, EngineError> {
    let failed = |error| EngineError::file(named, error);
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder.join(named)).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let is_special = entry.path().metadata().is_ok_and(|kind| !kind.is_file() && !kind.is_dir());
        if !is_special && !entry.file_name().to_string_lossy().starts_with('.') {
            entries.push(named.join(entry.file_name()));
        }
    }
    entries.sort();
    Ok(entries)
}

/// The file itself, the evidence of an unpacked bundle, or the visible files in a folder and its subfolders.
fn files_of(folder: &Path, named: &Path) -> Result<Vec<PathBuf>, EngineError> {
    let mut files = Vec::new();
    let mut pending = vec![named.to_owned()];
    // Links can lead back to a folder.
    let mut visited = HashSet::new();
    while let Some(next) = pending.pop() {
        let path = folder.join(&next);
        if !is_plain_folder(folder, &next) {
            files.push(if next.as_os_str() != "-" && path.is_dir() { next.join(EVIDENCE) } else { next });
        } else if visited.insert(path.canonicalize().map_err(|error| EngineError::file(&next, error))?) {
            pending.extend(entries_of(folder, &next)?.into_iter().rev());
        }
        if files.len() > MAX_FILES || visited.len() > MAX_FILES {
            return Err(EngineError::file(named, format!("it holds more than the limit of {MAX_FILES} files")));
        }
    }
    if files.is_empty() { Err(EngineError::file(named, NO_FILE)) } else { Ok(files) }
}

/// Texts may come with one bundle, whose nodes are then their hardware.
fn gather(mut parser: Parser, folder: &Path, files: &[PathBuf], pastes: &[Paste]) -> Result<Evidence, EngineError> {
    let mut bundled = None;
    for Paste { name, text, binary } in pastes {
        let bytes = if binary.is_empty() { text.as_bytes() } else { binary };
        parser.read(name, bytes).map_err(|error| EngineError::Request(format!("{name}: {error}")))?;
    }
    for file in files {
        match crate::bundle::read(&folder.join(file)).map_err(|reason| EngineError::file(file, reason))? {
            None => read(&mut parser, folder, file)?,
            Some(_) if bundled.is_some() => {
                return Err(EngineError::file(file, "it is a second bundle; `railcheck compare` takes two"));
            }
            Some(evidence) => bundled = Some((evidence, input_name(file))),
        }
    }
    let mut texts = parser.finish();
    let Some((mut bundle, file)) = bundled else { return Ok(texts) };
    texts.read.push(Recognised { tool: "bundle".to_owned(), file, lines: [1, 1] });
    bundle.merge(texts);
    Ok(bundle)
}

fn read(parser: &mut Parser, folder: &Path, file: &Path) -> Result<(), EngineError> {
    let name = input_name(file);
    tracing::debug!("reading {name}");
    let result = match file.as_os_str() == "-" {
        true => parser.read(&name, std::io::stdin().lock()),
        false => parser.read(&name, File::open(folder.join(file)).map_err(|error| EngineError::file(file, error))?),
    };
    result.map_err(|error| EngineError::file(name, error))
}
