//! The `cl_kernel` objects of one kernel, each of which remembers its arguments.
//!
//! Ordinary launches borrow one of a few that the kernel keeps, and set the arguments that differ.
//! A launch that a graph repeats gets one of its own, and then sets none.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Weak};

use hal_core::Result;
use hal_core::backend::Launch;
use ocl::ffi::{self, cl_mem};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::hidden::Table;
use crate::driver::object::{ClKernel, ClMem, ClProgram, ClQueue, Owned};
use crate::driver::status::call;
use crate::memory::{Region, Window};

pub(super) const INSTANCES: usize = 16;

/// Which instance a launch uses.
pub(super) enum Choice<'a> {
    /// One of the kernel's, which is that with this index if it is free.
    Shared(usize),
    /// The launch's own, which is made if need be.
    Own(&'a mut Option<Instance>),
}

/// The copies of one kernel. Arguments are state of a `cl_kernel`, so streams that shared one would
/// overwrite each other's arguments.
pub(super) struct Instances {
    all: [LazyInstance; INSTANCES],
    program: Arc<Owned<ClProgram>>,
    name: CString,
    arguments: usize,
}

impl Instances {
    pub(super) fn new(program: &Arc<Owned<ClProgram>>, name: CString, arguments: usize) -> Self {
        Self { all: Default::default(), program: Arc::clone(program), name, arguments }
    }

    /// A `cl_kernel` that no launch uses.
    pub(super) fn create(&self) -> Result<Owned<ClKernel>> {
        create_kernel(&self.program, &self.name)
    }

    /// Lends an instance.
    #[inline]
    pub(super) fn with(
        &self,
        choice: Choice,
        work: impl FnOnce(&mut Instance) -> Result<()>,
    ) -> Result<()> {
        let (mut free, mut passing);
        let place = match choice {
            // A driver may block in a launch, so no stream waits for another's instance. If all of
            // them are in use, the launch gets a new one.
            Choice::Shared(preferred) => {
                let mut indices = (0..INSTANCES).map(|step| (preferred + step) % INSTANCES);
                (free, passing) = (indices.find_map(|index| self.all[index].0.try_lock()), None);
                free.as_deref_mut().unwrap_or(&mut passing)
            }
            Choice::Own(place) => {
                // A variant of a WGSL kernel may have been evicted and built again since.
                place.take_if(|instance| !Arc::ptr_eq(&instance.program, &self.program));
                place
            }
        };
        work(match place {
            Some(instance) => instance,
            empty => empty.insert(Instance {
                kernel: self.create()?,
                program: Arc::clone(&self.program),
                held: (0..self.arguments).map(|_| BoundArgument::Unknown).collect(),
                table: None,
            }),
        })
    }
}

/// An instance, made on first use, on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct LazyInstance(Mutex<Option<Instance>>);

/// A `cl_kernel` and the arguments that it holds.
pub(super) struct Instance {
    kernel: Owned<ClKernel>,
    program: Arc<Owned<ClProgram>>,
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

fn create_kernel(program: &Owned<ClProgram>, name: &CStr) -> Result<Owned<ClKernel>> {
    // SAFETY: the program is alive and the name ends in NUL.
    unsafe {
        Owned::create("clCreateKernel", |code| {
            ffi::clCreateKernel(program.raw(), name.as_ptr(), code)
        })
    }
}

impl Instance {
    /// The windows that it holds, unless one has been released or an argument is not set.
    #[inline]
    pub(super) fn windows(&self) -> Option<SmallVec<[Window; 8]>> {
        let mut windows = SmallVec::new();
        for argument in &self.held {
            match argument {
                BoundArgument::Unknown => return None,
                BoundArgument::Window(_, window) => windows.push(window.upgrade()?),
                BoundArgument::Null | BoundArgument::Bytes(_) | BoundArgument::Shared(_) => {}
            }
        }
        Some(windows)
    }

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
    #[inline]
    pub(super) fn set_buffer(
        &mut self,
        index: usize,
        region: Option<&Region>,
    ) -> Result<Option<Window>> {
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
    #[inline]
    pub(super) fn set_bytes(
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

    pub(super) fn set_shared(&mut self, index: usize, size: usize) -> Result<()> {
        if !matches!(self.held[index], BoundArgument::Shared(held) if held == size) {
            // SAFETY: a `local` pointer takes a size, which must not be 0, and no value.
            unsafe { self.set(index, size.max(1), null()) }?;
            self.held[index] = BoundArgument::Shared(size);
        }
        Ok(())
    }

    /// Queues the kernel with the launch's grid.
    ///
    /// # Safety
    /// Every argument is set and its window alive, and the code is sound with them. `after` has live
    /// events.
    #[inline]
    pub(super) unsafe fn enqueue(
        &mut self,
        queue: &Owned<ClQueue>,
        launch: &Launch,
        after: &[ffi::cl_event],
    ) -> Result<()> {
        let group = launch.group_size.map(|items| items as usize);
        let grid = [0, 1, 2].map(|axis| launch.groups[axis] as usize * group[axis]);
        let axes = if grid[1..] == [1, 1] { 1 } else { 3 };
        let (queue, kernel) = (queue.raw(), self.kernel.raw());
        let (grid, group) = (grid.as_ptr(), group.as_ptr());
        let (waits, list) =
            (after.len() as u32, if after.is_empty() { null() } else { after.as_ptr() });
        // SAFETY: the queue and the kernel are alive, and the caller vouches for the rest.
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
