//! Sets a kernel's arguments and queues it.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use hal_core::backend::{Argument, Kernel, Launch};
use hal_core::{Error, Result};
use ocl::ffi::{self, cl_mem};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::hidden::{Layout, Table, Tables, Words};
use crate::context::Context;
use crate::driver::object::{ClKernel, ClMem, ClProgram, ClQueue, Owned};
use crate::driver::status::call;
use crate::memory::{Region, Window};

const INSTANCES: usize = 16;

/// What one stream keeps for its launches.
pub(crate) struct Launcher {
    /// The copy of each kernel that it prefers. Arguments are state of a `cl_kernel`, so streams
    /// that shared one would overwrite each other's arguments.
    instance: usize,
    tables: Tables,
}

/// One kernel of a program.
pub(super) struct ClFunction {
    pub(super) instances: [LazyInstance; INSTANCES],
    pub(super) program: Arc<Owned<ClProgram>>,
    pub(super) name: CString,
    pub(super) layout: Layout,
    pub(super) max_group_items: u32,
    pub(super) max_shared_bytes: usize,
    pub(super) context: Arc<Context>,
}

impl Kernel for ClFunction {
    fn max_group_items(&self) -> Option<u32> {
        Some(self.max_group_items)
    }

    fn max_shared_bytes(&self) -> Option<usize> {
        Some(self.max_shared_bytes)
    }
}

/// An instance, made on first use, on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct LazyInstance(Mutex<Option<Instance>>);

/// A `cl_kernel` and the arguments that it holds.
struct Instance {
    kernel: Owned<ClKernel>,
    held: Vec<BoundArgument>,
    /// The table that the hidden argument names, which must live as long as it is set.
    table: Option<Table>,
}

enum BoundArgument {
    Unknown,
    Null,
    /// Weak, so that an idle kernel keeps no freed segment from the driver.
    Window([usize; 3], Weak<Owned<ClMem>>),
    Bytes(Vec<u8>),
    Shared(usize),
}

pub(super) fn create_kernel(program: &Owned<ClProgram>, name: &CStr) -> Result<Owned<ClKernel>> {
    // SAFETY: the program is alive and the name ends in NUL.
    unsafe {
        Owned::create("clCreateKernel", |code| {
            ffi::clCreateKernel(program.raw(), name.as_ptr(), code)
        })
    }
}

impl Instance {
    /// Passes an argument, and returns what was held before.
    ///
    /// # Safety
    /// `value` is null or has `size` bytes, which suit the parameter.
    unsafe fn set(
        &mut self,
        index: usize,
        size: usize,
        value: *const c_void,
    ) -> Result<BoundArgument> {
        let before = std::mem::replace(&mut self.held[index], BoundArgument::Unknown);
        // SAFETY: `&mut self` excludes other threads, and the caller vouches for the value.
        unsafe { call!(clSetKernelArg(self.kernel.raw(), index as u32, size, value)) }
            .map_err(|error| error.with_index(index).context(format!("argument {index}")))?;
        Ok(before)
    }

    /// The window must be kept until the kernel is queued.
    fn set_buffer(&mut self, index: usize, region: Option<&Region>) -> Result<Option<Window>> {
        match (&self.held[index], region) {
            (BoundArgument::Null, None) => return Ok(None),
            (BoundArgument::Window(key, window), Some(region)) if *key == region.key() => {
                if let Some(window) = window.upgrade() {
                    return Ok(Some(window));
                }
            }
            _ => {}
        }
        let window = region.map(Region::window).transpose()?;
        let mem: cl_mem = window.as_ref().map_or(null_mut(), |window| window.raw());
        // SAFETY: the signature has a buffer here, which takes a live `cl_mem` or null.
        unsafe { self.set(index, size_of::<cl_mem>(), (&raw const mem).cast()) }?;
        self.held[index] = match region.zip(window.as_ref()) {
            Some((region, window)) => BoundArgument::Window(region.key(), Arc::downgrade(window)),
            None => BoundArgument::Null,
        };
        Ok(window)
    }

