//! What a device says about itself.

use bytemuck::Pod;
use hal_core::backend::Properties;
use hal_core::{
    DeviceInfo, DeviceKind, DeviceMemory, Error, FaultScope, Feature, Format, Result, Support,
};
use ocl::ffi::{self, cl_device_id, cl_platform_id};

use crate::driver::gate;
use crate::driver::info::query;
use crate::driver::object::{ClDevice, Owned};

pub(crate) const BACKEND: &str = "opencl";

// Queries that belong to extensions.
const UUID_KHR: u32 = 0x106A;
const PCI_BUS_INFO_KHR: u32 = 0x410F;
const WARP_SIZE_NV: u32 = 0x4003;
const GLOBAL_FREE_MEMORY_AMD: u32 = 0x4039;
const WAVEFRONT_WIDTH_AMD: u32 = 0x4043;

const I64_ATOMICS: [&str; 2] = ["cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"];

/// The bytes of kernel arguments that every full-profile device takes.
const MIN_PARAMETER_BYTES: usize = 1024;

/// One `cl_device_id` that this backend can use.
pub(crate) struct Hardware {
    id: Owned<ClDevice>,
    version: (u32, u32),
    extensions: String,
    pub(crate) driver: Driver,
}

/// The drivers whose habits need care of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Driver {
    Pocl,
    Oclgrind,
    Other,
}

