//! The part of CANN's operator library that the model needs.
//!
//! An operator has two phases. The first checks its operands' descriptors, and gives an executor
//! and the size of a workspace. The second queues the work, and consumes the executor.

use std::env;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::LazyLock;

use hal_runtime::acl::{self, NativeStream};
use hal_runtime::{Access, Buffer, Error, ErrorKind, LibraryCall, Pod, Result, StreamHandle};
use libloading::Library;

/// Values of `cubeMathType`.
pub(super) const KEEP_DTYPE: i8 = 0;
pub(super) const USE_FP16: i8 = 2;
pub(super) const PARAM_INVALID: i32 = 161_002;
const FLOAT: i32 = 0;
const INT32: i32 = 3;
const FORMAT_ND: i32 = 2;
/// A tensor's data starts at a multiple of this, and its view at any element after that.
const ALIGNMENT: usize = 32;

type Raw = *mut c_void;
type Dims = *const i64;
type Destroy = unsafe extern "C" fn(Raw) -> i32;
type Run = unsafe extern "C" fn(Raw, u64, Raw, NativeStream) -> i32;

pub(super) struct Aclnn {
    create_tensor: unsafe extern "C" fn(Dims, u64, i32, Dims, i64, i32, Dims, u64, Raw) -> Raw,
    create_scalar: unsafe extern "C" fn(Raw, i32) -> Raw,
    destroy_tensor: Destroy,
    destroy_scalar: Destroy,
    destroy_executor: Destroy,
    plan_add: unsafe extern "C" fn(Raw, Raw, Raw, Raw, *mut u64, *mut Raw) -> i32,
    plan_matmul: unsafe extern "C" fn(Raw, Raw, Raw, i8, *mut u64, *mut Raw) -> i32,
    plan_addmm: unsafe extern "C" fn(Raw, Raw, Raw, Raw, Raw, Raw, i8, *mut u64, *mut Raw) -> i32,
    plan_embedding: unsafe extern "C" fn(Raw, Raw, Raw, *mut u64, *mut Raw) -> i32,
    add: Run,
    matmul: Run,
    addmm: Run,
    embedding: Run,
}

/// One of the library's objects. The second phase copies what its work needs from descriptors.
struct Object(Raw, Destroy);

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the function matches the object, which is destroyed once.
        unsafe { (self.1)(self.0) };
    }
}

pub(super) struct Tensor(Object);
pub(super) struct Scalar(Object);

/// An operator after its first phase.
pub(super) struct Operator {
    name: &'static str,
    run: Run,
    executor: Object,
    workspace_size: u64,
}

