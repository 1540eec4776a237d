//! The driver's counts of errors, in a GPU's folder `ras`. They are totals since it was loaded. The file `xgmi_error`
//! beside that folder is never read, since reading clears it.

use std::path::Path;

use super::text;

/// In sysfs, `aca_NAME` takes the place of `NAME_err_count` from MI300 on.
const MEMORY: &str = "umc";
const XGMI: &str = "xgmi_wafl";
const OTHER_BLOCKS: [&str; 6] = ["gfx", "sdma", "mmhub", "athub", "hdp", "pcie_bif"];

/// The sum of the lines `ue` (uncorrected) and `de` (deferred: the data is lost, and faults whoever reads it).
fn uncorrected(gpu: &Path, block: &str) -> Option<u64> {
    let files = [format!("ras/aca_{block}"), format!("ras/{block}_err_count")];
    let text = files.iter().find_map(|file| text(&gpu.join(file)))?;
    let count = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok());
    Some(count("ue:")?.saturating_add(count("de:").unwrap_or(0)))
}

/// In its memory and its caches. None if those of its memory can't be read.
pub(super) fn uncorrected_errors(gpu: &Path) -> Option<u64> {
    let others = OTHER_BLOCKS.iter().filter_map(|block| uncorrected(gpu, block));
    Some(others.fold(uncorrected(gpu, MEMORY)?, u64::saturating_add))
}

pub(super) fn uncorrected_xgmi_errors(gpu: &Path) -> Option<u64> {
    uncorrected(gpu, XGMI)
}

/// Whether a bad page is still waiting to be retired, and whether one could not be.
pub(super) fn pages_not_retired(gpu: &Path) -> Option<[bool; 2]> {
    // Each line is a page, its size, and R, P or F.
    let pages = std::fs::read_to_string(gpu.join("ras/gpu_vram_bad_pages")).ok()?;
    Some([": P", ": F"].map(|state| pages.lines().any(|page| page.ends_with(state))))
}