/// The numbers in `OpenCL 3.0 vendor text`.
fn parse_version(text: &str) -> Option<(u32, u32)> {
    let (major, minor) = text.split_whitespace().nth(1)?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

impl Hardware {
    /// Refuses a device that cannot keep the calling convention.
    ///
    /// # Safety
    /// `id` is a live device.
    pub(crate) unsafe fn new(id: cl_device_id) -> Result<Self> {
        // SAFETY: the caller vouches for the device.
        let text = |name| unsafe { query!(clGetDeviceInfo(id, name)) }.text();
        let name = text(ffi::CL_DEVICE_NAME)?;
        let refuse = |why: &str| Err(Error::unsupported(format!("{name} {why}")));
        let version = parse_version(&text(ffi::CL_DEVICE_VERSION)?).unwrap_or_default();
        if version < (1, 2) {
            return refuse("is older than OpenCL 1.2");
        }
        let driver = if name.starts_with("Oclgrind") {
            // The simulator runs commands on whichever thread flushes them, with no locks.
            gate::serialize();
            Driver::Oclgrind
        } else if text(ffi::CL_DEVICE_VERSION)?.to_lowercase().contains("pocl") {
            Driver::Pocl
        } else {
            Driver::Other
        };
        let extensions = text(ffi::CL_DEVICE_EXTENSIONS)?;
        // SAFETY: as above.
        let id = unsafe { Owned::retain(id) }?;
        let this = Self { id, version, extensions, driver };
        let flag = |name| this.value::<u32>(name).map(|value| value != 0);
        if !flag(ffi::CL_DEVICE_AVAILABLE)? || !flag(ffi::CL_DEVICE_COMPILER_AVAILABLE)? {
            return refuse("is not available or has no compiler");
        }
        if flag(ffi::CL_DEVICE_ENDIAN_LITTLE)? != cfg!(target_endian = "little") {
            return refuse("has another byte order than the host");
        }
        let has_long =
            text(ffi::CL_DEVICE_PROFILE)? == "FULL_PROFILE" || this.has("cles_khr_int64");
        if !has_long || this.parameter_bytes()? < MIN_PARAMETER_BYTES {
            return refuse("lacks 64-bit integers or room for 1024 bytes of arguments");
        }
        Ok(this)
    }

    pub(crate) fn raw(&self) -> cl_device_id {
        self.id.raw()
    }

    pub(crate) fn platform(&self) -> Result<cl_platform_id> {
        // SAFETY: the device is alive.
        unsafe { query!(clGetDeviceInfo(self.raw(), ffi::CL_DEVICE_PLATFORM)) }.pointer()
    }

    fn value<T: Pod>(&self, name: u32) -> Result<T> {
        // SAFETY: the device is alive.
        unsafe { query!(clGetDeviceInfo(self.raw(), name)) }.value()
    }

    fn text(&self, name: u32) -> Result<String> {
        // SAFETY: the device is alive.
        unsafe { query!(clGetDeviceInfo(self.raw(), name)) }.text()
    }

    fn has(&self, extension: &str) -> bool {
        self.extensions.split_whitespace().any(|name| name == extension)
    }

    fn extended<T: Pod>(&self, extension: &str, name: u32) -> Option<T> {
        self.has(extension).then(|| self.value(name).ok())?
    }

    /// Priorities are properties of a call that came with OpenCL 2.0.
    pub(crate) fn has_priorities(&self) -> bool {
        self.version >= (2, 0) && self.has("cl_khr_priority_hints")
    }

    pub(crate) fn has_svm(&self) -> bool {
        self.version >= (2, 0)
            && self.value::<u64>(ffi::CL_DEVICE_SVM_CAPABILITIES).is_ok_and(|kinds| kinds != 0)
    }

    /// Whether kernels run on threads of PoCL's within this process.
    pub(crate) fn is_pocl_cpu(&self) -> bool {
        self.driver == Driver::Pocl && self.is_only_a_cpu()
    }

    /// The bytes that a kernel's arguments may take.
    pub(crate) fn parameter_bytes(&self) -> Result<usize> {
        self.value(ffi::CL_DEVICE_MAX_PARAMETER_SIZE)
    }

    /// The bytes that a `constant` variable may take.
    pub(crate) fn constant_bytes(&self) -> Result<u64> {
        self.value(ffi::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)
    }

    pub(crate) fn runs_native_kernels(&self) -> bool {
        let kinds = self.value::<u64>(ffi::CL_DEVICE_EXECUTION_CAPABILITIES);
        kinds.is_ok_and(|kinds| kinds & ffi::CL_EXEC_NATIVE_KERNEL != 0)
    }

    /// Whether the device's memory is simply the process's heap.
    pub(crate) fn is_only_a_cpu(&self) -> bool {
        let others = ffi::CL_DEVICE_TYPE_GPU | ffi::CL_DEVICE_TYPE_ACCELERATOR;
        self.value::<u64>(ffi::CL_DEVICE_TYPE).is_ok_and(|types| types & others == 0)
    }

    pub(crate) fn memory(&self) -> DeviceMemory {
        let free_kib = self.has("cl_amd_device_attribute_query").then(|| {
            // SAFETY: the device is alive.
            let figures = unsafe { query!(clGetDeviceInfo(self.raw(), GLOBAL_FREE_MEMORY_AMD)) };
            figures.list::<usize>().ok()?.first().copied()
        });
        let free = free_kib.flatten().map(|kib| kib as u64 * 1024);
        DeviceMemory::new(free, self.value(ffi::CL_DEVICE_GLOBAL_MEM_SIZE).ok())
    }

    pub(crate) fn info(&self, index: usize) -> Result<DeviceInfo> {
        let types = self.value::<u64>(ffi::CL_DEVICE_TYPE)?;
        let kind = if types & ffi::CL_DEVICE_TYPE_CPU != 0 {
            DeviceKind::Software
        } else if types & ffi::CL_DEVICE_TYPE_GPU == 0 {
            DeviceKind::Accelerator
        } else if self.value::<u32>(ffi::CL_DEVICE_HOST_UNIFIED_MEMORY).is_ok_and(|is| is != 0) {
            DeviceKind::IntegratedGpu
        } else {
            DeviceKind::DiscreteGpu
        };
        let mut info = DeviceInfo::new(BACKEND, index, self.text(ffi::CL_DEVICE_NAME)?, kind);
        let platform = self.platform()?;
        // SAFETY: platforms live as long as the process.
        let vendor =
            unsafe { query!(clGetPlatformInfo(platform, ffi::CL_PLATFORM_NAME)) }.text()?;
        let (release, (major, minor)) = (self.text(ffi::CL_DRIVER_VERSION)?, self.version);
        info.driver = Some(format!("{vendor} {release} (OpenCL {major}.{minor})"));
        info.uuid = self.extended("cl_khr_device_uuid", UUID_KHR);
        info.pci_address = self.extended::<[u32; 4]>("cl_khr_pci_bus_info", PCI_BUS_INFO_KHR).map(
            |[domain, bus, device, function]| {
                format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
            },
        );
        Ok(info)
    }

    pub(crate) fn properties(&self, index: usize) -> Result<Properties> {
        let mut properties = Properties::new(self.info(index)?);
        properties.formats = vec![Format::OPENCL_C, Format::STANDARD_WGSL, Format::WGSL];
        let bytes = |name| self.value::<u64>(name).map(|n| n.min(isize::MAX as u64) as usize);
        let narrow = |items: usize| u32::try_from(items).unwrap_or(u32::MAX).max(1);
        let granule = (self.value::<u32>(ffi::CL_DEVICE_MEM_BASE_ADDR_ALIGN)? as usize / 8)
            .next_power_of_two();

        let limits = &mut properties.limits;
        limits.alignment = granule.max(64);
        limits.max_allocation = bytes(ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE)? & !(limits.alignment - 1);
        limits.max_binding = limits.max_allocation;
        limits.max_shared_bytes = bytes(ffi::CL_DEVICE_LOCAL_MEM_SIZE)?;
        let parameter_bytes = self.parameter_bytes()?.min(4096);
        // A buffer takes 24 bytes. The rest of the hidden argument, the shared pointer and
        // padding fit in 128.
        limits.max_buffers = parameter_bytes / 64;
        limits.max_value_bytes = parameter_bytes - 24 * limits.max_buffers - 128;
        limits.max_group_items = narrow(self.value(ffi::CL_DEVICE_MAX_WORK_GROUP_SIZE)?);
        // SAFETY: the device is alive.
        let sizes =
            unsafe { query!(clGetDeviceInfo(self.raw(), ffi::CL_DEVICE_MAX_WORK_ITEM_SIZES)) };
        let sizes = sizes.list::<usize>()?;
        limits.max_group_size = [0, 1, 2].map(|axis| narrow(sizes.get(axis).copied().unwrap_or(1)));
        // OpenCL reports no limit on a grid, but an axis of 2^32 items is too long for 32-bit
        // devices and for many others.
        limits.max_groups = limits.max_group_size.map(|items| u64::from(u32::MAX / items));
        limits.max_items = 1 << 40;
        limits.subgroup_size = self
            .extended("cl_nv_device_attribute_query", WARP_SIZE_NV)
            .or_else(|| self.extended("cl_amd_device_attribute_query", WAVEFRONT_WIDTH_AMD));

        let constraints = &mut properties.constraints;
        constraints.granule = granule;
        constraints.max_fill_pattern = 16;
        constraints.needs_flush = true;
        // A GPU's driver may stage the source during the call, as Intel's does.
        constraints.eager_uploads = !self.is_only_a_cpu();

        let floats = self.value::<u64>(ffi::CL_DEVICE_SINGLE_FP_CONFIG)?;
        for (feature, is_native) in [
            (Feature::EventTiming, true),
            (Feature::PinnedMemory, true),
            (Feature::PitchedCopy, true),
            (Feature::Constants, true),
            (Feature::I64, true),
            (Feature::StreamPriorities, self.has_priorities()),
            (Feature::F16, self.has("cl_khr_fp16")),
            (Feature::F64, self.has("cl_khr_fp64")),
            (Feature::I64Atomics, I64_ATOMICS.iter().all(|extension| self.has(extension))),
            (Feature::NonFiniteFloats, floats & ffi::CL_FP_INF_NAN != 0),
            (Feature::Subnormals, floats & ffi::CL_FP_DENORM != 0),
        ] {
            properties.capabilities.set(feature, Support::native_if(is_native));
        }
        // A loop of compare-exchanges stands in for them.
        properties.capabilities.set(Feature::FloatAtomics, Support::Emulated);
        // After a command ends abnormally, OpenCL promises nothing about its context.
        properties.capabilities.fault_scope = FaultScope::Device;
        Ok(properties)
    }
}