    /// Passes `bytes` in the table that `table` gives for them, or by value if it gives none.
    fn set_bytes(
        &mut self,
        index: usize,
        bytes: &[u8],
        table: impl FnOnce() -> Result<Option<Table>>,
    ) -> Result<()> {
        if matches!(&self.held[index], BoundArgument::Bytes(held) if held == bytes) {
            return Ok(());
        }
        let table = table()?;
        let mem: Option<cl_mem> = table.as_ref().map(|table| table.raw());
        let (size, value) = match &mem {
            Some(mem) => (size_of::<cl_mem>(), std::ptr::from_ref(mem).cast()),
            None => (bytes.len(), bytes.as_ptr().cast()),
        };
        // SAFETY: the kernel takes these bytes in this form, and a table is kept below.
        let mut copy = match unsafe { self.set(index, size, value) }? {
            BoundArgument::Bytes(storage) => storage,
            _ => Vec::new(),
        };
        if table.is_some() {
            self.table = table;
        }
        bytes.clone_into(&mut copy);
        self.held[index] = BoundArgument::Bytes(copy);
        Ok(())
    }

    fn set_shared(&mut self, index: usize, size: usize) -> Result<()> {
        if !matches!(self.held[index], BoundArgument::Shared(held) if held == size) {
            // SAFETY: a `local` pointer takes a size, which must not be 0, and no value.
            unsafe { self.set(index, size.max(1), null()) }?;
            self.held[index] = BoundArgument::Shared(size);
        }
        Ok(())
    }
}

impl Launcher {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self { instance: NEXT.fetch_add(1, Relaxed) % INSTANCES, tables: Tables::default() }
    }

    /// # Safety
    /// As for [`hal_core::Stream::submit`], on the stream that owns `queue`. `after` has live events.
    pub(crate) unsafe fn enqueue(
        &mut self,
        queue: &Owned<ClQueue>,
        launch: &Launch,
        after: &[ffi::cl_event],
    ) -> Result<()> {
        let foreign = || Error::invalid("the kernel is not an OpenCL device's");
        let function = launch.kernel::<ClFunction>().ok_or_else(foreign)?;
        let mut regions = SmallVec::<[_; 8]>::new();
        for span in launch.buffers() {
            regions.push(span.as_ref().map(Region::around).transpose()?);
        }
        Region::unite(&mut regions);

        let signature = launch.signature();
        let last = signature.params().len() + usize::from(signature.has_shared_memory());
        // A driver may block in a launch, so no stream waits for another's instance. If all of them are
        // in use, the launch gets one of its own.
        let mut choices = (0..INSTANCES).map(|step| (self.instance + step) % INSTANCES);
        let mut free = choices.find_map(|index| function.instances[index].0.try_lock());
        let mut own = None;
        let instance = match free.as_deref_mut().unwrap_or(&mut own) {
            Some(instance) => instance,
            empty => empty.insert(Instance {
                kernel: create_kernel(&function.program, &function.name)?,
                held: (0..=last).map(|_| BoundArgument::Unknown).collect(),
                table: None,
            }),
        };

        let mut hidden = Words::new(launch, function.layout);
        let mut windows = SmallVec::<[_; 8]>::new();
        let mut regions = regions.iter().map(Option::as_ref);
        for (index, (param, argument)) in launch.arguments().enumerate() {
            match argument {
                Argument::Value(bytes) => instance.set_bytes(index, bytes, || Ok(None))?,
                Argument::Buffer(span, _) => {
                    let region = regions.next().flatten();
                    if let Some((span, region)) = span.zip(region) {
                        let length = span.size() / param.element.size();
                        hidden.set_view(windows.len(), region.offset(), length);
                    }
                    windows.push(instance.set_buffer(index, region)?);
                }
            }
        }
        if signature.has_shared_memory() {
            instance.set_shared(last - 1, launch.shared_bytes)?;
        }
        instance.set_bytes(last, hidden.bytes(), || {
            let table = || self.tables.holding(&function.context, hidden.bytes());
            function.layout.in_buffer.then(table).transpose()
        })?;

        let group = launch.group_size.map(|items| items as usize);
        let grid = [0, 1, 2].map(|axis| launch.groups[axis] as usize * group[axis]);
        let axes = if grid[1..] == [1, 1] { 1 } else { 3 };
        let (queue, kernel) = (queue.raw(), instance.kernel.raw());
        let (grid, group) = (grid.as_ptr(), group.as_ptr());
        let (waits, list) =
            (after.len() as u32, if after.is_empty() { null() } else { after.as_ptr() });
        // SAFETY: every argument is set and its window alive. The module's author vouches for the code.
        unsafe {
            call!(clEnqueueNDRangeKernel(
                queue,
                kernel,
                axes,
                null(),
                grid,
                group,
                waits,
                list,
                null_mut()
            ))
        }
    }
}
