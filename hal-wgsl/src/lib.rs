//! The WGSL front end and the compiler that the backends share.
