//! What the error counters of ports mean.

use std::collections::BTreeMap;

use railcheck_model::CounterGrowth;

/// Damage on the wire, each with the count up to which a single reading is harmless.
pub(crate) const DAMAGE: [(&str, u64); 8] = [
    ("symbol_error", 10),
    ("link_error_recovery", 10),
    ("port_rcv_errors", 10),
    ("local_link_integrity_errors", 10),
    ("excessive_buffer_overrun_errors", 10),
    (UPSTREAM_DAMAGE, 100),
    ("rx_icrc_encapsulated", 10),
    ("rx_crc_errors", 10),
];
/// Packets that a switch had already marked as bad: the damage is on another cable.
pub(crate) const UPSTREAM_DAMAGE: &str = "port_rcv_remote_physical_errors";
pub(crate) const LINK_DOWNS: &str = "link_downed";
/// A site's name for the sum of the failed work requests.
pub(crate) const FAILED_WORK: &str = "cqe_error";

/// Those that a site file can set a limit for.
pub fn limited_counters() -> Vec<&'static str> {
    DAMAGE.iter().map(|(name, _)| *name).chain([LINK_DOWNS, FAILED_WORK]).collect()
}

/// In a single reading.
pub(crate) const MOST_LINK_DOWNS: u64 = 10;

/// Of a counter of damage.
pub fn harmless_count(name: &str) -> Option<u64> {
    DAMAGE.iter().find(|(known, _)| *known == name).map(|(_, count)| *count)
}

pub(crate) fn is_damage(name: &str) -> bool {
    harmless_count(name).is_some()
}

/// Damage on the port's own cable.
pub(crate) fn is_own_damage(name: &str) -> bool {
    is_damage(name) && name != UPSTREAM_DAMAGE
}

/// Commands that an EFA device never completed. Its driver gives it no more after the first.
pub(crate) const UNANSWERED_COMMANDS: &str = "no_completion_cmds";

/// Whether its growth shows a fault of the port itself.
pub fn is_fault_count(name: &str) -> bool {
    is_own_damage(name) || name == UNANSWERED_COMMANDS
}

/// InfiniBand's PortCounters have 4, 8 or 16 bits, and stick at all ones.
pub fn is_saturated(name: &str, count: u64) -> bool {
    match name {
        "local_link_integrity_errors" | "excessive_buffer_overrun_errors" => count == 15,
        "link_error_recovery" | LINK_DOWNS => count == 255,
        "symbol_error" | "port_rcv_errors" | UPSTREAM_DAMAGE => count == 65_535,
        _ => false,
    }
}

/// Such as "symbol_error 65535 (saturated)".
pub(crate) fn describe_count(name: &str, count: u64) -> String {
    format!("{name} {count}{}", if is_saturated(name, count) { " (saturated)" } else { "" })
}

/// Waits, congestion marks, drops and resends: every other counter that is watched.
pub(crate) fn is_congestion(name: &str) -> bool {
    !is_damage(name) && name != LINK_DOWNS && name != UNANSWERED_COMMANDS
}

/// Such as "symbol_error +12, port_rcv_errors +3"; None if no wanted counter rose.
pub(crate) fn describe_growth(growth: &CounterGrowth, wanted: impl Fn(&str) -> bool) -> Option<String> {
    let risen = growth.counters.iter().filter(|(name, _)| wanted(name));
    Some(risen.map(|(name, count)| format!("{name} +{count}")).collect::<Vec<String>>().join(", "))
        .filter(|text| !text.is_empty())
}

/// How a port's counters rose between two runs.
pub(crate) struct Rise {
    /// Such as "symbol_error 5 to 900".
    pub text: String,
    /// Of the one that rose most.
    pub before: u64,
    pub now: u64,
}

impl Rise {
    /// None if no wanted counter rose. One that fell was reset, which shows nothing.
    pub(crate) fn between(
        now: &BTreeMap<String, u64>,
        before: impl Fn(&str) -> Option<u64>,
        is_meant: fn(&str) -> bool,
    ) -> Option<Self> {
        let wanted = now.iter().filter(|(name, _)| is_meant(name));
        let risen: Vec<(&String, u64, u64)> =
            wanted.filter_map(|(name, now)| Some((name, before(name).filter(|before| before < now)?, *now))).collect();
        let &(_, before, now) = risen.iter().max_by_key(|(_, before, now)| now - before)?;
        let parts: Vec<String> = risen.iter().map(|(name, before, now)| format!("{name} {before} to {now}")).collect();
        Some(Self { text: parts.join(", "), before, now })
    }

    pub(crate) fn amount(&self) -> u64 {
        self.now - self.before
    }
}
