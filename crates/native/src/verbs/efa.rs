//! libefa, the provider of AWS's EFA. Only it can make the device's reliable queue pairs.

use std::ffi::c_int;
use std::sync::OnceLock;

use railcheck_model::{Bytes, EfaAbilities};

use super::sys::{self, Context, EfaDeviceAttr, EfaQpInitAttr, Qp, QpInitAttrEx};
use super::{Call, Device, VerbsError};
use crate::binding::{c_functions, load};

c_functions! {
    Functions {
        efadv_query_device(
            *mut Context = "struct ibv_context *", *mut EfaDeviceAttr = "struct efadv_device_attr *", u32 = "uint32_t"
        ) -> c_int = "int";
        efadv_create_qp_ex(
            *mut Context = "struct ibv_context *", *mut QpInitAttrEx = "struct ibv_qp_init_attr_ex *",
            *mut EfaQpInitAttr = "struct efadv_qp_init_attr *", u32 = "uint32_t"
        ) -> *mut Qp = "struct ibv_qp *";
    }
}

/// Once a device is open, the loader gives the copy that libibverbs has loaded, which alone knows that device.
fn functions() -> Result<&'static Functions, VerbsError> {
    static LOADED: OnceLock<Result<Functions, String>> = OnceLock::new();
    let bind = || load("libefa.so.1").and_then(Functions::bind).map_err(|error| error.to_string());
    LOADED.get_or_init(bind).as_ref().map_err(|reason| VerbsError::Efa(reason.clone()))
}

impl Device {
    pub fn efa_abilities(&self, port: u8) -> Result<EfaAbilities, VerbsError> {
        let (query, mut attr) = (functions()?.efadv_query_device, EfaDeviceAttr::default());
        // SAFETY: the context is open, and the provider fills no more than the size that it is given.
        Call::Query.check(unsafe { query(self.context, &mut attr, size_of_val(&attr) as u32) })?;
        Ok(EfaAbilities {
            reads: attr.device_caps & sys::EFADV_DEVICE_ATTR_CAPS_RDMA_READ != 0,
            writes: attr.device_caps & sys::EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE != 0,
            largest_send: Bytes(self.port(port)?.max_message_bytes.into()),
            largest_rdma: Bytes(attr.max_rdma_size.into()),
        })
    }

    /// # Safety
    /// The domain and the completion queues are alive, and belong to this device.
    pub(super) unsafe fn create_srd(&self, mut attr: QpInitAttrEx) -> Result<*mut Qp, VerbsError> {
        let create = functions()?.efadv_create_qp_ex;
        let mut own = EfaQpInitAttr { driver_qp_type: sys::EFADV_QP_DRIVER_TYPE_SRD, ..EfaQpInitAttr::default() };
        attr.qp_type = sys::IBV_QPT_DRIVER;
        // SAFETY: the caller's promise.
        Call::CreateQp.non_null(unsafe { create(self.context, &mut attr, &mut own, size_of_val(&own) as u32) })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_signatures_are_the_headers_and_the_real_provider_has_them() {
        crate::binding::assert_in_c("infiniband/efadv.h", &super::Functions::conditions());
        assert!(super::functions().is_ok());
    }
}
