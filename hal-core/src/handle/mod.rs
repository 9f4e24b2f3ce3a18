//! The public methods of devices and streams. Each is a thin call into the module that owns the
//! operation, so this folder holds their documentation and no logic.

mod device;
mod stream;
