//! The `cl*` symbols that `cl-sys` declares, each passing its call to the library opened at run
//! time. All of them are here, so that an application's own use of `ocl` links too.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::library;

// Only the machine-level type of an argument matters to a forwarder.
type P = *mut c_void;
type S = usize;
type I = i32;
type U = u32;
type L = u64;

/// What a function answers when the library lacks it.
trait Missing {
    const ANSWER: Self;
}

impl Missing for I {
    const ANSWER: Self = ocl::ffi::CL_INVALID_OPERATION;
}

impl Missing for P {
    const ANSWER: Self = null_mut();
}

impl Missing for () {
    const ANSWER: Self = ();
}

macro_rules! forward {
    ($($name:ident($($type:ident)*) -> $answer:ty;)*) => {
        $(forward!(@name $name [] [$($type)*] $answer);)*
    };
    // Each step of the recursion makes a distinct `argument`.
    (@name $name:ident [$($named:tt)*] [$next:ident $($rest:ident)*] $answer:ty) => {
        forward!(@name $name [$($named)* argument: $next,] [$($rest)*] $answer);
    };
    (@name $name:ident [$($argument:ident: $type:ident,)*] [] $answer:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($argument: $type),*) -> $answer {
            type Function = unsafe extern "system" fn($($type),*) -> $answer;
            static TARGET: OnceLock<Function> = OnceLock::new();
            let find = || {
                let name = concat!(stringify!($name), "\0").as_bytes();
                // SAFETY: the table gives each function its type in the OpenCL headers.
                let found = unsafe { library::function(CStr::from_bytes_with_nul(name).ok()?) }?;
                Some(TARGET.get_or_init(|| found))
            };
            // A failure is not kept, since the library may load at a later call.
            match TARGET.get().or_else(find) {
                // SAFETY: the caller keeps the contract of the OpenCL function.
                Some(target) => unsafe { target($($argument),*) },
                None => <$answer>::ANSWER,
            }
        }
    };
}

