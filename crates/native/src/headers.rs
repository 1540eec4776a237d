//! The bindings against the vendors' own headers and libraries: NVIDIA's from PyPI, and AMD's from Debian and conda-forge.

use std::process::Command;

use railcheck_lab::{conda_packages, or_skip, python_packages, rocm_headers};
use railcheck_model::GpuVendor;

use crate::amd::{hip, rocblas};
use crate::nvidia::{cublas, cuda, nvml_layout};
use crate::{cufile, nccl};

#[test]
fn signatures_constants_layouts_and_symbols_are_nvidias() {
    let packages = "nvidia-cuda-runtime-cu12==12.9.79 nvidia-nccl-cu12==2.21.5 nvidia-cufile-cu12==1.14.1.1 nvidia-nvml-dev==13.0.87 nvidia-cublas-cu12==12.1.3.1";
    let Some(folder) = or_skip(python_packages("nvidia", packages)).map(|folder| folder.join("nvidia")) else { return };
    // nccl.h includes the runtime's headers, which need nvcc, for one type.
    let scratch = tempfile::tempdir().unwrap();
    for header in ["cuda_runtime.h", "cuda_fp16.h", "cuda_bf16.h"] {
        std::fs::write(
            scratch.path().join(header),
            "typedef struct CUstream_st *cudaStream_t;\n#define __CUDA_BF16_TYPES_EXIST__\n",
        )
        .unwrap();
    }
    // Of these, cuBLAS needs only the names of its complex numbers and of its halves.
    let numbers = "typedef struct { float x, y; } cuComplex; typedef struct { double x, y; } cuDoubleComplex;";
    std::fs::write(scratch.path().join("cuComplex.h"), numbers).unwrap();
    std::fs::write(scratch.path().join("driver_types.h"), "#define __host__\n#define __device__\n").unwrap();
    let conditions = [
        cublas::Functions::conditions(),
        cublas::constant_conditions(),
        cuda::Functions::conditions(),
        cuda::DmaBufFunctions::conditions(),
        cuda::constant_conditions(),
        nccl::Functions::conditions(),
        nccl::constant_conditions(),
        cufile::Functions::conditions(),
        cufile::constant_conditions(),
        cufile::layout_conditions(),
        nvml_layout::conditions(),
    ];
    let mut source =
        "#include <stddef.h>\n#include <cuda.h>\n#include <nccl.h>\n#include <cufile.h>\n#include <nvml.h>\n#include <cublas_v2.h>\n"
            .to_owned();
    source
        .extend(conditions.concat().iter().map(|condition| format!("_Static_assert({condition}, \"{condition}\");\n")));
    std::fs::write(scratch.path().join("check.c"), source).unwrap();
    let includes = ["cuda_runtime", "nccl", "cufile", "cu13", "cublas"]
        .map(|part| format!("-I{}/{part}/include", folder.display()));
    let output = Command::new("cc")
        .args(["-fsyntax-only", "-I.", "check.c"])
        .args(includes)
        .current_dir(&scratch)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let library = nccl::Nccl::load(GpuVendor::Nvidia, folder.join("nccl/lib/libnccl.so.2").to_str()).unwrap();
    assert_eq!((library.version().as_str(), library.is_accl()), ("2.21.5", false));
    let blas = folder.join("cublas/lib/libcublas.so.12");
    cublas::Functions::bind(crate::binding::load(blas.to_str().unwrap()).unwrap()).unwrap();
    cufile::Functions::bind(crate::binding::load(folder.join("cufile/lib/libcufile.so.0").to_str().unwrap()).unwrap())
        .unwrap();
}

#[test]
fn signatures_constants_and_symbols_are_amds() {
    let Some(includes) = or_skip(rocm_headers()) else { return };
    let conditions = [
        hip::Functions::conditions(),
        hip::DmaBufFunctions::conditions(),
        hip::constant_conditions(),
        rocblas::Functions::conditions(),
        rocblas::constant_conditions(),
        nccl::Functions::conditions(),
        nccl::constant_conditions(),
    ];
    let headers = ["hip/hip_runtime_api.h", "hsa/hsa_ext_amd.h", "rccl/rccl.h", "rocblas/rocblas.h"];
    let mut source: String = headers.map(|header| format!("#include <{header}>\n")).concat();
    source += "typedef hipStream_t cudaStream_t;\n";
    source
        .extend(conditions.concat().iter().map(|condition| format!("_Static_assert({condition}, \"{condition}\");\n")));
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-I"]).arg(includes).arg(file.path());
    railcheck_lab::output_of(&mut compiler).unwrap();

    let Some(folder) = or_skip(conda_packages("hip", "hip-runtime-amd=6.3.3")) else { return };
    let library = crate::binding::load(folder.join("lib/libamdhip64.so.6").to_str().unwrap()).unwrap();
    hip::DmaBufFunctions::bind(library).unwrap();
    // Without a GPU, the real runtime says so in its own words.
    if let Err(error) = hip::Hip::start(library) {
        assert!(matches!(&error, crate::GpuError::Lacking(text) if text.starts_with("hipInit: ")), "{error}");
    }
}
