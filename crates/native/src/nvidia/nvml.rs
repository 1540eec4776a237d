//! NVIDIA's management library, loaded at run time. Only queries are bound, and each may be missing or refused.
//! Any call can hang on a sick GPU, so callers run this under a deadline.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_void};

use libloading::Library;
use railcheck_model::{BitRate, Bytes, Gpu, PcieLink, Recovery, Throttle};

use super::nvml_layout::{self, BasicFabricInfo, FabricInfo, FieldValue};
use crate::gpu::{Monitor, MonitorError, Vitals};

// Values of nvmlReturn_t.
const SUCCESS: u32 = 0;
const INVALID_ARGUMENT: u32 = 2;
const NOT_SUPPORTED: u32 = 3;
const NO_PERMISSION: u32 = 4;
const NOT_FOUND: u32 = 6;
const INSUFFICIENT_SIZE: u32 = 7;
const INSUFFICIENT_POWER: u32 = 8;
const DRIVER_NOT_LOADED: u32 = 9;
const IRQ_ISSUE: u32 = 11;
const GPU_IS_LOST: u32 = 15;
const RESET_REQUIRED: u32 = 16;
const BLOCKED_BY_SYSTEM: u32 = 17;
const VERSION_MISMATCH: u32 = 18;
const UNKNOWN: u32 = 999;

const MAX_NVLINKS: u32 = 36;
const CLOCK_SM: u32 = 1;
// Values of nvmlMemoryErrorType_t.
const CORRECTED: u32 = 0;
const UNCORRECTED: u32 = 1;

/// The bits of nvmlClocksEventReason.
const THROTTLES: [(u64, Throttle); 7] = [
    (0x1, Throttle::Idle),
    (0x2, Throttle::ClockSetting),
    (0x4, Throttle::PowerCap),
    (0x8, Throttle::HardwareSlowdown),
    (0x20, Throttle::SoftwareThermal),
    (0x40, Throttle::HardwareThermal),
    (0x80, Throttle::PowerBrake),
];

type Handle = *mut c_void;

/// For a status that says nothing of the GPU's health.
fn unavailable(function: &str, status: Option<u32>) -> MonitorError {
    MonitorError::Unavailable(match status {
        None => format!("NVML has no {function}"),
        Some(status) => format!("{function} failed with NVML error {status}"),
    })
}

/// Calls a function with the types that nvml.h gives it. None if the library lacks it.
macro_rules! call {
    ($nvml:expr, $name:expr $(, $value:expr => $type:ty)*) => {{
        let (library, name) = ($nvml.0, $name);
        // SAFETY: each use gives the signature in nvml.h, with pointers to locals of the sizes that it writes.
        unsafe { library.get::<unsafe extern "C" fn($($type),*) -> u32>(name).ok().map(|function| function($($value),*)) }
    }};
}

