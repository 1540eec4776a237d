//! The environment variables whose values may leave a site. A secret can have any name, so a value is kept only if
//! its variable is listed here and it has the shape that is listed with it.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::secrets::{REMOVED, is_secret_name, pattern};

/// What a safe value holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SafeValue {
    /// Numbers, switches, and the names of devices and transports.
    Setting,
    /// Files or folders, with colons between them.
    Paths,
    /// A host list.
    Hosts,
}

/// Libraries have hundreds of numeric settings, and each release adds some.
const NUMERIC_NAMES: &str = r"(?:NCCL|RCCL|HSA|OFI_NCCL|TORCH_NCCL|NVSHMEM|UCX|UCC|CUFILE|CUDA|NVIDIA|OMPI_MCA|PMIX_MCA|MV2|MVP|I_MPI|MPIR_CVAR|MPICH|FI|OMP|MLX5|SHARP|HCOLL)_\w+
    |(?:ROCR|HIP)_VISIBLE_DEVICES|OMPI_COMM_WORLD_\w+
    |SLURM_(?:NNODES|NTASKS|NPROCS|PROCID|LOCALID|NODEID|JOB_NUM_NODES|(?:JOB|STEP)_GPUS|GPUS|\w+_(?:PER|ON)_(?:NODE|TASK|CPU|GPU|CORE|SOCKET))";
/// Small numbers and lists of them, such as Slurm's `8(x2)`; a size; a version; or a switch.
const NUMERIC_VALUE: &str = r"(?i:-?\d{1,5}(?:\(x\d+\))?(?:[,:-]\d{1,5}(?:\(x\d+\))?)*|\d{1,5}[kmg]i?b?|0x[\da-f]{1,4}|\d{1,3}(?:\.\d{1,3}){1,2}(?:-\d)?
    |y|n|yes|no|on|off|true|false|try|auto|all|none|inf|)";

/// A long number may be a PIN or an account, unless it counts bytes or time.
const SIZE_NAMES: &str = r"(?:NCCL|RCCL|NVSHMEM|UCX|CUFILE|CUDA|OMPI_MCA|MV2|MVP|I_MPI|MPIR_CVAR|FI)_\w*(?i:size|thresh|threshold|limit|bytes|timeout)
    |SLURM_MEM_PER_(?:NODE|CPU|GPU)";
const SIZE_VALUE: &str = r"\d{1,12}";

const WORD_NAMES: &str = r"(?:NCCL|RCCL)_(?:DEBUG|DEBUG_SUBSYS|ALGO|PROTO|NET|NET_PLUGIN|TUNER_PLUGIN|IB_HCA|IB_ADDR_FAMILY|SOCKET_IFNAME|SOCKET_FAMILY|NET_GDR_LEVEL|P2P_LEVEL|LAUNCH_MODE)
    |UCX_(?:TLS|NET_DEVICES|LOG_LEVEL|RNDV_SCHEME|IB_ADDR_TYPE|IB_REG_METHODS|SOCKADDR_TLS_PRIORITY)|UCC_(?:TLS|CLS|LOG_LEVEL)
    |OMPI_MCA_(?:pml|btl|mtl|osc|coll|btl_(?:tcp|openib)_if_(?:in|ex)clude|hwloc_base_binding_policy|rmaps_base_mapping_policy)|PMIX_MCA_gds
    |I_MPI_(?:FABRICS|OFI_PROVIDER|PIN_DOMAIN|PIN_ORDER)|FI_(?:PROVIDER|LOG_LEVEL|(?:VERBS|TCP)_IFACE)|MV2_(?:IBA_HCA|CPU_BINDING_POLICY)
    |HCOLL_MAIN_IB|GLOO_SOCKET_IFNAME|NVSHMEM_(?:HCA_LIST|REMOTE_TRANSPORT)|OMP_(?:PLACES|PROC_BIND|WAIT_POLICY)
    |CUFILE_LOGGING_LEVEL|CUDA_(?:DEVICE_ORDER|MODULE_LOADING)|NVIDIA_DRIVER_CAPABILITIES
    |SLURM_(?:MPI_TYPE|DISTRIBUTION|CPU_BIND_TYPE)|LANG|LC_(?:ALL|CTYPE|NUMERIC)|TERM";
/// Short words, such as `^=mlx5_0:1,mlx5_1:1`.
const WORD_VALUE: &str = r"\^?=?[\w.-]{1,16}(?:[,:;]\^?[\w.-]{1,16})*|AWS\ Libfabric";

