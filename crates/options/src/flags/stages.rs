//! Which stages `diagnose` runs.

use railcheck_model::Stage;

use super::mpi::MPI_GROUP;
use super::traffic::MODEL;
use super::work::LIBRARY_PATH;
use crate::field::Field;
use crate::flag::{Flag, Group, set};
use crate::value::Kind;

pub(crate) static STAGES_GROUP: Group =
    Group { heading: Some("Stages"), flags: &[&UP_TO, &NO_FABRIC, &NO_MPI, &NO_COLLECTIVE, &LIBRARY_PATH] };

pub static UP_TO: Flag = Flag::new("up-to", Kind::Choice("STAGE", Stage::NAMES), |draft, value| {
    set(&mut draft.cluster.up_to, Some(value.parse()?))
})
.help("Stop after this stage");

pub static NO_FABRIC: Flag = Flag::new("no-fabric", Kind::Switch, |draft, _| set(&mut draft.cluster.skip_fabric, true))
    .help("Do not query the InfiniBand fabric from this machine");

pub static NO_MPI: Flag = Flag::new("no-mpi", Kind::Switch, |draft, _| set(&mut draft.cluster.mpi.skip, true))
    .help("Skip the MPI stage")
    .conflicts(MPI_GROUP.flags)
    .field(Field::new("Skip the MPI stage").advanced());

pub static NO_COLLECTIVE: Flag =
    Flag::new("no-collective", Kind::Switch, |draft, _| set(&mut draft.cluster.work.skip, true))
        .help("Skip the collective stage")
        .conflicts(&[&LIBRARY_PATH])
        .field(Field::new("Skip the collective stage").advanced());

pub(crate) static SOAK_GROUP: Group = Group { heading: None, flags: &[&SOAK] };

pub static SOAK: Flag =
    Flag::new("soak", Kind::Time("2s", "30d"), |draft, value| set(&mut draft.cluster.test.soak, Some(value.parse()?)))
        .help("Then keep the load up for this long, such as 1h, and name what is slow now and then")
        .field(Field::text("Then soak for", "no soak; or 1h"))
        .hidden_with(&MODEL, "mton");
