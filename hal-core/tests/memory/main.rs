//! The pool, the workspace, storage and the accounts, on the host backend and variations of it.

mod accounts;
mod aliases;
mod callbacks;
mod corners;
mod layers;
mod pool;
mod random;
mod recording;
mod reuse_cache;
mod rig;
mod storage;
mod streams;