/// It is never shut down or unloaded: that can hang, and it ends with the process.
#[derive(Clone, Copy)]
struct Nvml(&'static Library);

pub(super) struct Device(Nvml, Handle);

// SAFETY: nvml.h says that NVML is thread-safe, and a handle belongs to no thread.
unsafe impl Send for Device {}

fn text(fill: impl FnOnce(*mut c_char, u32) -> Option<u32>) -> Option<String> {
    let mut buffer = [0u8; 128];
    if fill(buffer.as_mut_ptr().cast(), 96) != Some(SUCCESS) {
        return None;
    }
    Some(CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy().into_owned())
}

fn output<T: Default>(fill: impl FnOnce(*mut T) -> Option<u32>) -> Option<T> {
    let mut value = T::default();
    let status = fill(&raw mut value);
    (status == Some(SUCCESS)).then_some(value)
}

impl Nvml {
    /// NVML counts its starts, so all but the first are cheap.
    fn start() -> Result<Self, MonitorError> {
        let library = crate::binding::load("libnvidia-ml.so.1")
            .map_err(|error| MonitorError::Unavailable(format!("NVML did not load: {error}")))?;
        let nvml = Self(library);
        match call!(nvml, "nvmlInit_v2") {
            Some(SUCCESS) => Ok(nvml),
            Some(VERSION_MISMATCH) => {
                Err(MonitorError::Lost("NVML and the kernel's driver differ in version".to_owned()))
            }
            Some(DRIVER_NOT_LOADED) => Err(MonitorError::NoDriver),
            status => Err(unavailable("nvmlInit", status)),
        }
    }
}

impl Device {
    pub(super) fn open(pci_address: &str) -> Result<Self, MonitorError> {
        const FUNCTION: &str = "nvmlDeviceGetHandleByPciBusId_v2";
        let nvml = Nvml::start()?;
        let address = CString::new(pci_address).unwrap_or_default();
        let mut handle = std::ptr::null_mut();
        match call!(nvml, FUNCTION, address.as_ptr() => *const c_char, &mut handle => *mut Handle) {
            Some(SUCCESS) => Ok(Self(nvml, handle)),
            Some(GPU_IS_LOST | UNKNOWN) => Err(MonitorError::Lost("the driver has lost the GPU".to_owned())),
            Some(INSUFFICIENT_POWER) => Err(MonitorError::Lost("its power cables are not all attached".to_owned())),
            Some(IRQ_ISSUE) => Err(MonitorError::Lost("the driver gets no interrupts from it".to_owned())),
            Some(RESET_REQUIRED) => Err(MonitorError::Lost("it needs a reset before it can be used".to_owned())),
            Some(NO_PERMISSION | NOT_FOUND | BLOCKED_BY_SYSTEM) => Err(MonitorError::Hidden),
            status => Err(unavailable(FUNCTION, status)),
        }
    }

    fn text(&self, name: &str) -> Option<String> {
        text(|buffer, length| call!(self.0, name, self.1 => Handle, buffer => *mut c_char, length => u32))
    }

    fn value<T: Default>(&self, name: &str) -> Option<T> {
        output(|value| call!(self.0, name, self.1 => Handle, value => *mut T))
    }

    fn chosen(&self, name: &str, which: u32) -> Option<u32> {
        output(|value| call!(self.0, name, self.1 => Handle, which => u32, value => *mut u32))
    }

    fn counter(&self, name: &str, first: u32, second: u32) -> Option<u64> {
        output(|value| call!(self.0, name, self.1 => Handle, first => u32, second => u32, value => *mut u64))
    }

    fn model(&self) -> Option<String> {
        self.text("nvmlDeviceGetName")
    }

    fn vbios(&self) -> Option<String> {
        self.text("nvmlDeviceGetVbiosVersion")
    }

    fn persistence(&self) -> Option<bool> {
        self.value::<u32>("nvmlDeviceGetPersistenceMode").map(|mode| mode != 0)
    }

    fn throttles(&self) -> Option<BTreeSet<Throttle>> {
        let reasons: u64 = self
            .value("nvmlDeviceGetCurrentClocksEventReasons")
            .or_else(|| self.value("nvmlDeviceGetCurrentClocksThrottleReasons"))?;
        Some(THROTTLES.iter().filter(|(bit, _)| reasons & bit != 0).map(|(_, throttle)| *throttle).collect())
    }

    /// The SM clock in MHz: now, and at most.
    fn clock(&self) -> [Option<u32>; 2] {
        ["nvmlDeviceGetClockInfo", "nvmlDeviceGetMaxClockInfo"].map(|name| self.chosen(name, CLOCK_SM))
    }

    fn celsius(&self) -> Option<u32> {
        self.chosen("nvmlDeviceGetTemperature", 0)
    }

    /// Bytes of memory, and of BAR1. Both structs are a total, then free and used.
    fn sizes(&self) -> [Option<u64>; 2] {
        ["nvmlDeviceGetMemoryInfo", "nvmlDeviceGetBAR1MemoryInfo"]
            .map(|name| self.value::<[u64; 3]>(name).map(|sizes| sizes[0]))
    }

    fn mig(&self) -> Option<bool> {
        let mut pending = 0;
        output(
            |mode| call!(self.0, "nvmlDeviceGetMigMode", self.1 => Handle, mode => *mut u32, &mut pending => *mut u32),
        )
        .map(|mode| mode != 0)
    }

    /// Since the driver was loaded.
    fn memory_errors(&self, kind: u32) -> Option<u64> {
        const VOLATILE: u32 = 0;
        self.counter("nvmlDeviceGetTotalEccErrors", kind, VOLATILE)
    }

    /// Whether a remap, or on older GPUs a page's retirement, awaits a reset; and whether a remap has failed.
    fn remapping(&self) -> [Option<bool>; 2] {
        let rows = output::<[u32; 4]>(|rows| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|index| rows.cast::<u32>().wrapping_add(index));
            call!(self.0, "nvmlDeviceGetRemappedRows", self.1 => Handle, a => *mut u32, b => *mut u32, c => *mut u32, d => *mut u32)
        });
        let pending = rows.map(|rows| rows[2]).or_else(|| self.value("nvmlDeviceGetRetiredPagesPendingStatus"));
        [pending, rows.map(|rows| rows[3])].map(|flag| flag.map(|flag| flag != 0))
    }

    /// How many links are up, and down. None if the state of any could not be read, since too few would then seem up.
    fn nvlinks(&self) -> Option<[u32; 2]> {
        let mut up = 0;
        let mut down = 0;
        for link in 0..MAX_NVLINKS {
            let mut is_up = 0;
            match call!(self.0, "nvmlDeviceGetNvLinkState", self.1 => Handle, link => u32, &mut is_up => *mut u32)? {
                SUCCESS if is_up != 0 => up += 1,
                SUCCESS => down += 1,
                // The GPU has no such link.
                INVALID_ARGUMENT | NOT_SUPPORTED => {}
                _ => return None,
            }
        }
        Some([up, down])
    }

    fn field(&self, field: u32, scope: u32) -> Option<u64> {
        let mut value = FieldValue::asking(field, scope);
        let status =
            call!(self.0, "nvmlDeviceGetFieldValues", self.1 => Handle, 1 => i32, &mut value => *mut FieldValue);
        value.number().filter(|_| status == Some(SUCCESS))
    }

    /// In the newest form that the driver knows.
    fn fabric(&self) -> Option<FabricInfo> {
        let ask = |version: u32| {
            let mut info = FabricInfo::asking(version);
            let status = call!(self.0, "nvmlDeviceGetGpuFabricInfoV", self.1 => Handle, &mut info => *mut FabricInfo);
            (status == Some(SUCCESS)).then_some(info)
        };
        FabricInfo::VERSIONS.into_iter().find_map(ask).or_else(|| {
            let mut info = FabricInfo::default();
            info.basic = self.value::<BasicFabricInfo>("nvmlDeviceGetGpuFabricInfo")?;
            Some(info)
        })
    }

    fn is_up(&self, link: u32) -> bool {
        self.chosen("nvmlDeviceGetNvLinkState", link) > Some(0)
    }

    /// How often its links had to recover. From Blackwell on, only a field has that.
    fn nvlink_errors(&self) -> Option<u64> {
        const RECOVERY: u32 = 1;
        let count = |link: u32| {
            self.counter("nvmlDeviceGetNvLinkErrorCounter", link, RECOVERY)
                .or_else(|| self.field(nvml_layout::NVLINK_RECOVERY_EVENTS, link))
        };
        (0..MAX_NVLINKS).filter_map(count).reduce(u64::saturating_add)
    }
}

