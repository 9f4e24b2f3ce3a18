//! DLPack on every backend. The other framework is played by `support::Producer`.

mod devices;
mod exports;
mod imports;
mod malformed;
mod support;