const PATH_NAMES: &str = r"PATH|LD_LIBRARY_PATH|LD_PRELOAD|SHELL|LOADEDMODULES|CUDA_(?:HOME|PATH)|I_MPI_ROOT
    |NCCL_(?:DEBUG|CONF|TOPO|TOPO_DUMP|GRAPH)_FILE|CUFILE_(?:ENV_PATH_JSON|LOGFILE_PATH)";
const PATH_VALUE: &str = r"[\w./%+:~-]+";

const HOST_NAMES: &str = r"SLURM_(?:JOB_|STEP_)?NODELIST|SLURMD_NODENAME";
const HOST_VALUE: &str = r"[\w.,\[\]-]+";

static SAFE: LazyLock<[(Regex, Regex, SafeValue); 5]> = LazyLock::new(|| {
    let whole = |text: &str| pattern(&format!("(?x)^(?:{text})$"));
    [
        (NUMERIC_NAMES, NUMERIC_VALUE, SafeValue::Setting),
        (SIZE_NAMES, SIZE_VALUE, SafeValue::Setting),
        (WORD_NAMES, WORD_VALUE, SafeValue::Setting),
        (PATH_NAMES, PATH_VALUE, SafeValue::Paths),
        (HOST_NAMES, HOST_VALUE, SafeValue::Hosts),
    ]
    .map(|(names, value, kind)| (whole(names), whole(value), kind))
});

/// None unless the value is known to be safe.
pub fn safe_value(name: &str, value: &str) -> Option<SafeValue> {
    if is_secret_name(name) {
        return None;
    }
    let (_, _, kind) = SAFE.iter().find(|(names, shape, _)| names.is_match(name) && shape.is_match(value))?;
    Some(*kind)
}

/// The text, with the value taken from each `NAME=value` that is not known to be safe.
pub fn without_unsafe_values(text: &str) -> String {
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\b([A-Z][A-Z\d]*(?:_\w*)?)=("[^"\n]*"|'[^'\n]*'|[^\s"']+)"#));
    let checked = |found: &Captures| match safe_value(&found[1], found[2].trim_matches(['"', '\''])) {
        Some(_) => found[0].to_owned(),
        None => format!("{}={REMOVED}", &found[1]),
    };
    ASSIGNMENT.replace_all(text, checked).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_kept(entry: &str) -> bool {
        let (name, value) = entry.split_once('=').unwrap();
        safe_value(name, value).is_some()
    }

    #[test]
    fn the_settings_that_a_vendor_needs_are_kept() {
        for entry in [
            "NCCL_IB_PKEY=3",
            "NCCL_IB_HCA==mlx5_0:1,mlx5_1:1",
            "NCCL_SOCKET_IFNAME=^docker0,lo",
            "NCCL_BUFFSIZE=8388608",
            "NCCL_DEBUG_FILE=/tmp/nccl.%h.log",
            "UCX_RNDV_THRESH=16k",
            "OMPI_MCA_btl=^openib",
            "CUDA_VISIBLE_DEVICES=0,1,2,3",
            "CUDA_VERSION=12.4.1",
            "SLURM_TASKS_PER_NODE=8(x2),4",
            "SLURM_JOB_NODELIST=gpu[41-42]",
            "LANG=en_US.UTF-8",
        ] {
            assert!(is_kept(entry), "{entry}");
        }
    }

    #[test]
    fn a_value_needs_both_a_known_name_and_its_shape() {
        for entry in [
            "ANYTHING=1",
            "NCCL_ANYTHING=hunter2",
            "NCCL_ANYTHING=83920174",
            "NCCL_TOKEN=1234",
            "NCCL_COMM_ID=192.0.2.1:4000",
            "NCCL_DEBUG=INFO --token abc",
            "NCCL_IB_HCA=a-word-that-is-far-too-long",
            "OMPI_ARGV=train.py",
            "OMPI_MCA_orte_precondition_transports=0123456789abcdef-0123456789abcdef",
            "SLURM_EXPORT_ENV=ALL,A=b",
            "SLURM_JOB_UID=1000",
            "SLURM_JOB_ACCOUNT=physics",
            "PATH=/bin:https://me:abc@host",
            "LC_ANYTHING=abc",
        ] {
            assert!(!is_kept(entry), "{entry}");
        }
    }

    #[test]
    fn assignments_in_text_are_held_to_the_same_list() {
        assert_eq!(
            without_unsafe_values("-o BatchMode=yes -x DB='a b' UCX_TLS=rc,sm --export=ALL,A_b=c"),
            "-o BatchMode=yes -x DB=<removed> UCX_TLS=rc,sm --export=ALL,A_b=<removed>"
        );
    }
}
