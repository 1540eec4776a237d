//! The flags of the tests that run in workers: collectives, GPU copies, memory and storage.

use railcheck_model::{Collective, DataType, Library};

use super::traffic::{FORCE, PORT};
use crate::field::Field;
use crate::flag::{Flag, Group, set};
use crate::value::{InvalidValue, Kind, Value};

pub(crate) static WORK_GROUP: Group = Group { heading: None, flags: &[&TIMEOUT, &FORCE] };
pub(crate) static COLLECTIVE_GROUP: Group =
    Group { heading: None, flags: &[&LIBRARY, &LIBRARY_PATH, &COLLECTIVE_OP, &GPUS, &MAX_SIZE, &TYPE, &PORT] };
pub(crate) static GPU_GROUP: Group = Group { heading: None, flags: &[&COPY_SIZE] };
pub(crate) static STORAGE_GROUP: Group = Group { heading: None, flags: &[&PATH, &FILE_SIZE, &CUFILE_PATH] };

pub static TIMEOUT: Flag = Flag::new("timeout", Kind::Time("1s", "1h"), |draft, value| {
    set(&mut draft.cluster.work.timeout, Some(value.parse()?))
})
.help("Report a hang after this long without progress")
.automatic("60s")
.field(Field::text("A hang is no progress for", "60s").advanced());

pub static LIBRARY: Flag = Flag::new("library", Kind::Choice("LIBRARY", Library::NAMES), |draft, value| {
    set(&mut draft.cluster.work.library, value.parse()?)
})
.help("The collective library; on AMD's GPUs nccl means RCCL; mpi uses host memory, and needs no GPU")
.default("nccl")
.field(Field::menu("Library", &[("nccl", "NCCL"), ("accl", "ACCL"), ("rccl", "RCCL"), ("mpi", "MPI, in host memory")]));

pub static LIBRARY_PATH: Flag = Flag::new("library-path", Kind::Path("FILE"), |draft, value| {
    set(&mut draft.cluster.work.library_path, Some(library_file(value)?))
})
.help("The path of NCCL, or of another collective library, on the nodes")
.automatic("the one that their dynamic loader finds");

const OPERATION_MENU: &[(&str, &str)] = &[
    ("all-reduce", "All-reduce"),
    ("all-gather", "All-gather"),
    ("all-gather-v", "All-gather-v (ALLGatherA)"),
    ("all-to-all", "All-to-all"),
    ("all-to-all-v", "All-to-all-v (ALLToALLA)"),
    ("broadcast", "Broadcast"),
    ("reduce-scatter", "Reduce-scatter"),
    ("all", "All of them"),
];

pub static COLLECTIVE_OP: Flag = Flag::new("op", Kind::Text("NAMES"), |draft, value| {
    set(&mut draft.cluster.work.operations, Collective::list(value.text()?)?)
})
.help("all, or some of: all-reduce, all-gather, all-gather-v, all-to-all, all-to-all-v, broadcast, reduce-scatter")
.default("all-reduce")
.field(Field::menu("Operation", OPERATION_MENU));

pub static GPUS: Flag =
    Flag::new("gpus", Kind::Number(1, 128), |draft, value| set(&mut draft.cluster.work.gpus, Some(value.parse()?)))
        .help("GPUs per node")
        .automatic("as many as most nodes have")
        .field(Field::text("GPUs per node", "all"))
        .hidden_with(&LIBRARY, "mpi");

pub static MAX_SIZE: Flag = Flag::new("max-size", Kind::Text("BYTES"), |draft, value| {
    set(&mut draft.cluster.work.max_size, Some(value.parse()?))
})
.help("The largest message size")
.automatic("1GiB to 8GiB, by the number of GPUs; 64MiB for MPI")
.field(Field::text("Largest message size", "1GiB"));

pub static TYPE: Flag = Flag::new("type", Kind::Choice("TYPE", DataType::NAMES), |draft, value| {
    set(&mut draft.cluster.work.data_type, value.parse()?)
})
.help("The data type")
.default("float32")
.field(Field::text("Data type", "float32").advanced());

pub static COPY_SIZE: Flag =
    Flag::new("size", Kind::Text("BYTES"), |draft, value| set(&mut draft.cluster.work.max_size, Some(value.parse()?)))
        .help("The size of each copy, and of a product of matrices")
        .automatic("256MiB")
        .field(Field::text("Size of each copy", "256MiB").advanced());

pub static PATH: Flag = Flag::new("path", Kind::Path("DIR"), |draft, value| {
    set(&mut draft.cluster.work.path, Some(value.absolute_path()?))
})
.help("The folder for the test file, which is removed afterwards")
.automatic("the cluster's storage_path, or else the working folder");

pub static FILE_SIZE: Flag =
    Flag::new("size", Kind::Text("BYTES"), |draft, value| set(&mut draft.cluster.work.max_size, Some(value.parse()?)))
        .help("The size of the test file")
        .automatic("1GiB")
        .field(Field::text("Size of the test file", "1GiB"));

pub static CUFILE_PATH: Flag = Flag::new("library-path", Kind::Path("FILE"), |draft, value| {
    set(&mut draft.cluster.work.library_path, Some(library_file(value)?))
})
.help("The path of the cuFile library on the nodes")
.automatic("the one that their dynamic loader finds");

/// A bare name is left to the nodes' loader.
fn library_file(value: Value) -> Result<String, InvalidValue> {
    let text = value.text()?;
    if text.contains('/') { Ok(value.absolute_path()?.display().to_string()) } else { Ok(text.to_owned()) }
}
