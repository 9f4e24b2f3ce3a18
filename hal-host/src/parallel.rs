//! Sharing a kernel's work among the cores.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::lock::lock;

/// About as long as a few jobs take.
const SPINS: usize = 1024;

/// Not rayon's global pool, whose threads may all be waiting for the very kernel that needs one.
/// There is none while the system gives no threads.
fn pool() -> Option<&'static ThreadPool> {
    /// With the id of the process that has its threads, which a forked child does not.
    static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);
    let process = std::process::id();
    let own = |known: Option<(u32, _)>| known.filter(|known| known.0 == process).map(|own| own.1);
    if let Some(pool) = own(*lock(&POOL)) {
        return Some(pool);
    }
    // Built with the lock free, so that a fork meanwhile does not inherit it locked.
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("hal-kernel-{index}"));
    let built = builder.build().ok()?;
    let mut known = lock(&POOL);
    Some(own(*known).unwrap_or_else(|| known.insert((process, Box::leak(Box::new(built)))).1))
}

/// Runs a kernel's [`rayon`] code on threads that only kernels use, one for each core or as many as
/// `RAYON_NUM_THREADS` says.
///
/// Without it, a parallel iterator runs in rayon's global pool. It then hangs if the program waits
/// for streams on all of that pool's threads.
pub fn in_parallel<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    match pool() {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// Runs a kernel's jobs on the calling thread and those of [`in_parallel`], on at most `threads`
/// in all.
///
/// A parallel iterator puts the stream's thread to sleep until the pool has woken and finished,
/// which costs as much as a small matrix product. Here that thread starts at once, and the others
/// join as they wake.
///
/// ```
/// let mut squares: Vec<u32> = (0..1000).collect();
/// hal_host::for_each_job(squares.chunks_mut(100), 4, |job| job.iter_mut().for_each(|n| *n *= *n));
/// assert!((0..).zip(squares).all(|(n, square)| square == n * n));
/// ```
pub fn for_each_job<Job>(
    jobs: impl Iterator<Item = Job> + Send,
    threads: usize,
    run: impl Fn(Job) + Sync,
) {
    let Some(pool) = (threads > 1).then(pool).flatten() else {
        return jobs.for_each(run);
    };
    let threads = threads.min(pool.current_num_threads());
    let jobs = Mutex::new(jobs.fuse());
    let next = || lock(&jobs).next();
    let working = AtomicUsize::new(threads);
    let work = || {
        std::iter::from_fn(next).for_each(&run);
        working.fetch_sub(1, Ordering::Relaxed);
    };
    pool.in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| work()));
        work();
        // The scope would sleep through the others' last jobs, and waking takes longer.
        let spins = (0..SPINS).take_while(|_| working.load(Ordering::Relaxed) > 0);
        spins.for_each(|_| std::hint::spin_loop());
    });
}
