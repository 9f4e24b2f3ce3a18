//! Lets a kernel on PoCL divide an integer by zero.
//!
//! OpenCL C gives such a division an unspecified value, but x86 raises `SIGFPE`. PoCL installs a
//! handler that steps over the instruction. That handler also hides the program's own divisions,
//! never calls the program's handler, and misjudges the length of some instructions. So it is
//! removed with the others, and this one is installed once kernels can run. It steps over a
//! division on the driver's threads, and treats every other `SIGFPE` as the program had arranged.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::{actions, threads};

/// Whether PoCL's handler has been removed.
static IS_NEEDED: AtomicBool = AtomicBool::new(false);
/// Whether some device runs kernels on threads that cannot be told from the program's.
static COVERS_ALL_THREADS: AtomicBool = AtomicBool::new(false);
/// Whether the program's handler was for one signal only, and has had it.
static IS_SPENT: AtomicBool = AtomicBool::new(false);
static PROGRAMS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

type Handler = unsafe extern "C" fn(c_int);
type InfoHandler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

pub(super) fn take_over() {
    IS_NEEDED.store(true, SeqCst);
}

/// Unblocks `SIGFPE` for this thread and those that it starts. A program that collects its signals
/// with `sigwait` blocks them all, and a fault whose signal is blocked ends the process.
pub(crate) fn unblock_division_faults() {
    // SAFETY: the set is plain data, which is emptied before it is used.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        libc::sigaddset(&raw mut set, libc::SIGFPE);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const set, std::ptr::null_mut());
    }
}

/// Installs the handler, if it is needed and this is the first call.
pub(crate) fn survive_division_by_zero(only_on_driver_threads: bool) {
    static INSTALL: std::sync::Once = std::sync::Once::new();
    if !IS_NEEDED.load(SeqCst) {
        return;
    }
    COVERS_ALL_THREADS.fetch_or(!only_on_driver_threads, SeqCst);
    INSTALL.call_once(|| {
        let mut action = *PROGRAMS_ACTION.get_or_init(|| actions::action(libc::SIGFPE));
        action.sa_sigaction = handle as InfoHandler as usize;
        action.sa_flags = (action.sa_flags | libc::SA_SIGINFO) & !libc::SA_RESETHAND;
        // SAFETY: the handler takes a `siginfo_t`, and makes only calls that are safe in a signal.
        unsafe { actions::set_action(libc::SIGFPE, &action) };
    });
}

/// # Safety
/// The arguments are those that the system passes to a handler.
unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const FPE_INTDIV: c_int = 1;
    // SAFETY: the caller vouches for `info`.
    let cause = unsafe { (*info).si_code };
    let is_in_kernel = || COVERS_ALL_THREADS.load(SeqCst) || threads::is_driver_thread();
    // SAFETY: the context is that of a thread which stopped at a division.
    if cause == FPE_INTDIV && is_in_kernel() && unsafe { step_over(context) } {
        return;
    }
    let Some(action) = PROGRAMS_ACTION.get() else { return };
    let is_spent = action.sa_flags & libc::SA_RESETHAND != 0 && IS_SPENT.swap(true, SeqCst);
    // SAFETY: a handler is called with the type that its flags say.
    unsafe {
        match if is_spent { libc::SIG_DFL } else { action.sa_sigaction } {
            // Only a signal that was sent can be ignored, and not a fault.
            libc::SIG_IGN if cause <= 0 => {}
            libc::SIG_IGN | libc::SIG_DFL => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if action.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, InfoHandler>(handler)(signal, info, context);
            }
            handler => std::mem::transmute::<usize, Handler>(handler)(signal),
        }
    }
}

/// Moves a stopped thread past its division, and says whether that worked.
///
/// # Safety
/// `context` is the `ucontext_t` of a thread that faulted in an instruction.
#[cfg(target_arch = "x86_64")]
unsafe fn step_over(context: *mut c_void) -> bool {
    // SAFETY: the caller vouches for the context. Only bytes of the instruction are read.
    unsafe {
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        let next = &mut registers[libc::REG_RIP as usize];
        let code = std::ptr::with_exposed_provenance::<u8>(*next as usize);
        division_length(|index| code.add(index).read()).map(|bytes| *next += bytes as i64).is_some()
    }
}

/// # Safety
/// This version asks nothing of its caller. PoCL has its handler only on x86-64.
#[cfg(not(target_arch = "x86_64"))]
unsafe fn step_over(_context: *mut c_void) -> bool {
    false
}

/// The length of the `div` or `idiv` instruction whose bytes `byte` gives.
#[cfg(target_arch = "x86_64")]
fn division_length(byte: impl Fn(usize) -> u8) -> Option<usize> {
    let is_prefix = |byte| matches!(byte, 0x26 | 0x2E | 0x36 | 0x3E | 0x40..=0x4F | 0x64..=0x67);
    let opcode = (0..14).find(|&index| !is_prefix(byte(index)))?;
    let modrm = matches!(byte(opcode), 0xF6 | 0xF7).then(|| byte(opcode + 1))?;
    let (mode, operation, operand) = (modrm >> 6, modrm >> 3 & 7, modrm & 7);
    let has_sib = mode != 3 && operand == 4;
    let base = if has_sib { byte(opcode + 2) & 7 } else { operand };
    let displacement = match (mode, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    (operation >= 6).then_some(opcode + 2 + usize::from(has_sib) + displacement)
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_division_is_measured() {
        for code in [
            &[0xF7, 0xF1][..],                     // div ecx
            &[0x49, 0xF7, 0xFD],                   // idiv r13
            &[0x66, 0x41, 0xF7, 0xF4],             // div r12w
            &[0xF6, 0x37],                         // div byte [rdi]
            &[0x41, 0xF7, 0x75, 0x08],             // div dword [r13 + 8]
            &[0xF7, 0xB5, 0, 1, 0, 0],             // div dword [rbp + 256]
            &[0xF7, 0x35, 1, 2, 3, 4],             // div dword [rip + ...]
            &[0xF7, 0x34, 0x87],                   // div dword [rdi + 4 * rax]
            &[0xF7, 0x7C, 0x24, 0x10],             // idiv dword [rsp + 16]
            &[0x48, 0xF7, 0x34, 0xC5, 1, 2, 3, 4], // div qword [8 * rax + ...]
        ] {
            assert_eq!(division_length(|index| code[index]), Some(code.len()), "{code:x?}");
        }
        assert_eq!(division_length(|index| [0xF7, 0xE1][index]), None, "a multiplication");
        assert_eq!(division_length(|index| [0x90][index]), None);
    }
}
