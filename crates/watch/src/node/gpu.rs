//! A GPU's values, as the rules know them.

use railcheck_model::{Channel, FabricProblem, Gpu, Recovery, Throttle};

/// Those of a GPU that is idle or at its power limit, which come and go all the time.
const HARMLESS_THROTTLES: i64 = 1 << Throttle::Idle as i64 | 1 << Throttle::PowerCap as i64;

/// Returns whether the rules could now say something else of it.
pub(super) fn update(gpu: &mut Gpu, name: &str, old: Option<i64>, value: i64, heat_limit: u32) -> bool {
    let small = u32::try_from(value).ok();
    match name {
        Channel::MEGAHERTZ => {
            gpu.clock[0] = small;
            return gpu.throttles.contains(&Throttle::ClockSetting);
        }
        Channel::CELSIUS => return std::mem::replace(&mut gpu.celsius, small).max(small) > Some(heat_limit),
        Channel::THROTTLES => {
            gpu.throttles =
                Throttle::ALL.iter().copied().filter(|throttle| value >> *throttle as i64 & 1 == 1).collect();
            gpu.throttles_read = true;
            return (old.unwrap_or(!0) | value) & !HARMLESS_THROTTLES != 0;
        }
        Channel::LOST => gpu.lost = (value != 0).then(|| "the driver has lost the GPU".to_owned()),
        Channel::TOP_MEGAHERTZ => gpu.clock[1] = small,
        Channel::ECC_UNCORRECTED => gpu.uncorrected_errors = value.try_into().ok(),
        Channel::NVLINKS_UP => gpu.nvlinks.get_or_insert_default()[0] = small.unwrap_or(0),
        Channel::NVLINKS_DOWN => gpu.nvlinks.get_or_insert_default()[1] = small.unwrap_or(0),
        Channel::XGMI_LINKS_UP => gpu.xgmi.links.get_or_insert_default()[0] = small.unwrap_or(0),
        Channel::XGMI_LINKS_DOWN => gpu.xgmi.links.get_or_insert_default()[1] = small.unwrap_or(0),
        Channel::XGMI_NEIGHBOURS => gpu.xgmi.neighbours = small,
        Channel::XGMI_UNCORRECTED => gpu.xgmi.uncorrected_errors = value.try_into().ok(),
        Channel::SLOWDOWN_CELSIUS => gpu.slowdown_celsius = small,
        Channel::IN_FABRIC => gpu.in_fabric = Some(value != 0),
        Channel::FABRIC_PROBLEMS => {
            let problems = FabricProblem::ALL.iter().copied().filter(|problem| value >> *problem as i64 & 1 == 1);
            gpu.fabric.problems = Some(problems.collect());
        }
        Channel::REMAP_PENDING => gpu.remap_pending = Some(value != 0),
        Channel::REMAP_FAILED => gpu.remap_failed = Some(value != 0),
        Channel::RECOVERY => gpu.recovery = value.try_into().ok().and_then(Recovery::from_number),
        _ => return false,
    }
    true
}
