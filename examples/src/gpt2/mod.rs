//! GPT-2 on any device, or split across several.
//!
//! Read `model.rs` first, then `ops.rs` for the launches, `decode.rs` for the graph, `weights.rs`
//! for the uploads and `share.rs` for the collectives. None of them names a backend:
//! `kernels/` has one shader for all, and tuned matrix products for two.
//!
//! ```no_run
//! use hal_examples::gpt2::{Checkpoint, Gpt2, Source};
//!
//! let source = Source::new("distilbert/distilgpt2")?;
//! let (config, tokenizer) = (source.config()?, source.tokenizer()?);
//! let device = hal_runtime::open("auto")?;
//! // SAFETY: nothing changes the files of the hub's cache.
//! let checkpoint = unsafe { Checkpoint::map(&device, &source.weight_files()?) }?;
//! let model = Gpt2::load(config, &checkpoint, &[device])?;
//! let tokens = model.generate(&tokenizer.encode("Once upon a time")?, 20, |_| ())?;
//! println!("{}", tokenizer.decode(&tokens)?);
//! # anyhow::Ok(())
//! ```

mod checkpoint;
mod config;
mod decode;
mod kernels;
mod model;
mod ops;
mod share;
mod source;
mod tokenizer;
mod weights;

cfg_if::cfg_if! {
    if #[cfg(feature = "hub")] {
        mod hub;
    } else {
        #[path = "no_hub.rs"]
        mod hub;
    }
}

pub use checkpoint::Checkpoint;
pub use config::Config;
pub use model::{Gpt2, LoadOptions, Sequence, greedy};
pub use source::{DEFAULT_MODEL, Source};
pub use tokenizer::Tokenizer;