impl Aclnn {
    /// The emulator has the operators in ACL's own file, and CANN in another.
    pub(super) fn get() -> Result<&'static Self> {
        static LOADED: LazyLock<Result<Aclnn>> = LazyLock::new(|| {
            // SAFETY: the libraries are CANN's, or one that the user vouches for.
            let load = |name| unsafe { Aclnn::load(Library::new(name)?) };
            let emulator = env::var_os("HAL_ACL_LIBRARY").and_then(|path| load(path).ok());
            emulator.map_or_else(|| load("libopapi.so".into()), Ok).map_err(|error| {
                let advice = "install CANN's operator package, or use the portable kernels";
                Error::new(ErrorKind::Unavailable, format!("aclnn did not load; {advice}: {error}"))
            })
        });
        LOADED.as_ref().map_err(Error::clone)
    }

    /// # Safety
    /// What the library exports under aclnn's names is aclnn.
    unsafe fn load(library: Library) -> Result<Self, libloading::Error> {
        // It stays loaded, as ACL does.
        let library = ManuallyDrop::new(library);
        // SAFETY: the fields have the types of CANN's headers.
        unsafe {
            Ok(Self {
                create_tensor: *library.get(b"aclCreateTensor")?,
                create_scalar: *library.get(b"aclCreateScalar")?,
                destroy_tensor: *library.get(b"aclDestroyTensor")?,
                destroy_scalar: *library.get(b"aclDestroyScalar")?,
                destroy_executor: *library.get(b"aclDestroyAclOpExecutor")?,
                plan_add: *library.get(b"aclnnAddGetWorkspaceSize")?,
                plan_matmul: *library.get(b"aclnnMatmulGetWorkspaceSize")?,
                plan_addmm: *library.get(b"aclnnAddmmGetWorkspaceSize")?,
                plan_embedding: *library.get(b"aclnnEmbeddingGetWorkspaceSize")?,
                add: *library.get(b"aclnnAdd")?,
                matmul: *library.get(b"aclnnMatmul")?,
                addmm: *library.get(b"aclnnAddmm")?,
                embedding: *library.get(b"aclnnEmbedding")?,
            })
        }
    }

    /// Describes a buffer as rows of so many columns.
    pub(super) fn matrix(&self, buffer: &Buffer<f32>, columns: usize) -> Result<Tensor> {
        self.tensor(buffer, FLOAT, [buffer.len() / columns, columns], [columns, 1])
    }

    /// Describes the transpose of that matrix, in the same memory.
    pub(super) fn transposed_matrix(&self, buffer: &Buffer<f32>, columns: usize) -> Result<Tensor> {
        self.tensor(buffer, FLOAT, [columns, buffer.len() / columns], [1, columns])
    }

    /// Describes a vector of indices, which are below 2^31.
    pub(super) fn indices(&self, buffer: &Buffer<u32>) -> Result<Tensor> {
        self.tensor(buffer, INT32, [buffer.len()], [1])
    }

    fn tensor<T: Pod, const RANK: usize>(
        &self,
        buffer: &Buffer<T>,
        data_type: i32,
        shape: [usize; RANK],
        steps: [usize; RANK],
    ) -> Result<Tensor> {
        let first = acl::address(buffer)?;
        let skipped = first.addr() % ALIGNMENT;
        let (data, offset) = (first.wrapping_byte_sub(skipped), (skipped / size_of::<T>()) as i64);
        let [shape, steps] = [shape, steps].map(|sizes| sizes.map(|n| n as i64));
        let (shape, steps, stored) = (shape.as_ptr(), steps.as_ptr(), offset + buffer.len() as i64);
        // SAFETY: the call copies the three arrays, and only notes the data's address.
        let raw = unsafe {
            (self.create_tensor)(
                shape,
                RANK as u64,
                data_type,
                steps,
                offset,
                FORMAT_ND,
                &stored,
                1,
                data,
            )
        };
        created("aclCreateTensor", raw, self.destroy_tensor).map(Tensor)
    }

    pub(super) fn scalar(&self, mut value: f32) -> Result<Scalar> {
        // SAFETY: the call copies the value.
        let raw = unsafe { (self.create_scalar)((&raw mut value).cast(), FLOAT) };
        created("aclCreateScalar", raw, self.destroy_scalar).map(Scalar)
    }

    /// `out = left · right + bias`, where the rows of `bias` repeat.
    pub(super) fn plan_product(
        &self,
        stream: &StreamHandle,
        [out, left, right]: [&Tensor; 3],
        bias: Option<&Tensor>,
        one: &Scalar,
        math: i8,
    ) -> Result<Operator> {
        let [out, left, right, one] = [&out.0, &left.0, &right.0, &one.0].map(|object| object.0);
        match bias.map(|bias| bias.0.0) {
            // SAFETY: the descriptors are live, and each is of its parameter's kind.
            Some(bias) => self.plan(stream, "aclnnAddmm", self.addmm, |size, executor| unsafe {
                (self.plan_addmm)(bias, left, right, one, one, out, math, size, executor)
            }),
            // SAFETY: as above.
            None => self.plan(stream, "aclnnMatmul", self.matmul, |size, executor| unsafe {
                (self.plan_matmul)(left, right, out, math, size, executor)
            }),
        }
    }

    /// `out += factor * x`.
    pub(super) fn plan_add(
        &self,
        stream: &StreamHandle,
        [out, x]: [&Tensor; 2],
        factor: &Scalar,
    ) -> Result<Operator> {
        // SAFETY: the descriptors are live, and each is of its parameter's kind.
        self.plan(stream, "aclnnAdd", self.add, |size, executor| unsafe {
            (self.plan_add)(out.0.0, x.0.0, factor.0.0, out.0.0, size, executor)
        })
    }

    /// Each row of `out` becomes the row of `table` that `rows` names.
    pub(super) fn plan_embedding(
        &self,
        stream: &StreamHandle,
        [out, table, rows]: [&Tensor; 3],
    ) -> Result<Operator> {
        // SAFETY: the descriptors are live, and each is of its parameter's kind.
        self.plan(stream, "aclnnEmbedding", self.embedding, |size, executor| unsafe {
            (self.plan_embedding)(table.0.0, rows.0.0, out.0.0, size, executor)
        })
    }

    fn plan(
        &self,
        stream: &StreamHandle,
        name: &'static str,
        run: Run,
        first_phase: impl FnOnce(&mut u64, &mut Raw) -> i32,
    ) -> Result<Operator> {
        let (mut workspace_size, mut executor) = (0, null_mut());
        // SAFETY: a first phase queues nothing. It only needs the stream's context to be current.
        let status = unsafe {
            stream.foreign(&[], |work| {
                acl::with_stream(work, |_| Ok(first_phase(&mut workspace_size, &mut executor)))
            })
        }?;
        check(name, status)?;
        let executor = Object(executor, self.destroy_executor);
        Ok(Operator { name, run, executor, workspace_size })
    }
}

impl Operator {
    /// Queues the work as a part of the launch `call`.
    ///
    /// # Safety
    /// The descriptors that it was planned with still live. They describe the launch's arguments,
    /// and the output one that the launch writes.
    pub(super) unsafe fn run(self, call: &LibraryCall) -> Result<()> {
        let Self { name, run, executor, workspace_size } = self;
        // Dropped while the operator is still queued: the pool reuses it only behind that work.
        let workspace = call.stream().alloc::<u8>(workspace_size as usize)?;
        let scratch = acl::address(&workspace)?;
        // SAFETY: the work is on this stream, and touches only the arguments and the workspace.
        unsafe {
            call.foreign(&[workspace.used_as(Access::Write)], |work| {
                acl::with_stream(work, |stream| {
                    check(name, run(scratch, workspace_size, ManuallyDrop::new(executor).0, stream))
                })
            })
        }
    }
}

fn created(function: &str, raw: Raw, destroy: Destroy) -> Result<Object> {
    let refusal = || Error::new(ErrorKind::Driver, format!("{function} refused its arguments"));
    (!raw.is_null()).then(|| Object(raw, destroy)).ok_or_else(refusal)
}

fn check(operator: &str, status: i32) -> Result<()> {
    let failure = || Error::new(ErrorKind::Driver, format!("{operator} failed"));
    if status == 0 { Ok(()) } else { Err(failure().with_driver(status.into(), "")) }
}
