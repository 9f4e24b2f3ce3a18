//! Devices, gates, and a framework that hands over tensors and counts their deletion.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::Duration;

use hal_dlpack::abi::{self, DLDevice, DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use hal_dlpack::{CopyPolicy, DataType, Managed, Tensor};
use hal_runtime::acl::Acl;
use hal_runtime::{Backend, Buffer, DeviceHandle, Grid, Result, StreamHandle};

pub(crate) type Versioned = DLManagedTensorVersioned;

/// A new device, or `None` if the backend is absent and `HAL_REQUIRE` does not list it.
pub(crate) fn open(name: &str) -> Option<DeviceHandle> {
    let opened = match name {
        "host" => hal_runtime::host::Host.open(0),
        "opencl" => hal_runtime::opencl::OpenCl.open(0),
        "wgpu" => hal_runtime::wgpu::Wgpu.open(0),
        // SAFETY: the emulator stands in for ACL.
        _ => unsafe { Acl::with_library(acl_emulator::library_path().unwrap()) }.open(0),
    };
    let opened = opened.map_err(|reason| hal_conformance::skip_without(name, reason)).ok()?;
    Some(DeviceHandle::new(opened).unwrap())
}

pub(crate) fn host() -> DeviceHandle {
    open("host").unwrap()
}

pub(crate) fn every_device() -> impl Iterator<Item = DeviceHandle> {
    ["host", "opencl", "wgpu", "acl"].into_iter().filter_map(open)
}

/// Holds a stream's later work back until the result is dropped.
pub(crate) fn gate(stream: &StreamHandle) -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    stream.callback(move |_| receiver.recv().or(Ok(()))).unwrap();
    sender
}

/// Queues a WGSL kernel that sets each `u32` to `x * factor + 1`.
pub(crate) fn step(stream: &StreamHandle, x: &Buffer, factor: u32) -> Result<()> {
    const STEP: &str = "
        @group(0) @binding(0) var<storage, read_write> x: array<u32>;
        @group(0) @binding(1) var<uniform> factor: u32;
        @compute @workgroup_size(4) fn step(@builtin(global_invocation_id) id: vec3u) {
            if id.x < arrayLength(&x) { x[id.x] = x[id.x] * factor + 1u; }
        }";
    let kernel = stream.device().load(&hal_runtime::wgsl("step.wgsl", STEP)?)?.kernel("step")?;
    stream.launch(&kernel, Grid::items(x.size() / 4), (x, factor))
}

pub(crate) fn words(buffer: &Buffer) -> Result<Vec<u32>> {
    buffer.device().download(&buffer.cast()?)
}

pub(crate) fn import(device: &DeviceHandle, tensor: Managed) -> Result<Buffer> {
    Ok(Tensor::import(device, tensor, CopyPolicy::Never)?.buffer().clone())
}

/// A description that a test may change before it is handed over.
#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) tensor: DLTensor,
    pub(crate) shape: Option<Vec<i64>>,
    pub(crate) strides: Option<Vec<i64>>,
    pub(crate) version: abi::DLPackVersion,
    pub(crate) flags: u64,
    memory: Arc<[AtomicU32]>,
    deletions: Arc<(Mutex<usize>, Condvar)>,
}

/// Host memory of another framework.
pub(crate) struct Producer(Arc<[AtomicU32]>);

impl Producer {
    pub(crate) fn new(words: impl IntoIterator<Item = u32>) -> Self {
        Self(words.into_iter().map(AtomicU32::new).collect())
    }

    pub(crate) fn words(&self) -> Vec<u32> {
        self.0.iter().map(|word| word.load(SeqCst)).collect()
    }

    /// A vector of `len` words from `first` on.
    pub(crate) fn offer(&self, first: u64, len: i64) -> Offer {
        let tensor = DLTensor {
            data: self.0.as_ptr().cast_mut().cast(),
            device: DLDevice { device_type: DLDevice::CPU, device_id: 0 },
            ndim: 1,
            dtype: DataType::U32.raw(),
            shape: std::ptr::null_mut(),
            strides: std::ptr::null_mut(),
            byte_offset: 4 * first,
        };
        let (memory, deletions) = (Arc::clone(&self.0), Arc::default());
        Offer {
            tensor,
            shape: Some(vec![len]),
            strides: None,
            version: abi::VERSION,
            flags: 0,
            memory,
            deletions,
        }
    }
}