forward! {
    clBuildProgram(P U P P P P) -> I;
    clCloneKernel(P P) -> P;
    clCompileProgram(P U P P U P P P P) -> I;
    clCreateBuffer(P L S P P) -> P;
    clCreateCommandQueue(P P L P) -> P;
    clCreateCommandQueueWithProperties(P P P P) -> P;
    clCreateContext(P U P P P P) -> P;
    clCreateContextFromType(P L P P P) -> P;
    clCreateFromGLBuffer(P L U P) -> P;
    clCreateFromGLRenderbuffer(P L U P) -> P;
    clCreateFromGLTexture(P L U I U P) -> P;
    clCreateFromGLTexture2D(P L U I U P) -> P;
    clCreateFromGLTexture3D(P L U I U P) -> P;
    clCreateImage(P L P P P P) -> P;
    clCreateImage2D(P L P S S S P P) -> P;
    clCreateImage3D(P L P S S S S S P P) -> P;
    clCreateKernel(P P P) -> P;
    clCreateKernelsInProgram(P U P P) -> I;
    clCreatePipe(P L U U P P) -> P;
    clCreateProgramWithBinary(P U P P P P P) -> P;
    clCreateProgramWithBuiltInKernels(P U P P P) -> P;
    clCreateProgramWithIL(P P S P) -> P;
    clCreateProgramWithSource(P U P P P) -> P;
    clCreateSampler(P U U U P) -> P;
    clCreateSamplerWithProperties(P P P) -> P;
    clCreateSubBuffer(P L U P P) -> P;
    clCreateSubDevices(P P U P P) -> I;
    clCreateUserEvent(P P) -> P;
    clEnqueueAcquireGLObjects(P U P U P P) -> I;
    clEnqueueBarrier(P) -> I;
    clEnqueueBarrierWithWaitList(P U P P) -> I;
    clEnqueueCopyBuffer(P P P S S S U P P) -> I;
    clEnqueueCopyBufferRect(P P P P P P S S S S U P P) -> I;
    clEnqueueCopyBufferToImage(P P P S P P U P P) -> I;
    clEnqueueCopyImage(P P P P P P U P P) -> I;
    clEnqueueCopyImageToBuffer(P P P P P S U P P) -> I;
    clEnqueueFillBuffer(P P P S S S U P P) -> I;
    clEnqueueFillImage(P P P P P U P P) -> I;
    clEnqueueMapBuffer(P P U L S S U P P P) -> P;
    clEnqueueMapImage(P P U L P P P P U P P P) -> P;
    clEnqueueMarker(P P) -> I;
    clEnqueueMarkerWithWaitList(P U P P) -> I;
    clEnqueueMigrateMemObjects(P U P L U P P) -> I;
    clEnqueueNDRangeKernel(P P U P P P U P P) -> I;
    clEnqueueNativeKernel(P P P S U P P U P P) -> I;
    clEnqueueReadBuffer(P P U S S P U P P) -> I;
    clEnqueueReadBufferRect(P P U P P P S S S S P U P P) -> I;
    clEnqueueReadImage(P P U P P S S P U P P) -> I;
    clEnqueueReleaseGLObjects(P U P U P P) -> I;
    clEnqueueSVMFree(P U P P P U P P) -> I;
    clEnqueueSVMMap(P U L P S U P P) -> I;
    clEnqueueSVMMemFill(P P P S S U P P) -> I;
    clEnqueueSVMMemcpy(P U P P S U P P) -> I;
    clEnqueueSVMMigrateMem(P U P P L U P P) -> I;
    clEnqueueSVMUnmap(P P U P P) -> I;
    clEnqueueTask(P P U P P) -> I;
    clEnqueueUnmapMemObject(P P P U P P) -> I;
    clEnqueueWaitForEvents(P U P) -> I;
    clEnqueueWriteBuffer(P P U S S P U P P) -> I;
    clEnqueueWriteBufferRect(P P U P P P S S S S P U P P) -> I;
    clEnqueueWriteImage(P P U P P S S P U P P) -> I;
    clFinish(P) -> I;
    clFlush(P) -> I;
    clGetCommandQueueInfo(P U S P P) -> I;
    clGetContextInfo(P U S P P) -> I;
    clGetDeviceAndHostTimer(P P P) -> I;
    clGetDeviceIDs(P L U P P) -> I;
    clGetDeviceInfo(P U S P P) -> I;
    clGetEventInfo(P U S P P) -> I;
    clGetEventProfilingInfo(P U S P P) -> I;
    clGetExtensionFunctionAddress(P) -> P;
    clGetExtensionFunctionAddressForPlatform(P P) -> P;
    clGetGLContextInfoKHR(P U S P P) -> I;
    clGetGLObjectInfo(P P P) -> I;
    clGetGLTextureInfo(P U S P P) -> I;
    clGetHostTimer(P P) -> I;
    clGetImageInfo(P U S P P) -> I;
    clGetKernelArgInfo(P U U S P P) -> I;
    clGetKernelInfo(P U S P P) -> I;
    clGetKernelSubGroupInfo(P P U S P S P P) -> I;
    clGetKernelWorkGroupInfo(P P U S P P) -> I;
    clGetMemObjectInfo(P U S P P) -> I;
    clGetPipeInfo(P U S P P) -> I;
    clGetPlatformIDs(U P P) -> I;
    clGetPlatformInfo(P U S P P) -> I;
    clGetProgramBuildInfo(P P U S P P) -> I;
    clGetProgramInfo(P U S P P) -> I;
    clGetSamplerInfo(P U S P P) -> I;
    clGetSupportedImageFormats(P L U U P P) -> I;
    clLinkProgram(P U P P U P P P P) -> P;
    clReleaseCommandQueue(P) -> I;
    clReleaseContext(P) -> I;
    clReleaseDevice(P) -> I;
    clReleaseEvent(P) -> I;
    clReleaseKernel(P) -> I;
    clReleaseMemObject(P) -> I;
    clReleaseProgram(P) -> I;
    clReleaseSampler(P) -> I;
    clRetainCommandQueue(P) -> I;
    clRetainContext(P) -> I;
    clRetainDevice(P) -> I;
    clRetainEvent(P) -> I;
    clRetainKernel(P) -> I;
    clRetainMemObject(P) -> I;
    clRetainProgram(P) -> I;
    clRetainSampler(P) -> I;
    clSVMAlloc(P L S U) -> P;
    clSVMFree(P P) -> ();
    clSetDefaultDeviceCommandQueue(P P P) -> I;
    clSetEventCallback(P I P P) -> I;
    clSetKernelArg(P U S P) -> I;
    clSetKernelArgSVMPointer(P U P) -> I;
    clSetKernelExecInfo(P U S P) -> I;
    clSetMemObjectDestructorCallback(P P P) -> I;
    clSetUserEventStatus(P I) -> I;
    clUnloadCompiler() -> I;
    clWaitForEvents(U P) -> I;
}
