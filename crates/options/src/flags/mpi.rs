//! Which MPI starts a test's ranks, and how.

use railcheck_model::MpiLauncher;

use crate::field::Field;
use crate::flag::{Flag, Group, set};
use crate::value::Kind;

pub(crate) static MPI_GROUP: Group =
    Group { heading: Some("MPI"), flags: &[&MPI, &MPI_LIBRARY, &MPI_LAUNCHER, &MPI_ARGS, &RANKS_PER_NODE] };

pub static MPI: Flag = Flag::new("mpi", Kind::Path("PATH"), |draft, value| {
    set(&mut draft.cluster.mpi.installation, Some(value.absolute_path()?))
})
.help("The folder of an MPI installation, or its mpirun")
.automatic("the one on the PATH");

pub static MPI_LIBRARY: Flag = Flag::new("mpi-library", Kind::Path("FILE"), |draft, value| {
    set(&mut draft.cluster.mpi.library, Some(value.path()?))
})
.help("The path of the MPI library on the nodes")
.automatic("the one installed with mpirun");

pub static MPI_LAUNCHER: Flag = Flag::new("mpi-launcher", Kind::Choice("NAME", MpiLauncher::NAMES), |draft, value| {
    set(&mut draft.cluster.mpi.launcher, Some(value.parse()?))
})
.help("What starts the ranks")
.automatic("srun with --via slurm, otherwise mpirun");

pub static MPI_ARGS: Flag = Flag::new("mpi-args", Kind::Text("WORDS"), |draft, value| {
    let words = shlex::split(value.text()?).ok_or("a quote is not closed")?;
    set(&mut draft.cluster.mpi.arguments, words)
})
.help("Extra arguments for the launcher, such as '--bind-to core'")
.takes_dashes();

pub static RANKS_PER_NODE: Flag = Flag::new("ranks-per-node", Kind::Number(1, 1024), |draft, value| {
    set(&mut draft.cluster.mpi.ranks_per_node, Some(value.parse()?))
})
.help("Ranks per node")
.automatic("1, or 2 on a single node")
.field(Field::text("Ranks per node", "1").advanced());