impl Offer {
    /// A vector in memory that the test keeps alive itself.
    pub(crate) fn of(data: *mut c_void, device: DLDevice, first: u64, len: i64) -> Self {
        let mut offer = Producer::new([]).offer(first, len);
        (offer.tensor.data, offer.tensor.device) = (data, device);
        offer
    }

    pub(crate) fn with_layout(mut self, shape: &[i64], strides: &[i64]) -> Self {
        (self.shape, self.strides) = (Some(shape.to_vec()), Some(strides.to_vec()));
        self.tensor.ndim = shape.len() as i32;
        self
    }

    /// How often the deleters of its tensors have run.
    pub(crate) fn deletions(&self) -> usize {
        *self.deletions.0.lock().unwrap()
    }

    /// The same, once one has run. A release behind a kernel on the fallback host happens on that
    /// host's stream, and so may come just after the device's stream is idle.
    pub(crate) fn awaited_deletions(&self) -> usize {
        let ((count, changed), patience) = (&*self.deletions, Duration::from_secs(60));
        *changed.wait_timeout_while(count.lock().unwrap(), patience, |count| *count == 0).unwrap().0
    }

    /// The description, and the context that keeps what it points to.
    fn parts(&self) -> (DLTensor, *mut c_void) {
        let mut own = Box::new(self.clone());
        let pointer = |list: &mut Option<Vec<i64>>| {
            list.as_mut().map(|it| it.as_mut_ptr()).unwrap_or_default()
        };
        let (shape, strides) = (pointer(&mut own.shape), pointer(&mut own.strides));
        (DLTensor { shape, strides, ..self.tensor }, Box::into_raw(own).cast())
    }

    /// # Safety
    /// The context is from [`Self::parts`], and is not used again.
    unsafe fn delete(context: *mut c_void) {
        // SAFETY: the caller's promise.
        let Self { memory: _memory, deletions, .. } =
            *unsafe { Box::from_raw(context.cast::<Self>()) };
        *deletions.0.lock().unwrap() += 1;
        deletions.1.notify_all();
    }

    pub(crate) fn versioned(&self) -> Managed {
        unsafe extern "C" fn deleter(tensor: *mut Versioned) {
            // SAFETY: this is the box below.
            unsafe { Offer::delete(Box::from_raw(tensor).manager_ctx) }
        }
        let ((dl_tensor, manager_ctx), Self { version, flags, .. }) = (self.parts(), self);
        let tensor = Versioned {
            version: *version,
            manager_ctx,
            deleter: Some(deleter),
            flags: *flags,
            dl_tensor,
        };
        // SAFETY: the context keeps the lists and the memory, which tests read only when it is idle.
        unsafe { Managed::from_raw(NonNull::from(Box::leak(Box::new(tensor)))) }
    }

    pub(crate) fn older(&self) -> Managed<DLManagedTensor> {
        unsafe extern "C" fn deleter(tensor: *mut DLManagedTensor) {
            // SAFETY: this is the box below.
            unsafe { Offer::delete(Box::from_raw(tensor).manager_ctx) }
        }
        let (dl_tensor, manager_ctx) = self.parts();
        let tensor = DLManagedTensor { dl_tensor, manager_ctx, deleter: Some(deleter) };
        // SAFETY: as for the versioned form.
        unsafe { Managed::from_raw(NonNull::from(Box::leak(Box::new(tensor)))) }
    }
}

/// The words of an export in host memory, from its origin on.
pub(crate) fn read_exported(tensor: DLTensor, len: usize) -> Vec<u32> {
    assert_eq!((tensor.device.device_type, tensor.byte_offset), (DLDevice::CPU, 0));
    // SAFETY: each test asks only for words that its export covers.
    unsafe { std::slice::from_raw_parts(tensor.data.cast(), len) }.to_vec()
}