impl Monitor for Device {
    fn vitals(&self) -> Result<Vitals, MonitorError> {
        let mut celsius = 0;
        let status = call!(self.0, "nvmlDeviceGetTemperature", self.1 => Handle, 0 => u32, &mut celsius => *mut u32);
        if status == Some(GPU_IS_LOST) {
            return Err(MonitorError::Lost("the driver has lost the GPU".to_owned()));
        }
        Ok(Vitals {
            throttles: self.throttles(),
            megahertz: self.chosen("nvmlDeviceGetClockInfo", CLOCK_SM),
            celsius: (status == Some(SUCCESS)).then_some(celsius),
            corrected_errors: self.memory_errors(CORRECTED),
            uncorrected_errors: self.memory_errors(UNCORRECTED),
        })
    }

    /// The total takes one call, where the driver has it.
    fn link_recoveries(&self) -> Option<u64> {
        self.field(nvml_layout::NVLINK_RECOVERIES_TOTAL, 0).or_else(|| self.nvlink_errors())
    }

    fn state(&self, known: Gpu) -> Gpu {
        let throttles = self.throttles();
        let [memory, bar1] = self.sizes();
        let [remap_pending, remap_failed] = self.remapping();
        let fabric = self.fabric().unwrap_or_default();
        Gpu {
            in_fabric: fabric.has_joined(),
            fabric: fabric.fabric(),
            recovery: self.field(nvml_layout::RECOVERY_ACTION, 0).and_then(Recovery::from_number),
            model: self.model(),
            vbios: self.vbios(),
            serial: self.text("nvmlDeviceGetSerial"),
            persistence: self.persistence(),
            throttles_read: throttles.is_some(),
            throttles: throttles.unwrap_or_default(),
            clock: self.clock(),
            celsius: self.celsius(),
            memory: memory.map(Bytes),
            bar1: bar1.map(Bytes).or(known.bar1),
            mig: self.mig(),
            uncorrected_errors: self.memory_errors(UNCORRECTED),
            remap_pending,
            remap_failed,
            nvlinks: self.nvlinks(),
            nvlink_errors: self.nvlink_errors(),
            ..known
        }
    }

