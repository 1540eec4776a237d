//! The structs and numbers of nvml.h that carry a GPU's fabric state and its fields, and what they mean.

use std::collections::BTreeSet;

use railcheck_model::{FabricProblem, NvlinkFabric};

pub(super) const NVLINK_RECOVERIES_TOTAL: u32 = 59;
pub(super) const NVLINK_SPEED_COMMON: u32 = 90;
pub(super) const NVLINK_SPEED: u32 = 164;
pub(super) const NVLINK_RECOVERY_EVENTS: u32 = 215;
pub(super) const RECOVERY_ACTION: u32 = 230;

/// nvmlFieldValue_t.
#[derive(Default)]
#[repr(C)]
pub(super) struct FieldValue {
    field: u32,
    scope: u32,
    timestamp: i64,
    latency: i64,
    kind: u32,
    status: u32,
    value: u64,
}

impl FieldValue {
    pub(super) fn asking(field: u32, scope: u32) -> Self {
        Self { field, scope, ..Self::default() }
    }

    /// The value is a union, by nvmlValueType_t. All supported machines are little-endian.
    pub(super) fn number(&self) -> Option<u64> {
        match (self.status, self.kind) {
            (0, 1 | 5) => Some(self.value & 0xffff_ffff),
            (0, 2..=4) => Some(self.value),
            (0, 6) => Some(self.value & 0xffff),
            _ => None,
        }
    }
}

/// nvmlGpuFabricInfo_v3_t. Version 2 ends before the summary, and version 1 has neither `version` nor the health.
#[derive(Default)]
#[repr(C)]
pub(super) struct FabricInfo {
    version: u32,
    pub(super) basic: BasicFabricInfo,
    health_mask: u32,
    health_summary: u8,
}

/// nvmlGpuFabricInfo_t.
#[derive(Default)]
#[repr(C)]
pub(super) struct BasicFabricInfo {
    cluster: [u8; 16],
    status: u32,
    clique: u32,
    state: u8,
}

const STATE_NOT_SUPPORTED: u8 = 0;
const STATE_COMPLETED: u8 = 3;

impl FabricInfo {
    /// A version's number holds its struct's size.
    pub(super) const VERSIONS: [u32; 2] = [3 << 24 | 40, 2 << 24 | 36];

    pub(super) fn asking(version: u32) -> Self {
        Self { version, ..Self::default() }
    }

    /// None if the GPU has no fabric.
    pub(super) fn has_joined(&self) -> Option<bool> {
        (self.basic.state != STATE_NOT_SUPPORTED).then_some(self.basic.state == STATE_COMPLETED)
    }

    /// Only the state is valid until the GPU has joined.
    pub(super) fn fabric(&self) -> NvlinkFabric {
        if self.has_joined() != Some(true) {
            return NvlinkFabric::default();
        }
        let BasicFabricInfo { cluster, status, clique, .. } = self.basic;
        NvlinkFabric {
            failure: (status != 0).then(|| format!("NVML error {status}")),
            problems: (self.health_mask != 0 || self.health_summary != 0).then(|| self.problems()),
            cluster: (cluster != [0; 16]).then(|| format!("{:032x}", u128::from_be_bytes(cluster))),
            clique: Some(clique),
        }
    }

    /// In each field of the mask 0 is "not supported". In those of two bits, 1 is true and 2 is false.
    fn problems(&self) -> BTreeSet<FabricProblem> {
        let field = |shift: u32| self.health_mask >> shift & 0b11;
        let signs = [
            (field(0) == 1, FabricProblem::DegradedBandwidth),
            (field(2) == 1 || field(6) == 1, FabricProblem::Recovering),
            (field(4) == 1, FabricProblem::RouteUnhealthy),
            (self.health_mask >> 8 & 0xf > 1, FabricProblem::Misconfigured),
            (field(12) == 2, FabricProblem::NoPartition),
            (self.health_summary == 2, FabricProblem::Unhealthy),
            (self.health_summary == 3, FabricProblem::LimitedCapacity),
        ];
        signs.into_iter().filter(|(is_shown, _)| *is_shown).map(|(_, problem)| problem).collect()
    }
}

/// What must hold in C, with nvml.h.
#[cfg(test)]
pub(crate) fn conditions() -> Vec<String> {
    use std::mem::offset_of;
    let basic = offset_of!(FabricInfo, basic);
    let equal: [(&str, usize); 25] = [
        ("NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL", NVLINK_RECOVERIES_TOTAL as usize),
        ("NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON", NVLINK_SPEED_COMMON as usize),
        ("NVML_FI_DEV_NVLINK_GET_SPEED", NVLINK_SPEED as usize),
        ("NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS", NVLINK_RECOVERY_EVENTS as usize),
        ("NVML_FI_DEV_GET_GPU_RECOVERY_ACTION", RECOVERY_ACTION as usize),
        ("NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET", railcheck_model::Recovery::DrainAndReset as usize),
        ("NVML_GPU_FABRIC_STATE_COMPLETED", STATE_COMPLETED.into()),
        ("NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY", 4),
        ("NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION", 8),
        ("NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY", 2),
        ("nvmlGpuFabricInfo_v3", FabricInfo::VERSIONS[0] as usize),
        ("nvmlGpuFabricInfo_v2", FabricInfo::VERSIONS[1] as usize),
        ("sizeof(nvmlFieldValue_t)", size_of::<FieldValue>()),
        ("offsetof(nvmlFieldValue_t, scopeId)", offset_of!(FieldValue, scope)),
        ("offsetof(nvmlFieldValue_t, valueType)", offset_of!(FieldValue, kind)),
        ("offsetof(nvmlFieldValue_t, nvmlReturn)", offset_of!(FieldValue, status)),
        ("offsetof(nvmlFieldValue_t, value)", offset_of!(FieldValue, value)),
        ("sizeof(nvmlGpuFabricInfo_t)", size_of::<BasicFabricInfo>()),
        ("sizeof(nvmlGpuFabricInfo_v3_t)", size_of::<FabricInfo>()),
        ("offsetof(nvmlGpuFabricInfo_v3_t, clusterUuid)", basic),
        ("offsetof(nvmlGpuFabricInfo_v3_t, status)", basic + offset_of!(BasicFabricInfo, status)),
        ("offsetof(nvmlGpuFabricInfo_v3_t, cliqueId)", basic + offset_of!(BasicFabricInfo, clique)),
        ("offsetof(nvmlGpuFabricInfo_v3_t, state)", basic + offset_of!(BasicFabricInfo, state)),
        ("offsetof(nvmlGpuFabricInfo_v3_t, healthMask)", offset_of!(FabricInfo, health_mask)),
        ("offsetof(nvmlGpuFabricInfo_v3_t, healthSummary)", offset_of!(FabricInfo, health_summary)),
    ];
    equal.iter().map(|(name, value)| format!("{name} == {value}")).collect()
}
