//! The backend and the process around it: signals, forks, and shortages that pass.

use std::ffi::c_int;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use anyhow::Result;
use hal_core::{Backend, ErrorKind};
use hal_opencl::OpenCl;

use crate::support::{in_child, is_child, load_body, open, optional, run, run_child, scratch};

/// Whether the machine has a device. A child must not ask, since its test is about the first call.
fn has_device() -> bool {
    is_child() || optional("opencl", open()).is_some()
}

/// Each signal's handler and flags.
fn actions() -> Vec<(usize, c_int)> {
    // SAFETY: the action is plain data, and the call only fills it in.
    let action = |signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        // The C library adds a flag of its own to every action that is set.
        (action.sa_sigaction, action.sa_flags & (libc::SA_SIGINFO | libc::SA_ONSTACK))
    };
    (1..32).map(action).collect()
}

const DIVIDE: &str = "if (HAL_LEN(x) < 5) return;
    x[3] = x[1] / x[0] + (int)x[2] / (int)x[3] + ((ulong)x[1] << 32) % x[0]; x[4] = 7;";

#[test]
fn the_program_keeps_its_signal_handlers() -> Result<()> {
    static CAUGHT: AtomicU32 = AtomicU32::new(0);
    extern "C" fn catch(signal: c_int) {
        CAUGHT.fetch_or(1 << signal, SeqCst);
    }
    let test = "surroundings::the_program_keeps_its_signal_handlers";
    // Without its own handler, PoCL leaves LLVM to install the others in the first build.
    let in_child = |handler| in_child(test, &[("POCL_SIGFPE_HANDLER", handler)]);
    if !has_device() || !(in_child("1")? || in_child("0")?) {
        return Ok(());
    }
    let signals = [libc::SIGUSR1, libc::SIGINT, libc::SIGTERM, libc::SIGFPE];
    for signal in signals {
        // SAFETY: the handler uses only an atomic.
        unsafe { libc::signal(signal, catch as extern "C" fn(c_int) as usize) };
    }
    let mut before = actions();
    OpenCl.devices()?;
    let device = open()?;
    assert_eq!(actions(), before);

    let divisor = u32::from(std::env::var("POCL_SIGFPE_HANDLER")? == "0");
    let data = [divisor, 5, 1 << 31, if divisor == 0 { u32::MAX } else { 1 }, 0];
    assert_eq!(run(&load_body(&device, "", DIVIDE)?, 1, &data)?[4], 7);
    let (mut after, arithmetic) = (actions(), libc::SIGFPE as usize - 1);
    after.remove(arithmetic);
    before.remove(arithmetic);
    assert_eq!(after, before);
    for signal in signals {
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(signal) };
        assert_eq!(CAUGHT.swap(0, SeqCst), 1 << signal);
    }
    Ok(())
}

#[test]
#[cfg(target_arch = "x86_64")]
fn only_kernels_survive_a_division_by_zero() -> Result<()> {
    if !is_child() {
        if has_device() {
            let output = run_child("surroundings::only_kernels_survive_a_division_by_zero", &[])?;
            let printed = String::from_utf8_lossy(&output.stdout);
            let has_run = printed.contains("the kernel gave 7") && printed.contains("reported");
            assert!(has_run && output.status.signal() == Some(libc::SIGFPE), "{output:?}");
        }
        return Ok(());
    }
    // A crash reporter, which counts on the fault to end the process when it happens again.
    extern "C" fn report(_: c_int) {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        // SAFETY: both calls are safe in a signal.
        unsafe {
            if CALLS.fetch_add(1, SeqCst) > 0 {
                libc::_exit(1);
            }
            libc::write(1, c"reported".as_ptr().cast(), 8);
        }
    }
    // SAFETY: the action and the sets are plain data, and the handler is safe in a signal.
    let device = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = report as extern "C" fn(c_int) as usize;
        action.sa_flags = libc::SA_RESETHAND;
        libc::sigaction(libc::SIGFPE, &raw const action, std::ptr::null_mut());
        // The driver starts while all signals are blocked, as they are in a server.
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        let device = open();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        device?
    };
    let result = run(&load_body(&device, "", DIVIDE)?, 1, &[0; 5])?;
    println!("the kernel gave {}", result[4]);
    set_limit(libc::RLIMIT_CORE as c_int, 0);
    // SAFETY: the instruction touches only the named registers, and ends the process.
    unsafe { std::arch::asm!("div {0:e}", in(reg) 0, inout("eax") 1 => _, inout("edx") 0 => _) };
    Ok(())
}

