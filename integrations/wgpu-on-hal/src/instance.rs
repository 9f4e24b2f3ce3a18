//! The instance and its one adapter.

use std::future::ready;
use std::pin::Pin;
use std::sync::{Arc, Weak};

use hal_runtime::{DeviceHandle, Result};
use parking_lot::Mutex;
use wgpu::custom::{
    AdapterInterface, DispatchAdapter, DispatchDevice, DispatchQueue, DispatchSurface,
    EnumerateAdapterFuture, InstanceInterface, RequestAdapterFuture, RequestDeviceFuture,
};
use wgpu::wgt::PollType;
use wgpu::{Backends, DownlevelFlags, WgslLanguageFeatures};

use crate::context::Context;
use crate::device::Device;
use crate::properties::{BACKEND, Properties};
use crate::queue::Queue;

#[derive(Debug)]
pub(crate) struct Instance(pub(crate) Option<Adapter>);

impl InstanceInterface for Instance {
    /// wgpu calls this only for its own backends. With no device to show, it has no adapter.
    fn new(_: wgpu::InstanceDescriptor) -> Self {
        Self(None)
    }

    unsafe fn create_surface(
        &self,
        _: wgpu::SurfaceTargetUnsafe,
    ) -> Result<DispatchSurface, wgpu::CreateSurfaceError> {
        // wgpu offers no way to put a message of our own in this error.
        use wgpu::wgc::instance::CreateSurfaceError::FailedToCreateSurfaceForAnyBackend;
        Err(FailedToCreateSurfaceForAnyBackend(Default::default()).into())
    }

    fn request_adapter(
        &self,
        options: &wgpu::RequestAdapterOptions<'_, '_>,
    ) -> Pin<Box<dyn RequestAdapterFuture>> {
        let is_hardware = |it: &Adapter| it.properties.info.device_type != wgpu::DeviceType::Cpu;
        let wants_surface = options.compatible_surface.is_some();
        let wants_software =
            options.force_fallback_adapter && self.0.as_ref().is_some_and(is_hardware);
        let ours_if = |condition| if condition { BACKEND.into() } else { Backends::empty() };
        let adapter = self.0.clone().filter(|_| !wants_surface && !wants_software);
        let not_found = wgpu::RequestAdapterError::NotFound {
            active_backends: BACKEND.into(),
            requested_backends: BACKEND.into(),
            supported_backends: BACKEND.into(),
            no_fallback_backends: ours_if(wants_software),
            no_adapter_backends: ours_if(self.0.is_none()),
            incompatible_surface_backends: ours_if(wants_surface),
        };
        Box::pin(ready(adapter.map(DispatchAdapter::custom).ok_or(not_found)))
    }

    fn enumerate_adapters(&self, backends: Backends) -> Pin<Box<dyn EnumerateAdapterFuture>> {
        let adapter = self.0.clone().filter(|_| backends.contains(BACKEND.into()));
        Box::pin(ready(adapter.into_iter().map(DispatchAdapter::custom).collect()))
    }

    fn poll_all_devices(&self, force_wait: bool) -> bool {
        let poll = if force_wait { PollType::wait_indefinitely() } else { PollType::Poll };
        let opened = self.0.iter().flat_map(|adapter| adapter.opened.lock().clone());
        let busy = (opened.filter_map(|context| context.upgrade()))
            .filter(|context| !context.poll(poll.clone()).is_ok_and(|it| it.is_queue_empty()));
        busy.count() == 0
    }

    fn wgsl_language_features(&self) -> WgslLanguageFeatures {
        WgslLanguageFeatures::Packed4x8IntegerDotProduct
            | WgslLanguageFeatures::UnrestrictedPointerParameters
            | WgslLanguageFeatures::PointerCompositeAccess
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    device: DeviceHandle,
    properties: Properties,
    /// For `Instance::poll_all`.
    opened: Arc<Mutex<Vec<Weak<Context>>>>,
}

impl Adapter {
    pub(crate) fn new(device: &DeviceHandle) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            properties: Properties::of(device)?,
            opened: Arc::default(),
        })
    }

    #[cfg(feature = "burn")]
    pub(crate) fn limit_storage_bindings(&mut self, bytes: u64) {
        let limit = &mut self.properties.limits.max_storage_buffer_binding_size;
        *limit = bytes.min(*limit);
    }

    /// A device with all of the adapter's features and limits.
    pub(crate) fn open_in_full(&self) -> Result<Arc<Context>> {
        self.open(self.properties.clone(), None)
    }

    fn open(&self, properties: Properties, label: Option<&str>) -> Result<Arc<Context>> {
        let context = Arc::new(Context::new(&self.device, properties, label.unwrap_or("wgpu"))?);
        let mut opened = self.opened.lock();
        opened.retain(|context| context.strong_count() > 0);
        opened.push(Arc::downgrade(&context));
        Ok(context)
    }
}

impl AdapterInterface for Adapter {
    fn request_device(
        &self,
        desc: &wgpu::DeviceDescriptor<'_>,
    ) -> Pin<Box<dyn RequestDeviceFuture>> {
        let granted = self.properties.granted(desc.required_features, &desc.required_limits);
        Box::pin(ready(match granted.and_then(|granted| self.open(granted, desc.label)) {
            Ok(context) => Ok((
                DispatchDevice::custom(Device(Arc::clone(&context))),
                DispatchQueue::custom(Queue(context)),
            )),
            Err(error) => Err(wgpu::RequestDeviceError::from_message(error.to_string())),
        }))
    }

    fn features(&self) -> wgpu::Features {
        self.properties.features
    }

    fn limits(&self) -> wgpu::Limits {
        self.properties.limits.clone()
    }

    fn get_info(&self) -> wgpu::AdapterInfo {
        self.properties.info.clone()
    }

    fn downlevel_capabilities(&self) -> wgpu::DownlevelCapabilities {
        let flags = DownlevelFlags::COMPUTE_SHADERS
            | DownlevelFlags::INDIRECT_EXECUTION
            | DownlevelFlags::BUFFER_BINDINGS_NOT_16_BYTE_ALIGNED
            | DownlevelFlags::UNRESTRICTED_INDEX_BUFFER
            | DownlevelFlags::NONBLOCKING_QUERY_RESOLVE
            | DownlevelFlags::SHADER_F16_IN_F32;
        wgpu::DownlevelCapabilities { flags, ..Default::default() }
    }

    fn is_surface_supported(&self, _: &DispatchSurface) -> bool {
        false
    }

    fn get_texture_format_features(&self, _: wgpu::TextureFormat) -> wgpu::TextureFormatFeatures {
        wgpu::TextureFormatFeatures {
            allowed_usages: wgpu::TextureUsages::empty(),
            flags: wgpu::TextureFormatFeatureFlags::empty(),
        }
    }

    fn get_presentation_timestamp(&self) -> wgpu::PresentationTimestamp {
        wgpu::PresentationTimestamp::INVALID_TIMESTAMP
    }

    fn cooperative_matrix_properties(&self) -> Vec<wgpu::CooperativeMatrixProperties> {
        Vec::new()
    }
}
