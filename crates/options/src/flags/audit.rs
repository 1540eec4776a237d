//! What an audit of the configuration reads, and what it is checked against.

use railcheck_model::Area;

use crate::flag::{Flag, Group, add, set};
use crate::value::Kind;

pub(crate) static AUDIT_GROUP: Group = Group { heading: None, flags: &[&AREA, &ROOT, &EXPECT, &SINCE] };
pub(crate) static GROWTH_GROUP: Group = Group { heading: None, flags: &[&SINCE_LAST] };
pub(crate) static SITE_GROUP: Group = Group { heading: None, flags: &[&EXPECT] };

pub static AREA: Flag = Flag::new("area", Kind::Choice("AREAS", Area::NAMES), |draft, value| {
    add(&mut draft.cluster.scope.areas, value.list::<Area>()?)
})
.help("Check only these areas")
.list();

pub static ROOT: Flag =
    Flag::new("root", Kind::Path("DIR"), |draft, value| set(&mut draft.cluster.root, Some(value.absolute_path()?)))
        .help("Read a saved copy of /sys and /proc under this folder");

pub static EXPECT: Flag = Flag::new("expect", Kind::Path("FILE"), |draft, value| {
    set(&mut draft.cluster.expect, Some(value.absolute_path()?))
})
.help("The site file: expected counts, rates and versions, uncabled ports, silenced findings");

pub static SINCE: Flag =
    Flag::new("since", Kind::Text("TIME"), |draft, value| set(&mut draft.cluster.scope.since, Some(value.parse()?)))
        .help("Ignore events older than this, such as 2h")
        .automatic("since boot, or 24h with --format slurm");

pub static SINCE_LAST: Flag =
    Flag::new("since-last", Kind::Switch, |draft, _| set(&mut draft.cluster.scope.since_last, true))
        .help("Judge only the errors and events since the last check of each node with this flag, as an epilog needs")
        .conflicts(&[&AREA]);