#[test]
fn a_forked_child_is_told_of_the_fork() -> Result<()> {
    if !has_device() || !in_child("surroundings::a_forked_child_is_told_of_the_fork", &[])? {
        return Ok(());
    }
    // SAFETY: the child runs `work` and ends. No other thread of this process is at work.
    let succeeds_in_fork = |work: &dyn Fn() -> bool| unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::_exit(c_int::from(!work()));
        }
        libc::waitpid(child, &raw mut status, 0);
        status == 0
    };
    let works = || open().and_then(|device| device.download(&device.stream()?.upload(&[4u8])?));
    assert!(succeeds_in_fork(&|| works().is_ok_and(|data| data == [4])), "before the first use");
    OpenCl.devices()?;
    assert!(succeeds_in_fork(&|| {
        [OpenCl.devices().err(), OpenCl.open(0).err()].iter().all(|error| {
            error.as_ref().is_some_and(|error| {
                error.kind() == ErrorKind::Unavailable && error.message().contains("fork")
            })
        })
    }));
    assert_eq!(works()?, [4]);
    Ok(())
}

/// Sets the soft limit on a resource, and gives the one before.
fn set_limit(resource: c_int, soft: libc::rlim_t) -> libc::rlim_t {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid limit.
    unsafe {
        libc::getrlimit(resource as _, &raw mut limit);
        let before = std::mem::replace(&mut limit.rlim_cur, soft);
        assert_eq!(libc::setrlimit(resource as _, &raw const limit), 0);
        before
    }
}

/// Calls `work` with more and more free file descriptors, and gives its first success.
fn with_fewest_descriptors<R>(work: impl Fn() -> hal_core::Result<R>) -> R {
    let before = set_limit(libc::RLIMIT_NOFILE as c_int, 64);
    let mut files: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    loop {
        match work() {
            Ok(result) => {
                set_limit(libc::RLIMIT_NOFILE as c_int, before);
                return result;
            }
            Err(error) => assert!(error.message().contains("file descriptors"), "{error}"),
        }
        files.pop().unwrap();
    }
}

/// The error of `work` when only `mib` MiB of addresses are left for threads' stacks.
fn with_addresses<R>(
    mib: libc::rlim_t,
    work: impl Fn() -> hal_core::Result<R>,
) -> Option<hal_core::Error> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let size = status.split("VmSize:").nth(1).and_then(|rest| rest.split_whitespace().next());
    let used = size.unwrap().parse::<libc::rlim_t>().unwrap() << 10;
    let before = set_limit(libc::RLIMIT_AS as c_int, used + (mib << 20));
    let error = work().err();
    set_limit(libc::RLIMIT_AS as c_int, before);
    error
}

#[test]
fn a_shortage_is_named_and_passes() -> Result<()> {
    // Without a cache of stacks, glibc maps a new one for each thread.
    let environment =
        [("GLIBC_TUNABLES", "glibc.pthread.stack_cache_size=0"), ("POCL_MAX_PTHREAD_COUNT", "8")];
    if !has_device() || !in_child("surroundings::a_shortage_is_named_and_passes", &environment)? {
        return Ok(());
    }
    let error = with_addresses(4, open).unwrap();
    assert!(error.message().contains("cannot start a thread"), "{error}");
    if std::path::Path::new("/etc/OpenCL/vendors/pocl.icd").exists() {
        // There is room for the thread that starts the driver, but not for the driver's own.
        let error = with_addresses(16, open).unwrap();
        assert!(error.message().contains("cannot start 9 threads"), "{error}");
    }
    let device = with_fewest_descriptors(open);
    let load = || load_body(&device, "", "if (HAL_LEN(x)) x[0]++;");
    assert_eq!(with_addresses(4, load).map(|error| error.kind()), Some(ErrorKind::Exhausted));
    assert_eq!(run(&with_fewest_descriptors(load), 1, &[1])?, [2]);
    Ok(())
}

#[test]
fn a_broken_driver_is_named_and_found_once_it_is_mended() -> Result<()> {
    let installed =
        std::fs::read_dir("/etc/OpenCL/vendors").and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let Some(installed) = optional("opencl", installed) else { return Ok(()) };
    if !is_child() {
        let folder = scratch("broken-vendors")?;
        let environment =
            [("OCL_ICD_VENDORS", &*folder), ("OCL_ICD_FILENAMES", ""), ("LD_PRELOAD", "")];
        let test = "surroundings::a_broken_driver_is_named_and_found_once_it_is_mended";
        if has_device() {
            in_child(test, &environment)?;
        }
        return Ok(());
    }
    let folder = std::path::PathBuf::from(std::env::var("OCL_ICD_VENDORS")?);
    std::fs::write(folder.join("gone.icd"), "libgone.so\n")?;
    std::fs::write(folder.join("other.icd"), "libm.so.6\n")?;
    let error = OpenCl.devices().unwrap_err();
    for part in ["gone.icd", "libgone.so: cannot open", "offers no platform", "PLATFORM_NOT_FOUND"]
    {
        assert!(error.message().contains(part), "no {part:?} in {error}");
    }
    assert!(!error.message().contains("install"), "{error}");
    for entry in installed {
        std::fs::copy(entry.path(), folder.join(entry.file_name()))?;
    }
    open()?;
    Ok(())
}