    fn pcie_links(&self) -> Option<[PcieLink; 2]> {
        let link = |when: &str| {
            let read = |part: &str| {
                let value: u32 = self.value(&format!("nvmlDeviceGet{when}PcieLink{part}"))?;
                u8::try_from(value).ok().filter(|value| *value > 0)
            };
            Some(PcieLink { generation: read("Generation")?, lanes: read("Width")? })
        };
        Some([link("Curr")?, link("Max")?])
    }

    fn link_ends(&self) -> Vec<String> {
        let end = |link: u32| {
            // nvmlPciInfo_t is 68 bytes: a name of 16, then the domain, the bus and the device.
            let info = output::<[u32; 17]>(
                |info| call!(self.0, "nvmlDeviceGetNvLinkRemotePciInfo_v2", self.1 => Handle, link => u32, info => *mut [u32; 17]),
            );
            info.map(|info| format!("{:04x}:{:02x}:{:02x}.0", info[4], info[5], info[6]))
        };
        // From Blackwell on the switches are on no PCI bus.
        let is_switched = self.fabric().is_some_and(|fabric| fabric.has_joined().is_some());
        let ends = (0..MAX_NVLINKS).filter(|link| self.is_up(*link)).map(end);
        ends.filter_map(|end| end.or(is_switched.then(String::new))).collect()
    }

    fn link_rate(&self) -> Option<BitRate> {
        let link = (0..MAX_NVLINKS).find(|link| self.is_up(*link))?;
        let megabytes =
            self.field(nvml_layout::NVLINK_SPEED_COMMON, 0).or_else(|| self.field(nvml_layout::NVLINK_SPEED, link))?;
        (megabytes > 0).then(|| BitRate::mbit(8.0 * megabytes as f64))
    }

    fn has_processes(&self) -> Result<bool, MonitorError> {
        const FUNCTION: &str = "nvmlDeviceGetComputeRunningProcesses";
        // With no room for the list, the call asks for room just when the list is not empty.
        let list =
            |name: &str| call!(self.0, name, self.1 => Handle, &mut 0 => *mut u32, std::ptr::null_mut() => *mut c_void);
        match list("nvmlDeviceGetComputeRunningProcesses_v3").or_else(|| list(FUNCTION)) {
            Some(SUCCESS) => Ok(false),
            Some(INSUFFICIENT_SIZE) => Ok(true),
            status => Err(unavailable(FUNCTION, status)),
        }
    }
}
